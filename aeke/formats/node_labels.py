"""Choose a readable column of a table of nodes that has no column of names."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.column_names import normalize_name
from aeke.formats.job import Job

# Substrings of preferred column names, in order of preference.
NAME_HINTS = ("name", "title", "label", "desc", "caption", "symbol", "code")
MIN_READABLE_SHARE, MIN_DISTINCT_SHARE = 0.8, 0.9
READABLE_TEXT = r"^[^\n]{1,80}$"
# Hashes, UUIDs, URLs, addresses, lists and dates are distinct too, but are useless as labels.
OPAQUE_TEXT = (
    r"(?i)^([^\pL]*|[\da-f-]{16,}|.*(://|@).*|[\[{].*|\d{4}-\d\d-\d\d.*|\pL{0,4}[\d:_./-]+)$"
)


def choose_label_column(job: Job, key: str, rows: pa.Table, has_names: bool) -> str | None:
    """Return the column that `--columns name=` gives, or one that is more readable than `key`.

    The first batch of `rows` decides for the whole table. `has_names` is whether the table has a
    standard name column.
    """
    names = [name for name in rows.column_names if name != key]
    if (chosen := job.config.chosen_columns.get("name")) is not None:
        matches = (n for n in names if chosen.lower() in (n.lower(), n.lower().partition(":")[0]))
        if column := next(matches, None):
            job.cache["chosen", "name"] = column
        return column
    if has_names or not len(rows):
        return None
    if (cache_key := ("label column", *rows.column_names)) not in job.cache:
        ids = pc.replace_substring_regex(rows[key], r"^[^:/]*:", "")  # without an id space
        is_opaque = pc.mean(pc.match_substring_regex(ids, OPAQUE_TEXT)).as_py() or 0
        readable = [name for name in names if is_opaque > 0.5 and _is_readable(name, rows[name])]
        job.cache[cache_key] = min(readable, key=_rank_column, default=None)
    return job.cache[cache_key]


def _is_readable(name: str, cells: pa.ChunkedArray) -> bool:
    if re.fullmatch(r"[~_].*|.*:(label|ignore)", name, re.IGNORECASE):  # the format's own columns
        return False
    is_text = pc.and_not(
        pc.match_substring_regex(cells, READABLE_TEXT), pc.match_substring_regex(cells, OPAQUE_TEXT)
    )
    texts = cells.filter(is_text)
    is_distinct = pc.count_distinct(texts).as_py() >= MIN_DISTINCT_SHARE * len(texts)
    return is_distinct and len(texts) >= MIN_READABLE_SHARE * len(cells)


def _rank_column(name: str) -> int:
    hints = (rank for rank, hint in enumerate(NAME_HINTS) if hint in normalize_name(name))
    return next(hints, len(NAME_HINTS))
