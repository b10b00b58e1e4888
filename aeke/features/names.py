"""What the name of one end shares with the other end's, and with those of that end's neighbours."""

import numpy as np

from aeke.features.adjacency import AdjacencyIndex
from aeke.features.entity_features import MAX_WORDS
from aeke.features.group import CountTables, FeatureContext, FeatureGroup, name_both_sides
from aeke.features.primitives import count_bits
from aeke.features.queries import Queries, sample_entries
from aeke.graph.kernel import kernel

MAX_NEIGHBOURS = 24
STATISTICS = ("name_covered", "name_near", "name_near_share", "spelling_near")
NAMES = (*name_both_sides("", STATISTICS), "shared_words", "shared_spelling", "spelling_within")


@kernel
def _sum_shared_words(words: np.ndarray, rarity: np.ndarray, a: int, b: int) -> float:
    total = 0.0
    for i in range(MAX_WORDS):
        if words[a, i] < 0:
            break
        is_shared = False
        for j in range(MAX_WORDS):
            is_shared |= words[a, i] == words[b, j]
        total += is_shared * rarity[a, i]
    return total


@kernel
def _compare_trigrams(trigrams: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Return the shared trigrams beyond chance, as a share of both names and of the shorter."""
    shared, count_a, count_b = 0, 0, 0
    for i in range(trigrams.shape[1]):
        shared += count_bits(trigrams[a, i] & trigrams[b, i])
        count_a, count_b = (
            count_a + count_bits(trigrams[a, i]),
            count_b + count_bits(trigrams[b, i]),
        )
    excess = shared - count_a * count_b / (64 * trigrams.shape[1])
    return excess / (count_a + count_b - shared + 1), excess / (min(count_a, count_b) + 1)


@kernel
def _compare_names(
    graph: AdjacencyIndex,
    words: np.ndarray,
    rarity: np.ndarray,
    trigrams: np.ndarray,
    queries: Queries,
    entries: np.ndarray,
    out: np.ndarray,
) -> None:
    for q in range(len(out)):
        head, tail = queries.triples[q, 0], queries.triples[q, 2]
        out[q, -3] = shared = _sum_shared_words(words, rarity, head, tail)
        out[q, -2], out[q, -1] = _compare_trigrams(trigrams, head, tail)
        for side in range(2):
            entity, far_end = (tail, head) if side else (head, tail)
            row, masked = out[q, len(STATISTICS) * side :], queries.masked_entry[q, 1 - side]
            row[0] = shared / (_sum_shared_words(words, rarity, entity, entity) + 0.1)
            low, high = graph.start[far_end], graph.start[far_end + 1]
            count = sample_entries(low, high, masked, queries.key[q], entries)
            for i in range(count):
                other = np.int64(graph.other[entries[i]])
                if other != entity:
                    common = _sum_shared_words(words, rarity, entity, other)
                    row[1], row[2] = max(row[1], common), row[2] + common / count
                    row[3] = max(row[3], _compare_trigrams(trigrams, entity, other)[0])


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    entities, entries = context.entities, np.empty(MAX_NEIGHBOURS, np.int64)
    names = entities.words, entities.rarity, entities.trigrams
    _compare_names(context.graph, *names, queries, entries, out)


NAME_SIMILARITY = FeatureGroup(NAMES, _compute)
