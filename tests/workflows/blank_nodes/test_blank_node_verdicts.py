"""`clean` removes the triple that was judged, after any refresh or upgrade."""

import shutil
from pathlib import Path

import pytest

import aeke
from aeke.formats.reading import read_triples
from aeke.store import cache
from tests.graphs import get_named_triples
from tests.workflows.blank_nodes.addresses import (
    ARCHIVE,
    CONFIG,
    RESIDENTS,
    create_verdict,
    write_graph,
)


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unpack_release(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")


def get_owners(triples):
    return {tail: head for head, relation, tail in triples if relation == "x:address"}


def list_verdicts(result):
    """Return each judged triple, with an address replaced by its resident, and its verdict."""
    scores = result.scores()
    triples, verdicts = get_named_triples(scores), scores["judged"].to_pylist()
    owners = get_owners(triples)
    judged = zip(triples, verdicts, strict=True)
    return {(owners.get(h, h), relation, t): word for (h, relation, t), word in judged if word}


def list_residents_without_city(path):
    triples = get_named_triples(read_triples(path))
    with_city = {head for head, relation, _ in triples if relation == "x:city"}
    return [owner for node, owner in get_owners(triples).items() if node not in with_city]


BOB_CITY = ("x:bob", "x:city", "x:paris")
BOB_KIND = ("x:bob", "x:kind", "x:flat")


def test_verdicts_stay_through_a_refresh_a_clean_copy_and_a_new_audit():
    result = aeke.audit(write_graph("1.ttl", RESIDENTS), "workspace", config=CONFIG)
    nodes = {owner: node for node, owner in get_owners(get_named_triples(result.scores())).items()}
    result.review(
        [create_verdict(nodes["x:bob"]), create_verdict(nodes["x:bob"], 1, *BOB_KIND[1:])]
    )

    result = result.refresh(write_graph("2.ttl", ["aaron", *RESIDENTS]))
    assert result.clean("clean.ttl").removed_rows == 1
    assert list_residents_without_city("clean.ttl") == ["x:bob"]

    assert list_verdicts(result.refresh(remove="clean.removed.ttl")) == {BOB_KIND: "true"}
    assert list_verdicts(result.refresh("clean.ttl")) == {BOB_KIND: "true"}
    result = aeke.audit(write_graph("3.ttl", RESIDENTS[::-1]), "workspace", config=CONFIG)
    assert list_verdicts(result) == {BOB_CITY: "false", BOB_KIND: "true"}


def test_a_labelled_node_keeps_its_verdict_through_an_edit_and_a_renumbering():
    result = aeke.audit(write_graph("1.nt", RESIDENTS, True), "workspace", config=CONFIG)
    result.review([create_verdict("_:b1")])
    Path("add.nt").write_text("_:b1 <x:kind> <x:attic> .\n")
    assert list_verdicts(result.refresh(add="add.nt")) == {BOB_CITY: "false"}

    result = result.refresh(write_graph("2.nt", ["aaron", *RESIDENTS], True))
    result.clean("clean.nt")
    assert list_residents_without_city("clean.nt") == ["x:bob"]


@pytest.mark.usefixtures("unpack_release")
def test_verdicts_of_0_2_0_stay_on_anonymous_nodes_and_relative_iris():
    result = aeke.open("anonymous")
    assert result.clean("before.ttl").removed_rows == 2
    assert list_residents_without_city("before.ttl") == ["x:bob"]
    assert Path("before.removed.ttl").read_text().endswith("<../d> <x:knows> </e> .\n")

    extra = "<../d> <x:knows> </e> .\n"
    result = result.refresh(write_graph("next.ttl", ["aaron", *RESIDENTS], extra=extra))
    expected = {BOB_CITY: "false", ("../d", "x:knows", "/e"): "false"}
    assert list_verdicts(result) == expected
    assert result.prune(keep=1).versions == [1]
    result = result.refresh(write_graph("last.ttl", RESIDENTS[::-1], extra=extra))
    assert list_verdicts(result) == expected


@pytest.mark.usefixtures("unpack_release")
def test_a_verdict_that_0_2_0_moved_is_back_on_its_node_without_a_write(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    files = {path: path.stat().st_mtime_ns for path in Path("moved").rglob("*")}
    for version in (1, 2):
        assert list_verdicts(aeke.open("moved", version)) == {BOB_CITY: "false"}
    assert {path: path.stat().st_mtime_ns for path in Path("moved").rglob("*")} == files


def test_a_repeated_verdict_whose_label_has_moved_is_refused():
    result = aeke.audit(write_graph("1.nt", RESIDENTS, True), "workspace", config=CONFIG)
    verdicts = [create_verdict("_:b1")]
    result.review(verdicts)
    assert result.review(verdicts).added == 0
    result = result.refresh(write_graph("2.nt", ["aaron", *RESIDENTS], True))
    with pytest.raises(aeke.InputError, match="names another node in version 2"):
        result.clean("clean.nt", verdicts=verdicts)
    with pytest.raises(aeke.InputError, match="names another node in version 2") as error:
        result.review(verdicts)
    assert list_verdicts(result) == {BOB_CITY: "false"}
    version_key = str(error.value).split()[-1].rstrip(".")
    result.review([verdicts[0] | {"version_key": version_key}])
    assert list_verdicts(result) == {BOB_CITY: "false", ("x:ann", *BOB_CITY[1:]): "false"}


def test_an_unknown_numbered_label_is_identified_as_an_id_of_the_earlier_release(capsys):
    result = aeke.audit(write_graph("1.ttl", RESIDENTS), "workspace", config=CONFIG)
    result.review([create_verdict("_:~2")])
    assert "an id that AEKE 0.2.0 gave" in capsys.readouterr().err
