"""Corruptions that make one false triple from one source triple.

Each takes (n, 3) `sources` and a `side` for each (0 head, 1 tail), and returns (n, 3) triples.
A source that has no corruption of the kind is returned unchanged.
"""

import numpy as np
from numpy.random import Generator

from aeke.graph.incidence import find_entry_ranges, find_rows
from aeke.graph.pool import SourcePool, Weighting

WALK_COUNT = 8  # candidates from which the most similar entity is chosen
MAX_NAMESAKES = 40  # a word that more fillers of a directed relation share implies no similarity


def get_end(triples: np.ndarray, side: np.ndarray) -> np.ndarray:
    return triples[np.arange(len(triples)), 2 * side]


def replace_end(sources: np.ndarray, side: np.ndarray, entity: np.ndarray) -> np.ndarray:
    triples = sources.astype(np.int64)
    triples[np.arange(len(triples)), 2 * side] = entity
    return triples


def replace_by_any_entity(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> np.ndarray:
    return replace_end(sources, side, pool.sample_entity(get_end(sources, side), rng))


def replace_by_filler(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator, by: Weighting
) -> np.ndarray:
    ends = pool.sample_end(2 * sources[:, 1] + side, get_end(sources, side), by, rng)
    return replace_end(sources, side, pool.ends[ends])


def replace_by_similar_entity(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> np.ndarray:
    """Choose a filler that shares a neighbour with the replaced end, preferring a rare one."""
    reached, (low, high), middle_degree = _walk_two_steps(pool, sources, side, rng)
    similarity = 1 / (middle_degree * np.sqrt(pool.get_degree(reached)))
    is_usable = (low < high) & _is_absent(pool, sources, side, reached)
    return _choose_candidate(sources, side, reached, is_usable * similarity)


def replace_by_prediction(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> np.ndarray:
    """Imitate a link predictor: entities similar to the kept end vote for one of their values."""
    _, (low, high), _ = _walk_two_steps(pool, sources, 1 - side, rng)
    values = pool.graph.other[rng.integers(low, np.maximum(high, low + 1)) * (low < high)]
    is_usable = (low < high) & _is_absent(pool, sources, side, values)
    votes = ((values[:, :, None] == values[:, None]) & is_usable[:, None]).sum(axis=2)
    scores = is_usable * votes * np.sqrt(pool.get_degree(values))
    return _choose_candidate(sources, side, values, scores)


def replace_by_namesake(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> np.ndarray:
    keys, fillers = pool.word_index
    if not len(keys):
        return sources
    source_keys = pool.get_word_keys(get_end(sources, side), 2 * sources[:, 1] + side)
    low, high = keys.searchsorted(source_keys), keys.searchsorted(source_keys, "right")
    is_usable = (high - low > 1) & (high - low <= MAX_NAMESAKES)
    candidates = fillers[rng.integers(low, np.maximum(high, low + 1)) * is_usable]
    scores = is_usable * rng.random(source_keys.shape) / (high - low + 1)
    return _choose_candidate(sources, side, candidates, scores)


def replace_relation(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> np.ndarray:
    triples = sources.copy()
    triples[:, 1] = pool.triples[rng.integers(len(pool.rows), size=len(triples)), 1]
    return triples


def swap_ends(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> np.ndarray:
    return np.where(pool.is_symmetric[sources[:, 1], None], sources, sources[:, ::-1])


def _walk_two_steps(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Walk from the `side` end of each source.

    Returns:
        The (n, WALK_COUNT) entities reached; their (2, n, WALK_COUNT) entry ranges in the source's
        directed relation, empty for a walk that returned; and the middle entities' degrees.
    """
    entity = get_end(sources, side)[:, None]
    middle = pool.sample_neighbour(entity.repeat(WALK_COUNT, axis=1), rng)
    reached = pool.sample_neighbour(middle, rng)
    ranges = find_entry_ranges(pool.graph, reached, (2 * sources[:, 1] + side)[:, None])
    return reached, np.where(reached == entity, 0, ranges), pool.get_degree(middle)


def _is_absent(
    pool: SourcePool, sources: np.ndarray, side: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    repeated = sources.repeat(WALK_COUNT, axis=0), side.repeat(WALK_COUNT)
    rows = find_rows(pool.graph, replace_end(*repeated, candidates.ravel()))
    return (rows < 0).reshape(candidates.shape)


def _choose_candidate(
    sources: np.ndarray, side: np.ndarray, candidates: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    best = candidates[np.arange(len(candidates)), scores.argmax(axis=1)]
    return np.where(scores.any(axis=1, keepdims=True), replace_end(sources, side, best), sources)
