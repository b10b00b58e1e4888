"""Find the rules that a triple violates directly, without inference, in a graph of any size."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aeke.graph.incidence import Incidence, find_entry_ranges, find_rows
from aeke.graph.segments import join_sorted
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import BoundOntology, bind_rules, read_stored_rules
from aeke.ontology.rules import Ontology, RulePairs
from aeke.ontology.type_checker import TypeChecker

CHECKED_KINDS = ("domain", "range", "functional", "antisymmetric", "exclusive_relations")
MAX_VALUES = 4  # of a head, searched for a second value of a functional relation
# In order of reliability. An entity clashes if one of its types excludes the required type. The
# names of stored features contain these names.
VIOLATION_KINDS = (
    *("head_clashes", "tail_clashes", "second_value", "both_ways", "excluded_relation"),
    *("head_lacks_type", "tail_lacks_type"),
)


class RuleViolations(NamedTuple):
    """Both are (triples, VIOLATION_KINDS), with -1 for no violation."""

    rule: np.ndarray
    witness: np.ndarray  # a type of the entity, or the row of the conflicting triple


@dataclass(frozen=True)
class RuleChecker:
    graph: StoredGraph

    @cached_property
    def bound(self) -> BoundOntology:
        return bind_rules(read_stored_rules(self.graph.manifest), self.graph)

    @property
    def ontology(self) -> Ontology:
        return self.bound.ontology

    @property
    def has_rules(self) -> bool:
        return (
            self.graph.manifest.count_rows("ontology") > 0
            and len(self.ontology.find_rule_rows(*CHECKED_KINDS)) > 0
        )

    @cached_property
    def _types(self) -> TypeChecker:
        return TypeChecker(self.ontology, self.graph.types)

    @cached_property
    def _rules_by_kind(self) -> dict[str, RulePairs]:
        """The rules that are not about types, each kind sorted by subject."""
        pairs_by_kind = {kind: self.ontology.get_pairs(kind) for kind in CHECKED_KINDS[2:]}
        return {
            kind: RulePairs._make(
                column[np.argsort(pairs.subject, kind="stable")] for column in pairs
            )
            for kind, pairs in pairs_by_kind.items()
        }

    def find_violations(
        self, evidence: Incidence, triples: np.ndarray, masked_rows: np.ndarray
    ) -> RuleViolations:
        """Check `triples` (n, 3) against `evidence`, each without its masked row (or -1)."""
        triples = triples.astype(np.int64)
        violations = RuleViolations(*np.full((2, len(triples), len(VIOLATION_KINDS)), -1))

        def record_violations(
            name: str, is_violated: np.ndarray, indices: np.ndarray, *details: np.ndarray
        ) -> None:
            for array, values in zip(violations, details, strict=True):
                array[indices[is_violated], VIOLATION_KINDS.index(name)] = values[is_violated]

        for side, name in enumerate(("head", "tail")):
            entity, types = triples[:, 2 * side], self.graph.types
            requirements = self._types.check_requirements(entity, 2 * triples[:, 1] + side)
            has_conflict = requirements.conflicting_type >= 0
            location = (requirements.query, requirements.rule)
            record_violations(
                f"{name}_clashes", has_conflict, *location, requirements.conflicting_type
            )
            if requirements.is_unmet.any():
                type_indices = types.start[entity[requirements.query]]
                stated_type = types.member.take(type_indices, mode="clip")
                lacks_type = requirements.is_unmet & ~has_conflict
                record_violations(f"{name}_lacks_type", lacks_type, *location, stated_type)

        indices, rule, _ = self._join_rules("functional", triples)
        low, high = find_entry_ranges(evidence, triples[indices, 0], 2 * triples[indices, 1])
        tails = self.ontology.resolve_aliases(triples[indices, 2])
        for position in range(min(MAX_VALUES, (high - low).max(initial=0))):
            row, value = (
                part.take(low + position, mode="clip") for part in (evidence.row, evidence.other)
            )
            is_violated = self.ontology.resolve_aliases(value) != tails
            is_violated &= (low + position < high) & (row != masked_rows[indices])
            record_violations("second_value", is_violated, indices, rule, row)

        indices, rule, _ = self._join_rules("antisymmetric", triples)
        row = find_rows(evidence, triples[indices, ::-1].copy())
        is_self_loop = triples[indices, 0] == triples[indices, 2]
        is_violated = is_self_loop | (row >= 0) & (row != masked_rows[indices])
        record_violations("both_ways", is_violated, indices, rule, np.where(is_self_loop, -1, row))

        indices, rule, relation = self._join_rules("exclusive_relations", triples)
        row = find_rows(
            evidence, np.column_stack([triples[indices, 0], relation, triples[indices, 2]])
        )
        is_violated = (row >= 0) & (row != masked_rows[indices])
        record_violations("excluded_relation", is_violated, indices, rule, row)
        return violations

    def _join_rules(
        self, kind: str, triples: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Join `triples` with the rules on their relation. Return triple index, rule and object."""
        rules = self._rules_by_kind[kind]
        triple_indices, rule_indices = join_sorted(triples[:, 1], rules.subject)
        return triple_indices, rules.rule[rule_indices], rules.object[rule_indices]
