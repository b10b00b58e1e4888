"""Write the clean graph as a table, from the stored statements, when its input cannot be copied."""

import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine
from aeke.formats.column_names import get_default_name
from aeke.formats.columns import SAMPLE_ROWS
from aeke.formats.config import MAX_COLUMNS, ReadConfig
from aeke.formats.delimited_dialect import WHITESPACE
from aeke.formats.extensions import split_name
from aeke.formats.extra_columns import rename_extra_columns
from aeke.formats.graph_header import TRANSFORMING_DIALECTS, choose_header
from aeke.formats.input_digests import find_unchanged_input
from aeke.formats.writing import rename_batches, write_tables
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import READ, TEXT, TRIPLE_COLUMNS, Scan, extra_column
from aeke.workflows.curation.graph_changes import KEY
from aeke.workflows.destinations import write_shards
from aeke.workflows.ranking import list_provenance_fields
from aeke.workflows.statement_merge import stream_decoded_statements


def load_statements(sql: DuckDbEngine, manifest: Manifest) -> int:
    """Load the table `statements`, and return its row count.

    The user's Parquet files are scanned only if they are all unchanged.
    """
    extras = list_extra_columns(manifest)
    schema = pa.schema([*READ["statements"], *((name, TEXT) for name in extras)])
    direct = [Scan(**scan) for scan in manifest.read_metadata.direct_scans]
    if _are_unchanged(manifest, {url for scan in direct for url in scan.urls}):
        sql.load_parquet(
            "statements", manifest.list_scans("statements", schema.names) + direct, schema
        )
    else:
        parts = (
            pa.concat_tables([schema.empty_table(), rows], promote_options="permissive")
            for rows in stream_decoded_statements(manifest, extras)
        )
        batches = (batch for rows in parts for batch in rows.cast(schema).to_batches())
        sql.connection.register("stored", pa.RecordBatchReader.from_batches(schema, batches))
        sql.materialize_table("statements", "FROM stored")
    return sql.fetch_rows("SELECT count(*) FROM statements")[0][0]


def _are_unchanged(manifest: Manifest, urls: set[str]) -> bool:
    metadata = manifest.read_metadata
    files = (
        find_unchanged_input(fingerprint, report["origin"])
        for fingerprint, report in zip(metadata.inputs, metadata.reports, strict=True)
        if report.get("direct")
    )
    return not urls or urls <= {file.location.url for file in files if file and file.location}


def write_links(
    sql: DuckDbEngine, manifest: Manifest, kept: Location, removed: Location, sharded: bool
) -> int:
    """Split `statements` by `triples_to_remove`, and return the removed row count.

    Each of `statements_to_add` takes the position of the row that it corrects.
    """
    sql.create_view("all_statements", "FROM statements UNION ALL BY NAME FROM statements_to_add")
    extension = ".parquet" if sharded else split_name(kept.name)[1]
    fields = _get_field_names(sql, manifest)
    stored = [*fields, *list_extra_columns(manifest)]
    if extension in (".tsv", ".csv") and _has_padded_cells(sql, stored):
        fields = {field: field for field in fields}  # under any other header, cells are trimmed
    config = ReadConfig(**manifest.config["read"])

    def select_rows(join: str, extra_names: list[str]) -> pa.RecordBatchReader:
        source = f"""FROM all_statements {join} JOIN triples_to_remove USING ({KEY})
            ORDER BY file, line, {KEY}"""
        sample = None
        if extension not in (".parquet", ".jsonl"):
            texts = ", ".join(f"coalesce({column}::VARCHAR, '')" for column in stored)
            sample = list(map(list, sql.fetch_rows(f"SELECT {texts} {source} LIMIT {SAMPLE_ROWS}")))
        header = choose_header(fields, extra_names, sample, config)
        return rename_batches(sql.stream_batches(f"SELECT {', '.join(stored)} {source}"), header)

    # The clean graph replaces the input, so it keeps its names. The removed rows may be reviewed.
    extra_names = manifest.read_metadata.extra_columns
    queries = [
        ("ANTI", extra_names),
        ("SEMI", rename_extra_columns(extra_names, list(fields.values()))),
    ]
    tables = (select_rows(*query) for query in queries)  # lazily: a connection streams one result
    if sharded:
        pairs = zip(tables, (kept, removed), strict=True)
        return [write_shards(table, target, "clean") for table, target in pairs][1]
    return write_tables(tables, [kept, removed])[1]


def list_extra_columns(manifest: Manifest) -> list[str]:
    return list(map(extra_column, range(len(manifest.read_metadata.extra_columns))))


def _get_field_names(sql: DuckDbEngine, manifest: Manifest) -> dict[str, str]:
    """Map each field that has values to its name in the first input that has links."""
    optional = list_provenance_fields(sql, "statements")
    reports = manifest.read_metadata.reports
    report = next((report for report in reports if report["links"]), reports[0])
    numbered = set(map(get_default_name, range(MAX_COLUMNS)))
    names = {field: name for field, name in report["columns"].items() if name not in numbered}
    if report.get("dialect") in TRANSFORMING_DIALECTS:
        names = {}
    return {field: names.get(field, field) for field in (*TRIPLE_COLUMNS, *optional)}


def _has_padded_cells(sql: DuckDbEngine, columns: list[str]) -> bool:
    pattern = f"^[{WHITESPACE}]|[{WHITESPACE}]$"
    texts = (column for column in columns if column != "confidence")
    condition = " OR ".join(f"regexp_matches({column}, '{pattern}')" for column in texts)
    return bool(sql.fetch_rows(f"SELECT 1 FROM all_statements WHERE {condition} LIMIT 1"))
