"""A stratified random sample of a graph, for people to judge."""

from typing import NamedTuple

import numpy as np

STRATUM_EDGES = (0.002, 0.01, 0.04, 0.15, 0.5, 0.85)  # error probabilities
MIN_STRATUM_DRAWS = 10  # a stratum with fewer is merged with its neighbour
MIN_ERROR_PROBABILITY = 0.01  # allocation clips each stratum's error rate to [this, 1 - this]


class StratifiedSample(NamedTuple):
    """One entry per sampled triple, ordered so that every prefix is a stratified sample too."""

    rows: np.ndarray
    stratum: np.ndarray
    inclusion_probability: np.ndarray


def draw_stratified_sample(
    error_probabilities: np.ndarray, size: int, rng: np.random.Generator
) -> StratifiedSample:
    """Draw `size` rows, stratified by their `error_probabilities` (triples,).

    Half of the sample is allocated in proportion to stratum size. The other half follows Neyman
    allocation, which minimises the variance if the probabilities are calibrated.
    """
    size = min(size, len(error_probabilities))
    bins = np.searchsorted(STRATUM_EDGES, error_probabilities).astype(np.int8)
    bin_sizes, expected_errors = (
        np.bincount(bins, weights, len(STRATUM_EDGES) + 1)
        for weights in (None, error_probabilities)
    )
    stratum_of_bin = np.unique(np.cumsum(bin_sizes > 0).clip(1), return_inverse=True)[1]
    while True:
        stratum_sizes = np.bincount(stratum_of_bin, bin_sizes).astype(np.int64)
        draw_counts = _allocate_draws(
            stratum_sizes, np.bincount(stratum_of_bin, expected_errors) / stratum_sizes, size
        )
        if len(draw_counts) == 1 or draw_counts.min() >= MIN_STRATUM_DRAWS:
            break
        stratum_of_bin[stratum_of_bin >= max(int(draw_counts.argmin()), 1)] -= 1
    stratum, rows, sort_keys = stratum_of_bin[bins], [], []
    for stratum_id, count in enumerate(draw_counts):
        rows.append(rng.choice(np.flatnonzero(stratum == stratum_id), count, replace=False))
        sort_keys.append((np.arange(count) + rng.random(count)) / count)
    sampled_rows = np.concatenate(rows)[np.argsort(np.concatenate(sort_keys))]
    return StratifiedSample(
        sampled_rows, stratum[sampled_rows], (draw_counts / stratum_sizes)[stratum[sampled_rows]]
    )


def _allocate_draws(stratum_sizes: np.ndarray, error_rates: np.ndarray, size: int) -> np.ndarray:
    """Split `size` draws among the strata, giving none more than its size."""
    error_rates = error_rates.clip(MIN_ERROR_PROBABILITY, 1 - MIN_ERROR_PROBABILITY)
    neyman_weights = stratum_sizes * np.sqrt(error_rates * (1 - error_rates))
    weights = stratum_sizes / stratum_sizes.sum() + neyman_weights / neyman_weights.sum()
    counts = np.zeros_like(stratum_sizes)
    while remaining := size - counts.sum():  # repeats if a stratum is exhausted
        cumulative = np.cumsum(weights * (counts < stratum_sizes))
        extra = np.diff(np.rint(cumulative / cumulative[-1] * remaining), prepend=0)
        counts = np.minimum(counts + extra.astype(np.int64), stratum_sizes)
    return counts
