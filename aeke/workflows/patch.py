"""Export only the changes of the clean graph: as a table, as SPARQL Update, or as Cypher."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import pyarrow as pa

from aeke import progress
from aeke.engines.duckdb import DuckDbEngine, duckdb_engine
from aeke.errors import require
from aeke.formats.extensions import split_name
from aeke.formats.lines import join_bytes
from aeke.formats.patch_scripts import NodeKeys, format_cypher, format_sparql
from aeke.formats.patch_table import ADD, CHANGE_COLUMNS, REMOVE
from aeke.formats.rdf_terms import DATASET_FORMATS
from aeke.formats.verdict_columns import EXTRA_PREFIX
from aeke.formats.writing import WRITERS, open_outputs, rename_batches, write_table
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.workflows.clean_table import list_extra_columns, load_statements
from aeke.workflows.curation.graph_changes import KEY, ChangeRequest, select_changes
from aeke.workflows.destinations import check_output_path
from aeke.workflows.merging import add_merge_changes, select_merges
from aeke.workflows.ranking import list_provenance_fields

SPARQL_EXTENSIONS, CYPHER_EXTENSIONS = (".ru", ".sparql"), (".cypher", ".cql")


@dataclass(frozen=True)
class Patch:
    file: str
    rows: int  # the changes in the file
    omitted_rows: int  # those that the file's language cannot express
    removed_triples: int
    flagged_kept: int
    corrected_triples: int


def write_patch(
    manifest: Manifest,
    to: str | os.PathLike[str],
    request: ChangeRequest,
    id_property: str | None = None,
) -> Patch:
    """Write the removals and then the additions, in the format that the extension of `to` names."""
    target, reports = Location.of(to), manifest.read_metadata.reports
    extension = split_name(target.name)[1]
    extensions = (*SPARQL_EXTENSIONS, *CYPHER_EXTENSIONS)
    require(
        extension in (*WRITERS, *extensions),
        f"{target}: cannot tell the format. End the name with one of {', '.join(WRITERS)} for a "
        "table, .ru for SPARQL Update, or .cypher.",
    )
    require(
        id_property is None or extension in CYPHER_EXTENSIONS,
        f"{target}: only a .cypher patch takes an id property.",
    )
    check_output_path(manifest.root, target, table=extension in WRITERS)
    formats = (report["format"] for report in reports if report["format"] in DATASET_FORMATS)
    dataset_format, omitted_count = next(formats, ""), 0
    with duckdb_engine(manifest.root) as sql:
        load_statements(sql, manifest)
        merges = select_merges(manifest, request.merge_above)
        counts = select_changes(sql, manifest, request, merges.to_table())
        add_merge_changes(sql, merges)
        if extension in WRITERS:
            row_count = write_table(_stream_table(sql, manifest), target)
        else:
            is_sparql = extension in SPARQL_EXTENSIONS
            format_rows = (
                partial(format_sparql, input_format=dataset_format)
                if is_sparql
                else partial(format_cypher, keys=NodeKeys.from_reports(reports, id_property))
            )
            changes = _stream_changes(sql, ["source"] * bool(is_sparql and dataset_format))
            row_count, omitted_count = _write_script(changes, format_rows, target)
    if omitted_count:
        cause = (
            "have a blank node"
            if is_sparql
            else "have a backslash or a control character in their relation"
        )
        progress.log_message(
            f"Changes that were left out because they {cause}: {omitted_count:,}. A table patch "
            "and the clean graph have them."
        )
    return Patch(str(target), row_count, omitted_count, **asdict(counts))


def _stream_changes(sql: DuckDbEngine, columns: list[str]) -> pa.RecordBatchReader:
    """Yield each distinct change, with its statement's `columns`."""
    selected = ", ".join([KEY, *CHANGE_COLUMNS, *columns])
    return sql.stream_batches(
        f"""SELECT DISTINCT {selected} FROM (
                SELECT *, '{ADD}' AS change FROM statements_to_add UNION ALL BY NAME
                SELECT s.*, change_reason, change_reviewer, '{REMOVE}' AS change
                FROM statements AS s JOIN triples_to_remove USING ({KEY}))
            ORDER BY change DESC, {selected}"""
    )


def _stream_table(sql: DuckDbEngine, manifest: Manifest) -> pa.RecordBatchReader:
    fields = list_provenance_fields(sql, "statements")
    extra_names = (
        EXTRA_PREFIX * (name in CHANGE_COLUMNS) + name
        for name in manifest.read_metadata.extra_columns
    )
    names = [*TRIPLE_COLUMNS, *CHANGE_COLUMNS, *fields, *extra_names]
    batches = _stream_changes(sql, [*fields, *list_extra_columns(manifest)])
    return rename_batches(batches, names)


def _write_script(
    changes: pa.RecordBatchReader, format_rows: Callable[[pa.Table], pa.Array], target: Location
) -> tuple[int, int]:
    """Return the number of changes written, and of those that `format_rows` cannot express."""
    row_count = omitted_count = 0
    with open_outputs(target) as [stream]:
        for batch in changes:
            texts = format_rows(pa.table(batch)).combine_chunks()
            row_count += len(texts) - texts.null_count
            omitted_count += texts.null_count
            stream.write(memoryview(join_bytes(texts.fill_null(""))))
    return row_count, omitted_count
