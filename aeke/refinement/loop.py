"""The IterefinE loop (Arora et al., 2020): PSL filters and types the graph; TypeE feeds back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from aeke import progress
from aeke.detection.thresholds import find_f1_threshold
from aeke.evidence.network.classes import CorruptionClass
from aeke.graph.corruptions import find_first_occurrences
from aeke.graph.incidence import find_rows
from aeke.metrics.logistic_regression import shift_to_rate
from aeke.refinement.calibration import (
    CalibrationSet,
    compute_expected_f1,
    select_threshold_from_labels,
)
from aeke.refinement.config import METHODS, RefineConfig
from aeke.refinement.extractor import AuditResult
from aeke.refinement.injection import (
    inject_corruptions,
    inject_labelled_triples,
    sample_source_pool,
)
from aeke.refinement.labels import Labels
from aeke.refinement.problem import PslProblem
from aeke.refinement.round_scores import RoundScores, combine_plausibility

if TYPE_CHECKING:
    from aeke.refinement.fold_embeddings import FoldEmbeddings

MIN_F1_GAIN = 0.003  # a round that gains less is the last
MIN_THRESHOLD_MARGIN = 0.5  # of the threshold above the median logit
MAX_F1_LOSS = 0.01  # a last round that loses more is discarded


class RoundResult(NamedTuple):
    """An array is empty if the method does not compute it."""

    logits: np.ndarray  # (rows,): error logits
    threshold: np.ndarray  # the logit from which a row is rejected
    f1: np.ndarray  # at that threshold: on the labels, or else expected from the logits
    detector_logits: np.ndarray
    plausibility: np.ndarray  # (rows, 2)
    feedback: np.ndarray
    guesses: np.ndarray  # (n, 3): the triples that TypeE has predicted in all rounds so far
    guess_probabilities: np.ndarray

    @property
    def is_kept(self) -> np.ndarray:
        return self.logits < self.threshold

    def infer_truth(self, problem: PslProblem) -> np.ndarray:
        """Return the truth value of each atom of `problem`, which must have no injected triples."""
        return problem.psl.infer_truth(
            problem.build_observations(self.detector_logits, self.feedback)
        )


# Takes a round's number and a function that computes it. Loads the round if it has a checkpoint.
RoundCache = Callable[[int, Callable[[], RoundResult]], RoundResult]


@dataclass(frozen=True)
class RefinementLoop:
    problem: PslProblem  # without injected triples or guesses
    audited: AuditResult | None
    labels: Labels | None
    seed: int

    @property
    def config(self) -> RefineConfig:
        return self.problem.candidates.config

    @property
    def triple_count(self) -> int:
        return self.problem.candidates.graph.size

    def run(self, cache: RoundCache) -> tuple[RoundResult, list[RoundResult]]:
        """Return the selected round and all rounds. Round 0 is PSL alone."""
        config = self.config
        rounds = [cache(0, lambda: self._run_round(0, None))]
        last_number = config.rounds if self._is_iterative else config.method != "psl"
        for number in range(1, last_number + 1):
            progress.log_message(f"Round {number}, from {rounds[-1].is_kept.sum():,} triples")
            rounds.append(cache(number, lambda: self._run_round(len(rounds), rounds[-1])))
            # Round 0 has fewer scores, so its expected F1 is not comparable with that of round 1.
            if config.early_stop and number > 1 and rounds[-1].f1 < rounds[-2].f1 + MIN_F1_GAIN:
                return rounds[-1 - int(rounds[-1].f1 < rounds[-2].f1 - MAX_F1_LOSS)], rounds
        return rounds[-1], rounds

    def _run_round(self, number: int, previous: RoundResult | None) -> RoundResult:
        """Fit the embeddings on the triples that `previous` kept, then score and calibrate."""
        rng = np.random.default_rng([self.seed, 2, number])
        size = self.triple_count
        audited, predictions = self.audited, self.audited and self.audited.predictions
        refits_detector = bool(
            previous and self._is_iterative and audited and audited.is_very_noisy
        )
        if previous is None or (refits_detector and number == 1):
            logits = (
                audited.compute_initial_logits()
                if audited
                else self.problem.compute_stated_logits() - 30
            )
            is_kept = logits < find_f1_threshold(logits)
        else:
            logits, is_kept = previous.logits, previous.is_kept
        pool = sample_source_pool(self.problem, logits, audited, rng)
        embeddings = (
            self._train_embeddings(previous, is_kept, int(rng.integers(2**31))) if previous else []
        )
        if refits_detector and audited:
            predictions = audited.refit(is_kept, pool, embeddings[0].compute_plausibility, rng)

        if self.labels:
            problem, examples = inject_labelled_triples(self.problem, self.labels)
        else:
            class_priors = predictions.class_priors if predictions else self._get_uniform_priors()
            problem, examples = inject_corruptions(self.problem, pool, class_priors, rng)
        plausibilities = [
            embedding.compute_plausibility(problem.triples, problem.masked_rows)
            for embedding in embeddings
        ]
        scores = RoundScores(problem, plausibilities)
        if audited and predictions:
            scores = scores.with_detector(audited, predictions)
        guesses = np.empty((0, 3), int), np.empty(0)
        if previous and self._is_iterative:
            feedback, upper = self._compute_feedback(scores, is_kept, examples)
            scores = replace(scores, feedback=feedback)
            guesses = self._extend_guesses(previous, embeddings[0], upper, rng)
        if len(examples.false_indices):
            logits = scores.compute_logits(examples, self.problem)
        if predictions and audited and audited.is_very_noisy:
            rate = max(audited.rate, predictions.rate if refits_detector else 0)
            logits = logits + shift_to_rate(logits[:size], rate)
        if refits_detector and previous and number > 1:  # averaging reduces the variance
            logits[:size] = (logits[:size] + previous.logits) / 2
        if examples.has_labels:
            threshold, f1 = select_threshold_from_labels(logits, examples)
        else:
            # Scores that barely separate the classes must not flag typical triples.
            threshold = max(
                find_f1_threshold(logits[:size]),
                float(np.median(logits[:size])) + MIN_THRESHOLD_MARGIN,
            )
            f1 = compute_expected_f1(logits[:size], threshold)
        mean_plausibility = (
            np.mean(scores.plausibilities, axis=0)[:size] if embeddings else np.empty((0, 2))
        )
        observed = scores.detector_logits[:size], mean_plausibility, scores.feedback[:size]
        self.problem.psl.reset_warm_start()  # a run that resumes after this round has none
        return RoundResult(logits[:size], np.array(threshold), np.array(f1), *observed, *guesses)

    def _get_uniform_priors(self) -> dict[CorruptionClass, float]:
        """Return equal priors for the configured corruptions, for a run without a detector."""
        return {
            CorruptionClass(kind, "graph", mode, 1): 1.0
            for kind in self.config.probes
            for mode in ("added", "replacing")
        }

    def _compute_feedback(
        self, scores: RoundScores, is_kept: np.ndarray, examples: CalibrationSet
    ) -> tuple[np.ndarray, float]:
        """Return TypeE's feedback on each triple (1, 0 or -1), and the threshold for 1."""
        plausibility = combine_plausibility(scores.plausibilities[0])
        positives = plausibility[: self.triple_count][is_kept]
        negatives = plausibility[examples.false_indices]
        upper = positives.mean() + self.config.positive * positives.std()
        lower = -np.inf
        if len(negatives):
            lower = negatives.mean() - self.config.negative * negatives.std()
        return (plausibility > upper).astype(np.int8) - (plausibility < lower), upper

    @property
    def _is_iterative(self) -> bool:
        """False for the baselines, which train once on the unfiltered graph."""
        return self.config.method.startswith("typee")

    def _train_embeddings(
        self, previous: RoundResult, is_kept: np.ndarray, seed: int
    ) -> list["FoldEmbeddings"]:
        # These modules import torch, which PSL alone does not need.
        from aeke.refinement.entity_types import assign_fold_types
        from aeke.refinement.fold_embeddings import FoldEmbeddings
        from aeke.training.links.typed import TypedConfig

        config, triples, is_iterative = self.config, self.problem.triples, self._is_iterative
        truth = previous.infer_truth(self.problem) if is_iterative else None
        types = assign_fold_types(self.problem, truth, is_kept, config.folds)
        sizes = config.dim, config.type_dim, config.epochs
        configs = [TypedConfig(*parts, *sizes) for parts in METHODS[config.method]]
        is_trained_on = is_kept | (not is_iterative)
        return [FoldEmbeddings.train(triples, is_trained_on, types, c, seed) for c in configs]

    def _extend_guesses(
        self,
        previous: RoundResult,
        folds: "FoldEmbeddings",
        min_plausibility: float,
        rng: Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the previous guesses followed by new ones, up to the limit `config.growth`."""
        triples, probabilities = folds.predict_triples(previous.is_kept, rng)
        is_new = find_rows(self.problem.candidates.graph.incidence, triples) < 0
        plausibility = folds.compute_plausibility(triples, np.full(len(triples), -1))
        is_new &= combine_plausibility(plausibility) > min_plausibility
        order = np.flatnonzero(is_new)[np.argsort(-probabilities[is_new], kind="stable")]
        triples = np.vstack([previous.guesses, triples[order]])
        probabilities = np.append(previous.guess_probabilities, probabilities[order])
        selected = find_first_occurrences(triples)[: int(self.config.growth * self.triple_count)]
        return triples[selected], probabilities[selected]
