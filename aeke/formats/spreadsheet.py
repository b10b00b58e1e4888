"""Read workbooks with calamine, and write them with XlsxWriter."""

import datetime
import io
import math
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from aeke.errors import InputError
from aeke.formats import columns
from aeke.formats.cells import cast_to_text, to_text
from aeke.formats.disk_errors import translate_disk_errors
from aeke.formats.grid import read_rows
from aeke.formats.job import Job, ReadTables
from aeke.formats.positional_layout import infer_positional_layout
from aeke.formats.workbook import Sheet, load_sheets

EXPORT_SHEET_NAME = "AEKE"  # AEKE wrote its cells, so their spaces are not trimmed
MAX_ROWS, MAX_CHARACTERS = 2**20 - 1, 2**15 - 1  # Excel's limits, less the header
EXACT_BELOW = 10**15  # Excel keeps 15 digits of a number


def read_workbook(job: Job) -> Iterator[ReadTables]:
    """Read the sheets that have a header or, if none has, the first non-empty sheet."""
    sheets = [sheet for sheet in load_sheets(job) if any(_iter_rows(sheet))]
    if not sheets:
        return
    samples = [
        [row for _, row in islice(_iter_rows(sheet), columns.SAMPLE_ROWS)] for sheet in sheets
    ]
    layouts = [columns.find_header(sample, job) for sample in samples]
    if not any(layouts):
        layouts[0] = infer_positional_layout(samples[0], job)
    job.notes["format"] = job.input.extension.lstrip(".")
    for sheet, layout in zip(sheets, layouts, strict=True):
        if layout is None:
            job.unread_names.append(f"sheet {sheet.name}")
            continue
        job.sheet_suffix = f"[{sheet.name}]" if len(sheets) > 1 else ""
        job.counts["skipped_lines"] += layout.header or 0
        below = 0 if layout.header is None else layout.header + 1
        ids = list(map(layout.names.index, layout.ids))
        try:
            yield from read_rows(job, layout, islice(_iter_rows(sheet, ids), below, None))
        except _RoundedIdError as rounded:
            problem = "an id is a number of over 15 digits, which a sheet rounds. Store it as text."
            raise job.build_error(problem, *rounded.args) from None


class _RoundedIdError(Exception):
    """An id on this line has been rounded, and so may equal another id."""


def _iter_rows(sheet: Sheet, ids: Sequence[int] = ()) -> Iterator[tuple[int, list[str]]]:
    exact = sheet.name == EXPORT_SHEET_NAME
    for line, row in sheet.iter_rows():
        for index in ids:
            if index < len(row) and type(cell := row[index]) is float and abs(cell) >= EXACT_BELOW:
                raise _RoundedIdError(line)
        cells = [cell if type(cell) is str else _format_cell(cell) for cell in row]
        cells = cells if exact else list(map(str.strip, cells))
        if any(cells):
            yield line, cells


def _format_cell(cell: Any) -> str:
    """Return a non-text `cell` as a spreadsheet displays it: 7, not 7.0."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else to_text(cell)


def write_workbook(schema: pa.Schema, batches: Iterable[pa.RecordBatch], stream: IO[bytes]) -> None:
    # In memory, because a zip file that fails to write fails again when it is garbage-collected.
    archive = io.BytesIO()
    with translate_disk_errors(), tempfile.TemporaryDirectory() as temporary_directory:
        _build_workbook(schema, batches, archive, temporary_directory)
    stream.write(archive.getvalue())


def _build_workbook(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    archive: IO[bytes],
    temporary_directory: str,
) -> None:
    options = {"constant_memory": True, "use_zip64": True, "tmpdir": temporary_directory}
    workbook = xlsxwriter.Workbook(archive, options)
    # A fixed date, so that equal tables are equal files.
    workbook.set_properties({"created": datetime.datetime(2000, 1, 1)})
    sheet = workbook.add_worksheet(EXPORT_SHEET_NAME)
    try:
        _fill_sheet(workbook, sheet, schema, batches)
        workbook.close()
    except FileCreateError as error:
        [cause] = error.args  # an OSError
        traceback.clear_frames(cause.__traceback__)  # closes the zip file while `archive` is open
        raise cause from None
    finally:
        # After a failure XlsxWriter leaves its files open, and flushing them would fail again.
        for writer in sheet, workbook:
            with suppress(OSError, AttributeError):
                writer.fh.close()
        with suppress(OSError):
            sheet.row_data_fh.close()


def _fill_sheet(
    workbook: Any, sheet: Any, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    sheet.freeze_panes(1, 0)
    # The text format stops a spreadsheet from converting an edited cell to a formula or number.
    text = workbook.add_format({"num_format": "@"})
    for index, name in enumerate(schema.names):
        # Set on the column too, so that it applies to empty cells.
        style = (12, None) if pa.types.is_primitive(schema.types[index]) else (32, text)
        sheet.set_column(index, index, *style)
        sheet.write_string(0, index, name, workbook.add_format({"num_format": "@", "bold": True}))
    row = 0
    for batch in batches:
        if row + len(batch) > MAX_ROWS:
            raise InputError(f"A sheet holds {MAX_ROWS:,} rows. Use --top, or a .csv file.")
        for values in zip(*map(_get_cell_values, batch.columns), strict=True):
            row += 1
            for index, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, index, value)
                elif isinstance(value, int | float) and abs(value) < EXACT_BELOW:
                    sheet.write_number(row, index, value)
                elif value is not None and not (isinstance(value, float) and math.isnan(value)):
                    _write_text(sheet, row, index, str(value), text)
    sheet.autofilter(0, 0, row, len(schema) - 1)


def _get_cell_values(column: pa.Array) -> list[Any]:
    native = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    is_native = any(test(column.type) for test in native)
    return (column if is_native else cast_to_text(column)).to_pylist()


def _write_text(sheet: Any, row: int, index: int, value: str, text: Any) -> None:
    if len(value) > MAX_CHARACTERS:
        raise InputError(f"Row {row:,} has a text too long for a sheet's cell. Use a .csv file.")
    if value.startswith("<r>") and value.endswith("</r>"):
        # XlsxWriter would take this for its own markup, and write it unescaped.
        sheet.write_rich_string(row, index, value[0], value[1], value[2:], text)
    else:
        sheet.write_string(row, index, value, text)
