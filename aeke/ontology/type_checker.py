"""Check entities' stated types against the domains and ranges of their relations."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from aeke.graph.segments import expand_ranges, join_sorted
from aeke.graph.stored import Sets
from aeke.ontology.rules import TYPE, Ontology, build_indicator_matrix, get_entries

MIN_CONTRADICTING_TRIPLES = 3  # that must violate a rule before the type is suspected
MIN_RULE_CONFIDENCE = 0.95
MIN_TRIPLE_FRACTION = 0.5  # of the entity's triples


class TypeRequirements(NamedTuple):
    """One entry per query and per domain or range that applies to it."""

    query: np.ndarray
    rule: np.ndarray
    type: np.ndarray
    is_met: np.ndarray  # the entity has the type, or a subtype
    is_unmet: np.ndarray  # it has types, but neither this one nor a subtype or supertype
    conflicting_type: np.ndarray  # a type of the entity that excludes this one, or -1


class Retypings(NamedTuple):
    """One entry per entity whose type is more probably wrong than its triples are."""

    entity: np.ndarray
    new_type: np.ndarray
    rule: np.ndarray  # the domain or range that most of its triples violate
    supporting_count: np.ndarray  # triples that require the new type
    opposing_count: np.ndarray  # triples that require another type
    dropped: np.ndarray  # (n, 2): an index into these arrays, and a type to remove
    rows: np.ndarray  # (n, 2): such an index, and a triple that only the old type makes wrong


@dataclass(frozen=True)
class TypeChecker:
    ontology: Ontology
    types: Sets

    @cached_property
    def _exclusions(self) -> sparse.csr_array:
        """(types, types): True where the row is a domain or range that the column excludes."""
        supertypes = self.ontology.supertypes
        size = self.ontology.count_names(TYPE)
        required = np.unique(self.ontology.required_types.object)
        projection = build_indicator_matrix(required, required, size, size)
        exclusions = (
            projection @ supertypes @ self.ontology.build_matrix("exclusive_types") @ supertypes.T
        )
        return exclusions.tocsr().sorted_indices()

    @cached_property
    def _is_used(self) -> np.ndarray:
        """Whether any entity has each type. An unused type is never reported as lacking."""
        stated = np.bincount(self.types.member, minlength=self.ontology.count_names(TYPE))
        return (stated > 0) @ self.ontology.supertypes

    def _get_stated_types(self, entity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the stated types of `entity` (n,) as two arrays: indices into it, and types."""
        owners, indices = expand_ranges(self.types.start[entity], self.types.start[entity + 1])
        return owners, self.types.member[indices]

    def check_requirements(
        self, entity: np.ndarray, directed_relation_id: np.ndarray
    ) -> TypeRequirements:
        """Check each query, an `entity` in a directed relation, against its domains or ranges."""
        requirements, supertypes = self.ontology.required_types, self.ontology.supertypes
        query, indices = join_sorted(directed_relation_id, requirements.subject)
        required = requirements.object[indices]
        owners, stated = self._get_stated_types(entity[query])
        is_met, has_supertype, has_type = np.zeros((3, len(query)), bool)
        is_met[owners[get_entries(supertypes, stated, required[owners])]] = True
        # A supertype of the required type neither meets nor fails the requirement.
        has_supertype[owners[get_entries(supertypes, required[owners], stated)]] = True
        has_type[owners] = True
        conflicting_type = np.full(len(query), -1)
        is_excluded = get_entries(self._exclusions, required[owners], stated)
        conflicting_type[owners[is_excluded]] = stated[is_excluded]
        is_unmet = has_type & ~is_met & ~has_supertype & self._is_used[required]
        return TypeRequirements(
            query, requirements.rule[indices], required, is_met, is_unmet, conflicting_type
        )

    def find_retypings(self, triples: np.ndarray) -> Retypings:
        """Find the entities whose `triples` consistently require a type that theirs excludes.

        The triples are grouped by entity and directed relation, and each group is checked once.
        """
        endpoints = triples[:, ::2].ravel()
        supertypes = self.ontology.supertypes
        directed_relation_ids = (2 * triples[:, 1:2] + np.arange(2)).ravel()
        group_keys, group_ids, group_sizes = np.unique(
            directed_relation_ids * np.int64(len(self.types.start)) + endpoints,
            return_inverse=True,
            return_counts=True,
        )
        directed_relation_id, group_entity = np.divmod(group_keys, len(self.types.start))
        checks = self.check_requirements(group_entity, directed_relation_id)
        entity = group_entity[checks.query]
        count = group_sizes[checks.query]
        entity_count = len(self.types.start)

        is_reliable = self.ontology.rules.confidence[checks.rule] >= MIN_RULE_CONFIDENCE
        violated = np.flatnonzero((checks.conflicting_type >= 0) & ~checks.is_met & is_reliable)
        violated = violated[np.lexsort((-count[violated], entity[violated]))]
        largest = violated[np.unique(entity[violated], return_index=True)[1]]
        proposed = np.full(entity_count, -1)
        proposed[entity[largest]] = checks.type[largest]
        proposed_type, required_type = proposed[entity[violated]], checks.type[violated]
        agrees, is_informative = np.zeros((2, len(group_keys)), bool)
        is_compatible = get_entries(supertypes, proposed_type, required_type)
        is_compatible |= get_entries(supertypes, required_type, proposed_type)
        agrees[checks.query[violated[is_compatible]]] = True
        # A supertype of the proposed type is uninformative.
        candidates = np.flatnonzero(proposed[entity] >= 0)
        is_supertype = get_entries(
            supertypes, proposed[entity[candidates]], checks.type[candidates]
        )
        is_informative[checks.query[candidates[~is_supertype]]] = True
        supporting_count, opposing_count, degree = (
            np.bincount(group_entity, group_sizes * mask, entity_count)[entity[largest]].astype(int)
            for mask in (agrees, is_informative & ~agrees, True)
        )
        is_significant = supporting_count >= MIN_CONTRADICTING_TRIPLES
        is_significant &= supporting_count > 2 * opposing_count
        is_significant &= supporting_count >= MIN_TRIPLE_FRACTION * degree
        # If wrong entities are common, several coincide at one entity by chance.
        violation_rate = (
            np.bincount(checks.type[violated], count[violated])[checks.type[largest]] / entity_count
        )
        poisson_tail = scipy.special.gammainc(supporting_count, violation_rate)
        is_significant &= entity_count * poisson_tail < 1
        largest = largest[is_significant]

        owners, stated = self._get_stated_types(entity[largest])
        dropped = np.column_stack([owners, stated])
        dropped = dropped[get_entries(self._exclusions, checks.type[largest][owners], stated)]
        is_explained = agrees & np.isin(group_entity, entity[largest])
        is_violating = np.zeros(len(group_keys), bool)
        is_violating[checks.query[checks.is_unmet | (checks.conflicting_type >= 0)]] = True
        indices = np.flatnonzero(is_explained[group_ids])
        # Exclude a triple whose other entity has an unexplained violation.
        indices = indices[(is_explained | ~is_violating)[group_ids[indices ^ 1]]]
        rows = np.column_stack([np.searchsorted(entity[largest], endpoints[indices]), indices // 2])
        columns = entity[largest], checks.type[largest], checks.rule[largest]
        return Retypings(
            *columns,
            supporting_count[is_significant],
            opposing_count[is_significant],
            dropped,
            rows,
        )
