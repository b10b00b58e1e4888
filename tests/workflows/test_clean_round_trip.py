"""Every clean export reads back as its input, less exactly the rows that it reports as removed."""

import csv
import gzip
import json
import random
from functools import partial

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.formats import delimited
from aeke.formats.reading import read_triples

FRAGMENTS = [
    *("'", "''", "@", "=", "+", "-", '"', '""', "\t", "\n", "\r\n", " ", ",", ";", "|", "#", "\\"),
    *("0.5", "007", "1e5", "nan", "NULL", "true", "Q30", "_x0041_", "<r>", "é", "東京", "🙂"),
    *("\u00a0", "\u2028", "\ufeff", "עברית"),
]
HEADERS = [
    ("head", "relation", "tail"),
    ("subject", "predicate", "object"),
    ("from", "type", "to"),
    ("s", "p", "o"),
    ("_start", "_type", "_end"),
    ("node1", "label", "node2"),
    ("~from", "~label", "~to"),
]
EXTRA_COLUMNS = ["note", "@lang", "-weight", "timestamp", "valid", "Reviewed by", "注"]
TABLE_EXTENSIONS = [".tsv", ".csv", ".jsonl", ".parquet", ".xlsx", ".csv.gz"]
ROW_COUNT = 40


def write_delimited(path, header, rows, delimiter, encoding="utf-8", quoting=csv.QUOTE_MINIMAL):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt", newline="", encoding=encoding) as stream:
        csv.writer(stream, delimiter=delimiter, quoting=quoting).writerows([header, *rows])


def write_json_lines(path, header, rows):
    path.write_text("".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows))


def write_json_objects(path, header, rows):
    records = [dict(zip(header, row, strict=True)) for row in rows]
    path.write_bytes(gzip.compress(json.dumps(records).encode()))


def write_json_arrays(path, header, rows):
    path.write_text(json.dumps([header[::-1], *(row[::-1] for row in rows)]))


def write_parquet(path, header, rows):
    pq.write_table(pa.table(list(zip(*rows, strict=True)), header), path)


def write_workbook(path, header, rows):
    workbook = openpyxl.Workbook()
    for line, row in enumerate([header, *rows], 1):
        for column, value in enumerate(row, 1):
            text = value.replace("_x", "_x005F_x").replace("\r", "_x000D_")  # OOXML's escapes
            workbook.active.cell(line, column, text).data_type = "s"
    workbook.save(path)


# For each file name: its writer, and whether it keeps the whitespace around a value.
INPUTS = {
    "g.tsv": (partial(write_delimited, delimiter="\t"), False),
    "g.csv": (partial(write_delimited, delimiter=","), False),
    "quoted.csv.gz": (partial(write_delimited, delimiter=",", quoting=csv.QUOTE_ALL), False),
    "semicolons.csv": (partial(write_delimited, delimiter=";", encoding="utf-8-sig"), False),
    "utf16.txt": (partial(write_delimited, delimiter="\t", encoding="utf-16"), False),
    "g.jsonl": (write_json_lines, True),
    "objects.json.gz": (write_json_objects, True),
    "arrays.json": (write_json_arrays, True),
    "g.parquet": (write_parquet, True),
    "g.xlsx": (write_workbook, False),
}


def generate_rows(rng, column_count, padded):
    def generate_value():
        value = "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 3)))
        return (value if padded else value.strip()) or "x"

    rows = [[generate_value() for _ in range(column_count)] for _ in range(ROW_COUNT)]
    rows += [[value] * column_count for value in ("@Q30", "-0.5", "=1+1", "'Til", "@id")]
    return [*rows, rows[0]]


def read_rows(source):
    table = read_triples(source).drop_columns("line")
    return table.column_names, [tuple(row.values()) for row in table.to_pylist()]


def audit_graph(source, directory):
    return aeke.audit(source, directory / "work", method="aeke", epochs=1)


def check_round_trip(audit, source, target, rng):
    names, rows = read_rows(source)
    false_triples = {row[:3] for row in rng.sample(rows, min(5, len(rows) // 2))}
    verdicts = pa.table([*zip(*false_triples, strict=True)], ["head", "relation", "tail"])
    verdicts = verdicts.append_column("verdict", pa.repeat("false", len(verdicts)))
    cleaned = audit.clean(target, verdicts=verdicts)
    kept = [row for row in rows if row[:3] not in false_triples]
    removed = [row for row in rows if row[:3] in false_triples]
    assert read_rows(cleaned.file) == (names, kept), target.name
    assert read_rows(cleaned.removed_file)[1] == removed, target.name
    counts = cleaned.rows, cleaned.removed_rows, cleaned.removed_triples
    assert counts == (len(kept), len(removed), len(false_triples))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(INPUTS)))
def test_copies_and_conversions_read_back_as_the_input(tmp_path, seed, name):
    rng, (write, padded) = random.Random(seed), INPUTS[name]
    header = [*HEADERS[seed % len(HEADERS)], *rng.sample(EXTRA_COLUMNS, 3)]
    source, rows = tmp_path / name, generate_rows(rng, len(header), padded and seed % 3 != 0)
    write(source, header, rows)
    if padded or name == "g.xlsx":  # in these, no reader option can alter a value
        assert [row[:3] for row in read_rows(source)[1]] == [tuple(row[:3]) for row in rows]
    audit = audit_graph(source, tmp_path)
    for extension in dict.fromkeys(["".join(source.suffixes), *TABLE_EXTENSIONS, ""]):
        check_round_trip(audit, source, tmp_path / f"clean{extension}", rng)


SPECIAL_INPUTS = {
    "kgtk.tsv": "node1\tlabel\tnode2\tid\na\tP1\tb\t@1\nb\tP1\t'c\t-2\na\tlabel\t'Ann'@en\t3\n",
    "headerless.txt": 'a\tr\t"b\t0.5\n=b\tr\t@c\t0.25\n',
    "opencypher.csv": ":ID,:START_ID(A),:END_ID(B),:TYPE,w:Double\ne0,1,2,r,-0.5\ne1,2,1,r,1\n",
    "g.nt": "<http://e/a> <http://e/r> <http://e/東京> .\n_:b <http://e/r> <http://e/a> .\n",
}


@pytest.mark.parametrize("name", SPECIAL_INPUTS)
def test_dialects_convert_to_tables_that_read_back(tmp_path, name):
    (source := tmp_path / name).write_text(SPECIAL_INPUTS[name])
    audit = audit_graph(source, tmp_path)
    for extension in dict.fromkeys([source.suffix, *TABLE_EXTENSIONS]):
        check_round_trip(audit, source, tmp_path / f"clean{extension}", random.Random(0))


def test_an_extra_column_gains_no_meaning_in_a_conversion(tmp_path):
    (tmp_path / "g").mkdir()
    (tmp_path / "g/1.csv").write_text("from,type,to\na,r,b\n")
    (tmp_path / "g/2.csv").write_text("head,relation,tail,subject,object\nb,r,c,x,y\n")
    audit_graph(tmp_path / "g", tmp_path).clean(tmp_path / "clean.csv")
    assert read_rows(tmp_path / "clean.csv") == (
        ["head", "relation", "tail", "subject", "object"],
        [("a", "r", "b", None, None), ("b", "r", "c", "x", "y")],
    )


def test_a_header_that_would_read_as_a_row_is_replaced(tmp_path):
    table = pa.table({"s": ["a", "s"], "p": ["r", "r"], "o": ["b", "a"]})
    audit_graph(table, tmp_path).clean(tmp_path / "clean.tsv")
    assert (tmp_path / "clean.tsv").read_text() == "head\trelation\ttail\na\tr\tb\ns\tr\ta\n"


def test_a_version_that_kept_the_guard_in_its_ids_is_copied_by_them(tmp_path, monkeypatch):
    (source := tmp_path / "g.csv").write_text("from,type,to\na,r,'@b\na,r,@b\n")
    with monkeypatch.context() as patch:  # as 0.2.0 read it
        patch.setattr(delimited, "remove_formula_guards", lambda cells: cells)
        patch.setattr(delimited, "UNGUARDED", "unused")
        audit = audit_graph(source, tmp_path)
    audit.clean(tmp_path / "clean.csv", verdicts=[("a", "r", "'@b", "false")])
    assert (tmp_path / "clean.csv").read_text() == "from,type,to\na,r,@b\n"


def test_a_header_of_several_lines_is_written_on_one(tmp_path):
    table = pa.table({"head": ["a"], "relation": ["r"], "tail": ["b"], "valid\nfrom": ["1"]})
    audit_graph(table, tmp_path).clean(tmp_path / "clean.csv")
    assert (tmp_path / "clean.csv").read_text() == "head,relation,tail,valid from\na,r,b,1\n"


def test_partition_columns_survive_in_a_single_file(tmp_path):
    (tmp_path / "g/relation=r").mkdir(parents=True)
    pq.write_table(pa.table({"head": ["a"], "tail": ["b"]}), tmp_path / "g/relation=r/0.parquet")
    audit_graph(tmp_path / "g", tmp_path).clean(tmp_path / "clean.parquet")
    assert read_rows(tmp_path / "clean.parquet")[1] == [("a", "r", "b")]


NEO4J_FILES = {
    "people_header.csv": "id:ID,name\n",
    "people.csv": "a,Ann\nb,Bo\nc,Cy\n",
    "knows_header.csv": ":START_ID,:END_ID,:TYPE\r\n",
    "knows/1.csv": "a,b,knows\nb,c,knows\n",
    "knows/2.csv": "c,a,knows\n",
}


@pytest.fixture
def neo4j_directory(tmp_path):
    (tmp_path / "import/knows").mkdir(parents=True)
    for name, text in NEO4J_FILES.items():
        (tmp_path / "import" / name).write_bytes(text.encode())
    return tmp_path / "import"


def test_a_directory_copy_includes_the_header_files(neo4j_directory, tmp_path):
    audit = audit_graph(neo4j_directory, tmp_path)
    audit.clean(tmp_path / "clean", verdicts=[("b", "knows", "c", "false")])
    copies = {name: (tmp_path / "clean" / name).read_bytes().decode() for name in NEO4J_FILES}
    assert copies == NEO4J_FILES | {"knows/1.csv": "a,b,knows\n"}
    assert read_rows(tmp_path / "clean")[1] == [("a", "knows", "b"), ("c", "knows", "a")]
    assert read_rows(tmp_path / "clean.removed")[1] == [("b", "knows", "c")]


def test_a_file_copy_gets_its_own_header_file(neo4j_directory, tmp_path):
    header, data = neo4j_directory / "knows_header.csv", neo4j_directory / "knows/1.csv"
    audit = audit_graph([header, data], tmp_path)
    for _ in range(2):
        audit.clean(tmp_path / "clean.csv")
        assert (tmp_path / "clean_header.csv").read_bytes() == header.read_bytes()
    (tmp_path / "other_header.csv").write_text(":END_ID,:START_ID,:TYPE\n")
    with pytest.raises(aeke.InputError, match=r"other_header\.csv differs"):
        audit.clean(tmp_path / "other.csv")
    header.unlink()
    audit.clean(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "head,relation,tail\na,knows,b\nb,knows,c\n"
