"""Scores and filtered ranks from a trained embedding, in memory that is constant in the entities.

A query is an entity and a directed relation.
"""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numba
import numpy as np
import torch
from torch import Tensor

from aeke.graph.incidence import Incidence
from aeke.models.answers import (
    ENTITY_BLOCK,
    QUERY_BLOCK,
    KnownAnswers,
    ScoreEntities,
    build_directed_triples,
    iterate_entity_blocks,
    score_blocks,
)
from aeke.models.scoring.function import ScoringFunction

# Relative to the product of two vectors' norms. Equal vectors' scores can differ by rounding, and
# a model that scores all entities equally must not rank any of them first.
TIE_TOLERANCE = 1e-6


class Vectors(Protocol):
    def __getitem__(self, ids: np.ndarray, /) -> np.ndarray | Tensor: ...


@dataclass(frozen=True)
class Embedding:
    """The products are computed on the function's device, in float32."""

    function: ScoringFunction
    vectors: Vectors  # by entity id
    graph: Incidence  # its triples are known answers
    candidates: np.ndarray | None = None  # sorted; by default, every entity that has a triple

    @torch.no_grad()
    def score_triples(self, triples: np.ndarray) -> np.ndarray:
        """Return the mean of each triple's scores as the answer to its two queries."""
        directed = build_directed_triples(triples)
        scores = np.empty(2 * len(triples), np.float32)
        for offset in range(0, len(directed), ENTITY_BLOCK):
            batch = directed[offset : offset + ENTITY_BLOCK]
            queries = self.build_queries(batch)
            answers = self._load_vectors(batch[:, 2])
            batch_scores = self.function.score_pairs(queries, answers)
            scores[offset : offset + ENTITY_BLOCK] = batch_scores.cpu().numpy()
        return scores.reshape(2, -1).mean(0)

    @torch.no_grad()
    def compute_ranks(self, triples: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """Return (2, triples): the rank of each tail and of each head. A tie adds one half.

        The graph's triples, `triples` and `known` are filtered out.
        """
        directed = build_directed_triples(triples)
        order = np.lexsort((directed[:, 1], directed[:, 0]))
        directed, half_ranks = directed[order], np.zeros(len(directed), np.int64)
        # Many links have the same query, and share its scores.
        starts = np.flatnonzero(np.diff(directed[:, :2], axis=0, prepend=-1).any(axis=1))
        queries = directed[starts]
        starts = np.append(starts, len(directed))
        known = triples if known is None else np.concatenate([triples, known])
        filters = (
            KnownAnswers.from_graph(self.graph, queries),
            KnownAnswers.from_triples(known, queries),
        )
        for offset in range(0, len(queries), QUERY_BLOCK):
            bounds = starts[offset : offset + QUERY_BLOCK + 1]
            links = slice(bounds[0], bounds[-1])
            vectors = self.build_queries(queries[offset : offset + QUERY_BLOCK])
            query_indices = np.repeat(np.arange(len(vectors)), np.diff(bounds))
            limits = self._compute_tie_limits(vectors[query_indices], directed[links, 2])
            blocks = iterate_entity_blocks(self.graph, self.candidates)
            scorer = partial(self._score_entities, vectors)
            for _, scores in score_blocks(scorer, blocks, offset, filters):
                _count_higher_scores(scores, query_indices, limits, half_ranks[links])
        ranks = np.empty(len(directed))
        ranks[order] = 1 + half_ranks / 2
        return ranks.reshape(2, -1)

    @torch.no_grad()
    def create_scorer(self, queries: np.ndarray) -> ScoreEntities:
        return partial(self._score_entities, self.build_queries(queries))

    def _compute_tie_limits(self, queries: Tensor, answer_ids: np.ndarray) -> np.ndarray:
        """Return (2, queries): the lowest and highest score that ties with each answer's."""
        answers = self._load_vectors(answer_ids)
        scores = self.function.score_pairs(queries, answers)
        tolerance = TIE_TOLERANCE * (queries.norm(dim=1) * answers.norm(dim=1) + scores.abs())
        return torch.stack([scores - tolerance, scores + tolerance]).cpu().numpy()

    @torch.no_grad()
    def _score_entities(self, queries: Tensor, ids: np.ndarray) -> np.ndarray:
        return self.function.score_all(queries, self._load_vectors(ids)).cpu().numpy()

    def build_queries(self, queries: np.ndarray) -> Tensor:
        entities = self._load_vectors(queries[:, 0])
        relation_ids = torch.tensor(queries[:, 1], device=entities.device)
        return self.function.build_queries(entities, relation_ids)

    def _load_vectors(self, ids: np.ndarray) -> Tensor:
        return torch.as_tensor(self.vectors[ids], device=self.function.relations.device)


@numba.njit(cache=True, nogil=True)
def _count_higher_scores(
    scores: np.ndarray, query_indices: np.ndarray, limits: np.ndarray, half_ranks: np.ndarray
) -> None:
    """Add 2 to `half_ranks` for each higher score or NaN, and 1 for each tie."""
    for link in range(len(query_indices)):
        row, low, high = scores[query_indices[link]], limits[0, link], limits[1, link]
        below = np.int32(0)
        for j in range(len(row)):
            below = np.int32(below + np.int32(row[j] < low) + np.int32(row[j] <= high))
        half_ranks[link] += 2 * len(row) - below
