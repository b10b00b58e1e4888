"""Dates, coordinates and other numbers: the head's against the tail's, and against their peers'."""

import numpy as np

from aeke.features.adjacency import AdjacencyIndex
from aeke.features.contrast import ContrastFeatures
from aeke.features.entity_features import MAX_VALUES
from aeke.features.group import CountTables, FeatureContext, FeatureGroup, name_both_sides
from aeke.features.primitives import hash_key
from aeke.features.queries import Queries, list_peers
from aeke.graph.kernel import kernel

MAX_PEERS = 24
# A distance is between ranks, which run from 0 to 1 within an attribute.
PEER_STATISTICS = ("count", "distance", "farthest", "nearest", "outside")
PEER_NAMES = name_both_sides("peer_values_", PEER_STATISTICS)


@kernel
def hash_difference(relation: int, first: int, second: int, difference: float) -> int:
    """Differences keep their sign, and fall into bands that each grow by about a half."""
    band = np.int64(2.5 * np.log1p(2 * abs(difference)))
    return hash_key(relation, first << 31 | second, band if difference >= 0 else -1 - band)


@kernel
def _list_differences(
    attribute: np.ndarray, value: np.ndarray, queries: Queries, keys: np.ndarray, sizes: np.ndarray
) -> None:
    for q in range(len(sizes)):
        head, relation, tail = queries.triples[q, 0], queries.triples[q, 1], queries.triples[q, 2]
        for i in range(MAX_VALUES):
            for j in range(MAX_VALUES if attribute[head, i] >= 0 else 0):
                first, second = np.int64(attribute[head, i]), np.int64(attribute[tail, j])
                if second >= 0:
                    difference = np.float64(value[head, i] - value[tail, j])
                    key, category = (
                        hash_difference(relation, first, second, difference),
                        int(first == second),
                    )
                    keys[q, category, sizes[q, category]] = key
                    sizes[q, category] += 1


@kernel
def _compare_peers(
    graph: AdjacencyIndex,
    attribute: np.ndarray,
    rank: np.ndarray,
    queries: Queries,
    peers: np.ndarray,
    out: np.ndarray,
) -> None:
    for q in range(len(out)):
        for side in range(2):
            entity, row = queries.triples[q, 2 * side], out[q, len(PEER_STATISTICS) * side :]
            if attribute[entity, 0] < 0:
                continue
            peer_count, compared = list_peers(graph, queries, np.int64(q), np.int64(side), peers), 0
            for i in range(MAX_VALUES):
                count, total, nearest, above = 0, 0.0, 1.0, 0
                for p in range(peer_count if attribute[entity, i] >= 0 else 0):
                    for j in range(MAX_VALUES):
                        if attribute[peers[p], j] == attribute[entity, i]:
                            gap = rank[entity, i] - rank[peers[p], j]
                            count, total, above = count + 1, total + abs(gap), above + (gap > 0)
                            nearest = min(nearest, abs(gap))
                if count:
                    compared += 1
                    row[0], row[2] = max(row[0], count), max(row[2], total / count)
                    row[1] += (total / count - row[1]) / compared
                    row[3] += (np.log(nearest + 1e-3) - row[3]) / compared
                    row[4] = max(row[4], abs(2 * above - count) / (count + 2))


def _emit(context: FeatureContext, queries: Queries, keys: np.ndarray, sizes: np.ndarray) -> None:
    _list_differences(context.entities.attribute, context.entities.value, queries, keys, sizes)


_CONTRAST = ContrastFeatures(("value_gaps", "same_value_gaps"), MAX_VALUES**2, _emit)


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    by_peers, entities = np.zeros((len(out), len(PEER_NAMES)), np.float32), context.entities
    peers = np.empty(MAX_PEERS, np.int64)
    _compare_peers(context.graph, entities.attribute, entities.rank, queries, peers, by_peers)
    out[:] = np.hstack([by_peers, _CONTRAST.compute(context, tables["values"], queries)])


VALUES = FeatureGroup(
    (*PEER_NAMES, *_CONTRAST.names),
    _compute,
    {"values": _CONTRAST.fit_table},
    lambda context: context.entities.has_values,
    _CONTRAST.weight_names,
)
