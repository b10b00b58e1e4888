"""Thresholds on calibrated error logits."""

import numpy as np
from scipy.special import expit, logit

# On a clean graph the best F1 is poor, and would flag triples that are very probably true.
MIN_FLAG_PROBABILITY = 0.2


def find_f1_threshold(logits: np.ndarray) -> float:
    """Return the logit from which flagging has the best expected F1, given a sample of logits."""
    logits = np.sort(logits)[::-1]
    errors = np.cumsum(expit(logits))
    best = logits[np.argmax(errors / (np.arange(1, len(logits) + 1) + errors[-1]))]
    return max(float(best), float(logit(MIN_FLAG_PROBABILITY)))


def find_flag_threshold(logits: np.ndarray, min_precision: float) -> float:
    """Return the F1 threshold, raised until the expected precision above it is `min_precision`."""
    logits = np.sort(logits)[::-1]
    count = np.count_nonzero(
        np.cumsum(expit(logits)) >= min_precision * np.arange(1, len(logits) + 1)
    )
    # With none in the sample, a triple outside it or a later one may be that likely by itself.
    lowest = logits[count - 1] if count else logit(min(min_precision, 1))
    return max(find_f1_threshold(logits), float(lowest))
