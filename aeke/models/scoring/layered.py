"""Scoring functions with layers that all relations share.

Both papers use batch normalisation and dropout, which would make a result depend on how a step is
split among workers. The N3 penalty replaces them.
"""

import torch
from torch import Tensor, nn

from aeke.models.scoring.function import ScoringFunction


class TuckER(ScoringFunction):
    """W ×₁ h ×₂ r ×₃ t (Balažević et al., 2019)."""

    default_dim = 64
    relation_dim = 16

    def __init__(self, relation_count: int, dim: int) -> None:
        super().__init__(relation_count, dim)
        nn.init.normal_(self.relations, std=0.3)
        self.core = nn.Linear(self.relation_dim * dim, dim, bias=False)

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        return self.core((relations[..., None] * entities[..., None, :]).flatten(-2))


class ConvE(ScoringFunction):
    """A convolution over the entity and the relation as one image (Dettmers et al., 2018)."""

    default_dim = 64
    dim_multiple = 8  # the image's width
    channels = 16

    def __init__(self, relation_count: int, dim: int) -> None:
        super().__init__(relation_count, dim)
        self.convolve = nn.Conv2d(1, self.channels, 3, padding=1)
        self.project = nn.Linear(self.channels * 2 * dim, dim)

    def combine(self, entities: Tensor, relations: Tensor) -> Tensor:
        # Their rows are interleaved, so that every kernel window covers both.
        rows = [part.unflatten(-1, (-1, self.dim_multiple)) for part in (entities, relations)]
        images = torch.stack(rows, -2).flatten(-3, -2).flatten(0, -3)[:, None]
        return self.project(self.convolve(images).relu().flatten(1)).view(entities.shape)
