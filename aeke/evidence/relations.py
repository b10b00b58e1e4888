"""Findings of relations in which the network confirms many errors."""

from collections.abc import Iterator

import numpy as np

from aeke.evidence.network.prevalence import compute_confirmed_probabilities
from aeke.evidence.source import Finding, SourceContext, TripleBatch
from aeke.evidence.wording import format_percent

UNRELIABLE_RELATION = "unreliable_relation"
# A relation or a source is reported from this rate, this multiple of the graph's, and this count.
MIN_UNRELIABLE_RATE, MIN_RATE_RATIO, MIN_ERROR_COUNT = 0.15, 3, 10


def list_relation_rows(context: SourceContext, relation: int) -> np.ndarray:
    return np.flatnonzero(context.graph.incidence.triples[:, 1] == relation)


def find_unreliable_relations(context: SourceContext, sample: TripleBatch) -> Iterator[Finding]:
    relations, count = sample.triples[:, 1], context.graph.relations
    probabilities = compute_confirmed_probabilities(sample.logit)
    error_counts = np.bincount(relations, probabilities, count)
    rates = error_counts / np.bincount(relations, minlength=count).clip(1)
    graph_rate = probabilities.sum() / max(len(relations), 1)
    is_unreliable = rates >= max(MIN_UNRELIABLE_RATE, MIN_RATE_RATIO * graph_rate)
    for relation in np.flatnonzero(is_unreliable & (error_counts >= MIN_ERROR_COUNT)).tolist():
        rows = list_relation_rows(context, relation)
        rate = float(rates[relation])
        reason = (
            f"About {format_percent(rate)} of the {len(rows):,} triples of "
            f"{context.names.format_relation(relation)} look like errors, against "
            f"{format_percent(graph_rate)} of the whole graph."
        )
        own = sample.take(np.flatnonzero(relations == relation))
        examples = own.rows[np.argsort(-own.logit, kind="stable")[:3]]
        yield Finding(UNRELIABLE_RELATION, rate, reason, rows, examples, relation=relation)
