"""A scored version's confidence, flag, kind and reason, for any triple of its entities."""

from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, logit

from aeke.detection.combiner import Combination, EvidenceCombiner
from aeke.detection.findings import Membership
from aeke.engines.runner import LocalRunner, Runner
from aeke.evidence.config import FusionConfig
from aeke.evidence.conflicts import describe_conflict, find_conflicts
from aeke.evidence.kinds import CONFLICT, MISSING_COMPANION, TOO_LITTLE_EVIDENCE, TYPE_ERROR_KINDS
from aeke.evidence.network.collection import judge_locally
from aeke.evidence.network.source import MIN_RELATION_SIZE, is_in_rare_relation, lacks_evidence
from aeke.evidence.source import EvidenceSource, SourceContext
from aeke.evidence.state import load_state
from aeke.evidence.wording import format_percent
from aeke.explanation.explainer import DOMINANT_TERM, Explainer
from aeke.features.extractor import FeatureExtractor
from aeke.graph.stored import StoredGraph
from aeke.ontology.rule_text import concatenate_text
from aeke.store.manifest import Manifest
from aeke.store.schemas import PRIOR_COLUMN, TERM_PREFIX

STATE_TABLE = "source_state"
DEGREE_COLUMNS = ("head_degree", "tail_degree", "head_fills", "tail_fills")
MIN_SUSPECT_LOGIT = float(logit(0.05))  # a triple below it is trusted, and has no kind of error
STORED_REASONS = 2


def create_source_context(manifest: Manifest, runner: Runner | None = None) -> SourceContext:
    config = msgspec.convert(manifest.config["fusion"], FusionConfig)
    return SourceContext(StoredGraph(manifest), config, runner or LocalRunner())


class Scorer:
    def __init__(self, manifest: Manifest) -> None:
        self.context = create_source_context(manifest)
        state = load_state(manifest, STATE_TABLE)
        self.combiner = EvidenceCombiner.from_state(self.context, state)
        self.membership = Membership(**state["membership"])
        self.flag_logit, self.reason_logit = state["decision"]["thresholds"].tolist()

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.combiner)

    @cached_property
    def findings(self) -> pa.Table:
        manifest = self.context.graph.manifest
        return manifest.select_stages(manifest.find_writer_stage(STATE_TABLE)).read("patterns")

    def score(self, triples: np.ndarray, rows: np.ndarray, prior: float | None = None) -> pa.Table:
        """Return a score table, without the column `triple`, for the (n, 3) ids `triples`.

        `rows` has each triple's row in the graph, or -1 for a new fact. `prior` is the fraction of
        `triples` that is expected to be false. With it, a triple is flagged from a logit of 0.
        """
        scores = self.combiner.combine(triples, rows, prior)
        logits = scores.batch.logit
        numbers = self.membership.get_numbers(rows)
        is_unsupported = lacks_evidence(self.context.features, triples, rows)
        flagged = self._compute_flags(scores, is_unsupported)
        kind, reason = self._describe_triples(scores, flagged, is_unsupported & ~flagged, numbers)
        counter = FeatureExtractor(self.context.features, ["cardinality"], {})
        counts = dict(zip(counter.names, counter.compute_raw(triples, rows).T, strict=True))
        return pa.table(
            {
                "confidence": expit(-logits),
                "flagged": flagged,
                "kind": pa.array(kind, pa.string()),
                "reason": pa.array(reason, pa.string()),
                "pattern": pa.array(numbers, mask=numbers == 0),
                **{name: counts[name].astype(np.int64) for name in DEGREE_COLUMNS},
                PRIOR_COLUMN: scores.prior_logit.astype(np.float32),
                **{TERM_PREFIX + name: t.astype(np.float32) for name, t in scores.terms.items()},
            }
        )

    def _compute_flags(self, scores: Combination, is_unsupported: np.ndarray) -> np.ndarray:
        logits = scores.batch.logit
        independent_terms = self._sum_terms(scores, lambda source: source.can_flag_alone)
        is_confirmed = independent_terms >= DOMINANT_TERM
        if scores.batch.prior is not None:  # a prior alone flags nothing
            return (logits >= 0) & (~is_unsupported | is_confirmed)
        is_likely = logits >= logit(self.context.config.flag_precision)
        return (logits >= self.flag_logit) | is_likely & is_confirmed

    def _sum_terms(
        self, scores: Combination, is_included: Callable[[EvidenceSource], bool]
    ) -> np.ndarray:
        sources = self.combiner.sources
        zeros = np.zeros(len(scores.prior_logit))
        return sum((t for name, t in scores.terms.items() if is_included(sources[name])), zeros)

    def _describe_triples(
        self,
        scores: Combination,
        flagged: np.ndarray,
        is_unsupported: np.ndarray,
        numbers: np.ndarray,
    ) -> np.ndarray:
        """Return (2, triples): the kinds and reasons, or None. `numbers` are pattern numbers."""
        batch, features = scores.batch, self.context.features
        kind, reason = result = np.full((2, len(flagged)), None, object)
        is_suspect = flagged | (batch.logit >= MIN_SUSPECT_LOGIT)
        shared = self._sum_terms(scores, lambda source: source.has_findings)
        by_finding = is_suspect & (numbers > 0) & (shared >= DOMINANT_TERM)
        kind[is_unsupported] = TOO_LITTLE_EVIDENCE
        reason[is_unsupported] = np.where(
            is_in_rare_relation(features, batch.triples[is_unsupported]),
            f"The relation has fewer than {MIN_RELATION_SIZE} triples that join two entities.",
            "Neither the head nor the tail is in any other triple.",
        )
        is_incomplete = self._is_incomplete(scores) & ~(flagged | is_unsupported | by_finding)
        kind[is_incomplete] = MISSING_COMPANION
        reason[is_incomplete] = self._describe_missing_companions(batch.triples[is_incomplete])
        # A member of a finding gets reasons of its own only if it would be suspect without that.
        own_logit = batch.logit - np.where(by_finding, shared, 0)
        is_explained = own_logit >= np.where(batch.is_stored, self.reason_logit, MIN_SUSPECT_LOGIT)
        needs_reason = is_explained | flagged & ~by_finding
        indices = np.flatnonzero(needs_reason & ~is_unsupported & ~is_incomplete)
        kind[indices], reason[indices] = self._explain_suspects(scores.take(indices))
        kind[indices[~is_suspect[indices]]] = None
        if len(members := np.flatnonzero(by_finding)):
            findings = self.findings.take(numbers[members] - 1)
            own = pa.array(np.where(np.isin(members, indices), reason[members], ""), pa.string())
            number = findings["pattern"].cast(pa.string())
            texts = concatenate_text("Pattern ", number, ": ", findings["reason"], " ", own)
            kind[members] = findings["kind"].to_numpy()
            reason[members] = pc.utf8_rtrim_whitespace(texts).to_numpy(zero_copy_only=False)
        return result

    def _explain_suspects(self, suspects: Combination) -> tuple[list[str], list[str]]:
        """Return the kind and the reason of each of `suspects`."""
        batch, triples = suspects.batch, self.context.features.triples
        kinds, texts = [], []
        conflicts = find_conflicts(self.context.features, batch.triples, batch.rows)
        has_row = conflicts.rows >= 0
        conflict_logits = np.full(conflicts.rows.shape, -np.inf)
        rows = conflicts.rows[has_row]
        conflict_logits[has_row] = self.combiner.combine(triples[rows], rows).batch.logit
        explanations = self.explainer.explain(suspects, STORED_REASONS)
        for index, (kind, reasons, _) in enumerate(explanations):
            sentences, mask = [reason.text for reason in reasons], has_row[index]
            if mask.any() and kind not in TYPE_ERROR_KINDS:
                logits = np.append(batch.logit[index], conflict_logits[index, mask])
                values = np.vstack([batch.triples[index], triples[conflicts.rows[index, mask]]])
                conflict = describe_conflict(self.context, values, logits, conflicts.side[index])
                others = [r.text for r in reasons if r.is_specific and not r.lists_conflicts]
                sentences = [conflict, *others[:1]]
                kind = CONFLICT if logits.argmax() == 0 else kind
            kinds.append(kind)
            texts.append(" ".join(f"{sentence}." for sentence in sentences))
        return kinds, texts

    def _is_incomplete(self, scores: Combination) -> np.ndarray:
        """Return a mask of the triples whose only evidence of error is a missing companion."""
        batch, network, graph = scores.batch, self.context.network, self.context.graph
        is_incomplete = network.companions.is_missing(graph.incidence, batch.triples)
        stored = np.flatnonzero(is_incomplete & (batch.rows >= 0))
        new = np.flatnonzero(is_incomplete & (batch.rows < 0))
        is_incomplete[stored] = self.context.screen.is_incomplete[batch.rows[stored]] > 0
        if len(new):
            features = network.extractor.compute(batch.triples[new], batch.rows[new])
            outputs = judge_locally(network, graph, batch.triples[new], features)
            is_incomplete[new] = outputs[:, 1] > 0
        return is_incomplete

    def _describe_missing_companions(self, triples: np.ndarray) -> np.ndarray:
        companions = self.context.network.companions
        head, relation, tail = self.context.names.format_columns(companions.get_expected(triples))
        relations, inverse = np.unique(triples[:, 1], return_inverse=True)
        shares = pa.array([*map(format_percent, companions.share[relations])], pa.string())
        parts = "Only its companion (", head, ", ", relation, ", ", tail, ") is missing; "
        ending = " of this relation's triples have theirs."
        texts = concatenate_text(*parts, shares.take(inverse), ending)
        return texts.to_numpy(zero_copy_only=False)
