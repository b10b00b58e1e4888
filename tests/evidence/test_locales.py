import numpy as np
import pyarrow as pa
import pytest

import aeke
from aeke.attributes.locales import normalize_locale
from tests.graphs import generate_world


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("999 1,002 4,500,000.5", "999 1002 4500000.5"),
        ("36,5 1,002 1.002 -1.234,5", "36.5 1.002 1002 -1234.5"),
        ("1.5 2.5 1.002 36,5", "1.5 2.5 1.002 36,5"),
        ("3.4.1999 31.02.2000", "1999-4-3 2000-02-31"),
        ("3/4/1999 12/31/1999", "1999-3-4 1999-12-31"),
        ("3/4/1999 31/12/1999", "1999-4-3 1999-12-31"),
        ("3/4/1999 1.2.3 10.0.0.1 1/2", "3/4/1999 1.2.3 10.0.0.1 1/2"),
        ("words 7", "words 7"),
    ],
)
def test_the_unambiguous_values_of_an_attribute_decide_its_format(cells, expected):
    text = pa.array([*cells.split(), None, "1,5"])
    attribute = np.array([0] * (len(text) - 1) + [1])
    assert normalize_locale(text, attribute, attribute == 0).to_pylist() == [
        *expected.split(),
        None,
        "1,5",
    ]


def test_locale_formatted_values_give_the_same_findings_as_plain_ones(tmp_path):
    columns = {
        "pay": [f"{n * 17 + 100:,}" for n in range(54)] + ["4,500,000"],
        "shoe": [f"{36 + n % 10}" + ",5" * (n < 2) for n in range(55)],
        "born": [f"{n % 28 + 1}.03.{1900 + n}" for n in range(55)],
        "died": [f"3/{n % 28 + 1}/{1950 + n}" for n in range(54)] + ["3/1/1949"],
    }
    values = [(f"person{n}", a, v) for a, column in columns.items() for n, v in enumerate(column)]
    config = {"fusion": {"networks": 1, "steps": 9}}
    findings = aeke.audit(
        generate_world(55), tmp_path, attributes=values, config=config, epochs=0
    ).values()
    findings = sorted((row["entity"], row["kind"]) for row in findings.to_pylist())
    assert findings == [("person54", "broken_order"), ("person54", "outlier")]
