"""Metrics of error detection."""

import numpy as np

TOP_PERCENTAGES = (1, 2, 3, 4, 5)


def compute_detection_metrics(
    confidence: np.ndarray, is_error: np.ndarray, flagged: np.ndarray
) -> dict[str, float]:
    """Return precision and recall among the lowest confidences, AUC, and the best and flagged F1.

    All arguments are (triples,), and both classes must occur. In a tie, true triples rank first.
    """
    order = np.lexsort((is_error, confidence))
    true_positives = np.cumsum(is_error[order])
    triple_count = len(is_error)
    error_count = int(is_error.sum())
    top_sizes = {
        percent: max(1, round(triple_count * percent / 100)) for percent in TOP_PERCENTAGES
    }
    metrics = {
        f"precision@{percent}%": true_positives[top_size - 1] / top_size
        for percent, top_size in top_sizes.items()
    }
    metrics |= {
        f"recall@{percent}%": true_positives[top_size - 1] / error_count
        for percent, top_size in top_sizes.items()
    }
    metrics["auc"] = _compute_auc(confidence[is_error], confidence[~is_error])
    metrics["best_f1"] = np.max(2 * true_positives / (np.arange(1, triple_count + 1) + error_count))
    metrics["flagged_f1"] = 2 * (flagged & is_error).sum() / (flagged.sum() + error_count)
    return {name: float(value) for name, value in metrics.items()}


def _compute_auc(error_confidences: np.ndarray, true_confidences: np.ndarray) -> float:
    """Return P(an error has a lower confidence than a true triple), counting ties as half."""
    ordered = np.sort(error_confidences)
    ranks = sum(np.searchsorted(ordered, true_confidences, side) for side in ("left", "right"))
    return float(np.mean(ranks) / (2 * len(error_confidences)))
