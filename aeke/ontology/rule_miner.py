"""Mine the rules that an ontology lacks. They tolerate noise, and have confidence below 1."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from aeke.graph.segments import join_sorted
from aeke.ontology.consistency import remove_contradictions
from aeke.ontology.rules import Ontology, Rules, get_entries
from aeke.ontology.statistics import RuleStatistics

MIN_SUPPORT = 10
# The fraction of its cases that a rule must satisfy. A graph that lacks a quarter of its triples
# has three quarters of its inverses, and wrong entities can violate a domain in an eighth of its
# cases.
MIN_AGREEMENT = {
    "domain": 0.7,
    "range": 0.7,
    "subclass": 0.97,
    "subproperty": 0.65,
    "inverse": 0.5,
    "exclusive_types": 0.97,
    "exclusive_relations": 0.98,
    "same_entity": 0.6,
    "functional": 0.88,
    "antisymmetric": 0.99,
}
# A domain or range is the rarest type with at least this fraction of the best coverage.
MIN_RELATIVE_COVERAGE = 0.95
# Two types or relations are exclusive if their overlap under independence is at least
# MIN_EXPECTED_OVERLAP, and at least MIN_DEPLETION times the observed overlap.
MIN_EXPECTED_OVERLAP, MIN_DEPLETION = 5, 10
MAX_EXCLUSION_CANDIDATES = 1000  # the most frequent types or relations
MIN_SHARED_EDGES, MAX_NAMESAKES = 3, 8

RuleCandidates = tuple[np.ndarray, np.ndarray]


def mine_rules(
    statistics: RuleStatistics, name_keys: np.ndarray, kinds: tuple[str, ...]
) -> Ontology:
    """Add the `kinds` of rule that were not given, and the missing domains and ranges.

    `name_keys` (entities,) is equal for entities with the same normalised name.
    """
    given = ontology = statistics.ontology
    proposers: dict[str, Callable[[RuleStatistics, Ontology], RuleCandidates]] = {
        "subclass": _propose_subclasses,
        "domain": partial(_propose_required_types, side=0),
        "range": partial(_propose_required_types, side=1),
        "exclusive_types": _propose_exclusive_types,
        "subproperty": lambda counts, _: _drop_reflexive(*counts.relation_overlaps[0].nonzero()),
        "inverse": lambda counts, _: sparse.triu(counts.relation_overlaps[1]).nonzero(),
        "exclusive_relations": _propose_exclusive_relations,
        "functional": lambda counts, _: _without_objects(np.flatnonzero(counts.relation_sizes)),
        "antisymmetric": _propose_antisymmetric,
        "same_entity": lambda *_: _propose_same_entities(name_keys),
    }
    for kind, propose in proposers.items():
        if kind in kinds and (kind in ("domain", "range") or not len(given.find_rule_rows(kind))):
            subjects, objects = (ids.astype(np.int64) for ids in propose(statistics, ontology))
            ontology = ontology.with_rules(_filter_by_support(statistics, kind, subjects, objects))
    return _resolve_contradictions(given, ontology)


def _filter_by_support(
    statistics: RuleStatistics, kind: str, subjects: np.ndarray, objects: np.ndarray
) -> Rules:
    """Return the candidates with enough support, with Laplace-smoothed confidences."""
    support, cases = statistics.count_support(kind, subjects, objects)
    has_support = support >= (MIN_SHARED_EDGES if kind == "same_entity" else MIN_SUPPORT)
    is_accepted = has_support & (support >= MIN_AGREEMENT[kind] * cases)
    # An inverse must hold in both directions, or the smaller relation would imply the larger.
    if kind == "inverse":
        for first, second in ((subjects, objects), (objects, subjects)):
            inverse_count = get_entries(statistics.relation_overlaps[1], first, second)
            is_accepted &= inverse_count >= MIN_AGREEMENT[kind] * statistics.relation_sizes[first]
    confidence = np.floor(1e4 * (support + 1) / (cases + 2)).clip(max=9999) / 1e4
    return Rules.build(kind, subjects, objects, confidence, mined=True).take(is_accepted)


def _resolve_contradictions(given: Ontology, combined: Ontology) -> Ontology:
    """Remove contradictions from `combined`, dropping mined rules before any `given` one."""
    consistent = remove_contradictions(combined)[0]
    given_count = len(given.rules.kind)
    if np.count_nonzero(~consistent.rules.mined) == np.count_nonzero(~given.rules.mined):
        return consistent
    implying = combined.find_rule_rows("subclass", "subproperty", "inverse", "domain", "range")
    return remove_contradictions(combined.without_rules(implying[implying >= given_count]))[0]


def _drop_reflexive(subjects: np.ndarray, objects: np.ndarray) -> RuleCandidates:
    return subjects[subjects != objects], objects[subjects != objects]


def _without_objects(subjects: np.ndarray) -> RuleCandidates:
    return subjects, np.full(len(subjects), -1)


def _propose_subclasses(statistics: RuleStatistics, _: Ontology) -> RuleCandidates:
    """Propose only edges to a more frequent type, which avoids cycles, and no transitive edges."""
    subjects, objects = statistics.type_overlaps.nonzero()
    type_sizes = statistics.type_sizes
    rank = np.argsort(np.argsort(type_sizes, kind="stable"))
    is_ordered = rank[subjects] < rank[objects]
    subjects, objects = subjects[is_ordered], objects[is_ordered]
    rules = _filter_by_support(statistics, "subclass", subjects, objects)
    steps = replace(statistics.ontology, rules=rules).build_matrix("subclass")
    return (steps > steps @ steps).nonzero()


def _propose_required_types(
    statistics: RuleStatistics, ontology: Ontology, side: int
) -> RuleCandidates:
    """Propose a domain (`side` 0) or a range (`side` 1) for each relation that has none."""
    counts = statistics.type_counts.tocoo()
    directed_relation_id, type_ = counts.coords
    count = counts.data
    type_sizes = statistics.type_sizes
    # A type that almost every entity has is uninformative.
    is_informative = type_sizes[type_] < statistics.typed_entity_count * MIN_RELATIVE_COVERAGE
    is_candidate = (
        is_informative
        & (directed_relation_id % 2 == side)
        & ~np.isin(directed_relation_id, ontology.required_types.subject)
    )
    directed_relation_id = directed_relation_id[is_candidate]
    type_ = type_[is_candidate]
    count = count[is_candidate]
    max_counts = np.zeros(counts.shape[0])
    np.maximum.at(max_counts, directed_relation_id, count)
    is_too_rare = count < MIN_RELATIVE_COVERAGE * max_counts[directed_relation_id]
    order = np.lexsort((type_, type_sizes[type_], is_too_rare, directed_relation_id))
    best = order[np.unique(directed_relation_id[order], return_index=True)[1]]
    return directed_relation_id[best] // 2, type_[best]


def _select_most_frequent(sizes: np.ndarray) -> np.ndarray:
    ids = np.sort(np.argsort(-sizes, kind="stable")[:MAX_EXCLUSION_CANDIDATES])
    return ids[sizes[ids] > 0]


def _propose_exclusive_types(statistics: RuleStatistics, ontology: Ontology) -> RuleCandidates:
    """Propose only the most general pairs: their subclasses inherit the exclusion."""
    ids = _select_most_frequent(statistics.type_sizes)
    type_sizes = statistics.type_sizes[ids]
    observed = statistics.type_overlaps[ids][:, ids].toarray()
    expected = np.outer(type_sizes, type_sizes) / max(statistics.typed_entity_count, 1)
    allowed = (1 - MIN_AGREEMENT["exclusive_types"]) * np.minimum.outer(type_sizes, type_sizes)
    is_exclusive = (
        (expected >= MIN_EXPECTED_OVERLAP)
        & (observed * MIN_DEPLETION <= expected)
        & (observed <= allowed)
    )
    supertypes = ontology.supertypes[ids][:, ids].toarray()
    supertypes = sparse.csr_array(supertypes & ~supertypes.T)
    inherited = supertypes @ is_exclusive
    subjects, objects = np.nonzero(np.triu(is_exclusive & ~inherited & ~inherited.T, 1))
    return ids[subjects], ids[objects]


def _count_shared_entities(
    statistics: RuleStatistics, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """For two lists of directed relations, count the pairs of triples that share that entity."""
    return (statistics.degrees[:, rows].T @ statistics.degrees[:, columns]).toarray()


def _propose_exclusive_relations(statistics: RuleStatistics, _: Ontology) -> RuleCandidates:
    ids = _select_most_frequent(statistics.relation_sizes)
    heads, tails = (
        _count_shared_entities(statistics, 2 * ids + side, 2 * ids + side) for side in (0, 1)
    )
    sizes = statistics.relation_sizes[ids]
    expected = heads * tails / np.outer(sizes, sizes)
    observed = statistics.relation_overlaps[0][ids][:, ids].toarray()
    is_exclusive = (expected >= MIN_EXPECTED_OVERLAP) & (observed * MIN_DEPLETION <= expected)
    subjects, objects = np.nonzero(np.triu(is_exclusive, 1))
    return ids[subjects], ids[objects]


def _propose_antisymmetric(statistics: RuleStatistics, _: Ontology) -> RuleCandidates:
    """Skip relations whose heads are never tails: their domain and range imply the rule."""
    heads, tails = statistics.degrees[:, ::2], statistics.degrees[:, 1::2]
    overlap = heads.minimum(tails).sum(axis=0)
    return _without_objects(
        np.flatnonzero(overlap >= np.maximum(MIN_SUPPORT, 0.05 * statistics.relation_sizes))
    )


def _propose_same_entities(name_keys: np.ndarray) -> RuleCandidates:
    group_sizes = np.bincount(name_keys)[name_keys]
    entities = np.flatnonzero((group_sizes > 1) & (group_sizes <= MAX_NAMESAKES))
    entities = entities[np.argsort(name_keys[entities], kind="stable")]
    subjects, objects = join_sorted(name_keys[entities], name_keys[entities])
    return entities[subjects[subjects < objects]], entities[objects[subjects < objects]]
