"""The paper's model: TransE, two views of each triple, and the confidence that they give."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.errors import require
from aeke.models.attention import AttentionNetwork
from aeke.models.attributes import AttributeEncoder
from aeke.models.batch import Batch
from aeke.models.config import ModelConfig
from aeke.models.encoder import create_triple_encoder
from aeke.models.losses import compute_contrastive_loss, compute_margin_loss
from aeke.models.operators import gather_rows


class Views(NamedTuple):
    """The representations of each anchor. The three views are unit vectors."""

    energy: Tensor  # ‖h + r - t‖
    local: Tensor  # p (Eq. 3)
    structure: Tensor  # x (Eq. 6)
    attribute: Tensor | None  # z (Eq. 11)


class Aeke(nn.Module):
    """The dense part of the model. Entity embeddings are passed with each batch.

    Under autocast only the views lose precision: the energies involve no matrix product.
    """

    def __init__(self, config: ModelConfig, relation_count: int, attribute_count: int) -> None:
        super().__init__()
        self.config = config
        dim = config.embedding_dim
        width = dim if config.encoder == "concat" else config.width
        self.relations = nn.Parameter(F.normalize(torch.randn(relation_count, dim)) * 0.1)
        self.encoder = create_triple_encoder(config)
        self.network = AttentionNetwork(3 * width, uniform=config.aggregation == "mean")
        self.attributes = None
        if config.attributes and attribute_count:
            self.attributes = AttributeEncoder(attribute_count, dim, width)
        require(
            self.attributes is not None or set(config.losses) != {"structure_attribute"},
            'model.losses = ["structure_attribute"] requires a graph with attributes.',
        )

    def forward(self, entities: Tensor, batch: Batch, members: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss (Eq. 14 and 19), summed over the anchors, and their confidences.

        Args:
            entities: (len(batch.entities), dim)
            members: (micro-batches, max size) indices of each micro-batch's anchors, or -1.
        """
        config = self.config
        vectors = self._append_relations(entities, batch)
        views = self._compute_views(vectors, batch)
        terms = []
        if "embedding" in config.losses:
            negative = self._compute_negative_energy(vectors, batch)
            weights = batch.confidence[: len(negative)]
            mask = batch.replacements >= 0
            loss = compute_margin_loss(views.energy, negative, mask, weights, config.margin)
            terms.append(config.embedding_weight * loss)
        pairs = {
            "local_global": (views.local, views.structure),
            "structure_attribute": (views.structure, views.attribute),
        }
        for name, (a, b) in pairs.items():
            if name in config.losses and b is not None:
                terms.append(compute_contrastive_loss(a, b, members, config.temperature) / 2)
        with torch.no_grad():
            confidence = self._combine_views(views)["confidence"]
        return torch.stack(terms).sum(), confidence

    @torch.no_grad()
    def compute_scores(self, entities: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return each anchor's "confidence", "lt" and "gt", and "at" if there are attributes."""
        vectors = self._append_relations(entities, batch)
        return self._combine_views(self._compute_views(vectors, batch))

    @torch.no_grad()
    def clip_relation_norms(self) -> None:
        """Project the relations onto the unit ball, like the entities.

        The margin loss depends only on differences of distance, so an unconstrained relation grows
        until all of its triples have a high energy, and Eq. 15 gives them all a low confidence.
        """
        self.relations.div_(self.relations.norm(dim=1, keepdim=True).clamp(min=1))

    def _append_relations(self, entities: Tensor, batch: Batch) -> Tensor:
        return torch.cat([entities, gather_rows(self.relations, batch.relations)])

    def _compute_views(self, vectors: Tensor, batch: Batch) -> Views:
        anchor_count = len(batch.first)
        hops = (batch.first, batch.second, batch.confidence.log())
        head, relation, tail = gather_rows(vectors, batch.nodes[:, :anchor_count])
        local = self.encoder(vectors, batch.nodes)
        attribute = None
        structure = _normalise_vectors(self.network(local, *hops))
        if self.attributes is not None and batch.bags is not None:
            offset = len(batch.entities)
            nodes = self.attributes(vectors[offset:], batch.nodes[1] - offset, batch.bags)
            attribute = _normalise_vectors(self.network(nodes, *hops))
        energy = (head + relation - tail).norm(dim=1)
        return Views(energy, _normalise_vectors(local[:anchor_count]), structure, attribute)

    def _compute_negative_energy(self, vectors: Tensor, batch: Batch) -> Tensor:
        anchor_count, draw_count = batch.replacements.shape
        column = torch.arange(3, device=vectors.device)[:, None, None]
        is_replaced = column == torch.arange(draw_count, device=vectors.device) % 3
        is_replaced = is_replaced & (batch.replacements >= 0)
        anchors = batch.nodes[:, :anchor_count, None]
        head, relation, tail = gather_rows(vectors, batch.replacements.where(is_replaced, anchors))
        return (head + relation - tail).norm(dim=2)

    def _combine_views(self, views: Views) -> dict[str, Tensor]:
        # Eq. 15 as printed increases with the distance, so the worst fit would score highest.
        scores = {"lt": (-views.energy).sigmoid(), "gt": (views.local * views.structure).sum(1)}
        logit = scores["lt"] + self.config.global_weight * scores["gt"]
        if views.attribute is not None:
            scores["at"] = (views.structure * views.attribute).sum(1)
            logit = logit + self.config.attribute_weight * scores["at"]
        return {"confidence": logit.double().sigmoid()} | scores


def _normalise_vectors(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.float())
