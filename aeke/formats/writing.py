"""Write a table in the format of its file extension."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.errors import InputError
from aeke.formats import spreadsheet
from aeke.formats.cells import add_formula_guard, cast_to_text
from aeke.formats.disk_errors import translate_disk_errors
from aeke.formats.extensions import split_name
from aeke.formats.lines import join_bytes
from aeke.store.location import Location

BATCH_ROWS = 2**16

Writer = Callable[[pa.Schema, Iterable[pa.RecordBatch], IO[bytes]], None]


def check_writable(to: Location) -> None:
    _, extension, compression = split_name(to.name)
    if extension not in WRITERS:
        raise InputError(
            f"{to}: cannot tell the format. End the name with one of {', '.join(WRITERS)}."
        )
    if compression and extension in (".parquet", ".xlsx"):
        raise InputError(f"{to}: a {extension} file is compressed already. End the name there.")


def rename_batches(batches: pa.RecordBatchReader, names: Sequence[str]) -> pa.RecordBatchReader:
    schema = pa.schema(zip(names, batches.schema.types, strict=True))
    return pa.RecordBatchReader.from_batches(schema, (b.rename_columns(names) for b in batches))


def write_table(batches: pa.RecordBatchReader, to: Location) -> int:
    """Write all the rows or none, and return their number."""
    return write_tables([batches], [to])[0]


def write_tables(tables: Iterable[pa.RecordBatchReader], targets: Sequence[Location]) -> list[int]:
    """Write each table to its target, all or none, and return their row counts."""
    for target in targets:
        check_writable(target)
    row_counts = [0] * len(targets)

    def slice_batches(index: int, table: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        for batch in table:
            row_counts[index] += len(batch)
            starts = range(0, len(batch), BATCH_ROWS)
            yield from (batch.slice(start, BATCH_ROWS) for start in starts)

    with open_outputs(*targets) as streams:
        for index, table in enumerate(tables):
            write = WRITERS[split_name(targets[index].name)[1]]
            write(table.schema, slice_batches(index, table), streams[index])
    return row_counts


@contextmanager
def open_outputs(*targets: Location) -> Iterator[list[Any]]:
    """Yield a stream for each target, compressed if its name says so.

    No target is replaced until all the streams have been flushed.
    """
    with ExitStack() as commits:
        files = [commits.enter_context(_open_output(target)) for target in targets]
        with ExitStack() as compressors:
            codecs = (split_name(target.name)[2] for target in targets)
            yield [
                compressors.enter_context(pa.CompressedOutputStream(file, codec)) if codec else file
                for file, codec in zip(files, codecs, strict=True)
            ]
        for file in files:
            file.flush_buffer()


@contextmanager
def _open_output(target: Location) -> Iterator["_OutputStream"]:
    with translate_disk_errors(target), target.open_for_writing() as stream:
        yield _OutputStream(stream, target)


class _OutputStream(io.RawIOBase):
    """Attributes a failed write to its target, before a reader attributes it to the input."""

    def __init__(self, stream: IO[bytes], target: Location) -> None:
        self._stream, self._target = stream, target

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with translate_disk_errors(self._target):
            return self._stream.write(data)

    def tell(self) -> int:
        return self._stream.tell()

    def flush_buffer(self) -> None:
        with translate_disk_errors(self._target):
            self._stream.flush()


def _write_delimited(
    separator: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: IO[bytes]
) -> None:
    # pyarrow's writer quotes every string, which tools like cut and awk would show.
    def write_rows(columns: list[pa.Array]) -> None:
        cells = [format_cells(column, separator, separator == ",") for column in columns]
        if len(cells) == 1:  # an unquoted empty cell would be a blank line
            cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0])]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
        stream.write(memoryview(join_bytes(pc.binary_join_element_wise(*cells, separator))))

    write_rows([pa.array([name]) for name in schema.names])
    for batch in batches:
        write_rows(batch.columns)


def format_cells(column: pa.Array, separator: str, guards_formulas: bool) -> pa.Array:
    cells = cast_to_text(column).fill_null("")
    if pa.types.is_primitive(column.type):
        return cells
    if guards_formulas:
        cells = add_formula_guard(cells)
    # Where a comma is the decimal mark, spreadsheets split a CSV at semicolons.
    special = r'["\t\r\n,;]' if separator == "," else rf'["\t\r\n{separator}]'
    padded = pc.not_equal(pc.utf8_trim_whitespace(cells), cells)
    needs_quotes = pc.or_(pc.match_substring_regex(cells, special), padded)
    if not needs_quotes.true_count:
        return cells
    escaped = pc.replace_substring(cells.filter(needs_quotes), '"', '""')
    quoted = pc.binary_join_element_wise('"', escaped, '"', "")
    return pc.replace_with_mask(cells, needs_quotes, quoted)


def _write_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: IO[bytes]) -> None:
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_jsonl(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: IO[bytes]) -> None:
    for batch in batches:
        pieces: list[pa.Array | str] = []
        for name, column in zip(schema.names, batch.columns, strict=True):
            pieces += [f"{', ' if pieces else '{'}{_to_json(name)}: ", _format_json_values(column)]
        stream.write(memoryview(join_bytes(pc.binary_join_element_wise(*pieces, "}\n", ""))))


_to_json = partial(json.dumps, ensure_ascii=False)


def _format_json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):  # JSON has no NaN and no infinity
        column = pc.if_else(pc.is_finite(column), column, None)
    texts = cast_to_text(column)
    bare = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_nested
    if not any(test(column.type) for test in bare):
        special = pc.match_substring_regex(texts, r'["\\\x00-\x1f]').fill_null(False)
        escaped = pa.array(map(_to_json, texts.filter(special).to_pylist()), pa.string())
        quoted = pc.binary_join_element_wise('"', texts, '"', "")
        texts = pc.replace_with_mask(quoted, special, escaped)
    return pc.if_else(column.is_valid(), texts, "null")


WRITERS: dict[str, Writer] = {
    ".tsv": partial(_write_delimited, "\t"),
    ".csv": partial(_write_delimited, ","),
    ".parquet": _write_parquet,
    ".jsonl": _write_jsonl,
    ".xlsx": spreadsheet.write_workbook,
}
