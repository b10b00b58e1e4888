"""The share of each name that the cited passages state, by triple and by entity."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.evidence.text.matching import Aliases, compute_stated_shares, expand_aliases
from aeke.evidence.text.passages import Citations, PassageReader, find_passage_column
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.stored import StoredGraph
from aeke.graph.words import get_display_names, match_pattern
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array

BATCH_BYTES = 1 << 24  # of passages, whose words are in memory together
MIN_STATED_SHARE = 0.45  # of a name's words: a surname alone states a person
# Of the triples with a passage, the share that it must state for a column to be their source text.
# An extractor's description of an edge names its ends, unlike a curator's note.
MIN_STATED_IN_TEXT, MIN_STATED_IN_DESCRIPTION = 0.2, 0.6
ALIAS_ATTRIBUTE = r"(?i)(alias(es)?|altlabel|alternatename|synonyms?|abbreviation|acronym|aka)$"


class Mentions(NamedTuple):
    shares: np.ndarray  # (rows, 2): of the head's and the tail's name, in the best passage
    passage_counts: np.ndarray  # (rows, 2): the passages cited, and those that state both ends
    # (entities, 2): the distinct passages that its triples cite, and the sum of their shares
    entity_totals: np.ndarray
    is_description: bool

    @property
    def has_passage(self) -> np.ndarray:
        return self.passage_counts[:, 0] > 0

    @property
    def is_source_text(self) -> bool:
        """False for notes or codes, for another language, and for opaque ids without labels."""
        cited_count, stated_count = np.count_nonzero(self.passage_counts, axis=0)
        min_share = MIN_STATED_IN_DESCRIPTION if self.is_description else MIN_STATED_IN_TEXT
        return stated_count > min_share * cited_count


def load_mentions(graph: StoredGraph) -> Mentions | None:
    """Return None if the graph has no column of passages."""
    if (column := find_passage_column(graph.manifest)) is None:
        return None

    def build_cache(directory: Path) -> None:
        mentions = Mentions(
            create_mapped_array(directory, "shares", (graph.size, 2), np.float32),
            create_mapped_array(directory, "passage_counts", (graph.size, 2), np.int32),
            create_mapped_array(directory, "entity_totals", (graph.entities, 2), np.float32),
            column.is_description,
        )
        for citations in PassageReader(graph, column).stream_citations():
            for batch in _split_citations(citations):
                _add_citations(mentions, graph, batch)

    directory = get_or_build_cache(graph.manifest, "prepare", "mentions", build_cache)
    shares, counts, totals = (load_array(directory, name) for name in Mentions._fields[:3])
    return Mentions(shares, counts, totals, column.is_description)


def list_aliases(graph: StoredGraph, entities: np.ndarray) -> Aliases:
    """Return the labels, ids and alias attributes of the sorted `entities`, by index in those."""
    entries = take_dictionary_entries(graph.load_table("entities"), entities)
    is_labelled = entries["label"].is_valid().to_numpy()
    unlabelled = entries.filter(is_labelled).drop_columns("label")
    unlabelled = unlabelled.append_column("label", pa.nulls(len(unlabelled), pa.string()))
    owners = [np.arange(len(entities)), np.flatnonzero(is_labelled)]
    texts = [get_display_names(entries), get_display_names(unlabelled)]
    attribute_names = graph.load_table("attribute_names")["name"].combine_chunks()
    if len(attributes := np.flatnonzero(match_pattern(attribute_names, ALIAS_ATTRIBUTE))):
        values = graph.load_table("attributes").filter(
            pc.field("attribute").isin(attributes)
            & pc.field("entity").isin(entities)
            & pc.field("value").is_valid()
        )
        owners.append(np.searchsorted(entities, values["entity"].to_numpy()))
        texts.append(values["value"].cast(pa.large_string()).combine_chunks())
    return expand_aliases(Aliases(np.concatenate(owners), pa.concat_arrays(texts)))


def measure_citations(graph: StoredGraph, citations: Citations) -> np.ndarray:
    """Return (citations, 2): the share of the head's and of the tail's name that is stated."""
    ends = graph.incidence.triples[citations.rows][:, ::2]
    entities, inverse = np.unique(ends.ravel(), return_inverse=True)
    aliases = list_aliases(graph, entities)
    indices = np.repeat(citations.indices, 2)
    return compute_stated_shares(aliases, citations.texts, inverse, indices).reshape(-1, 2)


def _split_citations(citations: Citations) -> Iterator[Citations]:
    batch_numbers = np.cumsum(pc.binary_length(citations.texts).to_numpy()) // BATCH_BYTES
    starts = np.unique(batch_numbers, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], len(batch_numbers)], strict=False):
        mask = (citations.indices >= start) & (citations.indices < stop)
        texts = citations.texts[start:stop]
        yield Citations(citations.rows[mask], citations.indices[mask] - start, texts)


def _add_citations(mentions: Mentions, graph: StoredGraph, citations: Citations) -> None:
    rows, shares = citations.rows, measure_citations(graph, citations)
    np.add.at(mentions.passage_counts[:, 0], rows, 1)
    np.add.at(mentions.passage_counts[:, 1], rows, shares.min(axis=1) >= MIN_STATED_SHARE)
    order = np.argsort(-shares.sum(axis=1), kind="stable")
    best = order[np.unique(rows[order], return_index=True)[1]]
    best = best[shares[best].sum(axis=1) > mentions.shares[rows[best]].sum(axis=1)]
    mentions.shares[rows[best]] = shares[best]
    ends = graph.incidence.triples[rows][:, ::2].astype(np.int64)
    keys = ends * len(citations.texts) + citations.indices[:, None]
    distinct = np.unique(keys.ravel(), return_index=True)[1]
    np.add.at(mentions.entity_totals[:, 0], ends.ravel()[distinct], 1)
    np.add.at(mentions.entity_totals[:, 1], ends.ravel()[distinct], shares.ravel()[distinct])
