"""The output tables of refinement: scores, inferred atoms, retypings and patterns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from aeke.evidence.kinds import MISSING_COMPANION, TOO_LITTLE_EVIDENCE
from aeke.formats.vocabulary import match_terms
from aeke.graph.segments import get_run_positions
from aeke.ontology.binding import INDUCED_TYPE_PREFIX
from aeke.ontology.rule_text import concatenate_text
from aeke.ontology.rules import ENTITY, RELATION, TYPE
from aeke.ontology.type_checker import Retypings
from aeke.refinement.formatter import AtomFormatter
from aeke.refinement.grounding import TYPE_RELATION
from aeke.refinement.loop import RoundResult
from aeke.refinement.problem import PslProblem
from aeke.refinement.rule_chains import (
    TIE_TOLERANCE,
    TRUTH_THRESHOLD,
    Violations,
    derive_atoms,
    find_violations,
)
from aeke.refinement.schema import BROKEN_RULE, INFERRED, REFINED, RETYPINGS, WRONG_TYPE
from aeke.scoring.scorer import MIN_SUSPECT_LOGIT
from aeke.store.schemas import PATTERNS, SCORES, TEXT

MAX_PATTERNS, EXAMPLE_COUNT = 100, 3  # for retypings reported as patterns
MAX_VIOLATOR_TRUTH = 0.3  # below the truth value in a three-way tie
MIN_RETYPED_CONFIDENCE = 0.81  # for a retyped entity's triples; just above any decision threshold
UNSUPPORTED_REASON = "With the other suspects left out of the evidence, too little speaks for it."


@dataclass(frozen=True)
class Findings:
    problem: PslProblem  # the graph and TypeE's guesses
    truth: np.ndarray  # by atom id
    result: RoundResult
    retyped: Retypings
    audit: pa.Table | None  # the audit's score table, if any
    psl_decides: bool  # there is no detector and there are no labels

    @cached_property
    def formatter(self) -> AtomFormatter:
        return AtomFormatter(self.problem)

    @cached_property
    def violations(self) -> Violations:
        return find_violations(self.problem.psl, self.truth)

    @property
    def _row_atoms(self) -> np.ndarray:
        """The atom id of each row of the graph."""
        return self.problem.atom_ids[: len(self.result.logits)]

    @cached_property
    def _retyping_strength(self) -> np.ndarray:
        """For each retyping, the weighted fraction of the evidence that supports it."""
        supporting, opposing = self.retyped.supporting_count, self.retyped.opposing_count
        return supporting / (supporting + opposing + self.problem.candidates.config.weights.type)

    @cached_property
    def decisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's final confidence, and whether it is flagged."""
        confidence = expit(-self.result.logits)
        flagged = ~self.result.is_kept
        atoms = self._row_atoms
        if self.audit is not None and len(self.result.detector_logits):
            was_flagged = self.audit["flagged"].to_numpy()
            lacks_evidence = pc.equal(self.audit["kind"], TOO_LITTLE_EVIDENCE)
            lacks_evidence = lacks_evidence.fill_null(False).to_numpy()
            flagged = np.where(lacks_evidence, was_flagged, flagged)
            confidence = np.where(lacks_evidence, self.audit["confidence"].to_numpy(), confidence)
        # These triples were anomalous only because of their entity's wrong type.
        retyping_ids, rows = self.retyped.rows.T
        confidence[rows] = np.maximum(
            confidence[rows], self._retyping_strength[retyping_ids].clip(MIN_RETYPED_CONFIDENCE)
        )
        flagged[rows] = False
        # A violation of hard rules overrides every score.
        is_rejected = self.violations.is_hard[atoms] | self.problem.is_dropped[: len(atoms)]
        if self.psl_decides:  # calibration on corruptions misses a rare kind of error
            is_rejected |= (self.violations.is_violated & (self.truth < MAX_VIOLATOR_TRUTH))[atoms]
        rejected_confidence = (
            np.minimum(self.truth[atoms], TRUTH_THRESHOLD - TIE_TOLERANCE) * confidence
        )
        return np.where(is_rejected, rejected_confidence, confidence), flagged | is_rejected

    def build_score_table(self) -> pa.Table:
        """Return the score table: the audit's columns, updated, and refinement's own."""
        confidence, flagged = self.decisions
        atoms, formatter = self._row_atoms, self.formatter
        size, audit = len(atoms), self.audit
        kind, reason = (
            audit[name].combine_chunks()
            if audit and len(self.result.detector_logits)
            else pa.nulls(size, TEXT)
            for name in ("kind", "reason")
        )
        has_no_reason = pc.or_(kind.is_null(), pc.equal(kind, MISSING_COMPANION).fill_null(False))
        is_newly_flagged = flagged & has_no_reason.to_numpy(zero_copy_only=False)
        reason = pc.if_else(is_newly_flagged, None, reason)

        breaks_rule = flagged & self.violations.is_violated[atoms]
        rules, sentences = formatter.describe_violations(self.violations, atoms[breaks_rule])
        sentences = pa.array(
            map(_prepend_sentence, sentences.to_pylist(), reason.filter(breaks_rule).to_pylist()),
            TEXT,
        )
        rule = pc.replace_with_mask(pa.nulls(size, TEXT), breaks_rule, rules)
        reason = pc.replace_with_mask(reason, breaks_rule, sentences)
        unexplained = np.flatnonzero(is_newly_flagged & ~breaks_rule)
        embedding_reasons = pa.nulls(len(unexplained), TEXT)
        if len(self.result.plausibility):
            embedding_reasons = formatter.describe_implausibility(
                unexplained, self.result.plausibility[unexplained]
            )
        reason = pc.replace_with_mask(
            reason, is_newly_flagged & ~breaks_rule, embedding_reasons.fill_null(UNSUPPORTED_REASON)
        )
        kind = pc.if_else(is_newly_flagged, REFINED, kind)
        kind = pc.if_else(
            breaks_rule & (is_newly_flagged | self.violations.is_hard[atoms]), BROKEN_RULE, kind
        )

        dropped = self.problem.is_dropped[:size]
        retyping_ids = np.searchsorted(self.retyped.entity, self.problem.triples[dropped, 0])
        kind = pc.if_else(dropped, WRONG_TYPE, kind)
        reason = pc.replace_with_mask(reason, dropped, self._retyping_reasons.take(retyping_ids))
        rule = pc.replace_with_mask(
            rule, dropped, formatter.rule_texts.take(self.retyped.rule[retyping_ids])
        )
        is_cleared = np.isin(np.arange(size), self.retyped.rows[:, 1]) & ~flagged
        kind, reason = (pc.if_else(is_cleared, None, column) for column in (kind, reason))
        is_error_kind = ~np.asarray(
            pc.is_in(kind, pa.array([MISSING_COMPANION, TOO_LITTLE_EVIDENCE]))
        )
        is_trusted = ~flagged & (confidence > expit(-MIN_SUSPECT_LOGIT))
        kind = pc.if_else(is_trusted & is_error_kind, None, kind)

        columns = {"triple": self.problem.candidates.graph.triple_ids, "confidence": confidence}
        columns |= {"flagged": flagged, "kind": kind, "reason": reason}
        columns["pattern"] = pa.nulls(size, pa.int64())
        if audit is not None:
            columns |= {name: audit[name] for name in audit.column_names[len(SCORES) :]}
            columns["audit_confidence"] = audit["confidence"]
        columns |= {"rule": rule, "psl": self.truth[atoms].round(4)}
        if len(self.result.plausibility):
            columns["plausibility"] = self.result.plausibility.min(axis=1).astype(float).round(3)
        return pa.table(columns)

    def build_inferred_table(self) -> pa.Table:
        """Return the atoms that follow from unflagged triples through unviolated atoms."""
        problem, formatter = self.problem, self.formatter
        confidence, flagged = self.decisions
        stated = problem.atom_ids[: len(problem.atom_ids) - len(problem.guesses)]
        seeds = np.zeros(len(self.truth))
        is_blocked = self.violations.is_violated
        seeds[problem.atom_ids] = (self.truth * ~is_blocked)[problem.atom_ids]
        seeds[self._row_atoms] = confidence
        is_blocked[self._row_atoms[flagged]] = is_blocked[stated[problem.is_dropped]] = True
        seeds[self._row_atoms[flagged]] = seeds[stated[problem.is_dropped]] = 0
        derivations = derive_atoms(problem.psl, seeds, is_blocked)
        is_inferred = derivations.confidence >= TRUTH_THRESHOLD
        is_inferred[stated] = False
        head, relation, tail = problem.psl.grounding.atoms.T
        same_as_ids = np.flatnonzero(match_terms(problem.ontology.names[RELATION], "owl:sameAs"))
        is_inferred &= ~(np.isin(relation, same_as_ids) & (head == tail))
        type_atoms = np.flatnonzero(is_inferred & (relation == TYPE_RELATION))
        is_induced_type = pc.starts_with(
            problem.ontology.names[TYPE], INDUCED_TYPE_PREFIX
        ).to_numpy()
        is_inferred[type_atoms] = ~is_induced_type[tail[type_atoms]]
        atom_ids = np.flatnonzero(is_inferred)
        is_predicted = derivations.rule[atom_ids] < 0
        rules = formatter.rule_texts.take(pa.array(derivations.rule[atom_ids], mask=is_predicted))
        premises = formatter.format_atoms(derivations.source[atom_ids])
        reasons = concatenate_text("It follows from ", premises, " by ", rules, ".")
        columns = [
            *formatter.get_columns(atom_ids),
            derivations.confidence[atom_ids].round(4),
            pc.if_else(relation[atom_ids] == TYPE_RELATION, "type", "fact"),
            rules.fill_null(problem.candidates.config.method),
            reasons.fill_null("TypeE predicts it, and it breaks no rule."),
        ]
        return pa.table(columns, schema=INFERRED)

    @cached_property
    def _retyping_reasons(self) -> pa.Array:
        retyped, formatter = self.retyped, self.formatter
        retyping_ids, old_types = retyped.dropped.T
        old_names = formatter.get_names(TYPE, old_types, use_labels=True)
        return concatenate_text(
            "Retype ",
            formatter.get_names(ENTITY, retyped.entity, use_labels=True),
            " from ",
            _join_by_group(old_names, retyping_ids, len(retyped.entity), ", "),
            " to ",
            formatter.get_names(TYPE, retyped.new_type, use_labels=True),
            ": ",
            pa.array(retyped.supporting_count).cast(TEXT),
            " of its triples ask for that, as by ",
            formatter.rule_texts.take(retyped.rule),
            ", and ",
            pa.array(retyped.opposing_count).cast(TEXT),
            " for something else.",
        )

    def build_retyping_table(self) -> pa.Table:
        """Return the types that many triples contradict, and those that lose a conflict in PSL."""
        retyped, formatter, problem = self.retyped, self.formatter, self.problem
        retyping_ids, old_types = retyped.dropped.T
        by_triples = [
            formatter.get_names(ENTITY, retyped.entity[retyping_ids]),
            formatter.get_names(TYPE, old_types),
            formatter.get_names(TYPE, retyped.new_type[retyping_ids]),
            retyped.supporting_count[retyping_ids],
            self._retyping_strength[retyping_ids].round(4),
            formatter.rule_texts.take(retyped.rule[retyping_ids]),
            self._retyping_reasons.take(retyping_ids),
        ]
        stated = problem.atom_ids[: len(problem.is_dropped)][~problem.is_dropped]
        stated = stated[problem.psl.grounding.atoms[stated, 1] == TYPE_RELATION]
        violating = stated[self.violations.is_hard[stated]]  # mined rules remove no type
        opposing = self.violations.opposing_atom[violating]
        new_type = pc.if_else(
            self.violations.is_violated[opposing], None, formatter.get_columns(opposing)[2]
        )
        by_psl = [*formatter.get_columns(violating)[::2], new_type]
        by_psl += [pa.nulls(len(violating), pa.int64()), (1 - self.truth[violating]).round(4)]
        by_psl += formatter.describe_violations(self.violations, violating)
        return pa.concat_tables(pa.table(part, schema=RETYPINGS) for part in (by_triples, by_psl))

    def build_pattern_table(self, first_number: int) -> pa.Table:
        """Return a memberless pattern for each large retyping, numbered from `first_number`."""
        retyped, formatter = self.retyped, self.formatter
        retyping_ids, rows = retyped.rows[np.argsort(retyped.rows[:, 0], kind="stable")].T
        is_example = get_run_positions(retyping_ids) < EXAMPLE_COUNT
        size = len(retyped.entity)
        columns = {
            "pattern": np.zeros(size, int),
            "kind": pa.repeat(WRONG_TYPE, size),
            "size": retyped.supporting_count,
            "strength": self._retyping_strength.round(3),
            "relation": pa.nulls(size, TEXT),
            "entity": formatter.get_names(ENTITY, retyped.entity),
            "entity_name": formatter.get_names(ENTITY, retyped.entity, use_labels=True),
            "source": pa.nulls(size, TEXT),
            "reason": self._retyping_reasons,
            "examples": _join_by_group(
                formatter.format_atoms(self._row_atoms[rows[is_example]]),
                retyping_ids[is_example],
                size,
                "; ",
            ),
        }
        largest = np.argsort(-retyped.supporting_count, kind="stable")[:MAX_PATTERNS]
        table = pa.table(columns, PATTERNS).take(largest)
        return table.set_column(0, "pattern", pa.array(first_number + np.arange(len(table))))


def _join_by_group(
    texts: pa.Array, group_ids: np.ndarray, group_count: int, separator: str
) -> pa.Array:
    """Join the `texts` of each group. `group_ids` must be sorted."""
    offsets = np.searchsorted(group_ids, np.arange(group_count + 1)).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts), separator)


def _prepend_sentence(sentence: str, reason: str | None) -> str:
    """Return `reason` with `sentence` first. An audit may have included the sentence already."""
    return " ".join(filter(None, [sentence, *map(str.strip, (reason or "").split(sentence))]))
