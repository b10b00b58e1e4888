"""Describe a violation of an ontology rule."""

import numpy as np

from aeke.evidence.source import SourceContext
from aeke.explanation.context import Reason
from aeke.features.rules import has_rules
from aeke.ontology.rule_checker import VIOLATION_KINDS
from aeke.ontology.rules import TYPE


def explain_violations(
    context: SourceContext, triples: np.ndarray, rows: np.ndarray
) -> dict[int, Reason]:
    """Return one violation of each violating triple, by the triple's index."""
    features, names = context.features, context.names
    reasons = {}
    if not (features.rules and has_rules(features)):
        return {}
    ontology = features.rules.ontology
    graph = features.graph.to_incidence(features.triples)
    violations = features.rules.find_violations(graph, triples, rows)
    for index in np.flatnonzero((violations.rule >= 0).any(axis=1)).tolist():
        column = int(np.argmax(violations.rule[index] >= 0))
        rule, witness = (int(part[index, column]) for part in violations)
        kind, *arguments = ontology.get_rule_parts(rule)
        reason = Reason(f"It breaks {kind}({', '.join(arguments)})")
        if kind in ("domain", "range"):
            entity = names.format_entity(triples[index, 2 * (kind == "range")])
            link = "which excludes" if VIOLATION_KINDS[column].endswith("clashes") else "and not"
            type_name = ontology.get_name(TYPE, witness)
            reason = Reason(
                f"{reason.text}: {entity} has the type {type_name}, {link} {arguments[1]}"
            )
        elif witness >= 0:
            other = names.format_triple(*features.triples[witness])
            reason = Reason(f"{reason.text}, given {other}", (witness,))
        reasons[index] = reason
    return reasons
