"""Trusted triples and corruptions of them, on which a model's answers are calibrated.

A corruption is shown with the source text of its original triple. If that text did not mention the
corruption's ends, a model could reject it by string matching, as the text source already does. So
if there is a text, the replacement entity is drawn from the same text (a misreading).
"""

from collections.abc import Iterator

import numpy as np

from aeke.evidence.judge.prompts import read_source_texts
from aeke.graph.corruptions import draw_errors
from aeke.graph.incidence import find_rows
from aeke.graph.pool import SourcePool
from aeke.graph.stored import StoredGraph

# Each kind is used where those before it yield too few, and only for rows with or without a text.
KINDS = {"predicted": False, "popular": False, "uniform": False, "relation": True, "reversed": True}
TRUSTED_SHARE = 0.75  # of the graph's triples, by confidence
MISREADING_DRAWS = 20  # for each corruption


def select_trusted_pool(
    graph: StoredGraph, excluded_ids: np.ndarray, rng: np.random.Generator
) -> SourcePool:
    confidences = graph.load_confidences("scores")
    pool = SourcePool.from_graph(graph.incidence, rng)
    assert confidences is not None
    is_trusted = confidences[pool.rows] >= np.quantile(confidences[pool.rows], 1 - TRUSTED_SHARE)
    return pool.select(is_trusted & ~np.isin(graph.triple_ids[pool.rows], excluded_ids))


def draw_corruptions(
    graph: StoredGraph, pool: SourcePool, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` (n, 3) corruptions, and their distinct source rows."""
    corruptions, sources = np.empty((0, 3), np.int64), np.empty(0, np.int64)
    for errors, rows in _iter_corruptions(graph, pool, count, rng):
        corruptions = np.vstack([corruptions, errors])
        sources = np.append(sources, rows)
        first = np.sort(np.unique(sources, return_index=True)[1])[:count]
        corruptions, sources = corruptions[first], sources[first]
        if len(sources) == count:
            break
    return corruptions, sources


def _iter_corruptions(
    graph: StoredGraph, pool: SourcePool, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (n, 3) corruptions with their source rows, the hardest kind first."""
    if not count or not len(pool.rows):
        return
    yield _draw_misreadings(graph, pool, MISREADING_DRAWS * count, rng)
    for kind, needs_text in KINDS.items():
        errors, rows = draw_errors(pool, graph.incidence, kind, 2 * count, rng)
        is_suitable = np.isin(rows, [*read_source_texts(graph, rows)]) == needs_text
        yield errors[is_suitable], rows[is_suitable]


def _draw_misreadings(
    graph: StoredGraph, pool: SourcePool, draw_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Replace an end by another entity that the same text relates to the other end."""
    indices, sides = rng.integers(len(pool.rows), size=draw_count), rng.integers(2, size=draw_count)
    triples, rows, incidence = pool.triples[indices], pool.rows[indices], graph.incidence
    entries = pool.sample_entry(triples[np.arange(draw_count), 2 * sides], rng)
    triples[np.arange(draw_count), 2 - 2 * sides] = incidence.other[entries]
    texts = read_source_texts(graph, np.union1d(rows, incidence.row[entries]))
    pairs = zip(rows.tolist(), incidence.row[entries].tolist(), strict=True)
    is_usable = np.array([texts.get(row, "") == texts.get(other) for row, other in pairs])
    is_usable &= (find_rows(incidence, triples) < 0) & (triples[:, 0] != triples[:, 2])
    return triples[is_usable], rows[is_usable]
