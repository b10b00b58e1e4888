"""Sampling on the host. A micro-batch is seeded by (seed, epoch, index), and never by rank."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aeke.graph.anchors import sample_anchor_rows
from aeke.graph.hashing import mix_hash, permute_index
from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.graph.stored import StoredGraph
from aeke.models.batch import Batch, Collator
from aeke.models.config import Fanout
from aeke.training.config import Schedule
from aeke.training.distributed import DistributedContext


class LocalBatch(NamedTuple):
    """One worker's micro-batches of a step, concatenated. It may be empty."""

    rows: np.ndarray  # of the anchors
    batch: Batch
    members: Tensor  # (micro-batches, max size): indices of each one's anchors, or -1


@dataclass(frozen=True)
class HostSampler:
    graph: StoredGraph
    collate: Collator
    schedule: Schedule
    group_size: int  # anchors around one entity
    fanout: Fanout
    seed: int
    context: DistributedContext
    rows: np.ndarray | None = None  # the rows to train on, sorted by head; None for all

    def sample_batch(self, step: int) -> LocalBatch:
        graph, schedule, context = self.graph.incidence, self.schedule, self.context
        epoch, epoch_step = divmod(step, schedule.steps_per_epoch)
        key = mix_hash(self.seed, epoch) >> 1
        count = schedule.micro_batches
        first = epoch_step * count
        indices = range(first + context.rank, first + count, context.world_size)
        parts = [self._sample_anchors(i, schedule.steps_per_epoch * count, key) for i in indices]
        sizes = np.array([len(part) for part in parts], np.int64)
        rows = np.concatenate([np.empty(0, np.int64), *parts])
        keys = np.repeat([mix_hash(key, index) for index in indices], sizes)
        sample = sample_neighbourhood(graph, graph.triples[rows], rows, keys, self.fanout)
        is_member = np.arange(sizes.max(initial=0)) < sizes[:, None]
        members = np.full(is_member.shape, -1)
        members[is_member] = np.arange(len(rows))
        batch = self.collate(sample, self.graph.negatives[rows])
        return LocalBatch(rows, batch, torch.from_numpy(members))

    def _sample_anchors(self, index: int, count: int, key: int) -> np.ndarray:
        """Return the rows of micro-batch `index`, of the epoch's `count`."""
        size, rows = self.group_size, self.rows
        if rows is None:
            return sample_anchor_rows(self.graph.incidence, size, index, count, key)
        group_count = -(-len(rows) // size)
        groups = [permute_index(i, group_count, key) for i in range(index, group_count, count)]
        positions = (size * np.array(groups, int)[:, None] + np.arange(size)).ravel()
        return rows[positions[positions < len(rows)]]
