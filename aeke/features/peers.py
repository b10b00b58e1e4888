"""Whether an end resembles its peers: the others that have the same role to the same far end."""

import numpy as np

from aeke.features.adjacency import (
    AdjacencyIndex,
    find_role_range,
    get_filter_bits,
    hash_fact,
    is_in_filter,
)
from aeke.features.count_table import CountTable
from aeke.features.group import CountTables, FeatureContext, FeatureGroup, name_both_sides
from aeke.features.queries import Queries, count_unmasked, list_peers, sample_entries
from aeke.features.roles import count_holders, fit_role_table, get_entity_fold
from aeke.graph.kernel import kernel

MAX_PEERS, MAX_FACTS = 32, 48
PSEUDO_PEERS = 4.0  # smoothing: peers that are like any filler of the role
STATISTICS = (
    "lift",  # mean log of how much commoner the entity's facts are among peers than among fillers
    "top_lift",
    "min_lift",
    "top_rule",  # the largest share of the holders of one of its facts that are peers
    "rule_sum",
    "shared",  # share of its facts that some peer has
    "top_similarity",  # to one peer, with rare facts weighted higher
    "similarity",
    "covered",  # the largest weighted share of its facts that one peer has
    "rarest",
    "walk",  # log probability of reaching the far end through a fact and a peer
    "degree_gap",
)


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    peers, integers = np.empty(MAX_PEERS, np.int64), np.empty((4, MAX_FACTS), np.int64)
    floats = np.empty((3, MAX_FACTS))
    _compare_peers(context.graph, tables["roles"], queries, peers, integers, floats, out)


@kernel
def _compare_peers(
    graph: AdjacencyIndex,
    table: CountTable,
    queries: Queries,
    peers: np.ndarray,
    integers: np.ndarray,
    floats: np.ndarray,
    out: np.ndarray,
) -> None:
    facts, keys, bits, hits = integers[0], integers[1], integers[2], integers[3]
    expected, weight, rarity = floats[0], floats[1], floats[2]
    for q in range(len(out)):
        for side in range(2):
            entity, role = queries.triples[q, 2 * side], 2 * queries.triples[q, 1] + side
            low, high = graph.start[entity], graph.start[entity + 1]
            masked = queries.masked_entry[q, side]
            fact_count = sample_entries(low, high, masked, queries.key[q] >> 16, facts)
            peer_count = list_peers(graph, queries, np.int64(q), np.int64(side), peers)
            if fact_count == 0 or peer_count == 0:
                continue
            degree, fold = count_unmasked(low, high, masked), get_entity_fold(entity)
            fillers = count_holders(table, role, role, fold)[0] + 1.0
            total_weight, last_role, overlap = 0.0, np.int64(-1), 0.0
            for i in range(fact_count):
                fact_role, others = np.int64(graph.role[facts[i]]), graph.group_size[facts[i]] - 1
                if fact_role != last_role:
                    last_role = fact_role
                    overlap = (count_holders(table, fact_role, role, fold)[0] + 1.0) / fillers
                keys[i] = hash_fact(fact_role, np.int64(graph.other[facts[i]]))
                bits[i], hits[i], rarity[i] = get_filter_bits(keys[i]), 0, 1 / max(others, 1)
                role_fillers = max(graph.filler_counts[fact_role, 0], 1)
                expected[i] = min(overlap * (others + 0.1) / role_fillers, 1.0)
                weight[i] = np.log(np.float32(1 + len(graph.start) * rarity[i])) if others else 0.0
                total_weight += weight[i]
            top_similarity, similarity_sum, covered, rarest = 0.0, 0.0, 0.0, 0.0
            walk, degree_product = 0.0, 1.0
            for p in range(peer_count):
                first = graph.start[peers[p]]
                peer_degree, common, rare = graph.start[peers[p] + 1] - first, 0.0, 0.0
                for i in range(fact_count):
                    has = is_in_filter(graph.fact_filter, keys[i], bits[i], first, peer_degree)
                    hits[i] += has
                    common += has * weight[i]
                    rare += has * rarity[i]
                similarity = common / (total_weight + 1) * np.sqrt(degree / peer_degree)
                top_similarity = max(top_similarity, similarity)
                similarity_sum += similarity
                covered, rarest = max(covered, common), max(rarest, rare)
                walk, degree_product = walk + rare / peer_degree, degree_product * peer_degree
            far_end = queries.triples[q, 2 - 2 * side]
            low, high = find_role_range(graph.start, graph.role, far_end, role ^ 1)
            scale = count_unmasked(low, high, queries.masked_entry[q, 1 - side]) / peer_count
            lift_product, top_lift, min_lift, top_rule, rule_sum, shared = (
                1.0,
                0.0,
                1e9,
                0.0,
                0.0,
                0,
            )
            for i in range(fact_count):
                lift = (hits[i] / expected[i] + PSEUDO_PEERS) / (peer_count + PSEUDO_PEERS)
                lift_product *= lift
                top_lift, min_lift = max(top_lift, lift), min(min_lift, lift)
                # A single hit in a sample of the peers says little about the rest of them.
                estimated_hits = hits[i] + max(hits[i] - 0.7, 0.0) * (scale - 1)
                share = min(estimated_hits / (graph.group_size[facts[i]] + 2), 1.0)
                top_rule, rule_sum = max(top_rule, share), rule_sum + share
                shared += hits[i] > 0
            row = out[q, len(STATISTICS) * side :]
            row[0] = np.log(min(lift_product, 1e300)) / fact_count
            row[1], row[2] = np.log(top_lift), np.log(min_lift)
            row[3], row[4], row[5] = top_rule, rule_sum, shared / fact_count
            row[6], row[7] = top_similarity, similarity_sum / peer_count
            row[8], row[9] = covered / (total_weight + 1), rarest
            row[10] = np.log1p(1e4 * walk / (peer_count * fact_count))
            row[11] = np.log(degree_product) / peer_count - np.log(degree + 1)


PEERS = FeatureGroup(name_both_sides("peers_", STATISTICS), _compute, {"roles": fit_role_table})
