"""An audit into an existing workspace keeps its settings and its side files."""

import shutil
from pathlib import Path

import pytest

import aeke
from tests.graphs import get_attribute_rows, write_tsv
from tests.workflows.nightly.snapshots import PLAIN, SMALL

SETTINGS = PLAIN | {"seed": 7, "gates": {"max_shrink": 0.02}, "refresh": {"rotation": 3}}
ATTRIBUTES = get_attribute_rows(SMALL)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audited")
    attributes = write_tsv(directory / "attributes.tsv", ATTRIBUTES)
    side_files = {"attributes": attributes, "names": [("person1", "Ada")]}
    side_files |= {"types": [("person1", "Person")]}
    aeke.audit(SMALL, directory / "work", config=SETTINGS, **side_files)
    attributes.unlink()  # the workspace must not need it again
    return directory / "work"


@pytest.fixture
def work(audited, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "graph.tsv", SMALL[1:])
    return shutil.copytree(audited, tmp_path / "work")


def count_side_rows(manifest):
    labels = manifest.read("entities")["label"].drop_null()
    return manifest.count_rows("attributes"), manifest.count_rows("types"), len(labels)


def test_settings_and_side_files_are_kept_and_reported(cli, work):
    result = cli("audit", "graph.tsv", "--out", work)
    first, second = (aeke.open(work, version).manifest for version in (1, 2))
    assert second.config == first.config
    assert second.count_rows("triples") == len(SMALL) - 1
    assert count_side_rows(second) == (len(ATTRIBUTES), 1, 1)
    assert "gates.max_shrink = 0.02" in result.err
    assert "--drop attributes" in result.err
    assert "Nothing has changed" in cli("audit", "graph.tsv", "--out", work).err
    with pytest.raises(aeke.HeldBackError, match=r"max_shrink is 0\.02"):
        aeke.open(work).refresh(SMALL[30:])


def test_the_same_graph_without_its_side_files_publishes_nothing(work):
    assert aeke.audit(SMALL, work).manifest.version == 1


def test_given_settings_and_side_files_replace_only_their_own(work):
    config = {"gates": {"max_anomaly_rise": 0.01}}
    manifest = aeke.prepare_graph(SMALL, work, attributes=ATTRIBUTES[:20], config=config).manifest
    assert count_side_rows(manifest) == (20, 1, 1)
    assert manifest.config["gates"].items() >= {"max_shrink": 0.02, **config["gates"]}.items()


@pytest.mark.parametrize(
    ("dropped", "expected_rows", "expected_seed"),
    [
        (["attributes", "names"], (0, 1, 0), 7),
        (["settings"], (len(ATTRIBUTES), 1, 1), 0),
        (["all"], (0, 0, 0), 0),
    ],
)
def test_drop_removes_what_it_names_for_later_runs_too(
    cli, work, dropped, expected_rows, expected_seed
):
    options = [f"--drop={name}" for name in dropped]
    assert cli("prepare", "graph.tsv", "--out", work, *options).code == 0
    manifest = aeke.prepare_graph(Path("graph.tsv"), work).manifest
    assert (count_side_rows(manifest), manifest.config["seed"]) == (expected_rows, expected_seed)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--drop", "gates"], "got 'gates'"), (["--method", "aeke"], "--drop settings")],
)
def test_an_invalid_combination_exits_2_with_a_remedy(cli, work, options, message):
    result = cli("audit", "graph.tsv", "--out", work, *options)
    assert (result.code, message in result.err) == (2, True)
