"""Calibrate a method's scores to error logits, on labels or else on corruptions.

The graph is a mixture of true and false triples, and corruptions are all false. If a triple is
false with probability g and the graph's error rate is π, then the density of corruptions at its
scores is g / π times that of the graph's triples.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from aeke.evidence.network.prevalence import MAX_RATE
from aeke.metrics.blas import limit_blas_threads
from aeke.metrics.logistic_regression import fit_logistic_regression

KNOT_QUANTILES = (0.1, 0.35, 0.7)  # of the false examples' scores
TAIL_FRACTIONS = (0.02, 0.05, 0.1, 0.2, 0.4)
PRIOR_STD = 1.0  # of each weight except the intercept
MIN_RATE = 1e-4
MIN_EXAMPLES_FOR_KNOTS = 100


class CalibrationSet(NamedTuple):
    """Indices into the score arrays."""

    false_indices: np.ndarray
    reference_indices: np.ndarray
    has_labels: bool  # the reference examples are known to be true, not sampled from the graph


class CalibrationFit(NamedTuple):
    logits: np.ndarray
    loss: float
    weight_count: int


def fit_error_logits(
    scores: list[np.ndarray], examples: CalibrationSet, rate: float = MIN_RATE
) -> CalibrationFit:
    """Fit error logits that are piecewise linear in each of `scores`, which are each (triples,).

    `rate` is the graph's error rate, and is used only without labels. At MIN_RATE the logits rank
    the triples but flag none.
    """
    indices = np.concatenate([examples.false_indices, examples.reference_indices])
    basis = _build_linear_splines(scores, indices, examples.false_indices)
    log_sampling_ratio = np.log(len(examples.false_indices) / len(examples.reference_indices))

    def compute_corruption_logits(error_logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logit that an example is a corruption, log(g / π), and its derivative."""
        return log_sampling_ratio - np.log(rate) + log_expit(error_logits), expit(-error_logits)

    prior_std = np.full(basis.shape[1], PRIOR_STD)
    initial_weights = np.zeros(basis.shape[1])
    prior_std[0], initial_weights[0] = np.inf, 0 if examples.has_labels else logit(rate)
    fit = fit_logistic_regression(
        basis[indices].astype(float),
        np.arange(len(indices)) < len(examples.false_indices),
        prior_std=prior_std,
        initial_weights=initial_weights,
        transform=None if examples.has_labels else compute_corruption_logits,
    )
    with limit_blas_threads():
        return CalibrationFit(basis @ fit.weights, fit.loss, len(fit.weights))


def _build_linear_splines(
    scores: list[np.ndarray], example_indices: np.ndarray, false_indices: np.ndarray
) -> np.ndarray:
    """Return (triples, columns): an intercept, and a standardised ramp per score and segment."""
    columns = [np.ones(len(scores[0]), np.float32)]
    quantiles = KNOT_QUANTILES if len(false_indices) >= MIN_EXAMPLES_FOR_KNOTS else ()
    for score in scores:
        example_scores = score[example_indices]
        knots = np.quantile(score[false_indices], quantiles)
        edges = np.unique([example_scores.min(), *knots, example_scores.max()])
        for low, high in pairwise(edges):
            # The first and the last segment extrapolate.
            ramp = score.clip(
                low if low > edges[0] else -np.inf, high if high < edges[-1] else np.inf
            )
            ramp = (ramp - ramp[example_indices].mean()) / example_scores.std()
            columns.append(ramp.astype(np.float32))
    return np.column_stack(columns)


def fit_with_estimated_rate(scores: list[np.ndarray], examples: CalibrationSet) -> CalibrationFit:
    """Estimate the error rate unless there are labels, and fit the error logits at that rate.

    In an upper tail of the corruptions' scores, the fraction of real triples over the fraction of
    corruptions is an upper bound of the rate. The tail with the lowest confidence bound is used.
    Scores that do not separate the two give no rate, and then nothing is flagged.
    """
    ranking = fit_error_logits(scores, examples)
    if examples.has_labels:
        return ranking
    corrupted, real = (ranking.logits[indices, None] for indices in examples[:2])
    thresholds = np.quantile(corrupted, 1 - np.array(TAIL_FRACTIONS))
    real_counts = (real >= thresholds).sum(axis=0)
    scale = len(real) * (corrupted >= thresholds).mean(axis=0)
    upper_bounds = (real_counts + 2 * np.sqrt(real_counts + 1)) / scale
    rate = ((real_counts + 0.5) / scale)[upper_bounds.argmin()]
    return fit_error_logits(scores, examples, rate) if MIN_RATE < rate < MAX_RATE else ranking


def adjust_detector_logits(
    logits: np.ndarray, scores: list[np.ndarray], examples: CalibrationSet, rate: float
) -> np.ndarray:
    """Return the detector's `logits`, adjusted by `scores` if they pass a BIC-like test."""
    base = fit_error_logits([logits], examples, rate)
    full = fit_error_logits([logits, *scores], examples, rate)
    penalty = np.log(len(examples.false_indices)) * (full.weight_count - base.weight_count)
    is_significant = base.loss - full.loss > penalty
    return logits + is_significant * (full.logits - base.logits)


def compute_expected_f1(logits: np.ndarray, threshold: float) -> float:
    """Return the F1 of flagging from `threshold`, if the error `logits` are calibrated."""
    probabilities, flagged = expit(logits), logits >= threshold
    return float(2 * probabilities[flagged].sum() / (flagged.sum() + probabilities.sum()))


def select_threshold_from_labels(
    logits: np.ndarray, examples: CalibrationSet
) -> tuple[float, float]:
    """Return the logit threshold with the best F1 on the labelled `examples`, and that F1."""
    example_logits = logits[np.concatenate([examples.false_indices, examples.reference_indices])]
    order = np.argsort(-example_logits, kind="stable")
    example_logits = example_logits[order]
    true_positives = np.cumsum(order < len(examples.false_indices))
    f1 = 2 * true_positives / (np.arange(1, len(example_logits) + 1) + len(examples.false_indices))
    best = int(np.argmax(f1 * np.append(np.diff(example_logits) < 0, True)))  # never within a tie
    return float(example_logits[best : best + 2].mean()), float(f1[best])
