"""Infer the layout of a table that has no header."""

import re
from collections.abc import Sequence
from dataclasses import replace

from aeke.formats.column_names import (
    FIELDS,
    get_default_name,
    make_distinct,
    match_fields,
    normalize_name,
)
from aeke.formats.columns_option import (
    create_layout_error,
    get_requested_positions,
    lists_field_order,
    resolve_requested_columns,
)
from aeke.formats.job import Job
from aeke.formats.layout import (
    Layout,
    check_width,
    get_modal_width,
    get_table_kind,
    is_data,
    is_numeric,
)
from aeke.store.schemas import TRIPLE_COLUMNS

NUMBERED_HEADER = re.compile(r"(column_?|col_?|_c|[fVX])?(\d+)")
FRACTION = re.compile(r"0?[.,]\d+|[01]([.,]0*)?|\d([.,]\d+)?[eE]-\d+")


def _is_numbered_header(row: Sequence[str], below: Sequence[Sequence[str]], job: Job) -> bool:
    """Return whether `row` is 0, 1, 2 or the like, as a data frame without names is written."""
    matches = [NUMBERED_HEADER.fullmatch(cell.strip('"')) for cell in row if cell.strip('"')]
    numbers = [match[2] for match in matches if match]
    if len(numbers) < max(len(matches), 2) or not below or lists_field_order(job):
        return False
    has_prefix = all(match and match[1] for match in matches)
    first = int(has_prefix and numbers[0] == "1")
    if numbers != [str(first + offset) for offset in range(len(numbers))]:
        return False
    if not has_prefix and row[0] and is_numeric(below[0]):
        raise job.build_error(
            f"the first row, {', '.join(row)}, may be a header or data. If it is a header, delete"
            " it or give --columns head=0,relation=1,tail=2. If not, give --columns"
            " head,relation,tail."
        )
    return not has_prefix or not is_data(row, below)


def infer_positional_layout(sample: Sequence[Sequence[str]], job: Job) -> Layout:
    """Return the layout of a table with no header, or with one that only numbers its columns."""
    if sample and _is_numbered_header(sample[0], sample[1:], job):
        has_index = not sample[0][0].strip('"')
        rows = [["", *row[1:]] for row in sample[1:]] if has_index else sample[1:]
        return replace(_assign_positions(rows, job), header=0)
    return _assign_positions(sample, job)


def _assign_positions(sample: Sequence[Sequence[str]], job: Job) -> Layout:
    kind = get_table_kind(job)
    required, optional = FIELDS[kind]
    rows = [row for row in sample if any(row)]
    if not rows:
        raise job.build_error("its first rows have only empty cells.")
    check_width(max(map(len, rows)), job)
    if positions := get_requested_positions(job):
        width = max(get_modal_width(rows, len(required)), max(positions.values()) + 1)
        listed = job.config.listed_columns if lists_field_order(job) else []
        names = make_distinct([*listed, *[""] * (width - len(listed))])
        return Layout(kind, names, {field: names[index] for field, index in positions.items()})
    if resolve_requested_columns([], job) is None or _resembles_header(rows, kind):
        raise create_layout_error(rows[0], rows[1:], job)
    if kind == "triples" and _has_attribute_header(rows):
        raise job.build_error(
            f"its header, {', '.join(rows[0])[:120]}, names an entity's attributes, not a head, a"
            " relation and a tail. Give the file as --attributes or, if that row is a triple, give"
            " --columns head,relation,tail."
        )
    # A table need not start in a sheet's first column.
    margin = min(next(index for index, cell in enumerate(row) if cell) for row in rows)
    width = get_modal_width(rows, margin + len(required))
    if width - margin < len(required):
        margin = 0
    fields = list(required)
    after = margin + len(required)
    values = [row[after] for row in rows if len(row) > after and row[after]]
    if kind == "attributes":
        fields += optional[:1]
    elif kind == "triples" and _are_confidences(values):
        fields.append("confidence")
    if kind not in ("triples", "labels"):  # these take no extra columns: reject wider rows
        width = margin + len(fields)
    names = [get_default_name(index) for index in range(max(width, margin + len(fields)))]
    return Layout(kind, names, dict(zip(fields, names[margin:], strict=False)), is_assumed=True)


def _resembles_header(rows: Sequence[Sequence[str]], kind: str) -> bool:
    """Return whether the first of `rows` is probably a header that lacks a required name."""
    required = FIELDS[kind][0]
    if kind == "labels" and tuple(rows[0][:3]) == TRIPLE_COLUMNS:
        return True  # an export of AEKE, whose confidence is no verdict
    # SPARQL's variables, with or without their question marks.
    has_iris = [any("://" in cell for cell in row[1:2]) for row in rows]
    if kind == "triples" and (
        all(re.fullmatch(r"\?\w+", cell) for cell in rows[0])
        or (len(rows) > 1 and all(has_iris[1:]) and all(map(str.isidentifier, rows[0])))
    ):
        return True
    named = set(match_fields(make_distinct(rows[0]), kind, {})) & {*required, "value"}
    names_relation = not {"relation", "predicate", "relationship"}.isdisjoint(
        map(normalize_name, rows[0])
    )
    resembles = len(named) >= max(2, len(required) - 1) or (names_relation and "head" in required)
    return resembles and not is_data(rows[0], rows[1:])


def _has_attribute_header(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `rows` start with a header such as entity, latitude, longitude.

    It is told from a triple by a column that is numeric in all rows but the first.
    """
    header, *below = rows
    if normalize_name(header[0]) not in ("entity", "entityid", "node", "nodeid"):
        return False
    columns = [*zip(*(row for row in below if len(row) == len(header)), strict=True)]
    return not is_data(header, below) and any(
        any(cells) and is_numeric(cells) and not is_numeric([name])
        for name, cells in zip(header[1:], columns[1:], strict=False)
    )


def _are_confidences(values: list[str]) -> bool:
    """Return whether `values` are fractions. Integers alone could be labels or time steps."""
    fractions = [value for value in values if FRACTION.fullmatch(value)]
    return len(fractions) > 0.9 * len(values) and not all(map(str.isdigit, fractions))
