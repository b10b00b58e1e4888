"""Candidate pairs: the names that share a key. No step compares all pairs.

Each kind of variant has keys of its own.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.duplicates.names import MAX_WORDS, NameIndex
from aeke.graph.segments import expand_segments
from aeke.graph.words import match_pattern

MAX_BLOCK_SIZE = 16  # a key that more names share identifies none of them
MIN_TYPO_LENGTH, MAX_TYPO_LENGTH = 4, 80  # characters
MAX_ABBREVIATION_LENGTH = 5


class Variant(IntEnum):
    """In order of precedence, for a pair that is of several kinds."""

    SAME_LABEL = 0
    SPELLING = 1
    WORD_ORDER = 2
    TYPO = 3
    ABBREVIATION = 4
    QUALIFIER = 5
    ACRONYM = 6
    EXTRA_WORD = 7


KeyedNames = tuple[np.ndarray, np.ndarray]  # keys, and the index of the name of each


def find_candidates(names: NameIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return (pairs, 2) indices into `names`, the shorter first, and each pair's `Variant`."""
    blocks = [(variant, pairs) for variant, find in _FINDERS.items() for pairs in find(names)]
    pairs = np.concatenate([pairs for _, pairs in blocks])
    variants = np.concatenate([np.full(len(pairs), variant) for variant, pairs in blocks])
    keys = pairs.min(axis=1) * len(names.ids) + pairs.max(axis=1)
    distinct = np.unique(keys, return_index=True)[1]
    pairs = pairs[distinct]
    lengths = pc.utf8_length(names.letters).to_numpy()
    is_reversed = lengths[pairs[:, 0]] > lengths[pairs[:, 1]]
    return np.where(is_reversed[:, None], pairs[:, ::-1], pairs), variants[distinct]


def _join_keys(probes: KeyedNames, targets: KeyedNames | None = None) -> np.ndarray:
    """Return the pairs of a probe and a target with one key; without targets, of two probes."""
    keys, indices = targets or probes
    order = np.argsort(keys)
    keys, indices = keys[order], indices[order]
    probe_keys, probe_indices = probes if targets else (keys, indices)
    starts = np.searchsorted(keys, probe_keys)
    sizes = np.searchsorted(keys, probe_keys, "right") - starts
    owners, offsets = expand_segments(sizes * ((sizes <= MAX_BLOCK_SIZE) & (sizes > (not targets))))
    first, second = probe_indices[owners], indices[starts[owners] + offsets]
    return np.column_stack([first, second])[first != second if targets else first < second]


def _draw_hashes(count: int, seed: int) -> np.ndarray:
    """Return random integers, whose wrapping sums and products serve as hashes."""
    return np.random.default_rng(seed).integers(1, 2**63, count) | 1


def _encode_texts(texts: pa.Array) -> np.ndarray:
    return texts.dictionary_encode().indices.to_numpy().astype(np.int64)


def _hash_words(names: NameIndex) -> np.ndarray:
    """Return (names, MAX_WORDS) hashes, with 0 for padding and for a truncated name."""
    hashes = np.append(0, _draw_hashes(len(names.vocabulary) - 1, 0))[names.words]
    return hashes * (names.sizes < MAX_WORDS)[:, None]


def _pair_same_labels(names: NameIndex) -> Iterator[np.ndarray]:
    """Pair the distinct ids that have one label, which may be homonyms."""
    yield from (pairs[names.is_label[pairs].all(axis=1)] for pairs in _pair_spellings(names))


def _pair_spellings(names: NameIndex) -> Iterator[np.ndarray]:
    keys = _encode_texts(names.letters) * len(names.ids) + names.numbers
    yield _join_keys((keys, np.arange(len(keys))))


def _pair_word_orders(names: NameIndex) -> Iterator[np.ndarray]:
    keys = _hash_words(names).sum(axis=1)
    pairs = _join_keys((keys[keys != 0], np.flatnonzero(keys)))
    yield pairs[names.numbers[pairs[:, 0]] == names.numbers[pairs[:, 1]]]


def _pair_typos(names: NameIndex) -> Iterator[np.ndarray]:
    """Pair names at edit distance 1: they are equal after at most one deletion from each."""
    lengths = pc.utf8_length(names.letters).to_numpy()
    multipliers = _draw_hashes(MAX_TYPO_LENGTH, 1)
    # A word with a digit is a number or a code, in which no edit is a typo.
    code_hashes = _draw_hashes(len(names.vocabulary), 2) * match_pattern(names.vocabulary, r"\d")
    salts = code_hashes[names.words].sum(axis=1) + names.numbers
    shorter: KeyedNames = np.empty(0, np.int64), np.empty(0, np.int64)
    for length in range(MIN_TYPO_LENGTH, MAX_TYPO_LENGTH + 1):
        indices = np.flatnonzero(lengths == length)
        texts = names.letters.take(indices).to_numpy(zero_copy_only=False).astype(f"U{length}")
        characters = texts.view(np.uint32).reshape(-1, length)
        unshifted = characters * multipliers[:length]
        shifted = characters * np.roll(multipliers[:length], 1)
        before = unshifted.cumsum(axis=1) - unshifted
        after = shifted.sum(axis=1, keepdims=True) - shifted.cumsum(axis=1)
        keys = (before + after + salts[indices, None]).ravel()
        yield _join_keys(
            (np.append(keys, shorter[0]), np.append(indices.repeat(length), shorter[1]))
        )
        shorter = unshifted.sum(axis=1) + salts[indices], indices


def _hash_initials(names: NameIndex) -> np.ndarray:
    initials = _encode_texts(pc.utf8_slice_codeunits(names.vocabulary, 0, 1))
    return (_draw_hashes(len(initials), 3)[initials] * (names.word_lengths > 0))[names.words]


def _pair_abbreviations(names: NameIndex) -> Iterator[np.ndarray]:
    """Pair names that differ by reducing one word, or all but the last, to an initial."""
    hashes, initials = _hash_words(names), _hash_initials(names)
    lengths, sizes = names.word_lengths[names.words], names.sizes
    owners, positions = np.nonzero(hashes * (sizes > 1)[:, None])
    keys = hashes.sum(axis=1)[owners] - hashes[owners, positions] + initials[owners, positions]
    is_short = lengths[owners, positions] <= MAX_ABBREVIATION_LENGTH
    is_long = lengths[owners, positions] > 2
    yield _join_keys((keys[is_short], owners[is_short]), (keys[is_long], owners[is_long]))
    owners = np.flatnonzero((sizes > 2) & (sizes < MAX_WORDS))
    last = owners, sizes[owners] - 1
    keys = initials.sum(axis=1)[owners] - initials[last] + hashes[last]
    is_short = lengths.sum(axis=1)[owners] - lengths[last] == last[1]
    yield _join_keys((keys[is_short], owners[is_short]), (keys, owners))


def _pair_by_text(probes: pa.Array, targets: pa.Array) -> np.ndarray:
    """Pair names with equal texts. The arrays have one entry per name; null excludes it."""
    codes = pa.concat_arrays([probes, targets]).dictionary_encode().indices.fill_null(-1).to_numpy()
    first, second = ((half[half >= 0], np.flatnonzero(half >= 0)) for half in np.split(codes, 2))
    return _join_keys(first, second)


def _pair_qualifiers(names: NameIndex) -> Iterator[np.ndarray]:
    is_plain = pc.equal(names.letters, names.unqualified)
    yield _pair_by_text(
        pc.if_else(is_plain, names.letters, None), pc.if_else(is_plain, None, names.unqualified)
    )


def _pair_acronyms(names: NameIndex) -> Iterator[np.ndarray]:
    probes = pc.if_else(match_pattern(names.texts, r"^(\p{Lu}\.? ?){2,8}$"), names.letters, None)
    if probes.null_count < len(probes):
        # With the initial of every word, and without those of the words in lower case.
        for pattern in (r"(\pL)[\pL']*|\PL+", r"(\p{Lu})[\pL']*|[^\p{Lu}]+"):
            initials = pc.utf8_lower(pc.replace_substring_regex(names.texts, pattern, r"\1"))
            yield _pair_by_text(probes, initials)


def _pair_extra_words(names: NameIndex) -> Iterator[np.ndarray]:
    hashes = _hash_words(names)
    keys = hashes.sum(axis=1)
    owners, positions = np.nonzero(hashes)
    probes = keys[keys != 0], np.flatnonzero(keys)
    yield _join_keys(probes, (keys[owners] - hashes[owners, positions], owners))


_FINDERS: dict[Variant, Callable[[NameIndex], Iterator[np.ndarray]]] = {
    Variant.SAME_LABEL: _pair_same_labels,
    Variant.SPELLING: _pair_spellings,
    Variant.WORD_ORDER: _pair_word_orders,
    Variant.TYPO: _pair_typos,
    Variant.ABBREVIATION: _pair_abbreviations,
    Variant.QUALIFIER: _pair_qualifiers,
    Variant.ACRONYM: _pair_acronyms,
    Variant.EXTRA_WORD: _pair_extra_words,
}
