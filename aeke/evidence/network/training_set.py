"""Assemble examples into a training set, and turn the trained weights into a fitted network."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from aeke.evidence.config import FusionConfig
from aeke.evidence.kinds import BATCH, CONFUSED
from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.examples import IGNORED, REAL, concatenate_examples
from aeke.evidence.network.fitted import FittedNetwork, NetworkSpec
from aeke.evidence.network.relation_rates import RelationRates
from aeke.evidence.state import Arrays
from aeke.features.blocks import STATISTIC_COUNT, TIES
from aeke.features.companions import Companions
from aeke.features.extractor import FeatureExtractor, get_mirror_indices
from aeke.models.detector import FOLD_COUNT, DetectorShape, GlobalViewShape
from aeke.training.detector import (
    PART_COUNT,
    BlockExamples,
    DetectorSchedule,
    DetectorTrainer,
    LocalExamples,
    create_detector,
)

MIN_CLASS_EXAMPLES = 30
MAX_SMALL_GRAPH = 20_000  # a smaller one gets twice the members, so that all of it is held out
MAX_RELATION_EMBEDDINGS = 1024
MAX_EPOCHS, MIN_STEPS = 5, 100  # with more, the network recognises a small graph's triples
# The local view learns the graph's own bad batches as truths, and not the planted ones. With its
# higher outputs, the view of batches would tell the two apart, and miss the former.
GLOBAL_VIEWS = {
    BATCH: GlobalViewShape(layer_count=1, max_doubt=-2.0),
    CONFUSED: GlobalViewShape(layer_count=2, max_doubt=30.0),
}
BLOCK_ROWS = {BATCH: 5, CONFUSED: 16}  # of each global view, in a full batch
MIN_BATCH_SIZE, FULL_BATCH_SIZE, STEPS_PER_EPOCH = 96, 1024, 60


class HeldOutExamples(NamedTuple):
    ratios: np.ndarray  # (n, classes)
    labels: np.ndarray
    embeddings: np.ndarray  # the index of each one's relation embedding
    real_rows: np.ndarray  # of the real ones, which come first


@dataclass(frozen=True)
class TrainingSet:
    extractor: FeatureExtractor
    companions: Companions
    spec: NetworkSpec
    relation_index: np.ndarray
    real_rows: np.ndarray
    local: Arrays  # the real examples, and then the corruptions
    blocks: dict[str, Arrays]  # by kind of group
    held_out_blocks: dict[str, Arrays]  # with planted groups

    @classmethod
    def assemble(
        cls,
        extractor: FeatureExtractor,
        companions: Companions,
        classes: list[CorruptionClass],
        config: FusionConfig,
        real: Arrays,
        corruptions: Arrays,
        blocks: Mapping[str, Arrays],
    ) -> "TrainingSet":
        """Leave out the classes with too few examples. The first stays if no error class would."""
        class_sizes = np.bincount(corruptions["label"], minlength=len(classes) + 1)[1:]
        is_kept = class_sizes >= MIN_CLASS_EXAMPLES
        is_kept[0] |= not any(
            one.is_error for one, kept in zip(classes, is_kept, strict=True) if kept
        )
        is_label_kept = np.concatenate([[True], is_kept])
        labels = np.where(is_label_kept, np.cumsum(is_label_kept) - 1, IGNORED)
        corruptions = corruptions | {"label": labels[corruptions["label"]]}
        corruptions = _select_examples(corruptions, corruptions["label"] != IGNORED)
        training_blocks, held_out_blocks = {}, {}
        for kind, examples in blocks.items():
            # The last rows are of other entities, and mostly of other copies of the graph.
            cases = np.flatnonzero(examples["fold"] == FOLD_COUNT)
            if held_out_count := len(cases) // PART_COUNT:
                held_out_blocks[kind] = _select_examples(examples, cases[-held_out_count:])
                rows = np.delete(np.arange(len(examples["fold"])), cases[-held_out_count:])
                training_blocks[kind] = _select_examples(examples, rows)

        sizes = np.bincount(real["relation"], minlength=len(extractor.context.graph.role_size) // 2)
        common = np.argsort(-sizes, kind="stable")[:MAX_RELATION_EMBEDDINGS]
        relation_index = np.zeros(len(sizes), np.int64)
        relation_index[common] = 1 + np.arange(len(common))
        kept = tuple(one for one, is_used in zip(classes, is_kept, strict=True) if is_used)
        member_count = config.networks * (2 if len(real["label"]) <= MAX_SMALL_GRAPH else 1)
        shape = DetectorShape(
            len(extractor.names),
            len(extractor.global_indices),
            len(common) + 1,
            len(kept),
            len(TIES),
            STATISTIC_COUNT,
            member_count,
            config.width,
            config.attention_width,
            {kind: GLOBAL_VIEWS[kind] for kind in training_blocks},
        )
        return cls(
            extractor,
            companions,
            NetworkSpec(tuple(extractor.groups), kept, shape),
            relation_index,
            real["row"],
            concatenate_examples([{name: real[name] for name in corruptions}, corruptions]),
            training_blocks,
            held_out_blocks,
        )

    def get_schedule(self, max_steps: int) -> DetectorSchedule:
        size = 2 * len(self.real_rows)  # half of a batch is real
        batch_size = int(np.clip(size // STEPS_PER_EPOCH, MIN_BATCH_SIZE, FULL_BATCH_SIZE))
        steps = min(max_steps, max(MAX_EPOCHS * size // batch_size, MIN_STEPS))
        scale = math.sqrt(batch_size / FULL_BATCH_SIZE)
        block_rows = {kind: math.ceil(scale * BLOCK_ROWS[kind]) for kind in self.blocks}
        return DetectorSchedule(steps if self.local["label"].any() else 1, batch_size, block_rows)

    def create_trainer(self, max_steps: int, seed: int) -> DetectorTrainer:
        """The trainer takes over the features of `blocks`."""
        relation = self.relation_index[self.local["relation"]]
        local = LocalExamples(
            *map(torch.tensor, (self.local["features"], relation, self.local["label"]))
        )
        detector = create_detector(
            self.spec.shape,
            local,
            torch.from_numpy(get_mirror_indices(self.extractor.names)),
            torch.tensor(self.extractor.global_indices),
            len(self.spec.error_classes),
            seed,
        )
        examples = {}
        for kind, blocks in self.blocks.items():
            relation, side = np.divmod(blocks["role"], 2)
            arrays = blocks | {"role": 2 * self.relation_index[relation] + side}
            examples[kind] = BlockExamples(**{n: torch.from_numpy(a) for n, a in arrays.items()})
        # Pairs exist in few relations, whose true triples they would claim.
        paired = [index for index, one in enumerate(self.spec.classes) if one.mode == "paired"]
        schedule = self.get_schedule(max_steps)
        return DetectorTrainer(local, examples, detector, schedule, seed, paired)

    def train_in_process(self, max_steps: int, seed: int) -> FittedNetwork:
        """Return the uncalibrated network, trained without workers or checkpoints."""
        trainer = self.create_trainer(max_steps, seed)
        for step in range(trainer.schedule.steps):
            trainer.train_step(step)
        return self.create_network(trainer.objective.state_dict())

    def create_network(self, state: dict[str, torch.Tensor]) -> FittedNetwork:
        """Return the uncalibrated network, from the state of the trainer's objective."""
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in state.items()}
        prior_logits = arrays.pop("prior_logits").astype(np.float64)
        network = FittedNetwork(
            self.extractor,
            self.companions,
            self.spec,
            {name.removeprefix("detector."): array for name, array in arrays.items()},
            self.relation_index,
            counted_sizes=self.extractor.context.graph.role_size[::2],
            prevalence=softmax(np.append(prior_logits, 0))[:-1],
            relation_rates=RelationRates.create_empty(
                (self.spec.shape.relation_count, len(self.spec.error_classes) + 1)
            ),
            typical_features=np.empty(0),
        )
        return replace(network, typical_features=self._compute_typical_features(network))

    def compute_concentration(self) -> np.ndarray:
        """Return (errors, errors): the mean share of real triples that class j would make up, at a
        prevalence of 1, in the relations of class i's corruptions."""
        shape = 1 + len(self.spec.classes), self.spec.shape.relation_count
        keys = self.local["label"] * shape[1] + self.relation_index[self.local["relation"]]
        counts = np.bincount(keys, minlength=np.prod(shape)).reshape(shape) + 1e-9
        real, *errors = (counts / counts.sum(axis=1, keepdims=True))[
            : 1 + len(self.spec.error_classes)
        ]
        return np.array(errors) @ (errors / (real + 1 / len(self.real_rows))).T

    def judge_held_out_examples(self, network: FittedNetwork) -> HeldOutExamples:
        """Judge local examples, each by a member that has not trained on it."""
        parts, labels = min(self.spec.shape.member_count, PART_COUNT), self.local["label"]
        indices = np.flatnonzero(np.arange(len(labels)) % PART_COUNT < parts)
        examples = _select_examples(self.local, indices)
        ratios = network.compute_member_ratios(examples["features"], examples["relation"], parts)
        return HeldOutExamples(
            ratios[indices % PART_COUNT, np.arange(len(indices))],
            labels[indices],
            self.relation_index[examples["relation"]],
            self.real_rows[indices[indices < len(self.real_rows)]],
        )

    def _compute_typical_features(self, network: FittedNetwork) -> np.ndarray:
        """Return the median features of some of each relation's likelier triples."""
        sample = _select_examples(self.local, np.flatnonzero(self.local["label"] == REAL)[:100_000])
        logits = network.combine_ratios(
            network.compute_member_ratios(sample["features"], sample["relation"], 1)[0]
        )
        likely = np.flatnonzero(logits <= np.quantile(logits, 0.9))
        index = self.relation_index[sample["relation"][likely]]
        sizes = np.bincount(index, minlength=self.spec.shape.relation_count)
        groups = np.split(likely[np.argsort(index, kind="stable")], np.cumsum(sizes)[:-1])
        chosen = ((group if len(group) else likely)[:255] for group in groups)
        return np.array(
            [np.median(sample["features"][i].astype(np.float32), axis=0) for i in chosen],
            np.float16,
        )


def _select_examples(examples: Arrays, selection: np.ndarray | slice) -> Arrays:
    return {name: array[selection] for name, array in examples.items()}
