"""Sampling on the device, with static shapes and no host synchronisation.

A neighbourhood is a full tree: no node is shared, and an absent neighbour is masked.
"""

import numpy as np
import torch
from torch import Tensor

from aeke.graph.stored import StoredGraph
from aeke.models.attributes import Bags
from aeke.models.batch import MIN_CONFIDENCE, Batch, list_attributes
from aeke.models.config import Fanout
from aeke.training.device_sampling import copy_indices, hash_integers

BYTES_PER_TRIPLE = 128  # the sampler's arrays, the negatives and an epoch's order


class DeviceSampler:
    """Holds the graph on the device of `confidence`, which has one value per row.

    With `max_attributes` of None, the batches have no attribute bags.
    """

    def __init__(self, graph: StoredGraph, confidence: Tensor, max_attributes: int | None) -> None:
        self.confidence = confidence
        self.device = confidence.device
        self.relation_count = graph.relations
        arrays = graph.incidence.triples, graph.incidence.start, graph.incidence.row
        self.triples, self.starts, self.entry_rows = (copy_indices(a, self.device) for a in arrays)
        self.bag_size = 0
        if max_attributes:
            entities = np.arange(graph.entities)
            offsets, _, rows = list_attributes(graph.attributes, entities, max_attributes)
            counts = np.diff(offsets, append=len(rows))
            self.bag_size, self.attribute_row_count = int(counts.max()), int(rows.max()) + 1
            self.attribute_offsets, self.attribute_counts, self.attribute_rows = (
                copy_indices(array, self.device) for array in (offsets, counts, rows)
            )

    def sample_batch(
        self, anchors: Tensor, masked_rows: Tensor, negatives: Tensor, fanout: Fanout, key: Tensor
    ) -> Batch:
        """Return a batch whose entity ids may repeat.

        Args:
            anchors: (anchors, 3) triples, in the graph or not.
            masked_rows: (anchors,) the row that is no neighbour of each: its own, or -1.
            negatives: (anchors, draws), as in StoredGraph.
            key: a scalar. The sample at an entity depends only on it.
        """
        triples, rows, hops = anchors, masked_rows, []
        for hop_fanout in fanout:
            neighbours, is_present = self._sample_neighbours(triples, rows, hop_fanout, key)
            indices = len(rows) + self._arange(neighbours.numel()).view_as(neighbours)
            hops.append(indices.masked_fill(~is_present, -1))
            rows = torch.cat([rows, neighbours.flatten()])
            triples = torch.cat([triples, self.triples[neighbours.flatten()]])
        head, relation, tail = triples.unbind(1)
        count = len(triples)

        is_relation_draw = self._arange(negatives.shape[1]) % 3 == 1
        is_absent = negatives < 0
        # A draw that replaces no entity fetches the anchor's head, which then has no gradient.
        drawn_entities = anchors[:, :1].where(is_relation_draw | is_absent, negatives)
        entities = torch.cat([head, tail, drawn_entities.flatten()])
        draw_indices = 2 * count + self._arange(negatives.numel()).view_as(negatives)
        replacements = (len(entities) + negatives).where(is_relation_draw, draw_indices)
        indices = self._arange(count)
        return Batch(
            entities,
            self._arange(self.relation_count),
            torch.stack([indices, len(entities) + relation, count + indices]),
            hops[0],
            hops[1],
            self.confidence[rows].clamp(min=MIN_CONFIDENCE),
            replacements.masked_fill(is_absent, -1),
            self._build_bags(entities[: 2 * count], relation.repeat(2)) if self.bag_size else None,
        )

    def _sample_neighbours(
        self, triples: Tensor, masked_rows: Tensor, fanout: int, key: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return (triples, fanout) rows, half at each end, and a mask of those that exist.

        The draws are evenly spaced among an entity's entries from a random offset, so they are
        distinct. One spare draw replaces the masked row.
        """
        entities, count = triples[:, ::2, None], fanout // 2
        starts = self.starts[entities]
        degrees = self.starts[entities + 1] - starts
        draws = self._arange(count + 1)
        spacing = (draws * degrees // (count + 1)).where(degrees > count, draws)
        entries = starts + (hash_integers(entities, key) + spacing) % degrees.clamp(min=1)
        rows = self.entry_rows[entries.clamp(max=len(self.entry_rows) - 1)]
        is_valid = (draws < degrees) & (rows != masked_rows[:, None, None])
        rows = rows[..., :count].where(is_valid[..., :count], rows[..., count:])
        return rows.flatten(1), (is_valid[..., :count] | is_valid[..., count:]).flatten(1)

    def _build_bags(self, entities: Tensor, relations: Tensor) -> Bags:
        size, radix = self.bag_size, self.attribute_row_count
        bags, positions = self._arange(len(entities)), self._arange(size)
        counts = self.attribute_counts[entities, None]
        items = self.attribute_offsets[entities, None] + positions % counts
        attributes = self.attribute_rows[items]
        keys = (relations[:, None] * radix + attributes).flatten()
        if self.relation_count * radix < len(keys):  # fewer possible pairs than items
            item_pairs = keys
            pairs = self._arange(self.relation_count * radix)
        else:
            item_pairs, pairs = self._arange(len(keys)), keys
        item_bags = self._arange(len(keys)) // size
        mask = (positions < counts).flatten()
        ends, offsets = bags.view(2, -1), bags * size
        return Bags(ends, offsets, item_bags, item_pairs, pairs // radix, pairs % radix, mask)

    def _arange(self, count: int) -> Tensor:
        return torch.arange(count, device=self.device)
