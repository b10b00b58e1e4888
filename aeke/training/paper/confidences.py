"""The confidence of every triple, which weights attention and the margin loss."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aeke.graph.changes import Changes
from aeke.graph.stored import StoredGraph
from aeke.store.cache import create_mapped_array
from aeke.training.checkpoints import State
from aeke.training.distributed import SINGLE_CPU, DistributedContext
from aeke.training.stored_vectors import CONFIDENCES, load_blocks
from aeke.training.table import BlockLayout

CHUNK_SIZE = 1 << 24  # rows in one all-reduce
PREVIOUS_KEY, CURRENT_KEY = "last", "found"  # in the stored blocks


class EpochConfidences:
    """Each epoch uses the confidences that the previous one computed. The first uses 1.

    A worker writes its own anchors' to `current`, where 0 marks a row that has not been seen.
    """

    def __init__(self, previous: Tensor, current: Tensor, context: DistributedContext) -> None:
        self.previous = previous.fill_(1)
        self.current = current.zero_()
        self.context = context

    @classmethod
    def create_mapped(
        cls, row_count: int, directory: Path, context: DistributedContext
    ) -> "EpochConfidences":
        previous, current = (
            torch.from_numpy(create_mapped_array(directory, name, (row_count,), np.float32))
            for name in (PREVIOUS_KEY, CURRENT_KEY)
        )
        return cls(previous, current, context)

    def merge_workers(self) -> None:
        for chunk in self.current.split(CHUNK_SIZE):
            chunk.copy_(self.context.all_reduce_max(chunk))

    def end_epoch(self) -> None:
        self.merge_workers()
        chunks = self.previous.split(CHUNK_SIZE), self.current.split(CHUNK_SIZE)
        for previous, current in zip(*chunks, strict=True):
            previous.copy_(current.where(current > 0, previous))  # a refresh sees only some rows
        self.current.zero_()

    def iterate_blocks(self, context: DistributedContext) -> Iterator[tuple[int, State]]:
        """Yield the blocks that the worker of `context` owns, as views."""
        for block, rows in BlockLayout(len(self.previous)).iterate_owned(context):
            span = slice(rows.start, rows.stop)
            yield block, {PREVIOUS_KEY: self.previous[span], CURRENT_KEY: self.current[span]}


def load_trained_confidences(graph: StoredGraph) -> np.ndarray:
    """Return the confidences of the stored model's last epoch, by row."""
    return load_blocks(graph.manifest, "detector", CONFIDENCES, PREVIOUS_KEY, graph.size)


def iterate_initial_confidences(changes: Changes) -> Iterator[tuple[int, State]]:
    """Yield the blocks of a warm start. An added triple has confidence 1, as in a first epoch."""
    stored = load_trained_confidences(changes.before)
    for block, rows in BlockLayout(changes.graph.size).iterate_owned(SINGLE_CPU):
        previous = torch.ones(len(rows))
        kept_rows = np.arange(rows.start, min(rows.stop, changes.first_added))
        previous[: len(kept_rows)] = torch.from_numpy(stored[changes.get_previous_rows(kept_rows)])
        yield block, {PREVIOUS_KEY: previous, CURRENT_KEY: torch.zeros(len(rows))}
