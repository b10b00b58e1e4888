import functools
import gzip
import http.server
import json
import os
import subprocess
import sys
import threading

import pandas as pd
import pytest
import xlsxwriter

from aeke.errors import InputError
from aeke.formats import lines, parts
from aeke.formats.input_digests import fingerprint_inputs
from aeke.formats.inputs import Inputs, to_source_list
from aeke.formats.reports import describe_report, describe_reports
from aeke.formats.verdicts import read_labels
from aeke.store.schemas import READ

GRAPH = [("a", "r", "b")]


def test_files_with_different_extra_columns_share_one_schema(save, read, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1)
    first = save("a.csv", "head,relation,tail,rank,line\na,r,b,1,x\na,r,b,2,y\n")
    second = save("b.csv", "note,rank,subject,predicate,object,source\nhi,3,c,r,d,web\n")
    stored = read(first, GRAPH, second)
    assert stored.reading.extra_columns == ["rank", "input_line", "note"]
    assert stored.read_rows("statements", "file", "source", "extra_0", "extra_1", "extra_2") == [
        (0, None, "1", "x", None),
        (0, None, "2", "y", None),
        (1, None, None, None, None),
        (2, "web", "3", None, "hi"),
    ]
    assert stored.reading.provenance
    assert json.loads(json.dumps(stored.reading.reports)) == stored.reading.reports


def test_plain_triples_are_stored_in_the_read_schema_with_no_provenance(read):
    reading = read(GRAPH).reading
    assert reading.tables["statements"][0].read_parquet().schema == READ["statements"]
    assert not reading.provenance


def test_type_rows_of_a_table_are_types_and_are_audited_too(read):
    rows = [("a", "rdf:type", "City"), ("City", "rdfs:subClassOf", "Place")]
    stored = read(rows)
    assert (stored.links, stored.types) == (rows, [("a", "City")])
    assert stored.rules == [("subclass", "City", "Place")]


@pytest.mark.parametrize("header", [False, True])
def test_side_files_may_have_a_header(save, read, header):
    stored = read(
        GRAPH,
        attributes=save("a.tsv", "Entity\tAttribute\tValue\n" * header + "a\tage\t07\nb\tage\n"),
        types=save("t.csv", "entity,type\n" * header + "a,Person\n"),
        names=save("n.tsv", "id\tname\n" * header + 'a\tAnn "Big" Lee, Jr\nb\t\n'),
    )
    assert stored.attributes == [("a", "age", "07"), ("b", "age", None)]
    assert stored.types == [("a", "Person")]
    assert stored.names == [("a", 'Ann "Big" Lee, Jr')]
    assert [report["role"] for report in stored.reading.reports] == [
        *("triples", "attributes", "types", "names")
    ]


def test_attributes_may_have_a_column_each(save, read):
    stored = read(GRAPH, attributes=save("a.csv", "entity,age,height\na,7,\nb,8,1.2\n"))
    assert stored.attributes == [("a", "age", "7"), ("b", "age", "8"), ("b", "height", "1.2")]


@pytest.mark.parametrize(
    ("role", "text", "message"),
    [
        ("types", "a\trdf:type\tPerson\n", ":1: 3 columns, expected entity and type"),
        ("attributes", "entity\tfield\tvalue\na\tage\t7\n", ": .* Name them entity and attribute"),
        ("names", "", ": it is empty"),
        ("ontology", "a\tb\n", ":1: 2 columns, expected rule, subject and object"),
        ("ontology", "sibling\ta\tb\n", ":1: the rule is not one of domain"),
    ],
)
def test_a_side_file_of_the_wrong_shape_is_refused(save, read, role, text, message):
    with pytest.raises(InputError, match="side.tsv" + message):
        read(GRAPH, **{role: save("side.tsv", text)})


def test_an_ontology_directory_has_a_file_for_each_rule(save, read, tmp_path):
    save("o/domain.tsv.gz", gzip.compress(b"r\tPerson\n"))
    save("o/range.csv", "relation,range\nr,City\n")
    save("o/functional.tsv", "born in\n")
    save("o/train.tsv", "a\tr\tb\n")
    stored = read(GRAPH, ontology=tmp_path / "o")
    assert stored.rules == [
        ("domain", "r", "Person"),
        ("functional", "born in", None),
        ("range", "r", "City"),
    ]
    assert describe_report(stored.reading.reports[1]).endswith("Not read: train.tsv")


def test_labels_are_true_or_false(save):
    file = save("l.csv", "head,relation,tail,rank,Verdict\na,r,b,1,YES\nb,r,c,2,\nc,r,d,3,0\n")
    assert read_labels(file).select(["head", "verdict"]).to_pydict() == {
        "head": ["a", "c"],
        "verdict": [True, False],
    }
    assert read_labels([("a", "r", "b", False)])["verdict"].to_pylist() == [False]
    with pytest.raises(InputError, match=r"l\.tsv:2: the verdict is not"):
        read_labels(save("l.tsv", "a\tr\tb\t1\nb\tr\tc\tmaybe\n"))


def test_a_directory_is_read_without_its_notes_and_markers(save, read, tmp_path):
    for name in ["README.txt", "SOURCE.md", "_SUCCESS", ".part-0.crc", "_logs/x.tsv", "logo.png"]:
        save(f"g/{name}", "not a graph")
    save("g/audit/aeke.json", "{}")
    save("g/audit/scores.tsv", "x\ty\tz\n")
    save("g/part-0", "a\tr\tb\n")
    save("g/part-1", "")
    save("g/deeper/more.csv", "c,r,d\n")
    stored = read(tmp_path / "g")
    assert stored.links == [("c", "r", "d"), ("a", "r", "b")]
    assert stored.report["passed_over"] == ["logo.png"]


def test_a_name_is_a_pattern_only_if_no_file_has_it(save, read, tmp_path):
    odd = save('it\'s "g"[1]*;--.tsv', "a\tr\tb\n")
    save('it\'s "g"1x;--.tsv', "c\tr\td\n")
    assert read(odd).links == GRAPH
    assert len(read(tmp_path / "*.tsv").links) == 2


@pytest.mark.parametrize("name", ["missing.tsv", "*.tsv", "folder", "pipe"])
def test_what_cannot_be_read_is_refused_before_anything_is_written(tmp_path, name):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=name.lstrip("*")):
        fingerprint_inputs(Inputs([tmp_path / name]))


def test_a_digest_follows_the_meaning_and_not_the_path(save):
    def digest(source, role="triples"):
        return fingerprint_inputs(Inputs(**{role: [source]}))[0]["digest"]

    text = '"a",r,b\n'
    assert digest(save("a.csv", text)) == digest(save("moved/b.csv", text))
    assert digest(save("a.csv", text)) != digest(save("a.tsv", text))
    assert digest(save("a.csv", text)) != digest(save("a.csv", text + "b,r,c\n"))
    assert digest(save("domain.tsv", text), "ontology") != digest(
        save("range.tsv", text), "ontology"
    )
    assert digest(pd.DataFrame(GRAPH)) == digest(pd.DataFrame(GRAPH))
    assert digest(pd.DataFrame(GRAPH)) != digest(pd.DataFrame([("a", "r", "c")]))
    assert digest(GRAPH) != digest([("a", "r", "c")])


@pytest.fixture
def server(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["g.tsv.gz", "g.parquet"])
def test_a_url_is_read_and_its_secrets_are_never_shown(save, read, server, tmp_path, name):
    save("g.tsv.gz", gzip.compress(b"a\tr\tb\n"))
    pd.DataFrame(GRAPH, columns=["head", "relation", "tail"]).to_parquet(tmp_path / "g.parquet")
    url = f"http://ann:secret@{server}/{name}?token=secret"
    stored = read(url)
    assert stored.links == GRAPH
    assert (
        stored.report["name"]
        == fingerprint_inputs(Inputs([url]))[0]["name"]
        == f"http://{server}/{name}"
    )
    with pytest.raises(InputError, match="no such file") as error:
        fingerprint_inputs(Inputs([url.replace("/g.", "/missing.")]))
    assert "secret" not in str(error.value)


def test_a_report_cannot_send_commands_to_a_terminal(save, read):
    stored = read(save("g.csv", "head,relation,tail,\x1b[2J\na,r,b,c\n"))
    assert "carried: \\x1b[2J" in describe_report(stored.report)


def test_naming_the_inputs_imports_no_reader():
    code = "import sys, aeke.formats.inputs, aeke.formats.config; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "pyoxigraph", "pandas"} & set(modules)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,age\na,7\n", [("a", "age", "7")]),
        ("uri,age,height\na,7,1.2\n", [("a", "age", "7"), ("a", "height", "1.2")]),
        ("entity,attr_name,attr_value\na,age,7\n", [("a", "age", "7")]),
        ("item,age,7\nz,age,8\n", [("item", "age", "7"), ("z", "age", "8")]),
    ],
)
def test_a_header_of_attributes_is_told_from_a_row(save, read, text, expected):
    assert read(GRAPH, attributes=save("a.csv", text)).attributes == expected


def test_ids_come_back_from_an_export_to_which_a_curator_added_a_column(save):
    file = save("l.csv", 'head,relation,tail,Correct\n\'-1,r," b",yes\n')
    assert read_labels(file).to_pylist() == [
        {"head": "-1", "relation": "r", "tail": " b", "verdict": True}
    ]


def test_a_list_of_dicts_is_one_source(read):
    rows = [{"head": "a", "relation": "r", "tail": "b"}]
    assert read(*to_source_list(rows)).links == GRAPH
    assert read(*to_source_list([rows, rows])).links == GRAPH * 2


def test_a_part_that_lost_its_header_is_not_read_in_another_order(save, read, tmp_path):
    save("g/xaa", "from,to,type\na,b,r\n")
    save("g/xab", "c,d,r\n")
    with pytest.raises(InputError, match=r"xab: it has no header, and that of .*xaa"):
        read(tmp_path / "g")
    stored = read(tmp_path / "g", columns="head,tail,relation")
    assert stored.links == [("a", "r", "b"), ("c", "r", "d")]


@pytest.mark.parametrize("one_by_one", [False, True])
def test_many_parts_are_described_in_one_line(save, read, tmp_path, one_by_one):
    files = [save(f"g/part-{n:02}.tsv", "a\tr\tb\nb\tr\tc\n") for n in range(12)]
    files.append(save("g/z.csv", "head,relation,tail\na,r,b\n"))
    stored = read(*(files if one_by_one else [tmp_path / "g"]))
    assert describe_reports(stored.reading.reports) == [
        f"Read 12 files in {tmp_path}/g (TSV; no header, taken as head, relation, tail): 24 rows",
        f"Read {tmp_path}/g/z.csv (CSV; head, relation, tail): 1 row",
    ]


def test_an_id_that_a_sheet_has_rounded_is_refused(links, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "g.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, [999_999_999_999_999, "r", "b", 1e20])
        sheet.write_row(1, 0, ["a", "r", 1_234_567_890_123_456_789, 1])
    with pytest.raises(InputError, match=r"g\.xlsx:2: an id is a number of over 15 digits"):
        links(tmp_path / "g.xlsx")
