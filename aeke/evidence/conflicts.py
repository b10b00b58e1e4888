"""Evidence from conflicting values, in a role where an entity usually has one.

The network scores each of two values as if the other were true, so both get a high error logit.
Only one has to be wrong: with odds a and b, the odds that it is the first are a / (1 + b).
"""

from typing import NamedTuple

import numpy as np

from aeke.evidence.source import Evidence, EvidenceSource, SourceContext, TripleBatch
from aeke.evidence.wording import format_percent
from aeke.features.group import SIDES, FeatureContext
from aeke.graph.incidence import find_entry_ranges

MAX_OTHER_VALUES = 2  # an entity with more values is not one that should have a single value
MIN_SINGLE_SHARE, MIN_FILLERS = 0.8, 20


class Conflicts(NamedTuple):
    side: np.ndarray  # (n,): the end that has other values, or -1
    rows: np.ndarray  # (n, MAX_OTHER_VALUES + 1), padded with -1


class ConflictSource(EvidenceSource):
    title = "A conflicting value that fits worse"

    def collect(self, batch: TripleBatch) -> Evidence:
        indices = np.flatnonzero(batch.is_stored)
        rows = batch.rows[indices]
        conflict_rows = find_conflicts(self.context.features, batch.triples[indices], rows).rows
        logits = np.where(
            conflict_rows >= 0, self.context.screen.local_logit[conflict_rows], -np.inf
        )
        return Evidence(indices, compute_conflict_terms(logits))


def compute_conflict_terms(other_logits: np.ndarray) -> np.ndarray:
    """Return each triple's term from its conflicting values' (n, k) logits, padded with -inf."""
    return -np.logaddexp(0, other_logits.max(axis=1))


def find_conflicts(features: FeatureContext, triples: np.ndarray, rows: np.ndarray) -> Conflicts:
    """Find the other values of (n, 3) `triples` in roles that are mostly single-valued."""
    graph = features.graph
    roles = 2 * triples[:, 1:2].astype(np.int64) + np.arange(2)
    low, high = find_entry_ranges(graph.to_incidence(features.triples), triples[:, ::2], roles)
    counts, fillers = high - low - (rows[:, None] >= 0), graph.filler_counts[roles]
    single_share = (fillers[..., 0] - fillers[..., 1]) / (fillers[..., 0] + 1)
    single_share *= (counts >= 1) & (counts <= MAX_OTHER_VALUES) & (fillers[..., 0] >= MIN_FILLERS)
    side = np.where(single_share.max(axis=1) >= MIN_SINGLE_SHARE, single_share.argmax(axis=1), -1)
    conflicts = Conflicts(side, np.full((len(rows), MAX_OTHER_VALUES + 1), -1))
    indices = np.flatnonzero(side >= 0)
    entries = low[indices, side[indices], None] + np.arange(MAX_OTHER_VALUES + 1)
    others = graph.row[np.minimum(entries, len(graph.row) - 1)]
    is_in_range = entries < high[indices, side[indices], None]
    is_conflicting = is_in_range & (others != rows[indices, None])
    conflicts.rows[indices] = np.where(is_conflicting, others, -1)
    return conflicts


def describe_conflict(
    context: SourceContext, triples: np.ndarray, logits: np.ndarray, side: int
) -> str:
    """List the values of conflicting `triples`, from the lowest error logit to the highest."""
    names, (head, relation, tail) = context.names, triples[0]
    values = [*map(names.format_entity, triples[np.argsort(logits, kind="stable"), 2 - 2 * side])]
    fillers = context.features.graph.filler_counts[2 * relation + side]
    relation_name = names.format_relation(relation)
    predicate = f"is the {relation_name} of" if side else f"has {relation_name}"
    return (
        f"{names.format_entity(tail if side else head)} {predicate} {' and '.join(values)}; "
        f"{format_percent(1 - fillers[1] / fillers[0])} of this relation's {SIDES[side]}s have "
        f"only one. {values[-1]} fits worse than {values[0]}"
    )
