import csv
import json

import openpyxl
import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.formats import spreadsheet
from aeke.formats.writing import check_writable, write_table
from aeke.store.location import Location

FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "'=1", "{=A1}", "<r><t>x</t></r>"]
IDS = [
    *FORMULAS,
    "007",
    "-1",
    "'-1",
    "'Til",
    '"a"',
    "a;=1",
    "a\tb,c\r\nd",
    "http://x",
    "_x0041_",
    "\x01",
]


def write_columns(file, **columns):
    rows = write_table(pa.table(columns).to_reader(), Location.of(file))
    assert rows == len(columns["head"])
    return file


@pytest.mark.parametrize(
    "name",
    ["t.tsv", "t.csv", "t.jsonl", "t.parquet", "t.xlsx", "t.csv.gz", "t.tsv.bz2", "t.jsonl.zst"],
)
def test_ids_come_back_unchanged(tmp_path, links, name):
    file = write_columns(tmp_path / name, head=IDS, relation=IDS, tail=IDS)
    assert links(file) == [(value, value, value) for value in IDS]


def test_a_tsv_gives_the_csv_module_the_exact_ids(tmp_path):
    with write_columns(tmp_path / "t.tsv", head=IDS).open(newline="") as stream:
        assert [row["head"] for row in csv.DictReader(stream, delimiter="\t")] == IDS


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    file = write_columns(tmp_path / "t.csv", head=FORMULAS[:7], **{"=x": [-1.5] * 7})
    with file.open(newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["head", "'=x"]
    assert rows == [["'" + formula, "-1.5"] for formula in FORMULAS[:7]]


def test_every_id_in_a_workbook_is_a_text_cell(tmp_path):
    file = write_columns(tmp_path / "t.xlsx", head=IDS, confidence=[0.5] * len(IDS))
    rows = openpyxl.load_workbook(file).active.iter_rows(min_row=2)
    assert {(head.data_type, number.value) for head, number in rows} == {("s", 0.5)}


def test_a_number_in_a_csv_has_no_guard(tmp_path):
    numbers = ["-0.5", "+1", "-1e-5", "-.5", "-7"]
    file = write_columns(tmp_path / "t.csv", head=[*numbers, "'-1", "-1-1", "-", "-1\n=1"])
    with file.open(newline="") as stream:
        cells = [row["head"] for row in csv.DictReader(stream)]
    assert cells == [*numbers, "''-1", "'-1-1", "'-", "'-1\n=1"]


@pytest.mark.parametrize("header", ["head,relation,tail", "subject,predicate,object"])
def test_the_guard_is_removed_under_any_header(save, links, header):
    file = save("g.csv", f"{header},'@note\n'Til,r,'@Q30,'-0.5\n")
    assert links(file, "@note") == [("'Til", "r", "@Q30", "-0.5")]


def test_apostrophes_are_kept_in_files_that_we_never_guard(save, links):
    assert links(save("g.csv", "a,r,'-ish\n")) == [("a", "r", "'-ish")]
    assert links(save("g.tsv", "head\trelation\ttail\na\tr\t'-ish\n")) == [("a", "r", "'-ish")]


def test_values_are_written_in_full(tmp_path):
    columns = {"head": ["a", None], "p": [0.1 + 0.2, float("nan")], "ok": [True, False]}
    text = write_columns(tmp_path / "t.tsv", **columns).read_text()
    assert text == "head\tp\tok\na\t0.30000000000000004\ttrue\n\t\tfalse\n"
    lines = (
        write_columns(tmp_path / "t.jsonl", **columns, vector=[[1.5], None])
        .read_text()
        .splitlines()
    )
    assert list(map(json.loads, lines)) == [
        {"head": "a", "p": 0.1 + 0.2, "ok": True, "vector": [1.5]},
        {"head": None, "p": None, "ok": False, "vector": None},
    ]


@pytest.mark.parametrize("name", ["t.tsv", "t.csv", "t.xlsx", "t.parquet"])
def test_a_table_with_no_rows_reads_back_as_none(tmp_path, links, name):
    empty = pa.array([], pa.string())
    assert links(write_columns(tmp_path / name, head=empty, relation=empty, tail=empty)) == []


@pytest.mark.parametrize("name", ["t.tsv.gz", "t.parquet", "t.xlsx"])
def test_a_failure_leaves_the_old_file(save, tmp_path, name):
    def iter_batches():
        yield pa.record_batch({"head": ["a"]})
        raise KeyError

    file = save(name, "old")
    reader = pa.RecordBatchReader.from_batches(pa.schema({"head": pa.string()}), iter_batches())
    with pytest.raises(KeyError):
        write_table(reader, Location.of(file))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_a_sheet_cannot_hold_is_refused_and_not_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_ROWS", 2)
    for ids in (["a", "b", "c"], ["x" * 2**15]):
        with pytest.raises(InputError, match=r"\.csv"):
            write_columns(tmp_path / "t.xlsx", head=ids)


@pytest.mark.parametrize("name", ["t.doc", "t", "t.gz", "t.xlsx.gz"])
def test_an_unknown_extension_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        check_writable(Location.of(tmp_path / name))
