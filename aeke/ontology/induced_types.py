"""Induce types, with domains, ranges and exclusions, for a graph that has none.

A cluster of directed relations with largely the same entities is one induced type.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from aeke.ontology.binding import INDUCED_TYPE_PREFIX
from aeke.ontology.rule_miner import MAX_EXCLUSION_CANDIDATES, MIN_EXPECTED_OVERLAP, MIN_SUPPORT
from aeke.ontology.rules import RELATION, TYPE, Ontology, Rules, build_indicator_matrix
from aeke.ontology.statistics import RuleStatistics

# A directed relation joins a cluster if this fraction of its triples have an entity of the
# cluster's centre.
MIN_CONTAINMENT = 0.6
MAX_EXCLUSIVE_OVERLAP = 0.2  # of either type's triples may have a member of the other
MIN_MEMBER_FRACTION = 0.2  # of an entity's triples, so that one error creates no member


def induce_types(statistics: RuleStatistics) -> Ontology:
    """Return the ontology of `statistics`, with the induced types and their rules added."""
    degrees, ontology = statistics.degrees.tocsc(), statistics.ontology
    total_degrees, triple_counts = degrees.sum(axis=1), degrees.sum(axis=0)
    entity_counts = np.where(triple_counts >= MIN_SUPPORT, (degrees >= 0.5).sum(axis=0), 0)
    role_count = min(MAX_EXCLUSION_CANDIDATES, int(np.count_nonzero(entity_counts)))
    directed_relation_ids = np.argsort(-entity_counts, kind="stable")[:role_count]
    degrees, triple_counts = degrees[:, directed_relation_ids], triple_counts[directed_relation_ids]
    trusted = (degrees >= 0.5).astype(float)
    # containment[a, b]: the fraction of a's triples whose entity also has b.
    containment = (degrees.T @ trusted).toarray() / triple_counts[:, None]
    centres: list[int] = []
    cluster_ids = np.empty(role_count, int)
    for index in range(role_count):  # by decreasing number of entities
        if centres and containment[index, centres].max() >= MIN_CONTAINMENT:
            cluster_ids[index] = containment[index, centres].argmax()
        else:
            cluster_ids[index] = len(centres)
            centres.append(index)
    membership = build_indicator_matrix(
        np.arange(role_count), cluster_ids, role_count, len(centres)
    )
    type_degrees = degrees @ membership.astype(float)
    members = _find_members(type_degrees, total_degrees).astype(float)
    overlap = (type_degrees.T @ members).toarray() / type_degrees.sum(axis=0)[:, None]
    overlap = np.maximum(overlap, overlap.T)
    sizes = members.sum(axis=0)
    expected = np.outer(sizes, sizes) / statistics.entity_count
    subjects, objects = np.nonzero(
        np.triu((overlap <= MAX_EXCLUSIVE_OVERLAP) & (expected >= MIN_EXPECTED_OVERLAP), 1)
    )

    first_type_id = ontology.count_names(TYPE)
    relations = ontology.names[RELATION]
    names = [
        f"{INDUCED_TYPE_PREFIX}{('head', 'tail')[s % 2]}_of:{relations[s // 2]}"
        for s in directed_relation_ids[centres]
    ]
    type_names = pa.chunked_array([*ontology.names[TYPE].chunks, pa.array(names, pa.string())])
    confidence = np.floor(1e4 * (triple_counts + 1) / (triple_counts + 2)).clip(max=9999) / 1e4
    rules = [
        Rules.build(
            kind, directed_relation_ids // 2, first_type_id + cluster_ids, confidence, mined=True
        ).take(directed_relation_ids % 2 == side)
        for side, kind in enumerate(("domain", "range"))
    ]
    exclusion_confidence = np.round(0.99 - overlap[subjects, objects], 4)
    rules.append(
        Rules.build(
            "exclusive_types",
            first_type_id + subjects,
            first_type_id + objects,
            exclusion_confidence,
            mined=True,
        )
    )
    return replace(ontology, names=ontology.names | {TYPE: type_names}).with_rules(*rules)


def add_induced_members(statistics: RuleStatistics) -> RuleStatistics:
    """Add the members of the induced types, which no file states, to the entity types."""
    ontology, degrees = statistics.ontology, statistics.degrees
    _, directed_relation_ids, type_ids = ontology.required_types
    is_induced = pc.starts_with(ontology.names[TYPE], INDUCED_TYPE_PREFIX).to_numpy()[type_ids]
    type_degrees = degrees @ build_indicator_matrix(
        directed_relation_ids[is_induced],
        type_ids[is_induced],
        degrees.shape[1],
        ontology.count_names(TYPE),
    )
    members = np.column_stack(_find_members(type_degrees, degrees.sum(axis=1)).nonzero())
    return replace(statistics, entity_types=np.vstack([statistics.entity_types, members]))


def _find_members(type_degrees: sparse.sparray, total_degrees: np.ndarray) -> sparse.sparray:
    """Return (entities, types): True for the members of each induced type."""
    fractions = sparse.diags_array(1 / np.maximum(total_degrees, 1)) @ type_degrees
    return fractions >= MIN_MEMBER_FRACTION
