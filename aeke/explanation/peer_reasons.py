"""Reasons why an entity is unlike its peers, or unlike the other end."""

from itertools import product

import numpy as np

from aeke.evidence.wording import format_count, format_percent
from aeke.explanation.context import TYPICAL_SHARE, ExplanationContext, Reason
from aeke.features.contrast import compute_pattern_ratio, hash_relation
from aeke.features.values import hash_difference
from aeke.graph.segments import concatenate_ranges

MIN_PEERS = 4
MAX_FACTS = 2000  # that are compared


def explain_peers(context: ExplanationContext, side: int) -> Reason | None:
    entries, count, phrase = context.list_peers(side)
    graph, degree = context.graph, context.get_degree(side)

    def list_facts(entities: np.ndarray) -> np.ndarray:
        own = concatenate_ranges(graph.start[entities], graph.start[entities + 1])
        own = own[graph.row[own] != context.row]
        return graph.other[own].astype(np.int64) * len(graph.role_size) + graph.role[own]

    if not count or not 0 < degree <= MAX_FACTS:
        return None
    peers = graph.other[entries]
    peer_degrees = graph.start[peers + 1] - graph.start[peers]
    order = np.argsort(peer_degrees, kind="stable")  # lowest degrees first, up to MAX_FACTS in all
    sample = order[np.cumsum(peer_degrees[order]) <= MAX_FACTS]
    facts = list_facts(np.array([context.get_end(side)]))
    pooled = np.sort(list_facts(peers[sample]))
    shared = np.count_nonzero(pooled.searchsorted(facts) < pooled.searchsorted(facts, "right"))
    if not len(sample) or shared > degree / 3:
        return None
    phrase = phrase if len(sample) == count else f"{len(sample)} sampled from {phrase}"
    example = "such as " * (count > 1) + context.names.format_entity(peers[sample[-1]])
    return Reason(
        f"{context.format_end(side)} shares {shared or 'none'} of its "
        f"{format_count(degree, 'other fact')} with {phrase}, {example}",
        context.cite_rows(entries[sample[::-1]]),
    )


def explain_peer_traits(context: ExplanationContext, side: int) -> Reason | None:
    entries, count, phrase = context.list_peers(side)
    peers = context.graph.other[entries]
    own = context.entities.traits[context.get_end(side)]
    traits = context.entities.traits[peers]
    if count < MIN_PEERS or own[-1] >= 0:  # a full row may have been truncated
        return None
    missing_traits, holders = np.unique(
        traits[(traits >= 0) & ~np.isin(traits, own)], return_counts=True
    )
    if not len(missing_traits) or (share := holders.max() / len(entries)) < TYPICAL_SHARE:
        return None
    trait = missing_traits[holders.argmax()]
    having = np.flatnonzero((traits == trait).any(axis=1))
    return Reason(
        f"{context.format_end(side)} lacks {context.names.format_trait(trait, peers[having[0]])}, "
        f"unlike {'about ' * (count > len(entries))}{format_percent(share)} of {phrase}",
        context.cite_rows(entries[having]),
    )


def explain_value_difference(context: ExplanationContext, side: int) -> Reason | None:
    data, head, tail = context.entities, context.head, context.tail
    ratios = []
    totals = context.get_totals("values", hash_relation(context.relation))
    attributes = (enumerate(data.attribute[entity].tolist()) for entity in (head, tail))
    for (i, first), (j, second) in product(*attributes):
        if min(first, second) >= 0:
            difference = float(data.value[head, i] - data.value[tail, j])
            key = hash_difference(context.relation, first, second, difference)
            real, corrupted = context.get_totals("values", key)
            others = max(real - (context.row >= 0), 0.0)
            ratios.append((compute_pattern_ratio(others, corrupted, *totals), i, j))
    if not ratios or min(ratios)[0] > 0.5:
        return None
    ratio, i, j = min(ratios)
    return Reason(
        f"{_format_value(context, 0, i)} and {_format_value(context, 1, j)}; such a gap is about "
        f"{1 / ratio:,.0f} times as rare in this relation as between its heads and tails at random"
    )


def explain_peer_values(context: ExplanationContext, side: int) -> Reason | None:
    entries, count, phrase = context.list_peers(side)
    data = context.entities
    entity = context.get_end(side)
    peers = context.graph.other[entries]
    for index, attribute in enumerate(data.attribute[entity] if count == len(entries) else ()):
        peer, column = np.nonzero((data.attribute[peers] == attribute) & (attribute >= 0))
        values = data.value[peers[peer], column]
        own_value = data.value[entity, index]
        if len(values) >= MIN_PEERS and not values.min() <= own_value <= values.max():
            low, high = (
                context.names.format_value(peers[peer[i]], attribute, values[i])
                for i in (values.argmin(), values.argmax())
            )
            return Reason(
                f"{_format_value(context, side, index)}; among {phrase} "
                f"it runs from {low} to {high}",
                context.cite_rows(entries[peer]),
            )
    return None


def explain_names(context: ExplanationContext, side: int) -> Reason | None:
    if (
        context.features.get("shared_spelling") > 0.05
        or context.typical.get("shared_spelling") < 0.15
    ):
        return None
    return Reason(
        f"The names {context.format_end(0)} and {context.format_end(1)} differ, while in most of "
        "this relation's triples they are alike"
    )


def _format_value(context: ExplanationContext, side: int, column: int) -> str:
    entity, names = context.get_end(side), context.names
    attribute = context.entities.attribute[entity, column]
    value = names.format_value(entity, attribute, context.entities.value[entity, column])
    return f"{context.format_end(side)} has {names.format_attribute(attribute)} {value}"
