"""Counter-based randomness: a result depends only on its inputs, never on order or on rank."""

import numba
import numpy as np


@numba.njit(cache=True, inline="always")
def mix_hash(a: int, b: int) -> int:
    """Hash two integers to a non-negative 63-bit integer, with SplitMix64's finaliser."""
    x = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b) + np.uint64(1)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True)
def permute_index(index: int, size: int, key: int) -> int:
    """Return element `index` of the permutation of range(size) for `key`, in constant memory.

    A Feistel network permutes the next power of four, and is repeated until it is below `size`.
    """
    bits = 1
    while (1 << (2 * bits)) < size:
        bits += 1
    mask = (1 << bits) - 1
    while True:
        left, right = index >> bits, index & mask
        for round_index in range(4):
            left, right = right, left ^ (mix_hash(key, 4 * right + round_index) & mask)
        index = (left << bits) | right
        if index < size:
            return (index + key % size) % size
