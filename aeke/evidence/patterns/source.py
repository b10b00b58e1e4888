"""Evidence from membership of a pattern."""

import numpy as np
from scipy.special import logit

from aeke.evidence.patterns.catch_alls import find_catch_alls
from aeke.evidence.patterns.self_loops import find_self_loops
from aeke.evidence.patterns.unrelated_members import (
    find_degenerate_relations,
    find_unrelated_groups,
)
from aeke.evidence.relations import find_unreliable_relations
from aeke.evidence.source import Evidence, EvidenceSource, FitResult, SourceContext, TripleBatch
from aeke.evidence.state import Arrays
from aeke.graph.segments import match_sorted

# The graph alone cannot separate a false group from an uninformative true one ("has a web page").
# So a pattern alone gives its members at most this probability, which does not flag them.
MAX_MEMBER_PROBABILITY = 0.125
WHOLE_ENTITY_SHARE = 0.9  # a group with this share of its entity's triples stands for the entity


class PatternSource(EvidenceSource):
    """Its state is the members' sorted `rows`, and the `logit` of each."""

    title = "Patterns"
    has_findings = True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        groups = [*find_unrelated_groups(context)]
        entities = {finding.entity: finding for finding in find_catch_alls(context)}
        for group in groups:
            entity = entities.get(group.entity)
            if entity and len(group.members) >= WHOLE_ENTITY_SHARE * len(entity.members):
                del entities[group.entity]
        groups = [group for group in groups if group.entity not in entities]
        findings = [*groups, *entities.values(), *find_degenerate_relations(context, groups)]
        findings = sorted([*findings, *find_self_loops(context)], key=lambda one: -one.strength)
        members = np.concatenate([np.empty(0, np.int64), *(one.members for one in findings)])
        strength = np.repeat([one.strength for one in findings], [len(f.members) for f in findings])
        rows, strongest = np.unique(members, return_index=True)
        state = {"rows": rows, "logit": logit(MAX_MEMBER_PROBABILITY * strength[strongest])}
        return FitResult(state, [*findings, *find_unreliable_relations(context, sample)])

    def collect(self, batch: TripleBatch) -> Evidence:
        indices, members = match_sorted(self.state["rows"], batch.rows)
        return Evidence.from_alternative(batch, indices, self.state["logit"][members])
