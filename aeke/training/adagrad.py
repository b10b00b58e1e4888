"""Adagrad over the rows of a table. A step costs only the rows that it updates."""

import numba
import numpy as np
import torch
from torch import Tensor

EPSILON = 1e-6  # keeps a gradient of rounding error from becoming a full step


class AdagradTable:
    """Updates `weights`, a (rows, dim) tensor, in place.

    Args:
        row_wise: keep one accumulator per row, of the mean squared gradient, which halves the
            memory. Otherwise each weight has its own.
        clips_norm: project each updated row onto the unit ball.
    """

    def __init__(
        self, weights: Tensor, learning_rate: float, row_wise: bool, clips_norm: bool = False
    ) -> None:
        self.weights, self.learning_rate, self.clips_norm = weights, learning_rate, clips_norm
        self.squares = weights.new_zeros(len(weights), 1 if row_wise else weights.shape[1])

    def update_rows(
        self, indices: Tensor, gradients: Tensor, rate_scale: Tensor | float = 1.0
    ) -> None:
        """Take a step at `rate_scale` times the learning rate. `indices` must be distinct.

        A step in a CUDA graph passes `rate_scale` as a scalar tensor.
        """
        if self.weights.is_cpu and not self.clips_norm and not isinstance(rate_scale, Tensor):
            arrays = self.weights.numpy(), self.squares.numpy(), indices.numpy(), gradients.numpy()
            _update_rows_in_place(*arrays, rate_scale * self.learning_rate)
        else:
            self._update_rows(indices, gradients, rate_scale)

    def update_repeated_rows(
        self, indices: Tensor, gradients: Tensor, rate_scale: Tensor | float = 1.0
    ) -> None:
        """Like `update_rows`, for `indices` that may repeat, with static shapes.

        Each occurrence of an index gets the sum of its gradients, so all write the same row.
        """
        first = torch.searchsorted(indices.sort().values, indices)
        sums = torch.zeros_like(gradients).index_add_(0, first, gradients)
        self._update_rows(indices, sums.index_select(0, first), rate_scale)

    def update_all_rows(self, gradients: Tensor, rate_scale: Tensor | float = 1.0) -> None:
        """Like `update_rows`, for `gradients` of the shape of `weights`. It copies no rows."""
        self._apply_gradients(self.weights, self.squares, gradients, rate_scale)

    def _update_rows(self, indices: Tensor, gradients: Tensor, rate_scale: Tensor | float) -> None:
        rows, squares = self.weights.index_select(0, indices), self.squares.index_select(0, indices)
        self._apply_gradients(rows, squares, gradients, rate_scale)
        self.weights.index_copy_(0, indices, rows)
        self.squares.index_copy_(0, indices, squares)

    def _apply_gradients(
        self, rows: Tensor, squares: Tensor, gradients: Tensor, rate_scale: Tensor | float
    ) -> None:
        """Update `rows` and their accumulators `squares` in place."""
        if squares.shape[1] == 1:
            norms = gradients.norm(dim=1, keepdim=True)
            squares.addcmul_(norms, norms, value=1 / gradients.shape[1])
        else:
            squares.addcmul_(gradients, gradients)
        rates = (squares.sqrt() + EPSILON).reciprocal_() * (-self.learning_rate * rate_scale)
        rows.addcmul_(gradients, rates)
        if self.clips_norm:
            rows.div_(rows.norm(dim=1, keepdim=True).clamp_(min=1))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _update_rows_in_place(
    weights: np.ndarray,
    squares: np.ndarray,
    indices: np.ndarray,
    gradients: np.ndarray,
    learning_rate: float,
) -> None:
    """The same step in one pass over each row, since it is a large part of a step on a CPU."""
    rate, epsilon = np.float32(learning_rate), np.float32(EPSILON)
    for i, index in enumerate(indices):
        row, accumulator, gradient = weights[index], squares[index], gradients[i]
        if len(accumulator) == 1:
            total = np.float32(0)
            for k in range(len(row)):
                total += gradient[k] * gradient[k]
            accumulator[0] += total / len(row)
            scale = rate / (np.sqrt(accumulator[0]) + epsilon)
            for k in range(len(row)):
                row[k] -= scale * gradient[k]
        else:
            for k in range(len(row)):
                accumulator[k] += gradient[k] * gradient[k]
                row[k] -= rate * gradient[k] / (np.sqrt(accumulator[k]) + epsilon)
