"""A bounded quantile sketch of every series, which keeps the extreme values exactly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aeke.attributes.values import MIN_VALUES, ValueBatch
from aeke.graph.segments import find_run_starts

MAX_EXACT_SIZE = 1 << 20  # a sketch with more numbers is compressed
# Compression keeps about this many values at each end, and elsewhere a relative rank error of 1 /
# RESOLUTION.
RESOLUTION = 64
YEAR_RANGE = 1000, 2100  # a series that is mostly in this range holds years


class Distribution(NamedTuple):
    number: np.ndarray  # ascending
    weight: np.ndarray  # the number of values that each represents

    @property
    def size(self) -> int:
        return int(self.weight.sum())

    def get_values_by_rank(self, ranks: np.ndarray) -> np.ndarray:
        """Return the numbers at these 1-based `ranks`."""
        return self.number.take(np.searchsorted(np.cumsum(self.weight), ranks), mode="clip")

    def get_quantiles(self, *fractions: float) -> np.ndarray:
        return self.get_values_by_rank(np.array(fractions) * self.size)

    def get_fraction_below(self, number: float) -> float:
        return int(self.weight[: np.searchsorted(self.number, number)].sum()) / self.size

    @property
    def looks_like_years(self) -> bool:
        low, high = self.get_quantiles(0.25, 0.9)
        return bool(YEAR_RANGE[0] <= low and high <= YEAR_RANGE[1])


class QuantileSketch:
    def __init__(self) -> None:
        self._series, self._weight = np.empty((2, 0), np.int64)
        self._number = np.empty(0)

    def add_batch(self, values: ValueBatch) -> None:
        is_numeric = ~np.isnan(values.number)
        series = np.concatenate([self._series, values.series[is_numeric]])
        number = np.concatenate([self._number, values.number[is_numeric]])
        weight = np.concatenate([self._weight, np.ones(is_numeric.sum(), np.int64)])
        order = np.lexsort((number, series))
        self._series, self._number, self._weight = series[order], number[order], weight[order]
        if len(order) > MAX_EXACT_SIZE:
            self._compress()

    def _compress(self) -> None:
        series, number, weight = self._series, self._number, self._weight
        starts, cumulative = find_run_starts(series), np.cumsum(weight)
        sizes = np.diff(starts, append=len(series))
        rank = cumulative - weight / 2 - np.repeat((cumulative - weight)[starts], sizes)
        total = np.repeat(np.add.reduceat(weight, starts), sizes)
        # Bins have equal width in the logit of the rank, so they narrow towards the extremes.
        bins = find_run_starts(series, np.floor(RESOLUTION * np.log(rank / (total - rank))))
        self._weight = np.add.reduceat(weight, bins)
        # The median represents a bin, so that repeated compression does not drift.
        middle = np.searchsorted(cumulative, (cumulative - weight)[bins] + self._weight / 2)
        self._series, self._number = series[middle], number[middle]

    def iterate_distributions(self) -> Iterator[tuple[int, Distribution]]:
        """Yield each series with at least MIN_VALUES values, in order, and its distribution."""
        starts = find_run_starts(self._series)
        ends = np.append(starts, len(self._series))[1:]
        is_large_enough = np.add.reduceat(self._weight, starts) >= MIN_VALUES
        for span in map(slice, starts[is_large_enough], ends[is_large_enough]):
            distribution = Distribution(self._number[span], self._weight[span])
            yield int(self._series[span.start]), distribution
