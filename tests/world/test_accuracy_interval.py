import numpy as np
import pytest

from aeke.feedback.accuracy_interval import Predictions, ReviewedSample, estimate_error_rate


def simulate_intervals(error_rate, judge_accuracy):
    """Return the coverage, mean width and mean estimate of 300 verdicts on 3,000 triples."""
    rng, is_false, results = np.random.default_rng(0), np.arange(3000) < 3000 * error_rate, []
    for _ in range(500):
        rows = rng.choice(3000, 300, replace=False)
        sample = ReviewedSample(np.array([3000.0]), np.zeros(300, int), is_false[rows] * 1.0)
        answers = (is_false == (rng.random(3000) < (judge_accuracy or 0))) * 1.0
        predictions = Predictions(answers[rows], rng.choice(answers, 2000, replace=False))
        results.append(estimate_error_rate([sample], judge_accuracy and predictions))
    rate, low, high = np.transpose(results)
    return np.mean((low <= error_rate) & (error_rate <= high)), np.mean(high - low), rate.mean()


@pytest.mark.parametrize("error_rate", [0.01, 0.3])
@pytest.mark.parametrize("judge_accuracy", [0.95, 0.5, 0.1])
def test_the_interval_holds_however_bad_the_model_is(error_rate, judge_accuracy):
    coverage, _, estimate = simulate_intervals(error_rate, judge_accuracy)
    assert coverage >= 0.93
    assert estimate == pytest.approx(error_rate, abs=0.003)


def test_a_good_model_narrows_the_interval_and_a_random_one_leaves_it():
    alone, good, random = (simulate_intervals(0.1, judge)[1] for judge in (None, 0.95, 0.5))
    assert good < 0.8 * alone
    assert random == pytest.approx(alone, rel=0.03)
