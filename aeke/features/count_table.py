"""Hash tables of out-of-fold counts.

With plain counts a real triple would find itself where a corruption finds nothing, and a network
can tell N from N - 1.
"""

from typing import NamedTuple

import numpy as np

from aeke.features.primitives import make_read_only
from aeke.graph.kernel import kernel

FOLD_COUNT = 8
MAX_KEYS = 1 << 21  # 128 MiB of counts. Later keys are not counted.
# A large table whose keys seldom repeat, as free-text relations give, keeps only those that do.
MIN_PRUNED_KEYS, MIN_REPEATED_SHARE = 100_000, 0.25


class CountTable(NamedTuple):
    """An open-addressed table. Row 0 of `values` is zero, for the keys that it lacks."""

    buckets: np.ndarray  # (2 ** n, 2): a key or 0, and its row of `values`
    values: np.ndarray  # (rows, FOLD_COUNT, 2): two counts for each fold

    def get_totals(self, key: int) -> tuple[float, float]:
        """Return both counts over all folds."""
        return _sum_folds(self.buckets, self.values, key)

    def merge(self, newer: "CountTable") -> "CountTable":
        """Return `newer`, with the keys of this table that it lacks."""
        old, new = (table.buckets[table.buckets[:, 0] != 0] for table in (self, newer))
        old = old[~np.isin(old[:, 0], new[:, 0])]
        values = np.concatenate([newer.values, self.values[old[:, 1]]])
        old[:, 1] = len(newer.values) + np.arange(len(old))
        return CountTable(_build_buckets(np.concatenate([new, old])), make_read_only(values))


class CountTableBuilder(NamedTuple):
    table: CountTable  # each fold's own counts
    row_count: np.ndarray  # one number

    @classmethod
    def create(cls, expected_keys: int) -> "CountTableBuilder":
        rows = min(MAX_KEYS, 1 << max(10, expected_keys.bit_length()))
        values = np.zeros((rows, FOLD_COUNT, 2), np.float32)
        return cls(CountTable(np.zeros((2 * rows, 2), np.int64), values), np.ones(1, np.int64))

    def build(self) -> CountTable:
        """Replace each fold's counts by those of the other folds, in a table that just fits."""
        buckets, values = self.table.buckets, self.table.values[: self.row_count[0]]
        items, values = buckets[buckets[:, 0] != 0], values.sum(axis=1, keepdims=True) - values
        # It depends on the other folds alone, so a triple's own count still cannot show.
        is_repeated = values.max(axis=2, keepdims=True) > 1
        is_kept = is_repeated.any(axis=(1, 2))
        if len(values) > MIN_PRUNED_KEYS and is_kept.mean() < MIN_REPEATED_SHARE:
            is_kept[0], items = True, items[is_kept[items[:, 1]]]
            items[:, 1] = np.cumsum(is_kept)[items[:, 1]] - 1
            values = values[is_kept] * is_repeated[is_kept]
        return CountTable(_build_buckets(items), make_read_only(values))


def _build_buckets(items: np.ndarray) -> np.ndarray:
    buckets = np.zeros((1 << (2 * len(items)).bit_length(), 2), np.int64)
    _insert_items(items, buckets)
    return make_read_only(buckets)


@kernel
def _insert_items(items: np.ndarray, buckets: np.ndarray) -> None:
    for i in range(len(items)):
        bucket = _find_bucket(buckets, items[i, 0])
        buckets[bucket, 0], buckets[bucket, 1] = items[i, 0], items[i, 1]


@kernel
def _find_bucket(buckets: np.ndarray, key: int) -> int:
    bucket = (key >> 1) & (len(buckets) - 1)
    while buckets[bucket, 0] != key and buckets[bucket, 0] != 0:
        bucket = (bucket + 1) & (len(buckets) - 1)
    return bucket


@kernel
def add_counts(
    builder: CountTableBuilder, key: int, fold: int, first: float, second: float
) -> None:
    buckets, values = builder.table.buckets, builder.table.values
    bucket = _find_bucket(buckets, key)
    if buckets[bucket, 0] == 0:
        if builder.row_count[0] == len(values):
            return
        buckets[bucket, 0], buckets[bucket, 1] = key, builder.row_count[0]
        builder.row_count[0] += 1
    values[buckets[bucket, 1], fold, 0] += first
    values[buckets[bucket, 1], fold, 1] += second


@kernel
def get_counts(table: CountTable, key: int, fold: int) -> tuple[float, float]:
    row = table.buckets[_find_bucket(table.buckets, key), 1]
    return table.values[row, fold, 0], table.values[row, fold, 1]


@kernel
def _sum_folds(buckets: np.ndarray, values: np.ndarray, key: int) -> tuple[float, float]:
    row, first, second = buckets[_find_bucket(buckets, key), 1], 0.0, 0.0
    for fold in range(FOLD_COUNT):
        first, second = first + values[row, fold, 0], second + values[row, fold, 1]
    return np.rint(first / (FOLD_COUNT - 1)), np.rint(second / (FOLD_COUNT - 1))
