"""The contract of an evidence source."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from aeke.engines.runner import LocalRunner, Runner
from aeke.evidence.config import FusionConfig
from aeke.evidence.constraints.view import GraphView
from aeke.evidence.network.fitted import FittedNetwork, load_network
from aeke.evidence.network.screen_table import ScreenRows, load_screen_rows
from aeke.evidence.reference.index import ReferenceIndex
from aeke.evidence.state import Arrays
from aeke.evidence.wording import Names
from aeke.features.context import load_feature_context
from aeke.features.group import FeatureContext
from aeke.graph.stored import StoredGraph

ANY = -1


class TripleBatch(NamedTuple):
    triples: np.ndarray  # (n, 3)
    rows: np.ndarray  # each triple's row in the graph, or -1 for a new fact
    logit: np.ndarray  # of being an error, given the sources before this one
    prior: float | None = None  # the share of the batch that the user expects to be false

    @property
    def is_stored(self) -> np.ndarray:
        """A mask of the triples that are judged as part of the graph, and not as new facts."""
        return (self.rows >= 0) & (self.prior is None)

    def take(self, indices: np.ndarray) -> "TripleBatch":
        return TripleBatch(
            self.triples[indices], self.rows[indices], self.logit[indices], self.prior
        )


class Evidence(NamedTuple):
    """One source's terms for the triples `indices` of a batch. The other terms are 0."""

    indices: np.ndarray
    log_likelihood_ratio: np.ndarray  # of error against truth, given the batch's logit

    @classmethod
    def from_alternative(
        cls, batch: TripleBatch, indices: np.ndarray, logit: np.ndarray
    ) -> "Evidence":
        """Return the evidence of another kind of error, whose odds `exp(logit)` are added."""
        return cls(indices, np.logaddexp(0, logit - batch.logit[indices]))


@dataclass(frozen=True)
class Finding:
    """A group of triples with one cause. Its kind, entity, relation and source are its key."""

    kind: str
    strength: float  # from 0 to 1: the estimated fraction of wrong members
    reason: str
    members: np.ndarray  # rows
    examples: np.ndarray  # a few of them
    entity: int = ANY
    relation: int = ANY
    source: str | None = None
    is_user_defined: bool = False  # by a constraint that the user gave, so valid at any graph size


class FitResult(NamedTuple):
    state: Arrays  # stored with the version, and given to the source's constructor
    findings: list[Finding]


@dataclass(frozen=True)
class SourceContext:
    """What every source may read. Each part is loaded on first use."""

    graph: StoredGraph
    config: FusionConfig
    runner: Runner = field(default_factory=LocalRunner)  # for maps in `fit`

    @cached_property
    def features(self) -> FeatureContext:
        return load_feature_context(self.graph)

    @cached_property
    def network(self) -> FittedNetwork:
        return load_network(self.graph.manifest, self.features)

    @cached_property
    def screen(self) -> ScreenRows:
        return load_screen_rows(self.graph)

    @cached_property
    def names(self) -> Names:
        return Names(self.graph)

    @cached_property
    def reference_index(self) -> ReferenceIndex:
        return ReferenceIndex(self.graph.manifest)

    @cached_property
    def view(self) -> GraphView:
        return GraphView(self.graph, self.runner, len(self.graph.shard_rows))


class EvidenceSource:
    """Subclass it, implement `collect`, and add the class to `SOURCES`.

    Sources run in the registry's order. Each is given the logit so far and reports only what it
    adds to that, so that two sources that measure the same thing do not count it twice.
    """

    title: ClassVar[str]  # shown beside its term
    kind: ClassVar[str | None] = None  # of a suspect for which this source has the largest term
    has_findings: ClassVar[bool] = False  # whether its findings' reasons explain its term
    # Whether its evidence is independent of the network's, and can flag where that abstains.
    can_flag_alone: ClassVar[bool] = False

    def __init__(self, context: SourceContext, state: Arrays) -> None:
        self.context = context
        self.state = state

    @classmethod
    def is_applicable(cls, context: SourceContext) -> bool:
        """Return False if the version lacks the source's input. It then has no term."""
        return True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        """Run once for each version, on a sample of the triples.

        `previous` is the state of the version that a refresh continues from, or empty.
        """
        return FitResult({}, [])

    def collect(self, batch: TripleBatch) -> Evidence:
        """Run on any worker, for one batch of a shard or of new facts."""
        raise NotImplementedError

    def describe(self, batch: TripleBatch) -> list[str | None]:
        """Return a sentence for each suspect against which this source has a large term."""
        return [None] * len(batch.rows)


def spread_indices(size: int, count: int = 3) -> np.ndarray:
    """Return at most `count` evenly spaced indices: an unbiased sample, as ids are hashed."""
    count = min(count, size)
    return (2 * np.arange(count) + 1) * size // (2 * max(count, 1))


def select_largest(sizes: np.ndarray, min_size: int, max_count: int) -> np.ndarray:
    """Return the indices of the largest sizes that reach `min_size`, in descending order."""
    indices = np.flatnonzero(sizes >= min_size)
    return indices[np.argsort(-sizes[indices], kind="stable")[:max_count]]
