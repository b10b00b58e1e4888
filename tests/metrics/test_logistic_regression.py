import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from aeke.metrics.logistic_regression import fit_logistic_regression


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
def test_the_fit_matches_direct_minimisation_of_the_negative_log_posterior(matrix_type):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.5)
    offsets, sample_weights = rng.normal(size=200), rng.uniform(0, 3, 200)
    labels = expit(offsets + design @ [2, -1, 1, 3] + rng.normal(size=200))
    prior_std = np.array([np.inf, 0.05, 1, 10])

    def compute_loss(weights):
        probabilities = expit(offsets + design @ weights)
        likelihoods = labels * np.log(probabilities) + (1 - labels) * np.log1p(-probabilities)
        return -sample_weights @ likelihoods + np.sum((weights / prior_std) ** 2) / 2

    expected = minimize(compute_loss, np.zeros(4))
    fit = fit_logistic_regression(
        matrix_type(design),
        labels,
        offsets=offsets,
        sample_weights=sample_weights,
        prior_std=prior_std,
    )
    assert fit.weights == pytest.approx(expected.x, abs=1e-3)
    assert fit.loss == pytest.approx(expected.fun)


def test_an_unpenalised_intercept_is_the_base_rate_logit_and_zero_std_fixes_a_weight():
    labels = np.arange(100) < 20
    design = np.column_stack([np.ones(100), labels])
    fit = fit_logistic_regression(
        design, labels, prior_std=np.array([np.inf, 0]), initial_weights=np.array([3.0, 3.0])
    )
    assert fit.weights == pytest.approx([logit(0.2), 0], abs=1e-3)


def test_a_transform_is_applied_to_the_linear_predictor():
    # The logit is log(expit(w)), so the odds of 20 to 80 are matched at expit(w) = 0.25.
    fit = fit_logistic_regression(
        np.ones((100, 1)),
        np.arange(100) < 20,
        prior_std=np.inf,
        transform=lambda predictor: (log_expit(predictor), expit(-predictor)),
    )
    assert fit.weights == pytest.approx([logit(0.25)], abs=1e-3)
