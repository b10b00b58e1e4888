"""The triple-level hypergraph as incidence: for each entity, the triples that touch it."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from aeke.graph.kernel import kernel

Allocate = Callable[[str, tuple[int, ...], DTypeLike], np.ndarray]
# Arrays of equal length: the entity, the triple's row, and the side (0 head, 1 tail).
Ends = tuple[np.ndarray, np.ndarray, np.ndarray]


class Incidence(NamedTuple):
    """Entity e's entries are start[e]:start[e + 1], sorted by directed relation and other entity.

    A directed relation is 2 * relation where the entity is the head, and 2 * relation + 1 where it
    is the tail. A self-loop has two entries. Compiled functions accept this tuple.
    """

    triples: np.ndarray  # (triples, 3): head, relation, tail; a triple's row is its index here
    start: np.ndarray  # (entities + 1,)
    row: np.ndarray  # (2 * triples,)
    directed_relation: np.ndarray  # (2 * triples,)
    other: np.ndarray  # (2 * triples,)


def get_index_type(limit: int) -> type[np.signedinteger]:
    """Return the smallest of int32 and int64 that holds the numbers below `limit`."""
    return np.int32 if limit < 2**31 else np.int64


def build_incidence(
    triples: np.ndarray, entities: int, ends: Iterable[Ends], allocate: Allocate
) -> Incidence:
    """Index the (n, 3) `triples`. `ends` has their entries, in chunks and in any order."""
    size = (2 * len(triples),)
    graph = Incidence(
        triples,
        start=allocate("start", (entities + 1,), np.int64),
        row=allocate("row", size, triples.dtype),
        directed_relation=allocate("directed_relation", size, np.int32),
        other=allocate("other", size, triples.dtype),
    )
    _count_entries(graph)
    for chunk in ends:
        _insert_entries(graph, *chunk)
    _sort_entries(graph)
    return graph


def allocate_in_memory(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return np.zeros(shape, dtype)


def build_incidence_in_memory(triples: np.ndarray, entities: int) -> Incidence:
    """Return the incidence of distinct (n, 3) `triples`, read-only like a stored one."""
    triples = np.array(triples, get_index_type(max(entities, len(triples))), order="C")
    rows = np.arange(len(triples))
    ends = [(triples[:, 2 * s].astype(np.int64), rows, np.full(len(rows), s)) for s in (0, 1)]
    graph = build_incidence(triples, entities, ends, allocate_in_memory)
    for array in graph:
        array.flags.writeable = False
    return graph


@numba.njit(cache=True, nogil=True)
def _count_entries(graph: Incidence) -> None:
    """Set start[e] to the end of e's entries. Inserting them decrements it to their start."""
    for row in range(len(graph.triples)):
        graph.start[graph.triples[row, 0]] += 1
        graph.start[graph.triples[row, 2]] += 1
    for entity in range(1, len(graph.start)):
        graph.start[entity] += graph.start[entity - 1]


@numba.njit(cache=True, nogil=True)
def _insert_entries(
    graph: Incidence, entity: np.ndarray, row: np.ndarray, side: np.ndarray
) -> None:
    for i in range(len(entity)):
        graph.start[entity[i]] -= 1
        entry = graph.start[entity[i]]
        graph.row[entry] = row[i]
        graph.directed_relation[entry] = 2 * graph.triples[row[i], 1] + side[i]
        graph.other[entry] = graph.triples[row[i], 2 - 2 * side[i]]


def _sort_entries(graph: Incidence, chunk_size: int = 1 << 22) -> None:
    """Sort a few million entries at a time, without splitting an entity's entries."""
    bounds = np.searchsorted(graph.start, np.arange(0, graph.start[-1], chunk_size), "right") - 1
    bounds = np.unique(np.append(bounds, len(graph.start) - 1))
    for first, last in pairwise(bounds):
        span = slice(graph.start[first], graph.start[last])
        entity = np.repeat(np.arange(last - first), np.diff(graph.start[first : last + 1]))
        keys = {
            "entity": entity,
            "relation": graph.directed_relation[span],
            "other": graph.other[span],
        }
        order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy()
        for array in (graph.row, graph.directed_relation, graph.other):
            array[span] = array[span][order]


@kernel
def find_lower_bound(values: np.ndarray, low: int, high: int, target: int) -> int:
    """Return the first index in the sorted values[low:high] whose value is at least `target`."""
    size = high - low
    while size > 0:
        half = size >> 1
        is_below = values[low + half] < target
        low = low + size - half if is_below else low
        size = half
    return low


@numba.njit(cache=True, nogil=True)
def find_entry_range(graph: Incidence, entity: int, directed_relation: int) -> tuple[int, int]:
    """Return the range of the entries of `entity` that have `directed_relation`."""
    end = graph.start[entity + 1]
    low = find_lower_bound(graph.directed_relation, graph.start[entity], end, directed_relation)
    return low, find_lower_bound(graph.directed_relation, low, end, directed_relation + 1)


@numba.njit(cache=True, nogil=True)
def find_row(graph: Incidence, head: int, relation: int, tail: int) -> int:
    """Return a triple's row, or -1 if the graph does not have it."""
    low, high = find_entry_range(graph, head, 2 * relation)
    entry = find_lower_bound(graph.other, low, high, tail)
    return graph.row[entry] if entry < high and graph.other[entry] == tail else -1


@numba.njit(cache=True, nogil=True)
def find_rows(graph: Incidence, triples: np.ndarray) -> np.ndarray:
    """Return the row of each of the (n, 3) `triples`, or -1 if the graph does not have it."""
    rows = np.empty(len(triples), np.int64)
    for i in range(len(triples)):
        rows[i] = find_row(graph, triples[i, 0], triples[i, 1], triples[i, 2])
    return rows


def find_entry_ranges(
    graph: Incidence, entity: np.ndarray, directed_relation: np.ndarray
) -> np.ndarray:
    """Return `find_entry_range` for broadcast arrays, with shape (2, *entity.shape)."""
    flat = (
        np.array(part, np.int64).ravel() for part in np.broadcast_arrays(entity, directed_relation)
    )
    return _find_entry_ranges(graph, *flat).reshape(2, *entity.shape)


@numba.njit(cache=True, nogil=True)
def _find_entry_ranges(
    graph: Incidence, entity: np.ndarray, directed_relation: np.ndarray
) -> np.ndarray:
    ranges = np.empty((2, len(entity)), np.int64)
    for i in range(len(entity)):
        ranges[0, i], ranges[1, i] = find_entry_range(graph, entity[i], directed_relation[i])
    return ranges
