"""Normalized and tokenized names for the duplicate search."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.graph.words import QUALIFIER, get_display_names, match_pattern, split_words

MAX_WORDS = 10  # of a name: the later ones count only in `letters`
SEPARATOR = r"[^\pL\pM\pN+#]+"  # C, C++ and C# differ
# Opaque ids: Freebase's, blank nodes and hashes.
OPAQUE_ID = r"^/[a-z]/\w+$|^_:|^[0-9a-fA-F-]{16,}$"
PADDING = 0  # the code of the empty word


class NameIndex(NamedTuple):
    """Each array's first axis is the name, and its second, if any, the word."""

    ids: np.ndarray  # in the dictionary
    texts: pa.Array  # as displayed
    is_label: np.ndarray  # whether the text is a label, and not the id
    letters: pa.Array  # lower-case letters and digits only
    unqualified: pa.Array  # the same, without a qualifier
    numbers: np.ndarray  # a code for its sequence of numbers
    words: np.ndarray  # (names, MAX_WORDS) codes
    vocabulary: pa.Array
    word_counts: np.ndarray  # the names that have the word
    word_lengths: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.count_nonzero(self.words, axis=1)


def build_name_index(dictionary: pa.Table) -> NameIndex:
    texts = get_display_names(dictionary)
    is_opaque = pc.and_(
        dictionary["label"].is_null(), pc.match_substring_regex(dictionary["name"], OPAQUE_ID)
    )
    is_named = pc.and_not(dictionary["present"], is_opaque).to_numpy()
    ids = np.flatnonzero(is_named & match_pattern(texts, r"\pL"))
    texts = texts.take(ids)
    lowered = pc.replace_substring(pc.utf8_lower(texts), "&", " and ")
    lowered = pc.replace_substring_regex(lowered, r"['’]", "")
    owners, codes, vocabulary = split_words(lowered, SEPARATOR)
    vocabulary = pa.concat_arrays([pa.array([""], vocabulary.type), vocabulary])
    offsets = np.searchsorted(owners, np.arange(len(ids) + 1))
    positions = np.arange(len(owners)) - offsets[owners]
    words = np.zeros((len(ids), MAX_WORDS), "i4")
    is_kept = positions < MAX_WORDS
    words[owners[is_kept], positions[is_kept]] = codes[is_kept] + 1
    letters = _join_words(owners, codes + 1, vocabulary, len(ids))
    has_qualifier = match_pattern(lowered, QUALIFIER)
    stems = pc.replace_substring_regex(lowered.filter(has_qualifier), QUALIFIER, "")
    unqualified = _join_words(*split_words(stems, SEPARATOR), len(stems))
    # The sign and the separators are kept: -1, 1, 1.5 and 15 differ.
    numbers = pc.replace_substring_regex(lowered, r"^(-)(\d)|\D+", r" \1\2")
    return NameIndex(
        ids,
        texts,
        dictionary["label"].is_valid().to_numpy()[ids],
        letters,
        pc.replace_with_mask(letters, pa.array(has_qualifier), unqualified),
        pc.utf8_trim_whitespace(numbers).dictionary_encode().indices.to_numpy(),
        words,
        vocabulary,
        np.bincount(codes + 1, minlength=len(vocabulary)),
        pc.utf8_length(vocabulary).to_numpy(),
    )


def join_word_rows(names: NameIndex, words: np.ndarray) -> pa.Array:
    """Concatenate each row of the padded codes `words`."""
    owners, positions = np.nonzero(words)
    return _join_words(owners, words[owners, positions], names.vocabulary, len(words))


def _join_words(
    owners: np.ndarray, codes: np.ndarray, vocabulary: pa.Array, count: int
) -> pa.Array:
    offsets = np.searchsorted(owners, np.arange(count + 1))
    lists = pa.LargeListArray.from_arrays(offsets, vocabulary.take(codes))
    return pc.binary_join(lists, pa.scalar("", vocabulary.type))
