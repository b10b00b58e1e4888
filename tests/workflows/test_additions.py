"""A batch of additions, judged together before it is published."""

import json
import shutil
from pathlib import Path

import pyarrow.csv
import pytest

import aeke
from aeke import progress
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples, write_tsv

GRAPH = generate_world(people=300)
NEW_PERSON = [row for row in GRAPH if "person7" in row]
NEW_PAIR = [row for row in GRAPH if row[1] == "knows" and "person8" in row]
# People know only those of their own city. person0 lives in city0, which is in country0.
FALSE_PAIR = [("person3", "knows", "person14"), ("person14", "knows", "person3")]
FALSE_TRIPLE = ("person0", "citizen_of", "country3")
TRUE_ROWS, FALSE_ROWS = [*NEW_PERSON, *NEW_PAIR], [*FALSE_PAIR, FALSE_TRIPLE]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory, config = tmp_path_factory.mktemp("additions"), build_local_config(200)
    aeke.audit([row for row in GRAPH if row not in TRUE_ROWS], directory, config=config, epochs=0)
    return directory


def list_stored_files(workspace):
    return {path for path in workspace.rglob("*") if "cache" not in path.parts}


def test_a_batch_in_several_files_is_judged_together_and_gated(workspace, cli, tmp_path):
    stored_files, output = list_stored_files(workspace), tmp_path / "checked.csv"
    files = [write_tsv(tmp_path / f"{i}.tsv", (TRUE_ROWS + FALSE_ROWS)[i::2]) for i in (0, 1)]
    options = ["--triples", files[0], "--triples", files[1], "--to", output, "--prior", 0.1]
    result = cli("score", workspace, *options, "--max-flagged", 2)
    assert (result.code, "Flagged rows: 3 of" in result.err) == (1, True)
    scores = pyarrow.csv.read_csv(output)
    assert set(get_named_triples(scores.filter(scores["flagged"]))) == set(FALSE_ROWS)
    assert scores["confidence"].null_count == 0
    assert list_stored_files(workspace) == stored_files
    assert not [*Path(workspace, "cache").glob("scratch-*")]


def test_triples_judged_separately_do_not_introduce_names(workspace):
    scores = aeke.open(workspace).score(NEW_PERSON, separately=True, max_flagged=0)
    assert scores["confidence"].null_count == len(NEW_PERSON)


def test_flagged_additions_are_held_back_until_they_are_judged_true(
    workspace, tmp_path, cli, monkeypatch
):
    audit, held = aeke.open(shutil.copytree(workspace, tmp_path / "w")), tmp_path / "held.csv"
    options = {"add": [*TRUE_ROWS, FALSE_TRIPLE], "hold_back": held}
    monkeypatch.setattr(progress, "_reporter", progress.Reporter())  # the command replaces it
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    added = write_tsv(tmp_path / "added.tsv", options["add"])
    result = cli("nightly", tmp_path / "w", "--add", added, "--hold-back", held)
    status = json.loads(result.out.splitlines()[-1])
    assert (result.code, status["status"], status["held_triples"]) == (0, "published", 1)
    assert set(get_named_triples(aeke.open(tmp_path / "w").scores())) == set(GRAPH)
    assert get_named_triples(pyarrow.csv.read_csv(held)) == [FALSE_TRIPLE]
    audit.review([(*FALSE_TRIPLE, "true")])
    assert set(get_named_triples(audit.refresh(**options).scores())) == {*GRAPH, FALSE_TRIPLE}
    (backup,) = tmp_path.glob("held-*.csv")
    assert get_named_triples(pyarrow.csv.read_csv(backup)) == [FALSE_TRIPLE]
