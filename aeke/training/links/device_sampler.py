"""Sampling on the device, with static shapes and no host synchronisation.

A query is scored against all entities if the logits fit. Otherwise its candidates are the answers
of a large group of random triples, and as many uniform negatives.
"""

import math

import numpy as np
import torch
from torch import Tensor

from aeke.graph.relation_groups import MASKED_LOGIT
from aeke.models.link_batch import LinkBatch
from aeke.training.device_sampling import copy_indices, hash_integers
from aeke.training.links.sampler import TrainingGraph

MAX_LOGITS = 1 << 26  # triples in a step times candidates, for entities and for relations
MAX_GROUP_SIZE, NEGATIVE_COUNT = 1024, 1024
ALIGNMENT = 64  # a matrix product in bfloat16 is several times slower with an odd size
BYTES_PER_TRIPLE = 96  # the sampler's arrays and an epoch's order


class DeviceSampler:
    def __init__(self, graph: TrainingGraph, batch_size: int, device: torch.device) -> None:
        self._triples = copy_indices(graph.incidence.triples, device)
        self._all_weights = torch.ones(len(self._triples), device=device)
        if graph.weights is not None:
            self._all_weights = torch.tensor(graph.weights, dtype=torch.float32, device=device)
        self._weights = self._all_weights.clone()
        self._device = device
        self._relations = self._arange(len(graph.relation_index.start) - 1)
        self._entity_count = count = len(graph.incidence.start) - 1
        self._group_size = math.gcd(batch_size, MAX_GROUP_SIZE)
        self.scores_all_entities = batch_size * count <= MAX_LOGITS
        # (2, entities): how often each is a tail, and a head, in one group and the negatives.
        counts = torch.stack([self._triples[:, i].bincount(minlength=count) for i in (2, 0)])
        counts = counts * (self._group_size / len(self._triples)) + NEGATIVE_COUNT / count
        self._corrections = -counts.log()

    def set_held_out_rows(self, rows: np.ndarray) -> None:
        """Give `rows`, and no others, a weight of 0."""
        self._weights.copy_(self._all_weights).index_fill_(0, copy_indices(rows, self._device), 0)

    def sample_batch(self, rows: Tensor, key: Tensor) -> LinkBatch:
        """Return the batch for `rows`, of shape (batch_size,). Its entity ids may repeat."""
        rows = rows.view(-1, self._group_size)
        count = self._entity_count
        head, relation, tail = self._triples[rows].unbind(2)
        ends, weights = torch.stack([head, tail]), self._weights[rows]
        if self.scores_all_entities:
            padded = self._arange(math.ceil(count / ALIGNMENT) * ALIGNMENT)
            corrections = ((padded >= count) * MASKED_LOGIT).expand(2, 1, -1)
            entities = padded % count
            negative_indices = None
            segments = rows.new_zeros(1, 1)
        else:
            negatives = hash_integers(self._arange(NEGATIVE_COUNT), key) % count
            candidates = torch.cat([ends.flip(0), negatives.expand(2, len(rows), -1)], dim=2)
            corrections = self._corrections.gather(1, candidates.flatten(1)).view_as(candidates)
            entities = torch.cat([ends.flatten(), negatives])
            negative_indices = ends.numel() + self._arange(NEGATIVE_COUNT)
            ends = self._arange(ends.numel()).view_as(ends)
            segments = self._arange(len(rows))[:, None]
        triples = ends, relation, weights
        return LinkBatch(
            entities, self._relations, *triples, negative_indices, corrections, segments
        )

    def _arange(self, count: int) -> Tensor:
        return torch.arange(count, device=self._device)
