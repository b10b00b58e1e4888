"""Mine orders between two attributes of an entity, and find the values that violate them."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aeke.attributes.distributions import Distribution
from aeke.attributes.values import (
    DAY,
    MIN_VALUES,
    UNIT_BITS,
    ValueBatch,
    ValueFinding,
    describe_value,
)
from aeke.graph.segments import find_run_starts, get_run_positions, match_sorted

MAX_SERIES = 64  # per entity, because the number of pairs is quadratic
MAX_PAIRS = 2_000_000  # from which orders are mined
ENTITIES_PER_SERIES = 4096  # sampled, within MAX_PAIRS
MAX_VIOLATION_RATE = 0.1  # for the observed rate plus one standard deviation
# An order of quantities must be violated this many times as often between different entities.
# Otherwise it only reflects their scales, as between a town's population and its latitude.
MIN_LIFT = 8
# Within this ratio, a true bound is satisfied far more often than it is violated.
CLOSE_RATIO = 2
ROUNDING_TOLERANCE = 0.01  # the relative difference that rounding or unit conversion can cause


class ValueRanges(NamedTuple):
    """The minimum and maximum of each entity in each series, sorted by entity and series."""

    entity: np.ndarray
    series: np.ndarray
    low: np.ndarray
    high: np.ndarray
    tolerance: np.ndarray  # of `high`
    low_row: np.ndarray
    high_row: np.ndarray

    @classmethod
    def from_values(cls, values: ValueBatch, is_usable: np.ndarray) -> "ValueRanges":
        rows = np.flatnonzero(is_usable & ~np.isnan(values.number))
        rows = rows[np.lexsort((values.number[rows], values.series[rows], values.entity[rows]))]
        starts = find_run_starts(values.entity[rows], values.series[rows])
        low = rows[starts]
        high = rows[np.append(starts, len(rows))[1:] - 1]
        bounds = values.number[low], values.number[high], values.tolerance[high], low, high
        ranges = cls(values.entity[low], values.series[low], *bounds)
        return ranges.take(get_run_positions(ranges.entity) < MAX_SERIES)

    def take(self, indices: np.ndarray) -> "ValueRanges":
        return ValueRanges(*(array[indices] for array in self))

    def iterate_pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices of all ordered pairs of one entity's ranges, in bounded chunks."""
        positions = get_run_positions(self.entity)
        for distance in range(1, positions.max(initial=0) + 1):
            later = np.flatnonzero(positions >= distance)
            yield later - distance, later
            yield later, later - distance

    def compute_upper_bounds(self, is_temporal: np.ndarray) -> np.ndarray:
        """Return the greatest value that each range can denote: 1950 is not before May 1950."""
        tolerance = np.where(self.high % 1 == 0, 1 - DAY / 2, self.tolerance)
        # Calendars disagree on whether there is a year 0.
        tolerance += self.high < 1
        return self.high + np.where(is_temporal, tolerance, ROUNDING_TOLERANCE * np.abs(self.high))


class EntitySample:
    """All values of the first entities of each series. Ids are in hash order, so this is random."""

    def __init__(self) -> None:
        self.ranges: ValueRanges | None = None
        self._entities_per_series = ENTITIES_PER_SERIES

    def add_batch(self, values: ValueBatch) -> None:
        ranges = ValueRanges.from_values(values, np.ones(len(values.entity), bool))
        if self.ranges is not None:
            ranges = ValueRanges(*map(np.concatenate, zip(self.ranges, ranges, strict=True)))
        starts = find_run_starts(ranges.entity)
        order = np.argsort(ranges.series, kind="stable")
        sizes = np.diff(starts, append=len(order))
        positions = np.empty_like(order)
        positions[order] = get_run_positions(ranges.series[order])
        min_positions = np.minimum.reduceat(positions, starts)
        pair_counts = sizes * (sizes - 1) // 2
        while (
            pair_counts[min_positions < self._entities_per_series].sum() > MAX_PAIRS
            and self._entities_per_series > MIN_VALUES
        ):
            self._entities_per_series //= 2
        is_kept = (min_positions < self._entities_per_series) & (pair_counts > 0)
        is_kept &= np.cumsum(pair_counts * is_kept) <= MAX_PAIRS
        self.ranges = ranges.take(np.repeat(is_kept, sizes))


class OrderRules(NamedTuple):
    """Rules that an entity's value in one series is at most its value in another."""

    series: np.ndarray  # the comparable series, sorted
    is_temporal: np.ndarray  # whether each holds dates or years
    rule: np.ndarray  # sorted: lesser * len(series) + greater, as indices into `series`
    compared_count: np.ndarray
    violation_count: np.ndarray


def mine_orders(sample: EntitySample, series: np.ndarray, is_temporal: np.ndarray) -> OrderRules:
    """Mine orders among the sorted `series`; `is_temporal` marks those with dates or years."""
    no_rules = OrderRules(series, is_temporal, *np.empty((3, 0), np.int64))
    if sample.ranges is None:
        return no_rules
    known, series_indices = match_sorted(series, sample.ranges.series)
    ranges = sample.ranges.take(known)
    if not (pairs := list(ranges.iterate_pairs())):
        return no_rules
    lesser, greater = map(np.concatenate, zip(*pairs, strict=True))
    rule = series_indices[lesser] * len(series) + series_indices[greater]
    order = np.lexsort((lesser, rule))
    rule = rule[order]
    low = ranges.low[lesser[order]]
    high = ranges.compute_upper_bounds(is_temporal[series_indices])
    high, starts = high[greater[order]], find_run_starts(rule)
    compared_count = np.diff(starts, append=len(rule))
    other_entity = np.arange(1, len(rule) + 1)
    other_entity[starts + compared_count - 1] = starts
    is_violated, is_close = low > high, (low < CLOSE_RATIO * high) & (high < CLOSE_RATIO * low)
    violation_count, baseline_count, near_violations, near_satisfactions = (
        np.add.reduceat(mask, starts)
        for mask in (
            is_violated,
            low > high[other_entity],
            is_close & is_violated,
            is_close & ~is_violated,
        )
    )

    first, second = np.divmod(rule[starts], len(series))
    same_unit = (series[first] ^ series[second]) % (1 << UNIT_BITS) == 0
    is_bound = baseline_count >= MIN_LIFT * np.maximum(violation_count, 1)
    is_bound &= near_satisfactions >= MIN_LIFT * (near_violations - 1)
    is_accepted = (
        same_unit & (is_temporal[first] == is_temporal[second]) & (is_temporal[first] | is_bound)
    )
    is_accepted &= compared_count >= MIN_VALUES
    is_accepted &= violation_count + np.sqrt(violation_count) <= MAX_VIOLATION_RATE * compared_count
    return OrderRules(
        series,
        is_temporal,
        rule[starts][is_accepted],
        compared_count[is_accepted],
        violation_count[is_accepted],
    )


def find_order_violations(
    values: ValueBatch,
    is_usable: np.ndarray,
    orders: OrderRules,
    distributions: dict[int, Distribution],
    get_label: Callable[[int], str],
) -> Iterator[ValueFinding]:
    """Yield the violated `orders`: those that no pair of an entity's usable values satisfies."""
    series_pairs = np.divmod(orders.rule, max(len(orders.series), 1))
    constrained_series = orders.series[np.union1d(*series_pairs)]
    ranges = ValueRanges.from_values(values, is_usable & np.isin(values.series, constrained_series))
    series_indices = np.searchsorted(orders.series, ranges.series)
    upper_bounds = ranges.compute_upper_bounds(orders.is_temporal[series_indices])
    violations = []
    for lesser, greater in ranges.iterate_pairs():
        is_violated = ranges.low[lesser] > upper_bounds[greater]
        lesser, greater = lesser[is_violated], greater[is_violated]
        matched, rule = match_sorted(
            orders.rule, series_indices[lesser] * len(orders.series) + series_indices[greater]
        )
        violations += np.column_stack([lesser[matched], greater[matched], rule]).tolist()

    violation_counts = Counter(index for violation in violations for index in violation[:2])
    for lesser, greater, rule in violations:
        # Report the value that violates more orders, or else the more extreme one.
        too_high = distributions[ranges.series[lesser]].get_fraction_below(ranges.low[lesser])
        too_low = 1 - distributions[ranges.series[greater]].get_fraction_below(ranges.high[greater])
        lesser_count, greater_count = violation_counts[lesser], violation_counts[greater]
        is_lesser_wrong = (lesser_count, too_high) >= (greater_count, too_low)
        rows = [int(ranges.low_row[lesser]), int(ranges.high_row[greater])]
        row, other = rows if is_lesser_wrong else rows[::-1]
        is_temporal = orders.is_temporal[series_indices[lesser]]
        directions = ("before", "after") if is_temporal else ("below", "above")
        compared_count, violation_count = orders.compared_count[rule], orders.violation_count[rule]
        reason = (
            f"{describe_value(values, row, get_label)} is {directions[is_lesser_wrong]} its "
            f"{describe_value(values, other, get_label)}, unlike "
            f"{compared_count - violation_count:,} of {compared_count:,} entities "
            "compared that have both."
        )
        yield ValueFinding(row, 0.95 - 4 * (violation_count + 1) / (compared_count + 2), reason)
