"""Groupings of triples. Each group has a random effect, so a verdict informs its whole group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aeke.evidence.provenance import load_provenance
from aeke.feedback.keys import NO_KEY, hash_ids
from aeke.feedback.triple_features import TripleFeatures
from aeke.graph.stored import StoredGraph

MAX_TYPES, MAX_EDGES = 2, 4  # sampled per entity

# Returns (triples, keys per triple): the keys of the groups that hold each triple, or NO_KEY.
type KeyFunction = Callable[[StoredGraph, TripleFeatures], np.ndarray]


@dataclass(frozen=True)
class Grouping:
    compute_keys: KeyFunction
    prior_std: float  # of a group's effect on the logit, before it is estimated from verdicts
    description: str  # completes "Judged false: 3 of 4 triples ..."


def _sample_members(
    offsets: np.ndarray, members: np.ndarray, entities: np.ndarray, count: int
) -> np.ndarray:
    """Return (entities, count): evenly spaced entries of each entity's CSR row, or NO_KEY."""
    if not len(members):
        return np.full((len(entities), 0), NO_KEY)
    starts = offsets[entities][:, None]
    sizes = offsets[entities + 1][:, None] - starts
    sampled = members.take(starts + np.arange(count) * sizes // count, mode="clip")
    sampled[:, 1:][sampled[:, 1:] == sampled[:, :-1]] = NO_KEY
    return np.where(sizes > 0, sampled, NO_KEY)


def _compute_type_keys(graph: StoredGraph, features: TripleFeatures) -> np.ndarray:
    return np.hstack(
        [
            hash_ids(side, _sample_members(*graph.types, features.triples[:, 2 * side], MAX_TYPES))
            for side in (0, 1)
        ]
    )


def _compute_role_keys(graph: StoredGraph, features: TripleFeatures) -> np.ndarray:
    """Pair the triple's directed relation with the other directed relations of each entity."""
    index, keys = graph.incidence, []
    for side in (0, 1):
        own = 2 * features.triples[:, 1:2] + side
        others = _sample_members(
            index.start, index.directed_relation, features.triples[:, 2 * side], MAX_EDGES
        )
        keys.append(hash_ids(own, np.where(others == own, NO_KEY, others)))
    return np.hstack(keys)


def _compute_neighbour_keys(graph: StoredGraph, features: TripleFeatures) -> np.ndarray:
    index, keys = graph.incidence, []
    for side in (0, 1):
        entities, opposite = features.triples[:, 2 * side], features.triples[:, 2 - 2 * side, None]
        neighbours = _sample_members(index.start, index.other, entities, MAX_EDGES)
        keys.append(hash_ids(side, np.where(neighbours == opposite, NO_KEY, neighbours)))
    return np.hstack(keys)


def _compute_source_keys(graph: StoredGraph, features: TripleFeatures) -> np.ndarray:
    if not graph.manifest.count_rows("provenance"):
        return np.full((len(features), 0), NO_KEY)
    buckets = load_provenance(graph).sources[features.rows].astype(np.int64)
    return np.where((buckets > 0) & (features.rows >= 0)[:, None], buckets, NO_KEY)


def _group_by_columns(*columns: int) -> KeyFunction:
    return lambda _, features: hash_ids(*features.triples[:, columns].T)[:, None]


# The names are keys of the stored model.
GROUPINGS = {
    "relation": Grouping(_group_by_columns(1), 0.7, "of this relation"),
    "tail_slot": Grouping(_group_by_columns(1, 2), 0.7, "with this relation and tail"),
    "tail": Grouping(_group_by_columns(2), 0.6, "with this tail"),
    "head_slot": Grouping(_group_by_columns(1, 0), 0.6, "with this head and relation"),
    "entity": Grouping(
        lambda _, features: hash_ids(features.triples[:, ::2]), 0.9, "about one of its ends"
    ),
    "pair": Grouping(
        lambda _, features: hash_ids(*np.sort(features.triples[:, ::2]).T)[:, None],
        1.0,
        "between its two ends",
    ),
    "pattern": Grouping(
        lambda _, features: np.where(features.pattern > 0, features.pattern, NO_KEY)[:, None],
        2.0,
        "in its pattern",
    ),
    "kind": Grouping(
        lambda _, features: features.kind[:, None], 0.25, "that were doubted in the same way"
    ),
    "relation_kind": Grouping(
        lambda _, features: hash_ids(features.triples[:, 1], features.kind)[:, None],
        0.5,
        "of this relation that were doubted in the same way",
    ),
    "source": Grouping(_compute_source_keys, 0.7, "from its source"),
    "types": Grouping(_compute_type_keys, 0.6, "about things of the same type"),
    "roles": Grouping(_compute_role_keys, 0.3, "of this relation, about things in the same roles"),
    "neighbours": Grouping(_compute_neighbour_keys, 0.3, "about things with the same neighbour"),
}
