"""Export the graph with its verdicts applied, and the removed rows in a file beside it."""

import os
from dataclasses import asdict, dataclass

from aeke import progress
from aeke.engines.duckdb import duckdb_engine
from aeke.errors import InputError, require
from aeke.formats.appending import NotAppendableError
from aeke.formats.extensions import split_name
from aeke.formats.outputs import REMOVED_ROWS, is_clean_copy, mark_clean_copy
from aeke.formats.writing import WRITERS
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.workflows.clean_copy import CopyPlan
from aeke.workflows.clean_documents import plan_document_copy
from aeke.workflows.clean_table import load_statements, write_links
from aeke.workflows.curation.graph_changes import ChangeRequest, select_changes
from aeke.workflows.destinations import check_output_path, is_directory_path
from aeke.workflows.merging import add_merge_changes, locate_mapping, select_merges, write_mapping


@dataclass(frozen=True)
class Cleaned:
    file: str
    removed_file: str
    rows: int  # that state a link, and were kept or added
    removed_rows: int  # a triple that was stated twice loses both rows
    removed_triples: int
    flagged_kept: int
    corrected_triples: int  # of the removed ones, those whose correction is in the clean graph


def write_clean_graph(
    manifest: Manifest, to: str | os.PathLike[str], request: ChangeRequest
) -> Cleaned:
    """Write the graph of `manifest` to `to`, and the removed rows beside it."""
    kept, sharded = Location.of(to), is_directory_path(to)
    removed = Location(f"{kept.url}.removed") if sharded else _get_removed_rows_path(kept)
    plan = CopyPlan(manifest, None if sharded else kept)
    merges = select_merges(manifest, request.merge_above)
    mapping_file = locate_mapping(manifest, merges, kept, sharded)
    documents = plan_document_copy(manifest, merges, plan.file)
    obstacle = "" if documents else plan.explain_uncopyable()
    _check_targets(manifest, kept, removed, sharded, obstacle)
    with duckdb_engine(manifest.root) as sql:
        link_count = load_statements(sql, manifest)
        counts = select_changes(sql, manifest, request, merges.to_table())
        if not documents:  # a DocumentCopy applies the merges itself
            add_merge_changes(sql, merges)
        [(added_count,)] = sql.fetch_rows("SELECT count(*) FROM statements_to_add")
        link_count += added_count
        if documents:
            require(
                not added_count,
                f"{kept}: corrections cannot be added to a copy of this input. Rows to add: "
                f"{added_count:,}. Give --no-corrections, or export a .tsv or .parquet file.",
            )
            link_count, removed_count = documents.write_files(sql, kept, removed)
        elif not obstacle:
            try:
                link_count, removed_count = plan.write_copies(sql, kept, removed)
            except NotAppendableError as error:
                _check_targets(manifest, kept, removed, sharded, obstacle := str(error))
        if obstacle:
            progress.log_message(f"{obstacle} So the links alone are written, as a table.")
            removed_count = write_links(sql, manifest, kept, removed, sharded)
            link_count -= removed_count
    write_mapping(merges, mapping_file)
    reports = manifest.read_metadata.reports
    origins = (report["origin"] for report in reports if report["role"] == "triples")
    mark_clean_copy(kept, {removed: REMOVED_ROWS}, [origin["url"] for origin in origins if origin])
    if counts.corrected_triples:
        progress.log_message(
            f"Triples replaced by a curator's correction: {counts.corrected_triples:,}."
        )
    return Cleaned(str(kept), str(removed), link_count, removed_count, **asdict(counts))


def _check_targets(
    manifest: Manifest, kept: Location, removed: Location, sharded: bool, obstacle: str
) -> None:
    if obstacle and not sharded and split_name(kept.name)[1] not in WRITERS:
        raise InputError(f"{kept}: {obstacle} The links can still go to a .tsv or .parquet file.")
    # The earlier copy's own `valid` or `label` column holds no verdicts.
    copied_columns = _list_input_columns(manifest) if is_clean_copy(kept) else []
    for target in kept, removed:
        check_output_path(
            manifest.root,
            target,
            sharded=sharded,
            table=bool(obstacle),
            copied_columns=copied_columns,
        )


def _get_removed_rows_path(file: Location) -> Location:
    stem = split_name(file.name)[0]
    return file.with_name(f"{stem}.removed{file.name[len(stem) :]}")


def _list_input_columns(manifest: Manifest) -> list[str]:
    """Return the names that the input's columns may have in a copy."""
    fields = (
        name for report in manifest.read_metadata.reports for name in report["columns"].values()
    )
    return [*fields, *manifest.read_metadata.extra_columns]
