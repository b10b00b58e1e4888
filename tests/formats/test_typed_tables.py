"""Parquet, JSON, workbooks and tables in memory."""

import datetime
import gzip

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from aeke.engines.duckdb import duckdb_engine
from aeke.errors import InputError
from aeke.formats import lines
from aeke.formats.reports import describe_report
from aeke.store.location import Location
from aeke.store.schemas import READ

COLUMNS = {"Subject": ["007", "nan"], "Predicate": ["r", "r"], "Object": [7, 2**62 + 1]}
ROWS = [("007", "r", "7"), ("nan", "r", "4611686018427387905")]


@pytest.mark.parametrize(
    "table",
    [
        pa.table(COLUMNS),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("Subject"),
        pd.DataFrame(COLUMNS).astype("category"),
        pd.DataFrame([("007", "r", "7"), ("nan", "r", 2**62 + 1)]),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"Predicate": pl.Categorical}),
        list(zip(*COLUMNS.values(), strict=True)),
        [list(COLUMNS), *ROWS],
        pa.table(COLUMNS).to_pylist(),
    ],
    ids=lambda table: type(table).__module__,
)
def test_tables_in_memory_give_text_ids(read, table):
    assert read(table).links == ROWS


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            pd.DataFrame({"head": ["a", None], "relation": "r", "tail": 1.0}),
            ":2: the head is empty",
        ),
        (pd.DataFrame({"head": "a", "relation": "r", "tail": [1, None]}), ":2: the tail is empty"),
        (
            pa.table({"who": ["a"], "verb": ["r"], "whom": ["b"]}),
            "--columns head=who,relation=verb,tail=whom",
        ),
        (pa.table({"head": ["a"], "relation": ["r"], "tail": [["b"]]}), "one id is expected"),
        (pa.table({"head": ["a"], "relation": ["r"], "tail": [2.0**60]}), "have lost digits"),
        ([("a", "r", "b"), ("a", "r")], ":2: 2 columns"),
        (["a", "r", "b"], "must be a tuple"),
        ([], "empty"),
        (7, "cannot be read"),
    ],
)
def test_a_bad_table_is_refused(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)


def test_whole_floats_are_the_ids_of_the_same_integers(links):
    table = pd.DataFrame({"head": [12345678901234.0], "relation": "r", "tail": 1.5})
    assert links(table) == [("12345678901234", "r", "1.5")]


def write_parquet(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"from": ["a"], "type": ["r"], "to": ["b"]} | columns), file)
    return file


def test_plain_parquet_goes_to_the_engine_as_it_is(read, tmp_path):
    write_parquet(tmp_path / "g/part-0.parquet")
    write_parquet(tmp_path / "g/part-1.parquet", type=["rdf:type"])
    stored = read(tmp_path / "g")
    assert stored.links == []
    assert stored.types == [("a", "b")]
    with duckdb_engine(Location.of(tmp_path)) as engine:
        engine.load_parquet("statements", stored.reading.direct, READ["statements"])
        rows = engine.fetch_rows("SELECT head, relation, tail FROM statements ORDER BY 2")
    assert rows == [("a", "r", "b"), ("a", "rdf:type", "b")]


@pytest.mark.parametrize(
    ("name", "columns", "tail"),
    [("g.parquet", {"to": [7]}, "7"), ("g[1]*.parquet", {}, "b"), ("_g.parquet", {}, "b")],
)
def test_parquet_that_an_engine_could_misread_is_converted(read, tmp_path, name, columns, tail):
    stored = read(write_parquet(tmp_path / name, **columns))
    assert (stored.reading.direct, stored.links) == ([], [("a", "r", tail)])


@pytest.mark.parametrize("tail", ["", None])
def test_an_empty_id_in_parquet_is_a_bad_row(read, tmp_path, tail):
    with pytest.raises(InputError, match=r"g\.parquet:1: the tail is empty"):
        read(write_parquet(tmp_path / "g.parquet", to=pa.array([tail], pa.string())))


def test_partition_directories_are_columns(read, tmp_path):
    table = pa.table({"head": ["a", "b"], "relation": ["x/y", "z"], "tail": ["b", "c"]})
    pq.write_to_dataset(table, tmp_path / "g", partition_cols=["relation"])
    assert read(tmp_path / "g").links == [("a", "x/y", "b"), ("b", "z", "c")]


def test_a_file_that_is_not_parquet_is_bad_input(save, read):
    with pytest.raises(InputError, match=r"g\.parquet: cannot be read"):
        read(save("g.parquet", "a\tr\tb\n"))


@pytest.mark.parametrize("block_bytes", [1, 2**22])
def test_json_ids_keep_their_spelling_and_late_keys_are_preserved(
    save, links, monkeypatch, block_bytes
):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    text = """{"head": "2024-01-01", "relation": "r", "tail": 7}

{"tail": 7.0, "head": true, "relation": "r"}
{"head": 1e5, "relation": "r", "tail": "007", "confidence": 0.5, "tags": ["x", 1]}
"""
    assert links(save("g.jsonl", text), "line", "confidence", "tags") == [
        ("2024-01-01", "r", "7", 1, None, None),
        ("true", "r", "7.0", 3, None, None),
        ("1e5", "r", "007", 4, 0.5, '["x", 1]'),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.jsonl", '["a", "r", "b"]\n'),
        ("g.jsonl", '[\n{"head": "a", "relation": "r", "tail": "b"}\n]'),
        ("g.json", '{"edges": [["tail", "relation", "head"], ["b", "r", "a"]]}'),
        ("g.json", '[{"head": "a", "relation": "r", "tail": "b", "meta": {"@id": "x"}}]'),
        ("g.json", '{"head": "a", "relation": "r", "tail": "b"}\n'),
        ("g.json", '[\n{"head": "a", "relation": "r", "tail": "b"}\n]'),
    ],
)
def test_other_shapes_of_json(save, links, name, text):
    assert links(save(name, text)) == [("a", "r", "b")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"head": "a", "rel', "not one whole JSON object"),
        ('{"head": "a", "relation": "r"}', "the tail is empty"),
        ('{"head": "a", "relation": "r", "tail": ["b", "c"]}', "tail holds several values"),
    ],
)
def test_a_bad_json_line_is_named(save, links, line, message):
    with pytest.raises(InputError, match=f"g.jsonl:2: {message}"):
        links(save("g.jsonl", '{"head": "a", "relation": "r", "tail": "b"}\n' + line))


@pytest.mark.parametrize(
    ("name", "template"), [("g.jsonl", "{}\n{}\n"), ("g.json", "[{},{}]"), ("g.json", "{1}\n{0}")]
)
def test_json_nested_over_the_limit_is_refused(save, links, name, template):
    row = '{"head": "a", "relation": "r", "tail": "b", "x": %s}'
    text = template.format(row % 1, row % ('{"a":' * 50_000 + "1" + "}" * 50_000))
    with pytest.raises(InputError, match="limit of 256 levels"):
        links(save(name, text))


def test_a_compressed_json_document_is_read(save, links):
    text = '{"@context": {"@vocab": "urn:"}, "@id": "urn:a", "r": {"@id": "urn:b"}}'
    assert links(save("g.json.gz", gzip.compress(text.encode()))) == [("urn:a", "urn:r", "urn:b")]


def write_workbook(file, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def test_a_workbook_is_read_as_it_looks(read, tmp_path):
    facts = [[], [None, "People"], [None, "Subject", "Predicate", "Object", "Confidence"]]
    facts += [[None, " 007 ", "r", 7, 0.5], [], [None, True, "on", datetime.date(2024, 1, 2)]]
    more = [["from", "to", "type"], ["a", "b", "r"]]
    stored = read(
        write_workbook(tmp_path / "g.xlsx", Notes=[["By Ann"]], Facts=facts, More=more, Z=[])
    )
    assert stored.read_rows("statements", "head", "relation", "tail", "confidence", "line") == [
        ("007", "r", "7", 0.5, 4),
        ("true", "on", "2024-01-02", None, 6),
        ("a", "r", "b", None, 2),
    ]
    assert describe_report(stored.report).endswith(
        "above the header skipped. Not read: sheet Notes"
    )


@pytest.mark.parametrize("tail", [None, "#N/A", "=A1"])  # the last was never calculated
def test_a_bad_row_in_a_workbook_is_named_by_sheet_and_row(read, tmp_path, tail):
    rows = [["head", "relation", "tail"], ["a", "r", "b"], ["a", "r", tail]]
    with pytest.raises(InputError, match=r"g\.xlsx\[Facts\]:3: the tail is empty"):
        read(write_workbook(tmp_path / "g.xlsx", Notes=[["By Ann"]], Facts=rows))


def test_a_file_that_is_not_a_workbook_is_bad_input(save, read):
    with pytest.raises(InputError, match=r"g\.xlsx: cannot be read as a workbook"):
        read(save("g.xlsx", "a,r,b\n"))
