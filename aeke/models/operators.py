"""Tensor operators that the models share."""

import torch
from torch import Tensor
from torch.nn import functional as F


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return values[indices] in float32, with a backward pass that is deterministic on a CPU.

    In bfloat16, the gradients of a frequent index would be lost to rounding as they are summed.
    """
    return values.float().index_select(0, indices.flatten()).unflatten(0, indices.shape)


def supports_embedding_bag(values: Tensor) -> bool:
    """On CUDA its backward pass fails in bfloat16, or in a CUDA graph, in some torch builds."""
    return values.is_cpu


def sum_weighted_rows(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Return (bags, size), from values: (rows, size) and indices, weights: (bags, bag size)."""
    if supports_embedding_bag(values):
        return F.embedding_bag(indices, values.float(), per_sample_weights=weights, mode="sum")
    return torch.sum(gather_rows(values, indices) * weights[..., None], dim=1)
