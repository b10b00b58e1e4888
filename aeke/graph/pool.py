"""The sample of triples from which corruptions are made, and samplers over it."""

from functools import cached_property
from typing import Literal

import numpy as np
from numpy.random import Generator

from aeke.graph.incidence import Incidence, find_entry_ranges, find_rows

MAX_POOL_SIZE = 2_000_000  # triples, so that memory does not grow with the graph
# A relation is symmetric when this share of its triples have their reverse. It is well above zero
# because reversed errors that are added beside their sources also form such pairs.
MIN_SYMMETRIC_SHARE = 0.4

Weighting = Literal["entity", "triple"]


class GroupedSampler:
    """Draw items with probability proportional to `weights`, among those with a given key."""

    def __init__(self, keys: np.ndarray, weights: np.ndarray) -> None:
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]
        self.cumulative = np.concatenate([[0], np.cumsum(weights[self.order])])

    def sample(self, keys: np.ndarray, rng: Generator) -> np.ndarray:
        """Return an item's index for each key. A key with no item gets one of an adjacent key."""
        low, high = self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")
        points = rng.uniform(self.cumulative[low], self.cumulative[high])
        return self.order.take(self.cumulative.searchsorted(points, "right") - 1, mode="clip")

    def get_total_weight(self, keys: np.ndarray) -> np.ndarray:
        low, high = self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")
        return self.cumulative[high] - self.cumulative[low]


class SourcePool:
    """Source triples. An "end index" is 2 * (index into `rows`) + side.

    Args:
        rows: the rows of `graph` in the pool.
        words: (entities, n) hashes of the words of each name, padded with -1.
        domains: (entities,) labels. A replacement is drawn from the replaced entity's domain.
    """

    def __init__(
        self,
        graph: Incidence,
        rows: np.ndarray,
        words: np.ndarray | None = None,
        domains: np.ndarray | None = None,
    ) -> None:
        self.graph, self.rows, self.words = graph, rows, words
        self.domains = np.broadcast_to(0, len(graph.start)) if domains is None else domains
        self.triples = graph.triples[rows].astype(np.int64)
        self.ends = self.triples[:, ::2].ravel()
        self.directed_relations = (2 * self.triples[:, 1:2] + np.arange(2)).ravel()

    @classmethod
    def from_graph(
        cls, graph: Incidence, rng: Generator, words: np.ndarray | None = None
    ) -> "SourcePool":
        """Sample the rows that have entries in `graph`."""
        count, limit = len(graph.row), 2 * MAX_POOL_SIZE
        entries = np.arange(count) if count <= limit else rng.integers(count, size=limit)
        rows = np.unique(graph.row[entries[graph.directed_relation[entries] % 2 == 0]])
        return cls(graph, rows.astype(np.int64), words)

    def restrict_to_domains(self, domains: np.ndarray) -> "SourcePool":
        return SourcePool(self.graph, self.rows, self.words, domains)

    def select(self, mask: np.ndarray) -> "SourcePool":
        return SourcePool(self.graph, self.rows[mask], self.words, self.domains)

    def get_degree(self, entity: np.ndarray) -> np.ndarray:
        return self.graph.start[entity + 1] - self.graph.start[entity]

    def sample_entry(self, entity: np.ndarray, rng: Generator) -> np.ndarray:
        return rng.integers(self.graph.start[entity], self.graph.start[entity + 1])

    def sample_neighbour(self, entity: np.ndarray, rng: Generator) -> np.ndarray:
        return self.graph.other[self.sample_entry(entity, rng)].astype(np.int64)

    def sample_entity(self, anchor: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw uniformly from the entities in each `anchor` entity's domain."""
        return self.ends[self._entity_sampler.sample(self.domains[anchor], rng)]

    def sample_end(
        self, directed_relation: np.ndarray, anchor: np.ndarray, by: Weighting, rng: Generator
    ) -> np.ndarray:
        """Draw the end index of a filler of each directed relation, in `anchor`'s domain."""
        sampler = self._filler_sampler if by == "entity" else self._triple_sampler
        return sampler.sample(self._get_keys(directed_relation, anchor), rng)

    def count_fillers(self, directed_relation: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return self._filler_sampler.get_total_weight(self._get_keys(directed_relation, anchor))

    @cached_property
    def is_symmetric(self) -> np.ndarray:
        """(relations,) mask."""
        has_reverse = find_rows(self.graph, self.triples[:, ::-1].copy()) >= 0
        relation = self.triples[:, 1]
        return np.bincount(relation, has_reverse) > MIN_SYMMETRIC_SHARE * np.bincount(relation)

    @cached_property
    def word_index(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted `get_word_keys` of all fillers, and the filler of each key."""
        entity_count = len(self.graph.start)
        pairs = np.unique(self.directed_relations * entity_count + self.ends)
        directed_relation, entity = np.divmod(pairs, entity_count)
        keys = self.get_word_keys(entity, directed_relation)
        filler, column = np.nonzero(keys >= 0)
        order = np.argsort(keys[filler, column], kind="stable")
        return keys[filler, column][order], entity[filler[order]]

    def get_word_keys(self, entity: np.ndarray, directed_relation: np.ndarray) -> np.ndarray:
        words = np.full((len(entity), 1), -1) if self.words is None else self.words[entity]
        return np.where(words >= 0, directed_relation[:, None] << 32 | words, -1)

    def _get_keys(self, directed_relation: np.ndarray, entity: np.ndarray) -> np.ndarray:
        return directed_relation << 32 | self.domains[entity]

    @cached_property
    def _entity_sampler(self) -> GroupedSampler:
        return GroupedSampler(self.domains[self.ends], 1 / self.get_degree(self.ends))

    @cached_property
    def _filler_sampler(self) -> GroupedSampler:
        low, high = find_entry_ranges(self.graph, self.ends, self.directed_relations)
        return GroupedSampler(self._get_keys(self.directed_relations, self.ends), 1 / (high - low))

    @cached_property
    def _triple_sampler(self) -> GroupedSampler:
        keys = self._get_keys(self.directed_relations, self.ends)
        return GroupedSampler(keys, np.ones(len(keys)))
