"""A version's scores with the user's ids, in ascending order of confidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aeke.engines.duckdb import DuckDbEngine, duckdb_engine
from aeke.errors import check_top
from aeke.formats.extra_columns import rename_extra_columns
from aeke.formats.writing import rename_batches
from aeke.store.manifest import Manifest
from aeke.store.schemas import SCORES, TRIPLE_COLUMNS, extra_column
from aeke.workflows.curation.overlay import overlay_verdicts
from aeke.workflows.name_lookup import get_relation_id
from aeke.workflows.queue import build_priority_query
from aeke.workflows.repairs import DICTIONARIES, create_repair_views

NAME_COLUMNS = [f"{part}_name" for part in TRIPLE_COLUMNS]
# Only some score tables have these, and their consumers look them up by name.
OPTIONAL_COLUMNS = [*NAME_COLUMNS, "repairs", "pattern", "judged", "scored_in"]


@contextmanager
def stream_ranked_scores(
    manifest: Manifest,
    top: int | None = None,
    relation: str | None = None,
    queue: bool = False,
    triples: np.ndarray | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """Stream the score table, by rank, or in the order of the `queue` or of some `triples`' ids.

    `rank` is a triple's position in the whole graph, whatever is selected. Verdicts are applied.
    """
    check_top(top)
    manifest = overlay_verdicts(manifest)
    with duckdb_engine(manifest.root) as sql:
        stored = {
            name: _load_table(sql, manifest, name) for name in ("scores", "triples", "provenance")
        }
        for dictionary in ("entities", "relations"):
            _load_table(sql, manifest, dictionary)
        extra_score_columns = [name for name in stored["scores"] if name not in SCORES.names]
        columns = {part: f"{part}_entry.name" for part in TRIPLE_COLUMNS}
        columns |= {
            name: f"s.{name}" for name in ("confidence", "rank", "flagged", "kind", "reason")
        }
        for part, dictionary in DICTIONARIES.items():
            if sql.fetch_rows(f"SELECT count(label) FROM {dictionary}")[0][0]:
                columns[f"{part}_name"] = f"{part}_entry.label"
        joins = []
        if manifest.get_files("repairs") or manifest.count_rows("corrections"):
            create_repair_views(sql, manifest)
            columns["repairs"] = "CASE WHEN s.flagged THEN repairs END"
            joins.append("LEFT JOIN repair_texts AS f ON f.triple = s.triple")
        columns |= {name: f"s.{name}" for name in extra_score_columns}
        if manifest.version:
            columns.setdefault("scored_in", f"{int(manifest.scored_in)}::BIGINT")
        input_columns = _list_input_columns(sql, manifest) if stored["provenance"] else {}
        names = rename_extra_columns(list(input_columns.values()), [*columns, *OPTIONAL_COLUMNS])
        columns |= {name: f"p.{column}" for name, column in zip(names, input_columns, strict=True)}
        relation_filter = None if relation is None else get_relation_id(sql, relation)
        joins += [_build_provenance_join(list(input_columns))] if input_columns else []
        priority_query = (
            build_priority_query(bool(_load_table(sql, manifest, "patterns"))) if queue else None
        )
        if priority_query and "judged" in extra_score_columns:  # judged triples go last
            priority_query = f"""
                WITH ranked AS (FROM all_ranked WHERE judged IS NULL) FROM ({priority_query})
                UNION ALL BY NAME
                SELECT triple, -1 AS priority FROM all_ranked WHERE judged IS NOT NULL"""
        if triples is not None:
            order = pa.table({"triple": triples, "priority": np.arange(len(triples), 0, -1)})
            sql.connection.register("requested", order)
            priority_query, top = "FROM requested", len(triples)
        batches = sql.stream_batches(
            _build_query(list(columns.values()), joins, top, relation_filter, priority_query)
        )
        # The user's column names are applied here, so that they are never part of the SQL.
        yield rename_batches(batches, list(columns))


def _load_table(sql: DuckDbEngine, manifest: Manifest, table: str) -> list[str]:
    """Load a stored table with all of its columns, and return their names."""
    if not manifest.get_files(table):
        return []
    with manifest.locate_file(manifest.get_files(table)[0]).open() as stream:
        schema = pq.read_schema(stream)
    sql.load_parquet(table, manifest.list_scans(table, schema.names), schema)
    return schema.names


def _list_input_columns(sql: DuckDbEngine, manifest: Manifest) -> dict[str, str]:
    """Map the stored name of each of the input's other columns to the user's name for it."""
    provenance_columns = {name: name for name in list_provenance_fields(sql, "provenance")}
    extras = enumerate(manifest.read_metadata.extra_columns)
    return provenance_columns | {extra_column(index): name for index, name in extras}


def list_provenance_fields(sql: DuckDbEngine, table: str) -> list[str]:
    """Return those of `source` and `confidence` that have a value in `table`."""
    [counts] = sql.fetch_rows(f"SELECT count(source), count(confidence) FROM {table}")
    return list(compress(("source", "confidence"), counts))


def _build_provenance_join(input_columns: list[str]) -> str:
    """Merge a triple's statements: the highest confidence, and all values of other columns."""
    merged = [
        f"max({c}) AS {c}"
        if c == "confidence"
        else f"string_agg(DISTINCT {c}, '|' ORDER BY {c}) AS {c}"
        for c in input_columns
    ]
    return f"""LEFT JOIN (SELECT triple, {", ".join(merged)} FROM provenance
               SEMI JOIN selected USING (triple) GROUP BY triple) AS p ON p.triple = s.triple"""


def _build_query(
    columns: list[str],
    joins: list[str],
    top: int | None,
    relation: int | None,
    priority_query: str | None,
) -> str:
    limit = "" if top is None else f"LIMIT {int(top)}"
    # The top rows of the whole graph need no full sort.
    needs_only_top = top and relation is None and not priority_query
    source = f"(FROM scores ORDER BY confidence, triple {limit})" if needs_only_top else "scores"
    order = "coalesce(priority, -0.5) DESC, rank" if priority_query else "rank"
    priority_join = f"LEFT JOIN (SELECT triple, priority FROM ({priority_query})) USING (triple)"
    return f"""
        WITH all_ranked AS (
            SELECT *, row_number() OVER (ORDER BY confidence, triple) AS rank FROM {source}),
        ranked AS (FROM all_ranked),
        selected AS (
            SELECT * FROM ranked JOIN triples ON triple = id
            {priority_join if priority_query else ""}
            {"" if relation is None else f"WHERE relation = {relation}"}
            {limit and f"ORDER BY {order} {limit}"})
        SELECT {", ".join(f"{column} AS c{index}" for index, column in enumerate(columns))}
        FROM selected AS s
        JOIN entities AS head_entry ON head_entry.id = s.head
        JOIN relations AS relation_entry ON relation_entry.id = s.relation
        JOIN entities AS tail_entry ON tail_entry.id = s.tail
        {" ".join(joins)}
        ORDER BY {order}"""
