"""64-bit keys of tuples of ids, and their lookup."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_KEY = -1


def hash_ids(*id_arrays: np.ndarray | int) -> np.ndarray:
    """Return an elementwise hash of the broadcast `id_arrays`, or NO_KEY where any is negative."""
    keys, is_missing = np.zeros(1, np.uint64), np.zeros(1, bool)
    for ids in map(np.asarray, id_arrays):
        keys = (keys ^ (keys >> np.uint64(29))) + ids.astype(np.uint64) + np.uint64(1)
        keys = keys * np.uint64(0x9E3779B97F4A7C15)
        is_missing = is_missing | (ids < 0)
    return np.where(is_missing, NO_KEY, (keys >> np.uint64(1)).astype(np.int64))


def find_key_indices(keys: np.ndarray, known_keys: np.ndarray) -> np.ndarray:
    """Return the index in `known_keys` of each of `keys`, or `len(known_keys)` if it is absent."""
    indices = pc.index_in(pa.array(keys.ravel()), pa.array(known_keys, pa.int64()))
    return indices.fill_null(len(known_keys)).to_numpy().reshape(keys.shape)
