"""Answer queries with a version's embedding, and evaluate it on held-out links."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import InputError, require
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Source
from aeke.formats.reading import read_triples
from aeke.formats.verdicts import read_true_links
from aeke.formats.writing import write_table
from aeke.graph.dictionaries import encode_triples, take_dictionary_entries
from aeke.graph.incidence import find_rows
from aeke.graph.stored import StoredGraph
from aeke.metrics.ranks import compute_rank_metrics
from aeke.models.answers import NUMPY_SCORERS, ScorerFactory, find_top_answers
from aeke.store import verdicts
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import DICTIONARIES, ID, TEXT, TRIPLE_COLUMNS
from aeke.training.stored_vectors import (
    get_link_metadata,
    load_entity_embeddings,
    load_relation_embeddings,
)
from aeke.workflows.curation.rejected import encode_known_triples, get_rejected_triples
from aeke.workflows.destinations import check_output_path
from aeke.workflows.name_lookup import describe_nearest_names

BLANK = "?"
MAX_TOP = 100_000  # answers to one query; a block of queries holds them all at once
MAX_SUGGESTIONS = 20  # for unknown names; each costs a scan of the dictionary


@dataclass(frozen=True)
class Predictions:
    batches: pa.RecordBatchReader
    queries: int
    unanswered: dict[int, str]  # error messages, by query index

    def write(self, to: str | os.PathLike[str]) -> int:
        return write_table(self.batches, Location.of(to))


def predict_links(
    manifest: Manifest,
    source: Source | None,
    parts: tuple[str | None, str | None, str | None],
    top: int,
    to: str | os.PathLike[str] | None,
    columns: str | None,
) -> Predictions:
    """Answer the queries in `source`, or the single query `parts`. `to` is checked, not written.

    Invalid queries are reported and skipped. It is an error if all are invalid.
    """
    require(1 <= top <= MAX_TOP, f"top must be from 1 to {MAX_TOP:,}, got {top}.")
    require(
        (source is None) != (parts == (None,) * 3),
        "Give either --queries, or --relation with --head or --tail.",
    )
    if to is not None:
        check_output_path(manifest.root, Location.of(to), [] if source is None else [source])
    if source is None:
        queries = pa.table(
            [[BLANK if part is None else str(part)] for part in parts], TRIPLE_COLUMNS
        )
    else:
        queries = read_triples(source, ReadConfig(columns), BLANK)
    require(len(queries) > 0, "There are no queries.")
    graph = StoredGraph(manifest)
    ids = encode_triples(graph, queries)
    is_blank = np.column_stack(
        [pc.equal(queries[part], BLANK).to_numpy() for part in TRIPLE_COLUMNS]
    )
    is_well_formed = (is_blank[:, 0] != is_blank[:, 2]) & ~is_blank[:, 1]
    is_valid = is_well_formed & ((ids >= 0) | is_blank).all(axis=1)
    invalid_rows = np.flatnonzero(~is_valid)
    messages = _describe_errors(
        graph,
        queries.take(invalid_rows),
        is_well_formed[invalid_rows],
        ((ids < 0) & ~is_blank)[invalid_rows],
    )
    unanswered = dict(zip(invalid_rows.tolist(), messages, strict=True))
    if source is None and unanswered:
        raise InputError(unanswered[0])
    for query, message in unanswered.items():
        progress.log_message(f"Query {query}, on line {queries['line'][query]}: {message}")
    require(is_valid.any(), "None of the queries can be answered.")
    _log_paper_embedding(manifest)
    valid_rows = np.flatnonzero(is_valid)
    batches = _stream_answers(graph, valid_rows, ids[valid_rows], is_blank[valid_rows, 0], top)
    return Predictions(batches, len(queries), unanswered)


def evaluate_links(manifest: Manifest, links: Source, known: list[Source]) -> dict[str, Any]:
    """Return filtered rank metrics. A link with a name that the graph lacks is a miss."""
    from aeke.training.links.job import load_embedding

    graph, keys = StoredGraph(manifest), list(TRIPLE_COLUMNS)
    ids = encode_triples(graph, read_true_links(links).group_by(keys).aggregate([]))
    rankable = ids[(ids >= 0).all(axis=1)]
    require(len(rankable) > 0, f"The graph knows the names of none of the {len(ids):,} links.")
    known_ids = np.concatenate(
        [ids[:0], *(encode_triples(graph, read_true_links(file)) for file in known)]
    )
    if in_graph_count := int((find_rows(graph.incidence, rankable) >= 0).sum()):
        progress.log_message(
            f"Links that are in the graph, and so are easy to find: {in_graph_count:,}."
        )
    _log_paper_embedding(manifest)
    ranks = np.full((2, len(ids)), np.inf)
    embedding = load_embedding(manifest)
    ranks[:, : len(rankable)] = embedding.compute_ranks(
        rankable, known_ids[(known_ids >= 0).all(axis=1)]
    )
    model = metadata.model if (metadata := get_link_metadata(manifest)) else "aeke"
    counts = {"links": len(ids), "unknown": len(ids) - len(rankable), "in_graph": in_graph_count}
    sides = {
        "tail_mrr": compute_rank_metrics(ranks[0])["mrr"],
        "head_mrr": compute_rank_metrics(ranks[1])["mrr"],
    }
    return {"model": model} | counts | compute_rank_metrics(ranks) | sides


def _log_paper_embedding(manifest: Manifest) -> None:
    if get_link_metadata(manifest) is None:
        progress.log_message(
            "This is AEKE's embedding, which was trained to find errors. "
            f"`aeke train {manifest.root} --model complex` predicts links far better."
        )


def _load_scorer_factory(manifest: Manifest) -> ScorerFactory:
    metadata = get_link_metadata(manifest)
    if (name := metadata.model if metadata else "transe") not in NUMPY_SCORERS:
        from aeke.training.links.job import load_embedding

        return load_embedding(manifest).create_scorer
    entities = load_entity_embeddings(manifest)
    relations = load_relation_embeddings(manifest)
    directed = relations if metadata else np.hstack([relations, -relations])
    return partial(NUMPY_SCORERS[name], entities, directed.reshape(-1, entities.shape[1]))


def _stream_answers(
    graph: StoredGraph, query_indices: np.ndarray, ids: np.ndarray, asks_head: np.ndarray, top: int
) -> pa.RecordBatchReader:
    """Answer the queries `ids`, of shape (n, 3). `query_indices` gives the `query` column."""
    factory = _load_scorer_factory(graph.manifest)
    tables = dict(zip(TRIPLE_COLUMNS, map(graph.load_table, DICTIONARIES), strict=True))
    labelled = [part for part, table in tables.items() if table["label"].null_count < len(table)]
    fields = {"query": ID} | dict.fromkeys(tables, TEXT) | {"rank": ID, "score": pa.float32()}
    schema = pa.schema(fields | {f"{part}_name": TEXT for part in labelled})
    entities = np.where(asks_head, ids[:, 2], ids[:, 0])
    queries = np.column_stack([entities, 2 * ids[:, 1] + asks_head])
    rejected = get_rejected_triples(graph.manifest, verdicts.get_latest_verdicts(graph.manifest))
    excluded = encode_known_triples(graph, rejected)

    def iterate_batches() -> Iterator[pa.RecordBatch]:
        offset = 0
        for answers, scores in find_top_answers(factory, graph.incidence, queries, top, excluded):
            rows, ranks = np.nonzero(scores > -np.inf)
            triples = ids[offset + rows]
            triples[np.arange(len(rows)), 2 * ~asks_head[offset + rows]] = answers[rows, ranks]
            parts = map(take_dictionary_entries, tables.values(), triples.T)
            entries = dict(zip(tables, parts, strict=True))
            names = [entry["name"] for entry in entries.values()]
            labels = [entries[part]["label"] for part in labelled]
            columns = [
                query_indices[offset + rows],
                *names,
                ranks + 1,
                scores[rows, ranks],
                *labels,
            ]
            yield from pa.table(columns, schema=schema).to_batches()
            offset += len(answers)

    return pa.RecordBatchReader.from_batches(schema, iterate_batches())


def _describe_errors(
    graph: StoredGraph, queries: pa.Table, is_well_formed: np.ndarray, is_unknown: np.ndarray
) -> list[str]:
    """Return a message for each query. `is_unknown` has shape (queries, 3)."""
    messages = []
    suggestions: dict[tuple[str, str], str] = {}
    rows = zip(queries.to_pylist(), is_well_formed, is_unknown.argmax(1), strict=True)
    for query, has_valid_form, column in rows:
        if not has_valid_form:
            messages.append(f"A query has a relation and one end, with {BLANK} for the other end.")
            continue
        key = dictionary, name = DICTIONARIES[column], query[TRIPLE_COLUMNS[column]]
        if key not in suggestions and len(suggestions) < MAX_SUGGESTIONS:
            suggestions[key] = f" {describe_nearest_names(graph, dictionary, name)}"
        noun = "relation" if column == 1 else "entity"
        messages.append(f"The graph has no {noun} {name!r}.{suggestions.get(key, '')}")
    return messages
