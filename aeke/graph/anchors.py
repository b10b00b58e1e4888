"""Partition an epoch's triples into micro-batches, in groups that share an entity."""

import numba
import numpy as np

from aeke.graph.hashing import mix_hash, permute_index
from aeke.graph.incidence import Incidence


@numba.njit(cache=True, nogil=True)
def sample_anchor_rows(
    graph: Incidence, group_size: int, batch_index: int, batch_count: int, key: int
) -> np.ndarray:
    """Return the rows of micro-batch `batch_index`, of the `batch_count` in the epoch for `key`.

    The incidence entries are split into chunks of 2 * group_size, which are shuffled. A triple has
    two entries, and a hash selects one. So each triple is in exactly one micro-batch, and no
    permutation of all the triples is materialised.
    """
    entry_count, chunk_size = len(graph.row), 2 * group_size
    chunk_count = (entry_count + chunk_size - 1) // chunk_size
    chunks_per_batch, remainder = divmod(chunk_count, batch_count)
    first_chunk = batch_index * chunks_per_batch + min(batch_index, remainder)
    end_chunk = first_chunk + chunks_per_batch + (batch_index < remainder)
    rows = np.empty((end_chunk - first_chunk) * chunk_size, np.int64)
    count = 0
    for chunk in range(first_chunk, end_chunk):
        offset = permute_index(chunk, chunk_count, key) * chunk_size
        entity = int(np.searchsorted(graph.start, offset, side="right")) - 1
        for position in range(offset, min(offset + chunk_size, entry_count)):
            if position >= graph.start[entity + 1]:
                entity = int(np.searchsorted(graph.start, position, side="right")) - 1
            start, degree = graph.start[entity], graph.start[entity + 1] - graph.start[entity]
            # Entries are sorted by relation: unshuffled, a hub's group would have only one.
            entry = start + permute_index(position - start, degree, mix_hash(key, entity))
            if (mix_hash(key + 1, graph.row[entry]) & 1) == (graph.directed_relation[entry] & 1):
                rows[count] = graph.row[entry]
                count += 1
    return rows[:count]
