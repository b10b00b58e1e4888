"""The queries that constraints make of a graph, and the map that runs them on workers."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from aeke.attributes.columns import AttributeColumns
from aeke.engines.runner import Runner
from aeke.engines.threads import split_range
from aeke.evidence.constraints.constraint import MIN_SUPPORT
from aeke.evidence.wording import Names
from aeke.graph.incidence import Incidence, find_entry_ranges, find_rows
from aeke.graph.segments import expand_segments, find_run_starts, match_sorted
from aeke.graph.stored import StoredGraph
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array

# Values of an average triple's subject. A role with more holds a set, which a triple may extend.
MAX_FANOUT = 3
MIN_CHAINED_SHARE = 0.3  # of a hierarchy's edges, whose parent has a parent too
MAX_CYCLIC_SHARE = 0.05
MAX_DEPTH = 64
MAX_RELATION_SIZE = 20_000_000  # a relation is checked in memory, so a larger one is not mined
CACHED_ROLES = 4
BATCH_SIZE = 1 << 22


class Edges(NamedTuple):
    """Triples of one role, sorted by subject."""

    rows: np.ndarray
    subjects: np.ndarray
    values: np.ndarray

    def take(self, indices: np.ndarray) -> "Edges":
        return Edges(*(array[indices] for array in self))

    def sample(self, subject_count: int) -> "Edges":
        """Return all the edges of at most `subject_count` subjects."""
        subjects = self.subjects[find_run_starts(self.subjects)]
        count = min(len(subjects), subject_count)  # ids are hashed, so even spacing is unbiased
        selected = subjects[np.linspace(0, len(subjects) - 1, count, dtype=np.int64)]
        return self.take(match_sorted(selected, self.subjects)[0])


class GraphView:
    """Its indexes are memory-mapped. Pickling sends the manifest and each relation's statistics."""

    def __init__(self, graph: StoredGraph, runner: Runner, partition_count: int) -> None:
        self.graph, self._runner, self._partition_count = graph, runner, partition_count
        self.sizes = np.zeros(graph.relations, np.int64)
        for span in split_range(graph.size, BATCH_SIZE):
            self.sizes += np.bincount(self.incidence.triples[span, 1], minlength=graph.relations)
        is_mined = (self.sizes >= MIN_SUPPORT // 2) & (self.sizes <= MAX_RELATION_SIZE)
        roles = np.flatnonzero(np.repeat(is_mined, 2)).tolist()
        # A functional role gives a subject few values. A hierarchy leads from a child to a parent.
        self.is_functional, is_hierarchy = masks = np.zeros((2, 2 * graph.relations), bool)
        masks[:, roles] = np.reshape(self.map_items(_classify_role, roles), (-1, 2)).T
        self.hierarchies: list[int] = np.flatnonzero(is_hierarchy).tolist()

    def __getstate__(self) -> dict[str, Any]:
        names = {"graph", "sizes", "is_functional", "hierarchies"}
        return {name: value for name, value in vars(self).items() if name in names}

    def map_items[Item, Result](
        self, function: Callable[["GraphView", Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return `function(self, item)` for each item. Each partition of `items` is one task."""
        count = min(self._partition_count, len(items))
        partitions = [items[index::count] for index in range(count)]
        results = list(self._runner.map(partial(_map_partition, self, function), partitions))
        return [results[index % count][index // count] for index in range(len(items))]

    @cached_property
    def incidence(self) -> Incidence:
        return self.graph.incidence

    @cached_property
    def names(self) -> Names:
        return Names(self.graph)

    @cached_property
    def attributes(self) -> AttributeColumns:
        return AttributeColumns(self.graph.load_table("attributes"))

    @cached_property
    def get_edges(self) -> Callable[[int], Edges]:
        return lru_cache(CACHED_ROLES)(self._read_edges)

    def _read_edges(self, role: int) -> Edges:
        start = self.sizes[: role // 2].sum()
        rows = self._rows_by_relation[start : start + self.sizes[role // 2]].astype(np.int64)
        ends = self.incidence.triples[rows, ::2].astype(np.int64)
        edges = Edges(rows, ends[:, role % 2], ends[:, 1 - role % 2])
        return edges.take(np.argsort(edges.subjects * self.graph.entities + edges.values))

    @cached_property
    def _rows_by_relation(self) -> np.ndarray:
        def build_cache(directory: Path) -> None:
            triples, offsets = self.incidence.triples, np.cumsum(self.sizes) - self.sizes
            rows = create_mapped_array(directory, "rows", (len(triples),), triples.dtype)
            for span in split_range(len(triples), BATCH_SIZE):
                counts = np.bincount(triples[span, 1], minlength=len(offsets))
                relations, positions = expand_segments(counts)
                order = np.argsort(triples[span, 1], kind="stable")
                rows[offsets[relations] + positions] = span.start + order
                offsets += counts

        manifest = self.graph.manifest
        return load_array(get_or_build_cache(manifest, "prepare", "relations", build_cache), "rows")

    def get_cycle_sizes(self, role: int) -> np.ndarray:
        """Return, for each edge, the size of the strong component that it is in, or 0."""
        nodes, (children, parents) = np.unique_inverse(np.stack(self.get_edges(role)[1:]))
        matrix = scipy.sparse.csr_array(
            (np.ones(len(children), bool), (children, parents)), (len(nodes),) * 2
        )
        _, component = scipy.sparse.csgraph.connected_components(matrix, connection="strong")
        sizes = np.bincount(component)[component[children]]
        return np.where(component[children] == component[parents], sizes, 0)

    def follow_role(
        self, entities: np.ndarray, role: int, limit: int | None = None
    ) -> tuple[np.ndarray, Edges]:
        """Return at most `limit` edges of `role` from each entity, and the entity's index."""
        low, high = find_entry_ranges(self.incidence, entities, np.array(role))
        indices, positions = expand_segments(np.clip(high - low, 0, limit))
        entries = low[indices] + positions
        rows, values = (
            a[entries].astype(np.int64) for a in (self.incidence.row, self.incidence.other)
        )
        return indices, Edges(rows, entities[indices], values)

    def get_only_values(self, entities: np.ndarray, role: int) -> Edges:
        """Return each entity's edge, with a row and a value of -1 unless it has exactly one."""
        low, high = find_entry_ranges(self.incidence, entities, np.array(role))
        edges, is_single = Edges(*np.full((3, len(entities)), -1)), high - low == 1
        edges.rows[is_single] = self.incidence.row[low[is_single]]
        edges.values[is_single] = self.incidence.other[low[is_single]]
        return edges._replace(subjects=entities)

    def find_edge_rows(self, subjects: np.ndarray, role: int, values: np.ndarray) -> np.ndarray:
        """Return -1 for an edge that the graph lacks."""
        triples = np.column_stack([subjects, np.full(len(subjects), role // 2), values])
        return find_rows(
            self.incidence, np.array(triples[:, :: 1 - 2 * (role % 2)], np.int64, order="C")
        )

    def list_functional_edges(self, entities: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the index in `entities`, the role and the value of their functional edges."""
        start, functional_entries = self._functional_index
        indices, positions = expand_segments(start[entities + 1] - start[entities])
        entries = functional_entries[start[entities[indices]] + positions]
        arrays = self.incidence.directed_relation, self.incidence.other
        return indices, *(array[entries].astype(np.int64) for array in arrays)

    @cached_property
    def _functional_index(self) -> tuple[np.ndarray, np.ndarray]:
        """CSR arrays of each entity's entries in the incidence that have a functional role."""

        def build_cache(directory: Path) -> None:
            roles, count = self.incidence.directed_relation, 0
            size = int(np.repeat(self.sizes, 2) @ self.is_functional)
            entries = create_mapped_array(directory, "entries", (size,), np.int64)
            for span in split_range(len(roles), BATCH_SIZE):
                selected = span.start + np.flatnonzero(self.is_functional[roles[span]])
                entries[count : count + len(selected)] = selected
                count += len(selected)
            np.save(directory / "start", np.searchsorted(entries, self.incidence.start))

        directory = get_or_build_cache(self.graph.manifest, "prepare", "functional", build_cache)
        return load_array(directory, "start"), load_array(directory, "entries")

    def find_holders(self, entities: np.ndarray, holders: np.ndarray, hierarchy: int) -> np.ndarray:
        """Return each entity or its nearest ancestor among the sorted `holders`, or -1.

        The search stops at an entity with several parents.
        """
        current, result = entities, np.full(len(entities), -1)
        indices = np.arange(len(entities))
        for _ in range(MAX_DEPTH):
            matches = match_sorted(holders, current)[0]
            result[indices[matches]] = current[matches]
            is_open = (result[indices] < 0) & (current >= 0)
            if not is_open.any():
                break
            indices = indices[is_open]
            current = self.get_only_values(current[is_open], hierarchy).values
        return result


def _map_partition[Item, Result](
    view: GraphView, function: Callable[[GraphView, Item], Result], items: Sequence[Item]
) -> list[Result]:
    return [function(view, item) for item in items]


def _classify_role(view: GraphView, role: int) -> tuple[bool, bool]:
    """Return whether it is functional, and whether it also forms chains with almost no cycles."""
    _, children, parents = view.get_edges(role)
    counts = np.unique_counts(children).counts
    is_functional = bool(counts @ counts <= MAX_FANOUT * counts.sum())
    return is_functional, bool(
        is_functional
        and len(children) >= MIN_SUPPORT
        and len(np.unique(parents)) < len(counts)
        and np.isin(parents, children).mean() >= MIN_CHAINED_SHARE
        and (view.get_cycle_sizes(role) > 0).mean() <= MAX_CYCLIC_SHARE
    )
