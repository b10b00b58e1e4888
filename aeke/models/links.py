"""The loss of link prediction, for any scoring function, with or without the paper's views."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.models.aeke import Aeke
from aeke.models.link_batch import LinkBatch, ViewBatch
from aeke.models.operators import gather_rows
from aeke.models.scoring.cpu_kernels import compute_gradients
from aeke.models.scoring.function import ScoringFunction, split_directions
from aeke.models.scoring.shallow import ComplEx, TransE


class LinkModel(nn.Module):
    def __init__(
        self, function: ScoringFunction, relation_weight: float, penalty: float, views: Aeke | None
    ) -> None:
        super().__init__()
        self.function, self.views = function, views
        self.relation_weight, self.penalty = relation_weight, penalty

    def forward(
        self,
        entities: Tensor,
        relations: Tensor,
        batch: LinkBatch,
        views: ViewBatch | None = None,
        use_cpu_kernels: bool = False,
    ) -> Tensor:
        """Return a scalar with the gradients of the loss.

        Args:
            entities, relations: the vectors of `batch.entities` and `batch.relations`.
            use_cpu_kernels: skip autograd for ComplEx and TransE. The scalar's value is then not
                the loss. The batch must have distinct ids and sampled negatives.
        """
        if use_cpu_kernels and type(self.function) in (ComplEx, TransE):
            settings = type(self.function) is TransE, self.relation_weight, self.penalty
            gradients = compute_gradients(entities, relations, batch, *settings)
            loss = _PrecomputedGradients.apply(entities, relations, gradients)
        else:
            loss = self.compute_loss(entities, relations, batch)
        if self.views and views:
            view_entities = gather_rows(entities, views.entity_indices)
            loss = loss + self.views(view_entities, views.batch, views.members)[0]
        return loss

    def compute_loss(self, entities: Tensor, relations: Tensor, batch: LinkBatch) -> Tensor:
        """Sum over the triples: a softmax loss for each end, one for the relation, and N3."""
        function, weights = self.function, batch.weights
        entities = function.extend_entities(entities, batch.entities)
        relations = function.extend_relations(relations, batch.relations)
        directed_vectors = split_directions(relations)
        directed_indices = torch.stack([2 * batch.relation_indices, 2 * batch.relation_indices + 1])
        ends = gather_rows(entities, batch.ends)
        queries = function.combine(ends, gather_rows(directed_vectors, directed_indices))
        if batch.negatives is None:
            logits = function.score_all(queries, entities)
            targets = batch.ends.flip(0)
        else:
            candidates = ends.flip(0), gather_rows(entities, batch.negatives)
            logits = torch.cat([function.score_all(queries, c) for c in candidates], dim=-1)
            targets = torch.arange(ends.shape[2], device=ends.device).expand_as(batch.ends)
        loss = _sum_cross_entropy(logits + batch.corrections[:, batch.segments], targets, weights)
        if self.relation_weight:
            heads, tails = ends.flatten(1, 2)
            relation_logits = function.score_relations(heads, tails, relations)
            if relation_logits is not None:
                relation_loss = _sum_cross_entropy(relation_logits, batch.relation_indices, weights)
                loss = loss + 2 * self.relation_weight * relation_loss
        if self.penalty:  # per use of a vector: each end is in one query and answers another
            relation_n3 = gather_rows(function.compute_n3(directed_vectors), directed_indices)
            n3 = 2 * function.compute_n3(ends) + relation_n3
            loss = loss + self.penalty * (n3 * weights).sum()
        return loss


def _sum_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    losses = F.cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), reduction="none")
    return (losses.view(targets.shape) * weights).sum()


class _PrecomputedGradients(torch.autograd.Function):
    """A loss of value 0 with given gradients for two inputs."""

    @staticmethod
    def forward(ctx: Any, entities: Tensor, _: Tensor, gradients: tuple[Tensor, Tensor]) -> Tensor:
        ctx.gradients = gradients
        return entities.new_zeros(())

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None  # autograd copies a shared gradient
        return *(gradient if scale == 1 else gradient.mul_(scale) for gradient in gradients), None
