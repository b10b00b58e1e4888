"""Train the detector network on prepared examples, which stay on the device.

The graph's own triples are not all true, so they are modelled as a mixture. With f_k the log
likelihood ratio of class k against truth and π_k its prevalence, their logit is
log(1 - Σπ + Σ π_k exp f_k). An error in the graph that looks just like a corruption then costs
nothing, and keeps its high score.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.models.detector import FOLD_COUNT, Detector, DetectorShape
from aeke.training.checkpoints import Checkpoint
from aeke.training.cuda_graph import CudaGraphStep, autocast_bfloat16
from aeke.training.distributed import DistributedContext
from aeke.training.muon import BatchedMuon
from aeke.training.stored_model import get_dense_state, load_dense_state, seed_torch

INITIAL_PREVALENCE, LIMITED_PREVALENCE = 0.04, 0.02
# Any prevalence up to the true one fits equally well, because errors can pass for a part of the
# truth. A weak reward selects the largest. Its gradient in the logit is MIN_REWARD + REWARD * π,
# and levels off at a prevalence of REWARD_CAP.
REWARD, MIN_REWARD, REWARD_CAP = 0.015, 1e-5, 0.1
# The prior logit of each kind of group is fixed, and high. With a lower one the network would learn
# how the graph's own groups differ from the planted ones, and miss them.
GROUP_LOGIT = math.log(0.1)
LEARNING_RATE, MUON_LEARNING_RATE, WARMUP_STEPS = 7e-3, 0.03, 50
PREVALENCE_LEARNING_RATES = 0.05, 0.1  # with a small batch, and with a large one
# Local example i is in part i % PART_COUNT. Member m does not train on part m % PART_COUNT.
PART_COUNT = 8
LOCAL_WEIGHT_DECAY, GLOBAL_WEIGHT_DECAY = 0.05, 0.6  # there are far fewer groups than triples
MUON_WEIGHT_DECAY = 0.01
# A graph whose batches are smaller is trained without Muon and without the relations' input gains,
# with which the network would memorise its errors.
MIN_LARGE_BATCH_SIZE = 512


class LocalExamples(NamedTuple):
    features: Tensor  # (n, features)
    relation: Tensor  # (n,): an index of the detector's relation embeddings
    label: Tensor  # (n,): 0 for a triple of the graph, or 1 + its class


class BlockExamples(NamedTuple):
    """For one kind of group: tensors of shape (rows, entries, ...), except for the folds."""

    features: Tensor
    role: Tensor
    ties: Tensor
    statistics: Tensor
    label: Tensor  # 0 for a triple of the graph, 1 for a member of a planted group, -1 to ignore
    fold: Tensor  # (rows,): of its entities, or FOLD_COUNT if they have planted groups
    label_fold: Tensor  # (rows,): the fold whose view must ignore the row's real triples, or -1

    def get_labels(self, fold: Tensor | int) -> Tensor:
        """Return `label` for the view that judges the entities of `fold`."""
        return self.label.masked_fill((self.label == 0) & (self.label_fold == fold)[..., None], -1)


@dataclass(frozen=True)
class DetectorSchedule:
    steps: int
    batch_size: int  # local examples for each member, over all workers
    block_rows: Mapping[str, int]  # for each fold, by kind of group

    @property
    def steps_per_epoch(self) -> int:
        return self.steps


def compute_mixture_losses(
    ratios: Tensor, label: Tensor, log_frequency: Tensor, prior_logits: Tensor
) -> Tensor:
    """Return each example's cross-entropy.

    Args:
        ratios: (n, classes) log likelihood ratios against truth.
        log_frequency: (1 + classes,) of each label among the examples.
        prior_logits: (classes,) of each class against truth, among the graph's own triples.
    """
    real = F.pad(ratios + prior_logits, (1, 0)).logsumexp(1) - F.pad(
        prior_logits, (1, 0)
    ).logsumexp(-1)
    logits = torch.cat([real[:, None], ratios], 1) + log_frequency
    return F.cross_entropy(logits, label, reduction="none", ignore_index=-1)


def _compute_log_frequency(counts: Tensor) -> Tensor:
    return (counts + 1e-6).log().log_softmax(0).float()


class DetectorObjective(nn.Module):
    """The detector, and the prior logit of each class, which is learned beside it."""

    def __init__(
        self, detector: Detector, local: LocalExamples, blocks: Mapping[str, BlockExamples]
    ) -> None:
        super().__init__()
        self.detector, class_count = detector, len(detector.doubt_weights)
        counts = local.label.bincount(minlength=class_count + 1)
        counts[0] = counts[1:].sum().clamp(min=1)  # half of a batch is real
        self.log_frequency = nn.Buffer(_compute_log_frequency(counts), persistent=False)
        block_counts = torch.zeros(len(blocks), 2)
        for index, examples in enumerate(blocks.values()):
            labels = examples.get_labels(0)[examples.fold != 0]
            block_counts[index] = _compute_log_frequency(labels[labels >= 0].bincount(minlength=2))
        self.block_log_frequency = nn.Buffer(block_counts, persistent=False)
        self.folds = nn.Buffer(torch.arange(FOLD_COUNT)[:, None], persistent=False)
        self.group_logit = nn.Buffer(torch.tensor([GROUP_LOGIT]), persistent=False)
        self.prior_logits = nn.Parameter(
            torch.full((class_count,), math.log(INITIAL_PREVALENCE / class_count))
        )

    def forward(self, local: LocalExamples, blocks: Mapping[str, BlockExamples]) -> Tensor:
        """Return the loss, from standardized features.

        `local` has a leading axis for the members, and each of `blocks` one for the folds.
        """
        ratios = self.detector.local_view(local.features, local.relation).float().flatten(0, 1)
        losses = compute_mixture_losses(
            ratios, local.label.flatten(), self.log_frequency, self.prior_logits
        )
        capped = REWARD_CAP * F.softplus(self.prior_logits - math.log(REWARD_CAP))
        loss = losses.mean() - (MIN_REWARD * self.prior_logits + REWARD * capped).sum()
        for index, (kind, examples) in enumerate(blocks.items()):
            losses = compute_mixture_losses(
                self._compute_group_ratios(kind, examples).view(-1, 1),
                examples.get_labels(self.folds).flatten(),
                self.block_log_frequency[index],
                self.group_logit,
            )
            loss = loss + losses.mean()
        return loss

    def _compute_group_ratios(self, kind: str, blocks: BlockExamples) -> Tensor:
        detector, inputs = self.detector, blocks.features.float()
        with torch.no_grad():
            ratios = detector.local_view(inputs.flatten(0, 2)[None], blocks.role.flatten() // 2)
            doubt = detector.compute_doubt(ratios.float()).view_as(blocks.role)
        inputs, statistics = (
            detector.orient_features(inputs, blocks.role),
            blocks.statistics.float(),
        )
        folds = enumerate(zip(inputs, blocks.ties, statistics, doubt, strict=True))
        outputs = [detector.get_global_view(kind, fold)(*parts) for fold, parts in folds]
        return torch.stack(outputs).float()


class DetectorTrainer:
    """A step's examples depend only on the seed and the step, and the workers divide them.

    It standardizes the features of `local` and `blocks` in place. The prevalence of each of
    `limited_classes` stays below LIMITED_PREVALENCE times its share of the corruptions.
    """

    def __init__(
        self,
        local: LocalExamples,
        blocks: Mapping[str, BlockExamples],
        detector: Detector,
        schedule: DetectorSchedule,
        seed: int,
        limited_classes: Sequence[int] = (),
    ) -> None:
        self.context = context = DistributedContext.get_current()
        self.schedule, device = schedule, context.device
        self.objective = DetectorObjective(detector, local, blocks).to(device)
        self._max_prior_logits = torch.zeros_like(self.objective.prior_logits)
        shares = self.objective.log_frequency[1:].log_softmax(0)[[*limited_classes]]
        self._max_prior_logits[[*limited_classes]] = shares + math.log(LIMITED_PREVALENCE)
        is_large_batch = schedule.batch_size >= MIN_LARGE_BATCH_SIZE
        detector.local_view.relation_gain.requires_grad_(is_large_batch)
        self._parallel = context.wrap_model(self.objective)
        with seed_torch(seed):
            members = range(len(detector.local_view.offsets))
            orders = [torch.stack([self._draw_local_batches(local.label, m) for m in members], 1)]
            orders += [self._draw_block_batches(kind, one.fold) for kind, one in blocks.items()]
        self._orders = [
            order[..., context.rank :: context.world_size].to(device) for order in orders
        ]
        self._local = LocalExamples(*(tensor.to(device) for tensor in local))
        self._blocks = {
            kind: BlockExamples(*(tensor.to(device) for tensor in examples))
            for kind, examples in blocks.items()
        }
        for features in (self._local.features, *(one.features for one in self._blocks.values())):
            for chunk in features.flatten(0, -2).split(1 << 14):
                chunk.copy_(detector.standardize(chunk))
        steps = torch.arange(1, schedule.steps + 1, device=device)
        self._rate_factors = torch.minimum(steps / WARMUP_STEPS, 1 - (steps - 1) / schedule.steps)
        self._optimizers = _create_optimizers(self.objective, is_large_batch)
        self.device_step = CudaGraphStep(self.run_step, context, self._list_state)

    def load_state(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint:
            state = checkpoint.read_dense()
            for optimizer in self._optimizers:
                load_dense_state(state, self.objective, optimizer)

    def save_state(self, checkpoint: Checkpoint) -> None:
        state = {f"model/{name}": tensor for name, tensor in self.objective.state_dict().items()}
        for optimizer in self._optimizers:
            state |= get_dense_state(self.objective, optimizer)
        checkpoint.save(state, {}, self.context)

    def end_epoch(self) -> None:
        pass

    def train_step(self, step: int) -> None:
        self.device_step(self._rate_factors[step], *(order[step] for order in self._orders))

    def run_step(self, rate_factor: Tensor, indices: Tensor, *block_rows: Tensor) -> list[Tensor]:
        features, relation, label = (_gather_rows(tensor, indices) for tensor in self._local)
        blocks = {
            kind: BlockExamples(*(_gather_rows(tensor, rows) for tensor in examples))
            for (kind, examples), rows in zip(self._blocks.items(), block_rows, strict=True)
        }
        with autocast_bfloat16(self.context.device):
            loss = self._parallel(LocalExamples(features.float(), relation, label), blocks)
        self.objective.zero_grad()
        loss.backward()
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"].copy_(rate_factor * group["peak_lr"])
            optimizer.step()
        with torch.no_grad():  # at most half of the graph is false
            self.objective.prior_logits.sub_(self.objective.prior_logits.logsumexp(0).clamp(min=0))
            self.objective.prior_logits.clamp_(max=self._max_prior_logits)
        return []

    def _draw_local_batches(self, label: Tensor, member: int) -> Tensor:
        """Return (steps, batch size) indices: real triples, and then as many corruptions."""
        is_used = torch.arange(len(label)) % PART_COUNT != member % PART_COUNT
        halves = (torch.nonzero(is_used & mask)[:, 0] for mask in (label == 0, label > 0))
        size = self._round_up(self.schedule.batch_size // 2)
        examples = (half if len(half) else torch.arange(len(label)) for half in halves)
        return torch.cat([_draw_batches(half, self.schedule.steps, size) for half in examples], 1)

    def _draw_block_batches(self, kind: str, folds: Tensor) -> Tensor:
        """Return (steps, folds, rows) indices: the planted rows, and those of the other folds."""
        size = self._round_up(self.schedule.block_rows[kind])
        fold_rows = (torch.nonzero(folds != fold)[:, 0] for fold in range(FOLD_COUNT))
        return torch.stack(
            [_draw_batches(rows, self.schedule.steps, size) for rows in fold_rows], 1
        )

    def _round_up(self, size: int) -> int:
        return -(-size // self.context.world_size) * self.context.world_size

    def _list_state(self) -> list[Tensor]:
        states = (state for optimizer in self._optimizers for state in optimizer.state.values())
        return [*self.objective.parameters(), *(t for state in states for t in state.values())]


def _create_optimizers(
    objective: DetectorObjective, is_large_batch: bool
) -> list[torch.optim.Optimizer]:
    """Return AdamW, and with a large batch Muon for the local view's hidden layers."""
    view, device = objective.detector.local_view, objective.prior_logits.device
    matrices = [view.input.weight, view.hidden.weight] if is_large_batch else []

    def create_group(parameters: Iterable[Tensor], rate: float, decay: float) -> dict[str, Any]:
        rates = {"lr": torch.zeros((), device=device), "peak_lr": rate}
        return {"params": [*parameters], "weight_decay": decay} | rates

    others = (one for one in view.parameters() if not any(one is p for p in matrices))
    global_parameters = objective.detector.global_views.parameters()
    groups = [
        create_group(others, LEARNING_RATE, LOCAL_WEIGHT_DECAY),
        create_group(global_parameters, LEARNING_RATE, GLOBAL_WEIGHT_DECAY),
        create_group([objective.prior_logits], PREVALENCE_LEARNING_RATES[is_large_batch], 0),
    ]
    adam = torch.optim.AdamW(
        groups, betas=(0.9, 0.99), fused=True, capturable=device.type == "cuda"
    )
    if not matrices:
        return [adam]
    return [adam, BatchedMuon([create_group(matrices, MUON_LEARNING_RATE, MUON_WEIGHT_DECAY)], {})]


def create_detector(
    shape: DetectorShape,
    local: LocalExamples,
    mirror: Tensor,
    global_features: Tensor,
    error_count: int,
    seed: int,
) -> Detector:
    """Return an untrained detector, whose inputs are scaled to `local`.

    Args:
        mirror: the permutation of the features that exchanges the head's with the tail's.
        global_features: the indices of the features that the global views read.
        error_count: the number of classes that are errors, which come first.
    """
    with seed_torch(seed):
        detector = Detector(shape)
    sample = local.features[:: 1 + len(local.label) // 50_000].float()
    sample = torch.cat([sample, sample[:, mirror]])
    detector.mean.copy_(sample.mean(0))
    detector.scale.copy_(1 / (sample.std(0) + 0.01))
    detector.global_features.copy_(torch.stack([global_features, mirror[global_features]]))
    counts = local.label.bincount(minlength=shape.class_count + 1)[1:] + 1.0
    counts[error_count:] = 1e-30
    detector.doubt_weights.copy_(counts.log().log_softmax(0))
    return detector


def _gather_rows(tensor: Tensor, indices: Tensor) -> Tensor:
    return tensor.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def _draw_batches(examples: Tensor, step_count: int, batch_size: int) -> Tensor:
    """Return (steps, batch size) of `examples`: one permutation of them after another."""
    size = step_count * batch_size
    epochs = [torch.randperm(len(examples)) for _ in range(size // len(examples) + 1)]
    return examples[torch.cat(epochs)[:size]].view(step_count, batch_size)
