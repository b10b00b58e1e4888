"""Turn the local view's outputs into probabilities, as far as held-out examples support them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from aeke.evidence.conflicts import compute_conflict_terms, find_conflicts
from aeke.evidence.kinds import TYPE_ERROR_KINDS
from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.examples import REAL
from aeke.evidence.network.fitted import FittedNetwork
from aeke.evidence.network.prevalence import (
    MIN_TRIPLES,
    UNCONFIRMED_CEILING,
    Calibration,
    Gap,
    Prevalence,
    WeightedScores,
    estimate_prevalence,
    find_gap,
    fit_calibration,
)
from aeke.evidence.network.relation_rates import fit_relation_rates
from aeke.evidence.network.training_set import HeldOutExamples, TrainingSet

# A class with this weight that would make up more than this share of its relations is their truth.
MIN_CLAIMING_WEIGHT, MAX_CLAIMED_SHARE = 0.05, 0.35
# Real errors are spread less evenly than planted ones, so the estimate misses some. This share is
# added to it, over all classes, and decides the order of the triples where no error is counted.
UNCOUNTED_PREVALENCE = 0.004
# Of a gap. The network learns a small graph's errors in part, so they can score below 0.
MIN_POOLED_CONTRAST, MIN_POOLED_TOP = 2, -1.0


@dataclass(frozen=True)
class _MixtureScores:
    """Held-out log likelihood ratios of one mixture of error classes."""

    real: WeightedScores
    planted: WeightedScores
    embeddings: np.ndarray  # of the real triples

    @classmethod
    def compute(
        cls,
        network: FittedNetwork,
        held_out: HeldOutExamples,
        weights: np.ndarray,
        real_weights: np.ndarray,
    ) -> "_MixtureScores":
        scores, labels = network.compute_error_ratio(held_out.ratios, weights), held_out.labels
        is_real, is_planted = labels == REAL, (labels != REAL) & (labels <= len(weights))
        classes = labels[is_planted] - 1
        planted_weights = weights[classes] / np.bincount(classes)[classes]
        return cls(
            WeightedScores(scores[is_real], real_weights),
            WeightedScores(scores[is_planted], planted_weights),
            held_out.embeddings[is_real],
        )

    def find_pooled_gap(self) -> tuple[Gap | None, np.ndarray]:
        """Search the predictable relations together. Return the gap, and their embeddings."""
        sizes = np.bincount(self.embeddings)
        unsupported = np.bincount(self.embeddings, self.real.scores > MIN_POOLED_TOP)
        embeddings = np.flatnonzero((sizes > 0) & (unsupported <= MAX_CLAIMED_SHARE * sizes))
        # The others still count towards the size of the graph.
        is_pooled = np.isin(self.embeddings, embeddings)
        real = self.real._replace(scores=np.where(is_pooled, self.real.scores, -np.inf))
        return find_gap(real, self.planted, MIN_POOLED_CONTRAST, MIN_POOLED_TOP), embeddings

    def estimate_prevalence(self) -> Prevalence:
        prevalence, (gap, _) = estimate_prevalence(self.real, self.planted), self.find_pooled_gap()
        return gap.prevalence if gap and gap.prevalence.low > prevalence.low else prevalence


def calibrate_classes(network: FittedNetwork, training_set: TrainingSet) -> FittedNetwork:
    """Set the prevalence of each class of single errors, the calibration, and relations' rates."""
    classes, held_out = network.spec.error_classes, training_set.judge_held_out_examples(network)
    counts = np.bincount(held_out.labels, minlength=1 + len(classes))[: 1 + len(classes)]
    uncounted = _distribute_uncounted_prevalence(classes, counts[1:])
    unidentified = network.with_error_prevalence(uncounted).with_estimate(
        "single", Prevalence(None, 0, 1), Calibration(ceiling=UNCONFIRMED_CEILING)
    )
    is_large = len(network.extractor.context.triples) >= MIN_TRIPLES
    if not (is_large and counts[REAL] and counts[1:].any()):
        return unidentified
    own_logits, other_logits = _judge_conflicts(network, held_out.real_rows)
    # The share of each real triple's error probability that no conflicting value explains away.
    real_weights = expit(own_logits + compute_conflict_terms(other_logits)) / expit(own_logits)
    score_mixture = partial(_MixtureScores.compute, network, held_out, real_weights=real_weights)
    if not (counted := _count_errors(network, training_set, score_mixture)):
        return unidentified

    class_prevalence, estimate = counted
    network = network.with_error_prevalence(prevalence := class_prevalence + uncounted)
    scores = score_mixture(prevalence)
    real = WeightedScores.from_scores(scores.real.scores)
    slope, intercept, _ = fit_calibration(real, scores.planted, prevalence.sum())
    responsibility = expit(own_logits - other_logits.max(axis=1))  # of two values of the right type
    rates = fit_relation_rates(
        network.append_mixture_ratio(held_out.ratios),
        held_out.labels,
        held_out.embeddings,
        np.where([one.kind in TYPE_ERROR_KINDS for one in classes], 1, responsibility[:, None]),
        classes,
        network.spec.shape.relation_count,
        class_prevalence.sum(),
    )
    gap, embeddings = scores.find_pooled_gap()
    if gap:
        rates.gap_centre[embeddings, -1], rates.gap_logit[embeddings, -1] = gap[:2]
    calibration = Calibration(slope, intercept - float(logit(prevalence.sum())))
    return replace(network, relation_rates=rates).with_estimate("single", estimate, calibration)


def _distribute_uncounted_prevalence(
    classes: Sequence[CorruptionClass], example_counts: np.ndarray
) -> np.ndarray:
    """Give half to all classes and half to `popular`, each in proportion to its examples.

    Only `popular` keeps each entity's frequency. Against the other kinds, any triple with a common
    value looks true.
    """
    weights = example_counts + 1
    popular = weights * [one.kind == "popular" for one in classes]
    shares = weights / weights.sum() + popular / max(popular.sum(), 1)
    return UNCOUNTED_PREVALENCE * shares / shares.sum()


def _count_errors(
    network: FittedNetwork,
    training_set: TrainingSet,
    score_mixture: Callable[[np.ndarray], _MixtureScores],
) -> tuple[np.ndarray, Prevalence] | None:
    """Return each class's prevalence and their total, for the widest mixture that is identified."""
    concentration = training_set.compute_concentration()
    for is_counted in _list_class_selections(network):
        weights = network.error_prevalence * is_counted + 1e-12
        weights /= weights.sum()
        prevalence = score_mixture(weights).estimate_prevalence()
        if prevalence.estimate is not None:
            claims = prevalence.estimate * (concentration @ weights)
            if claims[weights >= MIN_CLAIMING_WEIGHT].max(initial=0) <= MAX_CLAIMED_SHARE:
                return prevalence.estimate * weights, prevalence
    return None


def _list_class_selections(network: FittedNetwork) -> list[np.ndarray]:
    """Return masks of the unpaired classes, of the plain ones, and of the plain added ones.

    Pairs exist in few relations, and are counted there.
    """
    classes = network.spec.error_classes
    is_unpaired = np.array([one.mode != "paired" for one in classes])
    is_plain = is_unpaired & [not one.is_subtle for one in classes]
    masks = is_unpaired, is_plain, is_plain & [one.mode == "added" for one in classes]
    return [mask for mask in masks if mask.any()]


def _judge_conflicts(network: FittedNetwork, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's error logit, or 0 without a conflict, and its conflicting values' logits.

    The latter are padded with -inf.
    """
    context = network.extractor.context
    others = find_conflicts(context, context.triples[rows], rows).rows
    table = np.column_stack([np.where((others >= 0).any(axis=1), rows, -1), others])
    judged, inverse = np.unique(table[table >= 0], return_inverse=True)
    logits = np.full(table.shape, -np.inf)
    logits[:, 0] = 0
    ratios = network.judge(context.triples[judged], judged)
    logits[table >= 0] = network.combine_ratios(ratios)[inverse]
    return logits[:, 0], logits[:, 1:]
