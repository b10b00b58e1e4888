"""Evidence from a reference graph, which is incomplete and may be wrong."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from aeke.evidence.reference.index import Comparison, Outcome, ReferenceIndex
from aeke.evidence.reference.model import ReferenceModel
from aeke.evidence.reference.schema import INDEX_TABLE, MISMATCHED_LINK
from aeke.evidence.source import (
    Evidence,
    EvidenceSource,
    Finding,
    FitResult,
    SourceContext,
    TripleBatch,
    spread_indices,
)
from aeke.evidence.state import Arrays
from aeke.evidence.wording import format_count
from aeke.graph.incidence import Incidence, find_entry_ranges

# Absence from the reference cannot raise an error probability from 5% (trusted) to 20% (flagged).
MAX_SILENCE_TERM = np.log(4)
REFERENCE_TRUST = 0.95  # P(the reference is right), if only one of the two values can be
MIN_PROBABILITY = 2 / 3  # below it a role is not shown to be exclusive, and the weights decide
MAX_LINK_FINDINGS = 200


class ReferenceSource(EvidenceSource):
    """Its state is that of a `ReferenceModel`, or empty if no relation is aligned."""

    title = "The reference graph"

    @classmethod
    def is_applicable(cls, context: SourceContext) -> bool:
        return bool(context.graph.manifest.get_files(INDEX_TABLE))

    @property
    def index(self) -> ReferenceIndex:
        return self.context.reference_index

    @cached_property
    def model(self) -> ReferenceModel:
        return ReferenceModel.from_state(self.context, self.state)

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        findings = _list_mismatched_links(context)
        if not len(context.reference_index.implied.triples) or not len(sample.rows):
            return FitResult({}, findings)
        return FitResult(previous or ReferenceModel.fit(context, sample).to_state(), findings)

    def collect(self, batch: TripleBatch) -> Evidence:
        if not self.state:
            return Evidence(np.empty(0, np.int64), np.empty(0))
        comparison = self.index.compare_triples(batch.triples)
        terms = self.model.compute_terms(batch, comparison)
        limits = np.where(comparison.outcome >= Outcome.JOINED, MAX_SILENCE_TERM, 0)
        # A path may be weakly aligned, so its conflicts count as absence here. ContradictionSource
        # weights them by that path's agreement.
        sides = self.index.select_conflict_sides(batch.triples, comparison)
        conflict_rows = comparison.conflict_row[np.arange(len(sides)), sides]
        has_stated_conflict = self.index.is_stated(conflict_rows)
        limits[has_stated_conflict & (comparison.outcome > Outcome.SILENT)] = np.inf
        indices = np.flatnonzero(comparison.outcome != Outcome.UNCOVERED)
        return Evidence(indices, np.minimum(terms, limits)[indices])

    def describe(self, batch: TripleBatch) -> list[str | None]:
        comparison = self.index.compare_triples(batch.triples)
        sides = self.index.select_conflict_sides(batch.triples, comparison)
        return [
            _describe_conflict(self.index, comparison, position, side)
            if outcome > Outcome.SILENT
            else "The reference has both entities, and does not state this"
            for position, (outcome, side) in enumerate(zip(comparison.outcome, sides, strict=True))
        ]


class ContradictionSource(ReferenceSource):
    """Evidence from a contradiction in a single-valued role on which the graphs mostly agree.

    An outdated fact is consistent with its own graph and resembles no corruption, so it is modelled
    as a separate kind of error.

    Its state is the `probability` that a contradicted triple is false, by path and side.
    """

    title = "A value that the reference contradicts"
    can_flag_alone: ClassVar[bool] = True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        index, graph = context.reference_index, context.graph
        triples = graph.incidence.triples[spread_indices(graph.size, context.config.sample)]
        triples = triples.astype(np.int64)
        comparison = index.compare_triples(triples)
        size = 2 * (index.get_paths(np.arange(len(index.implied.triples))).max(initial=0) + 1)
        contradicted = np.bincount(_find_contradictions(index, triples, comparison)[1], None, size)
        triples, rows = triples[comparison.row >= 0], comparison.row[comparison.row >= 0]
        keys = (2 * index.get_paths(rows)[:, None] + np.arange(2)).ravel()

        def count_second_values(incidence: Incidence) -> np.ndarray:
            """Count the agreeing triples whose end has another value, by path and side."""
            roles = 2 * triples[:, 1:2] + np.arange(2)
            low, high = find_entry_ranges(incidence, triples[:, ::2], roles)
            return np.bincount(keys, (high - low > 1).ravel(), size)

        agreeing = np.bincount(keys, None, size)
        in_reference, in_graph = map(count_second_values, (index.implied, graph.incidence))
        single_share = 1 - np.maximum(in_reference, in_graph) / (agreeing + 1)
        # As many contradictions as the reference has second values may be ones that it lacks.
        exclusive_share = 1 - in_reference / (in_reference + contradicted + 1)
        agreement = agreeing / (agreeing + contradicted + 2)
        probability = REFERENCE_TRUST * agreement * single_share * exclusive_share
        return FitResult({"probability": probability}, [])

    def collect(self, batch: TripleBatch) -> Evidence:
        comparison = self.index.compare_triples(batch.triples)
        probability = np.zeros(len(batch.rows))
        positions, keys = _find_contradictions(self.index, batch.triples, comparison)
        np.maximum.at(probability, positions, self.state["probability"][keys])
        indices = np.flatnonzero(probability > np.maximum(MIN_PROBABILITY, expit(batch.logit)))
        return Evidence(indices, logit(probability[indices]) - batch.logit[indices])


def _find_contradictions(
    index: ReferenceIndex, triples: np.ndarray, comparison: Comparison
) -> tuple[np.ndarray, np.ndarray]:
    """Return the triple's index, and 2 * path + side, for each end with one unrelated other value.

    Two values that are neighbours, as a city and its country are, can both be true.
    """
    is_conflict = comparison.outcome > Outcome.SILENT
    has_one_conflict = (comparison.conflict_count == 1) & is_conflict[:, None]
    positions, sides = np.nonzero(has_one_conflict)
    rows = comparison.conflict_row[positions, sides]
    values = triples[positions, 2 - 2 * sides], index.implied.triples[rows, 2 - 2 * sides]
    is_unrelated = ~index.are_neighbours(*values)
    return positions[is_unrelated], (2 * index.get_paths(rows) + sides)[is_unrelated]


def _describe_conflict(
    index: ReferenceIndex, comparison: Comparison, position: int, side: int
) -> str:
    quotation = index.quote_triples(comparison.conflict_row[position, side])
    if other_count := comparison.conflict_count[position, side] - 1:
        others = format_count(other_count, "other value")
        return f"The reference has {quotation} and {others}, but not this one"
    return f"The reference has {quotation} instead"


def _list_mismatched_links(context: SourceContext) -> list[Finding]:
    """Return findings without members, because a verdict on a link applies to no triple."""
    graph, index = context.graph.incidence, context.reference_index
    findings = []
    mismatches = context.graph.manifest.read("reference_mismatches").sort_by("probability")
    for row in mismatches[:MAX_LINK_FINDINGS].to_pylist():
        entity = row["entity"]
        reason = (
            f"{context.names.format_entity(entity)} is linked to the reference's "
            f"{index.format_node(entity)}, but they agree on none of {row['check_count']} "
            "relations and attributes. Either the link is wrong or most of these facts are, so the "
            "link is not used."
        )
        examples = graph.row[graph.start[entity] : graph.start[entity + 1]][:3]
        findings.append(
            Finding(MISMATCHED_LINK, 1 - row["probability"], reason, examples[:0], examples, entity)
        )
    return findings
