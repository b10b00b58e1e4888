"""The counts from which rules are mined and evaluated. Each triple is weighted by its trust."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aeke.formats.extensions import RULES
from aeke.ontology.rules import RELATION, TYPE, Ontology, build_indicator_matrix, get_entries


@dataclass(frozen=True)
class RuleStatistics:
    """All matrices are sparse, so their size is that of the pairs that occur."""

    triples: np.ndarray
    trust: np.ndarray  # of each triple, from 0 to 1
    entity_types: np.ndarray  # (n, 2): an entity and a stated type
    entity_count: int
    ontology: Ontology  # for its vocabulary and its subclasses

    @cached_property
    def relation_sizes(self) -> np.ndarray:
        return np.bincount(self.triples[:, 1], self.trust, self.ontology.count_names(RELATION))

    @cached_property
    def degrees(self) -> sparse.csr_array:
        """(entities, directed relations): the weighted number of triples."""
        directed_relation_ids = 2 * self.triples[:, 1:2] + np.arange(2)
        coordinates = self.triples[:, ::2].ravel(), directed_relation_ids.ravel()
        return sparse.csr_array(
            (self.trust.repeat(2), coordinates), (self.entity_count, 2 * len(self.relation_sizes))
        )

    @cached_property
    def type_membership(self) -> sparse.csr_array:
        """(entities, types): 1 for the stated types and their ancestors."""
        stated = build_indicator_matrix(
            *self.entity_types.T, self.entity_count, self.ontology.count_names(TYPE)
        )
        return (stated @ self.ontology.supertypes).astype(float)

    @property
    def typed_entity_count(self) -> int:
        return int(np.count_nonzero(np.diff(self.type_membership.indptr)))

    @cached_property
    def type_sizes(self) -> np.ndarray:
        return self.type_membership.sum(axis=0)

    @cached_property
    def type_overlaps(self) -> sparse.csr_array:
        """(types, types): the number of entities that have both."""
        return (self.type_membership.T @ self.type_membership).tocsr()

    @cached_property
    def type_counts(self) -> sparse.csr_array:
        """(directed relations, types): the triples whose entity on that side has the type."""
        return (self.degrees.T @ self.type_membership).tocsr()

    @cached_property
    def typed_triple_counts(self) -> np.ndarray:
        """(directed relations,): the triples whose entity on that side has any type."""
        return (np.diff(self.type_membership.indptr) > 0) @ self.degrees

    @cached_property
    def relation_overlaps(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Two (relations, relations) counts of entity pairs with both: parallel, and inverse.

        Only the row's triple is weighted. A missing companion lowers a triple's trust, so weighting
        both would bias the count towards the rule.
        """
        head, relation, tail = self.triples.astype(np.int64).T
        keys = np.concatenate([head * self.entity_count + tail, tail * self.entity_count + head])
        pair = np.unique(keys, return_inverse=True)[1].reshape(2, -1)
        shape = (len(self.relation_sizes), len(keys))
        is_not_loop = head != tail
        weighted = sparse.csr_array((self.trust * is_not_loop, (relation, pair[0])), shape)
        parallel, inverse = (
            weighted @ build_indicator_matrix(relation, pair_ids, *shape).T.astype(float)
            for pair_ids in pair
        )
        return parallel.tocsr(), inverse.tocsr()

    @cached_property
    def head_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """By relation: the heads with exactly one trusted value, and those with any."""
        head, relation, _ = self.triples[self.trust >= 0.5].astype(np.int64).T
        pairs, value_counts = np.unique(relation * self.entity_count + head, return_counts=True)
        pair_relations = pairs // self.entity_count
        size = len(self.relation_sizes)
        single_counts = np.bincount(pair_relations, value_counts == 1, size)
        return single_counts, np.bincount(pair_relations, minlength=size)

    @cached_property
    def edge_membership(self) -> sparse.csr_array:
        """(entities, edges), where an edge is a directed relation and a neighbour."""
        endpoints = self.triples[:, ::2]
        directed_relation_ids = 2 * self.triples[:, 1:2].astype(np.int64) + [0, 1]
        edge_keys = directed_relation_ids * self.entity_count + endpoints[:, ::-1]
        edge_ids = np.unique(edge_keys.ravel(), return_inverse=True)[1]
        shape = self.entity_count, len(edge_ids)
        return build_indicator_matrix(endpoints.ravel(), edge_ids, *shape).astype(float)

    def count_support(
        self, kind: str, subjects: np.ndarray, objects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For rules of one `kind`, return the cases that satisfy each, and those it applies to."""
        if kind in ("domain", "range"):
            directed_relation_id = 2 * subjects + (kind == "range")
            support = get_entries(self.type_counts, directed_relation_id, objects)
            return support, self.typed_triple_counts[directed_relation_id]
        if kind == "subclass":
            return get_entries(self.type_overlaps, subjects, objects), self.type_sizes[subjects]
        if kind == "exclusive_types":
            cases = np.minimum(self.type_sizes[subjects], self.type_sizes[objects])
            return cases - get_entries(self.type_overlaps, subjects, objects), cases
        if kind == "same_entity":
            edges = self.edge_membership
            shared = edges[subjects].multiply(edges[objects]).sum(axis=1)
            return shared, np.diff(edges.indptr)[[subjects, objects]].min(axis=0)
        if kind == "functional":
            return self.head_counts[0][subjects], self.head_counts[1][subjects]
        parallel, inverse = self.relation_overlaps
        sizes = self.relation_sizes
        if kind == "subproperty":
            return get_entries(parallel, subjects, objects), sizes[subjects]
        if kind == "inverse":
            forward = get_entries(inverse, subjects, objects)
            backward = get_entries(inverse, objects, subjects)
            return forward + backward, sizes[subjects] + sizes[objects]
        if kind == "antisymmetric":
            return sizes[subjects] - get_entries(inverse, subjects, subjects), sizes[subjects]
        cases = np.minimum(sizes[subjects], sizes[objects])
        forward = get_entries(parallel, subjects, objects)
        backward = get_entries(parallel, objects, subjects)
        return cases - np.minimum(forward, backward), cases

    def count_all_support(self, ontology: Ontology) -> np.ndarray:
        """Return (2, rules): `count_support` of every rule of `ontology`."""
        counts = np.zeros((2, len(ontology.rules.kind)))
        rules = ontology.rules
        for kind in RULES:
            if len(rows := ontology.find_rule_rows(kind)):
                counts[:, rows] = self.count_support(kind, rules.subject[rows], rules.object[rows])
        return counts
