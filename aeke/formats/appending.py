"""Copy an input without some of its rows, and with further links in its own format and layout."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from io import SEEK_END
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyoxigraph import RdfFormat

from aeke.errors import InputError
from aeke.formats.cells import cast_to_text
from aeke.formats.delimited_dialect import SEPARATORS
from aeke.formats.job import Job
from aeke.formats.json_graphs import find_graphs
from aeke.formats.layout import Layout
from aeke.formats.lines import join_bytes
from aeke.formats.property_graph import get_id_space
from aeke.formats.rdf import Document
from aeke.formats.rdf_copy import split_document
from aeke.formats.rdf_terms import format_graphs, format_triples
from aeke.formats.reading import read_job_links
from aeke.formats.splitting import DOCUMENT_SYNTAXES, NUMBER_MARK, dump_json, load_json, split_input
from aeke.formats.verdict_columns import EXTRA_PREFIX
from aeke.formats.writing import format_cells
from aeke.store.legacy_ids import UNGUARDED
from aeke.store.location import Location
from aeke.store.schemas import TRIPLE_COLUMNS

LINE_SYNTAXES = RdfFormat.N_TRIPLES, RdfFormat.N_QUADS
RDF_SYNTAXES = {syntax.name: syntax for syntax in (*LINE_SYNTAXES, *DOCUMENT_SYNTAXES)}
SEPARATOR_BY_FORMAT = {name: separator for separator, name in SEPARATORS.items()}


class NotAppendableError(Exception):
    """The input's layout cannot express an added link. The message is a sentence."""


def write_extended_copy(
    job: Job,
    lines: np.ndarray,
    added: pa.Table,
    path: Path,
    literal_jobs: Sequence[Job] = (),
    selects: bool = False,
) -> None:
    """Write the input of `job`, which has been read, to `path` without the rows at `lines`.

    With `selects`, only those rows are written. `added` has head, relation, tail, source,
    confidence and the extra columns. An RDF copy also gets the literals of `literal_jobs`.
    """
    input_format = job.notes["format"]
    paths = [path, path.with_name("discarded")]
    kept, removed = map(Location.of, paths[::-1] if selects else paths)
    syntax = RDF_SYNTAXES.get(input_format)
    statements = _format_statements(added, literal_jobs, input_format) if syntax else None
    if syntax in DOCUMENT_SYNTAXES and not job.is_line_based:
        additions = (None, statements) if selects else (statements, None)
        split_input(job, lines, kept, removed, partial(split_document, syntax, added=additions))
    else:
        split_input(job, lines, kept, removed)
        if statements is not None:
            _append_lines(job, path, statements)
        elif len(added):
            _append_rows(job, path, added)
    if not selects:
        _check_links(job, path, added)


def _format_statements(added: pa.Table, literal_jobs: Sequence[Job], input_format: str) -> pa.Array:
    parts = format_triples(added), format_graphs(added, input_format), "."
    lines = [pc.binary_join_element_wise(*parts, " ", null_handling="skip")]
    for job in literal_jobs:
        with job.open_utf8() as stream:
            for batch in Document(job, stream, RDF_SYNTAXES[job.notes["format"]]).read_statements():
                literals = batch.filter(pc.match_substring_regex(batch, r'^\S+ \S+ "'))
                lines.append(pc.ascii_rtrim(literals, "\r\n"))
    return pa.concat_arrays(lines)


def _append_rows(job: Job, path: Path, added: pa.Table) -> None:
    input_format = job.notes["format"]
    layout = job.cache.get("link_layout")
    if layout is None or input_format == "OBO":
        raise NotAppendableError(f"Links cannot be added to {job.input.name}: {input_format}.")
    cells = _map_cells_to_columns(layout, added)
    if input_format == "Parquet":
        _append_to_parquet(job, path, cells)
    elif input_format in SEPARATOR_BY_FORMAT:
        separator = SEPARATOR_BY_FORMAT[input_format]
        is_guarded = separator not in "\t " and job.notes.get(UNGUARDED) is not False
        is_guarded &= layout.header is not None
        columns = [
            format_cells(cells.get(name, pa.nulls(len(added), pa.string())), separator, is_guarded)
            for name in layout.names
            if name not in job.input.partition
        ]
        _append_lines(job, path, pc.binary_join_element_wise(*columns, separator))
    else:
        _append_to_json(job, path, layout, pa.table(cells).to_pylist())


def _map_cells_to_columns(layout: Layout, added: pa.Table) -> dict[str, pa.Array]:
    """Return the text of `added` by the input's column names."""
    columns = {name: cast_to_text(added[name].combine_chunks()) for name in added.column_names}
    cells = {name: columns[field] for field, name in layout.fields.items()}
    for name in (layout.fields[end] for end in ("head", "tail")):
        for space in get_id_space(name) if layout.dialect == "neo4j-admin" else ():
            cells[name] = pc.replace_substring_regex(cells[name], f"^{re.escape(space)}:", "")
    for name in set(layout.names) - set(cells):
        extra_column = columns.get(EXTRA_PREFIX + name, columns.get(name))
        cells |= {} if extra_column is None else {name: extra_column}
    return cells


def _append_lines(job: Job, path: Path, lines: pa.Array) -> None:
    """Append `lines` with the file's encoding and line ending."""
    with path.open("rb+") as file:
        file.seek(max(file.seek(0, SEEK_END) - 2**16, 0))
        end = file.read()
        newline = "\r\n" if "\r\n".encode(job.encoding) in end else "\n"
        is_open = bool(end) and not end.endswith("\n".encode(job.encoding))
        text = join_bytes(pc.binary_join_element_wise(lines, newline, "")).to_pybytes().decode()
        try:
            file.write((newline * is_open + text).encode(job.encoding) if len(lines) else b"")
        except UnicodeEncodeError as error:
            problem = f"{job.input.name} is in {job.encoding}, which lacks {text[error.start]!r}."
            raise NotAppendableError(problem) from None


def _append_to_parquet(job: Job, path: Path, cells: dict[str, pa.Array]) -> None:
    source = pq.ParquetFile(path.rename(path.with_name("without-additions")))
    schema = source.schema_arrow
    row_count = len(next(iter(cells.values())))
    try:
        columns = [cells.get(f.name, pa.nulls(row_count)).cast(f.type) for f in schema]
        with source, pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for batch in source.iter_batches():
                writer.write_batch(batch)
            writer.write_table(pa.table(columns, schema=schema))
    except pa.ArrowException as error:
        problem = f"An added link does not fit the column types of {job.input.name}: {error}."
        raise NotAppendableError(problem) from None


def _append_to_json(job: Job, path: Path, layout: Layout, rows: list[dict[str, Any]]) -> None:
    """Give each of `rows` the shape and the number types of the input's first link."""
    is_document = job.notes["format"] == "JSON"
    with job.open_utf8() as stream:
        lines = (
            load_json(line) for line in islice(stream, 1000) if line.strip().endswith((b"}", b"]"))
        )
        examples = _find_edge_list(load_json(stream.read())) if is_document else list(lines)
    keys = [layout.fields[end] for end in ("head", "tail")]
    flat = (
        example
        for example in reversed(examples)
        if isinstance(example, list) or all(isinstance(example.get(k), str | int) for k in keys)
    )
    if (example := next(flat, None)) is None:
        raise NotAppendableError(f"Links cannot be added to the nested JSON of {job.input.name}.")
    template = (
        example if isinstance(example, dict) else dict(zip(layout.names, example, strict=False))
    )
    records: list[Any] = [
        {
            name: _parse_like(row[name], template.get(name))
            for name in layout.names
            if row.get(name) is not None
        }
        for row in rows
    ]
    if isinstance(example, list):
        records = [[*map(record.get, template)] for record in records]
    if is_document:
        document = load_json(path.read_bytes())
        _find_edge_list(document).extend(records)
        path.write_bytes(dump_json(job, document))
    else:
        _append_lines(job, path, pa.array([dump_json(job, record).decode() for record in records]))


def _find_edge_list(document: Any) -> list[Any]:
    return graphs[0][1] if (graphs := find_graphs(document)) else document


def _parse_like(text: str, example: Any) -> Any:
    """Return `text` as a JSON value, if that of `example` is no string and `text` is one too."""
    if example is None or (isinstance(example, str) and not example.startswith(NUMBER_MARK)):
        return text
    try:
        return load_json(text.encode())
    except json.JSONDecodeError:
        return text


def _check_links(job: Job, path: Path, added: pa.Table) -> None:
    """Read the copy back, since a layout may transform its cells into other ids."""
    missing, keys = added.select(TRIPLE_COLUMNS), list(TRIPLE_COLUMNS)
    copy = replace(job.input, location=Location.of(path), compression=None)
    problem = ""
    try:
        reader = Job(copy, job.config, job.blank_node_scope, notes=dict(job.notes))
        for links in read_job_links(reader) if len(added) else ():
            missing = missing.join(links.select(keys).cast(missing.schema), keys, None, "left anti")
    except InputError as error:
        problem = f" It would read as: {error}"
    if problem or len(missing):
        triple = tuple((missing or added)[part][0].as_py() for part in keys)
        raise NotAppendableError(f"The layout of {job.input.name} cannot hold {triple}.{problem}")
