import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aeke
from aeke.attributes import distributions, orders, values
from aeke.attributes.audit import audit_attributes
from aeke.attributes.values import Form, format_number, parse_values
from aeke.store.location import Location
from aeke.store.manifest import File, Manifest, Stage
from aeke.store.schemas import ATTRIBUTE_FINDINGS, PREPARED
from aeke.workflows.findings import stream_ranked_findings

XSD = "http://www.w3.org/2001/XMLSchema#"


def add_stage(manifest, stage, tables):
    def describe_file(shard):
        path = shard.url.removeprefix(f"{manifest.root.url}/")
        return File(path, shard.get_size(), len(shard.read_parquet()))

    files = {name: [describe_file(shard) for shard in shards] for name, shards in tables.items()}
    return manifest.with_stage(stage, Stage(stage, 0, files, {}))


def read_attribute_findings(manifest, top=None):
    with stream_ranked_findings("values", manifest, top) as batches:
        return batches.read_all()


def add_findings(manifest, directory):
    return add_stage(
        manifest,
        "score",
        {"attribute_findings": audit_attributes(manifest, manifest.root / directory)},
    )


@pytest.fixture
def audit_columns(tmp_path_factory):
    """Return a function that audits columns of values, in which entity i has the i-th cell.

    A cell is None, a value or a list of values. A value may be a (text, datatype) pair.
    """

    def run_audit(**columns):
        root = Location.of(tmp_path_factory.mktemp("attributes"))
        rows = sorted(
            (entity, attribute, *(value if isinstance(value, tuple) else (str(value), None)))
            for attribute, column in enumerate(columns.values())
            for entity, cell in enumerate(column)
            for value in (cell if isinstance(cell, list) else [cell])
            if value is not None
        )
        entities = range(max(map(len, columns.values())))
        tables = {
            "attributes": rows,
            "attribute_names": [(i, name, None, True) for i, name in enumerate(columns)],
            "entities": [(i, f"e{i}", None if i % 2 else f"Name {i}", True) for i in entities],
        }
        for name, table in tables.items():
            (root / name).write_parquet(
                pa.table(list(zip(*table, strict=True)), schema=PREPARED[name])
            )
        manifest = add_stage(
            Manifest(root, {"method": "fused"}), "prepare", {name: [root / name] for name in tables}
        )
        return add_findings(manifest, "findings")

    return run_audit


@pytest.fixture
def find_anomalies(audit_columns):
    return lambda **columns: read_attribute_findings(audit_columns(**columns)).to_pylist()


def summarize_findings(actual):
    return sorted((row["attribute"], row["value"], row["kind"]) for row in actual)


def generate_heights(count=200):
    return np.linspace(1.5, 2.0, count).round(3).tolist()


def generate_lifespans(count=200):
    rng = np.random.default_rng(0)
    born = rng.integers(1850, 1950, count)
    died = born + rng.integers(30, 70, count)
    return [f"{year}-03-04" for year in born], [f"{year}-10-20" for year in died]


@pytest.mark.parametrize(
    ("text", "form", "number"),
    [
        (" -1.5e3 ", Form.NUMBER, -1500),
        ("007", Form.PADDED, 7),
        ("1955-7-1", Form.DATE, 1955.5),
        ("+1955-07-01T00:00:00Z", Form.DATE, 1955.5),
        ("1955-07", Form.DATE, 1955.5),
        ("1955-##-##", Form.DATE, 1955),
        ("-347-0-0", Form.DATE, -347),
        ("1500-02-29", Form.DATE, 1500 + 59 / 372),
        ("1900-02-29", Form.IMPOSSIBLE_DATE, np.nan),
        ("2001-13-01", Form.IMPOSSIBLE_DATE, np.nan),
        ("2001-04-31", Form.IMPOSSIBLE_DATE, np.nan),
        ("1998-99", Form.MIXED, np.nan),
        ("10-11", Form.MIXED, np.nan),
        ("12 km", Form.MIXED, np.nan),
        ("1e999", Form.NUMBER, np.nan),
        ("True", Form.BOOLEAN, np.nan),
        ("unknown", Form.WORDS, np.nan),
        ("19##-##-##", Form.BLANK, np.nan),
        (None, Form.BLANK, np.nan),
    ],
)
def test_a_text_is_parsed_to_its_form_and_number(text, form, number):
    forms, numbers, _ = parse_values(pa.array([text], pa.string()))
    assert forms[0] == form
    assert numbers[0] == pytest.approx(number, nan_ok=True)


@given(st.dates(datetime.date(1583, 1, 1)))
def test_every_date_round_trips(day):
    assert format_number(parse_values(pa.array([day.isoformat()]))[1][0], True) == day.isoformat()


def test_an_outlier_is_reported_with_the_original_names_and_text(find_anomalies):
    [actual] = find_anomalies(height=[*generate_heights(), "178.00"])
    assert 0.5 < actual.pop("suspicion") < 1
    assert actual == {
        **dict.fromkeys(("head", "relation", "tail")),
        "entity": "e200",
        "attribute": "height",
        "value": "178.00",
        "entity_name": "Name 200",
        "kind": "outlier",
        "reason": "height 178.00 is far above the rest: 200 of the attribute's 201 values go no "
        "further than 2, and the median is about 1.751.",
    }


@pytest.mark.parametrize("outliers", [[0], [0.17], [-1.8], [170, 181, 165, 190, 175], [9999] * 6])
def test_errors_of_sign_unit_and_decimal_point_do_not_mask_each_other(find_anomalies, outliers):
    actual = find_anomalies(height=[*generate_heights(), *outliers])
    assert summarize_findings(actual) == sorted(
        ("height", str(value), "outlier") for value in outliers
    )


def test_clean_quantities_have_no_outliers_however_heavy_their_tails(find_anomalies):
    rng = np.random.default_rng(0)
    draws = {
        "zipf": lambda: rng.pareto(1, 300) + 1,
        "lognormal": lambda: rng.lognormal(10, 3, 300),
        "profit": lambda: rng.standard_cauchy(300),
        "share": lambda: rng.random(300),
        "count": lambda: rng.poisson(2, 300),
        "mostly_zero": lambda: rng.lognormal(5, 2, 300) * (rng.random(300) < 0.15),
        "founded": lambda: (2020 - rng.lognormal(4, 1.2, 300)).round(),
    }
    columns = {f"{name}{i}": draw().tolist() for name, draw in draws.items() for i in range(8)}
    assert [row for row in find_anomalies(**columns) if row["kind"] == "outlier"] == []


def test_a_heavy_tail_still_has_outliers_at_both_ends(find_anomalies):
    budgets = np.random.default_rng(0).lognormal(16, 1.5, 500).tolist()
    actual = find_anomalies(budget=[*budgets, 2.5, 4e14, -9e6])
    assert sorted(float(row["value"]) for row in actual) == [-9e6, 2.5, 4e14]


def test_a_date_far_ahead_is_an_outlier_and_is_compared_with_dates(find_anomalies):
    [actual] = find_anomalies(born=[*(f"{year}-03-04" for year in range(1900, 2000)), "2961-03-04"])
    assert "far after the rest" in actual["reason"]
    assert "no further than 1999-03-04" in actual["reason"]


def test_amounts_in_different_units_are_not_compared(find_anomalies):
    dollars = [(str(100 + i), "http://example.org/usDollar") for i in range(100)]
    assert find_anomalies(price=[*dollars, ("2500000", "http://example.org/rupiah")]) == []
    assert len(find_anomalies(price=[*dollars, ("2500000", "http://example.org/usDollar")])) == 1


def test_values_of_another_datatype_are_found(find_anomalies):
    born, _ = generate_lifespans()
    actual = find_anomalies(
        height=[*generate_heights(), "tall", "1.8 m", "1990-01-02", " "],
        born=[*born, "1931-02-30", "Paris", "19310203", "1931", "1931-00-00"],
        alive=[*["true", "false"] * 50, "maybe", "1"],
        nationality=[*["French"] * 200, "42"],
    )
    assert {row["kind"] for row in actual} == {"wrong_datatype"}
    expected = {"tall", "1.8 m", "1990-01-02", "1931-02-30", "Paris", "19310203", "maybe", "42"}
    reasons = {row["value"]: row["reason"] for row in actual}
    assert set(reasons) == expected
    assert reasons["1931-02-30"] == 'born "1931-02-30" is not a day of the calendar.'
    assert reasons["tall"] == (
        'height "tall" is text, where 200 of the attribute\'s 203 values are numbers.'
    )


def test_codes_titles_and_mixed_attributes_have_no_expected_datatype(find_anomalies):
    actual = find_anomalies(
        postcode=[*(f"{code:05}" for code in range(1000, 21000, 100)), "SW1A 1AA", "99999999"],
        title=[*["Alien"] * 190, *["Alien 3"] * 10, "1984"],
        note=[*range(100), *["none"] * 30],
        year=[*range(1900, 2000), "1950-05-06"],
        phone=["555-12-34"] * 30,
    )
    assert {row["kind"] for row in actual} == {"filler"}


def test_a_value_must_fit_its_declared_datatype_even_when_alone(find_anomalies):
    actual = find_anomalies(
        count=[("many", f"{XSD}integer"), ("3", f"{XSD}integer"), ("INF", f"{XSD}double")],
        day=[("2001-02-30", f"{XSD}date"), ("2001-02-28+01:00", f"{XSD}date")],
    )
    assert {row["value"] for row in actual} == {"many", "2001-02-30"}


def test_a_mined_order_reports_the_more_extreme_value(find_anomalies):
    born, died = generate_lifespans()
    [actual] = find_anomalies(a=[*born, "1900-05-06"], b=[*died, "1870-05-06"])
    assert (actual["entity"], actual["kind"]) == ("e200", "broken_order")
    assert actual["reason"] == (
        "b 1870-05-06 is before its a 1900-05-06, unlike 200 of 201 entities compared that have "
        "both."
    )


def test_an_order_tolerates_imprecise_dates_and_multiple_values(find_anomalies):
    born, died = generate_lifespans()
    born += ["1900-05-06", "1900-05-06", "1900-05-06", ["1890-02-03", "1940-02-03"]]
    died += ["1900", "1900-01-01", "1900-05", "1930-02-03"]
    assert find_anomalies(born=born, died=died) == []


def test_a_value_that_breaks_two_orders_is_one_finding(find_anomalies):
    born, died = generate_lifespans()
    married = [f"{int(day[:4]) + 25}-06-07" for day in born]
    actual = find_anomalies(
        born=[*born, "1910-02-03"], married=[*married, "1880-02-03"], died=[*died, "1900-02-03"]
    )
    assert summarize_findings(actual) == [("born", "1910-02-03", "broken_order")]


def test_a_part_cannot_exceed_its_whole_but_a_tendency_is_no_order(find_anomalies):
    rng = np.random.default_rng(0)
    total = rng.lognormal(6, 2, 2000)
    land, people = total * rng.uniform(0.6, 1, 2000), total * rng.lognormal(4, 1.6, 2000)
    land[7] = 3 * total[7]
    assert 5 < (people < total).sum() < 30
    actual = find_anomalies(total=total.tolist(), land=land.tolist(), people=people.tolist())
    assert [(row["entity"], row["kind"]) for row in actual] == [("e7", "broken_order")]


def test_a_difference_of_scale_is_no_order(find_anomalies):
    rng = np.random.default_rng(0)
    people, latitude = rng.lognormal(9, 2, 500), rng.uniform(30, 60, 500)
    people[0] = 20
    assert find_anomalies(people=people.tolist(), latitude=latitude.tolist()) == []


def test_small_batches_and_bounded_summaries_find_the_same_values(audit_columns, monkeypatch):
    born, died = generate_lifespans(3000)
    born[2500], died[2500] = "1940-05-06", "1890-05-06"
    sizes = np.random.default_rng(0).pareto(1, 3000).tolist()
    sizes[5], sizes[1500] = 1e13, "large"
    manifest = audit_columns(born=born, died=died, size=sizes)
    unbatched = read_attribute_findings(manifest)
    assert sorted(unbatched["entity"].to_pylist()) == ["e1500", "e2500", "e5"]

    monkeypatch.setattr(values, "BATCH_SIZE", 500)
    monkeypatch.setattr(distributions, "MAX_EXACT_SIZE", 100)
    monkeypatch.setattr(orders, "MAX_PAIRS", 600)
    manifest = add_findings(manifest, "in-batches")
    assert len(manifest.get_files("attribute_findings")) == 3
    batched = read_attribute_findings(manifest)
    assert summarize_findings(batched.to_pylist()) == summarize_findings(unbatched.to_pylist())
    assert batched["suspicion"].to_pylist() == sorted(
        batched["suspicion"].to_pylist(), reverse=True
    )
    assert read_attribute_findings(manifest, 2) == batched.slice(0, 2)


def test_ten_thousand_attributes_of_the_same_entities(find_anomalies):
    columns = {f"a{i}": list(range(100, 121)) for i in range(10_000)}
    columns["a9999"][3] = 10**6
    assert summarize_findings(find_anomalies(**columns)) == [("a9999", "1000000", "outlier")]


@pytest.mark.parametrize("column", [[(None, None)] * 30, ["word"] * 30, [5] * 30, [1, 2, 1e9]])
def test_too_few_or_constant_values_give_no_findings(audit_columns, column):
    assert read_attribute_findings(audit_columns(a=column), 10) == ATTRIBUTE_FINDINGS.empty_table()


def test_a_graph_without_attributes_has_no_findings(tmp_path):
    manifest = Manifest(Location.of(tmp_path), {})
    assert audit_attributes(manifest, manifest.root) == []
    assert read_attribute_findings(manifest, 10) == ATTRIBUTE_FINDINGS.empty_table()


def test_a_prepared_graph_is_audited(tmp_path):
    triples = [(f"p{i}", "knows", f"p{i + 1}") for i in range(200)]
    attributes = [(f"p{i}", "height", str(h)) for i, h in enumerate([*generate_heights(), 178])]
    manifest = aeke.prepare_graph(triples, tmp_path, attributes=attributes).manifest
    [actual] = read_attribute_findings(add_findings(manifest, "findings")).to_pylist()
    assert (actual["entity"], actual["value"], actual["entity_name"]) == ("p200", "178", None)


def test_both_holders_of_a_duplicated_key_are_found(find_anomalies):
    codes, names = [f"X{i:04}" for i in range(200)], [f"Name {i}" for i in range(200)]
    heights = [f"{i}.5" for i in range(200)]
    for column in (codes, names, heights):
        column[7] = column[3]
    actual = find_anomalies(code=codes, name=names, height=heights)
    assert summarize_findings(actual) == [("code", "X0003", "duplicate_key")] * 2
    assert [row["entity"] for row in actual] == ["e3", "e7"]


def test_a_filler_is_found_unless_it_can_be_a_category(find_anomalies):
    actual = find_anomalies(
        motto=[f"a motto {i}" for i in range(90)] + ["None"] * 10,
        depth=[*range(90), *[-1] * 10],
        allergy=["none", "nuts", "milk", "eggs"] * 25,
    )
    assert set(summarize_findings(actual)) == {
        ("motto", "None", "filler"),
        ("depth", "-1", "filler"),
    }
    assert [row["suspicion"] > 0.5 for row in actual] == [True] * 2 + [False] * 18
