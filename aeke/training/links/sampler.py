"""Sampling on the host. A step's groups and negatives are seeded by (seed, step), never by rank."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from aeke.graph.hashing import mix_hash
from aeke.graph.incidence import Incidence
from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.graph.pair_table import find_unique_ids
from aeke.graph.relation_groups import (
    MASKED_LOGIT,
    RelationIndex,
    build_relation_index,
    compute_logit_corrections,
    sample_group_rows,
    sample_negatives,
)
from aeke.models.aeke import Aeke
from aeke.models.batch import Collator
from aeke.models.link_batch import LinkBatch, ViewBatch
from aeke.training.config import Schedule
from aeke.training.distributed import DistributedContext

RELATION_SAMPLE_SIZE = 256  # negatives of relation prediction, beside the step's own relations


class TrainingGraph(NamedTuple):
    incidence: Incidence
    relation_index: RelationIndex
    weights: np.ndarray | None = None  # of each row's loss; None for 1
    rows: np.ndarray | None = None  # the rows to train on; None for all


class ViewSource(NamedTuple):
    """The paper's model, for its contrastive losses, and the collator of its batches."""

    model: Aeke
    collate: Collator


@dataclass
class HostSampler:
    graph: TrainingGraph
    views: ViewSource | None
    schedule: Schedule
    negative_count: int
    corrects_sampling: bool
    seed: int
    context: DistributedContext
    _held_out_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def __post_init__(self) -> None:
        self._index = self.graph.relation_index
        rows = self.graph.rows
        self._relation_count = len(self._index.start) - 1
        if rows is not None:
            index = build_relation_index(self.graph.incidence.triples[rows], self._relation_count)
            self._index = index._replace(rows=rows[index.rows])

    def set_held_out_rows(self, rows: np.ndarray) -> None:
        """Give `rows`, and no others, a weight of 0."""
        self._held_out_rows = rows

    def sample_batch(self, step: int) -> tuple[LinkBatch, ViewBatch | None]:
        """Return this worker's groups of a step, which may be none."""
        graph, schedule, context = self.graph.incidence, self.schedule, self.context
        epoch, epoch_step = divmod(step, schedule.steps_per_epoch)
        count = schedule.micro_batches
        key = mix_hash(self.seed, epoch) >> 1
        groups = np.arange(epoch_step * count, (epoch_step + 1) * count)
        size = schedule.micro_batch
        rows = sample_group_rows(self._index, groups, schedule.steps_per_epoch * count, size, key)
        rng = np.random.default_rng([self.seed, step])
        negatives = sample_negatives(graph, self.negative_count, rng)
        sample_size = min(self._relation_count, RELATION_SAMPLE_SIZE)
        relations = rng.choice(self._relation_count, sample_size, replace=False)
        relations = np.union1d(relations, graph.triples[rows, 1])

        rows, groups = (array[context.rank :: context.world_size] for array in (rows, groups))
        triples = graph.triples[rows].astype(np.int64)
        head, relation, tail = np.moveaxis(triples, 2, 0)
        weights = np.float32(1) if self.graph.weights is None else self.graph.weights[rows]
        weights = weights * ~np.isin(rows, self._held_out_rows)
        view_batch, view_entities = None, np.empty(0, np.int64)
        if self.views:
            keys = np.repeat([mix_hash(key, group) for group in groups.tolist()], size)
            anchors = triples.reshape(-1, 3)
            fanout = self.views.model.config.fanout
            sample = sample_neighbourhood(graph, anchors, rows.ravel(), keys, fanout)
            view_batch = self.views.collate(sample)
            view_entities = view_batch.entities.numpy()
        ends = np.stack([head, tail]).ravel()
        entities, (ends, negative_indices, view_indices) = find_unique_ids(
            ends, negatives, view_entities
        )
        corrections, segments = compute_logit_corrections(
            graph, self.graph.relation_index, triples, negatives
        )
        if not self.corrects_sampling:
            corrections[corrections > MASKED_LOGIT] = 0
        indices = ends.reshape(2, *rows.shape), relations.searchsorted(relation)
        arrays = entities, relations, *indices, weights, negative_indices, corrections, segments
        batch = LinkBatch._make(map(torch.from_numpy, arrays))
        if view_batch is None:
            return batch, None
        members = np.where(weights > 0, np.arange(rows.size).reshape(rows.shape), -1)
        return batch, ViewBatch(view_batch, *map(torch.from_numpy, (view_indices, members)))
