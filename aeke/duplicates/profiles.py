"""Sparse profiles of the facts of each entity or relation, and their pairwise features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from aeke.graph.stored import StoredGraph
from aeke.graph.words import match_pattern

SKETCH_SIZE = 48
MAX_CONFLICT = 5.0  # nats, for one key: a value may be wrong, or spelt in two ways
MIN_FUNCTIONAL_WEIGHT = np.log(10)  # at most a tenth of the key's holders have several values
# Attributes of a record, not of the thing: two records of one thing differ in them.
RECORD_ATTRIBUTE = (
    r"(?i)(^|[^a-z])(u?u?ids?|description|comment|degree|frequency|rank|weight|path|x|y|at)$"
)


@dataclass(frozen=True)
class Profiles:
    """A fact is a key, such as a role or an attribute, with a value."""

    facts: sparse.csr_array  # (items, facts)
    fact_keys: np.ndarray
    neighbours: sparse.csr_array  # (items, entities)
    has_links: bool  # whether the items are the entities

    @cached_property
    def keys(self) -> sparse.csr_array:
        """(items, keys): the number of values."""
        return self.facts @ self._key_of_fact

    @cached_property
    def _key_of_fact(self) -> sparse.csr_array:
        return _build_matrix(np.arange(len(self.fact_keys)), self.fact_keys, len(self.fact_keys))

    @cached_property
    def _conflict_weights(self) -> np.ndarray:
        """(keys,): the surprisal, in nats, of one item having two values."""
        holders, multiple = (self.keys > 0).sum(axis=0), (self.keys > 1).sum(axis=0)
        return np.minimum(np.log((holders + 2) / (multiple + 2)), MAX_CONFLICT)

    @cached_property
    def _fact_weights(self) -> np.ndarray:
        """(facts,): the surprisal of a second holder of a single-valued key having this value."""
        holders = (self.keys > 0).sum(axis=0)[self.fact_keys]
        is_functional = self._conflict_weights[self.fact_keys] >= MIN_FUNCTIONAL_WEIGHT
        return np.log(holders / self.facts.sum(axis=0)) * is_functional

    @cached_property
    def _sketches(self) -> tuple[np.ndarray, np.ndarray]:
        return _sketch_rows(self.keys.sign(), False), _sketch_rows(self.neighbours, self.has_links)

    def compare_pairs(self, pairs: np.ndarray) -> dict[str, np.ndarray]:
        """Return the features of (n, 2) `pairs` of items."""
        first, second = pairs.T
        shared_facts = self.facts[first] * self.facts[second]
        shared_keys = (self.keys[first] * self.keys[second]).sign()
        conflicts = shared_keys - (shared_facts @ self._key_of_fact).sign()
        shared_neighbours = self.neighbours[first] * self.neighbours[second]
        roles, regions = (np.einsum("ij,ij->i", s[first], s[second]) for s in self._sketches)
        has_links = self.has_links and len(pairs)
        is_linked = self.neighbours[first, second] if has_links else np.zeros(len(pairs))
        return {
            "linked": is_linked,
            "conflict": np.log1p(conflicts @ self._conflict_weights**2) * self.has_links,
            "agreement": np.log1p(shared_facts @ self._fact_weights),
            "shared_neighbours": shared_neighbours.sum(axis=1) > 0,
            "role_similarity": roles,
            "region_similarity": regions,
        }


def build_entity_profiles(graph: StoredGraph) -> Profiles:
    """The keys are the roles, then the type, then the attributes."""
    incidence, type_key = graph.incidence, 2 * graph.relations
    entities = np.repeat(np.arange(graph.entities), np.diff(incidence.start))
    types = graph.load_table("types")
    attributes = graph.load_table("attributes").drop_columns("datatype")
    names = graph.load_table("attribute_names")["name"].combine_chunks()
    is_kept = ~match_pattern(names, RECORD_ATTRIBUTE)[attributes["attribute"].to_numpy()]
    attributes = attributes.filter(is_kept).drop_null()
    values = pc.index_in(attributes["value"], pc.unique(attributes["value"]))
    columns = (
        (entities, types["entity"], attributes["entity"]),
        (
            incidence.directed_relation,
            np.full(len(types), type_key),
            pc.add(attributes["attribute"], type_key + 1),
        ),
        (incidence.other, types["type"], values),
    )
    items, keys, codes = (np.concatenate(parts) for parts in columns)
    facts = _encode_facts(items, keys, codes, graph.entities)
    neighbours = _build_matrix(entities, incidence.other, graph.entities, graph.entities)
    return Profiles(*facts, neighbours, has_links=True)


def build_relation_profiles(graph: StoredGraph) -> Profiles:
    """A relation's keys are its heads and its tails, and an end's value is the other end."""
    heads, relations, tails = graph.incidence.triples.T.astype(np.int64)
    relations = np.tile(relations, 2)
    keys = np.append(2 * heads, 2 * tails + 1)
    facts = _encode_facts(relations, keys, np.append(tails, heads), graph.relations)
    neighbours = _build_matrix(relations, keys, graph.relations)
    return Profiles(*facts, neighbours, has_links=False)


def _encode_facts(
    items: np.ndarray, keys: np.ndarray, values: np.ndarray, item_count: int
) -> tuple[sparse.csr_array, np.ndarray]:
    stride = int(values.max()) + 1
    facts, codes = np.unique(keys.astype(np.int64) * stride + values, return_inverse=True)
    return _build_matrix(items, codes, item_count), facts // stride


def _build_matrix(
    rows: np.ndarray, columns: np.ndarray, height: int, width: int | None = None
) -> sparse.csr_array:
    shape = height, width or int(columns.max()) + 1
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()


def _sketch_rows(matrix: sparse.csr_array, is_adjacency: bool) -> np.ndarray:
    """Return unit vectors, which are close for rows whose columns occur together in other rows.

    Two halves of one entity's facts have no column in common, so the rows are smoothed first.
    """
    scales = matrix.sum(axis=0).clip(1)[:, None] ** -0.5  # down-weights frequent columns
    vectors = np.random.default_rng(0).standard_normal((matrix.shape[1], SKETCH_SIZE), np.float32)
    vectors = _normalize_rows(matrix.T @ _normalize_rows(matrix @ (scales * vectors)))
    if is_adjacency:  # for paths of odd length too
        vectors += _normalize_rows(matrix @ (scales * vectors))
    return _normalize_rows(matrix @ (np.sqrt(scales) * vectors))


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-9)[:, None]
    return vectors
