"""The base class of the scoring functions."""

import torch
from torch import Tensor, nn

from aeke.errors import require
from aeke.models.operators import gather_rows


class ScoringFunction(nn.Module):
    """Combines an entity and a directed relation into a query, and scores entities as its answer.

    Directed relation 2r asks for the tail of relation r, and 2r + 1 for its head. Each has its own
    vector, so a row of `relations` is the two concatenated. Entity vectors are passed in.
    """

    default_dim = 128
    default_learning_rate = 0.5
    default_penalty = 0.045
    dim_multiple = 1
    relation_dim: int | None = None  # if it differs from the entities' dimension
    supports_bfloat16 = True
    # If false, training does not correct for the sampling of negatives, and a score estimates the
    # log ratio of the answer's probability to its frequency in the relation.
    corrects_sampling = True

    def __init__(self, relation_count: int, dim: int) -> None:
        super().__init__()
        name, multiple = type(self).__name__, self.dim_multiple
        require(dim % multiple == 0, f"{name} needs a dim divisible by {multiple}, got {dim}.")
        self.dim = dim
        width = 2 * (self.relation_dim or dim)
        self.relations = nn.Parameter(0.01 * torch.randn(relation_count, width))

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        """Return queries, (..., dim), from entity vectors and directed relation vectors."""
        raise NotImplementedError

    def build_queries(self, entities: Tensor, directed_relation_ids: Tensor) -> Tensor:
        """Return (..., dim), from entities: (..., dim) and directed_relation_ids: (...)."""
        vectors = split_directions(self.relations)
        return self.combine(entities, gather_rows(vectors, directed_relation_ids))

    def score_all(self, queries: Tensor, answers: Tensor) -> Tensor:
        """Return (..., n, m), from queries: (..., n, dim) and answers: (..., m, dim)."""
        return queries @ answers.mT

    def score_pairs(self, queries: Tensor, answers: Tensor) -> Tensor:
        """Score each query with its own answer. Returns (...)."""
        return (queries * answers).sum(-1)

    def score_relations(self, heads: Tensor, tails: Tensor, relations: Tensor) -> Tensor | None:
        """Return (pairs, relations), for `relations` that are rows of `self.relations`.

        Return None if that would cost a query for every relation.
        """
        return None

    def compute_n3(self, vectors: Tensor) -> Tensor:
        """Return each vector's N3 penalty (Lacroix et al., 2018), with shape (...)."""
        return vectors.abs().pow(3).sum(-1)

    def extend_entities(self, vectors: Tensor, ids: Tensor) -> Tensor:
        """Append any features that depend on the entities' ids to their vectors, in training."""
        return vectors

    def extend_relations(self, vectors: Tensor, ids: Tensor) -> Tensor:
        """Likewise, for rows of `self.relations`."""
        return vectors


def split_directions(relations: Tensor) -> Tensor:
    """View (relations, 2 * width) as (2 * relations, width), indexed by directed relation."""
    return relations.view(2 * len(relations), relations.shape[1] // 2)
