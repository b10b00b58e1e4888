"""Triples whose features are requested, each on the graph without one masked row.

A real triple masks itself, a corruption that replaces its source masks that source, and any other
masks nothing. So no feature reveals whether a triple is in the graph.
"""

from typing import NamedTuple

import numpy as np

from aeke.features.adjacency import AdjacencyIndex, find_role_range
from aeke.features.count_table import FOLD_COUNT
from aeke.features.primitives import get_strided_index, hash_key
from aeke.graph.incidence import find_lower_bound
from aeke.graph.kernel import kernel

NO_ENTRY = 1 << 62  # sorts after every real entry


class Queries(NamedTuple):
    triples: np.ndarray  # (n, 3)
    masked_row: np.ndarray  # or -1
    masked_entry: np.ndarray  # (n, 2): of the head and of the tail, or NO_ENTRY
    fold: np.ndarray  # its counts include neither the triple nor the masked row
    key: np.ndarray  # decides what is sampled at a hub

    def get_slice(self, span: slice) -> "Queries":
        return Queries(*(array[span] for array in self))


def build_queries(
    graph: AdjacencyIndex, graph_triples: np.ndarray, triples: np.ndarray, masked_rows: np.ndarray
) -> Queries:
    triples, masked_rows = np.array(triples, np.int64, order="C"), np.array(masked_rows, np.int64)
    masked = np.where(masked_rows[:, None] >= 0, graph_triples[masked_rows], triples)
    entries = np.full((len(triples), 2), NO_ENTRY)
    _find_masked_entries(graph, triples, masked_rows, masked, entries)
    return Queries(triples, masked_rows, entries, _assign_folds(masked), hash_triples(triples))


def hash_triples(triples: np.ndarray) -> np.ndarray:
    keys = np.empty(len(triples), np.int64)
    _hash_triples(np.array(triples, np.int64, order="C"), keys)
    return keys


def _assign_folds(triples: np.ndarray) -> np.ndarray:
    """All the triples between two entities share a fold, so a companion cannot leak a triple."""
    ends = np.sort(triples[:, ::2], axis=1)
    return (hash_triples(np.column_stack([ends, ends[:, 0]])) >> 1) % FOLD_COUNT


@kernel
def _hash_triples(triples: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        keys[i] = hash_key(triples[i, 0], triples[i, 1], triples[i, 2])


@kernel
def _find_masked_entries(
    graph: AdjacencyIndex,
    triples: np.ndarray,
    masked_rows: np.ndarray,
    masked: np.ndarray,
    out: np.ndarray,
) -> None:
    for q in range(len(masked_rows)):
        for end in range(2 if masked_rows[q] >= 0 else 0):
            entity, other = masked[q, 2 * end], masked[q, 2 - 2 * end]
            low, high = find_role_range(graph.start, graph.role, entity, 2 * masked[q, 1] + end)
            entry = find_lower_bound(graph.other, low, high, other)
            for side in range(2):
                if triples[q, 2 * side] == entity and entry < high and graph.other[entry] == other:
                    out[q, side] = entry


@kernel
def count_unmasked(low: int, high: int, masked: int) -> int:
    return high - low - (low <= masked < high)


@kernel
def sample_entries(low: int, high: int, masked: int, key: int, out: np.ndarray) -> int:
    """Fill `out` with unmasked entries of low:high, all of them if they fit. Return their count."""
    size = count_unmasked(low, high, masked)
    count = min(size, len(out))
    for i in range(count):
        entry = low + get_strided_index(np.int64(i), count, size, key)
        out[i] = entry + (low <= masked <= entry)
    return count


@kernel
def list_roles(
    graph: AdjacencyIndex, entity: int, masked: int, roles: np.ndarray, degrees: np.ndarray
) -> int:
    """List an entity's roles and its degree in each, as many as fit. Return their count."""
    masked_role, count = graph.role[masked] if masked != NO_ENTRY else -1, 0
    for index in range(graph.role_start[entity], graph.role_start[entity + 1]):
        role = graph.distinct_role[index]
        roles[count], degrees[count] = role, graph.role_degree[index] - (role == masked_role)
        count += degrees[count] > 0
        if count == len(roles):
            break
    return count


@kernel
def list_peers(graph: AdjacencyIndex, queries: Queries, q: int, side: int, out: np.ndarray) -> int:
    """Sample the other entities that could stand at `side` of query `q`. Return their count."""
    far_end, role = queries.triples[q, 2 - 2 * side], 2 * queries.triples[q, 1] + 1 - side
    low, high = find_role_range(graph.start, graph.role, far_end, role)
    count = sample_entries(low, high, queries.masked_entry[q, 1 - side], queries.key[q], out)
    for i in range(count):
        out[i] = graph.other[out[i]]
    return count
