"""The graph that results from merging each refresh's files with the earlier ones."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.workflows.nightly.diff import compare_versions
from aeke.workflows.nightly.refresh import run_refresh
from tests.graphs import get_named_triples, write_tsv
from tests.workflows.nightly.snapshots import PLAIN, SMALL, index_by_triple, read_sorted_triples

NEW = ("ann", "lives_in", "city3")


def build_table(rows, **columns):
    return pa.table(
        dict(zip(("head", "relation", "tail"), zip(*rows, strict=True), strict=True)) | columns
    )


def read_side_data(manifest):
    entities = manifest.read("entities").to_pylist()
    attributes, types = (
        manifest.read(t)["name"].to_pylist() for t in ("attribute_names", "type_names")
    )
    actual = {(row["name"], "label", row["label"]) for row in entities if row["label"]}
    for row in manifest.read("attributes").to_pylist():
        actual.add((entities[row["entity"]]["name"], attributes[row["attribute"]], row["value"]))
    for row in manifest.read("types").to_pylist():
        actual.add((entities[row["entity"]]["name"], "type", types[row["type"]]))
    return actual


def test_side_files_stay_are_added_to_and_are_replaced(tmp_path):
    first = {("city1", "area", "5"), ("city2", "area", "6"), ("city1", "label", "One")}
    aeke.audit(
        SMALL,
        tmp_path,
        attributes=[("city1", "area", "5"), ("city2", "area", "6"), ("ann", "born", "1990")],
        names=[("city1", "One")],
        config=PLAIN,
    )
    assert read_side_data(run_refresh(tmp_path, [*SMALL, NEW]).manifest) == first | {
        ("ann", "born", "1990")
    }
    side_files = {"attributes": [("city1", "area", "7")], "types": [("city2", "City")]}
    outcome = run_refresh(tmp_path, remove=[NEW], names=[("city1", "Uno")], **side_files)
    rest = {("city1", "label", "Uno"), ("city2", "type", "City")}
    assert read_side_data(outcome.manifest) == rest | {
        ("city1", "area", "7"),
        ("city2", "area", "6"),
    }
    replaced = run_refresh(tmp_path, attributes=[("city4", "area", "1")])
    assert read_side_data(replaced.manifest) == rest | {("city4", "area", "1")}
    assert read_sorted_triples(replaced.manifest) == SMALL
    scores = index_by_triple(aeke.open(tmp_path).scores())
    assert {row["scored_in"] for triple, row in scores.items() if "city4" in triple} == {4}
    with pytest.raises(aeke.InputError, match="only 0 of its 1 ids"):
        run_refresh(tmp_path, add=[NEW], types=[("http://example.org/ann", "Person")])


def test_rdf_changes_carry_their_literals_and_types(tmp_path):
    def write_turtle(name, *lines):
        (tmp_path / name).write_text("@prefix : <http://x/> .\n" + " .\n".join([*lines, ""]))
        return tmp_path / name

    work = tmp_path / "work"
    first = write_turtle(
        "first.ttl", ":a :r :b", ":b :r :c", ":c :r :d", ':a :age "3"', ':b :age "4"', ":a a :T"
    )
    aeke.audit(first, work, config=PLAIN)
    changes = {
        "add": write_turtle("add.ttl", ':c :age "5"'),
        "remove": write_turtle("gone.ttl", ':a :age "3"', ":a a :T"),
    }
    actual = read_side_data(run_refresh(work, **changes, step="prepare").manifest)
    assert actual == {("http://x/b", "http://x/age", "4"), ("http://x/c", "http://x/age", "5")}


def test_a_parquet_input_may_be_deleted_before_the_next_refresh(tmp_path):
    work, file = tmp_path / "work", tmp_path / "graph.parquet"
    pq.write_table(build_table(SMALL), file)
    assert aeke.audit(file, work, config=PLAIN).manifest.read_metadata.direct_scans
    pq.write_table(build_table([NEW]), file)
    run_refresh(work, add=file)
    pq.write_table(build_table(SMALL[:3]), file)
    run_refresh(work, remove=file)
    file.unlink()
    aeke.open(work).clean(tmp_path / "clean.parquet")
    assert sorted(get_named_triples(pq.read_table(tmp_path / "clean.parquet"))) == sorted(
        [*SMALL[3:], NEW]
    )


def test_the_clean_graph_is_never_a_copy_of_an_outdated_input(tmp_path):
    aeke.audit(write_tsv(tmp_path / "graph.tsv", SMALL), tmp_path / "work", config=PLAIN)
    run_refresh(tmp_path / "work", remove=[*SMALL[:5], NEW])
    assert aeke.open(tmp_path / "work").clean(tmp_path / "clean.parquet").rows == len(SMALL) - 5
    assert sorted(get_named_triples(pq.read_table(tmp_path / "clean.parquet"))) == SMALL[5:]
    assert (
        read_sorted_triples(run_refresh(tmp_path / "work", tmp_path / "graph.tsv").manifest)
        == SMALL
    )


def test_sources_and_other_columns_follow_their_triples(tmp_path):
    aeke.audit(
        build_table(SMALL, source=["old"] * len(SMALL), note=["x"] * len(SMALL)),
        tmp_path,
        config=PLAIN,
    )
    outcome = run_refresh(
        tmp_path, add=build_table([NEW, SMALL[0]], source=["feed"] * 2, batch=["7"] * 2)
    )
    assert outcome.manifest.prepare_metadata.changes.restated == 1
    scores = index_by_triple(aeke.open(tmp_path).scores())
    actual = [[scores[t][c] for c in ("source", "note", "batch")] for t in (NEW, *SMALL[:2])]
    assert actual == [["feed", None, "7"], ["feed|old", "x", "7"], ["old", "x", None]]
    sources = (
        compare_versions(tmp_path)
        .by_source.select(["source", "triples_before", "triples"])
        .to_pylist()
    )
    assert [[*row.values()] for row in sources] == [["feed", 0, 2], ["old", len(SMALL), len(SMALL)]]
    assert "source" not in aeke.Audit(run_refresh(tmp_path, SMALL).manifest).scores().column_names


def test_shards_that_empty_and_fill_keep_their_scores_aligned(tmp_path):
    aeke.audit(SMALL, tmp_path, config=PLAIN | {"prepare": {"shard_rows": 128}})
    first = aeke.open(tmp_path).manifest
    names = [first.read(name)["name"] for name in ("entities", "relations", "entities")]
    shard = first.list_shards("triples")[1].read_parquet().columns[1:]
    removals = list(
        zip(*(n.take(ids).to_pylist() for n, ids in zip(names, shard, strict=True)), strict=True)
    )
    new = [(f"new{n}", "knows", f"new{n + 1}") for n in range(300)]
    second = run_refresh(tmp_path, add=new, remove=removals).manifest
    assert second.get_files("triples")[:2] == [
        first.get_files("triples")[index] for index in (0, 2)
    ]
    assert second.read("scores")["triple"] == second.read("triples")["id"]
    old = index_by_triple(aeke.Audit(first).scores())
    kept = {
        t: row
        for t, row in index_by_triple(aeke.Audit(second).scores()).items()
        if row["scored_in"] == 1
    }
    assert kept
    assert all(row["confidence"] == old[triple]["confidence"] for triple, row in kept.items())


def test_an_ontology_stays_and_another_has_every_triple_scored_again(small, tmp_path):
    def write_ontology(relation):
        file = tmp_path / f"{relation}.ttl"
        file.write_text(f"<x:{relation}> a <http://www.w3.org/2002/07/owl#FunctionalProperty> .")
        return file

    assert (
        "gained its ontology"
        in run_refresh(
            small, ontology=write_ontology("lives_in")
        ).manifest.score_metadata.refresh.drift[0]
    )
    outcome = run_refresh(small, SMALL[1:])
    assert outcome.manifest.read("ontology")["subject"].to_pylist() == ["x:lives_in"]
    assert outcome.manifest.score_metadata.refresh.rescored < len(SMALL) / 2
    outcome = run_refresh(small, ontology=write_ontology("citizen_of"))
    assert outcome.manifest.read("ontology")["subject"].to_pylist() == ["x:citizen_of"]
    assert outcome.manifest.score_metadata.refresh.rescored == len(SMALL) - 1


@pytest.mark.parametrize("since", ["overwritten", "gone"])
def test_the_clean_graph_is_the_version_s_when_its_parquet_has_changed(tmp_path, since):
    file, other = tmp_path / "graph.parquet", build_table([NEW], source=["feed"], note=["x"])
    pq.write_table(build_table(SMALL), file)
    audit = aeke.audit([file, other], tmp_path / "work", config=PLAIN)
    file.unlink() if since == "gone" else pq.write_table(build_table(SMALL[::2]), file)
    assert audit.clean(tmp_path / "clean.parquet").rows == len(SMALL) + 1
    actual = index_by_triple(pq.read_table(tmp_path / "clean.parquet"))
    assert sorted(actual) == sorted([*SMALL, NEW])
    assert (actual[NEW]["source"], actual[NEW]["note"]) == ("feed", "x")


def test_the_columns_of_a_change_file_do_not_apply_to_the_next_snapshot(small, tmp_path):
    swapped = write_tsv(tmp_path / "new.tsv", [("ann", "city3", "lives_in")])
    assert NEW in read_sorted_triples(
        run_refresh(small, add=swapped, columns="head,tail,relation").manifest
    )
    assert run_refresh(small, add=swapped, columns="head,tail,relation").status == "unchanged"
    assert (
        read_sorted_triples(run_refresh(small, write_tsv(tmp_path / "all.tsv", SMALL)).manifest)
        == SMALL
    )


def test_an_added_blank_node_with_no_label_is_a_new_one(small, tmp_path):
    for name, city in ("ann", "paris"), ("bob", "rome"):
        (tmp_path / "new.ttl").write_text(f"<x:{name}> <x:address> [ <x:city> <x:{city}> ] .")
        graph = read_sorted_triples(run_refresh(small, add=tmp_path / "new.ttl").manifest)
    assert len({head for head, relation, _ in graph if relation == "x:city"}) == 2
    graph = read_sorted_triples(run_refresh(small, remove=tmp_path / "new.ttl").manifest)
    assert [tail for _, relation, tail in graph if relation == "x:city"] == ["x:paris"]


def test_no_export_replaces_a_file_of_removals_or_of_rules(tmp_path):
    removals = write_tsv(tmp_path / "gone.tsv", [sorted(SMALL)[0]])
    rules = write_tsv(tmp_path / "rules.tsv", [("inverse", "knows", "knows")])
    texts = removals.read_text(), rules.read_text()
    result = aeke.audit(SMALL, tmp_path / "w", config=PLAIN)
    result.refine(ontology=rules, detector=False, method="psl")
    rules = rules.rename(tmp_path / "moved.tsv")
    result.refine(ontology=rules, detector=False, method="psl")
    result.refresh(remove=removals)
    result = result.refresh(add=[NEW])
    for file in removals, rules:
        for what in "scores", "clean":
            with pytest.raises(aeke.InputError, match="is one of the inputs"):
                result.export(file, what)
    assert (removals.read_text(), rules.read_text()) == texts
