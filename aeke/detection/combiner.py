"""The one function from evidence to a score: a prior logit plus each source's term."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from aeke.errors import require
from aeke.evidence.network.source import get_prevalence
from aeke.evidence.registry import SOURCES
from aeke.evidence.source import EvidenceSource, Finding, SourceContext, TripleBatch
from aeke.evidence.state import Arrays


class Combination(NamedTuple):
    batch: TripleBatch  # with the final logits
    prior_logit: np.ndarray
    terms: dict[str, np.ndarray]  # by source. A silent source's term is 0.

    def add_source(self, name: str, source: EvidenceSource) -> "Combination":
        evidence, term = source.collect(self.batch), np.zeros(len(self.prior_logit))
        term[evidence.indices] = evidence.log_likelihood_ratio
        batch = self.batch._replace(logit=self.batch.logit + term)
        return Combination(batch, self.prior_logit, self.terms | {name: term})

    def take(self, indices: np.ndarray) -> "Combination":
        terms = {name: term[indices] for name, term in self.terms.items()}
        return Combination(self.batch.take(indices), self.prior_logit[indices], terms)


@dataclass(frozen=True)
class EvidenceCombiner:
    context: SourceContext
    sources: dict[str, EvidenceSource]

    @classmethod
    def from_state(cls, context: SourceContext, state: dict[str, Arrays]) -> "EvidenceCombiner":
        return cls(
            context, {n: source(context, state[n]) for n, source in SOURCES.items() if n in state}
        )

    @classmethod
    def fit(
        cls, context: SourceContext, sample_rows: np.ndarray, previous: dict[str, Arrays]
    ) -> tuple["EvidenceCombiner", Combination, list[Finding]]:
        """Fit each enabled source on the sample, as the sources before it have scored that."""
        for name in context.config.disabled_sources:
            require(
                name in SOURCES, f"disabled_sources cannot hold {name!r}. Use {', '.join(SOURCES)}."
            )
        sources: dict[str, EvidenceSource] = {}
        sample = cls(context, {}).combine(context.features.triples[sample_rows], sample_rows)
        findings = []
        for name in filter(context.config.is_source_enabled, SOURCES):
            if not SOURCES[name].is_applicable(context):
                continue
            result = SOURCES[name].fit(context, sample.batch, previous.get(name, {}))
            sources[name] = SOURCES[name](context, result.state)
            sample = sample.add_source(name, sources[name])
            findings += result.findings
        return cls(context, sources), sample, findings

    def combine(
        self, triples: np.ndarray, rows: np.ndarray, prior: float | None = None
    ) -> Combination:
        """Score (n, 3) `triples`. A new fact's row is -1. `prior` is the share expected false."""
        batch = TripleBatch(triples.astype(np.int64), rows, np.zeros(len(rows)), prior)
        prior_logit = logit(get_prevalence(self.context.network, batch).sum(axis=1))
        combination = Combination(batch._replace(logit=prior_logit), prior_logit, {})
        for name, source in self.sources.items():
            combination = combination.add_source(name, source)
        return combination
