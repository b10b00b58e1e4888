"""Estimate the prevalence of an error from the scores of real triples and of planted errors.

Take the score above which a share t of the planted errors lie. The share of real triples above it,
divided by t, is the tail ratio. If errors exist, it levels off at their prevalence as t falls. In a
clean graph it keeps falling, because true triples reach extreme scores more rarely than errors do.

A second test needs no counts of the most extreme scores: rare truths shade into the other triples'
scores, and a group of real triples that lies among the planted errors, beyond a gap, is false.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv, log_expit, logit

from aeke.metrics.logistic_regression import fit_logistic_regression

MIN_TRIPLES = 1000  # a smaller graph is only ranked
MAX_RATE = 0.5
# Pairs of t, between which the tail ratio's slope is measured and extrapolated to t = 0.
WINDOWS = np.array([[0.1, 0.3], [0.2, 0.5], [0.3, 0.7]])
# The ratio has levelled off if its slope is below the first, or below the second times its level.
MAX_SLOPE, MAX_RELATIVE_SLOPE = 0.125, 0.5
MAX_CLEAN_RATIO = 0.01  # with a lower ratio, errors are known to be few even if it has not
MIN_TAIL_COUNT = 8  # real triples, below which a window shows nothing
UNCONFIRMED_CEILING = -1.0  # the highest error logit of evidence that may rank, but not flag
MAX_PARTIAL_RATE = 0.25  # a larger part of a relation is likelier incomplete than false
MIN_PLANTED_RECALL = 0.8  # the share of the planted errors that lie above a gap
GAP_WIDTH, GAP_CANDIDATES = 2.0, 12  # a width in log likelihood ratio, and the positions tried


class WeightedScores(NamedTuple):
    scores: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> "WeightedScores":
        return cls(scores, np.ones(len(scores)))


class Prevalence(NamedTuple):
    """`estimate` is None if the data cannot tell errors from true triples that resemble them."""

    estimate: float | None
    low: float
    high: float

    @classmethod
    def from_count(cls, estimate: float, count: float) -> "Prevalence":
        margin = _compute_margin(count)
        return cls(estimate, estimate / margin, estimate * margin)


class Gap(NamedTuple):
    centre: float
    max_logit: float  # of the triples far above it
    prevalence: Prevalence  # of the real triples above it


class Calibration(NamedTuple):
    """A linear map of a log likelihood ratio, and a limit on the resulting error logit."""

    slope: float = 1.0
    intercept: float = 0.0
    ceiling: float | None = None

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.intercept

    def cap(self, logits: np.ndarray) -> np.ndarray:
        return logits if self.ceiling is None else apply_soft_ceiling(logits, self.ceiling)


def compute_confirmed_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return each triple's probability of being false, or 0 where the evidence only ranks."""
    return expit(logits) * (logits > UNCONFIRMED_CEILING)


def apply_soft_ceiling(logits: np.ndarray, ceiling: np.ndarray | float) -> np.ndarray:
    """Keep `logits` below `ceiling`, in the same order."""
    return ceiling + log_expit(logits - ceiling)


def estimate_prevalence(real: WeightedScores, planted: WeightedScores) -> Prevalence:
    """A real triple's weight is at most 1. No scored example may have trained the network."""
    thresholds = _find_tail_thresholds(planted, WINDOWS)
    counts = np.tensordot(real.weights, real.scores[:, None, None] >= thresholds, 1)
    (inner, outer), (inner_tail, outer_tail) = (counts / (len(real.scores) * WINDOWS)).T, WINDOWS.T
    # A rise within one standard error is no evidence of a slope.
    noise = outer * np.sqrt((outer_tail / inner_tail - 1) / (counts[:, 1] + 1))
    gradients = np.maximum(outer - inner - noise, 0) / (outer_tail - inner_tail)
    is_level = gradients <= np.maximum(MAX_SLOPE, MAX_RELATIVE_SLOPE * inner)
    limits = (outer - gradients * outer_tail).clip(0) * (
        is_level & (counts[:, 1] >= MIN_TAIL_COUNT)
    )
    best = int(limits.argmax())
    margin = _compute_margin(counts[best, 1])
    low, high = limits[best] / margin, (outer[best] + 1 / len(real.scores)) * margin
    is_identified = (limits[best] > 0 or inner[0] <= MAX_CLEAN_RATIO) and limits[best] < MAX_RATE
    estimate = float(limits[best]) if is_identified else None
    return Prevalence(estimate, float(low), float(min(high, 1)))


def find_gap(
    real: WeightedScores, planted: WeightedScores, min_contrast: float, min_top: float
) -> Gap | None:
    """Return the emptiest interval of `real` scores below those of most `planted` errors.

    It ends at `min_top` or above, and has `min_contrast` real triples above it for each one that
    may be in it. What a real triple's weight lacks of 1 counts as in it.
    """
    max_top = float(_find_tail_thresholds(planted, np.array(MIN_PLANTED_RECALL)))
    if max_top < min_top:
        return None
    tops = np.linspace(max_top, min_top, GAP_CANDIDATES)
    above = real.weights @ (real.scores[:, None] >= tops)
    shares = above / len(real.scores)
    inside = (real.scores[:, None] >= tops - GAP_WIDTH).sum(axis=0) - above
    max_inside = gammaincinv(inside + 1, 0.9)  # an upper confidence bound of the expected count
    contrasts = above / max_inside * (shares <= MAX_PARTIAL_RATE)
    if contrasts[best := contrasts.argmax()] < min_contrast:
        return None
    prevalence = Prevalence.from_count(float(shares[best]), above[best])
    return Gap(tops[best] - GAP_WIDTH / 2, np.log(above[best] / (inside[best] + 1)), prevalence)


def _compute_margin(count: float) -> float:
    """Return a factor of about two standard errors, for an estimate from `count` real triples."""
    return 1 + 2 / math.sqrt(count + 1)


def _find_tail_thresholds(scores: WeightedScores, shares: np.ndarray) -> np.ndarray:
    """Return the score above which each of `shares` of the weight lies."""
    return np.quantile(scores.scores, 1 - shares, weights=scores.weights, method="inverted_cdf")


def fit_calibration(
    real: WeightedScores, planted: WeightedScores, prevalence: float
) -> Calibration:
    """Fit the posterior p by telling planted from real examples, whose odds are p / prevalence."""
    scores = np.concatenate([real.scores, planted.scores]).astype(np.float64)
    is_planted = np.arange(len(scores)) >= len(real.scores)
    # The planted examples weigh as much as the graph's errors, which puts the fit where those are.
    scale = prevalence * len(real.scores) / planted.weights.sum()
    fit = fit_logistic_regression(
        np.column_stack([scores, np.ones(len(scores))]),
        is_planted.astype(np.float64),
        offsets=scores + logit(prevalence),
        sample_weights=np.append(real.weights, scale * planted.weights),
        prior_std=np.array([0.25, 3.0]),
        transform=lambda logits: (log_expit(logits), expit(-logits)),
    )
    return Calibration(
        float(1 + max(fit.weights[0], -0.5)), float(logit(prevalence) + fit.weights[1])
    )
