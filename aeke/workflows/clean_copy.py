"""Write the clean graph as copies of its input files, in their own formats."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from aeke import progress
from aeke.engines.duckdb import DuckDbEngine
from aeke.errors import InputError, require
from aeke.formats.appending import RDF_SYNTAXES, write_extended_copy
from aeke.formats.config import ReadConfig
from aeke.formats.extensions import split_name
from aeke.formats.header_files import find_header_file
from aeke.formats.input_digests import find_unchanged_input
from aeke.formats.inputs import Input
from aeke.formats.job import Job
from aeke.formats.rdf import restore_id_scheme
from aeke.formats.reading import create_jobs, read_job_links
from aeke.formats.splitting import SPLITTERS, split_input
from aeke.formats.tables import FILE_NAME
from aeke.formats.writing import open_outputs
from aeke.store.cache import create_scratch_directory
from aeke.store.legacy_ids import UNGUARDED
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import READ, TRIPLE_COLUMNS
from aeke.workflows.clean_table import list_extra_columns
from aeke.workflows.curation.graph_changes import KEY

EXTENSIONS = {"TSV": ".tsv", "CSV": ".csv", "JSON Lines": ".jsonl", "Parquet": ".parquet"}
NUMBERED_LINKS = pa.schema([READ["statements"].field(n) for n in (*TRIPLE_COLUMNS, "line", "file")])
TABLE_REMEDY = (
    "Export the links as a table, by giving a name with another extension, such as .parquet."
)


class _InputFile(NamedTuple):
    report_index: int  # among the read reports
    report: dict[str, Any]
    original: Input | None  # None if it has changed or gone, or was never a file


@dataclass(frozen=True)
class CopyPlan:
    """Which inputs are copied. The links that refreshes have added are appended to the copies."""

    manifest: Manifest
    file: Location | None  # the target, or None for a directory

    @cached_property
    def _inputs(self) -> list[_InputFile]:
        """The files of triples, except added ones that have only links: those are stored."""
        metadata = self.manifest.read_metadata
        return [
            _InputFile(index, report, find_unchanged_input(fingerprint, report["origin"]))
            for index, (fingerprint, report) in enumerate(
                zip(metadata.inputs, metadata.reports, strict=True)
            )
            if report["role"] == "triples"
            and (not report.get("added") or report["nodes"] or report["literals"])
        ]

    @cached_property
    def _merged(self) -> list[_InputFile]:
        """The added RDF files whose literals go into a single copy."""
        is_rdf = [file.report["format"] in RDF_SYNTAXES for file in self._inputs]
        added = [file for file in self._inputs if file.report.get("added")]
        return added if self.file and all(is_rdf) else []

    @cached_property
    def _copied(self) -> list[_InputFile]:
        return self._inputs[: len(self._inputs) - len(self._merged)]

    def explain_uncopyable(self) -> str:
        """Return why the inputs cannot be copied, or an empty string if they can."""
        for _, report, original in self._inputs:
            if report["origin"] is None or report["format"] not in SPLITTERS:
                return f"{report['name']} is in a format that cannot be copied: {report['format']}."
            if original is None:
                return f"{report['origin']['url']} has changed or gone since it was read."
            if original.header and not find_header_file(original):
                return f"The header file of {original.name} has changed or gone since it was read."
        _, report, original = self._copied[0]
        if not (self.file and original):
            return ""
        if len(self._copied) > 1:
            return "There are several inputs, and only a directory can take a copy of each."
        if original.partition and report["format"] == "Parquet":
            return f"{original.name} has columns in its directory names, which a file would lose."
        stem, extension, _ = split_name(self.file.name)
        if stem != original.stem and report["columns"].get("relation") == FILE_NAME:
            return f"The relation of {original.name} is its file name, which a copy would change."
        own = original.extension, EXTENSIONS.get(report["format"])
        if extension not in own:
            return (
                f"The name does not end in {own[1] or own[0]}, as a copy of {original.name} would."
            )
        return ""

    def write_copies(self, sql: DuckDbEngine, kept: Location, removed: Location) -> tuple[int, int]:
        """Apply the tables of `select_changes`. Return the kept and the removed row count."""
        jobs = self._create_jobs()
        jobs, literal_jobs = jobs[: len(self._copied)], jobs[len(self._copied) :]
        self._locate_changes(sql, jobs)
        if self.file:
            _copy_header_file(jobs[0].input, kept)
            self._copy_inputs(sql, jobs, literal_jobs, [(kept, removed)])
        else:
            self._copy_to_directories(sql, jobs, kept, removed)
        self._log_removed_literals()
        return sql.fetch_rows(
            """SELECT count(*) FILTER (NOT is_removed), count(*) FILTER (is_removed) FROM (
                SELECT is_removed FROM located_links WHERE NOT is_gone
                UNION ALL SELECT is_removed FROM appended_links)"""
        )[0]

    def _create_jobs(self) -> list[Job]:
        originals = [file.original for file in self._inputs if file.original]
        jobs = create_jobs(originals, ReadConfig(**self.manifest.config["read"]))
        for job, (_, report, _) in zip(jobs, self._inputs, strict=True):
            restore_id_scheme(job, report)
            job.notes |= {UNGUARDED: report.get(UNGUARDED, False), "format": report["format"]}
            if report.get("added"):
                job.partial, job.blank_node_scope = True, 0
        return jobs

    def _locate_changes(self, sql: DuckDbEngine, jobs: list[Job]) -> None:
        """Create `located_links`, with each copied link's line and status, and `appended_links`."""

        def iter_links() -> Iterator[pa.RecordBatch]:
            for file, job in zip(self._copied, jobs, strict=True):
                for rows in read_job_links(job):
                    rows = rows.append_column("file", pa.repeat(file.report_index, len(rows)))
                    yield from rows.cast(NUMBERED_LINKS).to_batches()

        links = pa.RecordBatchReader.from_batches(NUMBERED_LINKS, iter_links())
        sql.connection.register("links", links)
        is_edited = any(file.report.get("edited") for file in self._copied)
        is_gone = f"({KEY}) NOT IN (SELECT ({KEY}) FROM statements)" if is_edited else "false"
        sql.materialize_table(
            "located_links",
            f"""SELECT file, line, {KEY}, coalesce(is_removed, false) AS is_removed,
                {is_gone} AS is_gone FROM links LEFT JOIN triples_to_remove USING ({KEY})""",
        )
        _check_removable(sql, self.manifest, is_edited)
        # A link goes to the file that it came from if that has its relation, or else to another.
        sql.materialize_table(
            "appended_links",
            f"""WITH counts AS (
                    SELECT file, relation, count(*) AS size FROM located_links GROUP BY ALL),
                added AS (
                    SELECT *, false AS is_removed FROM statements_to_add UNION ALL BY NAME
                    SELECT s.*, coalesce(r.is_removed, false) AS is_removed
                    FROM (FROM statements WHERE {is_edited}) AS s
                    ANTI JOIN located_links USING ({KEY})
                    LEFT JOIN triples_to_remove AS r USING ({KEY}))
                SELECT *, coalesce(
                    (SELECT file FROM counts AS c WHERE c.relation = added.relation
                     ORDER BY c.file = added.file DESC, size DESC, file LIMIT 1),
                    (SELECT file FROM counts GROUP BY file ORDER BY sum(size) DESC, file LIMIT 1)
                ) AS target FROM added""",
        )

    def _copy_inputs(
        self,
        sql: DuckDbEngine,
        jobs: list[Job],
        literal_jobs: list[Job],
        targets: Sequence[tuple[Location, ...]],
    ) -> None:
        metadata = self.manifest.read_metadata
        stored_names = list_extra_columns(self.manifest)
        columns = ", ".join([KEY, "source", "confidence", *stored_names])
        names = [*TRIPLE_COLUMNS, "source", "confidence", *metadata.extra_columns]

        def read_lines(file: int, condition: str) -> np.ndarray:
            query = f"SELECT DISTINCT line FROM located_links WHERE file = {file} AND {condition}"
            return np.sort(sql.stream_batches(query).read_all()["line"].to_numpy())

        def read_links(file: int, condition: str) -> pa.Table:
            query = f"""SELECT {columns} FROM appended_links WHERE target = {file} AND {condition}
                ORDER BY file, line, {KEY}"""
            return sql.stream_batches(query).read_all().rename_columns(names)

        for (file, _, _), job, pair in zip(self._copied, jobs, targets, strict=True):
            removed_lines, gone_lines = read_lines(file, "is_removed"), read_lines(file, "is_gone")
            added, added_and_removed = (
                read_links(file, c) for c in ("NOT is_removed", "is_removed")
            )
            if not (len(gone_lines) or len(added) or len(added_and_removed) or literal_jobs):
                split_input(job, removed_lines, pair[0], pair[1])
                continue
            with create_scratch_directory(self.manifest.root) as directory:
                paths = [Path(directory, name) for name in ("kept", "removed")]
                lines = np.union1d(removed_lines, gone_lines)
                write_extended_copy(job, lines, added, paths[0], literal_jobs=literal_jobs)
                write_extended_copy(job, removed_lines, added_and_removed, paths[1], selects=True)
                with open_outputs(*pair) as streams:
                    for path, stream in zip(paths, streams, strict=True):
                        with path.open("rb") as source:
                            shutil.copyfileobj(source, stream)

    def _copy_to_directories(
        self, sql: DuckDbEngine, jobs: list[Job], *directories: Location
    ) -> None:
        """Copy each input and header file to its path below the directory that they all share."""
        check_empty_directories(directories)
        header_files = sorted(
            {file for job in jobs if job.input.header and (file := find_header_file(job.input))}
        )
        inputs = [*(job.input for job in jobs), *(Input("triples", "", f) for f in header_files)]
        paths = [PurePosixPath("/", str(file.location).replace("://", "/")) for file in inputs]
        # Directories named key=value hold a column, so they are kept even if all files share them.
        roots = [path.parents[len(f.partition)] for path, f in zip(paths, inputs, strict=True)]
        added = {index for index, job in enumerate(jobs) if job.partial}
        root = os.path.commonpath([root for i, root in enumerate(roots) if i not in added])
        names = [
            f"added-{index}-{path.name}" if index in added else str(path.relative_to(root))
            for index, path in enumerate(paths)
        ]
        targets = [tuple(directory / name for directory in directories) for name in names]
        try:
            for file, copies in zip(header_files, targets[len(jobs) :], strict=True):
                for copy in copies:
                    copy.write_bytes(file.read_bytes())
            self._copy_inputs(sql, jobs, [], targets[: len(jobs)])
        except BaseException:
            for directory in directories:  # a partial copy could be mistaken for the whole graph
                directory.remove()
            raise

    def _log_removed_literals(self) -> None:
        reports = self.manifest.read_metadata.reports
        read_count = sum(
            report.get(name, 0) for report in reports for name in ("attributes", "names")
        )
        stored_count = sum(
            map(self.manifest.count_rows, ("attribute_statements", "name_statements"))
        )
        if self.manifest.read_metadata.is_edited and stored_count < read_count:
            progress.log_message(
                f"Attribute values and names that refreshes removed or replaced: "
                f"{read_count - stored_count:,}. The copy has them as its input files do."
            )


def check_empty_directories(directories: Sequence[Location]) -> None:
    for directory in directories:
        require(
            not directory.list_children() and not directory.fs.isfile(directory.path),
            f"{directory} holds something already. Give a new directory, or a file's name.",
        )


def _copy_header_file(original: Input, kept: Location) -> None:
    """Write STEM_header.csv, whose prefix covers both `kept` and its removed rows."""
    if not (original.header and (source := find_header_file(original))):
        return
    name = f"{split_name(kept.name)[0]}_header{split_name(source.name)[1]}"
    target, content = kept.with_name(name), source.read_bytes()
    if target.exists():  # it may be an input, or the header of other files
        require(
            target.read_bytes() == content,
            f"{target} differs from {source.name}, and would be applied to {kept.name}. Delete it,"
            " or write the copy under another name.",
        )
    else:
        target.write_bytes(content)
    progress.log_message(f"The copy's header is in {target}.")


def _check_removable(sql: DuckDbEngine, manifest: Manifest, is_edited: bool) -> None:
    """Refuse a copy that would keep a triple that is to be removed, or lose another one."""
    missing = f"SELECT {KEY} FROM triples_to_remove ANTI JOIN located_links USING ({KEY}) LIMIT 1"
    for triple in [] if is_edited else sql.fetch_rows(missing):
        raise InputError(
            f"This release reads the input without the triple {triple}. {TABLE_REMEDY}"
        )
    shared = """SELECT file, line FROM located_links AS kept
        SEMI JOIN (FROM located_links WHERE is_removed OR is_gone) USING (file, line)
        WHERE NOT (kept.is_removed OR kept.is_gone) LIMIT 1"""
    for file, line in sql.fetch_rows(shared):
        name = manifest.read_metadata.reports[file]["name"]
        raise InputError(
            f"{name}:{line}: the line has both kept and removed triples. {TABLE_REMEDY}"
        )
