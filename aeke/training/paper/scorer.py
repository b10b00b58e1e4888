"""Scores from a version's stored paper model: LT, GT, AT and their combination (Eq. 15-18)."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.graph.stored import StoredGraph
from aeke.models.batch import Batch, Collator, move_to_device
from aeke.models.config import ModelConfig
from aeke.store.manifest import Manifest
from aeke.training.cuda_graph import CudaGraphStep, autocast_bfloat16
from aeke.training.device_sampling import copy_indices, create_key
from aeke.training.distributed import DistributedContext, select_device
from aeke.training.paper.confidences import load_trained_confidences
from aeke.training.paper.device_sampler import BYTES_PER_TRIPLE, DeviceSampler
from aeke.training.paper.trainer import create_paper_model
from aeke.training.stored_model import load_dense_state, read_dense_state
from aeke.training.stored_vectors import load_entity_embeddings

BATCH_SIZE = 2048


class PaperScorer:
    def __init__(self, manifest: Manifest) -> None:
        self.graph = StoredGraph(manifest)
        self.context = DistributedContext(0, 1, select_device())
        self.config = ModelConfig(**manifest.config["model"])
        self.seed = manifest.config["seed"]
        self.model = create_paper_model(self.graph, self.config, self.seed)
        load_dense_state(read_dense_state(manifest, "detector"), self.model)
        self.model.to(self.context.device).eval()
        self.entities = load_entity_embeddings(manifest, "detector")
        self.confidence = load_trained_confidences(self.graph)
        self.score_names = ["confidence", "lt", "gt", *["at"] * (self.model.attributes is not None)]

    def __call__(self, triples: np.ndarray, masked_rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return an array for each of `score_names`.

        Args:
            triples: (n, 3) with n > 0, in the graph or not.
            masked_rows: (n,) the row that is no neighbour of each, or -1.
        """
        # Triples with the same head share neighbours, which a host batch encodes once.
        order = np.argsort(triples[:, 0], kind="stable")
        byte_count = BYTES_PER_TRIPLE * self.graph.size + self.entities.nbytes
        on_device = self.context.can_sample_on_device(byte_count)
        score_batches = self._score_on_device if on_device else self._score_on_host
        columns = zip(*score_batches(triples[order], masked_rows[order]), strict=True)
        inverse = np.argsort(order)
        arrays = (torch.cat(batches).cpu().numpy()[inverse] for batches in columns)
        return dict(zip(self.score_names, arrays, strict=True))

    def _score_batch(self, entities: Tensor, batch: Batch) -> list[Tensor]:
        with autocast_bfloat16(self.context.device):
            scores = self.model.compute_scores(entities, batch)
        return [scores[name] for name in self.score_names]

    def _score_on_host(self, triples: np.ndarray, rows: np.ndarray) -> Iterator[list[Tensor]]:
        graph, config, device = self.graph, self.config, self.context.device
        attributes = graph.attributes if self.model.attributes else None
        collate = Collator(self.confidence, attributes, config.max_attributes)
        for span in (slice(i, i + BATCH_SIZE) for i in range(0, len(triples), BATCH_SIZE)):
            anchors = triples[span], rows[span], np.full(len(rows[span]), self.seed)
            batch = collate(sample_neighbourhood(graph.incidence, *anchors, config.scoring_fanout))
            entities = torch.from_numpy(self.entities[batch.entities.numpy()]).to(device)
            yield self._score_batch(entities, move_to_device(batch, device))

    def _score_on_device(self, triples: np.ndarray, rows: np.ndarray) -> Iterator[list[Tensor]]:
        """The last batch wraps around to the first triples, so that all have one shape."""
        config, device = self.config, self.context.device
        max_attributes = config.max_attributes if self.model.attributes else None
        confidence = torch.tensor(self.confidence, device=device)
        sampler = DeviceSampler(self.graph, confidence, max_attributes)
        table = torch.tensor(self.entities, device=device)
        key = create_key(self.seed, 0, device)
        anchors, masked_rows = copy_indices(triples, device), copy_indices(rows, device)
        positions = torch.arange(min(BATCH_SIZE, len(rows)), device=device)
        no_negatives = positions.new_empty(len(positions), 0)

        def run_step(indices: Tensor) -> list[Tensor]:
            inputs = anchors[indices], masked_rows[indices], no_negatives
            batch = sampler.sample_batch(*inputs, config.scoring_fanout, key)
            return self._score_batch(table.index_select(0, batch.entities), batch)

        step = CudaGraphStep(run_step, self.context)
        for offset in range(0, len(rows), len(positions)):
            yield [scores.clone() for scores in step((offset + positions) % len(rows))]
