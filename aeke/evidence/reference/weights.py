"""The weight of each outcome of a comparison, by relation, given the network's logit.

A logistic regression separates corruptions from the graph's own triples, with the network's logit
as an offset. So the weights measure only the evidence that the network lacks.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from aeke.evidence.reference.examples import Examples
from aeke.evidence.reference.index import Comparison, Outcome
from aeke.metrics.logistic_regression import fit_logistic_regression

SHARED_PRIOR_STD, RELATION_PRIOR_STD = 2.0, 0.7


def compute_outcome_features(comparison: Comparison) -> np.ndarray:
    """Return a row for each triple: its outcome, one-hot, and each end's conflicting values."""
    outcome = comparison.outcome
    counts = np.log(comparison.conflict_count.clip(1)) / 2 * (outcome[:, None] > Outcome.SILENT)
    features = np.column_stack([np.eye(len(Outcome))[outcome], counts])
    return features * (outcome[:, None] != Outcome.UNCOVERED)


def fit_weights(
    examples: Examples, features: np.ndarray, relations: np.ndarray, relation_count: int
) -> np.ndarray:
    """Return (relation_count, features) weights. Each row is a shared one plus an offset."""
    logits = examples.logits + examples.prior_shift

    def fit_regression(inputs: np.ndarray) -> np.ndarray:
        shared, width = sparse.coo_array(inputs), inputs.shape[1]
        own = sparse.coo_array(
            (shared.data, (shared.row, relations[shared.row] * width + shared.col)),
            (len(inputs), relation_count * width),
        )
        weights = fit_logistic_regression(
            sparse.hstack([shared, own], "csr"),
            examples.labels,
            offsets=logits,
            sample_weights=examples.weights,
            prior_std=np.repeat([SHARED_PRIOR_STD, RELATION_PRIOR_STD], [width, own.shape[1]]),
            transform=lambda logit: (log_expit(logit) + examples.log_ratio, expit(-logit)),
        ).weights.reshape(-1, width)
        return weights[0] + weights[1:]

    # Fit the network's miscalibration first, so that the outcomes' weights do not absorb it.
    calibration = np.column_stack([np.ones(len(logits)), (logits - np.median(logits)) / 5])
    logits += np.vecdot(calibration, fit_regression(calibration)[relations])
    return fit_regression(features)
