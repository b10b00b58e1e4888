"""Triples whose head is their tail, in relations that otherwise join two entities."""

from collections.abc import Iterator

import numpy as np

from aeke.engines.threads import split_range
from aeke.evidence.source import ANY, Finding, SourceContext, spread_indices
from aeke.evidence.wording import format_count, format_percent

MAX_LOOP_SHARE = 0.3  # of a relation's triples. With more, loops are part of its meaning.
MAX_STRENGTH = 0.9


def find_self_loops(context: SourceContext) -> Iterator[Finding]:
    """Yield at most one finding, for the loops of all relations."""
    triples = context.features.triples
    spans = split_range(len(triples), 1 << 22)
    rows = np.concatenate([s.start + np.flatnonzero(triples[s, 0] == triples[s, 2]) for s in spans])
    other_counts = context.features.graph.role_size[::2]
    loop_counts = np.bincount(triples[rows, 1], minlength=len(other_counts))
    is_unusual = (loop_counts > 0) & (loop_counts <= MAX_LOOP_SHARE * (loop_counts + other_counts))
    if not len(rows := rows[is_unusual[triples[rows, 1]]]):
        return
    relations = np.flatnonzero(is_unusual)
    share = 1 - len(rows) / (len(rows) + other_counts[relations].sum())
    scope = context.names.format_relation(relations[loop_counts[relations].argmax()])
    if len(relations) > 1:
        scope += f" and {format_count(len(relations) - 1, 'other relation')}"
    reason = (
        f"In {format_count(len(rows), 'triple')} of {scope} the head is the tail; "
        f"{format_percent(share)} of such triples join two entities."
    )
    yield Finding(
        "self_loop", MAX_STRENGTH * share, reason, rows, rows[spread_indices(len(rows))], ANY
    )
