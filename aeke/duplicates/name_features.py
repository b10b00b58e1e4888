"""Features that compare two similar names."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA, LCSseq
from rapidfuzz.process import cpdist

from aeke.duplicates.blocking import Variant
from aeke.duplicates.names import PADDING, NameIndex, join_word_rows
from aeke.graph.words import match_pattern

# A word that distinguishes the members of a series: Henry V, Apollo 11.
ORDINAL = r"^(x{0,3}(ix|iv|v?i{0,3})|.*\d.*|jr|sr)$"
MIN_TYPO_WORD_LENGTH = 3


def compare_names(
    names: NameIndex, pairs: np.ndarray, variants: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return a mask of the `pairs` that are really of their variant, and their features."""
    first, second = names.words[pairs[:, 0]], names.words[pairs[:, 1]]
    is_equal = first[:, :, None] == second[:, None, :]
    rests = first * ~is_equal.any(axis=2), second * ~is_equal.any(axis=1)  # the unshared words
    lengths = np.array([names.word_lengths[rest].sum(axis=1) for rest in rests])
    # By side, the count of its rarest unshared word: a misspelt word is in no other name.
    counts = np.where(names.word_counts > 0, names.word_counts, max(len(names.ids), 1))
    rest_counts = np.array([counts[rest].min(axis=1) for rest in rests])
    is_ordinal = match_pattern(names.vocabulary, ORDINAL) & (names.word_lengths > 0)
    has_ordinal = np.array([is_ordinal[rest].any(axis=1) for rest in rests])
    texts = [join_word_rows(names, rest) for rest in rests]

    is_typo, is_abbreviation = variants == Variant.TYPO, variants == Variant.ABBREVIATION
    is_extra = variants == Variant.EXTRA_WORD
    is_valid = ~(is_extra & has_ordinal[1])
    letters = [names.letters.take(indices) for indices in pairs[is_typo].T]
    is_valid[is_typo] = _compute_scores(letters, OSA.distance) == 1
    is_valid &= ~(is_typo & (lengths.max(axis=0) < MIN_TYPO_WORD_LENGTH))
    common = _compute_scores([text.filter(is_abbreviation) for text in texts], LCSseq.similarity)
    is_valid[is_abbreviation] = (common == lengths[0, is_abbreviation]) & (common > 0)
    is_valid &= ~((is_typo | is_abbreviation) & has_ordinal.all(axis=0))

    rarity = np.log(counts[PADDING] / counts)
    information = rarity[first - rests[0]].sum(axis=1)
    initials = [pc.utf8_slice_codeunits(text, 0, 1) for text in texts]
    same_initial = pc.equal(*initials).to_numpy(zero_copy_only=False)
    last_position = np.count_nonzero(second, axis=1) - 1
    has_dot = match_pattern(names.texts.take(pairs[:, 0]), r"\.")
    return is_valid, {
        "shared_rarity": np.log1p(information.clip(0)),
        "typo_common_word": is_typo * np.log(rest_counts.min(axis=0)),
        "typo_word_length": is_typo * np.log(lengths.max(axis=0).clip(1, 12)),
        "typo_initial": is_typo & ~same_initial,
        "abbreviation_dot": is_abbreviation & has_dot,
        "extra_word_count": is_extra * np.log(rest_counts[1] / len(names.ids)),
        "extra_word_last": is_extra & (rests[1].argmax(axis=1) == last_position),
    }


def _compute_scores(texts: list[pa.Array], scorer: Callable[..., int]) -> np.ndarray:
    return cpdist(texts[0].to_pylist(), texts[1].to_pylist(), scorer=scorer)
