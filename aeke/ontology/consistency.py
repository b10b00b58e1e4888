"""Find cycles and contradictions among an ontology's own rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from aeke.ontology.rules import (
    RELATION,
    ROLES,
    TYPE,
    Ontology,
    build_indicator_matrix,
    compute_closure,
)

MAX_DISPLAYED_NAMES = 8


class OntologyProblem(NamedTuple):
    kind: str  # unmatched, expression, cycle or contradiction
    text: str
    names: list[str]

    def __str__(self) -> str:
        omitted_count = len(self.names) - MAX_DISPLAYED_NAMES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        return f"{self.text}: {', '.join(self.names[:MAX_DISPLAYED_NAMES])}{suffix}."


def find_cycles(ontology: Ontology, equivalences: Ontology) -> Iterator[OntologyProblem]:
    """Yield the cycles that equate more names than the declared `equivalences` do."""
    for kind in ("subclass", "subproperty"):
        component, declared_component = (
            sparse.csgraph.connected_components(rules.build_matrix(kind), connection="strong")[1]
            for rules in (ontology, equivalences)
        )
        members = np.flatnonzero(
            np.bincount(component)[component] > np.bincount(declared_component)[declared_component]
        )
        members = members[np.argsort(component[members], kind="stable")]
        for cycle in np.split(members, np.flatnonzero(np.diff(component[members])) + 1):
            if len(cycle):
                names = sorted(ontology.names[ROLES[kind][0]].take(cycle).to_pylist())
                yield OntologyProblem(
                    "cycle", f"A cycle of {kind} rules makes these the same", names
                )


def remove_contradictions(ontology: Ontology) -> tuple[Ontology, list[OntologyProblem]]:
    """Remove each exclusion that makes a type or a relation unsatisfiable, and report it."""
    removed_rows, problems = [np.empty(0, int)], []
    for rule, role, affected in _find_unsatisfiable(ontology):
        kind, *names = ontology.get_rule_parts(rule)
        text = f"The rule {kind}({', '.join(names)}) is set aside. With the other rules, it "
        affected = ontology.names[role].take(np.unique(affected)).to_pylist()
        problems.append(OntologyProblem("contradiction", f"{text}contradicts any use of", affected))
        removed_rows.append(np.array([rule]))
    return ontology.without_rules(np.concatenate(removed_rows)), problems


def _find_unsatisfiable(ontology: Ontology) -> Iterator[tuple[int, str, np.ndarray]]:
    """Yield each contradictory rule's row, a role, and the ids that it makes unsatisfiable."""
    directed_relation_count = 2 * ontology.count_names(RELATION)
    type_count = ontology.count_names(TYPE)
    steps = []
    for kind, flips_side in (("subproperty", 0), ("inverse", 1)):
        _, subject, object = ontology.get_pairs(kind)
        steps += [(2 * subject + side, 2 * object + (side ^ flips_side)) for side in (0, 1)]
    # The directed relations that each one implies, between the same two entities.
    edges = np.concatenate(steps, axis=1)
    size = directed_relation_count
    implied = compute_closure(build_indicator_matrix(*edges, size, size))
    direct_types = build_indicator_matrix(*ontology.required_types[1:], size, type_count)
    required = implied @ direct_types @ ontology.supertypes
    _, subject, object, *_ = ontology.rules

    def intersect_columns(
        membership: sparse.csr_array, first: np.ndarray, second: np.ndarray
    ) -> sparse.csr_array:
        """Return (rules, rows of `membership`): the rows that have both of a rule's columns."""
        return membership.T.tocsr()[first].multiply(membership.T.tocsr()[second]).tocsr()

    type_rules, relation_rules, antisymmetry_rules = map(
        ontology.find_rule_rows, ("exclusive_types", "exclusive_relations", "antisymmetric")
    )
    by_type = intersect_columns(ontology.supertypes, subject[type_rules], object[type_rules])
    by_relation = intersect_columns(required, subject[type_rules], object[type_rules])
    by_exclusion = intersect_columns(
        implied, 2 * subject[relation_rules], 2 * object[relation_rules]
    )
    antisymmetric = subject[antisymmetry_rules]
    by_antisymmetry = intersect_columns(implied, 2 * antisymmetric, 2 * antisymmetric + 1)
    for rows, conflicts, role in (
        (type_rules, by_type, TYPE),
        (type_rules, by_relation * (np.diff(by_type.indptr) == 0)[:, None], RELATION),
        (relation_rules, by_exclusion, RELATION),
        (antisymmetry_rules, by_antisymmetry, RELATION),
    ):
        conflicts = conflicts.tocsr()
        conflicts.eliminate_zeros()
        for index in np.flatnonzero(np.diff(conflicts.indptr)).tolist():
            affected = conflicts.indices[conflicts.indptr[index] : conflicts.indptr[index + 1]]
            yield int(rows[index]), role, affected // (2 if role == RELATION else 1)
