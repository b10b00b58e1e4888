"""TypeE-X (Arora et al., 2020): a scoring function, gated by the compatibility of types."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.models.operators import gather_rows
from aeke.models.scoring.function import ScoringFunction


class ExplicitTypes(NamedTuple):
    """Type ids from 1. An unknown type is 0."""

    by_entity: np.ndarray
    by_directed_relation: np.ndarray  # 2r is the domain of relation r, and 2r + 1 its range


class TypeE(ScoringFunction):
    """The log of exp Y(s, r, o) · σ((o_t‖o_l)·(r_t‖r_range)), for the query (s, r, ?).

    The slides multiply by Y itself, so that a closed gate would raise a negative score. Their gate
    on s is equal for all answers, and cancels in the softmax. Without `types` it is the implicit
    model of Jain et al. (2018), and with a `type_dim` of 0 it is Y.

    An entity's vector is Y's part, then the implicit type, then (once extended) the explicit type.
    A directed relation's vector has the same layout, for the type of its answers.
    """

    corrects_sampling = False

    def __init__(self, base: ScoringFunction, type_dim: int, types: ExplicitTypes | None) -> None:
        relation_count = len(base.relations)
        super().__init__(relation_count, base.dim + type_dim)
        initial = 30 * base.relations.detach().view(relation_count, 2, -1)
        initial[..., : base.dim // 2] += 0.5  # near the identity: a query resembles its entity
        implicit = 0.1 * torch.randn(relation_count, 2, type_dim)
        self.relations = nn.Parameter(torch.cat([initial, implicit], dim=2).flatten(1))
        del base.relations
        self.base, self.type_dim, self.types = base, type_dim, types
        if types is not None:
            type_count = 1 + max(int(ids.max(initial=0)) for ids in types)
            # Relations with the same domain or range share its vector.
            self.entity_types, self.answer_types = (
                nn.Embedding.from_pretrained(0.1 * torch.randn(type_count, type_dim), freeze=False)
                for _ in range(2)
            )

    def extend_entities(self, vectors: Tensor, ids: Tensor) -> Tensor:
        if self.types is None:
            return vectors
        type_ids = torch.from_numpy(self.types.by_entity)[ids]
        return torch.cat([vectors, gather_rows(self.entity_types.weight, type_ids)], dim=-1)

    def extend_relations(self, vectors: Tensor, ids: Tensor) -> Tensor:
        if self.types is None:
            return vectors
        type_ids = torch.from_numpy(self.types.by_directed_relation).view(-1, 2)[ids].flip(1)
        explicit = gather_rows(self.answer_types.weight, type_ids)
        return torch.cat([vectors.unflatten(1, (2, -1)), explicit], dim=2).flatten(1)

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        base_relations, gates = self._split_types(relations)
        queries = self.base.combine(self._split_types(entities)[0], base_relations)
        return torch.cat([queries, gates], dim=-1)

    def score_all(self, queries: Tensor, answers: Tensor) -> Tensor:
        (queries, gates), (answers, types) = map(self._split_types, (queries, answers))
        scores = self.base.score_all(queries, answers)
        return scores + F.logsigmoid(gates @ types.mT) if self.type_dim else scores

    def score_pairs(self, queries: Tensor, answers: Tensor) -> Tensor:
        (queries, gates), (answers, types) = map(self._split_types, (queries, answers))
        scores = self.base.score_pairs(queries, answers)
        return scores + F.logsigmoid((gates * types).sum(-1)) if self.type_dim else scores

    def compute_n3(self, vectors: Tensor) -> Tensor:
        return self.base.compute_n3(self._split_types(vectors)[0])

    def _split_types(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        base, types = vectors.split([self.base.dim, vectors.shape[-1] - self.base.dim], dim=-1)
        return base, types
