"""A hash table that indexes distinct pairs of integers in order of first appearance."""

import numba
import numpy as np

from aeke.graph.hashing import mix_hash


@numba.njit(cache=True, nogil=True)
def create_pair_table(capacity: int) -> np.ndarray:
    """Return an open-addressed table for `capacity` pairs. A bucket is (a, b, index or -1)."""
    size = 2
    while size < 3 * capacity // 2 + 1:
        size *= 2
    return np.full((size, 3), -1, np.int64)


@numba.njit(cache=True, nogil=True)
def get_or_insert_pair(table: np.ndarray, a: int, b: int, new_index: int) -> int:
    """Return the index of the pair (a, b), which is set to `new_index` if the pair is absent."""
    bucket = mix_hash(a, b) & (len(table) - 1)
    while table[bucket, 2] >= 0 and (table[bucket, 0] != a or table[bucket, 1] != b):
        bucket = (bucket + 1) & (len(table) - 1)
    if table[bucket, 2] < 0:
        table[bucket, 0], table[bucket, 1], table[bucket, 2] = a, b, new_index
    return table[bucket, 2]


@numba.njit(cache=True, nogil=True)
def find_unique_pairs(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first position of each distinct (a[i], b[i]), and the inverse indices."""
    table, count = create_pair_table(len(a)), 0
    first, inverse = np.empty(len(a), np.int64), np.empty(len(a), np.int64)
    for i in range(len(a)):
        inverse[i] = get_or_insert_pair(table, a[i], b[i], count)
        if inverse[i] == count:
            first[count] = i
            count += 1
    return first[:count], inverse


def find_unique_ids(*arrays: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the distinct ids of all `arrays`, and each array as indices into those."""
    ids = np.concatenate(arrays, dtype=np.int64)
    first, inverse = find_unique_pairs(ids, ids)
    return ids[first], np.split(inverse, np.cumsum([len(array) for array in arrays[:-1]]))
