"""The top answers to queries, one block of entities at a time, with known answers filtered out.

This module does not import torch, which takes longer to import than a query takes to answer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np

from aeke.graph.incidence import Incidence, find_entry_ranges
from aeke.models.scoring.complex_product import multiply_complex

QUERY_BLOCK, ENTITY_BLOCK = 512, 2048  # the shape of one block of scores

ScoreEntities = Callable[[np.ndarray], np.ndarray]  # entity ids -> (queries, entities) scores
ScorerFactory = Callable[[np.ndarray], ScoreEntities]  # takes (n, 2): entity, directed relation


class KnownAnswers(NamedTuple):
    """Query q's known answers are answers[starts[q]:ends[q]], sorted."""

    starts: np.ndarray
    ends: np.ndarray
    answers: np.ndarray

    @classmethod
    def from_graph(cls, graph: Incidence, queries: np.ndarray) -> "KnownAnswers":
        starts, ends = find_entry_ranges(graph, queries[:, 0], queries[:, 1])
        return cls(starts, ends, graph.other)

    @classmethod
    def from_triples(cls, triples: np.ndarray, queries: np.ndarray) -> "KnownAnswers":
        known = build_directed_triples(triples)
        radix = max(known[:, 1].max(initial=0), queries[:, 1].max(initial=0)) + 1
        keys, query_keys = (rows[:, 0] * radix + rows[:, 1] for rows in (known, queries))
        order = np.lexsort((known[:, 2], keys))
        starts, ends = (keys[order].searchsorted(query_keys, side) for side in ("left", "right"))
        return cls(starts, ends, known[order, 2])


def build_directed_triples(triples: np.ndarray) -> np.ndarray:
    """Return (2 * triples, 3): entity, directed relation, answer. The tail queries come first."""
    head, relation, tail = triples.astype(np.int64).T
    directions = (head, 2 * relation, tail), (tail, 2 * relation + 1, head)
    return np.concatenate([np.column_stack(columns) for columns in directions])


def find_top_answers(
    create_scorer: ScorerFactory,
    graph: Incidence,
    queries: np.ndarray,
    top: int,
    excluded_triples: np.ndarray | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield ids and scores of shape (queries, at most top), for each block of `queries`.

    An entity does not answer itself, and no answer completes one of `excluded_triples`, which are
    ids of shape (n, 3). Where there are too few new answers, the score is -inf.
    """
    indices = np.arange(len(queries))
    entities = queries[:, 0].astype(graph.other.dtype)
    entities.flags.writeable = False  # like the graph's arrays, so that numba compiles once
    filters = [
        KnownAnswers.from_graph(graph, queries),
        KnownAnswers(indices, indices + 1, entities),
    ]
    if excluded_triples is not None and len(excluded_triples):
        filters.append(KnownAnswers.from_triples(excluded_triples, queries))
    for offset in range(0, len(queries), QUERY_BLOCK):
        batch = queries[offset : offset + QUERY_BLOCK]
        blocks = iterate_entity_blocks(graph)
        best, ids = np.empty((len(batch), 0), np.float32), np.empty((len(batch), 0), np.int64)
        for block, scores in score_blocks(create_scorer(batch), blocks, offset, filters):
            if best.shape[1] == top:  # few entities beat any query's lowest top score
                columns = np.flatnonzero((scores > best.min(axis=1, keepdims=True)).any(axis=0))
                block, scores = block[columns], scores[:, columns]
            best = np.hstack([best, scores])
            ids = np.hstack([ids, np.broadcast_to(block, scores.shape)])
            if best.shape[1] > top:
                order = np.argpartition(best, -top)[:, -top:]
                best, ids = np.take_along_axis(best, order, 1), np.take_along_axis(ids, order, 1)
        order = np.lexsort((ids, -best))
        yield np.take_along_axis(ids, order, 1), np.take_along_axis(best, order, 1)


def iterate_entity_blocks(
    graph: Incidence, candidates: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield blocks of `candidates`, which by default are all the entities that have a triple."""
    if candidates is not None:
        yield from np.array_split(candidates, -(-len(candidates) // ENTITY_BLOCK))
        return
    for offset in range(0, len(graph.start) - 1, ENTITY_BLOCK):
        if len(ids := np.flatnonzero(np.diff(graph.start[offset : offset + ENTITY_BLOCK + 1]))):
            yield offset + ids


def score_blocks(
    score_entities: ScoreEntities,
    blocks: Iterable[np.ndarray],
    query_offset: int,
    filters: Sequence[KnownAnswers],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each block and its scores, for the queries from `query_offset`. Known ones are -inf."""
    for ids in blocks:
        scores = score_entities(ids)
        for starts, ends, answers in filters:
            _mask_answers(scores, ids, starts[query_offset:], ends[query_offset:], answers)
        yield ids, scores


def create_transe_scorer(
    entities: np.ndarray, directed_relations: np.ndarray, queries: np.ndarray
) -> ScoreEntities:
    vectors = entities[queries[:, 0]] + directed_relations[queries[:, 1]]

    def score_entities(ids: np.ndarray) -> np.ndarray:
        answers = entities[ids]
        squares = (-2 * vectors) @ answers.T
        squares += np.vecdot(vectors, vectors)[:, None] + np.vecdot(answers, answers)
        return -np.sqrt(np.maximum(squares, 1e-8, out=squares), out=squares)

    return score_entities


def create_complex_scorer(
    entities: np.ndarray, directed_relations: np.ndarray, queries: np.ndarray
) -> ScoreEntities:
    factors = entities[queries[:, 0]], directed_relations[queries[:, 1]]
    vectors = np.hstack(multiply_complex(*(np.hsplit(factor, 2) for factor in factors)))
    return lambda ids: vectors @ entities[ids].T


NUMPY_SCORERS = {"transe": create_transe_scorer, "complex": create_complex_scorer}


@numba.njit(cache=True, nogil=True)
def _mask_answers(
    scores: np.ndarray, ids: np.ndarray, starts: np.ndarray, ends: np.ndarray, answers: np.ndarray
) -> None:
    """Intersect two sorted lists by binary search, so a hub costs no more than the block."""
    for q in range(len(scores)):
        column, position = 0, starts[q]
        while column < len(ids) and position < ends[q]:
            if ids[column] == answers[position]:
                scores[q, column] = -np.inf
                column += 1
            elif ids[column] < answers[position]:
                column += np.searchsorted(ids[column:], answers[position])
            else:
                position += np.searchsorted(answers[position : ends[q]], ids[column])
