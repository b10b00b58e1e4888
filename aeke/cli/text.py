"""Format results for a terminal."""

import json
from collections.abc import Sequence
from typing import Any


def escape_text(text: str) -> str:
    """Escape control characters, so that an id cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_value(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if type(value) is int else escape_text(str(value))


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[format_value(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(value: Any) -> None:
    print(json.dumps(value))
