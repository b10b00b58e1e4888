"""The network's structural features, computed on the union of the graph and the reference.

The graph's relation r is 2 * r there and the reference's is 2 * r + 1, so that a refresh that adds
a relation renumbers none. The graph's triples come first, and so keep their rows.
"""

from functools import partial
from pathlib import Path

import numpy as np

from aeke.evidence.source import SourceContext
from aeke.features.adjacency import AdjacencyIndex, build_adjacency_index
from aeke.features.extractor import FeatureExtractor
from aeke.features.group import CountTables, FeatureContext
from aeke.features.primitives import make_read_only
from aeke.graph.incidence import build_incidence_in_memory
from aeke.graph.pool import SourcePool
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array

FEATURE_GROUPS = ("cardinality", "roles", "peers", "siblings", "paths", "closeness")


def load_union(context: SourceContext) -> FeatureContext:
    """Return the union, cached as memory-mapped arrays. Its nodes have no traits."""
    graph, index = context.graph, context.reference_index

    def build_union(directory: Path) -> None:
        ends = index.edges[:, ::2]
        is_usable = index.is_linked[ends] | (ends >= len(graph.incidence.start) - 1)
        edges = index.edges[is_usable.all(axis=1)] * [1, 2, 1] + [0, 1, 0]
        triples = np.concatenate([_renumber_relations(graph.incidence.triples), edges])
        union = build_incidence_in_memory(triples, len(index.is_linked))
        relation_count = max(2 * graph.relations, int(edges[:, 1].max(initial=0)) + 1)
        allocate = partial(create_mapped_array, directory)
        build_adjacency_index(union, relation_count, np.ones(len(triples), bool), allocate)
        np.save(directory / "triples.npy", union.triples)

    directory = get_or_build_cache(graph.manifest, "align", "union", build_union)
    entities = context.features.entities
    traits = make_read_only(np.empty((len(index.is_linked), 0), entities.traits.dtype))
    return FeatureContext(
        load_array(directory, "triples"),
        AdjacencyIndex(*(load_array(directory, name) for name in AdjacencyIndex._fields)),
        entities._replace(traits=traits),
    )


def fit_count_tables(
    union: FeatureContext, rows: np.ndarray, rng: np.random.Generator
) -> CountTables:
    """Count the patterns of the graph's `rows`, and of their corruptions."""
    incidence = union.graph.to_incidence(union.triples)
    is_loop = union.triples[rows, 0] == union.triples[rows, 2]  # the index has no entry for one
    pool = SourcePool(incidence, rows[~is_loop])
    return FeatureExtractor.fit(union, FEATURE_GROUPS, pool, incidence, rng).tables


def compute_union_features(
    union: FeatureContext, tables: CountTables, triples: np.ndarray, masked_rows: np.ndarray
) -> np.ndarray:
    """Return the features of (n, 3) `triples` in the graph's ids, each without its masked row."""
    extractor = FeatureExtractor(union, FEATURE_GROUPS, tables)
    return extractor.compute(_renumber_relations(triples), masked_rows)


def _renumber_relations(triples: np.ndarray) -> np.ndarray:
    return triples * [1, 2, 1]
