"""Index arithmetic on sorted arrays and on consecutive segments."""

import numpy as np


def expand_segments(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the `lengths.sum()` items, return its segment and its position in that."""
    segment_ids = np.repeat(np.arange(len(lengths)), lengths)
    return segment_ids, np.arange(len(segment_ids)) - (np.cumsum(lengths) - lengths)[segment_ids]


def find_run_starts(*keys: np.ndarray) -> np.ndarray:
    """Return the indices at which any of the `keys` arrays changes, starting with 0."""
    is_start = np.ones(len(keys[0]), bool)
    is_start[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(is_start)


def match_sorted(haystack: np.ndarray, needles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `needles` that are in the sorted `haystack`, and theirs in it."""
    indices = np.searchsorted(haystack, needles)
    matches = np.flatnonzero(indices < len(haystack))
    matches = matches[haystack[indices[matches]] == needles[matches]]
    return matches, indices[matches]


def expand_ranges(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each integer of the ranges `low:high`, return its range's index and the integer."""
    range_indices, positions = expand_segments(high - low)
    return range_indices, low[range_indices] + positions


def join_sorted(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (i, j) of all pairs with `keys[i] == sorted_keys[j]`."""
    return expand_ranges(
        np.searchsorted(sorted_keys, keys), np.searchsorted(sorted_keys, keys, "right")
    )


def concatenate_ranges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the concatenation of all the ranges low[i]:high[i]."""
    return expand_ranges(low, high)[1]


def get_run_positions(keys: np.ndarray) -> np.ndarray:
    """Return the position of each of the sorted `keys` among the equal ones."""
    starts = find_run_starts(keys)
    return np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
