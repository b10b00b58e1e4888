"""Bind an ontology's names to a graph's ids, and report the ontology's problems by name."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.extensions import RULES
from aeke.formats.vocabulary import RULE_OF_EQUIVALENCE, match_terms
from aeke.graph.stored import StoredGraph
from aeke.ontology.consistency import OntologyProblem, find_cycles, remove_contradictions
from aeke.ontology.labels import rename_by_labels, separate_labels
from aeke.ontology.rules import ENTITY, RELATION, ROLES, SYMMETRIC_KINDS, TYPE, Ontology, Rules
from aeke.store.manifest import Manifest
from aeke.store.schemas import TEXT

RULE_SCHEMA = pa.schema({"rule": TEXT, "subject": TEXT, "object": TEXT, "confidence": pa.float64()})
DICTIONARIES = {ENTITY: "entities", RELATION: "relations", TYPE: "type_names"}
TOP_CLASSES = ("owl:Thing", "rdfs:Resource")
# Prefixes the types that are induced from relations, for a graph that has no types.
INDUCED_TYPE_PREFIX = "sort:"


class BoundOntology(NamedTuple):
    ontology: Ontology
    problems: list[OntologyProblem]
    matches_graph: bool  # whether any of the ontology's names is in the graph


def normalize_rules(*tables: pa.Table) -> pa.Table:
    """Return the distinct rules of `tables`, sorted. A missing confidence becomes 1."""
    rules = pa.concat_tables([RULE_SCHEMA.empty_table(), *tables], promote_options="default")
    keys = RULE_SCHEMA.names[:3]
    rules = rules.select(keys).append_column("confidence", rules["confidence"].fill_null(1))
    rules = rules.group_by(keys).aggregate([("confidence", "max")])
    return rules.rename_columns(RULE_SCHEMA.names).sort_by([(key, "ascending") for key in keys])


def read_stored_rules(manifest: Manifest) -> pa.Table:
    """Return the rules of `--ontology`, and those that the graph's own files state."""
    return normalize_rules(*manifest.iter_shards("ontology"))


def find_rule_problems(graph: StoredGraph) -> list[OntologyProblem]:
    """Return the problems of the audit's `--ontology`, if it had one."""
    has_ontology = any(file["role"] == "ontology" for file in graph.manifest.read_metadata.inputs)
    return bind_rules(read_stored_rules(graph.manifest), graph).problems if has_ontology else []


def bind_rules(rule_table: pa.Table, graph: StoredGraph) -> BoundOntology:
    """Encode `rule_table` with the ids of `graph`, without duplicates and contradictions.

    A relation or a type that the graph lacks gets a new id, because its facts can be inferred.
    """
    names = {role: graph.load_table(table)["name"] for role, table in DICTIONARIES.items()}
    rule_table, labels = separate_labels(rule_table)
    rule_table = rename_by_labels(_expand_equivalences(rule_table), labels, graph)
    rule_table, problems = _drop_unsupported_rules(rule_table, graph)
    kind = pc.index_in(rule_table["rule"], pa.array(RULES)).to_numpy().astype(int)
    # Subjects, and then objects.
    texts = pa.chunked_array([*rule_table["subject"].chunks, *rule_table["object"].chunks], TEXT)
    roles = np.array([[*ROLES[name], ""][:2] for name in RULES])[kind].T.ravel()
    ids, absent, matches_graph = np.full(len(texts), -1), {}, False
    for role, table in DICTIONARIES.items():
        role_names = texts.filter(roles == role)
        entries = graph.load_table(table)
        # Hash only the ontology's names: the dictionary may be far larger.
        entries = entries.filter(pc.is_in(entries["name"], pc.unique(role_names)))
        known = entries["name"].combine_chunks()
        present = entries.filter(entries["present"])
        new_names = pc.unique(role_names.filter(pc.invert(pc.is_in(role_names, known))))
        name_ids = np.append(entries["id"].to_numpy(), len(names[role]) + np.arange(len(new_names)))
        indices = pc.index_in(role_names, pa.concat_arrays([known, new_names])).to_numpy()
        ids[roles == role] = name_ids[indices.astype(int)]
        matches_graph |= len(present) > 0
        absent[role] = np.setdiff1d(name_ids, present["id"].to_numpy())
        names[role] = pa.chunked_array([*names[role].chunks, new_names], TEXT)
    arguments = ids.reshape(2, -1)
    is_symmetric = np.isin(kind, [RULES.index(name) for name in SYMMETRIC_KINDS])
    keys = np.vstack([kind, np.where(is_symmetric, np.sort(arguments, axis=0), arguments)]).T
    confidence = rule_table["confidence"].to_numpy()
    order = np.argsort(-confidence, kind="stable")
    distinct_rows = order[np.unique(keys[order], axis=0, return_index=True)[1]]
    rules = Rules(kind, arguments[0], arguments[1], confidence, np.zeros(len(kind), bool))
    ontology = Ontology(rules.take(distinct_rows), names)
    equivalences = Ontology(rules.take(rule_table["both_ways"].to_numpy()), names)
    problems += [*_find_unmatched_names(ontology, absent), *find_cycles(ontology, equivalences)]
    rule, subject, _ = ontology.get_pairs("same_entity")
    ontology = ontology.without_rules(rule[subject >= graph.entities])
    ontology, contradictions = remove_contradictions(ontology)
    return BoundOntology(ontology, problems + contradictions, matches_graph)


def _expand_equivalences(rules: pa.Table) -> pa.Table:
    """Replace each equivalence with a rule in each direction."""
    indices = pc.index_in(rules["rule"], pa.array(RULE_OF_EQUIVALENCE))
    rule = pc.coalesce(pa.array(RULE_OF_EQUIVALENCE.values()).take(indices), rules["rule"])
    rules = rules.set_column(0, "rule", rule).append_column("both_ways", indices.is_valid())
    reversed_rules = rules.filter(indices.is_valid()).rename_columns(
        {"subject": "object", "object": "subject"}
    )
    return pa.concat_tables([rules, reversed_rules.select(rules.column_names)])


def _drop_unsupported_rules(
    rules: pa.Table, graph: StoredGraph
) -> tuple[pa.Table, list[OntologyProblem]]:
    """Drop the rules about attributes, about the top class, and about anonymous classes."""
    subject, object = rules["subject"], rules["object"].fill_null("")
    is_attribute_rule = pc.and_not(
        pc.is_in(subject, graph.load_table("attribute_names")["name"].combine_chunks()),
        pc.is_in(subject, graph.load_table("relations")["name"].combine_chunks()),
    )
    is_irrelevant = pc.or_(is_attribute_rule, match_terms(object, *TOP_CLASSES))
    is_anonymous = pc.or_(pc.starts_with(subject, "_:"), pc.starts_with(object, "_:"))
    is_anonymous = pc.and_not(
        pc.and_(is_anonymous, pc.not_equal(rules["rule"], "same_entity")), is_irrelevant
    )
    subjects = pc.unique(subject.filter(is_anonymous)).to_pylist()
    message = "Class expressions are not supported, so some rules of these are ignored"
    problems = [OntologyProblem("expression", message, subjects)] if subjects else []
    return rules.filter(pc.invert(pc.or_(is_irrelevant, is_anonymous))), problems


def _find_unmatched_names(
    ontology: Ontology, absent: dict[str, np.ndarray]
) -> Iterator[OntologyProblem]:
    is_present = np.ones(ontology.count_names(TYPE), bool)
    is_present[absent[TYPE]] = False
    absent = absent | {TYPE: np.flatnonzero(~(is_present @ ontology.supertypes))}
    for role, name_ids in absent.items():
        names = ontology.names[role].take(name_ids)
        names = names.filter(pc.invert(pc.starts_with(names, INDUCED_TYPE_PREFIX))).to_pylist()
        if names:
            yield OntologyProblem(
                "unmatched", f"The ontology has {role} that the graph lacks", names
            )
