"""The feedback model's inputs, built from the rows of a score table."""

import zlib
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import logit

from aeke.evidence.registry import SOURCES
from aeke.feedback.keys import NO_KEY
from aeke.feedback.rank_features import compute_rank_features
from aeke.graph.stored import StoredGraph
from aeke.scoring.scorer import DEGREE_COLUMNS, Scorer
from aeke.store.schemas import TERM_PREFIX

MAX_LOGIT = 25.0
TERM_COLUMNS = tuple(TERM_PREFIX + name for name in SOURCES)


@dataclass(frozen=True)
class TripleFeatures:
    """Each array has one row per triple."""

    triples: np.ndarray  # (triples, 3)
    rows: np.ndarray  # the triple's row in the graph, or -1
    log_ratio: np.ndarray  # the detector's error logit minus the prior logit
    terms: np.ndarray  # (triples, sources): the term of each source that the scores have
    pattern: np.ndarray  # the pattern number, or 0
    kind: np.ndarray  # a hash of the `kind` column, or NO_KEY
    log_degrees: np.ndarray  # (triples, DEGREE_COLUMNS)
    # These have zero columns unless they are added: on a large graph they would take minutes.
    detector_features: np.ndarray  # for new facts, and for small graphs
    rank_features: np.ndarray  # for new facts

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Concatenate `parts`, filling in zeros for the features that a part lacks."""

        def concatenate_field(name: str) -> np.ndarray:
            arrays = [getattr(part, name) for part in parts]
            shape = max(array.shape[1:] for array in arrays)
            return np.concatenate(
                [a if a.size else np.zeros((len(a), *shape), a.dtype) for a in arrays]
            )

        return cls(*(concatenate_field(field.name) for field in fields(cls)))


def get_error_logits(scores: pa.Table) -> np.ndarray:
    return np.clip(-logit(scores["confidence"].to_numpy()), -MAX_LOGIT, MAX_LOGIT)


def build_triple_features(
    triples: np.ndarray, rows: np.ndarray, scores: pa.Table, prior_logit: float
) -> TripleFeatures:
    """Build the features of `triples`, whose `scores` were computed with `prior_logit`."""

    def get_column(name: str) -> np.ndarray:
        if name not in scores.column_names:  # --method aeke writes none of these columns
            return np.zeros(len(rows), np.int64)
        return scores[name].fill_null(0).to_numpy()

    terms = [get_column(name) for name in TERM_COLUMNS if name in scores.column_names]
    kinds = scores["kind"].combine_chunks().dictionary_encode()
    kind_keys = [zlib.crc32(kind.encode()) for kind in kinds.dictionary.to_pylist()]
    return TripleFeatures(
        triples,
        rows,
        log_ratio=get_error_logits(scores) - prior_logit,
        terms=np.array(terms, np.float32).reshape(len(terms), len(rows)).T,
        pattern=get_column("pattern"),
        kind=np.array([*kind_keys, NO_KEY])[kinds.indices.fill_null(len(kind_keys)).to_numpy()],
        log_degrees=np.log1p(np.column_stack([*map(get_column, DEGREE_COLUMNS)]), dtype=np.float32),
        detector_features=np.zeros((len(rows), 0), np.float32),
        rank_features=np.zeros((len(rows), 0), np.float32),
    )


def build_stored_features(
    graph: StoredGraph, scores: pa.Table, prior_logit: float
) -> TripleFeatures:
    """Build the features of the graph's own triples, from rows of its stored score table."""
    rows = graph.get_rows(scores["triple"])
    return build_triple_features(graph.incidence.triples[rows], rows, scores, prior_logit)


def add_detector_features(scorer: Scorer, features: TripleFeatures) -> TripleFeatures:
    """Add the detector's standardised inputs and its outputs, each scaled to about unit norm."""
    network = scorer.context.network
    inputs = network.extractor.compute(features.triples, features.rows)
    standardised = network.standardize(inputs)
    outputs = network.compute_ratios(inputs, features.triples[:, 1]).clip(-12, 12) / 4
    columns = np.hstack([part / part.shape[1] ** 0.5 for part in (standardised, outputs)])
    return replace(features, detector_features=columns)


def add_rank_features(graph: StoredGraph, features: TripleFeatures) -> TripleFeatures:
    return replace(features, rank_features=compute_rank_features(graph.incidence, features.triples))
