"""Whether the ends' types, attributes and name words suit their roles, peers and each other."""

import numpy as np

from aeke.features import roles
from aeke.features.adjacency import AdjacencyIndex
from aeke.features.contrast import ContrastFeatures
from aeke.features.count_table import CountTable
from aeke.features.group import CountTables, FeatureContext, FeatureGroup, name_both_sides
from aeke.features.peers import PSEUDO_PEERS
from aeke.features.primitives import get_strided_index, hash_key
from aeke.features.queries import Queries, list_peers
from aeke.features.roles import count_holders, get_entity_fold, get_trait_tag
from aeke.graph.kernel import kernel

PAIRED_TRAITS = 4  # of each end, paired with those of the other
MAX_PEERS = 24
PEER_STATISTICS = ("lift", "top_lift", "min_lift", "top_similarity")
ROLE_NAMES = name_both_sides("traits_", roles.STATISTICS)
PEER_NAMES = name_both_sides("peer_traits_", PEER_STATISTICS)


@kernel
def _count_traits(traits: np.ndarray) -> int:
    count = 0
    for trait in traits:
        count += trait >= 0
    return count


@kernel
def _pair_traits(traits: np.ndarray, queries: Queries, keys: np.ndarray, sizes: np.ndarray) -> None:
    for q in range(len(sizes)):
        head, tail = traits[queries.triples[q, 0]], traits[queries.triples[q, 2]]
        relation, head_count, tail_count = (
            queries.triples[q, 1],
            _count_traits(head),
            _count_traits(tail),
        )
        head_paired, tail_paired = min(head_count, PAIRED_TRAITS), min(tail_count, PAIRED_TRAITS)
        for i in range(head_paired):
            for j in range(tail_paired):
                a = head[get_strided_index(np.int64(i), head_paired, head_count, head_count)]
                b = tail[get_strided_index(np.int64(j), tail_paired, tail_count, tail_count)]
                keys[q, 0, sizes[q, 0]] = hash_key(relation, np.int64(a), np.int64(b))
                sizes[q, 0] += 1
        for i in range(head_count):
            for j in range(tail_count):
                if head[i] == tail[j]:
                    keys[q, 1, sizes[q, 1]] = hash_key(relation, np.int64(head[i]), np.int64(-1))
                    sizes[q, 1] += 1


@kernel
def _compare_peers(
    graph: AdjacencyIndex,
    traits: np.ndarray,
    table: CountTable,
    queries: Queries,
    peers: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    hits, expected = scratch[0], scratch[1]
    for q in range(len(out)):
        for side in range(2):
            entity, role = queries.triples[q, 2 * side], 2 * queries.triples[q, 1] + side
            own, fold = traits[entity], get_entity_fold(entity)
            size = _count_traits(own)
            peer_count = (
                list_peers(graph, queries, np.int64(q), np.int64(side), peers) if size else 0
            )
            if peer_count == 0:
                continue
            fillers, top_similarity = count_holders(table, role, role, fold)[0] + 1.0, 0.0
            for i in range(size):
                both = count_holders(table, get_trait_tag(own[i]), role, fold)[0]
                hits[i], expected[i] = 0.0, (both + 0.5) / fillers
            for p in range(peer_count):
                peer, common = traits[peers[p]], 0.0
                peer_size, i, j = _count_traits(peer), 0, 0
                while i < size and j < peer_size:  # both lists are sorted
                    is_same = own[i] == peer[j]
                    hits[i] += is_same
                    common += is_same * (1 - expected[i])
                    i, j = i + (own[i] <= peer[j]), j + (own[i] >= peer[j])
                top_similarity = max(top_similarity, common / np.sqrt(size * peer_size + 1))
            product, top_lift, min_lift = 1.0, 0.0, 1e9
            for i in range(size):
                lift = (hits[i] / expected[i] + PSEUDO_PEERS) / (peer_count + PSEUDO_PEERS)
                product, top_lift, min_lift = (
                    product * lift,
                    max(top_lift, lift),
                    min(min_lift, lift),
                )
            row = out[q, len(PEER_STATISTICS) * side :]
            row[0], row[1] = np.log(product) / size, np.log(top_lift)
            row[2], row[3] = np.log(min_lift), top_similarity


def _emit(context: FeatureContext, queries: Queries, keys: np.ndarray, sizes: np.ndarray) -> None:
    _pair_traits(context.entities.traits, queries, keys, sizes)


_CONTRAST = ContrastFeatures(("trait_pairs", "same_traits"), PAIRED_TRAITS**2, _emit)


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    by_role, by_peers = (np.zeros((len(out), len(n)), np.float32) for n in (ROLE_NAMES, PEER_NAMES))
    roles.compute_tag_features(context, tables, queries, by_role, use_traits=True)
    traits = context.entities.traits
    scratch = np.empty(MAX_PEERS, np.int64), np.empty((2, traits.shape[1]))
    _compare_peers(context.graph, traits, tables["roles"], queries, *scratch, by_peers)
    out[:] = np.hstack([by_role, by_peers, _CONTRAST.compute(context, tables["traits"], queries)])
    # A triple that states a type must not be supported by that type.
    out[context.entities.states_types[queries.triples[:, 1]]] = 0


TRAITS = FeatureGroup(
    (*ROLE_NAMES, *PEER_NAMES, *_CONTRAST.names),
    _compute,
    {"roles": roles.fit_role_table, "traits": _CONTRAST.fit_table},
    lambda context: context.entities.has_traits,
    _CONTRAST.weight_names,
)
