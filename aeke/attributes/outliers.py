"""Find numbers and dates that a wide gap separates from the other values of their attribute.

A large magnitude alone is no evidence. Each tail is modelled as a power law, the heaviest tail that
real quantities have. A gap counts only if it is improbable under the power law fitted to the values
on its inner side.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aeke.attributes.distributions import Distribution
from aeke.attributes.values import ValueBatch, ValueFinding, describe_value, format_number
from aeke.graph.segments import match_sorted

MAX_OUTLIER_FRACTION = 0.05  # per side; more are a separate population
MIN_GAP = np.log(4)  # an outlier is at least four times as far out as the last inlier
MIN_SURPRISAL = np.log(5000)  # a gap's probability must be below 1 / 5,000
DECISIVE_GAP = np.log(1000)  # is significant regardless, because few values give a poor tail fit
MAX_INDEPENDENT_OUTLIERS = 3  # beyond a gap, that count as evidence for it
TAIL_FRACTION, MIN_TAIL_SIZE = 0.1, 8  # of the values to which a tail is fitted
MAX_NEGATIVE_FRACTION = 0.01


class OutlierRange(NamedTuple):
    """Outliers lie strictly between `low` and `high`."""

    low: float
    high: float
    suspicion: float
    description: str  # follows the value in a reason


def fit_outlier_ranges(
    distribution: Distribution, are_dates: bool, is_temporal: bool
) -> list[OutlierRange]:
    """Return the ranges whose values are outliers of `distribution`.

    `are_dates` formats numbers as dates. `is_temporal` is true for years too.
    """
    low, quartile, median, high = distribution.get_quantiles(0.1, 0.25, 0.5, 0.9)
    if low == high:
        return []
    number, weight, outlier_ranges = distribution.number, distribution.weight, []

    def add_range(
        start: float, end: float, suspicion: float, anomaly: str, expectation: str
    ) -> None:
        outlier_count = weight[(start < number) & (number < end)].sum()
        description = (
            f"is {anomaly}: {distribution.size - outlier_count:,} of the attribute's "
            f"{distribution.size:,} values {expectation}, "
            f"and the median is about {format_number(median, are_dates)}"
        )
        if 0 < outlier_count <= MAX_OUTLIER_FRACTION * distribution.size:
            outlier_ranges.append(OutlierRange(start, end, suspicion, description))

    def add_gap(start: float, end: float, last_inlier: float, width: float) -> None:
        directions = ("before", "after") if is_temporal else ("below", "above")
        direction = directions[bool(last_inlier < start)]
        expectation = f"go no further than {format_number(last_inlier, are_dates)}"
        add_range(
            start, end, 0.99 - 0.5 * MIN_GAP / width, f"far {direction} the rest", expectation
        )

    step = (high - low) / 8  # keeps the log finite where many values equal the median
    for sign in (1, -1):
        inwards = slice(None, None, -sign)
        distance = np.maximum(sign * (number[inwards] - median), 0) + step
        if gap := _find_innermost_gap(distance, weight[inwards]):
            start, end = sorted([median + sign * (gap.edge - step), sign * np.inf])
            add_gap(start, end, number[inwards][gap.first_inlier], gap.width)
    if is_temporal or low <= 0:
        return outlier_ranges

    # A positive quantity is bounded by zero, so its lower tail is measured in ratios.
    is_positive = number > 0
    min_inlier = number[is_positive][0]
    if gap := _find_innermost_gap(median / number[is_positive], weight[is_positive]):
        min_inlier = number[is_positive][gap.first_inlier]
        add_gap(0, median / gap.edge, min_inlier, gap.width)
    # Unlike a count or an area, this quantity never approaches zero.
    if min_inlier > 2 * (high - low):
        add_range(-np.inf, np.finfo(float).tiny, 0.85, "not positive", "are")
    elif distribution.get_fraction_below(0) <= MAX_NEGATIVE_FRACTION:
        # Slightly negative values may be real, as elevations are. A typical magnitude suggests a
        # sign error.
        expectation = f"are at least {format_number(-quartile, are_dates)}"
        add_range(-np.inf, -quartile, 0.6, "far below zero", expectation)
    return outlier_ranges


class Gap(NamedTuple):
    first_inlier: int  # an index into the distances
    edge: float  # a distance within the gap
    width: float  # the log of the ratio of the distances on its two sides


def _find_innermost_gap(distance: np.ndarray, weight: np.ndarray) -> Gap | None:
    """Return the innermost significant gap in `distance`, which is sorted in descending order."""
    size = weight.sum()
    cumulative = np.cumsum(weight)
    log_distances = np.log(distance)
    gaps = log_distances[:-1] - log_distances[1:]
    candidates = np.flatnonzero(
        (gaps >= MIN_GAP) & (cumulative[:-1] <= MAX_OUTLIER_FRACTION * size)
    )
    tail = max(TAIL_FRACTION * size, MIN_TAIL_SIZE)
    for index in candidates[::-1].tolist():
        end = min(
            int(np.searchsorted(cumulative, cumulative[index] + tail)) + 1, len(log_distances) - 1
        )
        inside = slice(index + 1, end)
        # Hill's estimator.
        tail_index = np.average(log_distances[inside] - log_distances[end], weights=weight[inside])
        evidence = (
            min(cumulative[index], MAX_INDEPENDENT_OUTLIERS) * gaps[index] / max(tail_index, 0.05)
        )
        surprisal = tail * np.log1p(evidence / tail)  # allows for the estimator's variance
        if surprisal >= MIN_SURPRISAL or gaps[index] >= DECISIVE_GAP:
            return Gap(index + 1, distance[index + 1] * np.exp(MIN_GAP) * (1 - 1e-9), gaps[index])
    return None


def find_outliers(
    values: ValueBatch,
    outlier_ranges: dict[int, list[OutlierRange]],
    get_label: Callable[[int], str],
) -> Iterator[ValueFinding]:
    series = np.array(list(outlier_ranges), np.int64)
    rows, series_indices = match_sorted(series, values.series)
    number = values.number[rows]
    for position in range(max(map(len, outlier_ranges.values()), default=0)):
        selected = [ranges[min(position, len(ranges) - 1)] for ranges in outlier_ranges.values()]
        low, high = np.array([outlier_range[:2] for outlier_range in selected]).T
        is_outlier = (low[series_indices] < number) & (number < high[series_indices])
        for row, index in zip(
            rows[is_outlier].tolist(), series_indices[is_outlier].tolist(), strict=True
        ):
            outlier_range = selected[index]
            reason = f"{describe_value(values, row, get_label)} {outlier_range.description}."
            yield ValueFinding(row, outlier_range.suspicion, reason)
