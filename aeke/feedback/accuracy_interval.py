"""Estimate the error rate and its 95% interval from the verdicts on stratified samples.

A model's predictions narrow it by prediction-powered inference with power tuning (PPI++). They are
a control variate: people's verdicts measure their bias, so the estimate holds for any model.
"""

from typing import NamedTuple

import numpy as np
import scipy

MIN_ANSWERS = 30
SKIP_PENALTY = 4  # a prefix counts as reviewed if at most one row in five was skipped
TAIL_PROBABILITY = 0.025


class ReviewedSample(NamedTuple):
    stratum_sizes: np.ndarray  # (strata,), in triples. The other fields are (reviewed triples,).
    stratum: np.ndarray
    labels: np.ndarray  # 1 for false, 0 for true, and NaN for unsure or skipped


class Predictions(NamedTuple):
    """A model's probabilities that triples are false."""

    reviewed: np.ndarray  # for the triples of all the reviewed samples, in their order
    random: np.ndarray  # for a simple random sample of the graph


class _Strata(NamedTuple):
    """The strata of all samples. Each sample's share of `fraction` is its share of the verdicts."""

    fraction: np.ndarray
    size: np.ndarray
    stratum: np.ndarray  # (reviewed triples,)

    def sum_values(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.stratum, values, len(self.size))


def select_reviewed_prefix(
    stratum: np.ndarray,
    inclusion_probability: np.ndarray,
    is_answered: np.ndarray,
    labels: np.ndarray,
) -> ReviewedSample | None:
    """Return the reviewed prefix of a sample, or None if it has too few verdicts.

    All arguments are (sampled triples,). Verdicts after the prefix are ignored, because a
    reviewer selected those triples.
    """
    length = int(np.append(0, np.cumsum(np.where(is_answered, 1, -SKIP_PENALTY))).argmax())
    if np.count_nonzero(~np.isnan(labels[:length])) < min(MIN_ANSWERS, len(stratum)):
        return None
    sizes = np.rint(np.bincount(stratum, 1 / inclusion_probability))
    return ReviewedSample(sizes, stratum[:length], labels[:length])


def estimate_error_rate(
    samples: list[ReviewedSample], predictions: Predictions | None = None
) -> tuple[float, float, float]:
    """Return the error rate and its 95% interval, from independent `samples` of one graph.

    An unknown verdict counts as true for the lower bound, and as false for the upper bound.
    """
    labels = np.concatenate([s.labels for s in samples])
    sizes = [s.stratum_sizes for s in samples]
    starts = np.cumsum([0, *map(len, sizes)])
    strata = _Strata(
        np.concatenate([z / z.sum() * len(s.labels) for z, s in zip(sizes, samples, strict=True)])
        / len(labels),
        np.concatenate(sizes),
        np.concatenate([s.stratum + start for s, start in zip(samples, starts, strict=False)]),
    )
    is_known, counts = ~np.isnan(labels), strata.sum_values()
    known_counts = strata.sum_values(is_known)

    def estimate_mean(values: np.ndarray) -> float:
        totals = strata.sum_values(np.where(is_known, values, 0))
        weights = strata.fraction * (known_counts > 0)
        return float(np.average(totals / known_counts.clip(1), weights=weights))

    rate = estimate_mean(labels)
    variate = _ControlVariate(np.zeros(len(labels)), 0, 0, 0)
    if predictions and counts.all():
        variate = _fit_control_variate(strata, np.nan_to_num(labels), predictions, sizes[0].sum())
        rate += variate.weight * (variate.mean - estimate_mean(variate.values))
    complement = variate._replace(values=1 - variate.values, mean=1 - variate.mean)
    low = 1 - _compute_upper_bound(strata, labels != 1, complement)
    high = _compute_upper_bound(strata, labels != 0, variate)
    rate = min(max(rate, 0), 1)
    return rate, min(low, rate), max(high, rate)


class _ControlVariate(NamedTuple):
    values: np.ndarray  # (reviewed triples,)
    mean: float  # in the graph, as estimated
    variance: float  # of that estimate
    weight: float  # from 0 to 1


def _fit_control_variate(
    strata: _Strata, labels: np.ndarray, predictions: Predictions, graph_size: float
) -> _ControlVariate:
    """Choose the weight that minimises the estimate's variance."""
    values, random = predictions
    counts = strata.sum_values()
    # Two pseudo-observations keep a small, constant sample from claiming an exact mean.
    variance = np.append(random, [0, 1]).var() * max(1 / len(random) - 1 / graph_size, 0)
    centred = values - (strata.sum_values(values) / counts)[strata.stratum]
    weights = (strata.fraction**2 * (1 - counts / strata.size) / counts**2)[strata.stratum]
    weight = weights @ (centred * labels) / (weights @ centred**2 + variance + 1e-300)
    return _ControlVariate(values, random.mean(), variance, float(np.clip(weight, 0, 1)))


def _compute_upper_bound(
    strata: _Strata, is_positive: np.ndarray, variate: _ControlVariate
) -> float:
    """Return an upper confidence bound of the rate of positives.

    Only the rate among unsampled triples is uncertain; it is approximated by a beta distribution. A
    stratum without sampled positives may still have some that the model misses, so one such
    pseudo-observation is divided among the strata by squared sampling weight. For one large stratum
    and no model this is the Clopper-Pearson bound.
    """
    fraction, size = strata.fraction, strata.size
    counts = strata.sum_values()
    residuals = is_positive - variate.weight * variate.values
    # A stratum that the reviewer has not reached counts as positive.
    positives, totals, squares = (
        np.where(counts, strata.sum_values(values), 1)
        for values in (is_positive, residuals, residuals**2)
    )
    counts = counts.clip(1)
    observed_rate, unsampled = fraction @ (positives / size), fraction * (1 - counts / size)
    if not unsampled.any():
        return float(observed_rate)
    pseudocounts = (unsampled / counts) ** 2 / np.sum((unsampled / counts) ** 2)
    means, mean_squares = (
        (sums + pseudocounts) / (counts + pseudocounts) for sums in (totals, squares)
    )
    shares, scale = unsampled / unsampled.sum(), variate.weight / unsampled.sum()
    observed_values = fraction @ (strata.sum_values(variate.values) / size)
    mean = shares @ means + scale * (variate.mean - observed_values)
    precisions = 1 / (counts + pseudocounts + 1) + 1 / np.maximum(size - counts, 1)
    variance = shares**2 @ ((mean_squares - means**2) * precisions) + scale**2 * variate.variance
    if variance <= 0 or mean >= 1:  # every sampled triple is positive
        return float(observed_rate + unsampled.sum())
    mean = max(mean, variance**0.5) if variate.weight else mean  # a difference may be negative
    concentration = max(mean * (1 - mean) / variance - 1, 1e-3)
    quantile = scipy.special.betaincinv(
        mean * concentration, (1 - mean) * concentration, 1 - TAIL_PROBABILITY
    )
    return float(observed_rate + unsampled.sum() * quantile)
