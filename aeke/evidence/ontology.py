"""Evidence from the ontology's rules that have no exceptions.

The network has each rule as a feature, but learns a low weight for one that the graph often
violates. Every violation of a hard rule must be reported, so this source sets a minimum logit.
"""

import numpy as np

from aeke.evidence.source import Evidence, EvidenceSource, TripleBatch
from aeke.features.group import SIDES
from aeke.features.rules import has_rules
from aeke.graph.incidence import find_entry_ranges
from aeke.ontology.rule_checker import VIOLATION_KINDS
from aeke.ontology.type_checker import MIN_CONTRADICTING_TRIPLES

TYPE_CLASH_LOGIT = 1.0
# Only one of two conflicting triples is wrong. A type that several triples contradict may be wrong.
CONFLICT_LOGIT = -2.0


class OntologySource(EvidenceSource):
    title = "Ontology rules"
    can_flag_alone = True

    def collect(self, batch: TripleBatch) -> Evidence:
        features, triples = self.context.features, batch.triples
        floor = np.full(len(triples), -np.inf)
        if features.rules and has_rules(features):
            graph = features.graph.to_incidence(features.triples)
            rule = features.rules.find_violations(graph, triples, batch.rows).rule
            is_hard = np.append(features.rules.ontology.rules.confidence, 0)[rule] == 1
            is_conflict = [not name.endswith("lacks_type") for name in VIOLATION_KINDS]
            floor[is_hard[:, is_conflict].any(axis=1)] = CONFLICT_LOGIT
            for side, name in enumerate(SIDES):
                low, high = find_entry_ranges(graph, triples[:, 2 * side], 2 * triples[:, 1] + side)
                clashes = is_hard[:, VIOLATION_KINDS.index(f"{name}_clashes")]
                floor[clashes & (high - low < MIN_CONTRADICTING_TRIPLES)] = TYPE_CLASH_LOGIT
        indices = np.flatnonzero(np.isfinite(floor))
        return Evidence.from_alternative(batch, indices, floor[indices])
