"""One worker's state for the paper's model, and its training step."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aeke.graph.stored import StoredGraph
from aeke.models.aeke import Aeke
from aeke.models.batch import Batch, Collator, move_to_device
from aeke.models.config import ModelConfig
from aeke.training.checkpoints import Checkpoint
from aeke.training.config import TrainConfig
from aeke.training.cuda_graph import STATE_COPIES, CudaGraphStep, autocast_bfloat16
from aeke.training.device_sampling import EpochShuffler, copy_indices, create_key
from aeke.training.distributed import SINGLE_CPU, DistributedContext
from aeke.training.paper.confidences import EpochConfidences
from aeke.training.paper.device_sampler import BYTES_PER_TRIPLE, DeviceSampler
from aeke.training.paper.sampler import HostSampler
from aeke.training.stored_model import get_dense_state, load_dense_state, seed_torch
from aeke.training.stored_vectors import CONFIDENCES, ENTITIES
from aeke.training.table import ShardedTable


def create_paper_model(graph: StoredGraph, config: ModelConfig, seed: int) -> Aeke:
    rows = graph.manifest.count_rows
    with seed_torch(seed):
        return Aeke(config, graph.relations, rows("attribute_names") if rows("attributes") else 0)


class PaperTrainer:
    """Trains on `rows`, or on every triple. A single GPU also samples, if the graph fits on it."""

    def __init__(
        self,
        graph: StoredGraph,
        model_config: ModelConfig,
        config: TrainConfig,
        seed: int,
        scratch_directory: Path,
        rows: np.ndarray | None = None,
    ) -> None:
        self.context = context = DistributedContext.get_current()
        self.seed = seed
        self.schedule = config.build_schedule(graph.size, None if rows is None else len(rows))
        self.model = create_paper_model(graph, model_config, seed).to(context.device)
        # Only an ablation leaves layers out of the loss, and searching for them takes time.
        self.ddp_model = context.wrap_model(self.model, model_config.losses != ModelConfig.losses)
        rate = config.get_learning_rate(self.schedule)
        is_cuda = context.device.type == "cuda"
        parameters = self.model.parameters()
        self.optimiser = torch.optim.Adam(parameters, rate, fused=True, capturable=is_cuda)
        dim, rate = model_config.embedding_dim, config.entity_learning_rate
        self.table = ShardedTable(graph.entities, dim, rate, context, clips_norm=True)
        self.device_step: CudaGraphStep | None = None
        byte_count = BYTES_PER_TRIPLE * graph.size + STATE_COPIES * self.table.weights.nbytes
        if context.can_sample_on_device(byte_count):
            self._create_device_step(graph, rows)
            return
        self.confidences = EpochConfidences.create_mapped(graph.size, scratch_directory, context)
        attributes = graph.attributes if self.model.attributes else None
        confidence = self.confidences.previous.numpy()
        collate = Collator(confidence, attributes, model_config.max_attributes)
        group_size = min(config.group, max(1, self.schedule.micro_batch // 16))
        if rows is not None:
            rows = rows[np.argsort(graph.incidence.triples[rows, 0], kind="stable")]
        self.host_sampler = HostSampler(
            graph, collate, self.schedule, group_size, model_config.fanout, seed, context, rows
        )

    def load_state(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            self.table.initialise_weights(self.seed)
            return
        load_dense_state(checkpoint.read_dense(), self.model, self.optimiser)
        checkpoint.restore_blocks(ENTITIES, self.table.iterate_blocks())
        checkpoint.restore_blocks(CONFIDENCES, self.confidences.iterate_blocks(SINGLE_CPU))

    def save_state(self, checkpoint: Checkpoint) -> None:
        self.confidences.merge_workers()
        blocks = {
            ENTITIES: self.table.iterate_blocks(),
            CONFIDENCES: self.confidences.iterate_blocks(self.context),
        }
        checkpoint.save(get_dense_state(self.model, self.optimiser), blocks, self.context)

    def train_step(self, step: int) -> None:
        if self.device_step:
            key = create_key(self.seed, step, self.context.device)
            self.device_step(self._shuffler.get_batch_rows(step), key)
        else:
            self.table.update_rows(*self.compute_gradients(step))
            self._update_layers()

    def end_epoch(self) -> None:
        self.confidences.end_epoch()

    def compute_gradients(self, step: int) -> tuple[Tensor, Tensor]:
        """Sample on the host and backpropagate. Return this shard's indices and gradients."""
        rows, batch, members = self.host_sampler.sample_batch(step)
        device = self.context.device
        fetched = self.table.fetch_rows(batch.entities)
        batch = move_to_device(batch, device)
        members = members.to(device)
        confidence = self._backpropagate(fetched.values, batch, members)
        self.confidences.current[torch.from_numpy(rows)] = confidence.cpu()
        return self.table.reduce_gradients(fetched)

    def _backpropagate(self, entities: Tensor, batch: Batch, members: Tensor) -> Tensor:
        """Return the anchors' confidences."""
        with autocast_bfloat16(self.context.device):
            loss, confidence = self.ddp_model(entities, batch, members)
        self.optimiser.zero_grad()
        # Gradients are averaged over the workers, and the result must be the mean over the step.
        (loss * (self.context.world_size / self.schedule.batch_size)).backward()
        return confidence.float()

    def _update_layers(self) -> None:
        self.optimiser.step()
        self.model.clip_relation_norms()

    def _create_device_step(self, graph: StoredGraph, rows: np.ndarray | None) -> None:
        context, schedule, config = self.context, self.schedule, self.model.config
        device, table = context.device, self.table
        previous, current = torch.empty(2, graph.size, device=device)
        self.confidences = EpochConfidences(previous, current, context)
        max_attributes = config.max_attributes if self.model.attributes else None
        sampler = DeviceSampler(graph, previous, max_attributes)
        negatives = copy_indices(graph.negatives, device)
        members = torch.arange(schedule.batch_size, device=device).view(-1, schedule.micro_batch)
        all_rows = copy_indices(np.arange(graph.size) if rows is None else rows, device)
        self._shuffler = EpochShuffler(all_rows, schedule, self.seed)

        def run_step(batch_rows: Tensor, key: Tensor) -> list[Tensor]:
            anchors, draws = sampler.triples[batch_rows], negatives[batch_rows]
            batch = sampler.sample_batch(anchors, batch_rows, draws, config.fanout, key)
            entities = table.weights.index_select(0, batch.entities).requires_grad_()
            current.index_copy_(0, batch_rows, self._backpropagate(entities, batch, members))
            assert entities.grad is not None
            table.update_repeated_rows(batch.entities, entities.grad)
            self._update_layers()
            return []

        def get_state() -> list[Tensor]:
            dense = get_dense_state(self.model, self.optimiser)
            return [table.weights, table.squares, current, *dense.values()]

        self.device_step = CudaGraphStep(run_step, context, get_state)
