"""Attribute the network's logit to topics of features, and describe each topic."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aeke.evidence.source import SourceContext
from aeke.explanation import path_reasons, peer_reasons, role_reasons
from aeke.explanation.context import ExplanationContext, FeatureRow, Reason
from aeke.features.extractor import invert_signed_log
from aeke.features.group import SIDES

MIN_ATTRIBUTION = 0.1  # the logit that a topic must add to be given as a reason


class Topic(NamedTuple):
    title: str
    pattern: str  # of its features' names. With "{side}" in it, there is a topic for each side.
    explain: Callable[[ExplanationContext, int], Reason | None]


TOPICS = (
    Topic("counts", "{side}_(degree|fill|is_new|one_more)", role_reasons.explain_cardinality),
    Topic("roles", "{side}_roles_", role_reasons.explain_roles),
    Topic("types and attributes", "{side}_traits_|trait_pairs", role_reasons.explain_traits),
    Topic("peers", "{side}_peers_", peer_reasons.explain_peers),
    Topic("peers", "{side}_peer_traits_", peer_reasons.explain_peer_traits),
    Topic("values", "{side}_peer_values_", peer_reasons.explain_peer_values),
    Topic("values", "(same_)?value_gaps", peer_reasons.explain_value_difference),
    Topic("links", r"links_|\w+_siblings_", path_reasons.explain_links),
    Topic("paths", "(close_|long_)?paths_|walks_", path_reasons.explain_paths),
    Topic("paths", "{side}_leads_", path_reasons.explain_missing_path),
    Topic("names", r"\w*(name_|spelling|shared_words)", peer_reasons.explain_names),
)


class NetworkExplainer:
    def __init__(self, context: SourceContext) -> None:
        self._context = context
        self._network = context.network
        self._relation_cache: dict[Any, Any] = {}
        names = self._network.extractor.names
        self._columns = {name: column for column, name in enumerate(names)}
        self._topics: list[tuple[Topic, int, np.ndarray]] = []
        for topic in TOPICS:
            for side in range(2 if "{side}" in topic.pattern else 1):
                pattern = re.compile(topic.pattern.format(side=SIDES[side]))
                if (mask := np.array([bool(pattern.match(name)) for name in names])).any():
                    self._topics.append((topic, side, mask))

    def build_contexts(
        self, triples: np.ndarray, rows: np.ndarray, features: np.ndarray
    ) -> list[ExplanationContext]:
        shared = self._network.extractor, self._context.names, self._relation_cache
        typical = self._network.get_typical_features(triples[:, 1])
        own_rows, typical_rows = (
            [FeatureRow(self._columns, row) for row in invert_signed_log(array)]
            for array in (features, typical)
        )
        items = zip(triples.tolist(), rows.tolist(), own_rows, typical_rows, strict=True)
        return [
            ExplanationContext(*shared, head, relation, tail, row, own, baseline)
            for (head, relation, tail), row, own, baseline in items
        ]

    def compute_attributions(
        self, features: np.ndarray, relations: np.ndarray, prevalence: np.ndarray
    ) -> np.ndarray:
        """Return (triples, topics): the logit attributed to each topic's features.

        Features are correlated, so it is the mean of two logit changes: from adding the topic to a
        typical triple of the relation, and from removing it from this triple.
        """
        network = self._network
        typical = self._network.get_typical_features(relations)

        def compute_logit(is_own: np.ndarray) -> np.ndarray:
            inputs = np.where(is_own, features, typical)
            ratios = network.compute_member_ratios(inputs, relations, 1)[0]
            return network.combine_ratios(ratios, prevalence)

        total = compute_logit(np.array(True)) - compute_logit(np.array(False))
        changes = [compute_logit(mask) - compute_logit(~mask) for *_, mask in self._topics]
        return (np.column_stack(changes) + total[:, None]) / 2

    def list_reasons(
        self, context: ExplanationContext, attributions: np.ndarray, max_count: int
    ) -> list[Reason]:
        """Return from one to `max_count` reasons, in descending order of attribution."""
        order = np.argsort(-attributions, kind="stable").tolist()
        reasons = list[Reason]()
        for index in order:
            if attributions[index] < MIN_ATTRIBUTION or len(reasons) == max_count:
                break
            topic, side, _ = self._topics[index]
            reasons += filter(None, [topic.explain(context, side)])
        titles = ", ".join(dict.fromkeys(self._topics[index][0].title for index in order[:3]))
        text = f"No one fact speaks against it, but weak signals add up: {titles}"
        return reasons or [Reason(text, is_specific=False)]
