"""Merge new input files with the rows that an earlier read stage stored.

The result has the tables of any read stage. An earlier part that loses no row is shared.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke import progress
from aeke.errors import require
from aeke.formats.config import ReadConfig
from aeke.formats.input_digests import list_input_urls
from aeke.formats.inputs import Inputs
from aeke.formats.parts import Part
from aeke.formats.reading import ReadResult, read_inputs
from aeke.formats.reports import describe_reports
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.metadata import ReadMetadata
from aeke.store.schemas import DICTIONARIES, READ, TRIPLE_COLUMNS
from aeke.workflows.run import ReadRequest

# By table, the columns on which a row of a --remove file is matched.
REMOVAL_KEYS = {
    "statements": TRIPLE_COLUMNS,
    "attribute_statements": ("entity", "attribute", "value"),
    "type_statements": ("entity", "type"),
    "name_statements": ("id", "label"),
    "ontology": ("rule", "subject", "object"),
}
# By role, the columns on which a side file given with --add or --remove replaces earlier rows.
REPLACEMENT_KEYS = {"attributes": ("entity", "attribute"), "names": ("id",)}


class _TablePart(NamedTuple):
    table: str
    file_index: int  # of its input, among the read reports
    extra_columns: list[str]
    source: Location | pa.Table

    def read_rows(self) -> pa.Table:
        """Return the rows, with the user's names for the extra columns."""
        if isinstance(self.source, pa.Table):
            return self.source
        rows = self.source.read_parquet()
        if self.table != "statements":
            return rows
        return rows.rename_columns([*READ[self.table].names, *self.extra_columns])


def merge_statements(
    previous: Manifest, request: ReadRequest, config: ReadConfig, output_directory: Location
) -> tuple[dict[str, list[Location]], ReadMetadata]:
    """Return the tables and the metadata of `previous`'s read stage, updated by `request`."""
    old, is_edit = previous.read_metadata, request.is_edit
    is_snapshot = bool(request.inputs.triples) and not is_edit
    new = _read_files(
        request.inputs, config, output_directory / "new", not is_snapshot, request.keeps_false_rows
    )
    replaced_roles = set() if is_edit else {report["role"] for report in new.reports}
    replaced_roles |= set(request.dropped_roles)
    kept = [i for i, report in enumerate(old.reports) if report["role"] not in replaced_roles]
    # Files of triples come first.
    first_new, first_kept = (0, len(new.reports)) if is_snapshot else (len(kept), 0)
    old_columns = [] if is_snapshot else old.extra_columns
    merger = _Merger(output_directory, list(dict.fromkeys(old_columns + new.extra_columns)))
    removal_count = 0
    if is_edit:
        removed = _read_files(
            Inputs(request.removals),
            config,
            output_directory / "removals",
            is_partial=True,
            keeps_false_rows=True,
        )
        removal_count = merger.set_exclusions(removed, new)
        merger.tables["bad_rows"] += removed.tables.get("bad_rows", [])
    new_indices = {old_index: first_kept + offset for offset, old_index in enumerate(kept)}
    for part in _stream_previous_parts(previous, with_statements=not is_snapshot):
        if part.file_index in new_indices:
            merger.add_part(part, new_indices[part.file_index], applies_exclusions=True)
    for part in _stream_new_parts(new, with_direct_scans=not is_snapshot):
        merger.add_part(part, first_new + part.file_index, applies_exclusions=False)
    merger.tables["bad_rows"] += new.tables.get("bad_rows", [])
    require(
        is_snapshot or any(merger.link_counts.values()),
        "That would remove every triple of the graph.",
    )
    merger.remove_unused_files()

    kept_files = [(old.inputs[index], old.reports[index] | {"kept": True}) for index in kept]
    new_files = list(zip(request.fingerprints, new.reports, strict=True))
    for _, report in new_files if is_edit else ():
        report["added"] = True  # so a clean copy merges its links into the earlier files
    files = new_files + kept_files if is_snapshot else kept_files + new_files
    for file_index, (_, report) in enumerate(files):
        if is_edit or (not is_snapshot and old.direct_scans):
            report["edited"] = True  # the file no longer holds exactly the graph's links
        if not is_snapshot:
            report["links"] = merger.link_counts[file_index]
    old_removals = [] if is_snapshot else old.removal_files
    return merger.tables, ReadMetadata(
        inputs=[fingerprint for fingerprint, _ in files],
        reports=[report for _, report in files],
        extra_columns=merger.extra_columns,
        has_provenance=new.provenance or (old.has_provenance and not is_snapshot),
        direct_scans=[asdict(scan) for scan in new.direct] if is_snapshot else [],
        is_edited=is_edit or (old.is_edited and not is_snapshot),
        removal_count=removal_count,
        removal_files=old_removals + list_input_urls(Inputs(request.removals)),
    )


def stream_decoded_statements(manifest: Manifest, extra_columns: list[str]) -> Iterator[pa.Table]:
    """Yield a version's statements from its shards, for Parquet inputs that were not copied."""
    from aeke.graph.dictionaries import take_dictionary_entries
    from aeke.graph.stored import StoredGraph

    graph = StoredGraph(manifest)
    provenance_shards = manifest.list_shards("provenance")
    names = [graph.load_table(table).select(["name"]) for table in DICTIONARIES]
    for index, triples in enumerate(manifest.iter_shards("triples")):
        other_columns = {}
        if provenance_shards:
            provenance = provenance_shards[index].read_parquet()
            column_names = ["source", "confidence", *extra_columns]
            other_columns = dict(zip(column_names, provenance.columns[1:], strict=True))
            triples = triples.take(np.searchsorted(triples["id"], provenance["triple"]))
        triple_columns = {
            column: take_dictionary_entries(dictionary, triples[column].to_numpy())["name"]
            for column, dictionary in zip(TRIPLE_COLUMNS, names, strict=True)
        }
        yield pa.table(triple_columns | other_columns)


def _read_files(
    inputs: Inputs,
    config: ReadConfig,
    output_directory: Location,
    is_partial: bool,
    keeps_false_rows: bool = False,
) -> ReadResult:
    result = read_inputs(inputs, config, output_directory, is_partial, keeps_false_rows)
    for line in describe_reports(result.reports):
        progress.log_message(line)
    return result


def _stream_stored_parts(
    tables: dict[str, list[Location]], extra_columns: list[str]
) -> Iterator[_TablePart]:
    for table in READ:
        for file in tables[table]:  # named TABLE-FILE_INDEX-NUMBER
            yield _TablePart(table, int(file.name.split("-")[1]), extra_columns, file)


def _stream_new_parts(result: ReadResult, with_direct_scans: bool = True) -> Iterator[_TablePart]:
    """`with_direct_scans` includes the user's Parquet files, which a later refresh may lack."""
    yield from _stream_stored_parts(result.tables, result.extra_columns)
    for scan in result.direct if with_direct_scans else ():
        for url in scan.urls:
            with Location(url).open() as stream:
                for batch in pq.ParquetFile(stream).iter_batches(1 << 20):
                    columns = {name: batch[source] for name, source in scan.columns.items()}
                    yield _TablePart("statements", scan.file or 0, [], pa.table(columns))


def _stream_previous_parts(previous: Manifest, with_statements: bool) -> Iterator[_TablePart]:
    metadata = previous.read_metadata
    tables = {table: previous.select_stages("read").list_shards(table) for table in READ}
    if metadata.direct_scans:
        tables["statements"] = []
    yield from _stream_stored_parts(tables, metadata.extra_columns)
    if metadata.direct_scans and with_statements:
        for rows in stream_decoded_statements(previous, metadata.extra_columns):
            yield _TablePart("statements", 0, metadata.extra_columns, rows)


@dataclass
class _Merger:
    output_directory: Location
    extra_columns: list[str]
    tables: dict[str, list[Location]] = field(
        default_factory=lambda: {name: [] for name in (*READ, "bad_rows")}
    )
    link_counts: dict[int, int] = field(default_factory=lambda: defaultdict(int))  # by file index
    # By table and key columns, the keys of the earlier rows to drop.
    exclusions: dict[tuple[str, tuple[str, ...]], pa.Array] = field(default_factory=dict)

    def set_exclusions(self, removed: ReadResult, new: ReadResult) -> int:
        """Exclude the rows of `removed` and those that `new` replaces. Return the triple count."""
        keys: dict[tuple[str, tuple[str, ...]], list[pa.Array]] = defaultdict(list)
        for part in _stream_new_parts(removed):
            # A table of links may repeat the labels and properties of its ends, which must stay.
            is_description = part.table in ("attribute_statements", "name_statements")
            if not is_description or removed.reports[part.file_index]["literals"]:
                columns = REMOVAL_KEYS[part.table]
                keys[part.table, columns] += _join_columns(part.read_rows(), columns).chunks
        for part in _stream_new_parts(new, with_direct_scans=False):
            if replaced := REPLACEMENT_KEYS.get(new.reports[part.file_index]["role"]):
                keys[part.table, replaced] += _join_columns(part.read_rows(), replaced).chunks
        self.exclusions = {key: pa.chunked_array(chunks).unique() for key, chunks in keys.items()}
        return len(self.exclusions.get(("statements", TRIPLE_COLUMNS), ()))

    def add_part(self, part: _TablePart, file_index: int, applies_exclusions: bool) -> None:
        rows = part.read_rows()
        original_count, files = len(rows), self.tables[part.table]
        for (table, columns), keys in self.exclusions.items():
            if applies_exclusions and table == part.table:
                rows = rows.filter(pc.invert(pc.is_in(_join_columns(rows, columns), keys)))
        extra_columns = self.extra_columns if part.table == "statements" else []
        self.link_counts[file_index] += len(rows) if part.table == "statements" else 0
        is_unchanged = (len(rows), file_index) == (original_count, part.file_index) and (
            not extra_columns or extra_columns == part.extra_columns
        )
        if isinstance(part.source, Location) and is_unchanged:
            files.append(part.source)
        elif len(rows):
            rows = rows.select([name for name in rows.column_names if name != "file"])
            file_name = f"{part.table}-{file_index:05}-{len(files):05}.parquet"
            files.append(self.output_directory / file_name)
            rows = rows.append_column("file", pa.repeat(file_index, len(rows)))
            Part(part.table, files[-1], extra_columns).write(rows)

    def remove_unused_files(self) -> None:
        used = {file for files in self.tables.values() for file in files}
        for file in self.output_directory.get_file_sizes().keys() - used:
            file.remove()


def _join_columns(rows: pa.Table, columns: Sequence[str]) -> pa.ChunkedArray:
    texts = [rows[name].cast(pa.large_string()).fill_null("") for name in columns]
    return pc.binary_join_element_wise(*texts, pa.scalar("\0", pa.large_string()))
