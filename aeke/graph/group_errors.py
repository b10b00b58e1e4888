"""Corruptions that come in groups, whose members support each other.

Each returns about `count` triples, with a group's members adjacent, and the row of each one's
source. Every parameter of a group is drawn at random, so that no single shape is learned.
"""

import numpy as np
from numpy.random import Generator

from aeke.graph import single_errors
from aeke.graph.incidence import find_entry_ranges
from aeke.graph.pool import SourcePool
from aeke.graph.segments import expand_segments
from aeke.graph.single_errors import get_end, replace_end

BATCH_SIZES = (8, 240)  # drawn log-uniformly
CONFUSED_DEGREES = (3, 400)
MIN_CONFUSED_SHARE = 0.25  # of an entity's triples. With all of them, two entities are merged.
CANDIDATE_COUNT, COMPARED_ROLES = 12, 8


def draw_batches(pool: SourcePool, count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Give one wrong value to many entities."""
    group_count = count // BATCH_SIZES[0] + 1
    anchor, relation, _ = pool.triples[rng.integers(len(pool.rows), size=group_count)].T
    filler_counts = np.array([pool.count_fillers(2 * relation + side, anchor) for side in (0, 1)])
    # The value is usually at the end that has fewer entities.
    side = (rng.random(group_count) * filler_counts.sum(axis=0) < filler_counts[0]).astype(int)
    sizes = np.exp(rng.uniform(np.log(BATCH_SIZES[0]), np.log(BATCH_SIZES[1]), group_count))
    sizes = np.minimum(sizes, filler_counts[1 - side, np.arange(group_count)] / 2).astype(int)
    group, _ = _expand_groups(sizes, count)

    def sample_ends(groups: np.ndarray, side: np.ndarray) -> np.ndarray:
        arguments = (2 * relation + side)[groups], anchor[groups]
        by_entity, by_triple = (pool.sample_end(*arguments, by, rng) for by in ("entity", "triple"))
        return np.where(rng.random(group_count)[groups] < 0.7, by_entity, by_triple)

    value = pool.ends[sample_ends(np.arange(group_count), side)]
    members = sample_ends(group, 1 - side) // 2
    return replace_end(pool.triples[members], side[group], value[group]), pool.rows[members]


def draw_confusions(pool: SourcePool, count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """State a part of an entity's triples about another entity."""
    graph, group_count = pool.graph, count // 2 + 1
    entity = pool.sample_entity(rng.choice(pool.ends, group_count), rng)
    degree = pool.get_degree(entity)
    degree *= (degree >= CONFUSED_DEGREES[0]) & (degree <= CONFUSED_DEGREES[1])
    group, offset = _expand_groups(degree, int(count * 2 / (1 + MIN_CONFUSED_SHARE)))
    entity = entity[: group.max(initial=0) + 1]
    substitute = _choose_substitute(pool, entity, rng)
    entries = graph.start[entity[group]] + offset
    # In half of the groups, all the triples between two entities move together.
    is_linked = rng.random(len(entity))[group] < 0.5
    keys = np.where(is_linked, group << 40 | graph.other[entries], -1 - np.arange(len(group)))
    draws = rng.random(len(group))[np.unique(keys, return_inverse=True)[1]]
    is_moved = draws < rng.uniform(MIN_CONFUSED_SHARE, 1, len(entity))[group]
    rows = graph.row[entries[is_moved]].astype(np.int64)
    side = graph.directed_relation[entries[is_moved]] % 2
    return replace_end(graph.triples[rows], side, substitute[group[is_moved]]), rows


def _expand_groups(sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's group and offset, for the first groups that have `count` members."""
    return expand_segments(sizes[: np.searchsorted(np.cumsum(sizes), count) + 1])


def _choose_substitute(pool: SourcePool, entity: np.ndarray, rng: Generator) -> np.ndarray:
    """Choose an entity with similar roles, a namesake, or one that shares a neighbour."""
    graph, indices = pool.graph, np.arange(len(entity))
    entry = pool.sample_entry(entity, rng)
    sources = graph.triples[graph.row[entry]].astype(np.int64)
    side = graph.directed_relation[entry] % 2
    original = entity[:, None].repeat(CANDIDATE_COUNT, axis=1)
    role = graph.directed_relation[entry].astype(np.int64).repeat(CANDIDATE_COUNT)
    ends = pool.sample_end(role, original.ravel(), "entity", rng)
    candidates = pool.ends[ends].reshape(original.shape)

    def compute_role_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        first, second = (one[..., None].repeat(COMPARED_ROLES, axis=2) for one in (first, second))
        low, high = find_entry_ranges(
            graph, first, graph.directed_relation[pool.sample_entry(second, rng)]
        )
        return (low < high).mean(axis=2)

    overlap = compute_role_overlap(original, candidates) * compute_role_overlap(
        candidates, original
    )
    is_tried = np.arange(CANDIDATE_COUNT) < rng.integers(1, 2 * CANDIDATE_COUNT, (len(entity), 1))
    best = ((overlap + 1e-3) * (candidates != original) * is_tried).argmax(axis=1)
    substitute = candidates[indices, best]
    for corrupt in (single_errors.replace_by_similar_entity, single_errors.replace_by_namesake):
        other = get_end(corrupt(pool, sources, side, rng), side)
        substitute = np.where(
            (other != entity) & (rng.random(len(entity)) < 0.2), other, substitute
        )
    return substitute
