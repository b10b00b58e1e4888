"""AEKE's losses, each summed over the triples of a batch."""

import torch
from torch import Tensor
from torch.nn import functional as F

from aeke.graph.relation_groups import MASKED_LOGIT
from aeke.models.operators import gather_rows


def compute_margin_loss(
    positive: Tensor, negative: Tensor, mask: Tensor, confidence: Tensor, margin: float
) -> Tensor:
    """Eq. 1, with the confidence detached and outside the hinge.

    As printed, the confidence scales the positive's energy, and the model minimises the loss by
    lowering every confidence.

    Args:
        positive, confidence: (triples,)
        negative, mask: (triples, negatives)
    """
    hinge = F.relu(margin + positive[:, None] - negative) * mask
    return (confidence.detach() * hinge.sum(1)).sum()


def compute_contrastive_loss(a: Tensor, b: Tensor, members: Tensor, temperature: float) -> Tensor:
    """Eq. 12 and 13: each triple's two views against the other triples of its micro-batch.

    Args:
        a, b: (triples, size) unit vectors.
        members: (micro-batches, max size) indices into them, or -1.
    """
    is_present, indices = members >= 0, members.clamp(min=0)
    a, b = gather_rows(a, indices) / temperature, gather_rows(b, indices)
    is_self = torch.eye(members.shape[1], dtype=torch.bool, device=a.device)
    logits = (a @ b.mT).float().masked_fill(~is_present[:, None, :] | is_self, MASKED_LOGIT)
    has_negatives = is_present & (is_present.sum(1, keepdim=True) > 1)
    return ((logits.logsumexp(2) - (a * b).sum(2)) * has_negatives).sum()
