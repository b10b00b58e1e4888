"""Partition an epoch's triples into groups that share a relation, and sample their negatives."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

from aeke.graph.hashing import mix_hash, permute_index
from aeke.graph.incidence import Allocate, Incidence, allocate_in_memory, find_entry_range
from aeke.graph.stored import StoredGraph
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array

MASKED_LOGIT = -1e4  # softmax maps it to exactly 0


class RelationIndex(NamedTuple):
    """Relation r's triples are rows[start[r]:start[r + 1]]."""

    start: np.ndarray
    rows: np.ndarray


def build_relation_index(
    triples: np.ndarray, relation_count: int, allocate: Allocate = allocate_in_memory
) -> RelationIndex:
    start = allocate("start", (relation_count + 1,), np.int64)
    rows = allocate("rows", (len(triples),), triples.dtype)
    _sort_by_relation(triples, start, rows)
    return RelationIndex(start, rows)


def load_relation_index(graph: StoredGraph) -> RelationIndex:
    """Return the graph's index, memory-mapped from the cache."""

    def build(directory: Path) -> None:
        allocate = partial(create_mapped_array, directory)
        build_relation_index(graph.incidence.triples, graph.relations, allocate)

    directory = get_or_build_cache(graph.manifest, "prepare", "by-relation", build)
    return RelationIndex(*(load_array(directory, name) for name in RelationIndex._fields))


@numba.njit(cache=True, nogil=True)
def _sort_by_relation(triples: np.ndarray, start: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        start[triples[row, 1]] += 1
    for relation in range(1, len(start)):
        start[relation] += start[relation - 1]
    for row in range(len(rows)):
        start[triples[row, 1]] -= 1
        rows[start[triples[row, 1]]] = row


@numba.njit(cache=True, nogil=True)
def sample_group_rows(
    index: RelationIndex, group_indices: np.ndarray, group_count: int, group_size: int, key: int
) -> np.ndarray:
    """Return (len(group_indices), group_size) rows, of the `group_count` in the epoch for `key`.

    Each relation's triples are shuffled, and their concatenation is split into groups, so a group
    may span several relations. The last group wraps around to the start.
    """
    rows, total = np.empty((len(group_indices), group_size), np.int64), len(index.rows)
    rotation = mix_hash(key, group_count) % total
    for i, group_index in enumerate(group_indices):
        offset = permute_index(group_index, group_count, key) * group_size + rotation
        for j in range(group_size):
            position = (offset + j) % total
            relation = int(np.searchsorted(index.start, position, side="right")) - 1
            start, size = index.start[relation], index.start[relation + 1] - index.start[relation]
            shuffled = permute_index(position - start, size, mix_hash(key, relation))
            rows[i, j] = index.rows[start + shuffled]
    return rows


def sample_negatives(graph: Incidence, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` entities: half in proportion to their degree, and half uniformly."""
    by_degree = graph.other[rng.integers(len(graph.other), size=count // 2)]
    return np.concatenate([by_degree, rng.integers(len(graph.start) - 1, size=count - count // 2)])


@numba.njit(cache=True, nogil=True)
def compute_logit_corrections(
    graph: Incidence, index: RelationIndex, triples: np.ndarray, negatives: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return LinkBatch's `corrections` and `segments`, for triples: (groups, group size, 3).

    A segment is a group's triples of one relation. The group's other triples are masked for it.
    """
    group_count, group_size, _ = triples.shape
    segments = np.empty((group_count, group_size), np.int64)
    segment_keys = []
    for group in range(group_count):
        for i in range(group_size):
            if i == 0 or triples[group, i, 1] != triples[group, i - 1, 1]:
                segment_keys.append((group, triples[group, i, 1]))
            segments[group, i] = len(segment_keys) - 1
    shape = 2, len(segment_keys), group_size + len(negatives)
    corrections = np.full(shape, MASKED_LOGIT, np.float32)
    degree_rate = (len(negatives) // 2) / len(graph.other)
    uniform_rate = (len(negatives) - len(negatives) // 2) / (len(graph.start) - 1)
    for segment, (group, relation) in enumerate(segment_keys):
        relation_size = index.start[relation + 1] - index.start[relation]
        group_rate = np.sum(triples[group, :, 1] == relation) / relation_size
        for side in range(2):
            for j in range(shape[2]):
                if j >= group_size:
                    entity = negatives[j - group_size]
                elif triples[group, j, 1] == relation:
                    entity = triples[group, j, 2 - 2 * side]
                else:
                    continue
                start, end = find_entry_range(graph, entity, 2 * relation + 1 - side)
                degree = graph.start[entity + 1] - graph.start[entity]
                expected_count = uniform_rate + degree_rate * degree + group_rate * (end - start)
                corrections[side, segment, j] = -np.log(np.float32(expected_count))
    return corrections, segments
