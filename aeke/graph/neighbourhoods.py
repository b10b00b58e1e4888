"""Sample two hops of the triple-level graph, in which triples that share an entity are adjacent."""

from typing import NamedTuple

import numba
import numpy as np

from aeke.graph.hashing import mix_hash, permute_index
from aeke.graph.incidence import Incidence
from aeke.graph.pair_table import create_pair_table, get_or_insert_pair


class Neighbourhood(NamedTuple):
    """Nodes are triples: the anchors, then the others one hop from them, then those two hops away.

    Neighbours are given as indices into `triples`, padded with -1.
    """

    triples: np.ndarray  # (nodes, 3)
    rows: np.ndarray  # (nodes,) in the graph
    first: np.ndarray  # (anchors, fanout[0]): each anchor's neighbours
    second: np.ndarray  # (nodes within one hop, fanout[1]): their neighbours


def sample_neighbourhood(
    graph: Incidence,
    anchors: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    fanout: tuple[int, int],
) -> Neighbourhood:
    """Sample half of each fan-out at the head and half at the tail, without replacement.

    Args:
        anchors: (anchors, 3) triples, in the graph or not.
        rows: (anchors,) the row to mask for each anchor: its own, or -1.
        keys: (anchors,) sampling keys. The sample at an entity depends only on the key, so anchors
            with one key share nodes, and a neighbourhood is independent of the rest of the batch.
    """
    anchors, rows, keys = (np.array(array, np.int64, order="C") for array in (anchors, rows, keys))
    return Neighbourhood(*_sample_two_hops(graph, anchors, rows, keys, *fanout))


@numba.njit(cache=True, nogil=True)
def _sample_two_hops(
    graph: Incidence,
    anchors: np.ndarray,
    masked_rows: np.ndarray,
    anchor_keys: np.ndarray,
    first_fanout: int,
    second_fanout: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count = len(anchors)
    capacity = count * (1 + first_fanout) * (1 + second_fanout)
    triples = np.empty((capacity, 3), np.int64)
    table = create_pair_table(capacity)
    rows, keys = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    for node in range(count):
        rows[node] = masked_rows[node]
        keys[node] = anchor_keys[node]
        in_graph = masked_rows[node] >= 0
        for part in range(3):
            triples[node, part] = anchors[node, part]
            in_graph = in_graph and graph.triples[masked_rows[node], part] == anchors[node, part]
        if in_graph:
            get_or_insert_pair(table, keys[node], rows[node], node)
    first, count = _sample_hop(graph, triples, rows, keys, table, count, first_fanout)
    second, count = _sample_hop(graph, triples, rows, keys, table, count, second_fanout)
    return triples[:count], rows[:count], first, second


@numba.njit(cache=True, nogil=True)
def _sample_hop(
    graph: Incidence,
    triples: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    count: int,
    fanout: int,
) -> tuple[np.ndarray, int]:
    """Append the neighbours of the first `count` nodes. Return their indices and the new count."""
    neighbours = np.full((count, fanout), -1, np.int64)
    for node in range(len(neighbours)):
        sampled_count = 0
        for side in range(2):
            entity = triples[node, 2 * side]
            start, degree = graph.start[entity], graph.start[entity + 1] - graph.start[entity]
            target_count = sampled_count + fanout // 2
            entity_key = mix_hash(keys[node], entity)
            for draw in range(degree):
                if sampled_count == target_count:
                    break
                entry = start + permute_index(draw, degree, entity_key)
                row = graph.row[entry]
                if row == rows[node]:
                    continue
                index = get_or_insert_pair(table, keys[node], row, count)
                if index == count:
                    # The entry is in cache, and graph.triples[row] is not.
                    column = 2 * (graph.directed_relation[entry] & 1)
                    triples[count, column] = entity
                    triples[count, 2 - column] = graph.other[entry]
                    triples[count, 1] = graph.directed_relation[entry] >> 1
                    rows[count], keys[count] = row, keys[node]
                    count += 1
                is_duplicate = False
                for earlier in range(sampled_count):
                    is_duplicate |= neighbours[node, earlier] == index
                if not is_duplicate:
                    neighbours[node, sampled_count] = index
                    sampled_count += 1
    return neighbours, count
