"""Find values whose form differs from their attribute's, or from their declared datatype."""

from collections.abc import Callable, Iterator

import numpy as np

from aeke.attributes.values import (
    MIN_VALUES,
    Form,
    ValueBatch,
    ValueFinding,
    describe_value,
)
from aeke.graph.words import match_pattern

MIN_DOMINANCE = 0.95  # the fraction of an attribute's values that makes their form the expected one
# Titles and addresses can be all digits, so text needs a higher fraction to exclude numbers.
MIN_TEXT_DOMINANCE = 0.99
MIN_PADDED_FRACTION = 0.02  # with more leading zeros than this, the numbers are codes
NUMBER_FORMS = Form.NUMBER, Form.PADDED
DATE_FORMS = Form.DATE, Form.IMPOSSIBLE_DATE
TEXT_FORMS = Form.WORDS, Form.MIXED, Form.BOOLEAN
FORM_DESCRIPTIONS = {
    Form.NUMBER: "a number",
    Form.PADDED: "a number",
    Form.DATE: "a date",
    Form.IMPOSSIBLE_DATE: "not a day of the calendar",
    Form.BOOLEAN: "text",
    Form.WORDS: "text",
    Form.MIXED: "text",
}
_DECLARED_NUMBER = r"(?i)(^|[#:])(\w*integer|int|long|short|decimal|double|float)$"
_DECLARED_DATE = r"(?i)(^|[#:])(date|dateTime|gYear|gYearMonth)$"


class FormCounts:
    """The number of non-blank values of each form, by attribute."""

    def __init__(self, attribute_count: int) -> None:
        self._counts = np.zeros((attribute_count, len(Form)), np.int64)

    def add_batch(self, values: ValueBatch) -> None:
        np.add.at(self._counts, (values.attribute, values.form), values.form != Form.BLANK)

    def count_values(self, attribute: np.ndarray | int, *forms: Form) -> np.ndarray:
        """Count the values of `attribute` that have one of `forms`, or any form by default."""
        return sum((self._counts[attribute, form] for form in forms or Form), np.zeros((), int))

    def are_dates(self, attribute: np.ndarray | int) -> np.ndarray:
        return self.count_values(attribute, Form.DATE) > self.count_values(attribute) / 2

    def are_codes(self, attribute: np.ndarray | int) -> np.ndarray:
        padded_count = self.count_values(attribute, Form.PADDED)
        return padded_count > MIN_PADDED_FRACTION * self.count_values(attribute)


def find_wrong_datatypes(
    values: ValueBatch, forms: FormCounts, is_temporal: np.ndarray, get_label: Callable[[int], str]
) -> Iterator[ValueFinding]:
    """Yield the mismatches. `is_temporal` (values,) marks the series of dates or years."""
    attribute = values.attribute
    total = forms.count_values(values.attribute)

    def has_form(*allowed: Form) -> np.ndarray:
        return np.isin(values.form, allowed)

    is_date_attribute = forms.are_dates(attribute)
    is_code_attribute = forms.are_codes(attribute)
    is_year = (np.abs(values.number) < 1e4) & (values.number % 1 == 0)
    unlike_dates = has_form(*TEXT_FORMS, Form.IMPOSSIBLE_DATE) | has_form(*NUMBER_FORMS) & ~is_year
    unlike_numbers = has_form(*TEXT_FORMS, *DATE_FORMS) & ~(has_form(Form.DATE) & is_temporal)
    unlike_numbers &= ~is_code_attribute | has_form(Form.WORDS)
    unlike_booleans = has_form(Form.WORDS, Form.MIXED, *DATE_FORMS)
    unlike_text = has_form(*NUMBER_FORMS, *DATE_FORMS)
    year_forms = (*DATE_FORMS, *NUMBER_FORMS)
    expectations = (
        ("dates or years", year_forms, MIN_DOMINANCE, is_date_attribute & unlike_dates),
        ("numbers", NUMBER_FORMS, MIN_DOMINANCE, ~is_date_attribute & unlike_numbers),
        ("true or false", (Form.BOOLEAN,), MIN_DOMINANCE, unlike_booleans),
        ("text without digits", (Form.WORDS,), MIN_TEXT_DOMINANCE, unlike_text),
    )
    for description, expected_forms, min_dominance, is_mismatch in expectations:
        rows = np.flatnonzero(is_mismatch & (total >= MIN_VALUES))
        expected_counts = forms.count_values(attribute[rows], *expected_forms)
        is_dominant = expected_counts >= min_dominance * total[rows]
        for row, count in zip(
            rows[is_dominant].tolist(), expected_counts[is_dominant].tolist(), strict=True
        ):
            form = Form(values.form[row])
            exceptions = total[row] - count
            reason = f"{describe_value(values, row, get_label)} is {FORM_DESCRIPTIONS[form]}"
            if form == Form.IMPOSSIBLE_DATE and is_date_attribute[row]:
                yield ValueFinding(row, 0.99, f"{reason}.")
                continue
            # "12 km" among numbers may be correct apart from its format.
            suspicion = (0.7 if form == Form.MIXED else 0.95) - 4 * exceptions / total[row]
            reason += (
                f", where {count:,} of the attribute's {total[row]:,} values are {description}."
            )
            yield ValueFinding(row, suspicion, reason)
    yield from _find_invalid_literals(values, get_label)


def _find_invalid_literals(
    values: ValueBatch, get_label: Callable[[int], str]
) -> Iterator[ValueFinding]:
    datatypes = values.datatype.dictionary
    datatype_ids = values.datatype.indices.to_numpy()
    is_declared_number, is_declared_date = (
        match_pattern(datatypes, pattern)[datatype_ids]
        for pattern in (_DECLARED_NUMBER, _DECLARED_DATE)
    )
    is_invalid = is_declared_number & np.isin(values.form, (*TEXT_FORMS, *DATE_FORMS))
    is_invalid |= is_declared_date & np.isin(values.form, (Form.WORDS, Form.IMPOSSIBLE_DATE))
    rows = np.flatnonzero(is_invalid)
    for row in rows[
        ~match_pattern(values.text.take(rows), r"^([-+]?(INF|Infinity)|NaN)$")
    ].tolist():
        declared = values.datatype[row].as_py().rpartition("#")[2]
        stated = describe_value(values, row, get_label)
        yield ValueFinding(
            row, 0.95, f"{stated} is declared as {declared}, and is not a valid one."
        )
