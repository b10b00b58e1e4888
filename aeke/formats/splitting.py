"""Copy an input in its own format, with selected rows redirected to a second file."""

import io
import json
import re
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyoxigraph import RdfFormat

from aeke.formats.columnar import BATCH_ROWS
from aeke.formats.delimited_dialect import SEPARATORS
from aeke.formats.disk_errors import translate_disk_errors
from aeke.formats.job import Job
from aeke.formats.json_graphs import find_graphs, normalize_graph
from aeke.formats.lines import mask_lines
from aeke.formats.rdf_copy import split_document
from aeke.formats.streams import translate_read_errors
from aeke.formats.writing import open_outputs
from aeke.store.location import Location

BATCH_LINES = 1 << 14
MAX_DEPENDENCY_DEPTH = 16  # of annotations on annotations
NUMBER_MARK = uuid.uuid4().hex  # marks a float kept as text, so the id 1.10 does not become 1.1

# Takes a job that has been read, the sorted line numbers to remove, and the two output streams.
Splitter = Callable[[Job, np.ndarray, IO[bytes], IO[bytes]], None]


def split_input(
    job: Job, lines: np.ndarray, kept: Location, removed: Location, splitter: Splitter | None = None
) -> None:
    with (
        open_outputs(kept, removed) as [to_kept, to_removed],
        translate_read_errors(job.input.name),
        translate_disk_errors(),
    ):
        default = _split_lines if job.is_line_based else SPLITTERS[job.notes.get("format", "TSV")]
        (splitter or default)(job, _add_dependent_lines(job, np.unique(lines)), to_kept, to_removed)


def _add_dependent_lines(job: Job, lines: np.ndarray) -> np.ndarray:
    """Return `lines` with the lines that describe only them, such as their annotations."""
    if not job.dependent_lines:
        return lines
    dependents, owners = (
        column.to_numpy() for column in pa.concat_tables(job.dependent_lines).columns
    )
    for _ in range(MAX_DEPENDENCY_DEPTH):
        is_removed = np.isin(owners, lines)
        extended = np.union1d(lines, np.setdiff1d(dependents[is_removed], dependents[~is_removed]))
        if len(extended) == len(lines):
            break
        lines = extended
    return lines


def _split_lines(job: Job, lines: np.ndarray, kept: IO[bytes], removed: IO[bytes]) -> None:
    """Every byte goes to one of the files. The header and other context lines go to both."""
    targets: dict[int, tuple[IO[bytes], ...]] = dict.fromkeys(lines.tolist(), (removed,))
    for context in job.context_lines:  # the owner 0 is the whole file
        is_needed = np.isin(context["owner"].to_numpy(), np.append(lines, 0))
        targets |= dict.fromkeys(context["line"].to_numpy()[is_needed].tolist(), (kept, removed))
    if job.header_line:
        targets[job.header_line] = kept, removed

    def copy_lines(source: Iterator[str], *targets: IO[bytes]) -> None:
        while text := "".join(islice(source, BATCH_LINES)):
            for target in targets:
                target.write(text.encode(job.encoding, "surrogateescape"))

    with job.open_stream() as stream:
        file = io.TextIOWrapper(stream, job.encoding, "surrogateescape", newline="")
        first = file.readline()
        if first.startswith("\ufeff"):
            copy_lines(iter("\ufeff"), kept, removed)
        source = chain([first.removeprefix("\ufeff")], file)
        next_line = 1
        for line in sorted(targets):
            copy_lines(islice(source, line - next_line), kept)
            next_line = line + job.multiline_rows.get(line, 1)
            copy_lines(islice(source, next_line - line), *targets[line])
        copy_lines(source, kept)


def _split_parquet(job: Job, lines: np.ndarray, kept: IO[bytes], removed: IO[bytes]) -> None:
    with job.open_seekable() as stream:
        file, first = pq.ParquetFile(stream), 1
        writer = partial(pq.ParquetWriter, schema=file.schema_arrow, compression="zstd")
        with writer(kept) as to_kept, writer(removed) as to_removed:
            for batch in file.iter_batches(BATCH_ROWS):
                is_removed = mask_lines(lines, first, len(batch))
                to_kept.write_batch(batch.filter(~is_removed))
                to_removed.write_batch(batch.filter(is_removed))
                first += len(batch)


def load_json(content: bytes) -> Any:
    return json.loads(content, parse_float=NUMBER_MARK.__add__)


def dump_json(job: Job, value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=job.encoding != "utf-8")
    return re.sub(f'"{NUMBER_MARK}([^"]+)"', r"\1", text).encode()


def _split_json(job: Job, lines: np.ndarray, kept: IO[bytes], removed: IO[bytes]) -> None:
    with job.open_utf8() as stream:
        document = load_json(stream.read())
    graphs = find_graphs(document)
    removed_lines = set(lines.tolist())
    line_numbers = count(1)
    removed_rows = list[Any]()
    for nodes, rows in graphs or [([], document)]:
        numbered = [(next(line_numbers), row) for row in rows]
        selected = [
            row for line, row in numbered if line in removed_lines or line == job.header_line
        ]
        # Without the nodes beside it, an edge must name its ends by id.
        has_objects = graphs and all(isinstance(row, dict) for row in selected)
        removed_rows += normalize_graph(job, nodes, selected)[1] if has_objects else selected
        rows[:] = [row for line, row in numbered if line not in removed_lines]
    removed_document: Any = {"edges": removed_rows} if graphs else removed_rows
    for target, value in (kept, document), (removed, removed_document):
        target.write(dump_json(job, value))


DOCUMENT_SYNTAXES = RdfFormat.TURTLE, RdfFormat.TRIG, RdfFormat.RDF_XML, RdfFormat.JSON_LD
# By the name that a report gives the format. A workbook and a table in memory have none.
SPLITTERS: dict[str, Splitter] = {
    **dict.fromkeys([*SEPARATORS.values(), "JSON Lines", "OBO", "empty"], _split_lines),
    **dict.fromkeys([RdfFormat.N_TRIPLES.name, RdfFormat.N_QUADS.name], _split_lines),
    **{syntax.name: partial(split_document, syntax) for syntax in DOCUMENT_SYNTAXES},
    "Parquet": _split_parquet,
    "JSON": _split_json,
}
