"""Find entities whose triples describe several unrelated things."""

from collections.abc import Iterator

import numpy as np

from aeke.evidence.source import Finding, SourceContext, select_largest, spread_indices
from aeke.evidence.wording import format_percent
from aeke.features.count_table import CountTable
from aeke.features.entity_features import TYPE
from aeke.features.roles import ANY_ROLE, get_trait_tag, hash_tag_role

MIN_DEGREE, MAX_ENTITIES = 30, 1000
MAX_ROLES = 16  # of one entity, that are compared
MAX_COMMON_ROLES = 512  # among which a type's typical role is sought
MIN_HOLDERS = 10  # from which a share is reliable
MAX_RARE_SHARE, MIN_TYPICAL_SHARE = 0.03, 0.25
MIN_CLASH, MIN_MISFIT = 0.4, 0.8


def find_catch_alls(context: SourceContext) -> Iterator[Finding]:
    graph = context.features.graph
    table = context.network.extractor.tables.get("roles")
    if table is None:
        return
    for entity in select_largest(np.diff(graph.start), MIN_DEGREE, MAX_ENTITIES).tolist():
        low, high = graph.role_start[entity : entity + 2]
        top = low + select_largest(graph.role_degree[low:high], 1, MAX_ROLES)
        roles = graph.distinct_role[top].tolist()
        weights = graph.role_degree[top]
        arguments = context, table, roles, weights / weights.sum()
        if result := _find_role_conflict(*arguments) or _find_type_mismatch(*arguments, entity):
            rows = graph.row[graph.start[entity] : graph.start[entity + 1]]
            name = context.names.format_entity(entity)
            reason = f"{name} is in {len(rows):,} triples. {result[1]}"
            yield Finding(
                "catch_all", result[0], reason, rows, rows[spread_indices(len(rows))], entity
            )


def _count_others(table: CountTable, tags: list[int], roles: list[int]) -> np.ndarray:
    """Return (tags, roles): the number of other entities that have both."""
    return np.array([[table.get_totals(hash_tag_role(t, r))[0] for r in roles] for t in tags]) - 1


def _find_role_conflict(
    context: SourceContext, table: CountTable, roles: list[int], weights: np.ndarray
) -> tuple[float, str] | None:
    """Measure how often two of its triples give it roles that no other entity has together."""
    if weights[0] > 1 - MIN_CLASH / 2:
        return None
    others, both = _count_others(table, roles, [ANY_ROLE])[:, 0], _count_others(table, roles, roles)
    smaller = np.minimum.outer(others, others)
    is_clash = (smaller >= MIN_HOLDERS) & (both < MAX_RARE_SHARE * smaller)
    clashes = np.outer(weights, weights) * is_clash
    if clashes.sum() < MIN_CLASH:
        return None
    a, b = np.unravel_index(clashes.argmax(), clashes.shape)
    first, second = (context.names.format_role(roles[index]) for index in (a, b))
    return float(np.sqrt(clashes.sum())), (
        f"Its roles do not go together: it is {first}, like {others[a]:,.0f} others, and {second}, "
        f"like {others[b]:,.0f}; {max(both[a, b], 0):,.0f} of them are both. "
        "It may stand for several things."
    )


def _find_type_mismatch(
    context: SourceContext, table: CountTable, roles: list[int], weights: np.ndarray, entity: int
) -> tuple[float, str] | None:
    """Measure the share of its triples that give it a role which entities of its types lack."""
    traits, names = context.features.entities.traits, context.names
    types = [trait for trait in traits[entity].tolist() if trait >= 0 and trait % 3 == TYPE]
    # A type that is too rare to be counted may be the one that explains the roles.
    if not 0 < len(types) == np.diff(context.graph.types.start[entity : entity + 2])[0]:
        return None
    tags = [*map(get_trait_tag, types)]
    base_rates = context.features.graph.filler_counts[:, 0] / len(traits)
    others = _count_others(table, tags, [ANY_ROLE])
    shares = _count_others(table, tags, roles) / np.maximum(others, 1)
    misfit = float(weights @ (shares < np.minimum(1.5 * base_rates[roles], 0.1)).all(axis=0))
    if misfit < MIN_MISFIT or others.max() < MIN_HOLDERS:
        return None
    # A type is informative only if it has a typical role.
    common = np.argsort(-base_rates, kind="stable")[:MAX_COMMON_ROLES]
    shares = _count_others(table, tags, common.tolist()) / np.maximum(others, 1)
    shares *= (shares > 4 * base_rates[common]) & (others >= MIN_HOLDERS)
    index, column = np.unravel_index(shares.argmax(), shares.shape)
    if shares.max() < MIN_TYPICAL_SHARE or common[column] in roles:
        return None
    share = shares.max() + 1 / others[index, 0]  # the entity itself was not among those counted
    return 0.85 * misfit, (
        f"It has {names.format_trait(types[index], entity)}, and {format_percent(share)} of the "
        f"others with that type are {names.format_role(int(common[column]))}. It is not, and "
        f"{format_percent(misfit)} of its triples give it roles that are not theirs, such as "
        f"{names.format_role(roles[0])}. It may be a catch-all, or have the wrong type."
    )
