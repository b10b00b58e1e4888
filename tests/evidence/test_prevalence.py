import numpy as np
import pytest
from scipy.special import expit, logit

from aeke.detection.thresholds import find_f1_threshold, find_flag_threshold
from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.group_calibration import calibrate_group_kind
from aeke.evidence.network.prevalence import (
    WeightedScores,
    estimate_prevalence,
    find_gap,
    fit_calibration,
)
from aeke.evidence.network.relation_rates import fit_relation_rates


def draw_scores(prevalence, separation, size=100_000):
    """Errors are N(separation, 1) and true triples N(0, 1). Scores are exact log ratios."""
    rng = np.random.default_rng(0)
    is_error = rng.random(size) < prevalence
    values = rng.normal(separation * is_error), rng.normal(separation, size=size)
    scores = (separation * (one - separation / 2) for one in values)
    return *(WeightedScores(one, np.ones(size)) for one in scores), is_error


@pytest.mark.parametrize("prevalence", [0.01, 0.05, 0.25])
def test_the_prevalence_of_separable_errors_is_recovered(prevalence):
    estimate, low, high = estimate_prevalence(*draw_scores(prevalence, 4)[:2])
    assert estimate == pytest.approx(prevalence, rel=0.1)
    assert low < prevalence < high


def test_a_clean_graph_has_a_prevalence_near_zero():
    assert estimate_prevalence(*draw_scores(0, 4)[:2]).estimate < 5e-4


@pytest.mark.parametrize("prevalence", [0, 0.05])
def test_errors_that_resemble_the_truth_have_no_estimate(prevalence):
    assert estimate_prevalence(*draw_scores(prevalence, 0.8)[:2]).estimate is None


def test_calibration_repairs_overconfident_scores():
    real, planted, _ = draw_scores(0.05, 3)
    distorted = [WeightedScores(1.4 * one.scores + 1, one.weights) for one in (real, planted)]
    logits = fit_calibration(*distorted, 0.05).apply(distorted[0].scores)
    assert np.abs(expit(logits) - expit(real.scores + np.log(0.05 / 0.95))).max() < 0.08


def test_the_f1_threshold_has_the_best_expected_f1():
    logits = np.random.default_rng(0).normal(-3, 3, 400)
    errors = expit(logits)
    f1 = [2 * errors[logits >= t].sum() / ((logits >= t).sum() + errors.sum()) for t in logits]
    assert find_f1_threshold(logits) == logits[np.argmax(f1)]


@pytest.mark.parametrize("min_precision", [0.7, 0.9])
def test_flags_keep_their_precision(min_precision):
    real, _, is_error = draw_scores(0.05, 2)
    logits = real.scores + np.log(0.05 / 0.95)
    flagged = logits >= find_flag_threshold(logits, min_precision)
    assert is_error[flagged].mean() == pytest.approx(min_precision, abs=0.04)


def test_nothing_is_flagged_where_every_triple_is_probably_true():
    logits = np.random.default_rng(0).uniform(-9, -2, 1000)
    assert find_flag_threshold(logits, 0.7) > logits.max()


def draw_normal_scores(*parts):
    """Concatenate (mean, count) normal samples with a standard deviation of 0.5."""
    rng = np.random.default_rng(0)
    return WeightedScores.from_scores(np.concatenate([rng.normal(m, 0.5, n) for m, n in parts]))


def test_errors_beyond_a_gap_are_counted_although_planted_ones_score_higher():
    real, planted = draw_normal_scores((-6, 960), (4.5, 40)), draw_normal_scores((5, 500), (3, 50))
    gap = find_gap(real, planted, min_contrast=4, min_top=1)
    assert gap.prevalence.estimate == pytest.approx(0.04, abs=0.002)
    assert -4 < gap.centre < 3.5


def test_true_triples_that_shade_into_the_planted_errors_leave_no_gap():
    real = draw_normal_scores((-2, 600), (0, 250), (2, 110), (4, 40))
    assert find_gap(real, draw_normal_scores((4.5, 500)), min_contrast=2, min_top=1) is None


@pytest.mark.parametrize(("entity_count", "can_flag"), [(100, True), (3, False)])
def test_groups_are_flagged_only_if_enough_entities_show_their_prevalence(entity_count, can_flag):
    real, planted = (one.scores for one in draw_scores(0.05, 3)[:2])
    entities = np.arange(len(real)) % entity_count
    prevalence, calibration = calibrate_group_kind("batch", real, entities, planted)
    assert prevalence.estimate == pytest.approx(0.05, rel=0.2)
    assert (calibration.cap(calibration.apply(real)).max() > logit(0.7)) == can_flag


def test_only_a_relation_with_supported_and_unsupported_triples_gets_a_rate():
    # Relation 0 is 80% well supported and 20% unsupported. Relation 1 is all unsupported.
    ratios = np.repeat([-8.0, 0.5, 2, 0.5, 2], [1600, 400, 2000, 2000, 2000])[:, None]
    labels, relations = np.repeat([0, 1, 0, 1], 2000), np.repeat([0, 1], 4000)
    classes = [CorruptionClass("slot", "graph", "added", 1)]
    rates = fit_relation_rates(ratios, labels, relations, np.ones((8000, 1)), classes, 2, 0.01)
    np.testing.assert_allclose(expit(rates.prior_logit[:, 0]), [0.8 * 0.2 - 0.01, 0], atol=1e-3)
    ranked, unchanged = rates.compute_logits(np.array([[0.5], [0.5]]), np.array([0, 1]))
    assert -3 < ranked < -2
    assert unchanged == -np.inf


def test_conflicting_values_of_equal_responsibility_make_no_gap():
    real, planted = draw_normal_scores((-6, 960), (4.5, 40)), draw_normal_scores((4.5, 500))
    assert find_gap(real, planted, min_contrast=4, min_top=1)
    assert (
        find_gap(real._replace(weights=np.full(1000, 0.5)), planted, min_contrast=4, min_top=1)
        is None
    )
