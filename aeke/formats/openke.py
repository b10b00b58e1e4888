"""Read OpenKE's files: a row count, then rows of numeric ids that dictionaries map to names."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import NULL, matches_all, replace_column
from aeke.formats.inputs import Input
from aeke.formats.job import Job
from aeke.formats.layout import Layout
from aeke.formats.lines import read_line_blocks
from aeke.formats.streams import translate_read_errors
from aeke.store.schemas import TRIPLE_COLUMNS

FORMAT = "OpenKE"
MAX_DICTIONARY_BYTES = 2**30  # it is held in memory
_ENTRY = r"^\s*(?P<name>.*\S)\s+(?P<number>\d{1,18})\s*$"
_COUNT_LINE = rb"\s*(\d{1,18})\s*"


def get_declared_count(sample: list[bytes]) -> int | None:
    """Return the count in the first line of `sample`, if rows of three numbers follow it."""
    count = re.fullmatch(_COUNT_LINE, sample[0])
    row_count = sum(bool(re.fullmatch(rb"\s*\d+\s+\d+\s+\d+\s*", line)) for line in sample[1:])
    return int(count[1]) if count and 2 * row_count >= len(sample) else None


def decode_ids(job: Job, layout: Layout, rows: pa.Table) -> pa.Table:
    """Replace the numbers in `rows` by their names. A number that has none makes a bad row."""
    ends = [rows[layout.fields[field]] for field in TRIPLE_COLUMNS]
    # Other benchmarks have the same dictionaries beside triples of names.
    if not job.cache.setdefault("is_numbered", all(matches_all(end, r"^\d+$") for end in ends)):
        return rows
    job.notes["format"] = FORMAT
    for file in job.input.dictionaries:
        if file.stem not in job.cache:
            with translate_read_errors(file.name):
                job.cache[file.stem] = _load_dictionary(file, job)
        numbers, names = job.cache[file.stem]
        for field in ["relation"] if file.stem == "relation2id" else ["head", "tail"]:
            cells = rows[layout.fields[field]]
            is_number = pc.match_substring_regex(cells, r"^\d{1,18}$")
            values = pc.if_else(is_number, cells, NULL).cast(pa.int64()).fill_null(-1).to_numpy()
            indices = np.searchsorted(numbers, values).clip(max=len(numbers) - 1)
            is_unknown = numbers[indices] != values
            rows = job.reject_rows(rows, pa.array(is_unknown), f"the {field} is not in {file.name}")
            rows = replace_column(rows, layout.fields[field], names.take(indices[~is_unknown]))
    return rows


def _load_dictionary(file: Input, parent: Job) -> tuple[np.ndarray, pa.Array]:
    """Return the sorted numbers in `file`, and the name of each."""
    job = Job(file, replace(parent.config, on_bad_row="stop"))
    parts = []
    for block in read_line_blocks(job, MAX_DICTIONARY_BYTES):
        entries = pc.extract_regex(block.lines, _ENTRY)
        is_count_or_blank = block.match_lines(r"^\s*\d*\s*$")
        is_bad = entries.is_null().to_numpy(zero_copy_only=False) & ~is_count_or_blank
        job.flush_rejected_rows()
        for index in np.flatnonzero(is_bad)[:1].tolist():
            text = block.get_line(index).decode().strip()[:120]
            raise job.build_error(
                f"expected a name and its number, got {text!r}.", block.first + index
            )
        parts.append(pa.Table.from_struct_array(entries.drop_null()))
    if not any(parts):
        raise job.build_error("it has no row of a name and its number.")
    table = pa.concat_tables(parts)
    table = replace_column(table, "number", table["number"].cast(pa.int64())).sort_by("number")
    for column in table.column_names:
        counts = pc.value_counts(table[column])
        for entry in counts.filter(pc.greater(counts.field("counts"), 1))[:1].to_pylist():
            raise job.build_error(f"the {column} {entry['values']!r} is in several rows. Keep one.")
    return table["number"].to_numpy(), table["name"].combine_chunks()
