"""Read typed tables: Parquet, and tables in memory. Their strings are not trimmed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.formats import columns, records
from aeke.formats.cells import cast_to_text, to_text, to_text_array
from aeke.formats.grid import read_rows
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import describe_required_columns
from aeke.formats.positional_layout import infer_positional_layout
from aeke.formats.tables import interpret_rows

BATCH_ROWS = 2**17
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(job: Job) -> Iterator[ReadTables]:
    job.notes["format"] = "Parquet"
    with job.open_seekable() as stream:
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
        names = [name for name in file.schema_arrow.names if not _is_index(name)]
        yield from _read_batches(job, file.iter_batches(BATCH_ROWS, columns=names))


def read_memory(job: Job) -> Iterator[ReadTables]:
    table = job.input.table
    assert table is not None
    if isinstance(table, pa.Table):
        job.notes["format"] = "table"
        return _read_batches(job, table.to_batches(BATCH_ROWS))
    if table:
        job.notes["format"] = "list"
    return read_list(job, table)


def _is_index(name: str) -> bool:
    """Return whether `name` is the column in which pandas stores a row index."""
    return bool(re.fullmatch(r"__index_level_\d+__", name))


def _read_batches(job: Job, batches: Iterable[pa.RecordBatch]) -> Iterator[ReadTables]:
    layout, first = None, 1
    for batch in filter(len, batches):
        names = batch.schema.names
        cells = list(map(cast_to_text, batch.columns))
        for key, value in job.input.partition.items():
            if key not in names:
                names.append(key)
                cells.append(pa.repeat("" if value == NULL_PARTITION else value, len(batch)))
        if layout is None:
            heads = (column[: columns.SAMPLE_ROWS].fill_null("").to_pylist() for column in cells)
            layout = columns.infer_named_layout(names, job, list(zip(*heads, strict=True)))
        for index, column in enumerate(batch.columns):
            if layout.names[index] in layout.ids:
                cells[index] = _convert_ids(job, layout.names[index], column, cells[index])
        lines = np.arange(first, first + len(batch))
        yield interpret_rows(job, layout, lines, dict(zip(layout.names, cells, strict=True)))
        first += len(batch)


def _convert_ids(job: Job, name: str, column: pa.Array, texts: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        raise job.build_error(f"the column {name!r} holds {column.type}, where one id is expected.")
    if not pa.types.is_floating(column.type):
        return texts
    # pandas casts an integer column with nulls to float, which Arrow would format as 1e+10.
    numbers = column.cast(pa.float64())
    whole = pc.equal(pc.floor(numbers), numbers)
    if pc.greater_equal(pc.abs(numbers), 2.0**53).true_count:
        raise job.build_error(
            f"the ids in {name!r} are floats that have lost digits. Store them as text."
        )
    return pc.if_else(
        whole, pc.if_else(whole, numbers, 0).cast(pa.int64()).cast(pa.string()), texts
    )


def read_list(job: Job, rows: Sequence[Any]) -> Iterator[ReadTables]:
    kinds = set(map(type, rows))
    if kinds == {dict}:
        numbered = list(enumerate(rows, 1))
        yield from records.read_rows(job, numbered, records.list_keys(numbered))
        return
    if not all(issubclass(kind, tuple | list) for kind in kinds):
        raise job.build_error(
            f"each row of a list must be a tuple of {describe_required_columns(job)}."
        )
    sample = [list(map(to_text, row)) for row in rows[: columns.SAMPLE_ROWS]]
    if not any(map(any, sample)):
        return
    layout = columns.find_header(sample, job)
    if layout is None or layout.header:  # a list's header can only be its first row
        layout = infer_positional_layout(sample, job)
    job.header_line = None if layout.header is None else 1
    for start in range(0 if layout.header is None else 1, len(rows), BATCH_ROWS):
        batch = rows[start : start + BATCH_ROWS]
        if set(map(len, batch)) == {len(layout.names)}:
            cells = {
                name: to_text_array([r[index] for r in batch])
                for index, name in enumerate(layout.names)
            }
            yield interpret_rows(job, layout, np.arange(len(batch)) + start + 1, cells)
        else:
            texts = (list(map(to_text, row)) for row in batch)
            yield from read_rows(job, layout, enumerate(texts, start + 1))
