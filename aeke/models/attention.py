"""The global view of a triple: two attention layers over its neighbours (Eq. 4-6 and 11)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.graph.relation_groups import MASKED_LOGIT
from aeke.models.operators import gather_rows, sum_weighted_rows

NEGATIVE_SLOPE = 0.2  # of the leaky ReLU, as in graph attention networks


class AttentionLayer(nn.Module):
    def __init__(self, size: int, uniform: bool = False) -> None:
        super().__init__()
        self.project = nn.Linear(size, size, bias=False)  # W
        # f_att as two halves: one for the target triple, and one for its neighbour.
        self.attend = None if uniform else nn.Linear(size, 2, bias=False)

    def forward(self, nodes: Tensor, neighbours: Tensor, log_confidence: Tensor) -> Tensor:
        """Aggregate the neighbours of the first `targets` nodes. Returns (targets, size).

        Args:
            nodes: (nodes, size)
            neighbours: (targets, fanout) indices into `nodes`, or -1.
            log_confidence: (nodes,), added to each neighbour's attention logit.
        """
        is_present, indices = neighbours >= 0, neighbours.clamp(min=0)
        logits = torch.zeros_like(indices, dtype=torch.float32)
        if self.attend is not None:
            as_target, as_source = (nodes @ (self.attend.weight @ self.project.weight).T).unbind(1)
            logits = as_target[: len(indices), None] + gather_rows(as_source, indices)
            logits = F.leaky_relu(logits, NEGATIVE_SLOPE) + gather_rows(log_confidence, indices)
        weights = logits.masked_fill(~is_present, MASKED_LOGIT).softmax(1) * is_present
        # W is linear, so it is applied once to the sum and not to each neighbour.
        return self.project(sum_weighted_rows(nodes, indices, weights)).sigmoid()


class AttentionNetwork(nn.Module):
    def __init__(self, size: int, uniform: bool) -> None:
        super().__init__()
        self.outer, self.inner = AttentionLayer(size, uniform), AttentionLayer(size, uniform)

    def forward(
        self, nodes: Tensor, first: Tensor, second: Tensor, log_confidence: Tensor
    ) -> Tensor:
        """Return the anchors' global views, (anchors, size). The hops are as in Neighbourhood."""
        return self.inner(self.outer(nodes, second, log_confidence), first, log_confidence)
