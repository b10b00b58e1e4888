"""The entity table, sharded by rows among the workers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from aeke.graph.hashing import mix_hash
from aeke.graph.pair_table import find_unique_pairs
from aeke.training.adagrad import AdagradTable
from aeke.training.checkpoints import State
from aeke.training.distributed import DistributedContext

INITIAL_NORM = 0.1  # small, so that the first updates outweigh the random initialisation


@dataclass(frozen=True)
class BlockLayout:
    """Blocks of rows, of a size that depends only on `row_count`. Rank b % world size owns b."""

    row_count: int

    @property
    def block_size(self) -> int:
        """Small enough to balance the shards, and to keep each block's file small."""
        return min(max(math.ceil(self.row_count / 32), 1024), 1 << 18)

    def iterate_owned(self, context: DistributedContext) -> Iterator[tuple[int, range]]:
        """Yield the index and the rows of each of this worker's blocks."""
        size = self.block_size
        for block in range(context.rank, math.ceil(self.row_count / size), context.world_size):
            yield block, range(block * size, min((block + 1) * size, self.row_count))


@dataclass(frozen=True)
class FetchedRows:
    """Copies of rows for one step, and the routing that returns their gradients to the owners."""

    values: Tensor  # (ids, dim), in the order of the ids
    order: Tensor  # sorts the ids by owner
    request_counts: list[int]  # of rows requested from each worker
    response_counts: list[int]  # of rows sent to each worker
    local_indices: Tensor  # of the rows sent, in this shard


class ShardedTable(AdagradTable):
    """This worker's shard, with row-wise Adagrad. In a single process, a row's index is its id."""

    def __init__(
        self,
        row_count: int,
        dim: int,
        learning_rate: float,
        context: DistributedContext,
        clips_norm: bool = False,
    ) -> None:
        self.layout = BlockLayout(row_count)
        self.context = context
        local_count = sum(len(rows) for _, rows in self.layout.iterate_owned(context))
        device = context.device if context.fits_on_gpu(4 * local_count * (dim + 1)) else "cpu"
        weights = torch.empty(local_count, dim, device=device)
        super().__init__(weights, learning_rate, row_wise=True, clips_norm=clips_norm)

    def iterate_blocks(self) -> Iterator[tuple[int, State]]:
        """Yield each owned block's index and state, as views that can be saved or overwritten."""
        size = self.layout.block_size
        for position, (block, rows) in enumerate(self.layout.iterate_owned(self.context)):
            span = slice(position * size, position * size + len(rows))
            yield block, {"weights": self.weights[span], "squares": self.squares[span, 0]}

    def initialise_weights(self, seed: int) -> None:
        for block, state in self.iterate_blocks():
            generator = torch.Generator().manual_seed(mix_hash(seed, block))
            values = torch.randn(state["weights"].shape, generator=generator)
            # In place: the allocator would keep the memory of any temporaries.
            values.div_(values.norm(dim=1, keepdim=True)).mul_(INITIAL_NORM)
            state["weights"].copy_(values)

    def fetch_rows(self, ids: Tensor) -> FetchedRows:
        """Get the rows of distinct `ids` from their owners. Every worker must call it."""
        context, size, world_size = self.context, self.layout.block_size, self.context.world_size
        block = ids // size
        owner, order = (block % world_size).sort(stable=True)
        counts = owner.bincount(minlength=world_size)
        ones = [1] * world_size
        requests, responses = counts.tolist(), context.all_to_all(counts, ones, ones).tolist()
        indices = (block // world_size * size + ids % size)[order]
        indices = context.all_to_all(indices, requests, responses).to(self.weights.device)
        values = context.all_to_all(self.weights.index_select(0, indices), responses, requests)
        order = order.to(context.device)
        if world_size > 1:
            values = torch.empty_like(values).index_copy_(0, order, values)
        return FetchedRows(values.requires_grad_(), order, requests, responses, indices)

    def reduce_gradients(self, fetched: FetchedRows) -> tuple[Tensor, Tensor]:
        """Return this shard's used indices and their gradients: the workers' mean, as in DDP."""
        indices, gradients, context = fetched.local_indices, fetched.values.grad, self.context
        assert gradients is not None
        if context.world_size == 1:
            return indices, gradients.to(indices.device)
        counts = fetched.request_counts, fetched.response_counts
        gradients = context.all_to_all(gradients.index_select(0, fetched.order), *counts)
        keys = indices.cpu().numpy()
        first, inverse = (
            torch.from_numpy(array).to(indices.device) for array in find_unique_pairs(keys, keys)
        )
        sums = self.weights.new_zeros(len(first), gradients.shape[1])
        sums.index_add_(0, inverse, gradients.to(indices.device), alpha=1 / context.world_size)
        return indices[first], sums
