"""Metrics of link prediction."""

import numpy as np

HITS_CUTOFFS = (1, 3, 10)


def compute_rank_metrics(ranks: np.ndarray) -> dict[str, float]:
    """Return MRR and Hits@k of 1-based `ranks`. An answer that was not ranked has rank infinity."""
    hits = {f"hits@{cutoff}": float(np.mean(ranks <= cutoff)) for cutoff in HITS_CUTOFFS}
    return {"mrr": float(np.mean(1 / ranks))} | hits
