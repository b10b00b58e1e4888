"""The evidence source for whether a triple's passages state it.

The text gives evidence on two kinds of error. It confirms or refutes the earlier sources' evidence
that an end was replaced. It also reveals the extractor's own errors, which those sources cannot
detect, because a hallucinated end fits the graph as well as a true one.
"""

import numpy as np

from aeke import progress
from aeke.evidence.kinds import NOT_IN_TEXT
from aeke.evidence.source import Evidence, EvidenceSource, FitResult, SourceContext, TripleBatch
from aeke.evidence.state import Arrays
from aeke.evidence.text.mentions import MIN_STATED_SHARE, Mentions, load_mentions
from aeke.evidence.text.passages import find_passage_column
from aeke.features.group import SIDES
from aeke.graph.stored import StoredGraph

# The log likelihood ratio of a replaced end: if both are stated, and what each absent end adds.
STATED_TERM, ABSENT_TERMS, MAX_TERM = -2.3, np.array([3.0, 4.6]), 2.3
# The share of true triples whose tail the text only implies. Any excess over it is invented.
# A description often paraphrases an end: "Both are guests".
IMPLIED_IN_TEXT, IMPLIED_IN_DESCRIPTION = 0.03, 0.2
# The logit of an extraction error, relative to that of a triple whose tail is absent. An absent
# head is weak evidence, because a sentence often says "the film" for its topic.
STATED_OFFSET, ABSENT_WEIGHTS = -4.4, np.array([0.5, 4.4])
ENTITY_WEIGHT = 0.8  # per unit of the share of an end's passages that do not state it
RELATION_WEIGHT = 1.2  # the same for the relation's tails, beyond the graph's share
PASSAGE_COUNT_WEIGHT = -1.3  # per log of the count
RARITY_WEIGHT = 3.0  # per unit of 1 / sqrt(the relation's triples), beyond the graph's mean
PARALLEL_RELATION_WEIGHT = 0.6  # per log of the count of relations that join the same ends
MAX_CONTEXT_TERM = 1.5  # these four rank the stated triples, and must not flag one by themselves


class TextSource(EvidenceSource):
    """Its state has, by row, the `absent` share of each end and the `logit`, or NaN."""

    title = "The source text, and how often the extractor errs"
    kind = NOT_IN_TEXT
    can_flag_alone = True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        graph = context.graph
        if not (column := find_passage_column(graph.manifest)):
            if graph.manifest.count_rows("documents"):
                progress.log_message("No column cites the documents. Give --columns text_id=NAME.")
            return FitResult({}, [])
        mentions = load_mentions(graph)
        assert mentions
        if not mentions.is_source_text:
            cause = "it cites no text. Its ids must be those of --documents."
            if mentions.has_passage.any():
                cause = "it seldom names the head and the tail. Opaque ids need --names."
            progress.log_message(f"The column {column.name!r} is not used as source text: {cause}")
            return FitResult({}, [])
        count = mentions.has_passage.sum()
        progress.log_message(
            f"The source text of {count:,} triples is from the column {column.name!r}."
        )
        absent = (1 - mentions.shares) ** 2  # half of a name, such as a surname, nearly states it
        # One mention cannot state both ends.
        absent[graph.incidence.triples[:, 0] == graph.incidence.triples[:, 2], 1] = 1
        logits = compute_extraction_logits(graph, mentions, absent)
        return FitResult({"absent": absent.astype(np.float16), "logit": logits}, [])

    def collect(self, batch: TripleBatch) -> Evidence:
        if not self.state:
            return Evidence(np.empty(0, np.int64), np.empty(0))
        indices = np.flatnonzero((batch.rows >= 0) & ~np.isnan(self.state["logit"][batch.rows]))
        rows = batch.rows[indices]
        terms = np.minimum(STATED_TERM + self.state["absent"][rows] @ ABSENT_TERMS, MAX_TERM)
        extraction_terms = self.state["logit"][rows] - batch.logit[indices]
        return Evidence(indices, np.logaddexp(terms, extraction_terms))

    def describe(self, batch: TripleBatch) -> list[str | None]:
        shares = 1 - np.sqrt(self.state["absent"][batch.rows])
        return [self._describe_triple(*pair) for pair in zip(batch.triples, shares, strict=True)]

    def _describe_triple(self, triple: np.ndarray, shares: np.ndarray) -> str | None:
        if triple[0] == triple[2]:
            return "Its head is its tail, so the source text cannot state it"
        sides = np.flatnonzero(shares < MIN_STATED_SHARE)
        verb = "does not mention" if len(sides) else "states only a part of"
        ends = [
            f'the {SIDES[side]} "{self.context.names.format_entity(triple[2 * side])}"'
            for side in (sides if len(sides) else np.flatnonzero(shares < 1))
        ]
        return f"The source text {verb} {' or '.join(ends)}" if ends else None


def compute_extraction_logits(
    graph: StoredGraph, mentions: Mentions, absent: np.ndarray
) -> np.ndarray:
    """Return each row's log odds of being an extractor's error, or NaN if it has no passage."""
    rows = np.flatnonzero(mentions.has_passage)
    logits = np.full(graph.size, np.nan, np.float32)
    heads, relations, tails = graph.incidence.triples[rows].T.astype(np.int64)
    absent = absent[rows]
    implied_share = IMPLIED_IN_DESCRIPTION if mentions.is_description else IMPLIED_IN_TEXT
    absent_share = (absent[:, 1].sum() + implied_share) / (len(rows) + 1)
    relation_sizes = np.bincount(relations)[relations]
    relation_totals = np.bincount(relations, absent[:, 1])[relations]
    rarity = relation_sizes**-0.5
    cited, stated = mentions.entity_totals.T
    entity_shares = (cited - stated) / (cited + 1)
    _, pairs, pair_sizes = np.unique(
        heads * graph.entities + tails, return_inverse=True, return_counts=True
    )
    context_terms = (
        ENTITY_WEIGHT * (entity_shares[heads] + entity_shares[tails])
        + RELATION_WEIGHT
        * ((relation_totals - absent[:, 1] + absent_share) / relation_sizes - absent_share)
        + RARITY_WEIGHT * (rarity - rarity.mean())
        + PARALLEL_RELATION_WEIGHT * np.log(pair_sizes[pairs])
    )
    logits[rows] = (
        np.log(absent_share / implied_share)
        + STATED_OFFSET
        + absent @ ABSENT_WEIGHTS
        + MAX_CONTEXT_TERM * np.tanh(context_terms / MAX_CONTEXT_TERM)
        + PASSAGE_COUNT_WEIGHT * np.log(mentions.passage_counts[rows, 1].clip(1))
    )
    return logits
