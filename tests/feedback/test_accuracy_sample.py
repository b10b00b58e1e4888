import numpy as np
import pytest
from scipy.stats import binomtest

from aeke.feedback.accuracy_interval import estimate_error_rate, select_reviewed_prefix
from aeke.feedback.accuracy_sample import draw_stratified_sample


def sample_and_estimate(predicted, labels, size, rng):
    rows, stratum, probabilities = draw_stratified_sample(predicted, size, rng)
    return estimate_error_rate(
        [
            select_reviewed_prefix(
                stratum, probabilities, np.ones(len(rows), bool), labels[rows] * 1.0
            )
        ]
    )


@pytest.mark.parametrize("error_count", [0, 1, 12, 100])
def test_one_stratum_gives_the_clopper_pearson_interval(error_count):
    labels = (np.arange(100) < error_count) * 1.0
    counts = select_reviewed_prefix(
        np.zeros(100, int), np.full(100, 1e-7), np.ones(100, bool), labels
    )
    exact = binomtest(error_count, 100).proportion_ci()
    assert estimate_error_rate([counts]) == pytest.approx((error_count / 100, *exact), abs=1e-5)


@pytest.mark.parametrize("scores", ["calibrated", "miss some errors", "inverted"])
def test_the_interval_has_nominal_coverage_with_any_scores(scores):
    rng = np.random.default_rng(0)
    predicted = rng.beta(0.03, 0.5, 10_000)
    probabilities = {
        "calibrated": predicted,
        "miss some errors": predicted + 0.02,
        "inverted": 0.1 * (predicted < 0.01),
    }
    labels = rng.random(len(predicted)) < probabilities[scores]
    rate, low, high = np.array(
        [sample_and_estimate(predicted, labels, 300, rng) for _ in range(400)]
    ).T
    assert np.mean((low <= labels.mean()) & (labels.mean() <= high)) >= 0.93
    assert rate.mean() == pytest.approx(labels.mean(), abs=0.002)
    if scores == "calibrated":
        assert (high - low).mean() < 3.92 * np.sqrt(labels.var() / 450)


@pytest.mark.parametrize("size", [30, 300, 1999, 5000])
def test_a_sample_has_its_size_and_at_least_half_the_uniform_inclusion_probability(size):
    predicted = np.random.default_rng(size).beta(0.1, 0.8, 2000)
    rows, _, probabilities = draw_stratified_sample(predicted, size, np.random.default_rng(0))
    assert len({*rows}) == len(rows) == min(size, 2000)
    assert (1 / probabilities).sum() == pytest.approx(2000)
    assert 0.48 * len(rows) / 2000 <= probabilities.min() <= probabilities.max() <= 1


def test_two_samples_give_the_interval_of_their_pooled_counts():
    labels = (np.arange(100) < 10) * 1.0
    counts = select_reviewed_prefix(
        np.zeros(100, int), np.full(100, 1e-7), np.ones(100, bool), labels
    )
    exact = binomtest(20, 200).proportion_ci()
    assert estimate_error_rate([counts, counts]) == pytest.approx((0.1, *exact), abs=1e-3)
