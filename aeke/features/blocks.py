"""Blocks: the samples of an entity's triples within which the network's attention runs.

An entity's entries are dealt into blocks of at most BLOCK_SIZE, and blocks are packed into rows of
that width. A tie is a relation between two entries of a block, stored as a bit mask of columns.
Triples that belong to another entity are tied to each other, and not to the rest.
"""

from typing import NamedTuple

import numpy as np

from aeke.engines.threads import map_in_threads, split_range
from aeke.features.adjacency import (
    AdjacencyIndex,
    find_role_range,
    get_filter_bits,
    hash_entity,
    hash_fact,
    is_in_filter,
)
from aeke.features.extractor import apply_signed_log
from aeke.features.primitives import count_bits, get_strided_index, hash_key
from aeke.graph.kernel import kernel
from aeke.graph.segments import expand_segments

BLOCK_SIZE = 56  # a multiple of 8 that fits the bits of a positive int64
TIES = (
    "linked",  # their far ends are the same or adjacent
    "cluster",  # the transitive closure of that
    "twin",  # one other entity has both facts
    "owner",  # one other entity is adjacent to both far ends, and has neither fact
    "conflict",  # the same role, in which an entity usually has one value
    "role",
    "far_end",
    "block",
)
LINKED, CLUSTER, TWIN, OWNER, CONFLICT, ROLE, FAR_END, BLOCK = range(len(TIES))
TIE_STATISTICS, MATCH_STATISTICS = 4, 5  # see _describe_tie and _describe_match
STATISTIC_COUNT = TIE_STATISTICS * len(TIES) + 2 * MATCH_STATISTICS
TWIN_CANDIDATES, OWNER_CANDIDATES, MATCH_FANOUT = 6, 4, 16
MAX_RANDOM_LINK = 0.05  # far ends that are this likely to be adjacent by chance are not "linked"
MAX_MULTIVALUED_SHARE = 0.3  # of a role's fillers, for two of its values to conflict
# Rows of the scratch array, which has a column for each entry of a block.
FAR, FACT_KEY, FACT_BITS, FAR_KEY, FAR_BITS, MATCH = range(6)  # MATCH: the twin, then the owner


class Blocks(NamedTuple):
    entries: np.ndarray  # (rows, BLOCK_SIZE): indices into the adjacency arrays, -1 for padding
    ties: np.ndarray  # (rows, BLOCK_SIZE, TIES) bit masks of the other entries
    statistics: np.ndarray  # (rows, BLOCK_SIZE, STATISTIC_COUNT)


def get_entity_folds(entities: np.ndarray) -> np.ndarray:
    """Return 0 or 1 for each entity, by a multiplicative hash of its id."""
    return entities.astype(np.int64) * 0x9E3779B1 >> 16 & 1


def list_blocks(graph: AdjacencyIndex, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the entity and the index within it of every block of `entities`."""
    degree = graph.start[entities + 1] - graph.start[entities]
    owners, indices = expand_segments(-(-degree // BLOCK_SIZE))
    return entities[owners].astype(np.int64), indices


def build_blocks(graph: AdjacencyIndex, entities: np.ndarray, indices: np.ndarray) -> Blocks:
    """Pack the given blocks into rows, and compute their ties."""
    degree = graph.start[entities + 1] - graph.start[entities]
    strides = -(-degree // BLOCK_SIZE)
    sizes, positions = -((indices - degree) // strides), np.empty(len(entities), np.int64)
    shape = _pack_blocks(sizes, np.argsort(sizes, kind="stable"), positions), BLOCK_SIZE
    block, offset = expand_segments(sizes)
    entries = np.full(shape, -1)
    first = graph.start[entities] + indices
    entries.ravel()[positions[block] + offset] = first[block] + offset * strides[block]
    ties = np.zeros((entries.size, len(TIES)), np.int64)
    statistics = np.zeros((entries.size, STATISTIC_COUNT), np.float32)

    def describe_chunk(span: slice) -> None:
        scratch = np.empty((MATCH + 2, BLOCK_SIZE), np.int64), np.empty(BLOCK_SIZE)
        blocks = entities[span], positions[span], sizes[span]
        _describe_blocks(graph, *blocks, entries.ravel(), *scratch, ties, statistics)

    map_in_threads(describe_chunk, split_range(len(entities), 1024))
    masks = ties.reshape(*shape, len(TIES)) & ~(1 << np.arange(BLOCK_SIZE)[:, None])
    return Blocks(entries, masks, apply_signed_log(statistics).reshape(*shape, STATISTIC_COUNT))


@kernel
def _pack_blocks(sizes: np.ndarray, order: np.ndarray, positions: np.ndarray) -> int:
    """Fill each row with the largest blocks that fit, then the smallest. Return the row count."""
    low, high, row_count = 0, len(order) - 1, 0
    while low <= high:
        used = 0
        while low <= high and used + sizes[order[low]] <= BLOCK_SIZE:
            takes_largest = used + sizes[order[high]] <= BLOCK_SIZE
            block = order[high if takes_largest else low]
            positions[block], used = row_count * BLOCK_SIZE + used, used + sizes[block]
            low, high = low + (not takes_largest), high - takes_largest
        row_count += 1
    return row_count


@kernel
def _match_entity(
    graph: AdjacencyIndex, entity: int, scratch: np.ndarray, size: int
) -> tuple[int, int]:
    """Return masks of the block's facts that `entity` has, and whose far end it is adjacent to."""
    first, same, adjacent = graph.start[entity], 0, 0
    degree = graph.start[entity + 1] - first
    for j in range(size):
        key, bits = scratch[FAR_KEY, j], scratch[FAR_BITS, j]
        if is_in_filter(graph.neighbour_filter, key, bits, first, degree):
            key, bits = scratch[FACT_KEY, j], scratch[FACT_BITS, j]
            adjacent |= 1 << j
            same |= is_in_filter(graph.fact_filter, key, bits, first, degree) << j
    return same, adjacent


@kernel
def _sum_weights(mask: int, weights: np.ndarray) -> float:
    total = 0.0
    while mask:
        total += weights[count_bits((mask & -mask) - 1)]
        mask &= mask - 1
    return total


@kernel
def _get_degree(graph: AdjacencyIndex, entity: int) -> int:
    return graph.start[entity + 1] - graph.start[entity]


@kernel
def _find_direct_ties(
    graph: AdjacencyIndex, entries: np.ndarray, scratch: np.ndarray, ties: np.ndarray
) -> None:
    size = len(entries)
    for i in range(size):
        far_end, role = scratch[FAR, i], graph.role[entries[i]]
        adjacent = _match_entity(graph, far_end, scratch, size)[1]
        fillers = graph.filler_counts[role]
        for j in range(size):
            product = _get_degree(graph, far_end) * _get_degree(graph, scratch[FAR, j])
            is_linked = adjacent >> j & 1 and product < MAX_RANDOM_LINK * len(graph.row)
            ties[i, FAR_END] |= (scratch[FAR, j] == far_end) << j
            ties[i, LINKED] |= (is_linked or scratch[FAR, j] == far_end) << j
            ties[i, ROLE] |= (graph.role[entries[j]] == role) << j
        if fillers[1] < MAX_MULTIVALUED_SHARE * fillers[0]:
            ties[i, CONFLICT] = ties[i, ROLE]
        ties[i, CLUSTER], ties[i, BLOCK] = ties[i, LINKED], (1 << size) - 1
    for middle in range(size):  # Warshall's algorithm
        for i in range(size):
            ties[i, CLUSTER] |= ties[middle, CLUSTER] if ties[i, CLUSTER] >> middle & 1 else 0


@kernel
def _find_matches(
    graph: AdjacencyIndex,
    entity: int,
    entries: np.ndarray,
    scratch: np.ndarray,
    weights: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Find each entry's twin and owner among a few neighbours of its far end."""
    size = len(entries)
    for i in range(size):
        far_end, role = scratch[FAR, i], np.int64(graph.role[entries[i]])
        low, high = find_role_range(graph.start, graph.role, far_end, role ^ 1)
        key, degree = hash_key(entity, far_end, role), _get_degree(graph, far_end)
        twin_count, owner_count = min(high - low, TWIN_CANDIDATES), min(degree, OWNER_CANDIDATES)
        scratch[MATCH, i], scratch[MATCH + 1, i] = -1, -1
        best_twin = best_owner = 0.0
        for n in range(twin_count + owner_count):
            if n < twin_count:
                entry = low + get_strided_index(np.int64(n), twin_count, high - low, key)
            else:
                offset = get_strided_index(np.int64(n - twin_count), owner_count, degree, key)
                entry = graph.start[far_end] + offset
            other = np.int64(graph.other[entry])
            if other == entity:
                continue
            same, adjacent = _match_entity(graph, other, scratch, size)
            scale = 1 / np.sqrt(_get_degree(graph, other) + size)
            twin_score = (same >> i & 1) * _sum_weights(same, weights) * scale
            owner_score = _sum_weights(adjacent & ~same, weights) * scale
            if twin_score > best_twin:
                scratch[MATCH, i], ties[i, TWIN] = other, same
            if owner_score > best_owner:
                scratch[MATCH + 1, i], ties[i, OWNER] = other, adjacent & ~same
            best_twin = max(best_twin, twin_score)
            best_owner = max(best_owner, owner_score)
    # The match that one entry found may be the best for its other entries too.
    for i in range(size):
        for kind in range(2):
            best = 0.0
            for j in range(size):
                other, mask = scratch[MATCH + kind, j], ties[j, TWIN + kind]
                if other >= 0 and mask >> i & 1:
                    score = count_bits(mask) / np.sqrt(_get_degree(graph, other) + size)
                    if score > best:
                        best, scratch[MATCH + kind, i], ties[i, TWIN + kind] = score, other, mask


@kernel
def _describe_tie(mask: int, weights: np.ndarray, ties: np.ndarray, out: np.ndarray) -> None:
    """Write a set's size, its weighted share, and its members with a conflict or link outside."""
    weight, total, conflicts, links = 0.0, 0.0, 0, 0
    for j in range(len(ties)):
        is_member = mask >> j & 1
        weight, total = weight + is_member * weights[j], total + weights[j]
        conflicts += is_member & (ties[j, CONFLICT] & ~mask != 0)
        links += is_member & (ties[j, LINKED] & ~mask != 0)
    size = count_bits(mask)
    out[0], out[1], out[2], out[3] = size - 1, 4 * weight / (total + 1), conflicts, 4 * links / size


@kernel
def _describe_match(
    graph: AdjacencyIndex,
    entity: int,
    match: int,
    role: int,
    mask: int,
    scratch: np.ndarray,
    size: int,
    out: np.ndarray,
) -> None:
    """Describe the entity `match`, to which the entries in `mask` may belong."""
    first, degree = graph.start[entity], _get_degree(graph, entity)
    match_degree, key, words = _get_degree(graph, match), hash_entity(match), graph.neighbour_filter
    low, high = find_role_range(graph.start, graph.role, match, role)
    out[0], out[1] = (
        4 * count_bits(mask) * degree / size / match_degree,
        np.log(match_degree / degree),
    )
    out[2], out[3] = is_in_filter(words, key, get_filter_bits(key), first, degree), high - low
    count, linked = min(match_degree, MATCH_FANOUT), 0
    for n in range(count):
        entry = graph.start[match] + get_strided_index(np.int64(n), count, match_degree, key)
        other = np.int64(graph.other[entry])
        other_key = hash_entity(other)
        is_shared = is_in_filter(words, other_key, get_filter_bits(other_key), first, degree)
        if other != entity and not is_shared and _get_degree(graph, other) ** 2 < len(graph.row):
            linked |= _match_entity(graph, other, scratch, size)[1]
    out[4] = 4 * count_bits(linked & mask) / count_bits(mask)


@kernel
def _describe_blocks(
    graph: AdjacencyIndex,
    entities: np.ndarray,
    positions: np.ndarray,
    sizes: np.ndarray,
    all_entries: np.ndarray,
    scratch: np.ndarray,
    weights: np.ndarray,
    all_ties: np.ndarray,
    out: np.ndarray,
) -> None:
    for block in range(len(entities)):
        entity, position, size = entities[block], positions[block], sizes[block]
        entries, ties = (
            all_entries[position : position + size],
            all_ties[position : position + size],
        )
        for i in range(size):
            scratch[FAR, i] = far_end = np.int64(graph.other[entries[i]])
            scratch[FACT_KEY, i] = hash_fact(np.int64(graph.role[entries[i]]), far_end)
            scratch[FACT_BITS, i] = get_filter_bits(scratch[FACT_KEY, i])
            scratch[FAR_KEY, i] = hash_entity(far_end)
            scratch[FAR_BITS, i] = get_filter_bits(scratch[FAR_KEY, i])
            weights[i] = np.log1p(len(graph.start) / _get_degree(graph, far_end))
        _find_direct_ties(graph, entries, scratch, ties)
        _find_matches(graph, entity, entries, scratch, weights, ties)
        for i in range(size):
            row, role = out[position + i], np.int64(graph.role[entries[i]])
            for tie in range(len(TIES)):
                _describe_tie(ties[i, tie] | 1 << i, weights, ties, row[TIE_STATISTICS * tie :])
            for kind in range(2):
                match = scratch[MATCH + kind, i]
                if match >= 0:
                    mask = ties[i, TWIN + kind]
                    target = row[TIE_STATISTICS * len(TIES) + MATCH_STATISTICS * kind :]
                    _describe_match(graph, entity, match, role, mask, scratch, size, target)
        for i in range(size):
            for tie in range(len(TIES)):
                ties[i, tie] <<= position % BLOCK_SIZE
