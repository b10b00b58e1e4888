"""Update the rows of a score table with the feedback model, and with their own verdicts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from aeke.evidence.kinds import MISSING_COMPANION, TOO_LITTLE_EVIDENCE
from aeke.feedback.groupings import GROUPINGS
from aeke.feedback.model import FeedbackModel, GroupIndices
from aeke.feedback.triple_features import TripleFeatures, get_error_logits
from aeke.formats.cells import replace_columns
from aeke.graph.stored import StoredGraph
from aeke.ontology.rule_text import concatenate_text
from aeke.scoring.scorer import MIN_SUSPECT_LOGIT
from aeke.store.verdicts import FALSE, OUTDATED, PATTERN, RELATION, SCOPES, TRIPLE, TRUE, UNSURE

JUDGED, LIKE_JUDGED = "judged", "like_judged"  # `kind` values for triples that had none
MIN_LOGIT_CHANGE = 0.7  # a smaller change does not appear in the reason
MIN_GROUP_EFFECT = 0.2  # a group with a smaller effect on the logit is not named in the reason
MIN_REASON_PROBABILITY = 0.1  # a lower error probability gets no new reason
GROUP_VERDICT_UNCERTAINTY = 0.05  # the weight that a triple's own score keeps under a group verdict
VERDICT_BY_CODE = (None, TRUE, UNSURE, FALSE, OUTDATED)
SUBJECT_BY_SCOPE = {TRIPLE: "It", PATTERN: "Its pattern", RELATION: "Its relation"}


class VerdictCodes(NamedTuple):
    """For each triple, the index of its verdict in VERDICT_BY_CODE and of its scope in SCOPES."""

    verdict: np.ndarray
    scope: np.ndarray

    @classmethod
    def create_empty(cls, size: int) -> "VerdictCodes":
        return cls(*np.zeros((2, size), np.int8))


def encode_verdicts(verdicts: pa.Table) -> np.ndarray:
    return pc.index_in(verdicts["verdict"], pa.array(VERDICT_BY_CODE)).to_numpy()


def apply_feedback_model(
    graph: StoredGraph,
    scores: pa.Table,
    features: TripleFeatures,
    model: FeedbackModel,
    population: int,
    decision_threshold: float,
    logit_shift: float = 0,
) -> pa.Table:
    """Return `scores` with corrected confidences and flags, and a reason for each large change.

    `features` has one row per row of `scores`. `logit_shift` is added to the model's error logits,
    and a row is flagged from `decision_threshold`, which is a logit too. A stored flag is
    also kept while its triple is likelier false than true.
    """
    groups = model.find_groups(graph, features)
    logits = model.predict_from_groups(groups, features, population) + logit_shift
    change = logits - get_error_logits(scores)
    was_flagged = scores["flagged"].to_numpy()
    exempt_kinds = pa.array([MISSING_COMPANION, TOO_LITTLE_EVIDENCE])
    is_exempt = pc.is_in(scores["kind"], exempt_kinds).to_numpy()
    has_risen = change >= MIN_LOGIT_CHANGE
    flagged = (logits >= decision_threshold) & (~is_exempt | was_flagged | has_risen)
    flagged |= was_flagged & (logits >= 0)
    was_suspect = scores["kind"].is_valid().to_numpy() & ~is_exempt
    is_raised = (has_risen & (expit(logits) >= MIN_REASON_PROBABILITY)) | (flagged & ~was_suspect)
    has_new_reason = is_raised | (was_suspect & (change <= -MIN_LOGIT_CHANGE))
    indices = np.flatnonzero(has_new_reason)
    texts = _describe_strongest_groups(
        {name: group_indices[indices] for name, group_indices in groups.items()},
        model,
        population,
        is_raised[indices],
    )
    has_text = texts.is_valid().to_numpy(zero_copy_only=False)
    texts = texts.fill_null("Triples with such evidence were often judged false.")
    has_new_reason[indices] = keeps_text = has_text | (flagged & ~was_suspect)[indices]
    has_new_kind = has_new_reason & is_raised & ~was_suspect
    is_trusted = was_suspect & ~flagged & (logits < MIN_SUSPECT_LOGIT)
    return replace_columns(
        scores,
        confidence=expit(-logits),
        flagged=flagged,
        kind=pc.if_else(has_new_kind, LIKE_JUDGED, pc.if_else(is_trusted, None, scores["kind"])),
        reason=_prepend_reasons(
            pc.if_else(has_new_kind, None, scores["reason"]),
            has_new_reason,
            texts.filter(keeps_text),
        ),
    )


def apply_verdicts(scores: pa.Table, codes: VerdictCodes) -> pa.Table:
    """Override `scores` with each triple's verdict, and add the column `judged`."""
    is_false = codes.verdict >= VERDICT_BY_CODE.index(FALSE)
    is_true = codes.verdict == VERDICT_BY_CODE.index(TRUE)
    uncertainty = np.where(codes.scope == SCOPES.index(TRIPLE), 0, GROUP_VERDICT_UNCERTAINTY)
    confidence = scores["confidence"].to_numpy()
    residual = uncertainty * np.nan_to_num(confidence)
    confidence = np.select([is_false, is_true], [residual, 1 - uncertainty + residual], confidence)
    verdicts = pa.array(VERDICT_BY_CODE).take(codes.verdict)
    subjects = pa.array([SUBJECT_BY_SCOPE[scope] for scope in SCOPES]).take(codes.scope[is_false])
    texts = concatenate_text(subjects, " was judged ", verdicts.filter(is_false), ".")
    uninformative_kinds = pa.array([None, LIKE_JUDGED, MISSING_COMPANION, TOO_LITTLE_EVIDENCE])
    is_cleared = is_true | (is_false & pc.is_in(scores["kind"], uninformative_kinds).to_numpy())
    kind, reason = (pc.if_else(is_cleared, None, scores[name]) for name in ("kind", "reason"))
    scores = replace_columns(
        scores,
        confidence=pa.array(confidence, from_pandas=True),
        flagged=(scores["flagged"].to_numpy() & ~is_true) | is_false,
        kind=pc.if_else(is_cleared & is_false, JUDGED, kind),
        reason=_prepend_reasons(reason, is_false, texts),
    )
    return scores.add_column(scores.column_names.index("reason") + 1, JUDGED, verdicts)


def _prepend_reasons(reasons: pa.ChunkedArray, mask: np.ndarray, texts: pa.Array) -> pa.Array:
    """Prepend `texts` to the `reasons` that `mask` selects."""
    combined = reasons.combine_chunks()
    extended = pc.binary_join_element_wise(texts, combined.filter(mask), " ", null_handling="skip")
    return pc.replace_with_mask(combined, pa.array(mask), extended)


def _describe_strongest_groups(
    groups: GroupIndices, model: FeedbackModel, population: int, is_raised: np.ndarray
) -> pa.Array:
    """Describe the verdicts of the group with the largest effect on each triple, or return null.

    Only positive effects count where `is_raised`, and only negative ones elsewhere.
    """
    max_effects = np.full(len(is_raised), MIN_GROUP_EFFECT)
    # Columns: the grouping's index, and its true and false verdict counts.
    strongest = np.zeros((len(is_raised), 3), np.int64)
    row_indices = np.arange(len(is_raised))
    side = is_raised.astype(np.int64)
    for name, indices in groups.items():
        effects = model.get_group_effects(name, indices, population) * (2 * side - 1)[:, None]
        rows, columns = np.nonzero(effects > max_effects[:, None])
        verdict_counts = model.verdict_counts[name][indices[rows, columns]]
        order = np.flatnonzero(verdict_counts[np.arange(len(rows)), side[rows]] > 0)
        # The last write wins.
        order = order[np.argsort(effects[rows, columns][order], kind="stable")]
        rows, columns = rows[order], columns[order]
        max_effects[rows], strongest[rows, 1:] = effects[rows, columns], verdict_counts[order]
        strongest[rows, 0] = [*GROUPINGS].index(name)
    descriptions = pa.array([grouping.description for grouping in GROUPINGS.values()])
    descriptions = descriptions.take(
        pa.array(strongest[:, 0], mask=max_effects == MIN_GROUP_EFFECT)
    )
    counts = (strongest[row_indices, 1 + side], strongest[:, 1:].sum(axis=1))
    matching_count, total_count = (pa.array(count).cast(pa.string()) for count in counts)
    verdict = pa.array([TRUE, FALSE]).take(side)
    counts_text = concatenate_text(matching_count, " of ", total_count, " triples ")
    return concatenate_text("Judged ", verdict, ": ", counts_text, descriptions, ".")
