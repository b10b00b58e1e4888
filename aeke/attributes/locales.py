"""Normalise locale formats: 1,234.5 or 1.234,5, and 31.12.1999 or 12/31/1999."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.graph.words import match_pattern

_CANDIDATE = r"^\s*[-+]?\d+[.,/][\d.,/]*\d(\s.*)?$"
_POINT = r"^[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$"
_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$"
_DAY, _MONTH, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])", r"(\d{4})( \d\d?:.*)?"
_DAY_FIRST, _MONTH_FIRST = rf"^{_DAY}[./]{_MONTH}[./]{_YEAR}$", rf"^{_MONTH}/{_DAY}/{_YEAR}$"


def normalize_locale(text: pa.Array, attribute: np.ndarray, is_untyped: np.ndarray) -> pa.Array:
    """Return `text` with plain numbers and ISO dates. All arguments are (values,).

    The unambiguous values of each attribute vote on its format. Without any, 1,002 is 1002 and
    3/4/1999 stays text. Only values with `is_untyped` are changed.
    """
    is_candidate = match_pattern(text.fill_null(""), _CANDIDATE) & is_untyped
    cells = pc.utf8_trim_whitespace(text.filter(is_candidate))
    attribute = attribute[is_candidate]
    point, comma, day_first, month_first = (
        match_pattern(cells, pattern) for pattern in (_POINT, _COMMA, _DAY_FIRST, _MONTH_FIRST)
    )
    comma_votes, day_first_votes = (
        np.bincount(attribute, first.astype(int) - second)[attribute]
        for first, second in ((comma, point), (day_first, month_first))
    )
    for mask, steps in (
        (point & (comma_votes <= 0), [(",", "")]),
        (comma & (comma_votes > 0), [(r"\.", ""), (",", ".")]),
        (day_first & (day_first_votes > 0), [(_DAY_FIRST, r"\3-\2-\1")]),
        (month_first & (day_first_votes < 0), [(_MONTH_FIRST, r"\3-\1-\2")]),
    ):
        selected = cells.filter(mask)
        for pattern, replacement in steps:
            selected = pc.replace_substring_regex(selected, pattern, replacement)
        cells = pc.replace_with_mask(cells, mask, selected)
    return pc.replace_with_mask(text, is_candidate, cells)
