"""The input of the paper's model: sampled triples as tensors, indexed within the batch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from aeke.graph.hashing import permute_index
from aeke.graph.neighbourhoods import Neighbourhood
from aeke.graph.pair_table import find_unique_ids, find_unique_pairs
from aeke.graph.stored import Sets
from aeke.models.attributes import Bags

MIN_CONFIDENCE = 1e-6  # keeps the logarithm finite


class Batch(NamedTuple):
    """`nodes` and `replacements` index the concatenation of `entities` and `relations`."""

    entities: Tensor  # (entities,): ids, whose embeddings are passed with the batch
    relations: Tensor  # (relations,): ids
    nodes: Tensor  # (3, nodes): as in Neighbourhood, the anchors first
    first: Tensor
    second: Tensor
    confidence: Tensor  # (nodes,): the stored confidence
    replacements: Tensor  # (anchors, draws): draw d replaces column d % 3; -1 for no negative
    bags: Bags | None


def move_to_device(batch: Any, device: torch.device) -> Any:
    """Copy the tensors of a named tuple to `device`. It may hold None and other named tuples."""
    if isinstance(batch, tuple):
        return type(batch)(*(move_to_device(field, device) for field in batch))
    return None if batch is None else batch.to(device)


@dataclass(frozen=True)
class Collator:
    confidence: np.ndarray  # one value per row of the graph
    attributes: Sets | None
    max_attributes: int

    def __call__(self, sample: Neighbourhood, negatives: np.ndarray | None = None) -> Batch:
        """Build a batch with distinct ids. `negatives` is (anchors, draws), as in StoredGraph."""
        if negatives is None:
            negatives = np.empty((len(sample.first), 0), np.int64)
        head, relation, tail = sample.triples.T
        is_relation_draw = np.arange(negatives.shape[1]) % 3 == 1
        entity_mask = (negatives >= 0) & ~is_relation_draw
        relation_mask = (negatives >= 0) & is_relation_draw
        entities, entity_indices = find_unique_ids(head, tail, negatives[entity_mask])
        relations, relation_indices = find_unique_ids(relation, negatives[relation_mask])
        offset = len(entities)
        nodes = np.stack([entity_indices[0], offset + relation_indices[0], entity_indices[1]])
        replacements = np.full(negatives.shape, -1)
        replacements[entity_mask] = entity_indices[2]
        replacements[relation_mask] = offset + relation_indices[1]
        confidence = np.maximum(self.confidence[sample.rows], MIN_CONFIDENCE, dtype=np.float32)
        arrays = entities, relations, nodes, sample.first, sample.second, confidence, replacements
        bags = self._build_bags(head, relation_indices[0], tail)
        return Batch._make([*map(torch.from_numpy, arrays), bags])

    def _build_bags(self, head: np.ndarray, relation: np.ndarray, tail: np.ndarray) -> Bags | None:
        if self.attributes is None:
            return None
        entity = np.concatenate([head, tail])
        relation = np.tile(relation, 2)
        first, ends = find_unique_pairs(entity, relation)
        offsets, item_bags, attribute = list_attributes(
            self.attributes, entity[first], self.max_attributes
        )
        relation = relation[first][item_bags]
        first, item_pairs = find_unique_pairs(relation, attribute)
        pairs = relation[first], attribute[first]
        arrays = ends.reshape(2, -1), offsets, item_bags, item_pairs, *pairs
        return Bags(*map(torch.from_numpy, arrays))


@numba.njit(cache=True, nogil=True)
def list_attributes(
    sets: Sets, entities: np.ndarray, max_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each entity's offset, and each item's entity index and attribute embedding row.

    An entity has from 1 to `max_count` items: a fixed sample if it has more, row 0 if it has none.
    """
    offsets = np.zeros(len(entities) + 1, np.int64)
    for i, entity in enumerate(entities):
        size = sets.start[entity + 1] - sets.start[entity]
        offsets[i + 1] = offsets[i] + max(1, min(max_count, size))
    owners = np.empty(offsets[-1], np.int64)
    rows = np.zeros(offsets[-1], np.int64)
    for i, entity in enumerate(entities):
        start, size = sets.start[entity], sets.start[entity + 1] - sets.start[entity]
        for j in range(offsets[i + 1] - offsets[i]):
            owners[offsets[i] + j] = i
            if size:
                member = j if size <= max_count else permute_index(j, size, entity)
                rows[offsets[i] + j] = sets.member[start + member] + 1
    return offsets[:-1], owners, rows
