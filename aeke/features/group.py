"""The contract of a feature group."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from aeke.features.adjacency import AdjacencyIndex
from aeke.features.count_table import CountTable
from aeke.features.entity_features import EntityFeatures
from aeke.features.queries import Queries, build_queries
from aeke.ontology.rule_checker import RuleChecker

SIDES = ("head", "tail")
type CountTables = Mapping[str, CountTable]


class FeatureContext(NamedTuple):
    """The graph from which features are computed."""

    triples: np.ndarray  # (rows, 3), including any row that `graph` leaves out
    graph: AdjacencyIndex
    entities: EntityFeatures
    rules: RuleChecker | None = None

    def build_queries(self, triples: np.ndarray, masked_rows: np.ndarray) -> Queries:
        return build_queries(self.graph, self.triples, triples, masked_rows)


class FitSample(NamedTuple):
    """The queries from which count tables are fitted."""

    real: Queries
    corrupted: Queries  # the same relations with one end replaced: the distribution under chance


@dataclass(frozen=True)
class FeatureGroup:
    """Features that are computed, and ablated, together.

    Args:
        names: a feature of one end has "head" or "tail" in its name, and a twin for the other end.
        compute: fills a zeroed, contiguous (queries, names) float32 array.
        tables: for each count table that `compute` reads, the function that fits it.
        is_applicable: whether the graph has the data that the group needs.
        relation_statistics: those of `names` that depend on a whole relation's triples. A real
            group of errors changes them and a planted one does not, so no global view reads them.
    """

    names: tuple[str, ...]
    compute: Callable[[FeatureContext, CountTables, Queries, np.ndarray], None]
    tables: Mapping[str, Callable[[FeatureContext, FitSample], CountTable]] = field(
        default_factory=dict
    )
    is_applicable: Callable[[FeatureContext], bool] = lambda context: True
    relation_statistics: tuple[str, ...] = ()


def name_both_sides(prefix: str, statistics: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{side}_{prefix}{name}" for side in SIDES for name in tuple(statistics))
