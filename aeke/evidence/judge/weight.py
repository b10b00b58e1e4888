"""The log likelihood ratio of a model's answers, fitted on triples with known labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from aeke.metrics.logistic_regression import fit_logistic_regression

MIN_SCORE = 0.001
MIN_EXAMPLES = 5  # of each class
PRIOR_STD = 2.0
MIN_Z_SCORE = 2.0  # standard errors above a random classifier; below it, the weight is zero
# Corruptions are easier than real errors. So together they count as at most this many verdicts.
MAX_CONTROL_WEIGHT = 100


class Weight(NamedTuple):
    """An answer's log likelihood ratio is `intercept + slope * logit(score)`."""

    intercept: float = 0.0
    slope: float = 0.0

    def compute_terms(self, scores: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * _to_logits(scores)

    def compute_range(self) -> float:
        """Return the difference between the terms of a certain "no" and a certain "yes"."""
        return float(np.ptp(self.compute_terms(np.array([0.0, 1.0]))))


def _to_logits(scores: np.ndarray) -> np.ndarray:
    return logit(scores.clip(MIN_SCORE, 1 - MIN_SCORE))


def estimate_weight(scores: np.ndarray, is_false: np.ndarray, is_verdict: np.ndarray) -> Weight:
    """Fit one logistic regression to the controls and to people's verdicts. All are (examples,).

    Each of the two sets has its own share of false triples, which is an offset. A set without both
    classes says nothing of the slope. The result shrinks to zero as its z-score falls.
    """
    offsets, weights = np.zeros((2, len(scores)))
    for group, max_weight in ((~is_verdict, MAX_CONTROL_WEIGHT), (is_verdict, np.inf)):
        false_count, true_count = (group & is_false).sum(), (group & ~is_false).sum()
        if min(false_count, true_count) >= MIN_EXAMPLES:
            offsets[group] = np.log(false_count / true_count)
            weights[group] = min(max_weight / group.sum(), 1)
    logits = _to_logits(scores)
    if not weights.any() or np.ptp(logits[weights > 0]) == 0:
        return Weight()
    centre = logits[weights > 0].mean()
    scale = logits[weights > 0].std()
    standardized = (logits - centre) / scale
    design = np.column_stack([np.ones(len(scores)), standardized])
    intercept, slope = fit_logistic_regression(
        design, is_false * 1.0, offsets=offsets, sample_weights=weights, prior_std=PRIOR_STD
    ).weights
    # The score test, which unlike Wald's holds when the answers separate the classes.
    shares = expit(offsets)
    variance = weights @ (shares * (1 - shares) * standardized**2)
    z_score = weights @ ((is_false - shares) * standardized) / np.sqrt(variance)
    if z_score <= MIN_Z_SCORE:
        return Weight()
    shrinkage = 1 - (MIN_Z_SCORE / z_score) ** 2
    return Weight(shrinkage * (intercept - slope * centre / scale), shrinkage * slope / scale)
