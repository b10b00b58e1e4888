"""Restore the ids of a sample that a spreadsheet converted: 007 to 7, or MAR1 to a date."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.engines.duckdb import duckdb_engine
from aeke.engines.sql import load_tables
from aeke.errors import InputError
from aeke.formats.cells import replace_columns
from aeke.formats.verdicts import KEY, get_verdict_keys
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS

# Text that a spreadsheet may parse as a number, a date or a time, and what it may write back.
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
CONVERTIBLE_TEXT = re.compile(rf"(?=.*\d)([-+(\d\s.,:/%$€£)]|{MONTH}|(?<=\d)[et]|[ap]m|z$)+", re.I)
CONVERTED_TEXT = re.compile(r"(?=.*\d)[\W\d]*([^\W\d]{1,5}[\W\d]*){0,2}")


def restore_spreadsheet_ids(manifest: Manifest, verdicts: pa.Table) -> pa.Table:
    """Restore the ids of each row whose text no longer matches its KEY, from that key."""
    # A verdict on a whole relation may have lost the ends of the row that it was typed into.
    has_key = np.all(
        [verdicts[name].is_valid().to_numpy() for name in (KEY, "head", "tail")], axis=0
    )
    is_changed = has_key.copy()
    is_changed[has_key] = pc.not_equal(
        get_verdict_keys(verdicts.filter(has_key)), verdicts[KEY].filter(has_key)
    )
    if not is_changed.any():
        return verdicts
    with duckdb_engine(manifest.root) as sql:
        load_tables(sql, manifest, "triples", "entities", "relations")
        sql.connection.register("changed_keys", verdicts.filter(is_changed).select([KEY]))
        originals = sql.stream_batches(
            f"""SELECT h.name AS head, r.name AS relation, t.name AS tail,
                    'k' || md5(concat_ws(chr(9), h.name, r.name, t.name))[:14] AS key
                FROM triples JOIN entities AS h ON h.id = head
                JOIN relations AS r ON r.id = relation JOIN entities AS t ON t.id = tail
                WHERE key IN (SELECT {KEY} FROM changed_keys)"""
        ).read_all()
    originals = originals.take(
        pc.index_in(pc.if_else(is_changed, verdicts[KEY], None), originals["key"])
    )
    changed_rows = (table.filter(is_changed).to_pylist() for table in (verdicts, originals))
    for row, original in zip(*changed_rows, strict=True):
        edited = [p for p in TRIPLE_COLUMNS if not _is_spreadsheet_conversion(original[p], row[p])]
        if original["key"] and edited:
            raise InputError(
                f"{row['location']}: the {edited[0]} was {original[edited[0]]!r} in the sample, "
                f"and is {row[edited[0]]!r} now. Put it back, with any correction under correct_"
                f"{edited[0]}. Or, if the verdict is on the new triple, empty the row's {KEY}."
            )
    if count := len(originals) - originals["key"].null_count:
        progress.log_message(
            f"Rows whose ids had been turned into numbers or dates, now undone: {count:,}."
        )
    columns = {part: pc.coalesce(originals[part], verdicts[part]) for part in TRIPLE_COLUMNS}
    return replace_columns(verdicts, **columns)


def _is_spreadsheet_conversion(original: str | None, saved: str) -> bool:
    """Return whether a spreadsheet, and not a person, may have changed `original` to `saved`."""
    if original is None or original.strip().lstrip("'").casefold() == saved.lstrip("'").casefold():
        return True
    if original.isdecimal() and saved.isdecimal():  # it drops leading zeros, and keeps 15 digits
        return original.lstrip("0")[:14] == saved.lstrip("0")[:14]
    if saved.startswith("#") or original.lstrip().startswith("="):  # a formula, or its error
        return True
    has_other_shape = re.sub(r"\d", "0", original) != re.sub(r"\d", "0", saved)
    return has_other_shape and bool(
        CONVERTIBLE_TEXT.fullmatch(original) and CONVERTED_TEXT.fullmatch(saved)
    )
