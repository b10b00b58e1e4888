"""The details of each suspect in the report. Triples are addressed by row."""

from typing import Any

import numpy as np
import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine
from aeke.evidence.source import spread_indices
from aeke.evidence.text.excerpts import list_excerpts
from aeke.graph.incidence import Incidence
from aeke.graph.lookups import read_stored_scores
from aeke.graph.stored import StoredGraph
from aeke.report.aggregates import fetch_records
from aeke.report.redaction import Redactor
from aeke.report.text import truncate_text
from aeke.scoring.explanations import explain_triples, get_terms
from aeke.scoring.loader import has_detector, load_scorer

MAX_EVIDENCE_TRIPLES = 6  # for the suspect, and again against it
MAX_CONTEXT_TRIPLES = 3  # of the head, and again of the tail
MAX_SOURCES = 5


def describe_suspects(
    graph: StoredGraph, sql: DuckDbEngine, rows: np.ndarray, scores: pa.Table, redact: Redactor
) -> list[dict[str, Any]]:
    """Return the reasons, evidence, repairs and sources of each of `rows`.

    `scores` has one row for each of `rows`. `sql` must have the views `repairs` and `provenance`.
    """
    records = scores.select(["rank", "kind"]).to_pylist()
    suspects = [
        {"row": row, "context": sample_context_rows(graph.incidence, row)} | record
        for row, record in zip(rows.tolist(), records, strict=True)
    ]
    if has_detector(graph.manifest) and len(rows):
        _add_explanations(suspects, graph, rows, scores)
    else:
        for suspect, reason in zip(suspects, scores["reason"].to_pylist(), strict=True):
            suspect["reasons"] = [reason] if reason else []
    if refresh := graph.manifest.score_metadata.refresh:
        for index in np.flatnonzero(graph.triple_ids[rows] >= refresh.first_added_id):
            suspects[index]["new"] = True
    positions = {"triple": graph.triple_ids[rows], "position": np.arange(len(rows))}
    sql.connection.register("suspects", pa.table(positions))
    for query in (
        """SELECT position, list({action: action, parts: [head, relation, tail],
               probability: round(chance, 3)} ORDER BY rank) AS repairs
           FROM repairs JOIN suspects USING (triple) GROUP BY position""",
        f"""SELECT position, list(DISTINCT source ORDER BY source)[:{MAX_SOURCES}] AS sources
            FROM provenance JOIN suspects USING (triple) WHERE source IS NOT NULL
            GROUP BY position""",
    ):
        for record in fetch_records(sql, query):
            suspects[record.pop("position")].update(record)
    for suspect, passages in zip(suspects, list_excerpts(graph, rows, redact), strict=True):
        suspect |= {"passages": passages} if passages else {}
        suspect["reasons"] = [truncate_text(redact(reason)) for reason in suspect["reasons"]]
        if "sources" in suspect:
            suspect["sources"] = [*dict.fromkeys(map(redact, suspect["sources"]))]
    return suspects


def sample_context_rows(graph: Incidence, row: int) -> list[int]:
    """Return a few other rows of the head and of the tail, which indicate their types."""
    context_rows = []
    for entity in graph.triples[row, ::2].tolist():
        rows = graph.row[graph.start[entity] : graph.start[entity + 1]]
        sampled = rows[spread_indices(len(rows), MAX_CONTEXT_TRIPLES + 1)]
        context_rows += sampled[sampled != row][:MAX_CONTEXT_TRIPLES].tolist()
    return [*dict.fromkeys(context_rows)]


def _add_explanations(
    suspects: list[dict[str, Any]], graph: StoredGraph, rows: np.ndarray, scores: pa.Table
) -> None:
    scorer = load_scorer(graph.manifest)
    triples = graph.incidence.triples[rows]
    explanations = explain_triples(scorer, triples, rows, scores, suspects_only=True)
    stored = read_stored_scores(graph, rows).to_pylist()
    for suspect, explanation, score in zip(suspects, explanations, stored, strict=True):
        suspect["reasons"] = explanation.list_points()
        suspect["for"] = explanation.supporting_rows[:MAX_EVIDENCE_TRIPLES]
        suspect["against"] = explanation.opposing_rows[:MAX_EVIDENCE_TRIPLES]
        suspect["competitors"] = explanation.conflicting_rows
        suspect["terms"] = get_terms(score)
