"""The examples on which the reference is calibrated: the graph's triples, and corruptions."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from aeke.evidence.network.source import MIN_NEW_FACT_PRIOR
from aeke.evidence.source import SourceContext, TripleBatch
from aeke.graph.corruptions import draw_errors
from aeke.graph.pool import SourcePool

MAX_EXAMPLES = 150_000  # corruptions, and at most about as many of the graph's triples


class Examples(NamedTuple):
    """Labelled triples, with n rows in each array.

    Some real triples are errors, so an example with the error logit z is a corruption with the log
    odds `log(expit(z)) + log_ratio`.
    """

    triples: np.ndarray  # (n, 3)
    masked_rows: np.ndarray
    labels: np.ndarray  # 1 for a corruption
    weights: np.ndarray  # 1 / the probability of being sampled
    logits: np.ndarray  # the network's, at the graph's prevalence
    prior_shift: float  # from that prevalence to the error rate that `log_ratio` assumes
    log_ratio: float  # of the corruptions' count to that of the errors among the real triples

    def take(self, indices: np.ndarray) -> "Examples":
        arrays = {name: getattr(self, name)[indices] for name in self._fields[:-2]}
        return self._replace(**arrays)


def draw_examples(
    context: SourceContext, sample: TripleBatch, rng: np.random.Generator
) -> Examples:
    network = context.network
    prevalence = context.network.error_prevalence.sum()
    # Suspects are few and informative, so they are sampled more often and weighted less.
    importance = expit(sample.logit).clip(0.002, 0.02)
    inclusion = np.minimum(importance * MAX_EXAMPLES / importance.sum(), 1)
    kept = np.flatnonzero(rng.random(len(inclusion)) < inclusion)
    corruptions, source_rows = _draw_corruptions(context, rng)
    triples = np.concatenate([sample.triples[kept], corruptions])
    masked_rows = np.concatenate([sample.rows[kept], source_rows])
    error_rate = max(prevalence, MIN_NEW_FACT_PRIOR)
    return Examples(
        triples,
        masked_rows,
        labels=(np.arange(len(triples)) >= len(kept)).astype(float),
        weights=np.append(1 / inclusion[kept], np.ones(len(corruptions))),
        logits=network.combine_ratios(network.judge(triples, masked_rows)).astype(float),
        prior_shift=np.log(error_rate / prevalence),
        log_ratio=np.log(max(len(corruptions), 1) / (error_rate * len(inclusion))),
    )


def _draw_corruptions(
    context: SourceContext, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return corruptions of the kinds that the graph has, and the row that each replaces.

    Each is drawn from the whole graph, without regard to names, and has no companion.
    """
    graph, network = context.graph.incidence, context.network
    pool = SourcePool.from_graph(graph, rng)
    total = min(MAX_EXAMPLES, 4 * context.graph.size)
    counts = total * network.error_prevalence / network.error_prevalence.sum()
    triples, rows = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)]
    for error_class, count in zip(network.spec.error_classes, counts.astype(int), strict=True):
        errors, sources = draw_errors(pool, graph, error_class.kind, count, rng, distinct=False)
        triples.append(errors)
        rows.append(np.full(len(sources), -1) if error_class.mode == "added" else sources)
    return np.concatenate(triples), np.concatenate(rows)
