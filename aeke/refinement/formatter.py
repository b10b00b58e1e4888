"""Format atoms and violations with the user's names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.ontology.rule_text import concatenate_text, format_rules
from aeke.ontology.rules import ENTITY, RELATION, TYPE
from aeke.refinement.grounding import TYPE_RELATION
from aeke.refinement.problem import PslProblem
from aeke.refinement.rule_chains import Violations
from aeke.store.schemas import TEXT


@dataclass(frozen=True)
class AtomFormatter:
    problem: PslProblem

    @cached_property
    def rule_texts(self) -> pa.Array:
        return format_rules(self.problem.ontology)

    @cached_property
    def _names(self) -> dict[str, pa.Array]:
        """By role. The last relation is TYPE_RELATION, spelled as the graph spells it."""
        names, type_relations = self.problem.ontology.names, self.problem.candidates.type_relations
        type_relation = (
            names[RELATION][int(type_relations[0])].as_py() if len(type_relations) else "rdf:type"
        )
        names = names | {
            RELATION: pa.chunked_array([*names[RELATION].chunks, [type_relation]], TEXT)
        }
        return {role: role_names.combine_chunks() for role, role_names in names.items()}

    @cached_property
    def _labels(self) -> dict[str, pa.Array]:
        """As `_names`, with each display label where there is one."""
        graph, result = self.problem.candidates.graph, {}
        for role, table in ((ENTITY, "entities"), (RELATION, "relations"), (TYPE, "type_names")):
            labels = graph.load_table(table)["label"]
            names = self._names[role]
            padding = pa.nulls(len(names) - len(labels), TEXT)
            result[role] = pc.coalesce(pa.concat_arrays([*labels.chunks, padding]), names)
        return result

    def get_names(self, role: str, ids: np.ndarray, use_labels: bool = False) -> pa.Array:
        """Return the names of `ids`, or null for -1."""
        return (self._labels if use_labels else self._names)[role].take(pa.array(ids, mask=ids < 0))

    def get_columns(self, atoms: np.ndarray, use_labels: bool = False) -> list[pa.Array]:
        """Return the head, relation and tail columns of the atoms with these ids."""
        head, relation, tail = self.problem.psl.grounding.atoms[atoms].T
        is_type = relation == TYPE_RELATION
        type_relation_index = len(self._names[RELATION]) - 1
        tails = (
            self.get_names(role, np.where(is_type == (role == TYPE), tail, -1), use_labels)
            for role in (TYPE, ENTITY)
        )
        relations = self.get_names(
            RELATION, np.where(is_type, type_relation_index, relation), use_labels
        )
        return [self.get_names(ENTITY, head, use_labels), relations, pc.coalesce(*tails)]

    def format_atoms(self, atoms: np.ndarray) -> pa.Array:
        head, relation, tail = self.get_columns(atoms, use_labels=True)
        return concatenate_text("(", head, ", ", relation, ", ", tail, ")")

    def describe_violations(
        self, violations: Violations, atoms: np.ndarray
    ) -> tuple[pa.Array, pa.Array]:
        """Return the rules that each of `atoms` violates, and its reason."""
        first, last, opposing = (part[atoms] for part in violations[:3])
        prefix = pc.if_else(
            first == last, "", concatenate_text(self.rule_texts.take(first), " and ")
        )
        rules = concatenate_text(prefix, self.rule_texts.take(last))
        suffix = pc.if_else(
            opposing == atoms, "", concatenate_text(", given ", self.format_atoms(opposing))
        )
        return rules, concatenate_text("It breaks ", rules, suffix, ".")

    def describe_implausibility(self, rows: np.ndarray, plausibility: np.ndarray) -> pa.Array:
        """Return TypeE's reason for each of `rows`, or null if it finds the triple plausible."""
        side = plausibility.argmin(axis=1)
        triples = self.problem.triples[rows]
        ratios = np.exp(-plausibility.min(axis=1).clip(-13)).round().astype(int)
        ends = (
            self.get_names(ENTITY, triples[np.arange(len(rows)), end], use_labels=True)
            for end in (2 * side, 2 - 2 * side)
        )
        return concatenate_text(
            *("An embedding that never saw this triple finds ", next(ends), " "),
            *(pa.array(ratios, mask=ratios < 2).cast(TEXT), " times less suited to ", next(ends)),
            *(" than the usual ", pc.if_else(side == 1, "tail", "head"), " of "),
            *(self.get_names(RELATION, triples[:, 1], use_labels=True), "."),
        )
