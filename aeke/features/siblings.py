"""The support of an end's siblings, which are its other triples in the same role.

A missing companion says little if the siblings lack theirs too. Of two rival values, the one with
less support is the likelier error. An orphaned companion shows that a triple was replaced.
"""

import numpy as np

from aeke.features.adjacency import (
    AdjacencyIndex,
    find_role_range,
    get_filter_bits,
    hash_entity,
    is_in_filter,
)
from aeke.features.count_table import CountTable, CountTableBuilder, add_counts, get_counts
from aeke.features.group import (
    CountTables,
    FeatureContext,
    FeatureGroup,
    FitSample,
    name_both_sides,
)
from aeke.features.primitives import get_strided_index, hash_key
from aeke.features.queries import Queries, sample_entries
from aeke.features.roles import MAX_COUNTED_ENTITIES, get_entity_fold
from aeke.graph.kernel import kernel

MAX_SCANNED, MAX_PARALLEL = 192, 8  # entries of one entity, and links between one pair
MAX_SIBLINGS, MAX_MIDDLES = 6, 32
STATISTICS = (
    "linked",  # share of the siblings that have a parallel link, less the share that have none
    "unlinked",  # the number that have none
    "top_orphan",  # the highest probability that one of its links should have such a triple
    "orphans",
    "support",  # neighbours in common with a sibling's far end, weighted by rarity
    "min_support",
    "popularity",  # mean log of the number of entities that have each sibling's value
    "min_popularity",
)


def _fit_table(context: FeatureContext, sample: FitSample) -> CountTable:
    builder = CountTableBuilder.create(len(context.graph.distinct_role))
    _count_parallel_links(context.graph, builder)
    return builder.build()


@kernel
def _count_parallel_links(graph: AdjacencyIndex, builder: CountTableBuilder) -> None:
    """Count each role's entries, and those that are parallel to an entry of each other role."""
    entity_count = len(graph.start) - 1
    sample_size = min(entity_count, MAX_COUNTED_ENTITIES)
    for i in range(sample_size):
        entity = get_strided_index(np.int64(i), sample_size, entity_count, sample_size)
        low, fold = graph.start[entity], get_entity_fold(entity)
        high = min(graph.start[entity + 1], low + MAX_SCANNED)
        for entry in range(low, high):
            role = np.int64(graph.neighbour_role[entry])
            for other in range(max(low, entry - MAX_PARALLEL), min(high, entry + MAX_PARALLEL + 1)):
                if graph.neighbour[other] == graph.neighbour[entry]:
                    key = hash_key(role, np.int64(graph.neighbour_role[other]), role)
                    add_counts(builder, key, fold, 1.0, 0.0)


@kernel
def _summarize_links(
    graph: AdjacencyIndex, table: CountTable, queries: Queries, q: int, side: int, row: np.ndarray
) -> None:
    entity, far_end = queries.triples[q, 2 * side], queries.triples[q, 2 - 2 * side]
    role, fold = 2 * queries.triples[q, 1] + side, get_entity_fold(entity)
    entry, high = graph.start[entity], graph.start[entity + 1]
    scanned, linked, last_role, probability = 0, 0, np.int64(-1), 0.0
    while entry < high and scanned < MAX_SCANNED:
        other, links, has_role, orphan = graph.neighbour[entry], 0, False, 0.0
        while (
            entry < high and graph.neighbour[entry] == other and scanned + links < 2 * MAX_SCANNED
        ):
            if graph.neighbour_row[entry] != queries.masked_row[q] and other != far_end:
                link_role, links = np.int64(graph.neighbour_role[entry]), links + 1
                if link_role != last_role:
                    both = get_counts(table, hash_key(link_role, role, link_role), fold)[0]
                    total = get_counts(table, hash_key(link_role, link_role, link_role), fold)[0]
                    last_role, probability = link_role, both / (total + 3)
                has_role, orphan = has_role or link_role == role, max(orphan, probability)
            entry += 1
        scanned += links
        if has_role:
            linked, row[1] = linked + (links > 1), row[1] + (links == 1)
        else:
            row[2], row[3] = max(row[2], orphan), row[3] + orphan * orphan
    row[0] = (linked - row[1]) / (linked + row[1] + 0.5)


@kernel
def _compute_support(
    graph: AdjacencyIndex, entity: int, count: int, middles: np.ndarray, weights: np.ndarray
) -> float:
    first, total = graph.start[entity], 0.0
    degree = graph.start[entity + 1] - first
    for i in range(count if degree else 0):
        has = is_in_filter(graph.neighbour_filter, middles[0, i], middles[1, i], first, degree)
        total += has * weights[i]
    return np.log1p(np.float32(10 * total))


@kernel
def _summarize_siblings(
    graph: AdjacencyIndex,
    table: CountTable,
    queries: Queries,
    siblings: np.ndarray,
    middles: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """`middles` holds the keys, filter bits and entries of a sample of the end's neighbours."""
    for q in range(len(out)):
        for side in range(2):
            entity, far_end = queries.triples[q, 2 * side], queries.triples[q, 2 - 2 * side]
            row, masked = out[q, len(STATISTICS) * side :], queries.masked_entry[q, side]
            role, key = 2 * queries.triples[q, 1] + side, queries.key[q]
            _summarize_links(graph, table, queries, np.int64(q), np.int64(side), row)
            low, high = find_role_range(graph.start, graph.role, entity, role)
            sibling_count = sample_entries(low, high, masked, key, siblings)
            if sibling_count == 0:
                continue
            low, high = graph.start[entity], graph.start[entity + 1]
            middle_count = sample_entries(low, high, masked, key, middles[2])
            for i in range(middle_count):
                middle, size = np.int64(graph.other[middles[2, i]]), graph.group_size[middles[2, i]]
                middles[0, i] = hash_entity(middle)
                middles[1, i] = get_filter_bits(middles[0, i])
                weights[i] = (middle != far_end) / np.sqrt(np.float32(size))
            for i in range(sibling_count):
                value = np.int64(graph.other[siblings[i]])
                support = _compute_support(graph, value, middle_count, middles, weights)
                popularity = np.log(np.float32(graph.group_size[siblings[i]]))
                row[4] += support / sibling_count
                row[5] = min(row[5], support) if i else support
                row[6] += popularity / sibling_count
                row[7] = min(row[7], popularity) if i else popularity


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    siblings, middles = np.empty(MAX_SIBLINGS, np.int64), np.empty((3, MAX_MIDDLES), np.int64)
    scratch = siblings, middles, np.empty(MAX_MIDDLES)
    _summarize_siblings(context.graph, tables["siblings"], queries, *scratch, out)


SIBLINGS = FeatureGroup(
    name_both_sides("siblings_", STATISTICS), _compute, {"siblings": _fit_table}
)
