"""The index that is searched for replacements of a suspect's head or tail.

A role is a directed relation. An entity's missing count in a role is the Good-Turing estimate of
how likely it is to have lost a triple there: (d + 1) n[d + 1] / n[d], where d is its degree in the
role and n counts the entities by degree. For d = 0, n counts only the entities that share another
role with it. So a city without a country has a high count, and a time zone without one has not.
"""

from typing import NamedTuple

import numpy as np
import scipy

from aeke.features.adjacency import AdjacencyIndex
from aeke.graph.incidence import Incidence, find_lower_bound
from aeke.graph.kernel import kernel
from aeke.graph.segments import expand_segments

MAX_FREQUENT_ENTITIES, MAX_INCOMPLETE_ENTITIES = 128, 256  # per role
MAX_COUNTED_ROLES = 1024  # the largest; the others share the last index of `log_absent_counts`
MAX_COUNTED_TRIPLES = 1 << 18  # whose entities' roles are counted
SMOOTHING = 2  # entities, added to n[d]
UNCOUNTED_MISSING_COUNT = 0.1  # of any entity that lacks a role too rare to be counted
MIN_MISSING_COUNT = 1e-3


class CandidateIndex(NamedTuple):
    full_graph: Incidence  # no candidate is in it
    adjacency: Incidence
    role_start: np.ndarray  # as in `AdjacencyIndex`
    distinct_role: np.ndarray
    role_degree: np.ndarray
    domain_sizes: np.ndarray  # (roles,): the number of distinct entities
    log_missing_counts: np.ndarray  # (roles, degrees), for degrees above 0
    role_index: np.ndarray  # (roles,): into both axes of `log_absent_counts`
    log_absent_counts: np.ndarray  # for degree 0: by that role, and by a role that the entity has
    seed_offsets: np.ndarray  # into `seed_entities`, by role
    seed_entities: np.ndarray  # the candidates of a role that need no path from the suspect
    vectors: np.ndarray  # (entities, dim): the audit's embeddings, or (entities, 0)


def build_candidate_index(
    full_graph: Incidence, adjacency: AdjacencyIndex, sample: np.ndarray, vectors: np.ndarray
) -> CandidateIndex:
    """Build the index. `sample` is (n, 3) triples, and `vectors` is (entities, dim).

    A role's seeds are its most frequent entities in `sample`, and the entities of `sample` that
    have the highest missing count in it.
    """
    role_count, entity_count = len(adjacency.role_size), len(full_graph.start) - 1
    counted_roles = np.argsort(-adjacency.role_size, kind="stable")[:MAX_COUNTED_ROLES]
    role_index = np.full(role_count, len(counted_roles))
    role_index[counted_roles] = np.arange(len(counted_roles))

    entities = np.unique(sample[:MAX_COUNTED_TRIPLES, ::2]).astype(np.int64)
    degrees = _read_role_degrees(adjacency, entities)[:, counted_roles]
    has_role, is_single = (degrees > 0).astype(np.float32), (degrees == 1).astype(np.float32)
    both_counts = (has_role.T @ has_role).toarray()
    absent_counts = (is_single.T @ has_role).toarray()
    absent_counts /= both_counts.diagonal() - both_counts + SMOOTHING
    np.fill_diagonal(absent_counts, 0)
    expected = has_role @ scipy.sparse.csr_array(absent_counts.T * (absent_counts.T > 1))
    incomplete = (expected - expected * has_role).tocoo()

    keys = (2 * sample[:, 1:2].astype(np.int64) + [0, 1]) * entity_count + sample[:, ::2]
    keys, counts = np.unique(keys, return_counts=True)
    incomplete_keys = counted_roles[incomplete.col] * entity_count + entities[incomplete.row]
    seeds = np.union1d(
        _select_top_keys(keys, counts, entity_count, MAX_FREQUENT_ENTITIES),
        _select_top_keys(incomplete_keys, incomplete.data, entity_count, MAX_INCOMPLETE_ENTITIES),
    )
    absent_counts = np.pad(absent_counts, (0, 1))
    absent_counts[-1] = UNCOUNTED_MISSING_COUNT
    return CandidateIndex(
        full_graph,
        adjacency.to_incidence(full_graph.triples),
        adjacency.role_start,
        adjacency.distinct_role,
        adjacency.role_degree,
        adjacency.filler_counts[:, 0].copy(),
        _compute_log_missing_counts(adjacency.filler_counts, entity_count),
        role_index,
        np.log(absent_counts + MIN_MISSING_COUNT, dtype=np.float32),
        seeds.searchsorted(np.arange(role_count + 1) * entity_count),
        seeds % entity_count,
        vectors,
    )


@kernel
def get_log_missing_count(
    index: CandidateIndex, entity: int, role: int, masked_count: int
) -> float:
    """Return the log missing count of `entity` in `role`, ignoring `masked_count` triples."""
    low, high = index.role_start[entity], index.role_start[entity + 1]
    position = find_lower_bound(index.distinct_role, low, high, role)
    degree = 0
    if position < high and index.distinct_role[position] == role:
        degree = index.role_degree[position] - masked_count
    if degree >= index.log_missing_counts.shape[1]:
        return np.log(np.float32(degree))
    if degree > 0:
        return index.log_missing_counts[role, degree]
    row = index.role_index[role]
    log_count = index.log_absent_counts[row, -1]
    for entry in range(low, high):
        column = index.role_index[index.distinct_role[entry]]
        log_count = max(log_count, index.log_absent_counts[row, column])
    return log_count


def _read_role_degrees(adjacency: AdjacencyIndex, entities: np.ndarray) -> "scipy.sparse.csr_array":
    """Return the (entities, roles) degrees."""
    starts = adjacency.role_start[entities]
    rows, positions = expand_segments(adjacency.role_start[entities + 1] - starts)
    entries = starts[rows] + positions
    shape = (len(entities), len(adjacency.role_size))
    columns = adjacency.distinct_role[entries]
    return scipy.sparse.csr_array((adjacency.role_degree[entries], (rows, columns)), shape)


def _select_top_keys(keys: np.ndarray, scores: np.ndarray, stride: int, limit: int) -> np.ndarray:
    """Of `keys`, which are role * `stride` + entity, return each role's `limit` highest scored."""
    keys = keys[np.lexsort((keys, -scores, keys // stride))]
    roles = keys // stride
    return keys[np.arange(len(keys)) - roles.searchsorted(roles) < limit]


def _compute_log_missing_counts(cumulative_counts: np.ndarray, entity_count: int) -> np.ndarray:
    frequencies = -np.diff(cumulative_counts, prepend=entity_count)
    degrees = np.arange(frequencies.shape[1] - 1)
    counts = (degrees + 1) * frequencies[:, 1:] + SMOOTHING * degrees + MIN_MISSING_COUNT
    return np.log(counts / (frequencies[:, :-1] + SMOOTHING), dtype=np.float32)
