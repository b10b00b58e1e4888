"""Weight a triple's patterns by how much more often real triples have them than corruptions do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from aeke.engines.threads import split_range
from aeke.features.count_table import CountTable, CountTableBuilder, add_counts, get_counts
from aeke.features.group import FeatureContext, FitSample
from aeke.features.primitives import hash_key
from aeke.features.queries import Queries
from aeke.graph.kernel import kernel

STATISTICS = ("count", "weight", "best", "worst", "unseen")
PSEUDO_COUNT = 2.0  # pulls a rare pattern's ratio towards 1
CHUNK_SIZE = 1024  # queries whose keys are held at once


@dataclass(frozen=True)
class ContrastFeatures:
    """Summaries of the weights of each category of pattern.

    Args:
        width: the most patterns of one category that a query has.
        emit: writes the patterns' keys to (queries, categories, width), and their numbers to
            (queries, categories).
    """

    categories: tuple[str, ...]
    width: int
    emit: Callable[[FeatureContext, Queries, np.ndarray, np.ndarray], None]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{category}_{name}" for category in self.categories for name in STATISTICS)

    @property
    def weight_names(self) -> tuple[str, ...]:
        """The features that depend on the count table."""
        return tuple(name for name in self.names if not name.endswith("_count"))

    def fit_table(self, context: FeatureContext, sample: FitSample) -> CountTable:
        builder = CountTableBuilder.create(self.width * len(sample.real.key))
        for is_real, queries in ((1.0, sample.real), (0.0, sample.corrupted)):
            for span, keys, sizes in self._iterate_chunks(context, queries):
                _count_patterns(builder, queries.get_slice(span), keys, sizes, is_real)
        return builder.build()

    def compute(self, context: FeatureContext, table: CountTable, queries: Queries) -> np.ndarray:
        out = np.zeros((len(queries.key), len(self.names)), np.float32)
        for span, keys, sizes in self._iterate_chunks(context, queries):
            _summarize_patterns(table, queries.get_slice(span), keys, sizes, out[span])
        return out

    def _iterate_chunks(
        self, context: FeatureContext, queries: Queries
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        shape = min(CHUNK_SIZE, len(queries.key)), len(self.categories), self.width
        keys = np.empty(shape, np.int64)
        for span in split_range(len(queries.key), CHUNK_SIZE):
            sizes = np.zeros((span.stop - span.start, len(self.categories)), np.int64)
            self.emit(context, queries.get_slice(span), keys, sizes)
            yield span, keys, sizes


@kernel
def hash_relation(relation: int) -> int:
    """The key of a relation's totals. Its negative operands collide with no pattern's."""
    return hash_key(relation, np.int64(-2), np.int64(-2))


@kernel
def compute_pattern_ratio(
    real: float, corrupted: float, real_total: float, corrupted_total: float
) -> float:
    """Return how many times as frequent a pattern is in real triples as in corruptions."""
    share = (real_total + 1) / (real_total + corrupted_total + 2)
    return (real / share + PSEUDO_COUNT) / (corrupted / (1 - share) + PSEUDO_COUNT)


@kernel
def _count_patterns(
    builder: CountTableBuilder,
    queries: Queries,
    keys: np.ndarray,
    sizes: np.ndarray,
    is_real: float,
) -> None:
    for q in range(len(sizes)):
        fold = queries.fold[q]
        add_counts(builder, hash_relation(queries.triples[q, 1]), fold, is_real, 1 - is_real)
        for category in range(sizes.shape[1]):
            for i in range(sizes[q, category]):
                add_counts(builder, keys[q, category, i], fold, is_real, 1 - is_real)


@kernel
def _summarize_patterns(
    table: CountTable, queries: Queries, keys: np.ndarray, sizes: np.ndarray, out: np.ndarray
) -> None:
    for q in range(len(sizes)):
        totals = get_counts(table, hash_relation(queries.triples[q, 1]), queries.fold[q])
        for category in range(sizes.shape[1]):
            size, product, best, worst, unseen = sizes[q, category], 1.0, 0.0, 1e9, 0
            if size == 0:
                continue
            for i in range(size):
                real, corrupted = get_counts(table, keys[q, category, i], queries.fold[q])
                ratio = compute_pattern_ratio(real, corrupted, totals[0], totals[1])
                product = min(max(product * ratio, 1e-250), 1e250)
                best, worst = max(best, ratio), min(worst, ratio)
                unseen += real == 0
            row = out[q, len(STATISTICS) * category :]
            row[0], row[1], row[2] = size, np.log(product), np.log(best)
            row[3], row[4] = np.log(worst), unseen
