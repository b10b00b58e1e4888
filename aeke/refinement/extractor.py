"""The detector, as one of PSL's extractors.

In a very noisy graph the audit's features, and the sources of its corruptions, were themselves full
of errors. There the local view is fitted again in each round, on the triples kept so far.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from aeke.evidence.network.calibration import calibrate_classes
from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.examples import ExampleBuilder
from aeke.evidence.network.fitted import FittedNetwork
from aeke.evidence.network.training_set import TrainingSet
from aeke.evidence.source import SourceContext, spread_indices
from aeke.features.adjacency import build_adjacency_index
from aeke.features.extractor import FeatureExtractor, apply_signed_log
from aeke.graph.incidence import allocate_in_memory
from aeke.graph.pool import SourcePool
from aeke.graph.shards import iterate_batches
from aeke.metrics.logistic_regression import shift_to_rate
from aeke.scoring.loader import load_scorer
from aeke.store.manifest import Manifest

MIN_VERY_NOISY_RATE = 0.1
SHARPENING = 1.5  # at such rates the audit's logits are too close to zero by about this factor

# From triples and their masked rows to (triples, 2) plausibilities, for the tail and the head.
type Plausibility = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _ExtendedExtractor(FeatureExtractor):
    compute_plausibility: Plausibility

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self._base.names, "tail_typee", "head_typee")

    @property
    def _base(self) -> FeatureExtractor:
        return FeatureExtractor(self.context, self.groups, self.tables)

    def compute(self, triples: np.ndarray, masked_rows: np.ndarray) -> np.ndarray:
        plausibility = apply_signed_log(self.compute_plausibility(triples, masked_rows))
        return np.hstack([self._base.compute(triples, masked_rows), plausibility])


@dataclass(frozen=True)
class DetectorPredictions:
    """The local view's predictions. It is the only source that can also score a corruption."""

    network: FittedNetwork

    @property
    def class_priors(self) -> dict[CorruptionClass, float]:
        """The prevalence of each class of error that changes one triple."""
        pairs = zip(self.network.spec.error_classes, self.network.error_prevalence, strict=True)
        return {kind: float(prior) for kind, prior in pairs if not kind.is_in_place}

    @property
    def rate(self) -> float:
        return float(self.network.error_prevalence.sum())

    def compute_logits(self, triples: np.ndarray, masked_rows: np.ndarray) -> np.ndarray:
        logits = np.empty(len(masked_rows))
        for batch in iterate_batches(len(masked_rows)):
            ratios = self.network.judge(triples[batch], masked_rows[batch])
            logits[batch] = self.network.combine_ratios(ratios)
        return logits


@dataclass(frozen=True)
class AuditResult:
    manifest: Manifest

    @cached_property
    def context(self) -> SourceContext:
        return load_scorer(self.manifest).context

    @cached_property
    def logits(self) -> np.ndarray:
        confidence = self.manifest.read("scores", ["confidence"])["confidence"].to_numpy()
        return -logit(confidence.clip(1e-15, 1 - 1e-15))

    @cached_property
    def predictions(self) -> DetectorPredictions:
        return DetectorPredictions(self.context.network)

    @property
    def other_terms(self) -> np.ndarray:
        """(triples,): the sum of the logit terms of all sources but the local view."""
        return self.logits - self.context.screen.local_logit

    @property
    def rate(self) -> float:
        return self.predictions.rate

    @property
    def is_very_noisy(self) -> bool:
        return self.rate >= MIN_VERY_NOISY_RATE

    def compute_initial_logits(self) -> np.ndarray:
        """Return the error logits that select the first round's training triples."""
        logits = SHARPENING * self.logits
        return logits + shift_to_rate(logits, self.rate) if self.is_very_noisy else self.logits

    def refit(
        self,
        is_kept: np.ndarray,
        pool: SourcePool,
        plausibility: Plausibility,
        rng: np.random.Generator,
    ) -> DetectorPredictions:
        """Fit the local view on features of the kept triples, and on TypeE's `plausibility`."""
        graph, config, network = self.context.graph, self.context.config, self.context.network
        index = build_adjacency_index(graph.incidence, graph.relations, is_kept, allocate_in_memory)
        features = self.context.features._replace(graph=index)
        counted = FeatureExtractor.fit(features, config.feature_groups, pool, graph.incidence, rng)
        extractor = _ExtendedExtractor(features, counted.groups, counted.tables, plausibility)
        classes = [kind for kind in self.predictions.class_priors if kind.scale == "graph"]
        builder = ExampleBuilder(
            extractor, graph.incidence, {"graph": pool}, network.companions, classes
        )
        real = builder.build_real_examples(spread_indices(graph.size, config.sample // 2))
        corruptions = builder.build_single_examples(min(config.sample // 2, 4 * graph.size), rng)
        training_set = TrainingSet.assemble(
            extractor, network.companions, classes, config, real, corruptions, {}
        )
        fitted = training_set.train_in_process(config.steps, int(rng.integers(2**31)))
        return DetectorPredictions(calibrate_classes(fitted, training_set))
