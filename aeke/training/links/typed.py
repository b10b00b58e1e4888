"""Train TypeE on triples in memory, and score triples that it was not trained on."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aeke.graph.incidence import build_incidence_in_memory
from aeke.graph.relation_groups import build_relation_index
from aeke.graph.segments import expand_segments
from aeke.models.scoring.function import split_directions
from aeke.models.scoring.table import FUNCTIONS
from aeke.models.typed import ExplicitTypes, TypeE
from aeke.training.distributed import SINGLE_CPU
from aeke.training.links.config import LinkConfig
from aeke.training.links.sampler import TrainingGraph
from aeke.training.links.trainer import LinkTrainer
from aeke.training.stored_model import seed_torch

GROUP_SIZE, MAX_GROUPS = 64, 32  # triples of one relation, and such groups in a batch
MIN_STEPS_PER_EPOCH = 48
NEGATIVE_COUNT, LEARNING_RATE, INITIAL_STD = 32, 0.3, 0.1
REFERENCE_COUNT = 128  # of a relation's ends, against which a triple's ends are scored
MAX_ANSWERS = 2048  # of a relation's most frequent ends, among which one is predicted


class TypedConfig(NamedTuple):
    function: str
    types: str  # "none", "implicit" or "explicit"
    dim: int
    type_dim: int
    epochs: int


def create_typed_function(config: TypedConfig, types: ExplicitTypes, seed: int) -> TypeE:
    """It uses torch's global generator, so it is not thread-safe."""
    with seed_torch(seed):
        base = FUNCTIONS[config.function](len(types.by_directed_relation) // 2, config.dim)
        type_dim = 0 if config.types == "none" else config.type_dim
        return TypeE(base, type_dim, types if config.types == "explicit" else None)


def train_typed_model(
    function: TypeE, triples: np.ndarray, entity_count: int, epochs: int, seed: int
) -> "TypedModel":
    """Train on the CPU, without checkpoints. An entity with no triple gets a zero vector."""
    rng = np.random.default_rng(seed)
    vectors = torch.zeros(entity_count, function.dim)
    triples = rng.permutation(triples.astype(np.int64))
    if len(triples):
        groups = len(triples) // (GROUP_SIZE * MIN_STEPS_PER_EPOCH)
        config = LinkConfig(
            epochs=epochs,
            held_out=0,
            group=min(GROUP_SIZE, max(len(triples) // MIN_STEPS_PER_EPOCH, 8)),
            groups=min(max(groups, 1), MAX_GROUPS),
            negatives=NEGATIVE_COUNT,
            relation_weight=0,
            learning_rate=LEARNING_RATE,
        )
        incidence = build_incidence_in_memory(triples, entity_count)
        graph = TrainingGraph(incidence, build_relation_index(triples, len(function.relations)))
        trainer = LinkTrainer(graph, function, config, seed, SINGLE_CPU)
        vectors = trainer.entities.weights
        vectors.normal_(std=INITIAL_STD, generator=torch.Generator().manual_seed(seed))
        for step in range(trainer.schedule.steps):
            trainer.train_step(step)
        vectors[np.diff(incidence.start) == 0] = 0
    return TypedModel(function, vectors, triples)


class TypedModel:
    """A trained TypeE, with the triples that it was trained on, in a random order."""

    @torch.no_grad()
    def __init__(self, function: TypeE, vectors: Tensor, triples: np.ndarray) -> None:
        self._function = function
        relation_count = len(function.relations)
        self._entities = function.extend_entities(vectors, torch.arange(len(vectors)))
        relations = function.extend_relations(function.relations, torch.arange(relation_count))
        self._directed_relations = split_directions(relations.detach())
        self._starts, rows = build_relation_index(triples, relation_count)
        self._triples, self._counts = triples[rows], np.diff(self._starts)

    @torch.no_grad()
    def compute_plausibility(self, triples: np.ndarray) -> np.ndarray:
        """Return (triples, 2): the log ratio of the head's and the tail's score to a typical end's.

        It is 0 for a relation that has no training triple.
        """
        ratios = np.zeros((len(triples), 2), np.float32)
        known_rows = np.flatnonzero(self._counts[triples[:, 1]])
        groups = known_rows[_group_by_relation(triples[known_rows, 1])]
        for offset in range(0, len(groups), MAX_GROUPS):
            rows = groups[offset : offset + MAX_GROUPS]
            relation = triples[rows[:, :1], 1]
            positions = np.arange(REFERENCE_COUNT) * self._counts[relation] // REFERENCE_COUNT
            references = self._triples[self._starts[relation] + positions]
            for side in (0, 1):
                queries = self._build_queries(triples[rows], side)
                own = self._function.score_pairs(queries, self._get_ends(triples[rows], side))
                typical = self._function.score_all(queries, self._get_ends(references, side))
                ratios[rows, side] = (own - typical.logsumexp(-1)).numpy() + np.log(REFERENCE_COUNT)
        return ratios

    @torch.no_grad()
    def predict_ends(self, triples: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `triples` with the most probable head (side 0) or tail, and its probability."""
        completed = triples.copy()
        probabilities = np.zeros(len(triples))
        for relation in np.intersect1d(triples[:, 1], np.flatnonzero(self._counts)).tolist():
            rows = np.flatnonzero(triples[:, 1] == relation)
            ends = self._triples[self._starts[relation] : self._starts[relation + 1], 2 * side]
            answers, counts = np.unique(ends, return_counts=True)
            frequent = np.argsort(-counts, kind="stable")[:MAX_ANSWERS]
            answers, counts = answers[frequent], counts[frequent]
            queries = self._build_queries(triples[rows], side)
            scores = self._function.score_all(queries, self._entities[answers])
            best = (scores + torch.from_numpy(counts).float().log()).softmax(-1).max(-1)
            completed[rows, 2 * side] = answers[best.indices.numpy()]
            probabilities[rows] = best.values.numpy() * counts.sum() / len(ends)
        return completed, probabilities

    def _get_ends(self, triples: np.ndarray, side: int) -> Tensor:
        return self._entities[triples[..., 2 * side].astype(np.int64)]

    def _build_queries(self, triples: np.ndarray, side: int) -> Tensor:
        """Return the queries whose answers are the heads (side 0) or the tails."""
        relations = self._directed_relations[2 * triples[..., 1].astype(np.int64) + 1 - side]
        return self._function.combine(self._get_ends(triples, 1 - side), relations)


def _group_by_relation(relations: np.ndarray) -> np.ndarray:
    """Return (groups, GROUP_SIZE) indices of one relation each. A group is padded with repeats."""
    counts = np.bincount(relations)
    relation, group = expand_segments(-(-counts // GROUP_SIZE))
    positions = (group[:, None] * GROUP_SIZE + np.arange(GROUP_SIZE)) % counts[relation, None]
    starts = np.cumsum(counts) - counts
    return np.argsort(relations, kind="stable")[starts[relation, None] + positions]
