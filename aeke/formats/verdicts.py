"""Read and validate a file of verdicts or labels."""

import hashlib
import re
from collections.abc import Collection
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import InputError
from aeke.formats import cells
from aeke.formats.column_names import ALIASES, get_default_name, normalize_name
from aeke.formats.inputs import Source
from aeke.formats.reading import iter_verdict_cells, read_label_cells, read_triples
from aeke.formats.verdict_columns import DUPLICATE_SCOPE, ENTITY_SCOPE, KEY, VERSION_KEY
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.store.verdicts import (
    FALSE,
    OUTDATED,
    RELATION,
    SCOPES,
    TRIPLE,
    TRUE,
    UNSURE,
    VERDICTS,
    WRONG,
)

# A spreadsheet parses true and false as booleans, and saves them localised.
WORDS = (
    dict.fromkeys([*cells.TRUE, "1,0", "wahr", "vrai", "verdadero", "verdadeiro", "vero"], TRUE)
    | dict.fromkeys([*cells.FALSE, "0,0", "falsch", "faux", "falso"], FALSE)
    | {OUTDATED: OUTDATED, UNSURE: UNSURE, "?": UNSURE}
)
DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})(?:,? (\d{1,2})(:\S+)(?: ([AP])M)?)?", re.I)


def read_verdicts(source: Source, graph_columns: Collection[str] = ()) -> pa.Table:
    """Return the columns of VERDICTS, KEY, VERSION_KEY and `location` (file and line) by verdict.

    `graph_columns` are the graph's extra columns: see `find_extra_columns`.
    """
    rows = _validate_verdicts(read_label_cells(source, graph_columns))
    texts = pc.unique(rows["time"])
    times = pa.array(map(_parse_time, texts.to_pylist()), VERDICTS.field("time").type)
    times = times.take(pc.index_in(rows["time"], texts))
    _refuse_rows(
        rows,
        pc.and_(rows["time"].is_valid(), times.is_null()),
        "time",
        "is not a date, or its day and month could be either way round. Write it as "
        "2025-03-04 15:30, or leave it empty",
    )
    rows = cells.replace_column(rows, "time", times)
    return rows.select([*VERDICTS.names, KEY, VERSION_KEY, "location"])


def read_triple_verdicts(source: Source, graph_columns: Collection[str] = ()) -> pa.Table:
    """Return the decided rows of `source`, each of which must judge one triple."""
    rows = _validate_verdicts(read_label_cells(source, graph_columns))
    problem = "is only for `aeke review`. Here each row must judge one triple"
    _refuse_rows(rows, pc.not_equal(rows["scope"], TRIPLE), "scope", problem)
    return rows.filter(pc.field("verdict") != UNSURE)


def read_labels(source: Source, graph_columns: Collection[str] = ()) -> pa.Table:
    """Return head, relation, tail and a boolean verdict for each decided row of `source`."""
    rows = read_triple_verdicts(source, graph_columns)
    truth = pc.invert(pc.is_in(rows["verdict"], pa.array(WRONG)))
    return rows.select(TRIPLE_COLUMNS).append_column("verdict", truth)


def read_true_links(source: Source) -> pa.Table:
    """Return the links of `source`, without those that a verdict column marks as not true."""
    links = read_triples(source)
    names = (*ALIASES["verdict"].split(), normalize_name(get_default_name(3)))
    for name in (name for name in links.column_names if normalize_name(name) in names):
        verdicts = _map_words(links[name], WORDS)
        if verdicts.null_count == links[name].null_count < len(links):
            kept = links.filter(pc.equal(verdicts, TRUE).fill_null(True))
            if left_out := len(links) - len(kept):
                progress.log_message(
                    f"Rows left out, as {name} does not call them true: {left_out:,}."
                )
            return kept
    return links


def has_verdicts(
    source: Source, graph_columns: Collection[str] = (), copied_columns: Collection[str] = ()
) -> bool:
    """Return whether any row has a verdict, even if other rows are invalid.

    `copied_columns` are known to have been copied into `source` from the graph's input.
    """
    # Only a score table has `flagged`. Any other file with the graph's columns may hold labels.
    graph_columns = [*graph_columns, "flagged"]
    return any(
        name not in copied_columns and _map_words(column, WORDS).null_count < len(column)
        for name, column in iter_verdict_cells(source, graph_columns)
    )


def get_verdict_keys(triples: pa.Table) -> pa.Array:
    """Return a key for each of `triples`. It starts with a letter, so spreadsheets keep it."""
    texts = pc.binary_join_element_wise(*(triples[c].cast(TEXT) for c in TRIPLE_COLUMNS), "\t")
    digests = (hashlib.md5(t.encode(), usedforsecurity=False) for t in texts.to_pylist())
    return pa.array((f"k{digest.hexdigest()[:14]}" for digest in digests), TEXT)


def _validate_verdicts(rows: pa.Table) -> pa.Table:
    verdict = _map_words(rows["verdict"], WORDS)
    problem = "is not true or false (or 1 or 0, yes or no), outdated or unsure"
    _refuse_rows(rows, verdict.is_null(), "verdict", problem)
    scopes = {scope: scope for scope in (*SCOPES, ENTITY_SCOPE, DUPLICATE_SCOPE)}
    scope = _map_words(rows["scope"].fill_null(TRIPLE), scopes)
    _refuse_rows(rows, scope.is_null(), "scope", "is not triple, pattern, relation or entity")
    for part in TRIPLE_COLUMNS:
        exempt = [ENTITY_SCOPE, DUPLICATE_SCOPE if part == "relation" else RELATION]
        needed = pc.invert(pc.is_in(scope, pa.array(exempt)))
        _refuse_rows(rows, pc.and_(needed, rows[part].is_null()), part, "is empty")
    return cells.replace_columns(rows, verdict=verdict, scope=scope)


def _map_words(column: pa.ChunkedArray, meanings: dict[str, str]) -> pa.ChunkedArray:
    indices = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), pa.array(meanings))
    return pa.array(meanings.values()).take(indices)


def _refuse_rows(rows: pa.Table, bad: pa.ChunkedArray, column: str, problem: str) -> None:
    for row in rows.filter(bad)[:1].to_pylist():
        detail = f" It is {row[column][:80]!r}." if row[column] else ""
        raise InputError(f"{row['location']}: the {column} {problem}.{detail}")


def _parse_time(text: str | None) -> datetime | None:
    """Parse `text` as ISO 8601 or an unambiguous date. The default zone is the local one."""
    if text and (match := DATE.fullmatch(text.strip())):
        first, mark, second, last, hour, rest, half = match.groups()
        if len(first) == 4:
            year, month, day = first, second, last
        elif len(last) != 4:
            return None
        elif mark == "." or int(first) > 12 or first == second:
            day, month, year = first, second, last
        elif int(second) > 12:
            month, day, year = first, second, last
        else:
            return None
        hours = int(hour) % 12 + 12 * (half.upper() == "P") if half else int(hour or 0)
        text = f"{year}-{month:0>2}-{day:0>2} {hours:02}{rest or ''}"
    try:
        return datetime.fromisoformat(text.strip()).astimezone(UTC) if text else None
    except (ValueError, OverflowError):
        return None
