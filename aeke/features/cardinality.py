"""The degrees of a triple's ends, against those that its relation usually has."""

import numpy as np

from aeke.features.adjacency import MAX_COUNTED_DEGREE, AdjacencyIndex, find_role_range
from aeke.features.group import CountTables, FeatureContext, FeatureGroup, name_both_sides
from aeke.features.queries import Queries, count_unmasked
from aeke.graph.kernel import kernel

STATISTICS = (
    "degree",  # the entity's other triples
    "fills",  # of those, in this role
    "fills_inverse",  # and in the inverse role
    "fill_share",
    "is_new_filler",
    "one_more",  # log share of the fillers with this degree that have a higher one
    "role_fillers",
    "role_fanout",  # triples for each filler
    "role_single_share",  # of the fillers, with exactly one triple
)


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    _count_degrees(context.graph, queries, out)


@kernel
def _count_degrees(graph: AdjacencyIndex, queries: Queries, out: np.ndarray) -> None:
    for q in range(len(out)):
        out[q, -1] = graph.role_size[2 * queries.triples[q, 1]]
        for side in range(2):
            entity, role = queries.triples[q, 2 * side], 2 * queries.triples[q, 1] + side
            masked, fillers = queries.masked_entry[q, side], graph.filler_counts[role]
            degree = count_unmasked(graph.start[entity], graph.start[entity + 1], masked)
            low, high = find_role_range(graph.start, graph.role, entity, role)
            role_degree = count_unmasked(low, high, masked)
            low, high = find_role_range(graph.start, graph.role, entity, role ^ 1)
            level = min(role_degree, MAX_COUNTED_DEGREE)
            at_level = fillers[level - 1] if level else len(graph.start) - 1
            row = out[q, len(STATISTICS) * side :]
            row[0], row[1], row[2] = degree, role_degree, count_unmasked(low, high, masked)
            row[3], row[4] = role_degree / (degree + 1), role_degree == 0
            row[5] = np.log((fillers[level] + 0.5) / (at_level + 1))
            row[6], row[7] = fillers[0], graph.role_size[role] / (fillers[0] + 1)
            row[8] = (fillers[0] - fillers[1]) / (fillers[0] + 1)


CARDINALITY = FeatureGroup(
    (*name_both_sides("", STATISTICS), "relation_size"),
    _compute,
    relation_statistics=(*name_both_sides("", STATISTICS[-3:]), "relation_size"),
)
