"""A graph whose own columns have the names of a verdict's columns, or of a score's."""

import csv

import pytest

import aeke
from aeke.store import verdicts
from aeke.store.location import Location
from tests.graphs import generate_world, write_tsv

EXTRA_COLUMNS = {
    "timestamp": "2019-01-01",
    "valid": "true",
    "Reviewed by": "a script",
    "scope": "relation",
    "corrected_tail": "nobody",
    "judged": "false",
    "head_name": "a name",
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("extra_columns")
    rows = [(*triple, *EXTRA_COLUMNS.values()) for triple in generate_world(people=20)]
    source = write_tsv(
        directory / "g.tsv", [("subject", "predicate", "object", *EXTRA_COLUMNS), *rows]
    )
    aeke.audit(source, directory / "work", config={"fusion": {"steps": 9}}, epochs=0)
    return directory / "work"


EXPORTS = {
    "scores": lambda audit, path: audit.export(path),
    "queue": lambda audit, path: audit.export(path, "queue"),
    "sample": lambda audit, path: audit.sample(3, to=path),
    "candidates": lambda audit, path: audit.score(path.with_name("new.tsv"), to=path),
}


def test_nodes_are_refused_as_candidates_but_an_empty_batch_is_not(workspace, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,category\nperson1,Person\n")
    (tmp_path / "empty.csv").write_text("head,relation,tail\n")
    with pytest.raises(aeke.InputError, match=r"nodes\.csv: none of its 1 rows is a link"):
        aeke.open(workspace).score(tmp_path / "nodes.csv")
    assert len(aeke.open(workspace).score(tmp_path / "empty.csv")) == 0


def read_rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_prefixes_the_columns_and_replaces_itself(workspace, tmp_path, name):
    lines = (workspace.parent / "g.tsv").read_text().splitlines(keepends=True)
    (tmp_path / "new.tsv").write_text("".join(lines[:3]))
    for _ in range(2):
        EXPORTS[name](aeke.open(workspace), tmp_path / "out.csv")
    row = read_rows(tmp_path / "out.csv")[0]
    assert {name: row[f"input_{name}"] for name in EXTRA_COLUMNS} == EXTRA_COLUMNS


@pytest.mark.parametrize(("index", "extension"), [(0, ".tsv"), (1, ".csv")])
def test_removed_rows_can_be_reviewed(workspace, tmp_path, index, extension):
    audit, triple = aeke.open(workspace), generate_world(people=20)[index]
    audit.review([(*triple, "false")])
    for _ in range(2):  # the first export's `valid` column does not block the second
        audit.clean(tmp_path / f"clean{extension}")
    assert list(read_rows(tmp_path / f"clean{extension}")[0])[3:] == list(EXTRA_COLUMNS)
    [row] = read_rows(removed := tmp_path / f"clean.removed{extension}")
    with removed.open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t" if extension == ".tsv" else ",")
        writer.writerows([[*row, "verdict"], [*row.values(), "true"]])
    audit.review(removed)
    latest = verdicts.read_history(Location.of(workspace)).to_pylist()[-1]
    assert (latest["head"], latest["relation"], latest["tail"]) == tuple(triple)
    assert (latest["verdict"], latest["scope"]) == ("true", "triple")
    assert (latest["reviewer"], latest["correct_tail"]) == (None, None)
    with pytest.raises(aeke.InputError, match="holds verdicts"):
        audit.clean(tmp_path / f"clean{extension}")
