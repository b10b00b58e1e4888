"""Shortened passages for display, with the mentions of each end marked."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from aeke.evidence.text.matching import compute_stated_shares
from aeke.evidence.text.mentions import (
    MIN_STATED_SHARE,
    list_aliases,
    load_mentions,
    measure_citations,
)
from aeke.evidence.text.passages import PassageReader, find_passage_column
from aeke.graph.stored import StoredGraph

MAX_PASSAGES = 3  # for each triple
MAX_WORDS, MARGIN_WORDS = 80, 15  # that are shown: in all, and before the first mention
END_NAMES = (None, "head", "tail")
WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+(?:[.,]\w+)*")


class Segment(NamedTuple):
    text: str
    mention: str | None  # "head" or "tail"


Excerpt = list[Segment]


def list_excerpts(
    graph: StoredGraph, rows: np.ndarray, redact: Callable[[str], str] = str
) -> list[list[Excerpt]]:
    """Return the passages of each of `rows`, in descending order of stated share."""
    excerpts: dict[int, list[Excerpt]] = {row: [] for row in rows.tolist()}
    column = find_passage_column(graph.manifest)
    mentions = load_mentions(graph)
    if not (column and mentions and mentions.is_source_text):
        return [[] for _ in rows]
    for citations in PassageReader(graph, column).stream_citations(rows[rows >= 0]):
        if not len(citations.rows):
            continue
        order = np.lexsort((-measure_citations(graph, citations).sum(axis=1), citations.rows))
        ranks = np.arange(len(order)) - np.searchsorted(citations.rows, citations.rows)
        shown = order[ranks < MAX_PASSAGES]
        texts = [*map(redact, citations.texts.take(citations.indices[shown]).to_pylist())]
        shown_rows = citations.rows[shown]
        marked = _mark_texts(graph, shown_rows, texts, mentions.shares[shown_rows])
        for row, excerpt in zip(shown_rows.tolist(), marked, strict=True):
            excerpts[row].append(excerpt)
    return [excerpts[row] for row in rows.tolist()]


def _mark_texts(
    graph: StoredGraph, rows: np.ndarray, texts: list[str], shares: np.ndarray
) -> list[Excerpt]:
    words = [[*WORD.finditer(text)] for text in texts]
    lengths = [*map(len, words)]
    encoded = pa.array([w[0] for one in words for w in one], pa.large_string()).dictionary_encode()
    entities, ends = np.unique(graph.incidence.triples[rows][:, ::2].ravel(), return_inverse=True)
    # Each word is matched as a passage of its own.
    word_shares = compute_stated_shares(
        list_aliases(graph, entities),
        encoded.dictionary,
        np.repeat(ends.reshape(-1, 2), lengths, axis=0).ravel(),
        np.repeat(encoded.indices.to_numpy().astype(np.int64), 2),
    ).reshape(-1, 2)
    word_shares *= np.repeat(shares >= MIN_STATED_SHARE, lengths, axis=0)
    parts = np.split(word_shares, np.cumsum(lengths)[:-1])
    return [_build_excerpt(*one) for one in zip(texts, words, parts, strict=True)]


def _build_excerpt(text: str, words: list[re.Match[str]], shares: np.ndarray) -> Excerpt:
    """Mark, for each end, the word spans that match the largest share of its name."""
    marks = np.zeros(len(words), int)
    for side in np.flatnonzero(shares.any(axis=0)):
        runs = np.cumsum(shares[:, side] == 0)
        totals = np.bincount(runs, shares[:, side]).clip(max=1)
        marks[(shares[:, side] > 0) & np.isclose(totals[runs], totals.max())] = side + 1
    first = max(min(int(marks.argmax()) - MARGIN_WORDS, len(words) - MAX_WORDS), 0) if words else 0
    last = min(first + MAX_WORDS, len(words))
    offset = words[first].start() if first else 0
    segments = [Segment("… ", None)] if first else []
    for mark, group in groupby(range(first, last), marks.__getitem__):
        if mark:
            indices = [*group]
            start = words[indices[0]].start()
            stop = words[indices[-1]].end()
            segments += [
                Segment(text[offset:start], None),
                Segment(text[start:stop], END_NAMES[mark]),
            ]
            offset = stop
    rest = text[offset:] if last == len(words) else text[offset : words[last - 1].end()] + " …"
    return [segment for segment in [*segments, Segment(rest, None)] if segment.text]
