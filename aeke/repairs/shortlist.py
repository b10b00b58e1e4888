"""Shortlist the triples of which a suspect may be a corruption, at a constant cost per suspect.

A replacement head or tail is sought within two hops of the anchor, which is the entity that stays,
and among the role's seeds. A candidate is likelier if both its entities have high missing counts,
and one particular corruption of it is less likely if the role has many entities. The weights were
fitted on planted errors and rounded.
"""

from typing import NamedTuple

import numpy as np

from aeke.engines.threads import map_in_threads, split_range
from aeke.graph.hashing import mix_hash
from aeke.graph.incidence import find_entry_range, find_row
from aeke.graph.kernel import kernel
from aeke.repairs.candidate_index import CandidateIndex, get_log_missing_count

ENTITY_CANDIDATES, RELATION_CANDIDATES = 16, 4  # per suspect
MAX_NEIGHBOURS, MAX_FIRST_HOPS, MAX_SECOND_HOPS = 512, 96, 96
MAX_HUB_DEGREE = 1000  # a shared neighbour of higher degree is uninformative
HASH_TABLE_SIZE = 1 << 15  # three times the maximum number of candidates
MIN_LOG_MISSING_COUNT = -4.0  # an entity below it does not fit the role, and is no candidate
PROXIMITY_WEIGHT, EMBEDDING_WEIGHT = 0.8, 1.1
COUNT_WEIGHT_WITH_EMBEDDING = 0.5  # since the embedding has learned a part of the same evidence
RELATION_DEGREE_WEIGHT, RELATION_DOMAIN_WEIGHT = 0.65, -0.75
PADDING = -1e9  # finite, because the kernels are compiled with fastmath


class Shortlist(NamedTuple):
    triples: np.ndarray  # (suspects, candidates, 3)
    prior_logits: np.ndarray  # (suspects, candidates), in descending order, and then PADDING

    @classmethod
    def create_empty(cls, suspects: np.ndarray, size: int) -> "Shortlist":
        return cls(np.repeat(suspects[:, None], size, 1), np.full((len(suspects), size), PADDING))


def shortlist_entities(
    index: CandidateIndex, suspects: np.ndarray, rows: np.ndarray, query_vectors: np.ndarray
) -> Shortlist:
    """Shortlist other heads and tails for `suspects` (n, 3), which are the graph's `rows`.

    The product of `query_vectors` (n, side, dim) and an entity's vector scores it for that side.
    """
    shortlist = Shortlist.create_empty(suspects, ENTITY_CANDIDATES)

    def fill_span(span: slice) -> None:
        _fill_entity_shortlists(
            index,
            suspects[span],
            rows[span],
            query_vectors[span],
            shortlist.triples[span],
            shortlist.prior_logits[span],
            np.full(HASH_TABLE_SIZE, -1, np.int32),
            np.empty((HASH_TABLE_SIZE, 2), np.int64),
            np.empty(HASH_TABLE_SIZE, np.float32),
        )

    map_in_threads(fill_span, split_range(len(rows), 512))
    return shortlist


def shortlist_relations(index: CandidateIndex, suspects: np.ndarray) -> Shortlist:
    """Shortlist other relations for `suspects` (n, 3)."""
    shortlist = Shortlist.create_empty(suspects, RELATION_CANDIDATES)
    _fill_relation_shortlists(index, suspects, *shortlist)
    return shortlist


@kernel
def _fill_entity_shortlists(
    index: CandidateIndex,
    suspects: np.ndarray,
    rows: np.ndarray,
    query_vectors: np.ndarray,
    triples: np.ndarray,
    prior_logits: np.ndarray,
    hash_table: np.ndarray,
    candidates: np.ndarray,
    proximity: np.ndarray,
) -> None:
    vectors = index.vectors
    count_weight = COUNT_WEIGHT_WITH_EMBEDDING if vectors.shape[1] else 1.0
    for query in range(len(rows)):
        for side in range(2):
            relation, anchor = suspects[query, 1], suspects[query, 2 - 2 * side]
            role = 2 * relation + side
            anchor_score = get_log_missing_count(index, anchor, role ^ 1, np.int64(1))
            anchor_score -= np.log(index.domain_sizes[role] + 1)
            count = _collect_candidates(
                index, anchor, role, rows[query], hash_table, candidates, proximity
            )
            for i in range(count):
                entity = candidates[i, 0]
                hash_table[candidates[i, 1]] = -1
                score = get_log_missing_count(index, entity, role, np.int64(0))
                if score < MIN_LOG_MISSING_COUNT:
                    continue
                score += anchor_score + PROXIMITY_WEIGHT * np.log(np.float32(proximity[i] + 1e-3))
                product = np.float32(0)
                for k in range(vectors.shape[1]):
                    product += query_vectors[query, side, k] * vectors[entity, k]
                score = count_weight * score + EMBEDDING_WEIGHT * product
                head, tail = (anchor, entity) if side else (entity, anchor)
                if score <= prior_logits[query, -1] or head == tail:
                    continue
                if find_row(index.full_graph, head, relation, tail) < 0:
                    rank = _insert_score(triples[query], prior_logits[query], score)
                    triples[query, rank, 0], triples[query, rank, 2] = head, tail


@kernel
def _collect_candidates(
    index: CandidateIndex,
    anchor: int,
    role: int,
    masked_row: int,
    hash_table: np.ndarray,
    candidates: np.ndarray,
    proximity: np.ndarray,
) -> int:
    """Fill `candidates` with (entity, hash cell) and `proximity`, and return their count."""
    graph, count = index.adjacency, 0
    for entry in range(index.seed_offsets[role], index.seed_offsets[role + 1]):
        entity = index.seed_entities[entry]
        count = _add_candidate(entity, 0.0, count, hash_table, candidates, proximity)
    start, end = graph.start[anchor], graph.start[anchor + 1]
    for entry in range(start, end, 1 + (end - start) // MAX_NEIGHBOURS):
        if graph.row[entry] != masked_row:
            count = _add_candidate(
                graph.other[entry], 1.0, count, hash_table, candidates, proximity
            )
    for entry in range(start, end, 1 + (end - start) // MAX_FIRST_HOPS):
        low, high = graph.start[graph.other[entry]], graph.start[graph.other[entry] + 1]
        if graph.row[entry] != masked_row and high - low <= MAX_HUB_DEGREE:
            for second in range(low, high, 1 + (high - low) // MAX_SECOND_HOPS):
                count = _add_candidate(
                    graph.other[second], 1 / (high - low), count, hash_table, candidates, proximity
                )
    return count


@kernel
def _add_candidate(
    entity: int,
    weight: float,
    count: int,
    hash_table: np.ndarray,
    candidates: np.ndarray,
    proximity: np.ndarray,
) -> int:
    """Insert `entity` if it is new, add `weight` to its proximity, and return the new count."""
    cell = mix_hash(entity, 0) & (HASH_TABLE_SIZE - 1)
    while hash_table[cell] >= 0 and candidates[hash_table[cell], 0] != entity:
        cell = (cell + 1) & (HASH_TABLE_SIZE - 1)
    if hash_table[cell] < 0:
        hash_table[cell] = count
        candidates[count, 0] = entity
        candidates[count, 1] = cell
        proximity[count] = 0.0
        count += 1
    proximity[hash_table[cell]] += weight
    return count


@kernel
def _insert_score(triples: np.ndarray, scores: np.ndarray, score: float) -> int:
    """Insert `score` into the sorted `scores`, shift the `triples`, and return its rank."""
    rank = len(scores) - 1
    while rank > 0 and scores[rank - 1] < score:
        scores[rank] = scores[rank - 1]
        for part in range(3):
            triples[rank, part] = triples[rank - 1, part]
        rank -= 1
    scores[rank] = score
    return rank


@kernel
def _fill_relation_shortlists(
    index: CandidateIndex, suspects: np.ndarray, triples: np.ndarray, prior_logits: np.ndarray
) -> None:
    """Score the relations in which the head or the tail has the same role, by both degrees."""
    graph, sizes = index.adjacency, index.domain_sizes
    for query in range(len(suspects)):
        head, tail = suspects[query, 0], suspects[query, 2]
        for side, entity in enumerate((head, tail)):
            entry = graph.start[entity]
            while entry < graph.start[entity + 1]:
                role = graph.directed_relation[entry]
                low, entry = find_entry_range(graph, entity, role)
                start, end = find_entry_range(graph, head if side else tail, role ^ 1)
                # Skip the other role, and relations that were scored through the head.
                if role & 1 != side or (side and end > start):
                    continue
                score = RELATION_DEGREE_WEIGHT * np.log((entry - low + 0.1) * (end - start + 0.1))
                score += RELATION_DOMAIN_WEIGHT * np.log(max(sizes[role], sizes[role ^ 1]))
                if (
                    score > prior_logits[query, -1]
                    and find_row(index.full_graph, head, role >> 1, tail) < 0
                ):
                    rank = _insert_score(triples[query], prior_logits[query], score)
                    triples[query, rank, 1] = role >> 1
