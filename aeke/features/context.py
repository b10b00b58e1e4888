"""Build the feature context of a stored graph, cached as memory-mapped arrays."""

from functools import partial
from pathlib import Path

import numpy as np

from aeke.features.adjacency import AdjacencyIndex, build_adjacency_index
from aeke.features.entity_features import EntityFeatures, build_entity_features
from aeke.features.group import FeatureContext
from aeke.graph.stored import StoredGraph
from aeke.ontology.rule_checker import RuleChecker
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array


def load_feature_context(graph: StoredGraph) -> FeatureContext:
    def build_index(directory: Path) -> None:
        allocate, is_included = partial(create_mapped_array, directory), np.ones(graph.size, bool)
        build_adjacency_index(graph.incidence, graph.relations, is_included, allocate)

    def build_entities(directory: Path) -> None:
        entities, relations, types, attributes = map(
            graph.load_table, ("entities", "relations", "types", "attributes")
        )
        build_entity_features(
            entities, relations, types, attributes, partial(create_mapped_array, directory)
        )

    index = get_or_build_cache(graph.manifest, "prepare", "adjacency", build_index)
    entities = get_or_build_cache(graph.manifest, "prepare", "entity-features", build_entities)
    return FeatureContext(
        graph.incidence.triples,
        AdjacencyIndex(*(load_array(index, name) for name in AdjacencyIndex._fields)),
        EntityFeatures(*(load_array(entities, name) for name in EntityFeatures._fields)),
        RuleChecker(graph),
    )
