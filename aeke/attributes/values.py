"""Parse attribute values: the form of each text, and the number that it denotes."""

import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.attributes.locales import normalize_locale
from aeke.graph.words import match_pattern
from aeke.store.manifest import Manifest
from aeke.store.schemas import PREPARED

BATCH_SIZE = 1 << 19
MIN_VALUES = 20  # an attribute with fewer has no profile
UNIT_BITS = 32
MONTH, DAY = 1 / 12, 1 / 372  # in years; equal months make the encoding invertible
DAYS_IN_MONTH = np.array([31, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])  # [0]: unknown

_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?$"
_DATE = (
    r"^\+?(?P<year>-?\d{1,11})-(?P<month>\d\d?|##)(?:-(?P<day>\d\d?|##))?"
    r"(?:$|Z$|[T ]\d|[-+]\d\d:\d\d$)"
)
_UNIT = r"^[a-z]+://"
_STANDARD = r"^https?://(www\.w3\.org|schema\.org)/"


class Form(IntEnum):
    BLANK = 0  # also a date with an unknown year, such as 19##-##-##
    NUMBER = 1
    PADDED = 2  # a whole number with leading zeros, as codes have
    DATE = 3
    IMPOSSIBLE_DATE = 4
    BOOLEAN = 5
    WORDS = 6
    MIXED = 7  # text with digits in it


class ValueBatch(NamedTuple):
    """Rows of the attributes table, sorted by entity."""

    entity: np.ndarray
    attribute: np.ndarray
    series: np.ndarray  # the attribute and its unit: dollars are not compared with yen
    form: np.ndarray
    number: np.ndarray  # a date is in years; NaN for any other text
    tolerance: np.ndarray  # how much later a date with an unknown day or month may be
    text: pa.Array
    datatype: pa.DictionaryArray


class ValueFinding(NamedTuple):
    row: int  # in the ValueBatch
    suspicion: float
    reason: str


def stream_values(manifest: Manifest) -> Iterator[ValueBatch]:
    """Yield batches of bounded size. An entity's rows are never split between batches."""
    pending: list[pa.RecordBatch] = []
    for shard in manifest.list_shards("attributes"):
        with shard.open() as stream:
            for batch in pq.ParquetFile(stream).iter_batches(BATCH_SIZE):
                entity = batch["entity"].to_numpy()
                last_entity_start = int(np.searchsorted(entity, entity[-1]))
                if last_entity_start and sum(map(len, pending)) + len(batch) >= BATCH_SIZE:
                    yield _parse_batch(pa.concat_batches([*pending, batch[:last_entity_start]]))
                    pending, batch = [], batch[last_entity_start:]
                pending.append(batch)
    if pending:
        yield _parse_batch(pa.concat_batches(pending))


def _parse_batch(rows: pa.RecordBatch) -> ValueBatch:
    rows = rows.cast(PREPARED["attributes"])
    attribute = rows["attribute"].to_numpy()
    datatype = rows["datatype"].fill_null("").dictionary_encode()
    names = datatype.dictionary
    is_unit = match_pattern(names, _UNIT) & ~match_pattern(names, _STANDARD)
    units = is_unit * np.array([zlib.crc32(name.encode()) for name in names.to_pylist()])
    series = attribute << UNIT_BITS | units[datatype.indices.to_numpy()]
    entity, text = rows["entity"].to_numpy(), rows["value"]
    is_untyped = match_pattern(names, "^$")[datatype.indices.to_numpy()]
    normalized = normalize_locale(text, attribute, is_untyped)
    return ValueBatch(entity, attribute, series, *parse_values(normalized), text, datatype)


def parse_numbers(text: pa.ChunkedArray) -> np.ndarray:
    """Return each text as a number, or as a date in years; NaN if it is neither."""
    return parse_values(text.combine_chunks())[1]


def parse_values(text: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the form, the number and the tolerance of each text, as in ValueBatch."""
    text = pc.utf8_trim_whitespace(text.fill_null(""))
    is_number, is_date = match_pattern(text, _NUMBER), match_pattern(text, _DATE)
    tests = {
        Form.PADDED: match_pattern(text, r"^0\d+$"),
        Form.NUMBER: is_number,
        Form.BLANK: match_pattern(text, r"^$|^-?\d*#+-##"),
        Form.BOOLEAN: match_pattern(text, r"(?i)^(true|false)$"),
        Form.MIXED: match_pattern(text, r"\d"),
    }
    form = np.select(list(tests.values()), list(tests), Form.WORDS).astype(np.int8)
    number, tolerance = np.full(len(text), np.nan), np.zeros(len(text))
    number[is_number] = text.filter(is_number).cast(pa.float64()).to_numpy()
    form[is_date], number[is_date], tolerance[is_date] = _parse_dates(text.filter(is_date))
    number[np.abs(number) > 1e150] = np.nan  # implausible, and would overflow
    return form, number, tolerance


def _parse_dates(text: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    parts = pc.extract_regex(text, _DATE)
    year, month, day = (
        pc.replace_substring_regex(parts.field(name), "^#*$", "0").cast(pa.int64()).to_numpy()
        for name in ("year", "month", "day")
    )
    is_julian = year < 1583
    is_leap = (year % 4 == 0) & (is_julian | (year % 100 != 0) | (year % 400 == 0))
    days = DAYS_IN_MONTH.take(month, mode="clip") + (is_leap & (month == 2))
    # With no day, 10-20 is a range and 1998-99 a season.
    is_range = ~match_pattern(text, r"^.\d*-[\d#]+-") & ((np.abs(year) < 1000) | (month > 12))
    form = np.select(
        [is_range, (month > 12) | (day > days)], [Form.MIXED, Form.IMPOSSIBLE_DATE], Form.DATE
    )
    months, days = np.maximum(month - 1, 0), np.maximum(day - 1, 0)
    # Exports write the first of January for a year, and the first of a month for a month.
    tolerance = np.select([days > 0, months > 0], [0, MONTH - DAY / 2], 1 - DAY / 2)
    return form, np.where(form == Form.DATE, year + months * MONTH + days * DAY, np.nan), tolerance


def format_number(number: float, as_date: bool) -> str:
    if not as_date:
        return f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.6g}"
    year, days = divmod(round(number / DAY), 372)
    return f"{year}-{days // 31 + 1:02}-{days % 31 + 1:02}"


def describe_value(values: ValueBatch, row: int, get_label: Callable[[int], str]) -> str:
    """Return the label of the attribute in `row` and its truncated value, for a reason."""
    text = values.text[row].as_py().strip()
    text = text if len(text) <= 60 else f"{text[:59]}…"
    label = get_label(values.attribute[row])
    return f'{label} "{text}"' if np.isnan(values.number[row]) else f"{label} {text}"
