"""Parse a block of delimited text into columns.

pyarrow parses each line that is one well-formed row. Other lines are parsed here, because pyarrow
would silently drop quotes (`"Big" Ann`) or lose the line numbers.
"""

import codecs
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from aeke.formats.config import MAX_LINE_BYTES
from aeke.formats.delimited_dialect import Dialect, UnclosedQuoteError
from aeke.formats.grid import fit_row
from aeke.formats.job import Job
from aeke.formats.layout import Layout
from aeke.formats.lines import Block, join_bytes


def parse_block(
    block: Block, dialect: Dialect, layout: Layout, job: Job, has_more: bool
) -> tuple[np.ndarray, list[pa.Array], int]:
    """Return the line numbers and columns of `block`, and the count of lines consumed."""
    width = len(layout.names)
    if b'"' not in block.text:
        dialect = dialect.literal
    comments = layout.dialect == "KGTK" and b"#" in block.text
    if not dialect.quotes and dialect.separator != " " and not comments:
        with suppress(pa.ArrowInvalid):  # some row has another width
            table = _parse_plain(block.lines, dialect, width)
            return np.arange(len(block)) + block.first, table.columns, len(block)
    is_plain = block.match_lines(dialect.get_plain_row_pattern(width))
    if comments:
        is_plain &= ~block.match_lines("^#")
    irregular_indices, irregular_rows = [], []
    consumed_count, resume = len(block), 0
    for index in np.flatnonzero(~is_plain).tolist():
        if index < resume:
            continue
        try:
            cells, resume = _parse_irregular_row(block, index, dialect, layout, job, has_more)
        except UnclosedQuoteError:
            is_plain[index:], consumed_count = False, index
            break
        is_plain[index:resume] = False
        if resume > index + 1:
            job.multiline_rows[block.first + index] = resume - index
        if cells:
            irregular_indices.append(index)
            irregular_rows.append(cells)

    indices = np.flatnonzero(is_plain)
    table = _parse_plain(
        block.lines if is_plain.all() else block.lines.filter(is_plain), dialect, width
    )
    if irregular_rows:
        irregular = pa.table(list(zip(*irregular_rows, strict=True)), schema=table.schema)
        indices = np.append(indices, irregular_indices)
        order = np.argsort(indices, kind="stable")
        table = pa.concat_tables([table, irregular]).take(order)
        indices = indices[order]
    return indices + block.first, table.columns, consumed_count


def _parse_plain(lines: pa.StringArray, dialect: Dialect, width: int) -> pa.Table:
    schema = pa.schema({str(index): pa.string() for index in range(width)})
    if not len(lines):
        return schema.empty_table()
    text = join_bytes(lines)
    has_bom = text[:3].to_pybytes() == codecs.BOM_UTF8  # pyarrow would drop it from the first id
    if has_bom:
        text = b"\n" + text
    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(
            use_threads=False,
            block_size=len(text) + 1,
            skip_rows=has_bom,
            column_names=schema.names,
        ),
        csv.ParseOptions(
            delimiter=dialect.separator, quote_char=dialect.quotes and '"', ignore_empty_lines=False
        ),
        csv.ConvertOptions(check_utf8=False, column_types=schema),
    )
    return pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], schema=schema)


def _parse_irregular_row(
    block: Block, index: int, dialect: Dialect, layout: Layout, job: Job, has_more: bool
) -> tuple[list[str] | None, int]:
    """Return the cells of the row at line `index` (None if rejected), and the next index."""
    start, line = int(block.starts[index]), block.get_line(index)
    if layout.dialect == "KGTK" and line.startswith(b"#"):
        job.counts["comments"] += 1
        return None, index + 1
    if b'"' not in line:
        text = line.decode().rstrip("\r\n")
        return fit_row(dialect.split_line(line), layout, job, block.first + index, text), index + 1
    literal = dialect.literal
    try:
        cells, end, is_well_formed = dialect.split_row(block.text, start)
    except UnclosedQuoteError:
        if has_more and len(block.text) - start <= MAX_LINE_BYTES:
            raise
        cells = literal.split_row(line)[0]
        end = start + len(line)
        is_well_formed = not dialect.strict
    after = index + 1
    if end > start + len(line):
        after = int(block.starts.searchsorted(np.int32(end)))
        single_line_rows = (
            literal.split_line(block.get_line(line_index)) for line_index in range(index, after)
        )
        # Two unmatched quotes would merge the rows between them into one cell.
        are_separate_rows = all(len(row) == len(cells) and all(row[:3]) for row in single_line_rows)
        if are_separate_rows or not is_well_formed or len(cells) != len(layout.names):
            cells = literal.split_row(line)[0]
            after = index + 1
            is_well_formed = not dialect.strict
    text = block.text[start : block.starts[after]].decode().rstrip("\r\n")
    if not is_well_formed:
        job.reject_row(block.first + index, "a quoted cell is not closed, or text follows it", text)
        return None, after
    return fit_row(cells, layout, job, block.first + index, text), after
