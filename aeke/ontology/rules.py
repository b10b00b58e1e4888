"""An ontology as arrays of ids, with one row per rule."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from aeke.formats.extensions import RULES
from aeke.graph.segments import join_sorted

ENTITY, RELATION, TYPE = "entities", "relations", "types"
# The dictionaries to which each kind of rule's subject and object refer.
ROLES: dict[str, tuple[str, ...]] = {
    "domain": (RELATION, TYPE),
    "range": (RELATION, TYPE),
    "subclass": (TYPE, TYPE),
    "subproperty": (RELATION, RELATION),
    "inverse": (RELATION, RELATION),
    "exclusive_types": (TYPE, TYPE),
    "exclusive_relations": (RELATION, RELATION),
    "same_entity": (ENTITY, ENTITY),
    "functional": (RELATION,),
    "antisymmetric": (RELATION,),
}
SYMMETRIC_KINDS = ("inverse", "exclusive_types", "exclusive_relations", "same_entity")


class Rules(NamedTuple):
    kind: np.ndarray  # an index into RULES
    subject: np.ndarray
    object: np.ndarray  # -1 where the rule has none
    confidence: np.ndarray  # 1 for a hard rule, which has no exceptions
    mined: np.ndarray

    @classmethod
    def build(
        cls,
        kind: str,
        subject: np.ndarray,
        object: np.ndarray | int = -1,
        confidence: np.ndarray | float = 1.0,
        mined: bool = False,
    ) -> "Rules":
        columns = np.broadcast_arrays(RULES.index(kind), subject, object, confidence, mined)
        return cls._make(map(np.ndarray.astype, columns, (int, int, int, float, bool)))

    @classmethod
    def concatenate(cls, *parts: "Rules") -> "Rules":
        empty = cls.build(RULES[0], np.empty(0))
        return cls._make(map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Rules":
        return Rules._make(column[rows] for column in self)


class RulePairs(NamedTuple):
    """The subjects and objects of some rules, with each rule's row in the ontology."""

    rule: np.ndarray
    subject: np.ndarray
    object: np.ndarray


@dataclass(frozen=True)
class Ontology:
    rules: Rules
    # By role: the graph's own names in the order of their ids, then those that only rules have.
    names: dict[str, pa.ChunkedArray]

    def count_names(self, role: str) -> int:
        return len(self.names[role])

    def find_rule_rows(self, *kinds: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.rules.kind, [RULES.index(kind) for kind in kinds]))

    def get_pairs(self, kind: str) -> RulePairs:
        """Return the rules of one `kind`. A symmetric rule appears in both directions."""
        rows = self.find_rule_rows(kind)
        pairs = RulePairs(rows, self.rules.subject[rows], self.rules.object[rows])
        if kind not in SYMMETRIC_KINDS:
            return pairs
        is_distinct = pairs.subject != pairs.object
        reversed_pairs = rows[is_distinct], pairs.object[is_distinct], pairs.subject[is_distinct]
        return RulePairs._make(map(np.concatenate, zip(pairs, reversed_pairs, strict=True)))

    def with_rules(self, *rules: Rules) -> "Ontology":
        return replace(self, rules=Rules.concatenate(self.rules, *rules))

    def without_rules(self, rows: np.ndarray) -> "Ontology":
        return replace(self, rules=self.rules.take(np.delete(np.arange(len(self.rules[0])), rows)))

    def build_matrix(self, kind: str) -> sparse.csr_array:
        """Return (subjects, objects): True where there is a rule of this `kind`."""
        _, subject, object = self.get_pairs(kind)
        return build_indicator_matrix(subject, object, *map(self.count_names, ROLES[kind]))

    @cached_property
    def required_types(self) -> RulePairs:
        """Domains and ranges, sorted by directed relation: 2r is r's head, and 2r + 1 its tail."""
        rows = self.find_rule_rows("domain", "range")
        is_range = self.rules.kind[rows] == RULES.index("range")
        directed_relation_ids = 2 * self.rules.subject[rows] + is_range
        order = np.argsort(directed_relation_ids, kind="stable")
        return RulePairs(rows[order], directed_relation_ids[order], self.rules.object[rows[order]])

    @cached_property
    def supertypes(self) -> sparse.csr_array:
        """(types, types): each type's ancestors, and itself."""
        return compute_closure(self.build_matrix("subclass"))

    @cached_property
    def aliases(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted entities that have a same_entity rule, and the representative of each."""
        _, subjects, objects = self.get_pairs("same_entity")
        entities, indices = np.unique([subjects, objects], return_inverse=True)
        adjacency = build_indicator_matrix(*indices.reshape(2, -1), len(entities), len(entities))
        component = sparse.csgraph.connected_components(adjacency, directed=False)[1]
        return entities, entities[np.unique(component, return_index=True)[1][component]]

    def resolve_aliases(self, entities: np.ndarray) -> np.ndarray:
        """Replace each of `entities` with its representative."""
        resolved = entities.copy()
        indices, alias_indices = join_sorted(entities, self.aliases[0])
        resolved[indices] = self.aliases[1][alias_indices]
        return resolved

    def get_name(self, role: str, name_id: int) -> str:
        return self.names[role][int(name_id)].as_py()

    def get_rule_parts(self, rule: int) -> tuple[str, ...]:
        """Return the kind of the rule in this row, and the names of its subject and any object."""
        kind, ids = RULES[self.rules.kind[rule]], (self.rules.subject, self.rules.object)
        return kind, *(
            self.get_name(role, column[rule])
            for role, column in zip(ROLES[kind], ids, strict=False)
        )


def build_indicator_matrix(rows: np.ndarray, columns: np.ndarray, *shape: int) -> sparse.csr_array:
    """Return a sparse matrix of this `shape` that is True at each of (`rows`, `columns`)."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def compute_closure(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Return the reflexive and transitive closure of a boolean `adjacency` matrix."""
    reached = frontier = sparse.eye_array(adjacency.shape[0], dtype=bool, format="csr")
    while (frontier := (frontier @ adjacency) > reached).nnz:
        reached = reached + frontier
    return reached


def get_entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `matrix[rows, columns]` as a dense array, even for empty indices."""
    return matrix[rows, columns] if len(rows) else np.zeros(0, matrix.dtype)
