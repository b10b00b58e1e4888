"""Label the blank nodes that have no label in their file, by their statements."""

import tempfile
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.lines import Block
from aeke.store.blank_node_hashing import (
    CONTENT_LABEL,
    CONTENT_LABEL_PREFIX,
    Occurrences,
    compute_fingerprints,
    hash_texts,
)

PARSER_LABEL = "^_:[0-9a-f]{20,32}$"  # pyoxigraph labels such nodes at random


def label_anonymous_nodes(batches: Iterator[bytes], salt: str) -> Iterator[pa.Array]:
    """Yield the lines of each batch of N-Quads, with content labels in place of the parser's.

    A label can depend on the file's last statement, so the batches from the first blank node on
    are spooled to a temporary file. Different values of `salt` give different labels.
    """
    for text in batches:
        if b"_:" in text:
            yield from _relabel_batches(chain([text], batches), salt)
            return
        yield Block.from_text(1, text).lines


def _relabel_batches(batches: Iterator[bytes], salt: str) -> Iterator[pa.Array]:
    with tempfile.TemporaryFile() as spool:
        sizes, occurrences, existing_labels = [], [], []
        for text in batches:
            sizes.append(spool.write(text))
            tokens = _Tokens(Block.from_text(1, text).lines)
            occurrences.append(tokens.get_occurrences())
            existing_labels.append(tokens.content_labels)
        labels = _choose_labels(occurrences, pa.chunked_array(existing_labels), salt)
        spool.seek(0)
        start = 0
        for size, batch in zip(sizes, occurrences, strict=True):
            lines = Block.from_text(1, spool.read(size)).lines
            if labels is not None and len(batch.labels):
                batch_labels = labels.slice(start, len(batch.labels)).cast(pa.string())
                lines = _Tokens(lines).replace_blank_nodes(batch_labels)
            start += len(batch.labels)
            yield lines


def _choose_labels(
    batches: list[Occurrences], existing_labels: pa.ChunkedArray, salt: str
) -> pa.DictionaryArray | None:
    """Return the label for each occurrence, or None if the file has labelled every node."""
    old_labels = pa.chunked_array([batch.labels for batch in batches])
    if not pc.any(pc.match_substring_regex(old_labels, PARSER_LABEL)).as_py():
        return None
    nodes = compute_fingerprints(batches, PARSER_LABEL, salt).combine_chunks()
    labels = pc.binary_join_element_wise(CONTENT_LABEL_PREFIX, nodes["fingerprint"], "")
    is_anonymous = pc.match_substring_regex(nodes["label"], PARSER_LABEL)
    labels = pc.if_else(is_anonymous, labels, nodes["label"]).combine_chunks()
    indices = pc.index_in(old_labels, nodes["label"]).combine_chunks()
    return pa.DictionaryArray.from_arrays(indices, _avoid_labels(labels, existing_labels))


def _avoid_labels(labels: pa.Array, existing_labels: pa.ChunkedArray) -> pa.Array:
    """Add a suffix to each of `labels` that a clean copy already uses for another node."""
    taken_labels = existing_labels.unique()
    while (is_taken := pc.is_in(labels, taken_labels)).true_count:
        labels = pc.if_else(is_taken, pc.binary_join_element_wise(labels, "-0", ""), labels)
    return labels


class _Tokens:
    """The N-Quads lines that may have a blank node, split at each space.

    A content label is a node's fixed name, like an IRI, and does not count as a blank node here.
    """

    def __init__(self, lines: pa.Array) -> None:
        self._lines = lines
        self._is_split = pc.match_substring(lines, "_:")
        self._lists = pc.split_pattern(lines.filter(self._is_split), " ")
        tokens = self._lists.values
        self._line_indices = pc.list_parent_indices(self._lists).to_numpy()
        # A line has one literal at most, which runs from its first quote to its last.
        has_quote = pc.match_substring(tokens, '"').to_numpy(zero_copy_only=False)
        quote_counts = np.append(0, np.cumsum(has_quote))
        offsets = self._lists.offsets.to_numpy()
        before, after = (quote_counts[ends][self._line_indices] for ends in (offsets, offsets[1:]))
        in_literal = (quote_counts[:-1] > before) & (quote_counts[:-1] < after)
        is_blank = pc.starts_with(tokens, "_:").to_numpy(zero_copy_only=False) & ~in_literal
        labels = tokens.filter(is_blank)
        is_content_label = pc.match_substring_regex(labels, CONTENT_LABEL)
        self.content_labels = labels.filter(is_content_label).unique()
        is_blank[is_blank] = ~is_content_label.to_numpy(zero_copy_only=False)
        self._is_blank = is_blank

    def get_occurrences(self) -> Occurrences:
        labels = self._lists.values.filter(self._is_blank)
        masked = self._join_lines(pa.repeat("_:", len(labels)))
        return Occurrences(hash_texts(masked), self._line_indices[self._is_blank], labels)

    def replace_blank_nodes(self, labels: pa.Array) -> pa.Array:
        """Return all the lines, with one of `labels` for each occurrence of a blank node."""
        return pc.replace_with_mask(self._lines, self._is_split, self._join_lines(labels))

    def _join_lines(self, labels: pa.Array) -> pa.Array:
        tokens = pc.replace_with_mask(self._lists.values, self._is_blank, labels)
        return pc.binary_join(pa.ListArray.from_arrays(self._lists.offsets, tokens), " ")
