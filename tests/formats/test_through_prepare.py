"""What the readers give is what the command line stores."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.store.workspace import Workspace


@pytest.fixture
def run_prepare(cli, tmp_path):
    return lambda *arguments: cli("prepare", *arguments, "--out", tmp_path / "out")


def read_stored(tmp_path, table, column="name"):
    manifest = Workspace.open(tmp_path / "out").get_draft()
    return sorted(manifest.read(table, [column])[column].drop_null().to_pylist())


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        (
            "nan→knows→NA\nnull→knows→None\ntrue→knows→1e5",
            ["1e5", "NA", "None", "nan", "null", "true"],
        ),
        ("007→r→7\n7.0→r→7", ["007", "7", "7.0"]),
        (
            '"Big" Ann→sang→Song A\n12" single→format_of→Song A\n"female_illusionist"→r→Song A',
            ['"Big" Ann', '"female_illusionist"', '12" single', "Song A"],
        ),
        ("Head→part_of→Body", ["Body", "Head"]),
        ("Head→Relation→Tail\na→r→b", ["a", "b"]),
        ("r→r→r", ["r"]),
        ("x'); DROP TABLE entities; --→r→b", ["b", "x'); DROP TABLE entities; --"]),
    ],
)
def test_entities_are_spelled_as_given(save, run_prepare, tmp_path, text, entities):
    assert run_prepare(save('it\'s "g" [1].tsv', text.replace("→", "\t"))).code == 0
    assert read_stored(tmp_path, "entities") == entities


def test_files_share_one_id_space(save, run_prepare, cli, tmp_path):
    ended = run_prepare(save("train.tsv", "a\tr\tb\na\tr\tb\n"), save("test.csv", "b,r,c\nd,r,c\n"))
    assert "duplicates: 1." in ended.err
    assert "not in the first file of triples: 2" in ended.err
    info = json.loads(cli("info", tmp_path / "out", "--json").out)
    assert (info["triples"], info["entities"], info["relations"]) == (3, 4, 1)


def test_the_english_label_is_the_name(save, run_prepare, tmp_path):
    label = "<http://www.w3.org/2000/01/rdf-schema#label>"
    run_prepare(save("g.ttl", f'<x:a> <x:r> <x:b> ; {label} "Deutschland"@de, "Germany"@en .'))
    assert read_stored(tmp_path, "entities", "label") == ["Germany"]


def test_a_bad_row_exits_2_unless_it_is_set_aside(save, run_prepare):
    file = save("g.tsv", "a\tr\tb\nb\tr\tc\nc r d\n")
    ended = run_prepare(file)
    assert (ended.code, "g.tsv:3: 1 column" in ended.err) == (2, True)
    ended = run_prepare(file, "--on-bad-row", "skip")
    assert (ended.code, "1 bad row set aside" in ended.err) == (0, True)


def test_a_side_file_about_another_graph_shows_an_id_from_each(save, run_prepare):
    ended = run_prepare(save("g.tsv", "/m/1\tr\t/m/2\n"), "--names", save("n.tsv", "m.1\tAnn\n"))
    assert (ended.code, "'m.1'" in ended.err, "'/m/1'" in ended.err) == (2, True, True)


def test_the_parts_of_a_side_file_are_matched_as_one(save, tmp_path):
    for part in range(10):
        save(f"names/{part}.tsv", f"x{part}\tX\ny\tY\n" + "a\tAnn\n" * (part == 9))
    result = aeke.prepare_graph([("a", "r", "b")], out=tmp_path / "out", names=tmp_path / "names")
    assert result.manifest.prepare_metadata.unmatched_ids == {f"10 files in {tmp_path}/names": 11}


def test_a_copied_project_reads_its_own_parquet(tmp_path, monkeypatch):
    def write_graph(file, head):
        pq.write_table(pa.table({"head": [head], "relation": ["r"], "tail": ["b"]}), file)

    (tmp_path / "old").mkdir()
    monkeypatch.chdir(tmp_path / "old")
    write_graph("g.parquet", "a")
    aeke.prepare_graph("g.parquet", out="out")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    write_graph("g.parquet", "changed")
    monkeypatch.chdir(tmp_path / "new")
    aeke.prepare_graph("g.parquet", out="out", seed=3)
    assert read_stored(tmp_path / "new", "entities") == ["a", "b"]
