"""The registry of corruptions, which training and `aeke corrupt` share."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from aeke.errors import InputError
from aeke.graph import group_errors, single_errors
from aeke.graph.incidence import Incidence, find_rows
from aeke.graph.pool import SourcePool

MAX_ROUNDS = 12  # a small or dense graph may have fewer corruptions than were requested
MIN_DRAWS, MIN_YIELD = 2000, 0.02  # after MIN_DRAWS, a kind with a lower yield is abandoned

# From a pool and a count to about that many (n, 3) triples, and the row of each one's source.
Corruption = Callable[[SourcePool, int, Generator], tuple[np.ndarray, np.ndarray]]


def _draw_independently(
    change: Callable[..., np.ndarray], pool: SourcePool, count: int, rng: Generator, **options: str
) -> tuple[np.ndarray, np.ndarray]:
    indices, side = rng.integers(len(pool.rows), size=count), rng.integers(2, size=count)
    return change(pool, pool.triples[indices], side, rng, **options), pool.rows[indices]


CORRUPTIONS: dict[str, Corruption] = {
    "uniform": partial(_draw_independently, single_errors.replace_by_any_entity),
    "slot": partial(_draw_independently, single_errors.replace_by_filler, by="entity"),
    "popular": partial(_draw_independently, single_errors.replace_by_filler, by="triple"),
    "relation": partial(_draw_independently, single_errors.replace_relation),
    "reversed": partial(_draw_independently, single_errors.swap_ends),
    "near": partial(_draw_independently, single_errors.replace_by_similar_entity),
    "namesake": partial(_draw_independently, single_errors.replace_by_namesake),
    "predicted": partial(_draw_independently, single_errors.replace_by_prediction),
    "batch": group_errors.draw_batches,
    "confused": group_errors.draw_confusions,
}


def draw_errors(
    pool: SourcePool, known: Incidence, kind: str, count: int, rng: Generator, distinct: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` (n, 3) triples that are not in `known`, and each one's source row."""
    errors, sources, draw_total = np.empty((0, 3), np.int64), np.empty(0, np.int64), 0
    for _ in range(MAX_ROUNDS if len(pool.rows) else 0):
        if len(errors) >= count or draw_total > MIN_DRAWS + len(errors) / MIN_YIELD:
            break
        estimate = (count - len(errors)) * (draw_total + 1) / (len(errors) + 1)
        draw_count = min(int(1.2 * estimate), 4 * count) + 64
        triples, rows = CORRUPTIONS[kind](pool, draw_count, rng)
        draw_total += draw_count
        is_new = (find_rows(known, triples) < 0) & (triples[:, 0] != triples[:, 2])
        errors = np.concatenate([errors, triples[is_new]])
        sources = np.concatenate([sources, rows[is_new]])
        if distinct:
            first = find_first_occurrences(errors)
            errors, sources = errors[first], sources[first]
    return errors[:count], sources[:count]


def find_first_occurrences(triples: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the first occurrence of each distinct triple."""
    order = np.lexsort(triples.T)
    return np.sort(order[np.diff(triples[order], axis=0, prepend=-1).any(axis=1)])


def corrupt(
    graph: Incidence, kind: str, count: int, seed: int, words: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` distinct errors and their source rows. Errors may share a source."""
    if kind not in CORRUPTIONS:
        raise InputError(f"There is no kind of error {kind!r}. Use {', '.join(CORRUPTIONS)}.")
    rng = np.random.default_rng(seed)
    return draw_errors(SourcePool.from_graph(graph, rng, words), graph, kind, count, rng)
