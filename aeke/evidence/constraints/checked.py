"""Check every constraint of a version: the mined ones, the previous version's and the user's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from aeke.errors import require
from aeke.evidence.constraints.constraint import CheckResult, Constraint
from aeke.evidence.constraints.mining import mine_constraints
from aeke.evidence.constraints.tables import EXCEPTIONS
from aeke.evidence.constraints.view import GraphView
from aeke.evidence.constraints.wording import (
    decode_constraint,
    describe_constraint,
    encode_constraint,
)
from aeke.graph.dictionaries import encode_triples, take_dictionary_entries
from aeke.graph.lookups import lookup_rows
from aeke.graph.segments import expand_segments, find_run_starts
from aeke.graph.stored import StoredGraph
from aeke.ontology.constraints import UserConstraint, Violations
from aeke.store.schemas import TRIPLE_COLUMNS

HARD_ODDS = 50.0  # that an exception of a user's constraint is an error
MAX_WITNESSES = 4  # among which an exception's blame is divided


class CheckedConstraint(NamedTuple):
    text: str  # its stable key
    status: str
    description: str
    constraint: Constraint  # a shape or a query has no terms
    result: CheckResult
    exceptions: pa.Table  # EXCEPTIONS
    is_user_defined: bool = True  # whether it is in one of the user's files


def check_all_constraints(
    view: GraphView, given: Sequence[UserConstraint], previous: Sequence[str]
) -> Iterator[CheckedConstraint]:
    """`previous` are kept even if they no longer hold, or a flood of errors would go unseen."""
    listed = [UserConstraint("aeke", text, "", "mined") for text in previous] + [*given]
    statuses = _encode_statuses(view.graph, listed)
    user_defined = _encode_statuses(view.graph, given)
    for constraint, result in mine_constraints(view, statuses).items():
        status, text = statuses.get(constraint, "mined"), decode_constraint(view.names, constraint)
        if status == "off":
            result = CheckResult.create_empty()._replace(support=result.support)
        elif status == "hard":
            result = result._replace(odds=np.full(len(result.rows), HARD_ODDS))
        description = describe_constraint(view.names, constraint)
        exceptions = _decode_exceptions(view, text, result)
        yield CheckedConstraint(
            text, status, description, constraint, result, exceptions, constraint in user_defined
        )
    for one in (one for one in given if one.language != "aeke"):
        for violations in _run_user_constraint(view.graph, one):
            yield _from_violations(view, one.language, violations)


def validate_user_constraints(graph: StoredGraph, given: Sequence[UserConstraint]) -> None:
    """Raise InputError for what only `graph` can reveal: an unknown name, or a query that fails."""
    _encode_statuses(graph, given)
    for query in (one for one in given if one.language == "sql"):
        _run_user_constraint(graph, query)


def _encode_statuses(graph: StoredGraph, given: Sequence[UserConstraint]) -> dict[Constraint, str]:
    statuses: dict[Constraint, str] = {}
    for one in (one for one in given if one.language == "aeke"):
        constraint = encode_constraint(graph, one.text)
        require(
            constraint is not None or one.status != "hard",
            f"{one.file_name}: {one.text} names a relation or an attribute that the graph lacks. "
            "Use the input's ids, not their labels.",
        )
        if constraint:
            statuses[constraint] = one.status
    return statuses


def _run_user_constraint(graph: StoredGraph, constraint: UserConstraint) -> list[Violations]:
    # DuckDB and pySHACL are loaded only for a user who needs them.
    if constraint.language == "sql":
        from aeke.ontology.sql_constraints import run_constraint_query

        return [run_constraint_query(constraint, graph)]
    from aeke.ontology.shacl_validation import validate_shapes

    return validate_shapes(constraint, graph)


def _decode_exceptions(view: GraphView, text: str, result: CheckResult) -> pa.Table:
    entities, has_expected = (
        view.graph.load_table("entities").select(["name"]),
        result.expected >= 0,
    )
    expected = take_dictionary_entries(entities, result.expected[has_expected])["name"]
    expected = expected.take(pa.array(np.cumsum(has_expected) - 1, mask=~has_expected))
    triples = view.names.decode_columns(view.incidence.triples[result.rows])
    return pa.table([pa.repeat(text, len(result.rows)), *triples, expected], schema=EXCEPTIONS)


def _from_violations(view: GraphView, language: str, violations: Violations) -> CheckedConstraint:
    table = violations.table
    rows = lookup_rows(view.graph, encode_triples(view.graph, table))
    rows, groups = rows[rows >= 0], table["group"].to_numpy()[rows >= 0]
    starts = find_run_starts(groups)
    sizes = np.diff(starts, append=len(rows))
    group, position = expand_segments(sizes)
    offsets = np.arange(1, min(sizes.max(initial=1), MAX_WITNESSES))
    witnesses = rows[starts[group, None] + (position[:, None] + offsets) % sizes[group, None]]
    result = CheckResult.from_mask(rows, np.ones(len(rows), bool), HARD_ODDS, holds=True)
    result = result._replace(
        support=0, witnesses=np.where(offsets < sizes[group, None], witnesses, -1)
    )
    columns = [pa.repeat(violations.key, len(table)), *(table[part] for part in TRIPLE_COLUMNS)]
    exceptions = pa.table([*columns, pa.nulls(len(table), pa.string())], schema=EXCEPTIONS)
    constraint = Constraint(language, ())
    return CheckedConstraint(
        violations.key, "hard", violations.description, constraint, result, exceptions
    )
