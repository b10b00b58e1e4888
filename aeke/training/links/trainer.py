"""One worker's state for an embedding, and its training step.

The first third of a run has the full learning rate, and ends early if the held-out MRR plateaus.
In the rest the rate decays linearly to zero, and the held-out triples are trained on too.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from aeke.models.batch import move_to_device
from aeke.models.link_batch import LinkBatch, ViewBatch
from aeke.models.links import LinkModel
from aeke.models.scoring.function import ScoringFunction
from aeke.training.adagrad import AdagradTable
from aeke.training.checkpoints import EPOCHS_KEY, Checkpoint, State
from aeke.training.cuda_graph import STATE_COPIES, CudaGraphStep, autocast_bfloat16
from aeke.training.device_sampling import EpochShuffler, copy_indices, create_key
from aeke.training.distributed import DistributedContext
from aeke.training.links.config import LinkConfig
from aeke.training.links.device_sampler import BYTES_PER_TRIPLE, MAX_LOGITS, DeviceSampler
from aeke.training.links.sampler import HostSampler, TrainingGraph, ViewSource
from aeke.training.links.validation import ValidationSet, has_plateaued
from aeke.training.stored_vectors import ENTITIES
from aeke.training.table import ShardedTable

HISTORY_KEY = "held_out_mrr"  # in the dense state
RELATIONS = "function.relations"
CONSTANT_PHASE_DIVISOR = 3  # the learning rate is constant for a third of a run


class LinkTrainer:
    """Entities are sharded, relations replicated, and layers under DDP. All use Adagrad.

    A single GPU also samples, if the graph fits on it and there are no `views`.
    """

    def __init__(
        self,
        graph: TrainingGraph,
        function: ScoringFunction,
        config: LinkConfig,
        seed: int,
        context: DistributedContext,
        views: ViewSource | None = None,
    ) -> None:
        self.seed = seed
        self.context = context
        size = len(graph.incidence.triples)
        self.schedule = config.build_schedule(size, None if graph.rows is None else len(graph.rows))
        penalty = function.default_penalty if config.penalty is None else config.penalty
        function.relations.requires_grad_(False)  # a step differentiates only the rows it uses
        self.model = LinkModel(function, config.relation_weight, penalty, views and views.model)
        self.ddp_model = context.wrap_model(self.model.to(context.device), views is not None)
        rate = config.learning_rate or function.default_learning_rate
        self.entities = ShardedTable(len(graph.incidence.start) - 1, function.dim, rate, context)
        self.dense_tables = _create_dense_tables(self.model, config)
        self.validation = ValidationSet(graph, config.held_out, seed)
        self.history: list[float] = []
        self.device_step: CudaGraphStep | None = None
        self.sampler: HostSampler | DeviceSampler
        state_bytes = sum(tensor.nbytes for tensor in self._list_state())
        if (
            views is None
            and self.schedule.batch_size * len(function.relations) <= MAX_LOGITS
            and context.can_sample_on_device(BYTES_PER_TRIPLE * size + STATE_COPIES * state_bytes)
        ):
            self.sampler = DeviceSampler(graph, self.schedule.batch_size, context.device)
            rows = copy_indices(
                np.arange(size) if graph.rows is None else graph.rows, context.device
            )
            self._shuffler = EpochShuffler(rows, self.schedule, seed)
            self.device_step = CudaGraphStep(self._run_device_step, context, self._list_state)
        else:
            settings = config.negatives, function.corrects_sampling, seed, context
            self.sampler = HostSampler(graph, views, self.schedule, *settings)

    @property
    def is_validating(self) -> bool:
        is_constant_phase = len(self.history) < self.schedule.epochs // CONSTANT_PHASE_DIVISOR
        return is_constant_phase and len(self.validation.rows) > 0

    def load_state(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            self.entities.initialise_weights(self.seed)
        else:
            state = checkpoint.read_dense()
            for key, tensor in self._get_dense_state().items():
                if key in state or key.startswith("model/"):  # an unused layer has no accumulator
                    tensor.copy_(state[key])
            checkpoint.restore_blocks(ENTITIES, self.entities.iterate_blocks())
            self.history = state[HISTORY_KEY].tolist()
            self.schedule = replace(self.schedule, epochs=int(state[EPOCHS_KEY]))
        self._update_held_out_rows()

    def save_state(self, checkpoint: Checkpoint) -> None:
        state = self._get_dense_state() | {
            HISTORY_KEY: torch.tensor(self.history),
            EPOCHS_KEY: torch.tensor(self.schedule.epochs),
        }
        checkpoint.save(state, {ENTITIES: self.entities.iterate_blocks()}, self.context)

    def get_rate_scale(self, step: int) -> float:
        return min(1.0, (1 - step / self.schedule.steps) / (1 - 1 / CONSTANT_PHASE_DIVISOR))

    def train_step(self, step: int) -> None:
        scale, device = self.get_rate_scale(step), self.context.device
        if self.device_step:
            rows = self._shuffler.get_batch_rows(step)
            key = create_key(self.seed, step, device)
            self.device_step(rows, key, torch.full((), scale, device=device))
            return
        tables = self.dense_tables | {ENTITIES: self.entities}
        for name, (indices, gradients) in self.compute_gradients(step).items():
            tables[name].update_rows(indices, gradients, scale)

    def end_epoch(self) -> None:
        if self.is_validating:
            self.history.append(self.validation.compute_mrr(self.model.function, self.entities))
            if has_plateaued(self.history):
                epochs = CONSTANT_PHASE_DIVISOR * len(self.history)
                self.schedule = replace(self.schedule, epochs=epochs)
            self._update_held_out_rows()

    def compute_gradients(self, step: int) -> dict[str, tuple[Tensor, Tensor]]:
        """Sample on the host. Return row indices and gradients for ENTITIES and `dense_tables`."""
        assert isinstance(self.sampler, HostSampler)
        batch, views = self.sampler.sample_batch(step)
        device = self.context.device
        fetched = self.entities.fetch_rows(batch.entities)
        batch, views = move_to_device(batch, device), move_to_device(views, device)
        gradients = self._backpropagate(fetched.values, batch, views, device.type == "cpu")
        return gradients | {ENTITIES: self.entities.reduce_gradients(fetched)}

    def _run_device_step(self, rows: Tensor, key: Tensor, rate_scale: Tensor) -> list[Tensor]:
        assert isinstance(self.sampler, DeviceSampler)
        batch = self.sampler.sample_batch(rows, key)
        entities = self.entities.weights.index_select(0, batch.entities).requires_grad_()
        for name, (indices, gradients) in self._backpropagate(entities, batch).items():
            self.dense_tables[name].update_rows(indices, gradients, rate_scale)
        assert entities.grad is not None
        if self.sampler.scores_all_entities:  # the rows after the table's are masked padding
            self.entities.update_all_rows(entities.grad[: len(self.entities.weights)], rate_scale)
        else:
            self.entities.update_repeated_rows(batch.entities, entities.grad, rate_scale)
        return []

    def _backpropagate(
        self,
        entities: Tensor,
        batch: LinkBatch,
        views: ViewBatch | None = None,
        use_cpu_kernels: bool = False,
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """Set `entities.grad`, and return the row indices and gradients for `dense_tables`."""
        function, context = self.model.function, self.context
        relations = function.relations.index_select(0, batch.relations).requires_grad_()
        self.model.zero_grad()
        with autocast_bfloat16(context.device, function.supports_bfloat16):
            loss = self.ddp_model(entities, relations, batch, views, use_cpu_kernels)
        # Gradients are averaged over the workers, and the result must be the sum over the step.
        (loss * context.world_size).backward()
        assert relations.grad is not None
        relation_gradients = context.all_reduce_sum(relations.grad).div_(context.world_size)
        gradients = {RELATIONS: (batch.relations, relation_gradients)}
        for name, layer in self.model.named_parameters():
            if layer.grad is not None:
                indices = torch.arange(len(layer), device=layer.device)
                gradients[name] = indices, layer.grad.reshape(len(layer), -1)
        return gradients

    def _update_held_out_rows(self) -> None:
        rows = self.validation.rows
        self.sampler.set_held_out_rows(rows if self.is_validating else rows[:0])

    def _get_dense_state(self) -> State:
        """Return views of the parameters and their accumulators, by their stored names."""
        state = {}
        for name, parameter in self.model.named_parameters():
            state[f"model/{name}"] = parameter.detach()
            state[f"optimiser/{name}/sum"] = self.dense_tables[name].squares.view_as(parameter)
        return state

    def _list_state(self) -> list[Tensor]:
        return [self.entities.weights, self.entities.squares, *self._get_dense_state().values()]


def _create_dense_tables(model: LinkModel, config: LinkConfig) -> dict[str, AdagradTable]:
    """Return a table for each parameter. Row-wise accumulators cost relations .014 of MRR."""
    lookups = {f"{n}.weight" for n, m in model.named_modules() if isinstance(m, nn.Embedding)}
    tables = {}
    for name, parameter in model.named_parameters():
        is_lookup = name == RELATIONS or name in lookups
        rate = config.relation_learning_rate if is_lookup else config.layer_learning_rate
        weights = parameter.detach().view(len(parameter), -1)
        tables[name] = AdagradTable(weights, rate, row_wise=False)
    return tables
