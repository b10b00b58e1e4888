"""The attribute view of a triple: its relation attends to its entities' attributes (Eq. 7-10)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.models.operators import gather_rows, supports_embedding_bag


class Bags(NamedTuple):
    """One bag of attributes for each (entity, relation) among a batch's nodes.

    Most bags consist of the same few (relation, attribute) pairs, which are scored once.
    """

    ends: Tensor  # (2, nodes): the bag of each node's head, and of its tail
    offsets: Tensor  # (bags,): the index of each bag's first item
    item_bags: Tensor  # (items,)
    item_pairs: Tensor  # (items,)
    pair_relations: Tensor  # (pairs,)
    pair_attributes: Tensor  # (pairs,)
    item_mask: Tensor | None = None  # (items,): false for padding, if there is any


class AttributeEncoder(nn.Module):
    def __init__(self, attribute_count: int, dim: int, width: int) -> None:
        super().__init__()
        # Row 0 stands for "no attributes", so an attribute's row is its id plus one.
        self.embeddings = nn.Parameter(F.normalize(torch.randn(attribute_count + 1, dim)))
        self.embed = nn.Linear(dim, width)  # f_emb
        self.attend = nn.Linear(width, 1, bias=False)  # f_att

    def forward(self, relations: Tensor, node_relations: Tensor, bags: Bags) -> Tensor:
        """Return (nodes, 3 * width). `node_relations` indexes `relations`: (relations, dim)."""
        queries = self.embed(relations)
        values = self.embed(gather_rows(self.embeddings, bags.pair_attributes)).float()
        # The tanh comes first: were f_att linear in the pair, the relation would cancel in Eq. 8.
        logits = self.attend((gather_rows(queries, bags.pair_relations) + values).tanh())
        # The weights of f_att bound the logits, so the softmax needs no shift by each maximum.
        weights = gather_rows(logits.squeeze(1).float().clamp(-30, 30).exp(), bags.item_pairs)
        if bags.item_mask is not None:
            weights = weights * bags.item_mask
        totals = weights.new_zeros(len(bags.offsets)).index_add(0, bags.item_bags, weights)
        pooled = _pool_bags(values, bags, weights / gather_rows(totals, bags.item_bags))
        # Eq. 10 has e_r itself in the middle. f_emb(e_r) gives both views one width at any dim.
        heads, tails = (gather_rows(pooled, indices) for indices in bags.ends)
        return torch.cat([heads, gather_rows(queries, node_relations), tails], dim=1)


def _pool_bags(values: Tensor, bags: Bags, weights: Tensor) -> Tensor:
    if supports_embedding_bag(values):
        return F.embedding_bag(
            bags.item_pairs, values, bags.offsets, mode="sum", per_sample_weights=weights
        )
    items = gather_rows(values, bags.item_pairs) * weights[:, None]
    return items.new_zeros(len(bags.offsets), items.shape[1]).index_add(0, bags.item_bags, items)
