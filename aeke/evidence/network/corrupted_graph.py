"""Copies of the graph with errors planted in place, for errors that support each other."""

from typing import NamedTuple

import numpy as np

from aeke.features.adjacency import build_adjacency_index
from aeke.features.group import FeatureContext
from aeke.graph.corruptions import find_first_occurrences
from aeke.graph.incidence import Allocate, build_incidence_in_memory


class Planting(NamedTuple):
    """Changes to a graph."""

    errors: np.ndarray  # (n, 3)
    labels: np.ndarray  # (n,)
    sides: np.ndarray  # (n,): the end that was replaced
    removed_rows: np.ndarray

    @classmethod
    def concatenate(cls, parts: list["Planting"]) -> "Planting":
        empty = cls(np.empty((0, 3), np.int64), *np.empty((3, 0), np.int64))
        errors, labels, sides, removed_rows = map(np.concatenate, zip(empty, *parts, strict=True))
        first = find_first_occurrences(errors)
        return cls(errors[first], labels[first], sides[first], removed_rows)


def build_corrupted_context(
    context: FeatureContext, planting: Planting, allocate: Allocate
) -> FeatureContext:
    """Return the context of the changed graph. The errors' rows follow those of the graph."""
    graph = context.graph
    triples = np.concatenate([context.triples, planting.errors])
    incidence = build_incidence_in_memory(triples, len(graph.start) - 1)
    is_included = np.ones(len(triples), bool)
    is_included[planting.removed_rows] = False
    index = build_adjacency_index(incidence, len(graph.role_size) // 2, is_included, allocate)
    # Changed totals would tell the network which copy of the graph an example is from.
    index = index._replace(role_size=graph.role_size, filler_counts=graph.filler_counts)
    return context._replace(triples=incidence.triples, graph=index)
