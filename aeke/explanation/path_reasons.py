"""Reasons from the links and paths between a triple's ends, and the triples that support it."""

from collections.abc import Iterator

import numpy as np

from aeke.evidence.wording import format_count, format_percent
from aeke.explanation.context import (
    MAX_COMMON_ROLES,
    MIN_SUPPORT,
    RARE_SHARE,
    ExplanationContext,
    Reason,
)
from aeke.features.contrast import compute_pattern_ratio, hash_relation
from aeke.features.group import SIDES
from aeke.features.paths import LEADS, LINKS, PATHS, hash_path

MAX_PATHS = 64
MIN_SUPPORTING_RATIO = 2


def explain_links(context: ExplanationContext, side: int) -> Reason | None:
    relation, cache = context.relation, context.relation_cache
    size = context.get_totals("paths", hash_relation(relation))[0]
    if size < MIN_SUPPORT or context.head == context.tail:
        return None

    def get_share(role: int) -> float:
        return context.get_totals("paths", hash_path(relation, LINKS, role, relation))[0] / size

    def describe_link(role: int, verb: str) -> str:
        head, tail = context.get_end(role % 2), context.get_end(1 - role % 2)
        triple = context.names.format_triple(head, role // 2, tail)
        share = get_share(role)
        return f"The graph {verb} {triple}; {format_percent(share)} of this relation's triples have"

    links = dict(_list_links(context, context.head, context.tail))
    if links and get_share(rarest := min(links, key=get_share)) < 2 * RARE_SHARE:
        noun = "their reverse" if rarest == 2 * relation + 1 else "such a companion"
        return Reason(f"{describe_link(rarest, 'also has')} {noun}", (links[rarest],))
    if ("typical_link", relation) not in cache:
        common = np.argsort(-context.graph.role_size, kind="stable")[:MAX_COMMON_ROLES].tolist()
        others = [role for role in common if role != 2 * relation]  # which is the triple itself
        cache["typical_link", relation] = max([2 * relation + 1, *others], key=get_share)
    typical = cache["typical_link", relation]
    if typical in links or get_share(typical) < 0.5:
        return None
    return Reason(f"{describe_link(typical, 'lacks')} such a companion")


def explain_paths(context: ExplanationContext, side: int) -> Reason | None:
    if context.head == context.tail:
        return None
    middles = _find_common_neighbours(context)
    ends = f"{context.format_end(0)} and {context.format_end(1)}"
    if not len(middles):
        is_unusual = round(context.typical.get("paths_count")) > 0
        contrast = ", unlike the ends of most of this relation's triples" * is_unusual
        return Reason(f"{ends} have no neighbour in common{contrast}")
    is_typical = context.features.get("paths_weight") >= context.typical.get("paths_weight")
    if len(middles) > 3 or is_typical:
        return None
    listed = ", ".join(map(context.names.format_entity, middles))
    return Reason(
        f"{ends} have only {format_count(len(middles), 'neighbour')} in common ({listed})"
    )


def explain_missing_path(context: ExplanationContext, side: int) -> Reason | None:
    """Describe a role of one end that typically leads to the other end, but not here."""
    candidates = []
    for role in context.list_roles(side):
        keys = (hash_path(context.relation, LEADS + side, role, leads) for leads in (0, 1))
        misses, hits = (context.get_totals("paths", key)[0] for key in keys)
        if hits >= max(2 * misses, MIN_SUPPORT):
            candidates.append((hits / (hits + misses), role))
    linked = [*_find_common_neighbours(context), context.get_end(1 - side)] if candidates else []
    for share, role in sorted(candidates, reverse=True):
        entries, count = context.list_entries(context.get_end(side), role)
        others = context.graph.other[entries]
        if count == len(entries) and not np.isin(others, linked).any():
            row = context.graph.row[entries[0]]
            triples = context.names.format_triple(*context.extractor.context.triples[row])
            subject = f"{context.names.format_entity(others[0])} is not"
            if count > 1:
                triples = f"{triples} and {count - 1} more like it"
                subject = f"none of those {count} is"
            return Reason(
                f"The graph has {triples}, and {subject} linked to {context.format_end(1 - side)}; "
                f"there is such a link for {format_percent(share)} of this relation's triples "
                f"whose {SIDES[side]} has one",
                context.cite_rows(entries),
            )
    return None


def list_supporting_rows(context: ExplanationContext) -> list[int]:
    """Return the rows on links and two-step paths that are rarer for corruptions."""

    def iterate_paths() -> Iterator[tuple[int, list[int]]]:
        for role, row in _list_links(context, context.head, context.tail):
            yield hash_path(context.relation, LINKS, role, context.relation), [row]
        middles = _find_common_neighbours(context)
        degree = context.graph.start[middles + 1] - context.graph.start[middles]
        for middle in middles[np.argsort(degree, kind="stable")][:MAX_PATHS].tolist():
            for first, first_row in _list_links(context, context.head, middle):
                for second, second_row in _list_links(context, context.tail, middle):
                    yield hash_path(context.relation, PATHS, first, second), [first_row, second_row]

    totals = context.get_totals("paths", hash_relation(context.relation))
    paths = [
        (compute_pattern_ratio(*context.get_totals("paths", key), *totals), rows)
        for key, rows in iterate_paths()
    ]
    paths.sort(key=lambda path: -path[0])
    return [row for ratio, rows in paths if ratio > MIN_SUPPORTING_RATIO for row in rows]


def _get_neighbours(context: ExplanationContext, entity: int) -> np.ndarray:
    return context.graph.neighbour[slice(*context.graph.start[entity : entity + 2])]


def _list_links(context: ExplanationContext, entity: int, other: int) -> list[tuple[int, int]]:
    """Return the entity's role and the row of each other triple that joins the two."""
    graph, neighbours = context.graph, _get_neighbours(context, entity)
    bounds = neighbours.searchsorted(np.array([other, other + 1], neighbours.dtype))
    span = slice(*(graph.start[entity] + bounds))
    roles, rows = graph.neighbour_role[span].tolist(), graph.neighbour_row[span].tolist()
    links = zip(roles, rows, strict=True)
    return [(role, row) for role, row in links if row != context.row]


def _find_common_neighbours(context: ExplanationContext) -> np.ndarray:
    neighbours = [_get_neighbours(context, entity) for entity in (context.head, context.tail)]
    smaller, larger = sorted(neighbours, key=len)
    if not len(smaller):
        return smaller
    return np.unique(smaller[larger.take(larger.searchsorted(smaller), mode="clip") == smaller])
