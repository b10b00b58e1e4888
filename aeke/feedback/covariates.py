"""The dense blocks of the feedback model's design matrix, and their priors.

The block names are keys of the stored model:

    level    the intercept
    slope    the detector's log likelihood ratio, centred
    sources  each evidence source's term, as far as it acts above the prior logit
    bumps    radial basis functions of that ratio, which recalibrate it
    counts   log degrees, centred
    rivals   counts of verdicts on sibling triples, which differ only in the head or the tail
    signals  the detector's inputs and outputs
    ranks    the recommender's rank features
    curves   random Fourier features of those, which approximate any smooth function of them
"""

import numpy as np

from aeke.feedback.triple_features import TripleFeatures

# Initial prior standard deviations, by block.
SHARED_PRIOR_STDS = {
    "level": 0.5,
    "slope": 0.15,
    "sources": 0.15,
    "bumps": 0.3,
    "counts": 0.1,
    "rivals": 0.3,
    "signals": 0.5,
}
NEW_FACT_PRIOR_STDS = {"ranks": 0.7, "curves": 1.5}
# Random slopes: each group of the grouping has its own weights for the block.
INTERACTION_PRIOR_STDS = {
    ("relation", "slope"): 0.1,
    ("relation", "counts"): 0.15,
    ("tail_slot", "counts"): 0.15,
    ("relation", "rivals"): 0.3,
    ("relation", "ranks"): 0.5,
    ("relation", "signals"): 0.5,
    ("tail_slot", "signals"): 0.5,
}
SIBLING_GROUPINGS, MAX_SIBLING_COUNT = ("head_slot", "tail_slot"), 3
KNOT_SPACING = 2.5
KNOTS = np.arange(-7.5, 13, KNOT_SPACING, dtype=np.float32)  # centres of the basis functions
FREQUENCY_COUNT = 96
# Of the log ratio. A large term that leaves a triple trusted must not get weight from verdicts.
SUSPECT_RANGE = (0, KNOTS[-1])


def compute_centre(features: TripleFeatures) -> np.ndarray:
    """Return the median log ratio, followed by the median of each log degree."""
    return np.median(np.column_stack([features.log_ratio, features.log_degrees]), axis=0)


def compute_covariates(
    features: TripleFeatures, centre: np.ndarray, sibling_counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each block as (triples, columns).

    Args:
        centre: from `compute_centre`, for all triples or one row per triple. Centring keeps
            verdicts on suspects from moving the median triple.
        sibling_counts: (triples, 2 * SIBLING_GROUPINGS), the counts of true and false verdicts. A
            true sibling can support a triple or exclude it, so the sign is learned.
    """
    log_ratio, centre = features.log_ratio.astype(np.float32)[:, None], centre.astype(np.float32)
    distances = (log_ratio.clip(KNOTS[0], KNOTS[-1]) - KNOTS) / KNOT_SPACING
    ranks = features.rank_features
    without_source = (log_ratio - features.terms).clip(*SUSPECT_RANGE)
    shape = ranks.shape[1], FREQUENCY_COUNT if ranks.shape[1] else 0
    phases = ranks @ np.random.default_rng(0).standard_normal(shape, np.float32)
    return {
        "level": np.ones_like(log_ratio),
        "slope": log_ratio - centre[..., :1],
        "sources": log_ratio.clip(*SUSPECT_RANGE) - without_source,
        "bumps": np.exp(-distances * distances / 2),
        "counts": features.log_degrees - centre[..., 1:],
        "rivals": np.log1p(sibling_counts.clip(max=MAX_SIBLING_COUNT), dtype=np.float32),
        "signals": features.detector_features,
        "ranks": ranks,
        "curves": np.hstack([np.cos(phases), np.sin(phases)]) / FREQUENCY_COUNT**0.5,
    }
