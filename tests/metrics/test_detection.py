import numpy as np
import pytest

from aeke.metrics.detection import compute_detection_metrics


def test_the_metrics_match_a_manual_calculation():
    confidence, is_error = np.linspace(0, 1, 100), np.isin(np.arange(100), [0, 2, 3, 50])
    metrics = compute_detection_metrics(confidence, is_error, flagged=np.arange(100) < 2)
    assert [metrics[f"precision@{k}%"] for k in (1, 2, 5)] == [1, 1 / 2, 3 / 5]
    assert metrics["recall@4%"] == 3 / 4
    assert metrics["auc"] == pytest.approx((96 + 95 + 95 + 49) / (4 * 96))
    assert metrics["best_f1"] == 2 * 3 / (4 + 4)
    assert metrics["flagged_f1"] == 2 * 1 / (2 + 4)


def test_tied_confidences_give_zero_precision_and_an_auc_of_one_half():
    metrics = compute_detection_metrics(np.ones(100), np.arange(100) < 5, np.zeros(100, bool))
    assert (metrics["precision@5%"], metrics["auc"]) == (0, 0.5)
