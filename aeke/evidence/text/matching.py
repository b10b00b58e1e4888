"""How much of an entity's name a passage states.

A word of a name has one key, its stem. A word of a passage has several: its prefixes, its singular
and, if it is in capitals, an acronym's key. The two match if they share a key.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.graph.segments import join_sorted
from aeke.graph.words import QUALIFIER, Words, match_pattern, split_camel_case, split_words

MIN_STEM, MAX_STEM = 4, 6  # characters
ACRONYM_MARK = "^"
FREQUENCY_SMOOTHING = 10  # passages
_NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve"
_MONTHS = "january february march april may june july august september october november december"
NUMBER_BY_WORD = {
    word[:length]: str(number)
    for words, length in ((_NUMBER_WORDS, None), (_MONTHS, None), (_MONTHS, 3))
    for number, word in enumerate(words.split(), 1)
}
# Applied in order to names and passages, before they are split into words.
_REWRITES = (
    (r"(\d),(\d{3})\b", r"\1\2"),  # twice, since a match consumes the digit before the next comma
    (r"(\d),(\d{3})\b", r"\1\2"),
    (r"(\d)\.0+\b", r"\1"),
    (r"\b([A-Z])\.", r"\1"),  # U.S.
)
# An extractor pads a bare year to a whole date.
_DATE_PADDING = r"(?i)^0?1 jan(uary)?,? |^jan(uary)? 0?1, |-0[01]-0[01]\b|T00:00:00Z?"


class Aliases(NamedTuple):
    owners: np.ndarray  # ascending: the index of each alias's entity
    texts: pa.Array


def expand_aliases(aliases: Aliases) -> Aliases:
    """Add each alias without its qualifier, and with a word break at each inner capital."""
    texts = pc.replace_substring_regex(aliases.texts, _DATE_PADDING, "")
    unqualified = pc.if_else(
        match_pattern(texts, r"\d,"), texts, pc.replace_substring_regex(texts, QUALIFIER, "")
    )
    variants = pa.table(
        {
            "owner": np.tile(aliases.owners, 3),
            "text": pa.concat_arrays([texts, unqualified, split_camel_case(texts)]),
        }
    )
    variants = variants.group_by(["owner", "text"], use_threads=False).aggregate([])
    variants = variants.sort_by("owner")
    return Aliases(variants["owner"].to_numpy(), variants["text"].combine_chunks())


def compute_stated_shares(
    aliases: Aliases, passages: pa.Array, entities: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Return, for each i, the largest share of an alias of `entities[i]` in `passages[indices[i]]`.

    A word that most of `passages` have in lower case, such as an article, has little weight.
    """
    words = _split_text(passages)
    owners, keys = _list_alias_keys(aliases.texts)
    alias_count = len(aliases.texts)
    distinct_keys = keys.dictionary
    key_codes = np.column_stack(
        [
            pc.index_in(column, distinct_keys).fill_null(-1).to_numpy()
            for column in _list_passage_keys(words.vocabulary)
        ]
    )[words.codes]
    occurrences, columns = np.nonzero(key_codes >= 0)
    pairs = words.owners[occurrences] * len(distinct_keys) + key_codes[occurrences, columns]
    # A capitalized word may be frequent because it names the protagonist.
    is_common = ~match_pattern(words.vocabulary, r"^\p{Lu}")[words.codes[occurrences]]
    stated, common = np.unique(pairs), np.unique(pairs[is_common])
    frequency = np.bincount(common % max(len(distinct_keys), 1), minlength=len(distinct_keys))
    key_weights = (1 - frequency / (len(passages) + FREQUENCY_SMOOTHING)) ** 2

    # Keys from `alias_count` on are acronyms, each of which is an alias of one word.
    alias_owners = aliases.owners[owners % alias_count]
    order = np.lexsort((owners, alias_owners))
    owners = owners[order]
    alias_owners = alias_owners[order]
    codes = keys.indices.to_numpy()[order]
    queries, entries = join_sorted(entities, alias_owners)
    weights = key_weights[codes[entries]]
    is_stated = np.isin(indices[queries] * len(distinct_keys) + codes[entries], stated)
    is_first = (np.diff(queries, prepend=-1) != 0) | (np.diff(owners[entries], prepend=-1) != 0)
    groups = np.cumsum(is_first) - 1
    shares = np.zeros(len(entities))
    alias_shares = np.bincount(groups, weights * is_stated) / np.bincount(groups, weights)
    np.maximum.at(shares, queries[is_first], alias_shares)
    return shares


def _split_text(texts: pa.Array) -> Words:
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return split_words(texts)


def _normalize_words(words: pa.Array) -> pa.Array:
    """Return `words` in lower case, with numbers, ordinals and months as plain digits."""
    words = pc.replace_substring_regex(pc.utf8_lower(words), r"^0*(\d+)(st|nd|rd|th)?$", r"\1")
    numbers = pa.array(NUMBER_BY_WORD.values(), words.type)
    return pc.coalesce(numbers.take(pc.index_in(words, pa.array(NUMBER_BY_WORD))), words)


def _to_singular(words: pa.Array) -> pa.Array:
    words = pc.replace_substring_regex(words, r"^(\pL{2,})ies$", r"\1y")
    return pc.replace_substring_regex(words, r"^(\pL{3,})s$", r"\1")


def _mark_acronyms(words: pa.Array) -> pa.Array:
    return pc.utf8_replace_slice(words, 0, 0, ACRONYM_MARK)


def _list_passage_keys(vocabulary: pa.Array) -> list[pa.Array]:
    words = _normalize_words(vocabulary)
    letters = pc.if_else(pc.utf8_is_alpha(words), words, None)
    prefixes = [pc.utf8_slice_codeunits(letters, 0, n) for n in range(MIN_STEM, MAX_STEM + 1)]
    return [words, _to_singular(words), _mark_acronyms(vocabulary), *prefixes]


def _list_alias_keys(aliases: pa.Array) -> tuple[np.ndarray, pa.DictionaryArray]:
    """Return the alias of each key, and the keys. An acronym's is its alias's + len(aliases)."""
    words = _split_text(aliases)
    normalized = _normalize_words(words.vocabulary)
    stems = pc.replace_substring_regex(
        _to_singular(normalized), rf"^(\pL{{{MIN_STEM},}}?)(ing|ed|[aeiouyаяоеиый]*)$", r"\1"
    )
    stems = pc.if_else(pc.utf8_is_alpha(stems), pc.utf8_slice_codeunits(stems, 0, MAX_STEM), stems)
    acronyms = pc.replace_substring_regex(aliases, r"\P{Lu}+", "")
    has_acronym = match_pattern(aliases, r"^\p{Lu}\p{Ll}.* \p{Lu}\p{Ll}")
    keys = pa.concat_arrays([stems.take(words.codes), _mark_acronyms(acronyms.filter(has_acronym))])
    owners = np.concatenate([words.owners, len(aliases) + np.flatnonzero(has_acronym)])
    return owners, keys.dictionary_encode()
