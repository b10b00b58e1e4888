"""Evidence from a triple's sources, its stated confidence, and how often it was stated.

Corruptions have no source, so the network cannot learn source weights. Instead, the error rate is
fitted as a logistic function of the provenance, by expectation-maximization, with the earlier
sources' evidence as the likelihood.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from aeke.evidence.relations import MIN_ERROR_COUNT, MIN_RATE_RATIO, MIN_UNRELIABLE_RATE
from aeke.evidence.source import (
    Evidence,
    EvidenceSource,
    Finding,
    FitResult,
    SourceContext,
    TripleBatch,
)
from aeke.evidence.state import Arrays
from aeke.evidence.wording import format_percent
from aeke.graph.segments import get_run_positions
from aeke.graph.stored import StoredGraph
from aeke.metrics.logistic_regression import fit_logistic_regression
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array

SOURCE_BUCKETS, MAX_SOURCES = 1 << 16, 4
QUANTILE_COUNT = 255
PRIOR_MEANS = np.array([-0.5, -0.25])  # of the weights of the stated confidence and the statements
EM_ITERATIONS = 8


class Provenance(NamedTuple):
    """Arrays by row."""

    numbers: np.ndarray  # (rows, 2): the highest stated confidence or NaN, and the statement count
    sources: np.ndarray  # (rows, MAX_SOURCES): the bucket of each source, or 0


def load_provenance(graph: StoredGraph) -> Provenance:
    def build(directory: Path) -> None:
        numbers = create_mapped_array(directory, "numbers", (graph.size, 2), np.float64)
        sources = create_mapped_array(directory, "sources", (graph.size, MAX_SOURCES), np.int32)
        numbers[:, 0] = np.nan
        for shard in graph.manifest.iter_shards("provenance", ["triple", "source", "confidence"]):
            rows = graph.get_rows(shard["triple"])
            np.fmax.at(numbers[:, 0], rows, shard["confidence"].to_numpy())
            np.add.at(numbers[:, 1], rows, 1)
            names = shard["source"].combine_chunks().fill_null("").dictionary_encode()
            buckets = np.array([hash_source(name) for name in names.dictionary.to_pylist()])
            ordinal = get_run_positions(rows)  # the rows are sorted
            sources[rows, ordinal % MAX_SOURCES] = buckets[names.indices.to_numpy()]

    directory = get_or_build_cache(graph.manifest, "prepare", "provenance-arrays", build)
    return Provenance(*(load_array(directory, name) for name in Provenance._fields))


def hash_source(source: str) -> int:
    return 1 + zlib.crc32(source.encode()) % (SOURCE_BUCKETS - 1) if source else 0


class ProvenanceSource(EvidenceSource):
    """Its state is (2, QUANTILE_COUNT) `quantiles` of the numbers, and the design's `weights`."""

    title = "Sources and stated confidence"

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        if not context.graph.manifest.count_rows("provenance") or not len(sample.rows):
            return FitResult({}, [])
        provenance = load_provenance(context.graph)
        levels = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
        columns = (column[~np.isnan(column)] for column in provenance.numbers[sample.rows].T)
        quantiles = np.array([np.quantile(c if len(c) else [0], levels) for c in columns])
        quantiles = previous.get("quantiles", quantiles)
        weights = _fit_weights(_build_design(provenance, quantiles, sample.rows), sample.logit)
        if previous:  # only a new source takes this fit's weight, so that old scores stay valid
            weights = np.where(previous["weights"], previous["weights"], weights)
        source = cls(context, {"quantiles": quantiles, "weights": weights})
        return FitResult(source.state, [*source._find_unreliable_sources(sample)])

    def collect(self, batch: TripleBatch) -> Evidence:
        indices = np.flatnonzero((batch.rows >= 0) & bool(self.state))
        if not len(indices):
            return Evidence(indices, np.empty(0))
        provenance = load_provenance(self.context.graph)
        design = _build_design(provenance, self.state["quantiles"], batch.rows[indices])
        return Evidence(indices, design @ self.state["weights"])

    def describe(self, batch: TripleBatch) -> list[str | None]:
        return [*map(self._describe_row, batch.rows.tolist())]

    def _describe_row(self, row: int) -> str | None:
        triple_id = self.context.graph.triple_ids[row]
        statements = self.context.names.find_rows("provenance", "triple", triple_id)
        weights = {s["source"]: self._get_weight(s["source"]) for s in statements if s["source"]}
        if weights and min(weights.values()) > 0.1:
            source = max(weights, key=weights.__getitem__)
            return (
                f"Its source is {source}, whose triples have "
                f"{np.exp(weights[source]):.1f} times the usual odds of looking wrong"
            )
        stated = [s["confidence"] for s in statements if s["confidence"] is not None]
        if stated and (share := np.mean(self.state["quantiles"][0] > max(stated))) > 0.5:
            return f"It came with confidence {max(stated):g}, lower than {share:.0%} of the others"
        return None

    def _get_weight(self, source: str) -> float:
        return float(self.state["weights"][len(PRIOR_MEANS) + hash_source(source)])

    def _find_unreliable_sources(self, sample: TripleBatch) -> Iterator[Finding]:
        counts: Counter[str] = Counter()
        for shard in self.context.graph.manifest.iter_shards("provenance", ["source"]):
            values = shard["source"].drop_null().value_counts()
            values = values.filter(values.field("counts").to_numpy() >= MIN_ERROR_COUNT)
            counts.update(dict(zip(*(part.to_pylist() for part in values.flatten()), strict=True)))
        probability = expit(sample.logit + self.collect(sample).log_likelihood_ratio)
        sources = load_provenance(self.context.graph).sources
        min_weight = np.log(MIN_RATE_RATIO) / 2
        for source in [name for name in counts if self._get_weight(name) > min_weight]:
            is_member = (sources[sample.rows] == hash_source(source)).any(axis=1)
            if is_member.all() or not is_member.any():
                continue
            rate, other_rate = probability[is_member].mean(), probability[~is_member].mean()
            min_rate = max(MIN_UNRELIABLE_RATE / 2, MIN_RATE_RATIO * other_rate)
            if rate >= max(min_rate, MIN_ERROR_COUNT / counts[source]):
                members = np.flatnonzero((sources == hash_source(source)).any(axis=1))
                reason = (
                    f"About {format_percent(rate)} of the {len(members):,} triples from {source} "
                    f"look like errors, against {format_percent(other_rate)} of the others."
                )
                examples = sample.rows[is_member][np.argsort(-probability[is_member])[:3]]
                yield Finding("unreliable_source", rate, reason, members, examples, source=source)


def _build_design(
    provenance: Provenance, quantiles: np.ndarray, rows: np.ndarray
) -> sparse.csr_array:
    """Return columns for the logit of each number's rank, each source bucket, and an intercept."""
    numbers = provenance.numbers[rows]
    for values, edges in zip(numbers.T, quantiles, strict=True):
        rank = (edges.searchsorted(values) + edges.searchsorted(values, "right") + 1) / 2
        values[:] = np.where(np.isnan(values), 0, logit(rank / (QUANTILE_COUNT + 1)))
    buckets = provenance.sources[rows]
    row, column = np.nonzero(buckets)
    entries = 1 / np.count_nonzero(buckets, axis=1)[row], (row, buckets[row, column])
    sources = sparse.csr_array(entries, (len(rows), SOURCE_BUCKETS))
    return sparse.hstack([numbers, sources, np.ones((len(rows), 1))], "csr")


def _fit_weights(design: sparse.csr_array, logits: np.ndarray) -> np.ndarray:
    rate = expit(logits).mean()
    means = np.pad(PRIOR_MEANS, (0, design.shape[1] - len(PRIOR_MEANS)))
    offsets = logit(rate) + design @ means
    weights = np.zeros(len(means))
    for _ in range(EM_ITERATIONS):
        labels = expit(logits + design @ (means + weights))
        fit = fit_logistic_regression(design, labels, offsets=offsets, initial_weights=weights)
        weights = fit.weights
        # Reset the intercept, so that the mean error rate stays at the network's estimate.
        weights[-1] += np.log(rate / expit(offsets + design @ weights).mean())
    return means + weights
