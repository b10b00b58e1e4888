"""Compute the features of any triples, from the chosen groups and their count tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aeke.engines.threads import map_in_threads, split_range
from aeke.features.count_table import FOLD_COUNT
from aeke.features.group import CountTables, FeatureContext, FitSample
from aeke.features.queries import Queries
from aeke.features.registry import FEATURE_GROUPS
from aeke.graph.corruptions import draw_errors
from aeke.graph.incidence import Incidence
from aeke.graph.pool import SourcePool

CHUNK_SIZE = 4096  # triples that one thread computes at once
MAX_FIT_SAMPLE = 300_000  # real triples whose patterns are counted


@dataclass(frozen=True)
class FeatureExtractor:
    context: FeatureContext
    groups: Sequence[str]
    tables: CountTables

    @classmethod
    def fit(
        cls,
        context: FeatureContext,
        groups: Iterable[str],
        pool: SourcePool,
        known: Incidence,
        rng: np.random.Generator,
    ) -> "FeatureExtractor":
        """Fit the tables of the applicable `groups` on `pool`. No corruption is in `known`."""
        pool = pool.select(np.sort(rng.permutation(len(pool.rows))[:MAX_FIT_SAMPLE]))
        real = context.build_queries(pool.triples, pool.rows)
        sample = FitSample(real, _corrupt_within_folds(context, pool, known, real.fold, rng))
        groups = cls.select_groups(context, groups)
        fitters = {n: fit for group in groups for n, fit in FEATURE_GROUPS[group].tables.items()}
        tables = map_in_threads(lambda fit: fit(context, sample), fitters.values())
        return cls(context, groups, dict(zip(fitters, tables, strict=True)))

    @staticmethod
    def select_groups(context: FeatureContext, groups: Iterable[str]) -> list[str]:
        """Return the applicable `groups`. Without any, degrees at least rank the triples."""
        return [name for name in groups if FEATURE_GROUPS[name].is_applicable(context)] or [
            "cardinality"
        ]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for group in self.groups for name in FEATURE_GROUPS[group].names)

    @cached_property
    def global_indices(self) -> list[int]:
        """The indices of the features that the network's global views read."""
        excluded = {n for group in self.groups for n in FEATURE_GROUPS[group].relation_statistics}
        return [index for index, name in enumerate(self.names) if name not in excluded]

    def compute_raw(self, triples: np.ndarray, masked_rows: np.ndarray) -> np.ndarray:
        """Return (triples, names) float32 features, computed on this thread."""
        queries = self.context.build_queries(triples, masked_rows)
        groups = [FEATURE_GROUPS[name] for name in self.groups]
        parts = [np.zeros((len(triples), len(group.names)), np.float32) for group in groups]
        for group, part in zip(groups, parts, strict=True):
            group.compute(self.context, self.tables, queries, part)
        return np.hstack(parts)

    def compute(self, triples: np.ndarray, masked_rows: np.ndarray) -> np.ndarray:
        """Return (triples, names) features on the network's scale, computed on every core."""
        features = np.empty((len(triples), len(self.names)), np.float16)
        order = np.lexsort((triples[:, 2], triples[:, 1]))  # similar triples read the same memory

        def compute_chunk(span: slice) -> None:
            indices = order[span]
            features[indices] = apply_signed_log(
                self.compute_raw(triples[indices], masked_rows[indices])
            )

        map_in_threads(compute_chunk, split_range(len(triples), CHUNK_SIZE))
        return features


def get_mirror_indices(names: Sequence[str]) -> np.ndarray:
    """Return the permutation of the features that exchanges the head's with the tail's."""
    opposite = {"head": "tail", "tail": "head"}
    return np.array([names.index(re.sub("head|tail", lambda m: opposite[m[0]], n)) for n in names])


def apply_signed_log(values: np.ndarray) -> np.ndarray:
    """Compress the long tails of counts and ratios."""
    return np.copysign(np.log(1 + np.abs(values)), values).astype(np.float16)


def invert_signed_log(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.expm1(np.abs(values), dtype=np.float32), values)


def _corrupt_within_folds(
    context: FeatureContext,
    pool: SourcePool,
    known: Incidence,
    folds: np.ndarray,
    rng: np.random.Generator,
) -> Queries:
    """Draw replacements from the source's own fold.

    Otherwise a rare entity would occur in a fold's counts only if its triple was in the graph.
    """
    parts = []
    for fold in range(FOLD_COUNT):
        fold_pool = pool.select(folds == fold)
        for kind in ("slot", "popular"):
            errors, sources = draw_errors(
                fold_pool, known, kind, len(fold_pool.rows) // 2, rng, False
            )
            parts.append((errors, sources, np.full(len(sources), fold)))
    triples, masked_rows, folds = map(np.concatenate, zip(*parts, strict=True))
    masked_rows[::2] = -1
    return context.build_queries(triples, masked_rows)._replace(fold=folds)
