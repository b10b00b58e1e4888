"""Rules that the two ends of a relation share a value in another, as colleagues share a firm."""

from collections.abc import Iterator

import numpy as np

from aeke.evidence.constraints.constraint import (
    ERROR_RATE,
    MAX_EXCEPTION_RATE,
    MIN_LIFT,
    MIN_SUPPORT,
    CheckResult,
    Constraint,
    estimate_rate,
)
from aeke.evidence.constraints.view import GraphView
from aeke.evidence.source import spread_indices

SAMPLED_EDGES = 500


def propose_shared_values(view: GraphView, role: int) -> Iterator[Constraint]:
    role_count, entity_count = len(view.is_functional), view.graph.entities
    # `inherited` covers a hierarchy.
    if role % 2 or {role, role + 1} & {*view.hierarchies}:
        return
    edges = view.get_edges(role)
    edges = edges.take(spread_indices(len(edges.rows), SAMPLED_EDGES))
    heads, tails = (
        (edge * role_count + other) * entity_count + value
        for edge, other, value in map(view.list_functional_edges, edges[1:])
    )
    applied, agreed = (
        np.bincount(instances % role_count, minlength=role_count)
        for instances in (
            np.intersect1d(heads // entity_count, tails // entity_count),
            np.unique(np.intersect1d(heads, tails) // entity_count),
        )
    )
    is_likely = agreed >= np.maximum((1 - MAX_EXCEPTION_RATE) * applied, MIN_SUPPORT // 2)
    for other in np.flatnonzero(is_likely).tolist():
        if other // 2 != role // 2:
            yield Constraint("shared", (role, other))


def check_shared_values(view: GraphView, terms: tuple[int, ...]) -> CheckResult:
    """It applies to the edges whose ends both have the second role."""
    edges, entity_count = view.get_edges(terms[0]), view.graph.entities
    witnesses, keys = np.full((len(edges.rows), 2), -1), []
    for side, ends in enumerate(edges[1:]):
        edge, step = view.follow_role(ends, terms[1])
        witnesses[edge, side] = step.rows
        keys.append(edge * entity_count + step.values)
    applies, is_exception = (witnesses >= 0).all(axis=1), np.ones(len(edges.rows), bool)
    shared = np.intersect1d(*keys)
    is_exception[shared // entity_count] = False
    rows, witnesses, is_exception = edges.rows[applies], witnesses[applies], is_exception[applies]
    rate = float(estimate_rate(int(is_exception.sum()), len(rows)))
    shares = np.unique_counts(shared % entity_count).counts / max(len(shared), 1)
    holds = rate <= min(MAX_EXCEPTION_RATE, float(1 - shares @ shares) / MIN_LIFT)
    return CheckResult.from_witnesses(rows, witnesses, is_exception, ERROR_RATE / rate, holds)
