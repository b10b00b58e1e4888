"""The probability that short random walks from the head and from the tail meet."""

import numpy as np

from aeke.features.adjacency import AdjacencyIndex
from aeke.features.group import CountTables, FeatureContext, FeatureGroup
from aeke.features.primitives import get_strided_index, hash_key
from aeke.features.queries import Queries, count_unmasked
from aeke.graph.kernel import kernel

STEP_COUNT = 3  # from each end
WALKER_COUNT = 32  # edges followed in a step, at most, on average
BUCKET_COUNT = 512  # a power of two, and twice the entities that one query can reach
NAMES = (*(f"walks_of_{n}" for n in range(2, 2 * STEP_COUNT + 1)), "head_reach", "tail_reach")


def _compute(
    context: FeatureContext, tables: CountTables, queries: Queries, out: np.ndarray
) -> None:
    buckets, reached = np.zeros(BUCKET_COUNT, np.int64), np.empty((2, BUCKET_COUNT // 2), np.int64)
    mass = np.zeros((2, STEP_COUNT + 1, BUCKET_COUNT // 2))
    _run_walks(context.graph, queries, buckets, reached, mass, out)


@kernel
def _run_walks(
    graph: AdjacencyIndex,
    queries: Queries,
    buckets: np.ndarray,
    reached: np.ndarray,
    mass: np.ndarray,
    out: np.ndarray,
) -> None:
    """`reached` holds entities and their buckets, and mass[side, step] their probabilities."""
    for q in range(len(out)):
        head, tail, size = queries.triples[q, 0], queries.triples[q, 2], 2
        reached[0, 0], reached[0, 1], mass[0, 0, 0], mass[1, 0, 1] = head, tail, 1.0, 1.0
        for side in range(2):
            old_size, masked = size, queries.masked_entry[q, side]
            for step in range(STEP_COUNT):
                for i in range(size):
                    share, entity = mass[side, step, i], reached[0, i]
                    if share == 0:
                        continue
                    low, high = graph.start[entity], graph.start[entity + 1]
                    degree = count_unmasked(low, high, masked) if step == 0 else high - low
                    key, walkers = (
                        hash_key(queries.key[q], entity, np.int64(step)),
                        share * WALKER_COUNT,
                    )
                    count = min(degree, np.int64(walkers + (key >> 40 & 255) / 256))
                    edge_mass = share / max(count, walkers) if count < degree else share / degree
                    for j in range(count):
                        entry = low + get_strided_index(np.int64(j), count, degree, key)
                        if step == 0:
                            entry += masked <= entry
                        other = graph.other[entry]
                        if other in (head, tail) or graph.row[entry] == queries.masked_row[q]:
                            continue
                        bucket = other * 0x9E3779B1 >> 15 & (BUCKET_COUNT - 1)
                        while buckets[bucket] and reached[0, buckets[bucket]] != other:
                            bucket = (bucket + 1) & (BUCKET_COUNT - 1)
                        if buckets[bucket] == 0:
                            if size == BUCKET_COUNT // 2:
                                continue
                            buckets[bucket], reached[0, size], reached[1, size] = (
                                size,
                                other,
                                bucket,
                            )
                            size += 1
                        mass[side, step + 1, buckets[bucket]] += edge_mass
            out[q, 2 * STEP_COUNT - 1 + side] = size - old_size
        for i in range(2, size):
            buckets[reached[1, i]] = 0
            scale = len(graph.row) / (graph.start[reached[0, i] + 1] - graph.start[reached[0, i]])
            for a in range(1, STEP_COUNT + 1):
                for b in range(1, STEP_COUNT + 1):
                    out[q, a + b - 2] += scale * mass[0, a, i] * mass[1, b, i]
            for a in range(1, STEP_COUNT + 1):
                mass[0, a, i], mass[1, a, i] = 0.0, 0.0


CLOSENESS = FeatureGroup(NAMES, _compute)
