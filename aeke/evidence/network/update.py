"""Extend a fitted network to the entities and relations that a graph has gained.

Its count tables leave out the queried triple's fold, so an added triple meets them just as an old
one does. They are kept, except for the relations that have outgrown their counts.
"""

from dataclasses import replace

import numpy as np

from aeke.evidence.network.fitted import FittedNetwork, load_network
from aeke.evidence.refresh import RefreshContext
from aeke.features.companions import Companions
from aeke.features.context import load_feature_context
from aeke.features.extractor import MAX_FIT_SAMPLE, FeatureExtractor
from aeke.graph.pool import SourcePool
from aeke.graph.stored import StoredGraph
from aeke.store.manifest import Manifest

GROWTH_FACTOR, MIN_GROWTH = 1.5, 3  # of a relation's counted size, and triples besides


def update_network(
    manifest: Manifest, refresh: RefreshContext, seed: int
) -> tuple[FittedNetwork, np.ndarray]:
    """Return the previous version's network on this graph, and the relations counted again."""
    graph, rng = StoredGraph(manifest), np.random.default_rng([seed, refresh.number])
    context = load_feature_context(graph)
    network, adjacency = load_network(refresh.previous, context), context.graph

    def pad(array: np.ndarray, value: int = 0) -> np.ndarray:
        return np.pad(array, (0, graph.relations - len(array)), constant_values=value)

    sizes, counted_sizes = adjacency.role_size[::2], pad(network.counted_sizes)
    is_outgrown = sizes > GROWTH_FACTOR * counted_sizes + MIN_GROWTH
    extractor = network.extractor
    companions = Companions(pad(network.companions.role, -1), pad(network.companions.share))
    if is_outgrown.any():
        rows = adjacency.row[is_outgrown[adjacency.role >> 1] & (adjacency.role & 1 == 0)]
        rows = np.sort(rng.permutation(rows.astype(np.int64))[:MAX_FIT_SAMPLE])
        pool = SourcePool(adjacency.to_incidence(context.triples), rows, context.entities.words)
        fresh = FeatureExtractor.fit(context, extractor.groups, pool, graph.incidence, rng).tables
        tables = {n: t.merge(fresh[n]) if n in fresh else t for n, t in extractor.tables.items()}
        extractor = replace(extractor, tables=tables)
        pairs = zip(Companions.fit(adjacency, pool), companions, strict=True)
        companions = Companions(*(np.where(is_outgrown, new, old) for new, old in pairs))
    network = replace(
        network,
        extractor=extractor,
        companions=companions,
        relation_index=pad(network.relation_index),
        counted_sizes=np.where(is_outgrown, sizes, counted_sizes),
    )
    return network, np.flatnonzero(is_outgrown)
