"""Collect each triple's reasons, terms and related triples, for `explain` and the report."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import logit

from aeke.evidence.conflicts import find_conflicts
from aeke.evidence.kinds import CONFLICT, MISSING_COMPANION, TOO_LITTLE_EVIDENCE
from aeke.evidence.registry import SOURCES
from aeke.explanation.path_reasons import list_supporting_rows
from aeke.explanation.role_reasons import explain_cardinality
from aeke.scoring.scorer import Scorer
from aeke.store.schemas import PRIOR_COLUMN, TERM_PREFIX

MAX_REASONS, MAX_TRIPLES = 5, 12


class TripleExplanation(NamedTuple):
    stored_reason: str  # first, because only it describes conflicts and findings
    sentences: list[str]  # by weight. The stored reason may contain some of them.
    supporting_rows: list[int]
    opposing_rows: list[int]
    conflicting_rows: list[int]

    def list_reasons(self) -> list[str]:
        rest = (text for text in self.sentences if text not in self.stored_reason)
        return [*filter(None, [self.stored_reason]), *rest]

    def list_points(self) -> list[str]:
        """Return the reasons, with the stored one split into its sentences."""
        rest = reduce(lambda text, part: text.replace(part, ""), self.sentences, self.stored_reason)
        return [*filter(None, [rest.strip()]), *self.sentences]


def explain_triples(
    scorer: Scorer,
    triples: np.ndarray,
    rows: np.ndarray,
    scores: pa.Table,
    suspects_only: bool = False,
) -> Iterator[TripleExplanation]:
    """Explain the (n, 3) `triples`, given their `rows` (-1 if new) and `scores`.

    With `suspects_only`, a triple without a stored reason gets no further reasons.
    """
    explanations = scorer.explainer.explain(scorer.combiner.combine(triples, rows), MAX_REASONS)
    conflicts = find_conflicts(scorer.context.features, triples, rows).rows
    stored = scores["kind"].to_pylist(), scores["reason"].to_pylist()
    for (_, reasons, context), kind, text, conflicting_rows in zip(
        explanations, *stored, conflicts, strict=True
    ):
        if kind in (TOO_LITTLE_EVIDENCE, MISSING_COMPANION) or (suspects_only and not text):
            reasons = []
        if kind == CONFLICT:
            candidates = (explain_cardinality(context, side) for side in (0, 1))
            reasons = [one for one in candidates if one and one.lists_conflicts] + reasons
        shown = (
            r for r in reasons if r.is_specific and not (r.lists_conflicts and kind == CONFLICT)
        )
        conflicting_rows = conflicting_rows[conflicting_rows >= 0].tolist()
        opposing = dict.fromkeys(conflicting_rows if text and reasons else [])
        opposing |= dict.fromkeys(row for reason in reasons for row in reason.rows)
        supporting = dict.fromkeys(r for r in list_supporting_rows(context) if r not in opposing)
        yield TripleExplanation(
            text or "",
            [*dict.fromkeys(f"{reason.text}." for reason in shown)],
            [*supporting][:MAX_TRIPLES],
            [*opposing][:MAX_TRIPLES],
            conflicting_rows,
        )


def get_terms(score: dict[str, Any]) -> dict[str, float]:
    """Return the prior and the nonzero terms of one row of a score table.

    The last term is the change in the logit due to refinement and verdicts.
    """
    terms = {"prior": score.get(PRIOR_COLUMN)}
    terms |= {n.removeprefix(TERM_PREFIX): v for n, v in score.items() if n.startswith(TERM_PREFIX)}
    if terms["prior"] is not None:
        total = -logit(np.clip(score["confidence"], 1e-12, 1 - 1e-12))
        terms["review"] = float(total) - sum(filter(None, terms.values()))
    return {name: round(value, 2) for name, value in terms.items() if value and round(value, 2)}


def get_term_titles() -> dict[str, str]:
    titles = {"prior": "The prior for any triple", "review": "Verdicts and refinement"}
    return titles | {name: source.title for name, source in SOURCES.items()}
