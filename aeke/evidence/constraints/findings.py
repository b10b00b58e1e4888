"""One finding for each group of exceptions with the same wrong value, and one for the others."""

from collections.abc import Iterator, Sequence

import numpy as np

from aeke.evidence.constraints.attribution import Suspects
from aeke.evidence.constraints.checked import CheckedConstraint
from aeke.evidence.constraints.view import MAX_DEPTH, GraphView
from aeke.evidence.constraints.wording import format_term
from aeke.evidence.source import ANY, Finding
from aeke.evidence.wording import format_count
from aeke.graph.segments import find_run_starts

BROKEN_CONSTRAINT, WRONG_VALUE_GROUP = "broken_constraint", "wrong_value_group"
MIN_GROUP_SIZE, MIN_GROUP_ODDS = 10, 0.25
MIN_SUBTREE_SHARE = 0.5  # of a group, for their common ancestor to be named
MIN_RELATIVE_COVERAGE = 0.9  # of a lower ancestor that is named instead


def summarize_constraint(checked: CheckedConstraint) -> str:
    exceptions, support = format_count(len(checked.exceptions), "exception"), checked.result.support
    scope = f" in {support:,} triples" if support else ""
    return f"{checked.description.rstrip('.')}, with {exceptions}{scope}"


def list_findings(
    view: GraphView, checked: Sequence[CheckedConstraint], suspects: Suspects
) -> Iterator[Finding]:
    """A finding's members are the triples with the largest share of an exception's blame."""
    suspects = suspects.take(np.flatnonzero(suspects.is_top_suspect))
    suspects = suspects.take(np.argsort(-suspects.odds, kind="stable"))
    roles = np.array([(*one.constraint.terms, -1)[0] for one in checked], int)[suspects.constraint]
    values = view.incidence.triples[suspects.rows, 2 - 2 * (roles % 2)]
    is_candidate = (suspects.rows == suspects.exception_rows) & (suspects.expected >= 0)
    indices = np.flatnonzero(is_candidate & (suspects.odds >= MIN_GROUP_ODDS))
    keys = roles, values, suspects.expected
    indices = indices[np.lexsort([key[indices] for key in keys])]
    starts = find_run_starts(*(key[indices] for key in keys))
    sizes, is_ungrouped = np.diff(starts, append=len(indices)), np.ones(len(roles), bool)
    for start, size in zip(
        starts[sizes >= MIN_GROUP_SIZE], sizes[sizes >= MIN_GROUP_SIZE], strict=True
    ):
        members = indices[start : start + size]
        is_ungrouped[members] = False
        yield _describe_group(view, checked, suspects.take(members), int(roles[members[0]]))
    for index in np.unique(suspects.constraint[is_ungrouped]).tolist():
        one = checked[index]
        own = suspects.take(np.flatnonzero(is_ungrouped & (suspects.constraint == index)))
        relation = one.constraint.terms[0] // 2 if one.constraint.terms else ANY
        reason = f"{summarize_constraint(one)}."
        yield _create_finding(BROKEN_CONSTRAINT, reason, checked, own, ANY, relation, one.text)


def _create_finding(
    kind: str,
    reason: str,
    checked: Sequence[CheckedConstraint],
    members: Suspects,
    entity: int,
    relation: int,
    source: str,
) -> Finding:
    strength = float(np.mean(members.odds / (1 + members.odds)))
    is_user_defined = any(checked[index].is_user_defined for index in np.unique(members.constraint))
    rows = members.rows
    return Finding(
        kind, strength, reason, rows, rows[:3], entity, relation, source, is_user_defined
    )


def _describe_group(
    view: GraphView, checked: Sequence[CheckedConstraint], members: Suspects, role: int
) -> Finding:
    names, ends = view.names, view.incidence.triples[members.rows, ::2]
    subjects, value, expected = ends[:, role % 2], int(ends[0, 1 - role % 2]), members.expected[0]
    subtrees = (
        _describe_subtree(view, subjects, one.constraint.terms[1])
        for one in checked
        if one.constraint.kind == "inherited" and one.constraint.terms[0] == role
    )
    scope = next(filter(None, subtrees), "")
    reason = (
        f"{len(subjects):,} entities{scope} have {format_term(names, role)} "
        f"{names.format_entity(value)}, where {names.format_entity(expected)} is expected. "
        f"{summarize_constraint(checked[int(np.bincount(members.constraint).argmax())])}."
    )
    source = f"expected {names.decode_id('entities', expected)}"
    return _create_finding(WRONG_VALUE_GROUP, reason, checked, members, value, role // 2, source)


def _describe_subtree(view: GraphView, entities: np.ndarray, hierarchy: int) -> str:
    """Return a clause that names the lowest ancestor of most `entities`, or an empty string."""
    levels = [entities]
    while len(levels[-1]) and len(levels) < MAX_DEPTH:
        parents = view.get_only_values(levels[-1], hierarchy).values
        levels.append(parents[parents >= 0])
    nodes, _, inverse, counts = np.unique_all(np.concatenate(levels))
    distances = np.repeat(np.arange(len(levels)), [len(level) for level in levels])
    candidates = np.flatnonzero(counts >= MIN_RELATIVE_COVERAGE * counts.max())
    lowest = candidates[(np.bincount(inverse, distances) / counts)[candidates].argmin()]
    if counts[lowest] < MIN_SUBTREE_SHARE * len(entities):
        return ""
    return f", {counts[lowest]:,} of them under {view.names.format_entity(nodes[lowest])},"
