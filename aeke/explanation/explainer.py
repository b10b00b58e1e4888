"""Collect the reasons of each evidence source that has a large term against a triple."""

from collections.abc import Iterator

import numpy as np

from aeke.detection.combiner import Combination, EvidenceCombiner
from aeke.engines.threads import split_range
from aeke.evidence.groups import get_likeliest_group_kinds
from aeke.evidence.network.source import get_prevalence
from aeke.explanation.context import ExplanationContext, Reason
from aeke.explanation.network_reasons import NetworkExplainer
from aeke.explanation.rule_reasons import explain_violations

CHUNK_SIZE = 2048
MIN_TERM = 0.4  # that a source must add to the logit to give a reason
DOMINANT_TERM = 0.7  # from which a source at least doubles the odds, and so decides the kind


class Explainer:
    def __init__(self, combiner: EvidenceCombiner) -> None:
        self._combiner = combiner
        self._context = combiner.context
        self._network = NetworkExplainer(combiner.context)

    def explain(
        self, scores: Combination, max_reasons: int
    ) -> Iterator[tuple[str, list[Reason], ExplanationContext]]:
        """Yield each triple's likeliest kind of error, its reasons by weight, and its context."""
        network = self._context.network
        kinds = np.array([one.kind for one in network.spec.error_classes])
        for span in split_range(len(scores.prior_logit), CHUNK_SIZE):
            chunk = scores.take(np.arange(span.start, span.stop))
            triples, rows = chunk.batch.triples, chunk.batch.rows
            features = network.extractor.compute(triples, rows)
            prevalence = get_prevalence(network, chunk.batch)
            ratios = network.get_error_ratios(network.compute_ratios(features, triples[:, 1]))
            likelihoods = np.exp(ratios - ratios.max(axis=1, keepdims=True)) * prevalence
            kind_likelihoods = likelihoods @ (kinds[:, None] == kinds)
            likeliest = kinds[kind_likelihoods.argmax(axis=1)].astype(object)
            group_terms = chunk.terms.get("groups", np.zeros(len(rows)))
            in_group = np.flatnonzero(group_terms >= DOMINANT_TERM)
            likeliest[in_group] = get_likeliest_group_kinds(self._context, rows[in_group])
            attributions = self._network.compute_attributions(features, triples[:, 1], prevalence)
            contexts = self._network.build_contexts(triples, rows, features)
            violations = explain_violations(self._context, triples, rows)
            details = self._describe_terms(chunk, likeliest)
            for index, context in enumerate(contexts):
                own = self._network.list_reasons(context, attributions[index], max_reasons)
                weight = chunk.terms["network"][index] if "network" in chunk.terms else 0
                # A source that multiplies the odds by more than four comes first, and any other
                # follows the network's first reason.
                first_weight = min(weight, 2 * DOMINANT_TERM)
                weighted = [*details[index], *((first_weight, reason) for reason in own[:1])]
                weighted += [(0, reason) for reason in own[1:]]
                reasons = [reason for _, reason in sorted(weighted, key=lambda pair: -pair[0])]
                reasons = [*filter(None, [violations.get(index)]), *reasons]
                specific = [reason for reason in reasons if reason.is_specific]
                yield likeliest[index], (specific or reasons)[:max_reasons], context

    def _describe_terms(
        self, scores: Combination, kinds: np.ndarray
    ) -> list[list[tuple[float, Reason]]]:
        """Return, for each triple, the term and the sentence of each source that has one.

        A dominant source that has a kind of its own writes it to `kinds`.
        """
        details: list[list[tuple[float, Reason]]] = [[] for _ in scores.prior_logit]
        for name, term in scores.terms.items():
            if len(indices := np.flatnonzero(term >= MIN_TERM)):
                texts = self._combiner.sources[name].describe(scores.batch.take(indices))
                for index, text in zip(indices, texts, strict=True):
                    if text and term[index] >= DOMINANT_TERM:
                        kinds[index] = self._combiner.sources[name].kind or kinds[index]
                    if text and all(text != reason.text for _, reason in details[index]):
                        details[index].append((term[index], Reason(text)))
        return details
