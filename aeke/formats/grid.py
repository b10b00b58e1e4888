"""Read rows without a schema: a sheet, a list of tuples, or a text file's irregular lines."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from aeke.formats.column_names import FIELDS, get_default_name
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import Layout, describe_required_columns, get_table_kind
from aeke.formats.tables import interpret_rows

BATCH_ROWS = 2**16


def read_rows(
    job: Job, layout: Layout, rows: Iterator[tuple[int, list[str]]]
) -> Iterator[ReadTables]:
    """Read `rows`, pairs of a line number and cells, which start below any header."""
    while batch := list(islice(rows, BATCH_ROWS)):
        fitted = ((line, fit_row(cells, layout, job, line)) for line, cells in batch)
        valid_rows = [(line, *cells) for line, cells in fitted if cells]
        lines, *cells = (
            zip(*valid_rows, strict=True) if valid_rows else [()] * (len(layout.names) + 1)
        )
        texts = (pa.array(column, pa.string()) for column in cells)
        yield interpret_rows(
            job, layout, np.array(lines, np.int64), dict(zip(layout.names, texts, strict=True))
        )


def fit_row(
    cells: list[str], layout: Layout, job: Job, line: int, text: str = ""
) -> list[str] | None:
    """Return `cells` at the width of `layout`, or None if the row is blank or rejected."""
    width = len(layout.names)
    if len(cells) == width:
        return cells
    if not any(cells):
        return None
    if len(cells) > width and not any(cells[width:]):
        return cells[:width]
    # A short row may have lost any of its cells, so only these may be left off its end.
    unnamed = set(map(get_default_name, range(width))) - set(layout.fields.values())
    omissible = {layout.fields.get("value"), layout.fields.get("datatype"), *unnamed}
    if layout.kind == "nodes":  # KGX leaves off the properties that a node lacks
        omissible = set(layout.names[2:])
    elif layout.header is None and layout.kind == "triples":
        omissible = set()
    if len(cells) < width and omissible.issuperset(layout.names[len(cells) :]):
        return cells + [""] * (width - len(cells))
    expected = describe_required_columns(job) if width == len(layout.fields) else width
    if len(layout.fields) > len(FIELDS[get_table_kind(job)][0]) or layout.kind == "nodes":
        expected = width
    actual = f"{len(cells)} column{'s' * (len(cells) != 1)}"
    job.reject_row(line, f"{actual}, expected {expected}", text or "\t".join(cells))
    return None
