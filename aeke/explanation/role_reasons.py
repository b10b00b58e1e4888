"""Reasons why an entity does not belong in its role."""

import numpy as np

from aeke.evidence.wording import format_count, format_percent
from aeke.explanation.context import (
    MAX_COMMON_ROLES,
    MIN_SUPPORT,
    RARE_SHARE,
    TYPICAL_SHARE,
    ExplanationContext,
    Reason,
)
from aeke.features.adjacency import MAX_COUNTED_DEGREE
from aeke.features.group import SIDES
from aeke.features.roles import ANY_ROLE, get_trait_tag, hash_tag_role


def explain_cardinality(context: ExplanationContext, side: int) -> Reason | None:
    name = context.format_end(side)
    role = context.get_role(side)
    names = context.names
    entries, count = context.list_entries(context.get_end(side), role)
    fillers = context.graph.filler_counts[role]
    relation = names.format_relation(context.relation)
    if not fillers[0]:
        return None
    share_with_no_more = 1 - fillers[min(count, MAX_COUNTED_DEGREE)] / fillers[0]
    if 1 <= count <= 3 and share_with_no_more >= 0.6:
        values = " and ".join(map(names.format_entity, context.graph.other[entries]))
        predicate = f"is already the {relation} of" if side else f"already has {relation}"
        limit = "only one" if count == 1 else f"at most {count}"
        return Reason(
            f"{name} {predicate} {values}; {format_percent(share_with_no_more)} of this "
            f"relation's {SIDES[side]}s have {limit}",
            context.cite_rows(entries),
            lists_conflicts=True,
        )
    if count == 0 and (degree := context.get_degree(side)):
        triples = format_count(degree, "other triple")
        return Reason(f"{name} is in {triples}, but in none as {names.format_role(role)}")
    if 0 < count < (typical := context.typical.get(f"{SIDES[side]}_fills")) / 2:
        return Reason(
            f"{name} is {names.format_role(role)} in only {format_count(count, 'other triple')}; "
            f"the {SIDES[side]} of a typical one is in about {typical:,.0f}"
        )
    return None


def explain_roles(context: ExplanationContext, side: int) -> Reason | None:
    role = context.get_role(side)
    names = context.names
    entity = context.get_end(side)
    other_roles = [other for other in context.list_roles(side) if other != role]
    if rarest := _find_rarest_tag(context, side, other_roles):
        return Reason(
            f"{context.format_end(side)} is {names.format_role(rarest[0])}; "
            f"{format_percent(rarest[1])} of the others like that are also "
            f"{names.format_role(role)}",
            context.cite_rows(context.list_entries(entity, rarest[0])[0]),
        )
    for share, expected in _list_typical_roles(context, role):
        if not context.list_entries(entity, expected)[1]:
            return Reason(
                f"{context.format_end(side)} is not {names.format_role(expected)}, "
                f"as {format_percent(share)} of this relation's {SIDES[side]}s are"
            )
    return None


def explain_traits(context: ExplanationContext, side: int) -> Reason | None:
    entity, names = context.get_end(side), context.names
    traits = {get_trait_tag(t): t for t in context.entities.traits[entity].tolist() if t >= 0}
    if not (rarest := _find_rarest_tag(context, side, list(traits))):
        return None
    return Reason(
        f"{context.format_end(side)} has {names.format_trait(traits[rarest[0]], entity)}; "
        f"{format_percent(rarest[1])} of the others with it are "
        f"{names.format_role(context.get_role(side))}"
    )


def _count_holders(context: ExplanationContext, tag: int, role: int) -> float:
    return context.get_totals("roles", hash_tag_role(tag, role))[0]


def _find_rarest_tag(
    context: ExplanationContext, side: int, tags: list[int]
) -> tuple[int, float] | None:
    """Return the tag whose other holders have the role least often, and that rate if it is low."""
    role = context.get_role(side)
    candidates = []
    counts_itself = context.row >= 0 or context.list_entries(context.get_end(side), role)[1] > 0
    base_rate = context.graph.filler_counts[role, 0] / len(context.graph.start)
    for tag in tags:
        others = _count_holders(context, tag, ANY_ROLE) - 1
        both = max(_count_holders(context, tag, role) - counts_itself, 0)
        # A low share is uninformative for a role that is rare in the whole graph.
        if others >= MIN_SUPPORT and both + 0.5 < others * min(RARE_SHARE, base_rate / 3):
            candidates.append(((both + 1) / others, tag, both / others))
    return min(candidates)[1:] if candidates else None


def _list_typical_roles(context: ExplanationContext, role: int) -> list[tuple[float, int]]:
    """Return the other roles that most fillers of `role` have, with their shares, descending."""
    cache = context.relation_cache
    if "common_roles" not in cache:
        order = np.argsort(-context.graph.filler_counts[:, 0], kind="stable")
        cache["common_roles"] = order[:MAX_COMMON_ROLES].tolist()
    if ("typical_roles", role) not in cache:
        fillers = _count_holders(context, role, ANY_ROLE)
        others = [
            other for other in cache["common_roles"] if other != role and fillers >= MIN_SUPPORT
        ]
        shares = [(_count_holders(context, other, role) / fillers, other) for other in others]
        typical = [pair for pair in shares if pair[0] >= TYPICAL_SHARE]
        cache["typical_roles", role] = sorted(typical, reverse=True)
    return cache["typical_roles", role]
