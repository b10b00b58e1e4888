"""Plant errors in a graph, to measure how many of them a detector finds."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import require
from aeke.features.entity_features import hash_words, normalize_names
from aeke.graph.corruptions import CORRUPTIONS, corrupt
from aeke.graph.incidence import Incidence, build_incidence_in_memory
from aeke.store.schemas import TRIPLE_COLUMNS

MIXED_KINDS = ("uniform", "slot", "popular", "relation", "reversed")
OVERSAMPLING = 4  # draws per error, because duplicate errors and sources are discarded


class CorruptedGraph(NamedTuple):
    triples: pa.Table  # the graph with its errors, shuffled
    errors: pa.Table
    sources: pa.Table  # the true triple that each error was made from


def plant_errors(
    graph: pa.Table, kinds: list[str], rate: float, replace: bool, seed: int
) -> CorruptedGraph:
    """Plant errors in equal numbers of each of `kinds`, until they are `rate` of the result.

    With `replace`, each error replaces its source triple; otherwise both are in the result.
    """
    kinds = list(MIXED_KINDS) if kinds == ["mixed"] else kinds
    require(0 < rate <= 0.5, f"rate must be above 0 and at most 0.5, got {rate}")
    require(seed >= 0, f"seed cannot be negative, got {seed}")
    for kind in kinds:
        require(kind in CORRUPTIONS, f"There is no kind {kind!r}: try {', '.join(CORRUPTIONS)}.")
    keys = list(TRIPLE_COLUMNS)
    graph = graph.group_by(keys).aggregate([]).sort_by([(key, "ascending") for key in keys])
    entities = pc.unique(pa.chunked_array(graph["head"].chunks + graph["tail"].chunks))
    names = dict(zip(keys, (entities, pc.unique(graph["relation"]), entities), strict=True))
    true_triples = np.column_stack([pc.index_in(graph[key], names[key]).to_numpy() for key in keys])
    count = max(1, round(len(true_triples) * (rate if replace else rate / (1 - rate))))
    dictionary = pa.table({"name": entities, "label": pa.nulls(len(entities), "str")})
    word_hashes = hash_words(normalize_names(dictionary))
    incidence = build_incidence_in_memory(true_triples, len(entities))
    errors, sources = _draw_errors(incidence, word_hashes, kinds, count, seed)
    kept = np.delete(true_triples, sources, axis=0) if replace else true_triples
    noisy = np.random.default_rng(seed).permutation(np.concatenate([kept, errors]))

    def decode_triples(triples: np.ndarray) -> pa.Table:
        return pa.table(
            {key: names[key].take(triples[:, column]) for column, key in enumerate(keys)}
        )

    return CorruptedGraph(
        decode_triples(noisy), decode_triples(errors), decode_triples(true_triples[sources])
    )


def _draw_errors(
    graph: Incidence, word_hashes: np.ndarray, kinds: list[str], count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` distinct errors (count, 3), and the distinct rows of their sources."""
    errors, sources = np.empty((0, 3), np.int64), np.empty(0, np.int64)
    for kind_index, kind in enumerate(kinds):
        target_count = count * (kind_index + 1) // len(kinds)
        draw_count = OVERSAMPLING * target_count + 100
        kind_seed = seed * len(kinds) + kind_index
        corrupted, rows = corrupt(graph, kind, draw_count, kind_seed, word_hashes)
        errors, sources = np.concatenate([errors, corrupted]), np.concatenate([sources, rows])
        distinct = np.sort(np.unique(errors, axis=0, return_index=True)[1])
        distinct = distinct[np.sort(np.unique(sources[distinct], return_index=True)[1])]
        distinct = distinct[:target_count]
        errors, sources = errors[distinct], sources[distinct]
        require(
            len(errors) == target_count,
            f"This graph admits too few errors of the kind {kind!r}: only "
            f"{len(errors):,} of {target_count:,} could be drawn. "
            "Try a lower rate, or another kind.",
        )
    return errors, sources
