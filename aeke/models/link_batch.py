"""The input of one training step for link prediction."""

from typing import NamedTuple

from torch import Tensor

from aeke.models.batch import Batch


class LinkBatch(NamedTuple):
    """Groups of triples. Each triple gives two queries: for its tail, and for its head.

    A query's candidates are the answers of its group, and negatives that all groups share.
    """

    entities: Tensor  # (entities,): ids, whose embeddings are passed with the batch
    relations: Tensor  # (relations,): likewise. They are the candidates of relation prediction
    ends: Tensor  # (2, groups, size): heads, then tails, as indices into `entities`
    relation_indices: Tensor  # (groups, size): indices into `relations`
    weights: Tensor  # (groups, size)
    # (negatives,): indices into `entities`. If None, every query's candidates are `entities`.
    negatives: Tensor | None
    # (2, segments, candidates): minus the log of each candidate's expected count in the sample,
    # which makes the sampled softmax an estimate of the softmax over all entities.
    corrections: Tensor
    segments: Tensor  # (groups, size), or broadcastable to it: each triple's row of `corrections`


class ViewBatch(NamedTuple):
    """The same triples with their neighbourhoods, for the paper's contrastive losses."""

    batch: Batch
    entity_indices: Tensor  # of batch.entities, in the LinkBatch's entities
    members: Tensor  # (groups, size): indices into its anchors, or -1
