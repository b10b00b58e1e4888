"""Read the files of `--constraints`: an edited table of constraints, SHACL shapes or a query."""

import codecs
import csv
import io
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any, cast, get_args

import pyarrow.parquet as pq

from aeke import progress
from aeke.errors import InputError, require
from aeke.ontology.constraints import Status, UserConstraint, parse_constraint
from aeke.store.location import Location

type ConstraintFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
EXTENSIONS = ("tsv", "csv", "xlsx", "parquet", "jsonl", "ttl", "sql")


def list_constraint_files(files: ConstraintFiles | None) -> list[Location]:
    paths = [files] if isinstance(files, str | os.PathLike) else files or []
    return [Location.of(path) for path in paths]


def read_constraint_files(files: ConstraintFiles) -> list[UserConstraint]:
    locations = list_constraint_files(files)
    names = [file.name for file in locations]
    for name in names:
        require(names.count(name) == 1, f"Two constraint files are named {name}. Rename one.")
    return [constraint for file in locations for constraint in _read_file(file)]


def _read_file(file: Location) -> Iterator[UserConstraint]:
    extension = file.name.rpartition(".")[2].lower()
    require(
        extension in EXTENSIONS,
        f"{file}: cannot tell the format. End the name with one of .{', .'.join(EXTENSIONS)}.",
    )
    require(file.is_file(), f"{file}: no such file.")
    data = file.read_bytes()
    if extension == "sql":
        from aeke.ontology.sql_constraints import check_constraint_query

        query = UserConstraint("sql", _decode_text(file, data), file.name)
        check_constraint_query(query)
        yield query
    elif extension == "ttl":
        from aeke.ontology.shacl_validation import split_shapes

        text = _decode_text(file, data)
        for constraint, status in split_shapes(text, file.name):
            yield _create_constraint(file, str(file), constraint, status)
        yield UserConstraint("shacl", text, file.name)
    else:
        yield from _read_table(file, extension, data)


def _decode_text(file: Location, data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: byte {error.start} is not UTF-8. Save it as UTF-8.") from None


def _read_table(file: Location, extension: str, data: bytes) -> Iterator[UserConstraint]:
    from python_calamine import CalamineError

    try:
        rows = _parse_rows(file, extension, data)
    except InputError:
        raise
    except (ValueError, OSError, AttributeError, csv.Error, CalamineError) as error:
        raise InputError(f"{file} cannot be read as a .{extension} table: {error}") from None
    cells = [[str(cell or "").strip() for cell in row] for row in rows]
    numbered = [(number, row) for number, row in enumerate(cells, 1) if any(row)]
    header = [name.lower() for name in numbered[0][1]] if numbered else []
    require(
        "constraint" in header,
        f"{file} has no column `constraint`. Start from `aeke export --what constraints`.",
    )
    for number, row in numbered[1:]:
        record = dict(zip(header, row, strict=False))
        origin = f"{file}, row {number}"
        text, status = record.get("constraint", ""), record.get("status") or "hard"
        if text.startswith(("sql(", "shacl(")):
            progress.log_message(f"{origin}: {text} is checked only if its own file is given too.")
        else:
            yield _create_constraint(file, origin, text, status.lower())


def _parse_rows(file: Location, extension: str, data: bytes) -> list[Any]:
    """Return the header and the rows."""
    if extension == "xlsx":
        from python_calamine import CalamineWorkbook

        return CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0).to_python()
    if extension in ("tsv", "csv"):
        text = _decode_text(file, data).lstrip("\r\n")
        separator = max("\t,;", key=text.partition("\n")[0].count)
        return [*csv.reader(io.StringIO(text, newline=""), delimiter=separator)]
    if extension == "parquet":
        records = pq.read_table(io.BytesIO(data)).to_pylist()
    else:
        records = [
            json.loads(line) for line in _decode_text(file, data).split("\n") if line.strip()
        ]
    header = ["constraint", "status"]
    return [header, *([record.get(name) for name in header] for record in records)]


def _create_constraint(file: Location, origin: str, text: str, status: str) -> UserConstraint:
    try:
        parse_constraint(text)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    statuses = get_args(Status)
    require(
        status in statuses,
        f"{origin}: status must be one of {', '.join(statuses)}, got {status!r}.",
    )
    return UserConstraint("aeke", text, file.name, cast(Status, status))
