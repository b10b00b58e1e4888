"""The aligned part of the reference, as memory-mapped arrays that answer for any triple."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from aeke.evidence.reference.schema import INDEX_TABLE
from aeke.evidence.state import Arrays, load_state
from aeke.graph.incidence import (
    Incidence,
    build_incidence_in_memory,
    find_entry_ranges,
    find_rows,
)
from aeke.store.manifest import Manifest

MAX_SCANNED_VALUES = 256


class Outcome(IntEnum):
    """The result of looking a triple up in the reference.

    A conflict is another value that the reference has for one end, under the same relation.
    """

    UNCOVERED = 0  # an end is not linked, or it is a self-loop, which the index omits
    STATED = 1
    IMPLIED = 2  # by a two-step path
    JOINED = 3  # the ends are neighbours by an unaligned relation
    SILENT = 4
    TAIL_CONFLICT = 5
    HEAD_CONFLICT = 6
    BOTH_CONFLICT = 7


class Comparison(NamedTuple):
    outcome: np.ndarray  # (n,)
    row: np.ndarray  # (n,): the triple's row of `implied`, or -1
    conflict_count: np.ndarray  # (n, 2): the other values of the head, and of the tail
    conflict_row: np.ndarray  # (n, 2): the best of them as a row of `implied`, or -1


def build_index_state(
    entity_count: int, linked: np.ndarray, edges: np.ndarray, implied: np.ndarray
) -> dict[str, Arrays]:
    """Return the arrays of a `ReferenceIndex`.

    Args:
        edges: (n, 3), the reference's triples between nodes.
        implied: (n, 6), a triple under the graph's relation, its path, and the path's two edges.
    """
    node_count = max(entity_count, int(edges[:, ::2].max(initial=0)) + 1)
    is_linked = np.isin(np.arange(node_count), linked)
    pairs = np.unique(np.concatenate([edges[:, ::2], edges[:, ::-2]]), axis=0)
    return {
        "arrays": {"is_linked": is_linked, "edges": edges, "witnesses": implied[:, 3:]},
        "implied": build_incidence_in_memory(implied[:, :3], node_count)._asdict(),
        "pairs": build_incidence_in_memory(np.insert(pairs, 1, 0, axis=1), node_count)._asdict(),
    }


class ReferenceIndex:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        state = load_state(manifest, INDEX_TABLE)
        self.implied, self._pairs = Incidence(**state["implied"]), Incidence(**state["pairs"])
        self.is_linked, self.edges, self._witnesses = (
            state["arrays"][name] for name in ("is_linked", "edges", "witnesses")
        )

    def get_paths(self, implied_rows: np.ndarray) -> np.ndarray:
        """Return the number of the aligned path that gives each row. A lower one is better."""
        return self._witnesses[implied_rows, 0]

    def is_stated(self, implied_rows: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that one triple gives, and not a path. -1 is no row."""
        return (implied_rows >= 0) & (self._witnesses[implied_rows, 2] < 0)

    def compare_triples(self, triples: np.ndarray) -> Comparison:
        """Compare (n, 3) `triples` of the graph's ids with the reference."""
        ends, rows = triples[:, ::2], find_rows(self.implied, triples)
        is_linked = self.is_linked[ends]
        low, high = find_entry_ranges(self.implied, ends, 2 * triples[:, 1:2] + np.arange(2))
        conflict_count = (high - low) * (rows[:, None] < 0)
        conflict_row = np.full(ends.shape, -1)
        conflict_row[conflict_count > 0] = _find_best_rows(
            self.implied, self._witnesses, low[conflict_count > 0], high[conflict_count > 0]
        )
        # Unless one of the two values is linked, they may be one entity under two ids.
        is_conflict = conflict_count > 0
        conflict_nodes = self.implied.triples[
            conflict_row[is_conflict], 2 - 2 * np.nonzero(is_conflict)[1]
        ]
        is_conflict[is_conflict] = is_linked[:, ::-1][is_conflict] | self.is_linked[conflict_nodes]
        outcome = Outcome.SILENT + is_conflict @ [1, 2]
        outcome[~is_linked.all(axis=1) & ~is_conflict.any(axis=1)] = Outcome.UNCOVERED
        outcome[ends[:, 0] == ends[:, 1]] = Outcome.UNCOVERED
        outcome[self.are_neighbours(*ends.T)] = Outcome.JOINED
        outcome[rows >= 0] = Outcome.STATED + (self._witnesses[rows[rows >= 0], 2] >= 0)
        return Comparison(
            outcome, rows, conflict_count * is_conflict, np.where(is_conflict, conflict_row, -1)
        )

    def select_conflict_sides(self, triples: np.ndarray, comparison: Comparison) -> np.ndarray:
        """Return each triple's side with the lowest conflict count times mean value count."""
        typical_counts = self.values_per_entity[2 * triples[:, 1:2] + np.arange(2)]
        counts = np.where(comparison.conflict_count > 0, comparison.conflict_count, np.inf)
        return (counts * typical_counts).argmin(axis=1)

    @cached_property
    def values_per_entity(self) -> np.ndarray:
        """By directed relation: the mean number of values of an entity that has any."""
        roles = self.implied.directed_relation
        size = 2 * self._manifest.count_rows("relations")
        is_first = np.diff(roles, prepend=-1) != 0
        is_first[self.implied.start[self.implied.start < len(roles)]] = True
        return (np.bincount(roles, minlength=size) + 1) / (np.bincount(roles, is_first, size) + 1)

    def are_neighbours(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairs = np.column_stack([first, np.zeros_like(first), second]).astype(np.int64)
        return (find_rows(self._pairs, pairs) >= 0) & self.is_linked[first] & self.is_linked[second]

    def quote_triples(self, implied_row: int) -> str:
        """Return the one or two triples of the reference that give a row of `implied`."""
        edges = self.edges[[edge for edge in self._witnesses[implied_row, 1:] if edge >= 0]]
        return " and ".join(
            f"({self.format_node(head)}, {self._relations[relation]}, {self.format_node(tail)})"
            for head, relation, tail in edges.tolist()
        )

    def format_node(self, node: int) -> str:
        nodes, labels = self._nodes
        return labels[int(np.searchsorted(nodes, node))].as_py()

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, pa.ChunkedArray]:
        table = self._manifest.read("reference_nodes")
        return table["node"].to_numpy(), table["label"]

    @cached_property
    def _relations(self) -> list[str]:
        return self._manifest.read("reference_relations")["label"].to_pylist()


@numba.njit(cache=True, nogil=True)
def _find_best_rows(
    implied: Incidence, witnesses: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the row with the best path in each entry range. Linked values come first in it."""
    best = np.empty(len(low), np.int64)
    for index in range(len(low)):
        best[index] = implied.row[low[index]]
        for entry in range(low[index], min(high[index], low[index] + MAX_SCANNED_VALUES)):
            if witnesses[implied.row[entry], 0] < witnesses[best[index], 0]:
                best[index] = implied.row[entry]
    return best
