"""Evidence that a triple is a member of a bad batch, or a fact of another entity."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from aeke.engines.threads import split_range
from aeke.evidence.kinds import BATCH, CONFUSED, GROUP_KINDS
from aeke.evidence.source import (
    ANY,
    Evidence,
    EvidenceSource,
    Finding,
    FitResult,
    SourceContext,
    TripleBatch,
    select_largest,
)
from aeke.evidence.state import Arrays
from aeke.features.adjacency import find_role_range
from aeke.graph.changes import MIN_GROUP_SIZE

MIN_MEMBER_LOGIT = 0.0
MIN_MEMBER_SHARE = 0.3  # of a group's triples: any large group has a few false positives
MAX_FINDINGS = 5000  # of each kind


class GroupSource(EvidenceSource):
    title = "Batches and confused entities"
    has_findings = True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        findings = [finding for kind in GROUP_KINDS for finding in _find_groups(context, kind)]
        return FitResult({}, findings)

    def collect(self, batch: TripleBatch) -> Evidence:
        indices = np.flatnonzero(batch.is_stored)
        logits = _get_logits(self.context, batch.rows[indices]).max(axis=(1, 2))
        return Evidence.from_alternative(batch, indices, logits)

    def describe(self, batch: TripleBatch) -> list[str | None]:
        logits = _get_logits(self.context, batch.rows)
        names = self.context.names
        sides, kinds = np.divmod(logits.reshape(len(logits), -1).argmax(axis=1), len(GROUP_KINDS))
        return [
            f"The triples {names.format_template(triple[2 * side], 2 * triple[1] + side)} look "
            "like one wrong value, repeated"
            if GROUP_KINDS[kind] == BATCH
            else f"It is unlike the other facts of {names.format_entity(triple[2 * side])}, and "
            "may be about another entity"
            for triple, side, kind in zip(batch.triples, sides, kinds, strict=True)
        ]


def get_likeliest_group_kinds(context: SourceContext, rows: np.ndarray) -> np.ndarray:
    return np.array(GROUP_KINDS)[_get_logits(context, rows).max(axis=1).argmax(axis=1)]


def _get_logits(context: SourceContext, rows: np.ndarray | slice) -> np.ndarray:
    return context.screen.take(rows).get_group_logits()


def _find_groups(context: SourceContext, kind: str) -> Iterator[Finding]:
    """Yield findings of `kind`: an entity's triples in one role (BATCH) or in any (CONFUSED)."""
    graph, names = context.features.graph, context.names
    parts = []
    for span in split_range(context.graph.size, 1 << 20):
        logits = _get_logits(context, span)[:, :, GROUP_KINDS.index(kind)]
        index, side = np.nonzero(logits >= MIN_MEMBER_LOGIT)
        parts.append((span.start + index, side, logits[index, side]))
    rows, sides, logits = map(np.concatenate, zip(*parts, strict=True))
    triples = context.features.triples[rows].astype(np.int64)
    entities = triples[np.arange(len(rows)), 2 * sides]
    roles = 2 * triples[:, 1] + sides if kind == BATCH else np.full(len(rows), ANY)
    order = np.lexsort((-logits, roles, entities))
    keys = entities[order] * (len(graph.role_size) + 1) + roles[order]
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    for group in select_largest(sizes, MIN_GROUP_SIZE, MAX_FINDINGS):
        members = order[starts[group] :][: sizes[group]]
        entity, role = int(entities[members[0]]), int(roles[members[0]])
        low, high = graph.start[entity : entity + 2]
        if kind == CONFUSED:
            claim = (
                f"of {names.format_entity(entity)} do not fit what else is known of it. "
                "Another entity may have been taken for it."
            )
        else:
            low, high = find_role_range(graph.start, graph.role, entity, role)
            claim = f"{names.format_template(entity, role)} may be one wrong value, repeated."
        if len(members) >= MIN_MEMBER_SHARE * (high - low):
            reason = f"{len(members):,} of the {high - low:,} triples {claim}"
            strength = float(expit(logits[members]).mean())
            yield Finding(
                kind, strength, reason, rows[members], rows[members[:3]], entity, role // 2
            )
