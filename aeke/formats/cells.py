"""Convert cells to text, and parse text as booleans and confidences."""

import datetime
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aeke.store.legacy_ids import FORMULA_PREFIX

NULL = pa.scalar(None, pa.string())
TRUE = ["1", "1.0", "true", "yes", "t", "y", "positive"]
FALSE = ["0", "0.0", "-1", "-1.0", "false", "no", "f", "n", "negative"]
MISSING = ["nan", "na", "n/a", "#n/a", "null", "none", "\\n"]  # applies to numbers, not to ids

NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def add_formula_guard(cells: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each of `cells` that starts a formula and is not a number."""
    guarded = pc.replace_substring_regex(cells, f"^({FORMULA_PREFIX})", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, guarded)


def remove_formula_guards(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.if_else(
        pc.match_substring_regex(cells, f"^'{FORMULA_PREFIX}"),
        pc.utf8_slice_codeunits(cells, 1),
        cells,
    )


def to_text(value: Any) -> str:
    """Return `value` as a cell's text. None and NaN become the empty string."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value.decode() if isinstance(value, bytes) else str(value)


def to_text_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except pa.ArrowTypeError:
        return pa.array(map(to_text, values), pa.string())


def cast_to_text(column: pa.Array) -> pa.Array:
    """Return `column`, of any type, as a string array."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    with suppress(pa.ArrowNotImplementedError):  # lists and structs
        if not hasattr(column, "storage"):  # an extension type would be cast as its storage
            return column.cast(pa.string())
    return to_text_array(column.to_pylist())


def nullify_empty(cells: pa.Array) -> pa.Array:
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, NULL, cells) if pc.any(empty).as_py() else cells


def matches_all(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether `cells` has a non-null value, and all such values match `pattern`."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def replace_column(table: pa.Table, name: str, cells: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, cells)


def replace_columns(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def is_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.ascii_lower(cells), pa.array([*MISSING, None]))


def parse_booleans(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `cells` as booleans, with null for a cell in neither TRUE nor FALSE."""
    index = pc.index_in(pc.utf8_lower(cells), pa.array(TRUE + FALSE))
    return pc.less(index, len(TRUE))


def parse_confidences(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse `cells` such as 0.9, 0,9 or 90%. A cell outside [0, 1] becomes null."""
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        digits = pc.replace_substring(pc.utf8_trim(cells, " %\u00a0\u202f"), ",", ".")
        valid = pc.match_substring_regex(digits, r"^\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        scale = pc.if_else(pc.ends_with(cells, "%"), 100.0, 1.0)
        numbers = pc.divide(pc.if_else(valid, digits, NULL).cast(pa.float64()), scale)
    return pc.if_else(
        pc.and_(pc.greater_equal(numbers, 0), pc.less_equal(numbers, 1)), numbers, None
    )
