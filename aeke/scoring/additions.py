"""Score added triples together, on the graph that has them all."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.detection.combiner import Combination, EvidenceCombiner
from aeke.evidence.network.source import MIN_NEW_FACT_PRIOR
from aeke.scoring.pairs import PairedNetworkSource
from aeke.scoring.scorer import Scorer
from aeke.store.manifest import Manifest


class AdditionScorer:
    """`manifest` has the additions as its last triples, a screen, and fitted sources."""

    def __init__(self, manifest: Manifest) -> None:
        self._scorer = scorer = Scorer(manifest)
        self.graph = scorer.context.graph
        self.first_added = self.graph.size - manifest.prepare_metadata.changes.added
        sources = dict(scorer.combiner.sources)
        if "network" in sources:
            sources["network"] = PairedNetworkSource(scorer.context, self.first_added)
        scorer.combiner = _AdditionCombiner(scorer.context, sources)

    def score(self, triples: np.ndarray, rows: np.ndarray, prior: float | None) -> pa.Table:
        """As `Scorer.score`. The default `prior` is the graph's, or MIN_NEW_FACT_PRIOR."""
        prevalence = float(self._scorer.context.network.error_prevalence.sum())
        scores = self._scorer.score(triples, rows, prior or max(prevalence, MIN_NEW_FACT_PRIOR))
        # These findings are not published, so their numbers would refer to others.
        columns = {
            "pattern": pa.nulls(len(scores), pa.int64()),
            "reason": pc.replace_substring_regex(scores["reason"], r"^Pattern \d+: ", ""),
        }
        return pa.table({name: columns.get(name, scores[name]) for name in scores.column_names})


@dataclass(frozen=True)
class _AdditionCombiner(EvidenceCombiner):
    def combine(
        self, triples: np.ndarray, rows: np.ndarray, prior: float | None = None
    ) -> Combination:
        """Sum the terms. Only the network uses `prior`; other sources treat `rows` as stored."""
        scores = EvidenceCombiner(self.context, {}).combine(triples, rows, prior)
        for name, source in self.sources.items():
            # A conflict does not lower an addition's logit: the stored value takes precedence.
            source_prior = prior if name in ("network", "conflicts") else None
            scores = scores._replace(batch=scores.batch._replace(prior=source_prior))
            scores = scores.add_source(name, source)
        return scores._replace(batch=scores.batch._replace(prior=prior))
