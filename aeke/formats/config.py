"""Reader settings, and the limits on input size."""

import io
from dataclasses import dataclass
from typing import Literal

from aeke.errors import InputError

# Far above any real row, and small enough that a file without line breaks is rejected quickly.
MAX_LINE_BYTES = 16 * 2**20
MAX_COLUMNS = 1000
MAX_DOCUMENT_BYTES = 2**30  # of a file that is parsed in memory
# An archive or a compressed document may expand to BASE + RATIO * its size. Real graphs expand 5
# to 50 times, and deflate allows 1,000.
BASE_EXPANSION_BYTES, MAX_EXPANSION_RATIO = 64 * 2**20, 200

SELECTABLE_FIELDS = ("head", "relation", "tail", "confidence", "source")
# These `--columns` pairs select a column that is still copied to the exports.
MARKER_FIELDS = ("verdict", "head_type", "tail_type", "name", "text", "text_id")


def get_expansion_limit(compressed_bytes: int) -> int:
    return BASE_EXPANSION_BYTES + MAX_EXPANSION_RATIO * compressed_bytes


@dataclass(frozen=True)
class ReadConfig:
    # "head=person,relation=verb,tail=3" by name or number, or a list: see docs/formats.md.
    columns: str | None = None
    on_bad_row: Literal["stop", "skip"] = "stop"
    encoding: str | None = None  # of text that declares none. None means UTF-8

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Give a name such as cp1252 or shift_jis."
            ) from None
        if self.on_bad_row not in ("stop", "skip"):
            raise InputError(f"--on-bad-row must be stop or skip, got {self.on_bad_row!r}.")
        if self.columns is None:
            return
        chosen, fields = self.chosen_columns, (*SELECTABLE_FIELDS, *MARKER_FIELDS)
        if chosen:
            valid = len(chosen) == len(self.listed_columns) and set(chosen) <= set(fields)
        else:
            valid = len(self.listed_columns) >= 3
        if not valid:
            raise InputError(
                f"--columns {self.columns!r} is not understood. Give the columns in order, as in"
                " head,tail,relation, or pairs, as in head=person,relation=verb,tail=3."
                f" A pair starts with one of {', '.join(fields)}."
            )

    @property
    def listed_columns(self) -> list[str]:
        return [item.strip() for item in str(self.columns).split(",")] if self.columns else []

    @property
    def chosen_columns(self) -> dict[str, str]:
        """The pairs in `columns`: each field, and its column's name or number."""
        pairs = (item.partition("=") for item in self.listed_columns if "=" in item)
        return {field.strip().lower(): column.strip() for field, _, column in pairs}
