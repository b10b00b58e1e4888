"""Scoring functions whose only parameters are the vectors."""

import torch
from torch import Tensor

from aeke.models.scoring.complex_product import multiply_complex
from aeke.models.scoring.function import ScoringFunction

MIN_SQUARE = 1e-8  # keeps the gradient of a square root finite


class TransE(ScoringFunction):
    """-‖h + r - t‖ (Bordes et al., 2013)."""

    default_penalty = 0.002
    supports_bfloat16 = False  # `score_all` subtracts nearly equal numbers

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        return entities + relations

    def score_all(self, queries: Tensor, answers: Tensor) -> Tensor:
        squares = _sum_squares(queries)[..., None] + _sum_squares(answers)[..., None, :]
        return -squares.sub(queries @ answers.mT, alpha=2).clamp(min=MIN_SQUARE).sqrt()

    def score_pairs(self, queries: Tensor, answers: Tensor) -> Tensor:
        return -_sum_squares(queries - answers).clamp(min=MIN_SQUARE).sqrt()

    def score_relations(self, heads: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        forward, backward = relations.chunk(2, dim=-1)
        return self.score_all(tails - heads, (forward - backward) / 2)


class DistMult(ScoringFunction):
    """⟨h, r, t⟩ (Yang et al., 2015)."""

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        return entities * relations

    def score_relations(self, heads: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        forward, backward = relations.chunk(2, dim=-1)
        return self.score_all(heads * tails, (forward + backward) / 2)


class ComplEx(ScoringFunction):
    """Re⟨h, r, conj t⟩ (Trouillon et al., 2016). A vector's real parts come first."""

    default_dim = 512
    dim_multiple = 2

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        return torch.cat(multiply_complex(entities.chunk(2, -1), relations.chunk(2, -1)), dim=-1)

    def score_relations(self, heads: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        forward, backward = relations.chunk(2, dim=-1)
        pairs = self.combine(tails, _conjugate(heads))
        return self.score_all(pairs, (forward + _conjugate(backward)) / 2)

    def compute_n3(self, vectors: Tensor) -> Tensor:
        real, imaginary = vectors.chunk(2, dim=-1)
        return (real * real + imaginary * imaginary).pow(1.5).sum(-1)


class SimplE(ScoringFunction):
    """An entity has one half for its role as a head, and one as a tail (Kazemi et al., 2018)."""

    dim_multiple = 2

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        return _swap_halves(entities * relations)

    def score_relations(self, heads: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        forward, backward = relations.chunk(2, dim=-1)
        return self.score_all(heads * _swap_halves(tails), (forward + _swap_halves(backward)) / 2)


def _sum_squares(vectors: Tensor) -> Tensor:
    return (vectors * vectors).sum(-1)


def _conjugate(vectors: Tensor) -> Tensor:
    real, imaginary = vectors.chunk(2, dim=-1)
    return torch.cat([real, -imaginary], dim=-1)


def _swap_halves(vectors: Tensor) -> Tensor:
    return vectors.roll(vectors.shape[-1] // 2, -1)
