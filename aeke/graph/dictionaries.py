"""Convert between names and ids, with memory use independent of the dictionary's size."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.graph.stored import StoredGraph
from aeke.store.schemas import TRIPLE_COLUMNS


def take_dictionary_entries(dictionary: pa.Table, ids: np.ndarray) -> pa.Table:
    """Return `dictionary.take(ids)` without concatenating the chunks of a memory-mapped table."""
    unique_ids, inverse = np.unique(ids, return_inverse=True)
    batches, offset = [], 0
    for batch in dictionary.to_batches():
        low, high = np.searchsorted(unique_ids, [offset, offset + len(batch)])
        if high > low:
            batches.append(batch.take(unique_ids[low:high] - offset))
        offset += len(batch)
    return pa.Table.from_batches(batches, dictionary.schema).take(inverse)


def encode_triples(graph: StoredGraph, triples: pa.Table, departed: bool = False) -> np.ndarray:
    """Return the ids (triples, 3) of the names in `triples`, with -1 for an unknown name.

    A name that only earlier versions have is unknown, unless `departed` is true.
    """
    ids = np.full((len(triples), 3), -1)
    for dictionary, positions in (("entities", [0, 2]), ("relations", [1])):
        columns = [triples[TRIPLE_COLUMNS[position]].cast(pa.string()) for position in positions]
        names = pa.chunked_array([c for column in columns for c in column.chunks], pa.string())
        # Hash only the queried names: the dictionary may be far larger.
        entries = graph.load_table(dictionary)
        is_match = pc.and_(
            pc.is_in(entries["name"], pc.unique(names)), pc.or_(entries["present"], departed)
        )
        entries = entries.filter(is_match)
        name_ids = entries["id"].take(pc.index_in(names, entries["name"].combine_chunks()))
        ids[:, positions] = name_ids.fill_null(-1).to_numpy().reshape(len(positions), -1).T
    return ids
