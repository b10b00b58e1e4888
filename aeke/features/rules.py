"""The confidence of each rule of the ontology that a triple breaks."""

import numpy as np

from aeke.features.group import CountTables, FeatureContext, FeatureGroup
from aeke.features.queries import Queries
from aeke.ontology.rule_checker import VIOLATION_KINDS


def has_rules(context: FeatureContext) -> bool:
    return context.rules is not None and context.rules.has_rules


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    if context.rules and has_rules(context):
        graph = context.graph.to_incidence(context.triples)
        rule = context.rules.find_violations(graph, queries.triples, queries.masked_row).rule
        out[:] = np.append(context.rules.ontology.rules.confidence, 0)[rule]


RULES = FeatureGroup(tuple(f"rule_{name}" for name in VIOLATION_KINDS), _compute, {}, has_rules)
