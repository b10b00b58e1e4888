"""The names of entities and relations, and other text, as arrays of words."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# These scripts put no space between words, so each character counts as one.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
QUALIFIER = r"\s*\([^()]*\)$|,\s.*"  # as in "Paris, Texas" and "Heat (film)"


class Words(NamedTuple):
    owners: np.ndarray  # for each occurrence of a word, the index of its text; ascending
    codes: np.ndarray  # for each occurrence, its index in `vocabulary`
    vocabulary: pa.Array


def get_display_names(dictionary: pa.Table) -> pa.Array:
    """Return each entry's label, or else its id without an IRI's namespace and underscores."""
    local_names = pc.replace_substring_regex(dictionary["name"], r"^<?[a-z]+://.*[/#]", "")
    names = pc.coalesce(dictionary["label"], pc.replace_substring(local_names, "_", " "))
    return pc.utf8_trim_whitespace(names).cast(pa.large_string()).combine_chunks()


def strip_accents(texts: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    return pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"[\x{300}-\x{36f}]", "")


def split_camel_case(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"(\p{Ll})(\p{Lu})", r"\1 \2")


def split_words(texts: pa.Array, separator: str = r"[^\pL\pM\pN]+") -> Words:
    """Split `texts` at the pattern `separator`. Letter case is kept, and accents are not."""
    # The patterns run once for each distinct token, since they cost far more than this split.
    lists = pc.utf8_split_whitespace(texts.fill_null(""))
    tokens = lists.flatten().dictionary_encode()
    spaced = pc.replace_substring_regex(strip_accents(tokens.dictionary), separator, " ")
    spaced = pc.replace_substring_regex(spaced, f"([{UNSPACED_SCRIPTS}])", r" \1 ")
    parts = pc.utf8_split_whitespace(spaced).take(tokens.indices)
    owners = pc.list_parent_indices(lists).take(pc.list_parent_indices(parts))
    is_word = pc.not_equal(parts.flatten(), "")
    words = parts.flatten().filter(is_word).dictionary_encode()
    codes = words.indices.to_numpy().astype(np.int64)
    return Words(owners.filter(is_word).to_numpy(), codes, words.dictionary)


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
