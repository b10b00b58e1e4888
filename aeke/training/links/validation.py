"""Early stopping, by the MRR of held-out triples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from aeke.models.embedding import Embedding
from aeke.models.scoring.function import ScoringFunction
from aeke.training.links.sampler import TrainingGraph
from aeke.training.table import ShardedTable

MAX_HELD_OUT_FRACTION = 0.05
MIN_HELD_OUT = 100  # with fewer the MRR is too noisy, and every epoch is run
MIN_WEIGHT = 0.5  # a likely error is not learned, and must not count against the model
MAX_CANDIDATES = 1 << 14  # a larger graph's answers are ranked among a sample of its entities
PLATEAU_EPOCHS, MIN_RELATIVE_GAIN = 5, 0.01


@dataclass(frozen=True)
class _VectorSubset:
    ids: np.ndarray  # sorted
    vectors: torch.Tensor  # on the worker's device

    def __getitem__(self, ids: np.ndarray) -> torch.Tensor:
        indices = torch.as_tensor(np.searchsorted(self.ids, ids), device=self.vectors.device)
        return self.vectors.index_select(0, indices)


class ValidationSet:
    def __init__(self, graph: TrainingGraph, max_size: int, seed: int) -> None:
        self.graph = graph.incidence
        rng = np.random.default_rng(seed)
        size, entity_count = len(self.graph.triples), len(self.graph.start) - 1
        rows = rng.choice(size, min(max_size, int(MAX_HELD_OUT_FRACTION * size)), replace=False)
        rows = rows if graph.weights is None else rows[graph.weights[rows] >= MIN_WEIGHT]
        self.rows = np.sort(rows if len(rows) >= min(max_size, MIN_HELD_OUT) else rows[:0])
        candidates = rng.choice(entity_count, min(entity_count, MAX_CANDIDATES), replace=False)
        self.entities = np.union1d(candidates, self.graph.triples[self.rows, ::2])

    def compute_mrr(self, function: ScoringFunction, table: ShardedTable) -> float:
        """Every worker must call it, and all get the same value."""
        vectors = table.fetch_rows(torch.from_numpy(self.entities)).values.detach()
        subset = _VectorSubset(self.entities, vectors)
        embedding = Embedding(function, subset, self.graph, self.entities)
        mrr = np.mean(1 / embedding.compute_ranks(self.graph.triples[self.rows]))
        return float(table.context.all_reduce_max(torch.tensor([mrr], dtype=torch.float32)))


def has_plateaued(history: Sequence[float]) -> bool:
    earlier, recent = history[:-PLATEAU_EPOCHS], history[-PLATEAU_EPOCHS:]
    return bool(earlier) and max(recent) < (1 + MIN_RELATIVE_GAIN) * max(earlier)
