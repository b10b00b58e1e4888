"""No output replaces an input of any version."""

import shutil
from pathlib import Path

import pytest

import aeke
from aeke.store.location import Location
from aeke.store.workspace import Workspace
from aeke.workflows.destinations import check_output_path
from aeke.workflows.nightly.refresh import run_refresh
from tests.graphs import get_attribute_rows, write_tsv
from tests.workflows.nightly.snapshots import PLAIN, SMALL

VERSION_INPUTS = ["pruned", "attributes", "rules", "added", "c.removed", "later", "held", "draft"]
WRITERS = [
    "export work {} --version 3",
    "export work {} --what clean --version 3",
    "export work {} --what patterns",
    "sample work --to {} --version 3",
    "diff work 3 3 --to {}",
    "score work --triples query.txt --to {}",
    "nightly work --full --status {}",
]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A directory with a workspace `work` and its inputs, each edited since it was read."""
    directory = tmp_path_factory.mktemp("history")

    def write_input(name, rows):
        return write_tsv(directory / f"{name}.tsv", rows)

    result = aeke.audit(
        write_input("pruned", SMALL),
        directory / "work",
        attributes=write_input("attributes", get_attribute_rows(SMALL)),
        ontology=write_input(
            "rules", [("rule", "subject", "object"), ("inverse", "knows", "knows")]
        ),
        config=PLAIN,
    )
    result.refresh(
        add=write_input("added", [("a", "knows", "b")]),
        remove=write_input("c.removed", SMALL[:1]),
    )
    result.refresh(SMALL[2:])
    result.refresh(write_input("later", SMALL[3:]))
    result.prune(keep=2)
    assert run_refresh(directory / "work", write_input("held", SMALL[:300])).status == "held"
    aeke.prepare_graph(write_input("draft", SMALL[4:]), directory / "work")
    for name in VERSION_INPUTS:
        write_input(name, [("edited", "since", name)])
    write_tsv(directory / "query.txt", SMALL[:1])
    return directory


@pytest.mark.parametrize("command", WRITERS)
def test_no_command_replaces_an_input_of_any_version(cli, history, monkeypatch, command):
    monkeypatch.chdir(history)
    monkeypatch.setattr("aeke.progress._reporter", aeke.progress.Reporter())
    for name in VERSION_INPUTS:
        result = cli(*command.format(f"{name}.tsv").split())
        assert (result.code, "one of the inputs" in result.err) == (2, True), name
        assert Path(f"{name}.tsv").read_text() == f"edited\tsince\t{name}\n"


def test_the_removed_rows_do_not_replace_a_file_of_removals(history):
    with pytest.raises(aeke.InputError, match=r"c\.removed\.tsv is one of the inputs"):
        aeke.open(history / "work").clean(history / "c.tsv")
    assert not (history / "c.tsv").exists()


@pytest.mark.parametrize("name", VERSION_INPUTS)
def test_a_workspace_without_an_index_protects_its_inputs(history, tmp_path, name):
    root = shutil.copytree(history / "work", tmp_path / "work")
    (root / "inputs.json").unlink()
    with pytest.raises(aeke.InputError, match="one of the inputs"):
        check_output_path(Location.of(root), Location.of(history / f"{name}.tsv"))


def test_the_check_does_not_read_every_version(history, tmp_path, monkeypatch):
    monkeypatch.delattr(Workspace, "list_history")
    target = write_tsv(tmp_path / "earlier export.tsv", SMALL[:5])
    assert aeke.open(history / "work").export(target, top=2) == 2


def test_a_link_a_renamed_input_and_a_settings_file_are_protected(cli, workspace_copy):
    Path("settings.csv").write_text("[gates]\nmax_shrink = 0.5\n")
    write_tsv(Path("graph.tsv"), SMALL)
    assert cli("refresh", "work", "graph.tsv", "--config", "settings.csv").code == 0
    Path("link").symlink_to(".")
    targets = ["link/graph.tsv", "work/../graph.tsv", "settings.csv", "link/work/log/x.tsv"]
    assert [cli("export", "work", target).code for target in targets] == [2] * 4
    Path("graph.tsv").rename("archived.tsv")
    assert cli("export", "work", "archived.tsv").code == 2


def test_shards_that_became_an_input_are_not_replaced(cli, workspace_copy):
    assert [cli("export", "work", "shards").code for _ in range(2)] == [0, 0]
    assert cli("refresh", "work", "shards").code == 0
    original = Path("shards/scores-000000.parquet").read_bytes()
    result = cli("export", "work", "shards", "--version", 1, "--top", 1)
    assert (result.code, "one of the inputs" in result.err) == (2, True)
    assert Path("shards/scores-000000.parquet").read_bytes() == original


def test_a_clean_copy_that_equals_a_deleted_snapshot_stays_replaceable(workspace_copy):
    result = aeke.open("work").refresh(write_tsv(Path("monday.tsv"), SMALL))
    result.clean("clean.tsv")
    Path("monday.tsv").unlink()
    result.refresh(write_tsv(Path("tuesday.tsv"), SMALL[1:])).clean("clean.tsv")
    assert Path("clean.tsv").read_bytes() == Path("tuesday.tsv").read_bytes()


def test_the_nightly_status_does_not_replace_the_same_commands_input(
    cli, workspace_copy, monkeypatch
):
    monkeypatch.setattr("aeke.progress._reporter", aeke.progress.Reporter())
    original = write_tsv(Path("new.tsv"), SMALL).read_bytes()
    assert cli("nightly", "work", "new.tsv", "--metrics", "new.tsv").code == 2
    assert Path("new.tsv").read_bytes() == original


def test_a_header_file_is_an_input(tmp_path):
    (tmp_path / "roles_header.csv").write_text(":START_ID,:END_ID,:TYPE\n")
    (tmp_path / "roles.csv").write_text("a,b,r\n")
    root = aeke.prepare_graph(tmp_path / "roles*", tmp_path / "work").manifest.root
    with pytest.raises(aeke.InputError, match="one of the inputs"):
        check_output_path(root, Location.of(tmp_path / "roles_header.csv"))
