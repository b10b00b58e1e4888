"""Read the table that `export --what patch` writes, as a refresh's additions and removals."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import InputError, require
from aeke.formats.input_expansion import expand_source
from aeke.formats.inputs import Source, to_source_list
from aeke.formats.outputs import PATCH, detect_outputs
from aeke.formats.reading import read_triples
from aeke.store.location import Location
from aeke.store.schemas import TRIPLE_COLUMNS

ADD, REMOVE = "add", "remove"
# The columns that describe a change. The others are the triple's, and the graph's own.
CHANGE_COLUMNS = ("change", "change_reason", "change_reviewer")

type Sources = Source | list[Source] | None


def apply_patch_option(
    patch: Source | None, snapshot: Sources, add: Sources, remove: Sources
) -> tuple[Sources, Sources]:
    """Return `add` and `remove` with the rows of `patch`. Refuse a patch given as plain triples."""
    for source in (*to_source_list(snapshot), *to_source_list(add), *to_source_list(remove)):
        if isinstance(source, str | os.PathLike) and (file := Location.of(source)).is_local:
            directory = Location(file.url.rpartition("/")[0])
            require(
                not file.is_file() or detect_outputs(directory, [file])[0].kind != PATCH,
                f"{file} is a patch, with triples to add and to remove. Give it as --patch.",
            )
    if patch is None:
        return add, remove
    additions, removals = _read_patch(patch)
    return [*to_source_list(add), additions], [*to_source_list(remove), removals]


def _read_patch(source: Source) -> tuple[pa.Table, pa.Table]:
    rows = read_triples(source)
    name = expand_source(source, "triples", report_skipped=False)[0].name
    if not len(rows):
        return rows.select(TRIPLE_COLUMNS), rows.select(TRIPLE_COLUMNS)
    require(
        "change" in rows.column_names,
        f"{name} has no column `change`. Write a patch with `export --what patch`.",
    )
    for row in rows.filter(~pc.field("change").isin([ADD, REMOVE]))[:1].to_pylist():
        raise InputError(
            f"{name}:{row['line']}: the change must be {ADD} or {REMOVE}, got {row['change']!r}."
        )
    columns = [column for column in rows.column_names if column not in (*CHANGE_COLUMNS, "line")]
    return (
        rows.filter(pc.field("change") == ADD).select(columns),
        rows.filter(pc.field("change") == REMOVE).select(TRIPLE_COLUMNS),
    )
