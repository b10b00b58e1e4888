"""Recalibrate the logits of the answered triples, with offsets by relation and by value.

If a reliable model denies half of one relation's suspects and few of another's, the first relation
has the higher error rate. The answers are noisy labels, with the error rates of the controls.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from aeke.metrics.logistic_regression import fit_logistic_regression

SHARED_PRIOR_STD, SLOPE_PRIOR_STD, GROUP_PRIOR_STD = 2.0, 0.5, 1.0
RELIABLE_SKILL = 0.7  # as of a model that is right 85% of the time


def compute_corrections(
    triples: np.ndarray, logits: np.ndarray, is_denied: np.ndarray, denial_rates: list[float]
) -> np.ndarray:
    """Return what to add to the `logits` of (n, 3) `triples`.

    `denial_rates` are the shares of true and of false triples that the model denies. A poor model's
    mistakes are seldom independent, so the result shrinks with the difference of the two.
    """
    true_rate, skill = denial_rates[0], denial_rates[1] - denial_rates[0]
    if skill <= 0 or not len(triples):
        return np.zeros(len(triples))
    blocks = [sparse.csr_array(np.column_stack([np.ones(len(logits)), logits - logits.mean()]))]
    for columns in ([1], [1, 2]):  # a relation, and a value of it
        groups = np.unique(triples[:, columns], axis=0, return_inverse=True)[1]
        blocks.append(sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups))))
    design = sparse.hstack(blocks, "csr")
    prior_std = np.full(design.shape[1], GROUP_PRIOR_STD)
    prior_std[:2] = SHARED_PRIOR_STD, SLOPE_PRIOR_STD

    def to_denial_logit(error_logit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = expit(error_logit)
        denial = true_rate + skill * error
        return logit(denial), skill * error * (1 - error) / (denial * (1 - denial))

    fit = fit_logistic_regression(
        design, is_denied * 1.0, offsets=logits, prior_std=prior_std, transform=to_denial_logit
    )
    return min(skill / RELIABLE_SKILL, 1) ** 2 * (design @ fit.weights)
