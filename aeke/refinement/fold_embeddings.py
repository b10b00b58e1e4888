"""Cross-fitted TypeE. An embedding memorises errors, so no model scores its training triples."""

from dataclasses import dataclass

import numpy as np
import torch

from aeke import progress
from aeke.engines.threads import map_in_threads
from aeke.features.queries import hash_triples
from aeke.models.typed import ExplicitTypes
from aeke.training.links.typed import (
    TypedConfig,
    TypedModel,
    create_typed_function,
    train_typed_model,
)

MAX_QUERIES = 40_000  # per round, to predict new facts
MIN_GUESS_PROBABILITY = 0.5  # of a model's top prediction
MULTI_VALUED_FRACTION = 0.3


def assign_folds(triples: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each triple's fold. Triples of one entity pair share a fold, to avoid leaks."""
    entity_pairs = np.sort(triples[:, ::2], axis=1)
    return (hash_triples(np.column_stack([entity_pairs, entity_pairs[:, 0]])) >> 1) % fold_count


@dataclass(frozen=True)
class FoldEmbeddings:
    triples: np.ndarray  # all of the graph's triples
    models: list[TypedModel]

    @classmethod
    def train(
        cls,
        triples: np.ndarray,
        is_kept: np.ndarray,
        typings: list[ExplicitTypes],
        config: TypedConfig,
        seed: int,
    ) -> "FoldEmbeddings":
        """Train one model per fold, each on one thread so that the result is reproducible.

        `typings` has one entry per fold. Only the `triples` with `is_kept` are trained on.
        """
        fold_ids = assign_folds(triples, len(typings))
        thread_count = torch.get_num_threads()
        functions = [
            create_typed_function(config, typing, seed + fold_id)
            for fold_id, typing in enumerate(typings)
        ]

        def train_fold(fold_id: int) -> TypedModel:
            training_triples = triples[is_kept & (fold_ids != fold_id)]
            entity_count = len(typings[fold_id].by_entity)
            model = train_typed_model(
                functions[fold_id], training_triples, entity_count, config.epochs, seed + fold_id
            )
            advance(1)
            return model

        torch.set_num_threads(1)
        try:
            with progress.track_task("Training TypeE", len(typings)) as advance:
                return cls(triples, map_in_threads(train_fold, range(len(typings))))
        finally:
            torch.set_num_threads(thread_count)

    def compute_plausibility(self, triples: np.ndarray, masked_rows: np.ndarray) -> np.ndarray:
        """Return (triples, 2): the plausibility of the head and of the tail, out of fold.

        The fold is that of the triple's masked row, or its own where `masked_rows` is -1.
        """
        fold_ids = assign_folds(
            np.where(masked_rows[:, None] >= 0, self.triples[masked_rows], triples),
            len(self.models),
        )
        plausibility = np.empty((len(triples), 2), np.float32)
        for fold_id, model in enumerate(self.models):
            in_fold = fold_ids == fold_id
            plausibility[in_fold] = model.compute_plausibility(triples[in_fold])
        return plausibility

    def predict_triples(
        self, is_kept: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return confidently predicted triples and their probabilities. Many are in the graph."""
        predictions = []
        for side in (0, 1):
            candidates = self.triples[self._accepts_value(is_kept, side)]
            queries = rng.permutation(candidates)[: MAX_QUERIES // 2]
            fold_ids = assign_folds(queries, len(self.models))
            predictions += [
                model.predict_ends(queries[fold_ids == fold_id], side)
                for fold_id, model in enumerate(self.models)
            ]
        triples, probabilities = map(np.concatenate, zip(*predictions, strict=True))
        is_confident = (probabilities >= MIN_GUESS_PROBABILITY) & (triples[:, 0] != triples[:, 2])
        return triples[is_confident], probabilities[is_confident]

    def _accepts_value(self, is_kept: np.ndarray, side: int) -> np.ndarray:
        """Return a mask of triples whose `side` has no kept value, or is often multi-valued."""
        keys = self.triples[:, 1].astype(np.int64) << 32 | self.triples[:, 2 - 2 * side]
        unique_keys, group_ids = np.unique(keys, return_inverse=True)
        value_counts = np.bincount(group_ids, is_kept)
        multi_valued, nonempty = (
            np.bincount(unique_keys >> 32, value_counts > minimum) for minimum in (1, 0)
        )
        is_multi_valued = multi_valued >= MULTI_VALUED_FRACTION * nonempty
        return (value_counts[group_ids] == 0) | is_multi_valued[self.triples[:, 1]]
