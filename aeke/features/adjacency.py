"""The graph's adjacency lists, with the indexes that features query.

A role is a directed relation: 2 * relation for its head, and 2 * relation + 1 for its tail. An
entity that has the role in some triple is one of its fillers.
"""

from typing import NamedTuple

import numpy as np

from aeke.features.primitives import hash_key, make_read_only
from aeke.graph.incidence import Allocate, Incidence, find_lower_bound
from aeke.graph.kernel import kernel

MAX_COUNTED_DEGREE = 16  # of the histogram `filler_counts`


class AdjacencyIndex(NamedTuple):
    """Entity e's entries are start[e]:start[e + 1]. Self-loops have none."""

    start: np.ndarray
    # Sorted by role, and then by the other entity.
    row: np.ndarray
    role: np.ndarray
    other: np.ndarray
    group_size: np.ndarray  # the number of entities that have this entry's role and other entity
    fact_filter: np.ndarray  # a Bloom filter of (role, other), with one word for each entry
    neighbour_filter: np.ndarray  # the same, of the other entities alone
    # The same entries, sorted by the other entity.
    neighbour: np.ndarray
    neighbour_row: np.ndarray
    neighbour_role: np.ndarray
    # Entity e's distinct roles are distinct_role[role_start[e]:role_start[e + 1]].
    role_start: np.ndarray
    distinct_role: np.ndarray
    role_degree: np.ndarray
    role_size: np.ndarray  # (roles,): triples
    filler_counts: np.ndarray  # (roles, MAX_COUNTED_DEGREE + 1): fillers with over i triples

    def to_incidence(self, triples: np.ndarray) -> Incidence:
        return Incidence(triples, self.start, self.row, self.role, self.other)


def build_adjacency_index(
    graph: Incidence, relation_count: int, is_included: np.ndarray, allocate: Allocate
) -> AdjacencyIndex:
    """Index the rows of `graph` at which the mask `is_included` is true."""
    is_included = make_read_only(is_included)
    start = allocate("start", graph.start.shape, np.int64)
    role_start = allocate("role_start", graph.start.shape, np.int64)
    _count_entries(graph, is_included, start, role_start)
    entries, roles, id_type = (int(start[-1]),), (int(role_start[-1]),), graph.row.dtype
    layout: dict[str, tuple[tuple[int, ...], type | np.dtype]] = {
        **dict.fromkeys(("row", "other", "group_size"), (entries, id_type)),
        **dict.fromkeys(("neighbour", "neighbour_row"), (entries, id_type)),
        **dict.fromkeys(("role", "neighbour_role"), (entries, np.int32)),
        **dict.fromkeys(("fact_filter", "neighbour_filter"), (entries, np.int64)),
        "distinct_role": (roles, np.int32),
        "role_degree": (roles, id_type),
        "role_size": ((2 * relation_count,), np.int64),
        "filler_counts": ((2 * relation_count, MAX_COUNTED_DEGREE + 1), np.int64),
    }
    arrays = {name: allocate(name, shape, dtype) for name, (shape, dtype) in layout.items()}
    index = AdjacencyIndex(start=start, role_start=role_start, **arrays)
    _fill_index(graph, is_included, index, allocate("cursor", graph.start.shape, id_type))
    return AdjacencyIndex(*map(make_read_only, index))


@kernel
def _count_entries(
    graph: Incidence, is_included: np.ndarray, start: np.ndarray, role_start: np.ndarray
) -> None:
    for entity in range(len(start) - 1):
        entry_count, role_count, last_role = 0, 0, -1
        for entry in range(graph.start[entity], graph.start[entity + 1]):
            if is_included[graph.row[entry]] and graph.other[entry] != entity:
                entry_count += 1
                role_count += graph.directed_relation[entry] != last_role
                last_role = graph.directed_relation[entry]
        start[entity + 1] = start[entity] + entry_count
        role_start[entity + 1] = role_start[entity] + role_count


@kernel
def _fill_index(
    graph: Incidence, is_included: np.ndarray, index: AdjacencyIndex, cursor: np.ndarray
) -> None:
    for entity in range(len(index.start) - 1):
        first, degree = index.start[entity], index.start[entity + 1] - index.start[entity]
        target, role_index, last_role = first, index.role_start[entity] - 1, np.int64(-1)
        for entry in range(graph.start[entity], graph.start[entity + 1]):
            row, role = graph.row[entry], np.int64(graph.directed_relation[entry])
            other = np.int64(graph.other[entry])
            if not is_included[row] or other == entity:
                continue
            index.row[target], index.role[target], index.other[target] = row, role, other
            target += 1
            role_index += role != last_role
            last_role, index.distinct_role[role_index] = role, role
            if index.role_degree[role_index] <= MAX_COUNTED_DEGREE:
                index.filler_counts[role, index.role_degree[role_index]] += 1
            index.role_degree[role_index] += 1
            index.role_size[role] += 1
            key = hash_fact(role, other)
            index.fact_filter[get_filter_word(key, first, degree)] |= get_filter_bits(key)
            key = hash_entity(other)
            index.neighbour_filter[get_filter_word(key, first, degree)] |= get_filter_bits(key)
            # Entities are visited in order, so each one's neighbours arrive sorted.
            position = index.start[other] + cursor[other]
            cursor[other] += 1
            index.neighbour[position], index.neighbour_row[position] = entity, row
            index.neighbour_role[position] = role ^ 1
    for entry in range(len(index.row)):
        other, inverse = np.int64(index.other[entry]), np.int64(index.role[entry]) ^ 1
        low, high = index.role_start[other], index.role_start[other + 1]
        role_index = find_lower_bound(index.distinct_role, low, high, inverse)
        index.group_size[entry] = index.role_degree[role_index]


@kernel
def hash_fact(role: int, other: int) -> int:
    return hash_key(role, other, role)


@kernel
def hash_entity(entity: int) -> int:
    return hash_key(entity, entity, entity)


@kernel
def get_filter_word(key: int, first: int, degree: int) -> int:
    return first + ((key >> 32) * degree >> 31)


@kernel
def get_filter_bits(key: int) -> int:
    """Four bits of a word that holds one key on average: about 1 false positive in 5,000."""
    return (
        1 << (key >> 1 & 63) | 1 << (key >> 7 & 63) | 1 << (key >> 13 & 63) | 1 << (key >> 19 & 63)
    )


@kernel
def is_in_filter(words: np.ndarray, key: int, bits: int, first: int, degree: int) -> bool:
    """Test the filter of the entity whose entries are first:first + degree, with degree > 0."""
    return words[get_filter_word(key, first, degree)] & bits == bits


@kernel
def find_role_range(
    start: np.ndarray, roles: np.ndarray, entity: int, role: int
) -> tuple[int, int]:
    low = find_lower_bound(roles, start[entity], start[entity + 1], role)
    return low, find_lower_bound(roles, low, start[entity + 1], role + 1)
