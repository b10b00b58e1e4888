"""Propose constraints of every kind, and keep those that hold. Workers check one role at a time.

A result's `confirmed` is as large as its relation, so it never leaves the worker.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from aeke.evidence.constraints import dependencies, hierarchies, paths, shared_values
from aeke.evidence.constraints.constraint import MIN_SUPPORT, CheckResult, Constraint
from aeke.evidence.constraints.predictions import Predictions, evaluate_predictions
from aeke.evidence.constraints.view import MAX_RELATION_SIZE, Edges, GraphView
from aeke.graph.segments import match_sorted

SCREENED_SUBJECTS = 3000  # on which a candidate must hold before the whole role is checked

PREDICTORS: dict[str, Callable[[GraphView, Edges, tuple[int, ...]], Predictions]] = {
    "path": paths.predict_by_path,
    "inherited": paths.predict_by_ancestor,
    "dependency": dependencies.predict_by_category,
    "nearest": dependencies.predict_by_neighbours,
}
CHECKS: dict[str, Callable[[GraphView, tuple[int, ...]], CheckResult]] = {
    "shared": shared_values.check_shared_values,
    "acyclic": hierarchies.check_acyclic,
    "irredundant": hierarchies.check_irredundant,
    "disjoint": hierarchies.check_disjoint,
    "at_least": partial(hierarchies.check_order, sign=1),
    "at_most": partial(hierarchies.check_order, sign=-1),
    "first_word": partial(hierarchies.check_names, position=0),
    "last_word": partial(hierarchies.check_names, position=-1),
}
KINDS_WITH_CONFIRMATIONS = {*PREDICTORS, "shared", "at_least", "at_most"}


def _check_constraint(
    view: GraphView, constraint: Constraint, is_mining: bool = False
) -> CheckResult:
    """If `is_mining`, the result of a constraint that does not hold may cover only a sample."""
    kind, terms = constraint
    edges = view.get_edges(terms[0])
    if not len(edges.rows):
        return CheckResult.create_empty()
    if kind in CHECKS:
        return CHECKS[kind](view, terms)
    if is_mining and len(edges.rows) > 2 * SCREENED_SUBJECTS:
        result = evaluate_predictions(
            view, terms[0], PREDICTORS[kind](view, edges.sample(SCREENED_SUBJECTS), terms)
        )
        if not result.holds:
            return result
    return evaluate_predictions(view, terms[0], PREDICTORS[kind](view, edges, terms))


def mine_constraints(
    view: GraphView, required: Iterable[Constraint]
) -> dict[Constraint, CheckResult]:
    """Return the constraints that hold, and the `required` ones, without their `confirmed` rows."""
    is_mined = (view.sizes >= MIN_SUPPORT) & (view.sizes <= MAX_RELATION_SIZE)
    parts = view.map_items(_mine_role, np.flatnonzero(np.repeat(is_mined, 2)).tolist())
    results = {constraint: result for part in parts for constraint, result in part.items()}
    remaining = [constraint for constraint in required if constraint not in results]
    return results | dict(zip(remaining, view.map_items(_find_exceptions, remaining), strict=True))


def count_confirmations(
    view: GraphView, constraints: Sequence[Constraint], rows: np.ndarray
) -> np.ndarray:
    """Return the number of satisfied instances in which each of the sorted `rows` takes part."""
    counts = np.zeros(len(rows), np.int64)
    constraints = [one for one in constraints if one.kind in KINDS_WITH_CONFIRMATIONS and len(rows)]
    for indices, part in view.map_items(partial(_count_confirmed, rows=rows), constraints):
        counts[indices] += part
    return counts


def _count_confirmed(
    view: GraphView, constraint: Constraint, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return np.unique_counts(match_sorted(rows, _check_constraint(view, constraint).confirmed)[1])


def _find_exceptions(
    view: GraphView, constraint: Constraint, is_mining: bool = False
) -> CheckResult:
    return _check_constraint(view, constraint, is_mining)._replace(confirmed=np.empty(0, np.int64))


def _mine_role(view: GraphView, role: int) -> dict[Constraint, CheckResult]:
    def select_holding(candidates: Iterable[Constraint]) -> dict[Constraint, CheckResult]:
        results = ((one, _find_exceptions(view, one, is_mining=True)) for one in candidates)
        return {constraint: result for constraint, result in results if result.holds}

    results = select_holding(shared_values.propose_shared_values(view, role))
    if view.is_functional[role]:
        inherited = select_holding(paths.propose_inheritance(view, role))
        widest = max(inherited, key=lambda one: inherited[one].support, default=None)
        hierarchy = widest.terms[1:] if widest else ()
        results |= inherited | select_holding(paths.propose_paths(view, role))
        results |= select_holding(dependencies.propose_dependencies(view, role, hierarchy))
    if role in view.hierarchies:
        results |= select_holding(hierarchies.propose_hierarchy_rules(view, role))
    return results
