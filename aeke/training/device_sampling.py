"""Helpers of the device samplers. They use only torch, and give the same samples on any device."""

import numpy as np
import torch
from torch import Tensor

from aeke.graph.hashing import mix_hash
from aeke.training.config import Schedule

HASH_MASK = (1 << 32) - 1


def copy_indices(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(array, device=device).long()


def create_key(seed: int, counter: int, device: torch.device) -> Tensor:
    """Return a 32-bit sampling key as a scalar tensor, without a copy from the host."""
    return torch.full((), mix_hash(seed, counter) & HASH_MASK, dtype=torch.int64, device=device)


def hash_integers(values: Tensor, key: Tensor) -> Tensor:
    """Map int64 `values` to pseudo-random 32-bit integers. For each `key` it is a bijection."""
    values = (values + key) & HASH_MASK
    for _ in range(2):  # the multiplier has 27 bits, so the product cannot overflow
        values = (((values >> 16) ^ values) * 0x45D9F3B & HASH_MASK) ^ key
    return (values >> 16) ^ values


class EpochShuffler:
    """Splits `rows` into batches of one size, in a new order for each epoch."""

    def __init__(self, rows: Tensor, schedule: Schedule, seed: int) -> None:
        self._rows, self._seed = rows, seed
        self._shape = schedule.steps_per_epoch, schedule.batch_size
        self._epoch, self._batches = -1, rows

    def get_batch_rows(self, step: int) -> Tensor:
        """Return (batch_size,) rows. An epoch's last batch wraps around to its first rows."""
        step_count, batch_size = self._shape
        epoch, index = divmod(step, step_count)
        if epoch != self._epoch:
            rows, device = self._rows, self._rows.device
            order = hash_integers(rows, create_key(self._seed + 1, epoch, device)).argsort()
            positions = torch.arange(step_count * batch_size, device=device) % len(rows)
            self._epoch, self._batches = epoch, rows[order[positions]].view(self._shape)
        return self._batches[index]
