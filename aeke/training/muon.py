"""Muon (Jordan et al., 2024) for stacks of matrices. torch's takes only single ones."""

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.95, 4
COEFFICIENTS = 3.4445, -4.775, 2.0315  # of the quintic Newton-Schulz iteration


class BatchedMuon(torch.optim.Optimizer):
    """Step along the orthogonalized Nesterov momentum of each (n, rows, columns) parameter.

    The detector's features are strongly correlated. In the same few hundred steps, this learns
    their differences, which Adam does not. A parameter group has `lr`, which may be a tensor,
    and `weight_decay`.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                state = self.state[parameter]
                if not state:
                    state["momentum"] = torch.zeros_like(parameter)
                momentum = state["momentum"].lerp_(parameter.grad, 1 - MOMENTUM)
                update = orthogonalize(parameter.grad.lerp(momentum, MOMENTUM))
                parameter.sub_(group["lr"] * update.add_(parameter, alpha=group["weight_decay"]))


def orthogonalize(matrices: Tensor) -> Tensor:
    """Return (n, rows, columns) `matrices` with their singular values moved towards 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalize(matrices.mT).mT
    result = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    linear, cubic, quintic = COEFFICIENTS
    for _ in range(ITERATIONS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result
