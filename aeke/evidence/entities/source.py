"""The evidence source for the triples of placeholders, with one finding per placeholder."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from aeke.evidence.entities import features as entity_forms
from aeke.evidence.entities.features import PlaceholderFeatures, compute_placeholder_features
from aeke.evidence.entities.model import compute_entity_logits
from aeke.evidence.kinds import LITERAL, PLACEHOLDER, UNRESOLVED_REFERENCE
from aeke.evidence.source import (
    Evidence,
    EvidenceSource,
    Finding,
    FitResult,
    SourceContext,
    TripleBatch,
    select_largest,
    spread_indices,
)
from aeke.evidence.state import Arrays, load_state
from aeke.evidence.text.mentions import load_mentions
from aeke.evidence.wording import format_count, format_percent
from aeke.graph.segments import match_sorted
from aeke.store.manifest import Manifest

KIND_BY_FORM = {entity_forms.REFERENCE: UNRESOLVED_REFERENCE, entity_forms.LITERAL: LITERAL}
CLAIM_BY_FORM = {
    entity_forms.REFERENCE: "looks like a reference that was not resolved to a name",
    entity_forms.LITERAL: "looks like a number or a date in place of an entity",
    entity_forms.SYMBOL: "has no letter or digit, so it names nothing",
}
MIN_LOGIT = -3.0  # a lower logit gives no term
MIN_FINDING_DEGREE, MAX_FINDINGS = 2, 5000
MIN_LITERAL_COUNT, MAX_LITERAL_RELATIONS = 5, 100
MIN_CITED_SHARE = 0.5  # from which a reason cites a feature
MIN_CITED_ROLES = 3


class EntitySource(EvidenceSource):
    """Its state is the sorted candidate `entities`, and the `logit` and the `form` of each."""

    title = "Placeholders and unresolved references"
    kind = PLACEHOLDER
    has_findings = True
    can_flag_alone = True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        features = compute_placeholder_features(context.graph)
        mentions = load_mentions(context.graph)
        totals = mentions.entity_totals if mentions and mentions.is_source_text else None
        logits = compute_entity_logits(features, totals)
        entities = np.flatnonzero(logits >= MIN_LOGIT)
        state = {"entities": entities, "logit": logits[entities], "form": features.forms[entities]}
        findings = [*_list_findings(context, features, totals, logits)]
        if findings or totals is not None:  # elsewhere, a number is likelier an id
            findings += _list_literal_relations(context, features, logits)
        return FitResult(state, findings)

    def collect(self, batch: TripleBatch) -> Evidence:
        logits = np.logaddexp(*get_entity_logits(self.state, batch.triples[:, ::2]).T)
        indices = np.flatnonzero(logits > -np.inf)
        return Evidence.from_alternative(batch, indices, logits[indices])

    def describe(self, batch: TripleBatch) -> list[str | None]:
        ends = batch.triples[:, ::2]
        entities = ends[np.arange(len(ends)), get_entity_logits(self.state, ends).argmax(axis=1)]
        forms = self.state["form"][np.searchsorted(self.state["entities"], entities)]
        return [_describe_entity(self.context, *pair) for pair in zip(entities, forms, strict=True)]


def get_entity_logits(state: Arrays, entities: np.ndarray) -> np.ndarray:
    """Return the logit of each of `entities`, in any shape, or -inf for a non-candidate."""
    logits = np.full(entities.size, -np.inf)
    indices, members = match_sorted(state["entities"], entities.ravel())
    logits[indices] = state["logit"][members]
    return logits.reshape(entities.shape)


def load_placeholders(manifest: Manifest) -> np.ndarray:
    """Return the ids of the entities that are likelier placeholders than not."""
    state = load_state(manifest, "source_state").get("entities")
    return state["entities"][state["logit"] >= 0] if state else np.empty(0, np.int64)


def _describe_entity(context: SourceContext, entity: int, form: int) -> str:
    claim = CLAIM_BY_FORM.get(form, "looks like a placeholder, not a particular thing")
    return f'"{context.names.format_entity(entity)}" {claim}'


def _list_findings(
    context: SourceContext,
    features: PlaceholderFeatures,
    totals: np.ndarray | None,
    logits: np.ndarray,
) -> Iterator[Finding]:
    graph = context.graph.incidence
    for entity in select_largest(
        features.degrees * (logits >= 0), MIN_FINDING_DEGREE, MAX_FINDINGS
    ):
        rows = np.unique(graph.row[graph.start[entity] : graph.start[entity + 1]])
        form = features.forms[entity]
        clauses = [
            f"It is in {format_count(len(rows), 'triple')}",
            *_describe_features(features, totals, entity),
        ]
        reason = f"{_describe_entity(context, entity, form)}. {'; '.join(clauses)}."
        kind = KIND_BY_FORM.get(form, PLACEHOLDER)
        strength = float(expit(logits[entity]))
        yield Finding(kind, strength, reason, rows, rows[spread_indices(len(rows))], int(entity))


def _list_literal_relations(
    context: SourceContext, features: PlaceholderFeatures, logits: np.ndarray
) -> Iterator[Finding]:
    """Yield the relations whose tails are values. Their triples may be true, and get no term."""
    triples, is_literal = context.graph.incidence.triples, features.forms == entity_forms.LITERAL
    rows = np.flatnonzero(is_literal[triples[:, 2]] & ~is_literal[triples[:, 0]])
    rows = rows[(logits[triples[rows][:, ::2]] < 0).all(axis=1)]
    sizes = np.bincount(triples[:, 1])
    counts = np.bincount(triples[rows, 1], minlength=len(sizes))
    counts *= counts >= MIN_CITED_SHARE * sizes
    for relation in select_largest(counts, MIN_LITERAL_COUNT, MAX_LITERAL_RELATIONS).tolist():
        members = rows[triples[rows, 1] == relation]
        reason = (
            f"{len(members):,} of the {sizes[relation]:,} tails of "
            f"{context.names.format_relation(relation)} are numbers or dates. They would be "
            "better as attribute values than as entities."
        )
        examples = members[spread_indices(len(members))]
        yield Finding(LITERAL, 0.0, reason, members, examples, relation=relation)


def _describe_features(
    features: PlaceholderFeatures, totals: np.ndarray | None, entity: int
) -> Iterator[str]:
    if (count := features.role_counts[entity]) >= MIN_CITED_ROLES:
        yield f"it has {count:,} roles"
    share = features.proper_peer_shares[entity]
    if share >= MIN_CITED_SHARE and features.forms[entity] != entity_forms.PROPER:
        yield f"{format_percent(share)} of the others in its roles are proper names"
    if (share := features.name_overlap_shares[entity]) >= MIN_CITED_SHARE:
        yield f"in {format_percent(share)} of its triples it repeats the relation's name"
    elif features.is_schema_name[entity]:
        yield "a relation or a type has the same name"
    cited, stated = (0, 0) if totals is None else totals[entity]
    if stated < MIN_CITED_SHARE * cited:
        yield f"the text states it in {stated:,.0f} of {format_count(cited, 'passage')}"
