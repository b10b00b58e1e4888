"""The probability that a candidate pair is one thing, as in Fellegi and Sunter's record linkage.

A pair's log likelihood ratio is linear in its features. The weights were fitted on duplicates that
were planted in four graphs, and rounded. The share of duplicates among the pairs of each variant
differs widely between graphs, so it is estimated in each, by expectation-maximization.
"""

import numpy as np
from scipy.special import expit, logit

from aeke.duplicates.blocking import Variant

NAME_WEIGHTS = {
    "shared_rarity": 1.4,
    "typo_common_word": -2.4,
    "typo_word_length": 1.8,
    "typo_initial": -0.6,
    "abbreviation_dot": 0.9,
    "extra_word_count": 0.5,
    "extra_word_last": -1.3,
}
# Planting splits the facts, so `agreement` cannot be fitted, and has a conservative weight.
FACT_WEIGHTS = {"linked": -3.2, "conflict": -1.4, "agreement": 0.5, "shared_neighbours": 0.5}
SIMILARITY_WEIGHTS = {"role_similarity": 3.3, "region_similarity": 1.8}
# The intercept of the ratio; the prior fraction of duplicates; and the maximum
# probability, since siblings such as Best Actor and Best Supporting Actor agree in every feature.
VARIANT_PARAMETERS = {
    Variant.SAME_LABEL: (-0.5, 0.2, 0.95),
    Variant.SPELLING: (-2.0, 0.98, 1.0),
    Variant.WORD_ORDER: (-2.0, 0.7, 0.95),
    Variant.TYPO: (-5.7, 0.4, 0.9),
    Variant.ABBREVIATION: (-5.4, 0.3, 0.9),
    Variant.QUALIFIER: (-5.4, 0.15, 0.85),
    Variant.ACRONYM: (-2.3, 0.1, 0.8),
    Variant.EXTRA_WORD: (-2.5, 0.05, 0.7),
}
PRIOR_PAIR_COUNT, EM_ITERATIONS = 10, 30


def compute_probabilities(
    pairs: np.ndarray, variants: np.ndarray, features: dict[str, np.ndarray]
) -> np.ndarray:
    """Return the duplicate probability of each of the (n, 2) `pairs`, shorter name first."""

    def add_terms(weights: dict[str, float]) -> np.ndarray:
        return np.sum([weight * features[name] for name, weight in weights.items()], axis=0)

    intercepts, prior_shares, ceilings = np.array([VARIANT_PARAMETERS[one] for one in Variant]).T
    is_inexact = variants >= Variant.TYPO
    ratios = (
        intercepts[variants]
        + add_terms(NAME_WEIGHTS) * is_inexact
        + add_terms(FACT_WEIGHTS)
        # Namesakes are alike too: both Springfields are cities in the United States.
        + add_terms(SIMILARITY_WEIGHTS) * (variants != Variant.SAME_LABEL)
    )
    shares = prior_shares
    counts = np.bincount(variants, minlength=len(Variant))
    for _ in range(EM_ITERATIONS):
        totals = np.bincount(variants, expit(ratios + logit(shares)[variants]), len(Variant))
        shares = (totals + PRIOR_PAIR_COUNT * prior_shares) / (counts + PRIOR_PAIR_COUNT)
        shares[Variant.SPELLING] = prior_shares[Variant.SPELLING]
    odds = np.exp(ratios + logit(shares)[variants])
    # "J. Smith" stands for at most one of the names that it could abbreviate.
    total_odds = np.bincount(pairs[:, 0], odds * is_inexact)[pairs[:, 0]]
    return ceilings[variants] * odds / (1 + np.where(is_inexact, total_odds, odds))
