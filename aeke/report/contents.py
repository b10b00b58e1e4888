"""Collect the report's contents: the templates' context, and the script's data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.engines.duckdb import DuckDbEngine
from aeke.evidence.kinds import MISSING_COMPANION, TOO_LITTLE_EVIDENCE
from aeke.evidence.wording import Names
from aeke.graph.dictionaries import encode_triples, take_dictionary_entries
from aeke.graph.lookups import lookup_rows
from aeke.graph.stored import StoredGraph
from aeke.repairs.schema import REPAIRS
from aeke.report import aggregates
from aeke.report.aggregates import Records
from aeke.report.redaction import Redactor, create_redactor
from aeke.report.suspects import describe_suspects, sample_context_rows
from aeke.report.text import format_kind, get_display_name, truncate_text
from aeke.scoring.explanations import get_term_titles
from aeke.store.findings import list_member_scans
from aeke.store.manifest import Manifest
from aeke.store.schemas import ID, PATTERN_MEMBERS, PREPARED, SCORES, TEXT, TRIPLE_COLUMNS

VIEWS = {name: PREPARED[name] for name in ("triples", "relations", "provenance")}
VIEWS |= {"repairs": REPAIRS}
SUSPECT_COLUMNS = [*TRIPLE_COLUMNS, "rank", "flagged", "kind", "reason"]
MIN_QUEUE_ROWS = 100  # that the page has even if they are trusted
LEADING_COUNT = 3  # suspects of each category in the overview
OPTIONAL_COLUMNS = {"pattern": ID, "judged": TEXT}  # absent from some score tables


@dataclass(frozen=True)
class ReportTables:
    """Tables in their export format, with the user's ids."""

    queue: pa.Table  # scores, in review order
    active_sample: pa.Table  # scores of the triples that `aeke sample` would select
    draws: pa.Table  # the triples of the random sample that have no verdict
    judged: pa.Table  # scores of the triples with the latest verdicts
    added: pa.Table  # scores of the flagged triples that the previous version lacks
    newly_flagged: pa.Table  # scores of those that it has, and did not flag
    missing: pa.Table | None
    odd_values: pa.Table | None


def build_report_contents(
    manifest: Manifest, sql: DuckDbEngine, tables: ReportTables
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the templates' context and the script's data.

    The data addresses a triple by its row, and an entity or a relation by its integer id. Its
    tables `triples`, `entities` and `relations` decode them.
    """
    graph, redact = StoredGraph(manifest), create_redactor(manifest)
    _load_views(manifest, sql)
    summaries = aggregates.summarize_relations(sql)
    relations = [
        record | {"title": get_display_name(record["name"], record["label"])}
        for record in summaries
    ]
    patterns = _describe_patterns(graph, sql, redact)
    for group in relations + patterns:
        ids = pa.chunked_array([group["examples"]], ID)
        group["examples"] = graph.get_rows(ids).tolist()
    suspects = _select_suspects(graph, sql, tables, redact)
    sample_rows = _find_rows(graph, tables.draws).tolist()
    data = {
        "suspects": suspects,
        "random_sample": [
            {"row": row, "context": sample_context_rows(graph.incidence, row)}
            for row in sample_rows
        ],
        "patterns": patterns,
        "relation_summaries": relations,
    }
    value_findings = tables.odd_values.to_pylist() if tables.odd_values else []
    overview = {
        "suspect_count": sum(suspect["is_suspect"] for suspect in suspects),
        "leading_suspects": {
            name: _describe_leading(graph, [s for s in suspects if s["is_suspect"] and s.get(key)])
            for name, key in {
                "all": "is_suspect",
                "new": "new",
                "newly_flagged": "newly_flagged",
            }.items()
        },
        "sample_count": len(sample_rows),
        "patterns": patterns,
        "relations": relations,
        "sources": _redact_fields(aggregates.summarize_sources(sql), ["name"], redact),
        "confidence_bins": aggregates.compute_confidence_histogram(sql),
        "missing": _get_display_names(graph, tables.missing) if tables.missing else [],
        "value_findings": _redact_fields(value_findings, ["value", "reason"], redact),
    }
    kinds = {
        record["kind"]: format_kind(record["kind"])
        for record in suspects + patterns
        if record["kind"]
    }
    dictionaries = _collect_lookup_tables(graph, sql, data)
    return overview, data | dictionaries | {"kinds": kinds, "term_titles": get_term_titles()}


def _redact_fields(rows: Records, fields: list[str], redact: Redactor) -> Records:
    return [row | {field: redact(row[field]) for field in fields if row[field]} for row in rows]


def _load_views(manifest: Manifest, sql: DuckDbEngine) -> None:
    for name, schema in VIEWS.items():
        sql.load_parquet(name, manifest.list_scans(name, schema.names), schema)
    with manifest.locate_file(manifest.get_files("scores")[0]).open() as stream:
        stored_columns = pq.read_schema(stream).names
    score_schema = pa.schema([*SCORES, *OPTIONAL_COLUMNS.items()])
    sql.load_parquet("scores", manifest.list_scans("scores", stored_columns), score_schema)


def _select_suspects(
    graph: StoredGraph, sql: DuckDbEngine, tables: ReportTables, redact: Redactor
) -> Records:
    """Return at most as many triples as the queue has, and then the judged ones.

    The active sample and the new flags displace the queue's last triples. The page lists a trusted
    triple only on request.
    """
    parts = tables.queue, tables.added, tables.newly_flagged, tables.active_sample, tables.judged
    scores = pa.concat_tables(table.select(SUSPECT_COLUMNS) for table in parts)
    rows, size = _find_rows(graph, scores), len(tables.queue)
    _, added, newly_flagged, active, judged = np.split(rows, np.cumsum([*map(len, parts)])[:-1])
    exempt_kinds = pa.array([None, MISSING_COMPANION, TOO_LITTLE_EVIDENCE], TEXT)
    is_suspect = scores["flagged"].to_numpy() | ~pc.is_in(scores["kind"], exempt_kinds).to_numpy()
    if graph.manifest.score_summary.anomaly_rate is None:  # such a graph is only ranked
        is_suspect[:size] = True
    is_judged, is_required = np.isin(rows, judged), np.isin(rows, [*added, *newly_flagged, *active])
    is_included = is_suspect | is_required | is_judged | (np.arange(len(rows)) < MIN_QUEUE_ROWS)
    distinct = np.sort(np.unique(rows, return_index=True)[1])
    distinct = distinct[is_included[distinct]]
    unjudged = distinct[~is_judged[distinct]]
    unjudged = np.sort(unjudged[np.argsort(~is_required[unjudged], kind="stable")[:size]])
    selected = np.concatenate([unjudged, distinct[is_judged[distinct]]])
    suspects = describe_suspects(graph, sql, rows[selected], scores.take(selected), redact)
    active_ranks = {row: rank for rank, row in enumerate(active.tolist())}
    added_rows, newly_flagged_rows = set(added.tolist()), set(newly_flagged.tolist())
    for record, index in zip(suspects, selected, strict=True):
        record["active_rank"] = active_ranks.get(record["row"])
        record["is_suspect"] = bool(is_suspect[index] and not is_judged[index])
        record["is_listed"] = bool(is_suspect[index] or is_judged[index])
        record |= {"new": True} if record["row"] in added_rows else {}
        record |= {"newly_flagged": True} if record["row"] in newly_flagged_rows else {}
    return suspects


def _describe_leading(graph: StoredGraph, suspects: Records) -> Records:
    names = Names(graph)

    def list_names(row: int) -> list[str]:
        ids = graph.incidence.triples[row].tolist()
        labels = names.collect_labels([ids])
        return [get_display_name(name, labels.get(name)) for name in names.decode_triple(*ids)]

    return [
        {"row": s["row"], "names": list_names(s["row"]), "reason": " ".join(s["reasons"][:2])}
        for s in suspects[:LEADING_COUNT]
    ]


def _get_display_names(graph: StoredGraph, triples: pa.Table) -> list[tuple[str, ...]]:
    columns = Names(graph).format_columns(encode_triples(graph, triples))
    return [*zip(*(column.to_pylist() for column in columns), strict=True)]


def _find_rows(graph: StoredGraph, triples: pa.Table) -> np.ndarray:
    """Return the row of each of `triples`, or -1 if it is not in the graph."""
    if not len(triples):
        return np.empty(0, np.int64)
    return lookup_rows(graph, encode_triples(graph, triples))


def _describe_patterns(graph: StoredGraph, sql: DuckDbEngine, redact: Redactor) -> Records:
    if not graph.manifest.count_rows("patterns"):
        return []
    patterns = graph.manifest.read("patterns")[: aggregates.MAX_PATTERNS]
    relations = graph.load_table("relations")
    sql.load_parquet("pattern_members", list_member_scans(graph.manifest), PATTERN_MEMBERS)
    members = aggregates.summarize_pattern_members(sql)
    labels = relations["label"].take(pc.index_in(patterns["relation"], relations["name"]))
    records = _redact_fields(patterns.to_pylist(), ["source", "reason", "examples"], redact)
    for record, label in zip(records, labels.to_pylist(), strict=True):
        parts = record["entity_name"], label or record["relation"], record["source"]
        record["title"] = " · ".join(get_display_name(part) for part in parts if part)
        record["reason"] = truncate_text(record["reason"])
        record["example_text"] = truncate_text(record["examples"] or "")
        record |= members.get(record["pattern"], {"member_count": 0, "examples": []})
    return records


def _collect_lookup_tables(
    graph: StoredGraph, sql: DuckDbEngine, data: dict[str, Records]
) -> dict[str, Any]:
    """Return the triples, entities and relations to which `data` refers."""
    entries = [entry for records in data.values() for entry in records]
    rows = {entry.get("row", -1) for entry in entries}
    for field in ("for", "against", "competitors", "context", "examples"):
        rows.update(*(entry.get(field, ()) for entry in entries))
    page_rows = np.array(sorted(rows - {-1}), np.int64)
    sql.connection.register("page_triples", pa.table({"triple": graph.triple_ids[page_rows]}))
    scores = sql.stream_batches("FROM scores JOIN page_triples USING (triple) ORDER BY triple")
    repaired = (repair["parts"] for entry in entries for repair in entry.get("repairs", ()))
    others = np.array([parts for parts in repaired if None not in parts], np.int64).reshape(-1, 3)
    return build_lookup_tables(graph, page_rows, scores.read_all(), others)


def build_lookup_tables(
    graph: StoredGraph, rows: np.ndarray, scores: pa.Table, other_triples: np.ndarray
) -> dict[str, Any]:
    """Return the triples at `rows` with their `scores`, and their and `other_triples`' names."""
    triples = graph.incidence.triples[rows]
    columns = pc.round(scores["confidence"], 4), scores["flagged"].cast(pa.int8())
    values = (column.to_pylist() for column in (*columns, scores["pattern"], scores["judged"]))
    parts = np.concatenate([triples, other_triples])
    return {
        "triples": {
            row: [*triple, *score]
            for row, triple, *score in zip(rows.tolist(), triples.tolist(), *values, strict=True)
        },
        "entities": _build_name_table(graph.load_table("entities"), parts[:, ::2]),
        "relations": _build_name_table(graph.load_table("relations"), parts[:, 1]),
    }


def _build_name_table(dictionary: pa.Table, ids: np.ndarray) -> dict[int, list[str]]:
    """Map each of `ids` to its name, followed by its display name if that differs."""
    table = take_dictionary_entries(dictionary, np.unique(ids))
    entries = table.select(["id", "name", "label"]).to_pydict()
    return {
        name_id: [*dict.fromkeys([name, get_display_name(name, label)])]
        for name_id, name, label in zip(*entries.values(), strict=True)
    }
