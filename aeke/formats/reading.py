"""Read the user's inputs: all of them into Parquet, or one of them into memory."""

import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, compress, count
from typing import Any

import pyarrow as pa

from aeke import progress
from aeke.errors import InputError
from aeke.formats import (
    columnar,
    delimited,
    direct,
    graphml,
    json_lines,
    obo,
    rdf,
    sparql,
    spreadsheet,
)
from aeke.formats.column_names import FIELDS, get_default_name
from aeke.formats.config import ReadConfig
from aeke.formats.detection import detect_family
from aeke.formats.input_expansion import attach_headers, expand_source, resolve_inputs
from aeke.formats.inputs import Input, Inputs, Source
from aeke.formats.job import MIN_BAD_ROWS, NOT_UTF8, WRONG_FORMAT_REMEDY, Job, ReadTables
from aeke.formats.parts import PartWriter
from aeke.formats.reports import (
    COUNT_OF_TABLE,
    COUNTS,
    build_report,
    describe_report,
    merge_part_reports,
)
from aeke.formats.row_markers import check_chosen_columns
from aeke.formats.streams import ENCODING_REMEDY, translate_read_errors
from aeke.formats.tables import STATEMENT_COLUMNS
from aeke.formats.vocabulary import convert_labels_to_rules
from aeke.store.location import Location
from aeke.store.schemas import READ, TEXT, TRIPLE_COLUMNS, Scan

# The reader of each family in extensions.FAMILIES.
READERS: dict[str, Callable[[Job], Iterator[ReadTables]]] = {
    "text": delimited.read_delimited,
    "parquet": columnar.read_parquet,
    "json": json_lines.read_json,
    "spreadsheet": spreadsheet.read_workbook,
    "rdf": rdf.read_rdf,
    "sparql": sparql.read_results,
    "graphml": graphml.read_graphml,
    "obo": obo.read_obo,
    "memory": columnar.read_memory,
}

# The one table that each kind of side file fills. A file of triples may fill them all.
TABLE_OF_ROLE = {
    "attributes": "attribute_statements",
    "types": "type_statements",
    "names": "name_statements",
    "ontology": "ontology",
    "documents": "documents",
    "labels": "labels",
}
MAX_THREADS = 8  # each holds a part in memory


@dataclass(frozen=True)
class ReadResult:
    tables: dict[str, list[Location]]  # every table of schemas.READ, and any "bad_rows" (CSV)
    direct: list[Scan]  # the user's Parquet, which the engines read as it is
    extra_columns: list[str]
    provenance: bool  # whether any statement has a source, a confidence or an extra column
    reports: list[dict[str, Any]]  # a statement's `file` is an index into these


def read_inputs(
    inputs: Inputs,
    config: ReadConfig,
    directory: Location,
    partial: bool = False,
    keeps_false_rows: bool = False,
) -> ReadResult:
    """Parse `inputs` in parallel into Parquet files under `directory`.

    `partial` inputs are a change to a graph, so any of them may be empty.
    """
    jobs = create_jobs(resolve_inputs(inputs), config)
    for job in jobs:
        job.partial, job.keeps_false_rows = partial, keeps_false_rows
    writers = _convert_to_parts(jobs, directory)
    _check_bad_row_share(jobs)
    if not partial:
        _check_not_empty(jobs)
        check_chosen_columns(jobs)
    _check_headers(jobs)

    parts = [part for writer in writers for part in writer.parts]
    extras = list(dict.fromkeys(name for part in parts for name in part.extras))
    tables: dict[str, list[Location]] = {name: [] for name in READ}
    for part in parts:
        part.add_extra_columns(extras)
        tables.setdefault(part.table, []).append(part.location)
    provenance = any(writer.provenance for writer in writers)
    return ReadResult(tables, _list_scans(jobs), extras, provenance, list(map(build_report, jobs)))


def read_triples(
    source: Source,
    config: ReadConfig = ReadConfig(),  # noqa: B008
    blank: str | None = None,
    keeps_false_rows: bool = True,
) -> pa.Table:
    """Return the links of `source` in file order, with duplicates.

    The columns are head, relation, tail and line; source and confidence if present; then the
    extra columns, as text. If `blank` is given, it replaces an empty head or tail.
    """
    empty = READ["statements"].empty_table().select([*TRIPLE_COLUMNS, "line"])
    rows = _collect_table(
        source, "triples", config, "statements", empty, blank, keeps_false_rows=keeps_false_rows
    )
    standard_names = [name for name in STATEMENT_COLUMNS if name in rows.column_names]
    return rows.select(
        standard_names + [name for name in rows.column_names if name not in standard_names]
    )


def read_label_cells(source: Source, graph_columns: Collection[str] = ()) -> pa.Table:
    """Return the rows of `source` that have a verdict, as text. `location` is file:line."""
    schema = pa.schema(dict.fromkeys(chain(*FIELDS["labels"], ["location"]), TEXT))
    empty = schema.empty_table()
    return _collect_table(
        source, "labels", ReadConfig(), "labels", empty, graph_columns=graph_columns
    )


def iter_verdict_cells(
    source: Source, graph_columns: Collection[str]
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Yield the verdict column's name and its cells, a batch at a time, and report nothing."""
    for job in create_jobs(attach_headers(expand_source(source, "labels")), ReadConfig()):
        job.graph_columns = graph_columns
        yield from (
            (job.notes["columns"]["verdict"], rows["verdict"]) for _, rows in _iter_tables(job)
        )


def read_ontology(sources: list[Source]) -> pa.Table:
    """Return the rule, subject, object and any `confidence` of each rule in `sources`."""
    empty = READ["ontology"].empty_table()
    tables = (
        _collect_table(source, "ontology", ReadConfig(), "ontology", empty) for source in sources
    )
    return pa.concat_tables(tables, promote_options="default")


def read_job_links(job: Job) -> Iterator[pa.Table]:
    """Yield the head, relation, tail and line of the links of `job`, in batches."""
    batches = (rows for table, rows in _iter_tables(job) if table == "statements")
    return (rows.select([*TRIPLE_COLUMNS, "line"]) for rows in batches)


def _convert_to_parts(jobs: list[Job], directory: Location) -> list[PartWriter]:
    sizes = [_get_size(job.input) for job in jobs]
    stop, lock = threading.Event(), threading.Lock()

    def convert_file(file: int) -> PartWriter:
        job = jobs[file]
        writer = PartWriter(directory, file, background)
        done = 0
        for table, rows in _iter_tables(job, _read_or_scan):
            if stop.is_set():
                return writer
            writer.add_rows(table, rows)
            with lock:
                advance(max(job.position - done, 0))
            done = max(done, job.position)
        writer.close()
        with lock:
            advance(max(sizes[file] - done, 0))
        return writer

    threads = min(pa.cpu_count(), MAX_THREADS)
    with (
        progress.track_task("Reading", sum(sizes)) as advance,
        ThreadPoolExecutor(threads) as background,
        ThreadPoolExecutor(threads) as pool,
    ):
        try:
            return list(pool.map(convert_file, range(len(jobs))))
        finally:
            stop.set()  # after an error or Ctrl-C, the other files stop at their next block


def _collect_table(
    source: Source,
    role: str,
    config: ReadConfig,
    table: str,
    empty: pa.Table,
    blank: str | None = None,
    graph_columns: Collection[str] = (),
    keeps_false_rows: bool = True,
) -> pa.Table:
    tables = [empty]
    jobs = create_jobs(attach_headers(expand_source(source, role)), config)
    for job in jobs:
        job.blank, job.graph_columns, job.keeps_false_rows = blank, graph_columns, keeps_false_rows
        tables += [rows for name, rows in _iter_tables(job) if name == table]
    _check_bad_row_share(jobs)
    _check_headers(jobs)
    for report, _ in merge_part_reports(list(map(build_report, jobs))):
        counted = {name for name in COUNTS if report[name]}
        if report["passed_over"] or counted - {"rows", "links", "types", "rules"}:
            progress.log_message(describe_report(report))  # skipped rows are always reported
    if all(job.input.location and "format" not in job.notes for job in jobs):
        raise jobs[0].build_error("the file is empty.")
    return pa.concat_tables(tables, promote_options="default")


def create_jobs(inputs: list[Input], config: ReadConfig) -> list[Job]:
    """Return a job for each of `inputs`, with a number that scopes its blank nodes."""
    is_rdf = [file.family == "rdf" or file.extension == ".json" for file in inputs]
    # A file that only its content can identify as RDF is numbered after the named ones.
    named_count = sum(file.role == "triples" for file in compress(inputs, is_rdf))
    counters = {True: count(), False: count(named_count)}
    pairs = zip(inputs, is_rdf, strict=True)
    return [Job(file, config, next(counters[is_named])) for file, is_named in pairs]


def _get_size(input_file: Input) -> int:
    with translate_read_errors(input_file.name):
        return (input_file.location.get_size() or 1) if input_file.location else 1


def _read_input(job: Job) -> Iterator[ReadTables]:
    return READERS[detect_family(job)](job)


def _read_or_scan(job: Job) -> Iterator[ReadTables]:
    names = direct.find_direct_columns(job)
    return direct.read_types_and_rules(job, names) if names else _read_input(job)


def _list_scans(jobs: list[Job]) -> list[Scan]:
    """Return a scan for each source and layout among the `jobs` that were not converted."""
    scans: dict[tuple[str, ...], Scan] = {}
    for file, job in enumerate(jobs):
        if job.notes.get("direct"):
            names = job.notes["columns"]
            key = (job.input.source or job.input.name, *names.values())
            scans.setdefault(key, Scan([], names, file)).urls.append(str(job.input.location))
    return list(scans.values())


def _iter_tables(
    job: Job, read: Callable[[Job], Iterator[ReadTables]] = _read_input
) -> Iterator[tuple[str, pa.Table]]:
    """Yield the batches that `read` gives for `job`, each with its table's name."""
    expected = TABLE_OF_ROLE.get(job.input.role)
    extra_names: dict[str, None] = {}
    with translate_read_errors(job.input.name):
        for parsed in chain(read(job), [{}]):
            yield from job.flush_rejected_rows().items()
            for table, rows in parsed.items():
                if expected in (None, table) and len(rows):
                    job.counts[COUNT_OF_TABLE.get(table, "links")] += len(rows)
                    yield table, rows
            if expected == "ontology" and len(names := parsed.get("name_statements", ())):
                yield expected, convert_labels_to_rules(names)
            if expected is None and "statements" in parsed:
                extra_names |= dict.fromkeys(parsed["statements"].column_names)
    job.notes["carried"] = [name for name in extra_names if name not in STATEMENT_COLUMNS]


def _check_bad_row_share(jobs: list[Job]) -> None:
    """Raise if `--on-bad-row skip` rejected most rows of all `jobs`, or of one large input."""
    total = sum(job.counts["set_aside"] - job.counts["rows"] for job in jobs)
    for job in jobs:
        bad_count, good_count = job.counts["set_aside"], job.counts["rows"]
        if bad_count > good_count and (total > 0 or bad_count >= MIN_BAD_ROWS):
            line, problem, text = job.cache["first_bad_row"]
            remedy = ENCODING_REMEDY if problem == NOT_UTF8 else WRONG_FORMAT_REMEDY
            raise job.build_error(
                f"{problem}: {text[:120]!r}. {bad_count:,} of its {bad_count + good_count:,} rows"
                f" are bad, which is too many to set aside. {remedy}",
                line,
            )


def _check_headers(jobs: list[Job]) -> None:
    """Refuse a part without a header if an earlier part's header has another column order."""
    reordered = {}
    for job in jobs:
        if job.input.role != "triples" or not job.input.source or job.config.columns:
            continue
        key = job.input.source, job.notes.get("format")
        if job.header_line and job.is_reordered:
            reordered[key] = job.input.name
        elif key in reordered and job.notes.get("columns", {}).get("head") == get_default_name(0):
            raise job.build_error(
                f"it has no header, and that of {reordered[key]} does not start with the head, the"
                " relation and the tail. Add a header, or give this file's order, as in"
                " --columns head,tail,relation."
            )


def _check_not_empty(jobs: list[Job]) -> None:
    for role in dict.fromkeys(["triples", *(job.input.role for job in jobs)]):
        role_jobs = [job for job in jobs if job.input.role == role]
        count_name = COUNT_OF_TABLE[TABLE_OF_ROLE.get(role, "statements")]
        if not role_jobs:
            raise InputError("No triples were given.")
        if any(job.counts[count_name] for job in role_jobs):
            continue
        what = "links between entities" if role == "triples" else count_name
        if any("format" in job.notes for job in role_jobs):
            raise role_jobs[0].build_error(
                f"there are no {what}. {describe_report(build_report(role_jobs[0]))}."
            )
        raise role_jobs[0].build_error(f"it is empty, so there are no {what}.")
