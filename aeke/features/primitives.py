"""Hashing, searching and sampling for compiled kernels."""

import numpy as np

from aeke.graph.hashing import mix_hash
from aeke.graph.kernel import kernel


@kernel
def hash_key(a: int, b: int, c: int) -> int:
    """Return a key that is never 0, which marks a free bucket in a hash table."""
    return mix_hash(a * 0x1B03738712FAD5C9 + b, c) | 1


@kernel
def get_strided_index(index: int, count: int, size: int, key: int) -> int:
    """Return the index-th of `count` evenly spaced values in range(size), offset by `key`."""
    if count >= size:
        return index
    return (index * size + (((key >> 20) & 0xFFFF) * size >> 16)) // count


@kernel
def count_bits(word: int) -> int:
    """LLVM compiles this loop to one popcount instruction."""
    count = 0
    while word:
        word &= word - 1
        count += 1
    return count


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Match a memory-mapped array's type, so that each kernel is compiled only once."""
    array = np.ascontiguousarray(array).view()
    array.flags.writeable = False
    return array
