"""The other paths of up to three steps from head to tail, and those that ought to exist."""

import numpy as np

from aeke.features.adjacency import AdjacencyIndex, get_filter_bits, hash_entity, is_in_filter
from aeke.features.contrast import ContrastFeatures
from aeke.features.group import CountTables, FeatureContext, FeatureGroup
from aeke.features.primitives import hash_key
from aeke.features.queries import Queries, count_unmasked, list_roles, sample_entries
from aeke.graph.incidence import find_lower_bound
from aeke.graph.kernel import kernel

CATEGORIES = ("links", "paths", "close_paths", "long_paths", "head_leads", "tail_leads")
LINKS, PATHS, CLOSE_PATHS, LONG_PATHS, LEADS = range(5)
WIDTH = 32  # distinct patterns in a category
MAX_MIDDLES = 192  # neighbours of the smaller end that are tried as the middle of a path
MAX_PATHS = 160
LONG_FANOUT, MAX_LONG_PATHS = 14, 12


@kernel
def hash_path(relation: int, category: int, first: int, second: int) -> int:
    return hash_key(8 * relation + category, first, second)


@kernel
def _add_key(keys: np.ndarray, sizes: np.ndarray, category: int, key: int) -> int:
    """Add `key` if it is new. Return its index, or -1 if the category is full."""
    for index in range(sizes[category]):
        if keys[category, index] == key:
            return index
    if sizes[category] == WIDTH:
        return -1
    keys[category, sizes[category]] = key
    sizes[category] += 1
    return sizes[category] - 1


@kernel
def _find_short_paths(
    graph: AdjacencyIndex,
    queries: Queries,
    q: int,
    keys: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    steps: np.ndarray,
    closeness: np.ndarray,
) -> None:
    """Add links and two-step paths. steps[side, i] is the role by which path i leaves `side`."""
    head, relation, tail = queries.triples[q, 0], queries.triples[q, 1], queries.triples[q, 2]
    masked = queries.masked_entry[q]
    head_degree = count_unmasked(graph.start[head], graph.start[head + 1], masked[0])
    side = np.int64(
        head_degree > count_unmasked(graph.start[tail], graph.start[tail + 1], masked[1])
    )
    smaller, larger = (tail, head) if side else (head, tail)
    begin, end = graph.start[smaller], graph.start[smaller + 1]
    entry = find_lower_bound(graph.neighbour, begin, end, larger)
    while entry < end and graph.neighbour[entry] == larger:
        if graph.neighbour_row[entry] != queries.masked_row[q]:
            key = hash_path(relation, np.int64(LINKS), graph.neighbour_role[entry] ^ side, relation)
            _add_key(keys, sizes, np.int64(LINKS), key)
        entry += 1
    low, high, path_count = graph.start[larger], graph.start[larger + 1], 0
    if low == high:
        return
    for i in range(sample_entries(begin, end, masked[side], queries.key[q], entries)):
        middle, role = np.int64(graph.other[entries[i]]), np.int64(graph.role[entries[i]])
        key = hash_entity(middle)
        if not is_in_filter(graph.neighbour_filter, key, get_filter_bits(key), low, high - low):
            continue
        entry = find_lower_bound(graph.neighbour, low, high, middle)
        while entry < high and graph.neighbour[entry] == middle and path_count < MAX_PATHS:
            if graph.neighbour_row[entry] != queries.masked_row[q]:
                path_count += 1
                other_role, old_size = np.int64(graph.neighbour_role[entry]), sizes[PATHS]
                first, second = (other_role, role) if side else (role, other_role)
                key = hash_path(relation, np.int64(PATHS), first, second)
                index = _add_key(keys, sizes, np.int64(PATHS), key)
                if index == old_size:
                    steps[0, index], steps[1, index], closeness[index] = first, second, 0.0
                if index >= 0:
                    closeness[index] += 2 / (graph.group_size[entries[i]] + 1)
            entry += 1


@kernel
def _find_long_paths(
    graph: AdjacencyIndex,
    queries: Queries,
    q: int,
    keys: np.ndarray,
    sizes: np.ndarray,
    ends: np.ndarray,
) -> None:
    """`ends` holds entries of the head and of the tail, and the latter's keys and filter bits."""
    head, relation, tail = queries.triples[q, 0], queries.triples[q, 1], queries.triples[q, 2]
    masked, key, path_count = queries.masked_entry[q], queries.key[q], 0
    firsts = sample_entries(graph.start[head], graph.start[head + 1], masked[0], key, ends[0])
    lasts = sample_entries(graph.start[tail], graph.start[tail + 1], masked[1], key >> 16, ends[1])
    for j in range(lasts):
        ends[2, j] = hash_entity(np.int64(graph.other[ends[1, j]]))
        ends[3, j] = get_filter_bits(ends[2, j])
    for i in range(firsts):
        first = graph.other[ends[0, i]]
        low, high = graph.start[first], graph.start[first + 1]
        for j in range(lasts if first != tail else 0):
            if not is_in_filter(graph.neighbour_filter, ends[2, j], ends[3, j], low, high - low):
                continue
            last = np.int64(graph.other[ends[1, j]])
            entry = find_lower_bound(graph.neighbour, low, high, last)
            if entry < high and graph.neighbour[entry] == last and last != head:
                outer = np.int64(graph.role[ends[0, i]]) << 31 | graph.role[ends[1, j]]
                inner = np.int64(graph.neighbour_role[entry])
                key = hash_path(relation, np.int64(LONG_PATHS), outer, inner)
                _add_key(keys, sizes, np.int64(LONG_PATHS), key)
                path_count += 1
                if path_count == MAX_LONG_PATHS:
                    return


@kernel
def _find_patterns(
    graph: AdjacencyIndex,
    queries: Queries,
    keys: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    ends: np.ndarray,
    steps: np.ndarray,
    closeness: np.ndarray,
) -> None:
    roles, degrees = steps[2], steps[3]
    for q in range(len(sizes)):
        relation = queries.triples[q, 1]
        _find_short_paths(graph, queries, np.int64(q), keys[q], sizes[q], entries, steps, closeness)
        _find_long_paths(graph, queries, np.int64(q), keys[q], sizes[q], ends)
        # The two-step patterns again, split by how few other entities share their middles.
        sizes[q, CLOSE_PATHS] = sizes[q, PATHS]
        for i in range(sizes[q, PATHS]):
            band = np.int64(np.floor(np.log(np.float32(closeness[i]))))
            keys[q, CLOSE_PATHS, i] = hash_key(keys[q, PATHS, i], band, band)
        # For each role of each end, whether it leads to the other end.
        for side in range(2):
            entity, masked = queries.triples[q, 2 * side], queries.masked_entry[q, side]
            sizes[q, LEADS + side] = list_roles(graph, entity, masked, roles, degrees)
            for i in range(sizes[q, LEADS + side]):
                leads = 0
                for path in range(sizes[q, PATHS]):
                    leads |= steps[side, path] == roles[i]
                keys[q, LEADS + side, i] = hash_path(relation, LEADS + side, roles[i], leads)


def _emit(context: FeatureContext, queries: Queries, keys: np.ndarray, sizes: np.ndarray) -> None:
    entries, ends = np.empty(MAX_MIDDLES, np.int64), np.empty((4, LONG_FANOUT), np.int64)
    steps, closeness = np.empty((4, WIDTH), np.int64), np.empty(WIDTH)
    _find_patterns(context.graph, queries, keys, sizes, entries, ends, steps, closeness)


_CONTRAST = ContrastFeatures(CATEGORIES, WIDTH, _emit)


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    out[:] = _CONTRAST.compute(context, tables["paths"], queries)


PATH_PATTERNS = FeatureGroup(
    _CONTRAST.names,
    _compute,
    {"paths": _CONTRAST.fit_table},
    relation_statistics=_CONTRAST.weight_names,
)
