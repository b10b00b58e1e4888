"""Whether entities with the same other roles, or the same traits, have the queried role.

A tag is a role that an entity has or, below ANY_ROLE, one of its traits.
"""

import numpy as np

from aeke.features.adjacency import AdjacencyIndex, hash_entity
from aeke.features.count_table import (
    FOLD_COUNT,
    CountTable,
    CountTableBuilder,
    add_counts,
    get_counts,
)
from aeke.features.group import (
    CountTables,
    FeatureContext,
    FeatureGroup,
    FitSample,
    name_both_sides,
)
from aeke.features.primitives import get_strided_index, hash_key
from aeke.features.queries import NO_ENTRY, Queries, list_roles
from aeke.graph.kernel import kernel

MAX_ROLES = 40  # of one entity
MAX_COUNTED_ENTITIES = 400_000
ANY_ROLE = -1  # counts all the entities that have a tag
STATISTICS = (
    "count",
    "best",  # log of the largest share of a tag's holders that have the role
    "worst",
    "mean",
    "weighted",  # the mean share, weighted by the entity's degree in each role
    "fanout",  # mean log of those holders' degree in the role
    "top_fanout",
    "coverage",  # sum of the shares of the role's fillers that have each tag
    "rarest",  # log of the smallest of those shares
)


@kernel
def get_trait_tag(trait: int) -> int:
    return -2 - trait


@kernel
def get_entity_fold(entity: int) -> int:
    return (hash_entity(entity) >> 1) % FOLD_COUNT


@kernel
def hash_tag_role(tag: int, role: int) -> int:
    return hash_key(tag, role, tag)


@kernel
def count_holders(table: CountTable, tag: int, role: int, fold: int) -> tuple[float, float]:
    """Return the number of entities with both `tag` and `role`, and their triples in `role`."""
    return get_counts(table, hash_tag_role(tag, role), fold)


@kernel
def _list_traits(traits: np.ndarray, tags: np.ndarray, degrees: np.ndarray) -> int:
    count = 0
    while count < len(traits) and traits[count] >= 0:
        tags[count], degrees[count] = get_trait_tag(traits[count]), 1
        count += 1
    return count


def fit_role_table(context: FeatureContext, sample: FitSample) -> CountTable:
    graph, traits = context.graph, context.entities.traits
    builder = CountTableBuilder.create(16 * len(graph.distinct_role) + 4 * traits.size)
    _count_tag_pairs(graph, traits, builder, np.empty((2, MAX_ROLES + traits.shape[1]), np.int64))
    return builder.build()


@kernel
def _count_tag_pairs(
    graph: AdjacencyIndex, traits: np.ndarray, builder: CountTableBuilder, scratch: np.ndarray
) -> None:
    tags, degrees, entity_count = scratch[0], scratch[1], len(graph.start) - 1
    sample_size = min(entity_count, MAX_COUNTED_ENTITIES)
    for i in range(sample_size):
        entity = get_strided_index(np.int64(i), sample_size, entity_count, sample_size)
        role_count = list_roles(graph, entity, np.int64(NO_ENTRY), tags[:MAX_ROLES], degrees)
        if role_count == 0:
            continue
        fold = get_entity_fold(entity)
        trait_count = _list_traits(traits[entity], tags[role_count:], degrees[role_count:])
        for a in range(role_count + trait_count):
            add_counts(builder, hash_tag_role(tags[a], np.int64(ANY_ROLE)), fold, 1.0, 1.0)
            for b in range(role_count):
                add_counts(builder, hash_tag_role(tags[a], tags[b]), fold, 1.0, float(degrees[b]))


@kernel
def _summarize_tags(
    graph: AdjacencyIndex,
    traits: np.ndarray,
    table: CountTable,
    queries: Queries,
    use_traits: bool,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    tags, degrees = scratch[0], scratch[1]
    for q in range(len(out)):
        for side in range(2):
            entity, role = queries.triples[q, 2 * side], 2 * queries.triples[q, 1] + side
            if use_traits:
                tag_count = _list_traits(traits[entity], tags, degrees)
            else:
                tag_count = list_roles(graph, entity, queries.masked_entry[q, side], tags, degrees)
            fold = get_entity_fold(entity)
            fillers = count_holders(table, role, np.int64(ANY_ROLE), fold)[0] + 1.0
            base_rate = graph.filler_counts[role, 0] / len(graph.start) + 1e-6
            mean_fanout = (graph.role_size[role] + 1) / (graph.filler_counts[role, 0] + 1)
            count, total_degree, best, worst, product, weighted = 0, 0, 0.0, 1.0, 1.0, 0.0
            fanout_product, top_fanout, coverage, rarest = 1.0, 0.0, 0.0, 1.0
            for i in range(tag_count):
                if tags[i] == role:
                    continue
                holders = count_holders(table, tags[i], np.int64(ANY_ROLE), fold)[0]
                both, triple_count = count_holders(table, tags[i], role, fold)
                share = (both + base_rate) / (holders + 1)
                best, worst, product = max(best, share), min(worst, share), product * share
                count, total_degree = count + 1, total_degree + degrees[i]
                weighted += degrees[i] * share
                fanout = (triple_count / mean_fanout + 2) / (both + 2)
                fanout_product, top_fanout = fanout_product * fanout, max(top_fanout, fanout)
                coverage, rarest = coverage + both / fillers, min(rarest, (both + 0.5) / fillers)
            if count:
                row = out[q, len(STATISTICS) * side :]
                row[0], row[1], row[2] = count, np.log(best), np.log(worst)
                row[3], row[4] = np.log(product + 1e-300) / count, weighted / total_degree
                row[5], row[6] = np.log(fanout_product) / count, np.log(top_fanout)
                row[7], row[8] = coverage, np.log(rarest)


def compute_tag_features(
    context: FeatureContext,
    tables: CountTables,
    queries: Queries,
    out: np.ndarray,
    use_traits: bool = False,
) -> None:
    scratch, traits = np.empty((2, MAX_ROLES), np.int64), context.entities.traits
    _summarize_tags(context.graph, traits, tables["roles"], queries, use_traits, scratch, out)


ROLES = FeatureGroup(
    name_both_sides("roles_", STATISTICS), compute_tag_features, {"roles": fit_role_table}
)
