import json
import shutil
import subprocess
import sys
import time

import pytest

import aeke
from aeke.errors import InputError
from aeke.store import lease
from aeke.store.cache import create_scratch_directory
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.workspace import Workspace
from tests.graphs import generate_world

QUICK = {"method": "aeke", "epochs": 1}


def fail_during_write(file):
    with file.open_for_writing() as stream:
        stream.write(b"half")
        raise RuntimeError


@pytest.fixture(params=["disk", "object store"])
def root(request, tmp_path):
    return Location.of(tmp_path if request.param == "disk" else f"memory://{tmp_path}")


def test_an_exclusive_write_leaves_the_first_writer_s_bytes(root):
    (root / "a").write_bytes(b"first", exclusive=True)
    with pytest.raises(FileExistsError):
        (root / "a").write_bytes(b"second", exclusive=True)
    assert (root / "a").read_bytes() == b"first"
    assert root.list_children() == [root / "a"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    root = Location.of(tmp_path)
    (root / "a").write_bytes(b"whole")
    with pytest.raises(RuntimeError):
        fail_during_write(root / "a")
    assert (root / "a").read_bytes() == b"whole"
    assert root.list_children() == [root / "a"]


def test_a_writer_whose_parent_has_changed_cannot_publish(root):
    workspace = Workspace.create(root)
    workspace.publish(Manifest(root, {"writer": 1}))
    with pytest.raises(aeke.UnavailableError, match="published version 1"):
        workspace.publish(Manifest(root, {"writer": 2}))
    assert workspace.get_current().config == {"writer": 1}


def test_a_finished_stage_is_not_run_again_and_an_unfinished_one_starts_clean(root):
    workspace, listings = Workspace.create(root), []
    (root / "work/key/left-over").write_bytes(b"")

    def execute_stage(directory):
        listings.append(directory.list_children())
        (directory / "result").write_bytes(b"123")
        return Output({"table": [directory / "result"]}, {"answer": 42})

    assert workspace.run_stage("key", execute_stage) == workspace.run_stage("key", execute_stage)
    assert listings == [[]]


def test_one_writer_at_a_time(root):
    workspace = Workspace.create(root)
    with workspace.hold_lease(), pytest.raises(aeke.UnavailableError, match="Another command"):
        workspace.hold_lease().__enter__()
    with workspace.hold_lease():
        assert list((root / "locks").list_numbered_entries()) == [2]


def test_a_lease_is_renewed_while_held_and_another_machine_s_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWALS_PER_LEASE", 10_000)
    directory = Location.of(tmp_path)
    other_holder = {"host": "elsewhere", "processes": "", "pid": 1}
    directory.locate_entry(1).write_json(other_holder | {"expires": time.time() + 60})
    with pytest.raises(aeke.UnavailableError, match="on elsewhere"):
        lease.hold_lease(directory).__enter__()
    directory.locate_entry(1).write_json(other_holder | {"expires": time.time() - 1})
    with lease.hold_lease(directory):
        first_expiry = directory.locate_entry(2).read_json()["expires"]
        time.sleep(0.5)
        assert directory.locate_entry(2).read_json()["expires"] > first_expiry


def test_a_killed_writer_s_lease_is_taken_at_once(tmp_path):
    script = """
import os, sys
from aeke.store import lease, location
with lease.hold_lease(location.Location.of(sys.argv[1])):
    os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    with lease.hold_lease(Location.of(tmp_path)):
        assert list(Location.of(tmp_path).list_numbered_entries()) == [2]


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "aeke.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(aeke.InputError, match="format version 99"):
        aeke.open(tmp_path)


def test_a_workspace_can_be_moved_anywhere_and_lose_its_cache(tmp_path):
    result = aeke.audit(generate_world(60), tmp_path / "here", **QUICK)
    scores, embeddings = result.scores(), result.embeddings()
    shutil.rmtree(tmp_path / "here" / "cache")
    moved = (tmp_path / "here").rename(tmp_path / "it's a=b [1] *")
    assert aeke.open(moved).scores().equals(scores)
    assert aeke.open(moved).embeddings().equals(embeddings)


def test_a_repeated_audit_changes_nothing(tmp_path):
    first = aeke.audit(generate_world(60), tmp_path, **QUICK)
    work = sorted((tmp_path / "work").iterdir())
    assert aeke.audit(generate_world(60), tmp_path, **QUICK).manifest == first.manifest
    assert sorted((tmp_path / "work").iterdir()) == work


@pytest.mark.parametrize("damage", ["is missing", "has 10 bytes"])
def test_a_damaged_shard_is_named(tmp_path, damage):
    result = aeke.audit(generate_world(60), tmp_path, **QUICK)
    [shard] = result.manifest.list_shards("scores")
    shard.remove() if damage == "is missing" else shard.write_bytes(shard.read_bytes()[:10])
    with pytest.raises(aeke.AekeError, match=f"{shard} {damage}"):
        result.scores()


def test_publishing_removes_a_killed_run_s_scratch_and_not_a_live_one_s(tmp_path):
    root = Workspace.create(tmp_path).root
    script = """
import os, sys
from aeke.store import cache, location
with cache.create_scratch_directory(location.Location.of(sys.argv[1])):
    os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    with create_scratch_directory(root) as live:
        assert len(list(tmp_path.glob("cache/scratch-*"))) == 2
        aeke.audit(generate_world(60), tmp_path, **QUICK)
        assert list(map(str, tmp_path.glob("cache/scratch-*"))) == [live]


@pytest.mark.parametrize("text", ['{"method": "aeke"}', "notes", "[]", '{"format": "csv"}'])
def test_a_user_s_own_aeke_json_does_not_make_a_workspace(tmp_path, text):
    (tmp_path / "aeke.json").write_text(text)
    with pytest.raises(InputError, match="not an AEKE workspace"):
        Workspace.create(tmp_path)
    with pytest.raises(InputError, match="Cannot make a workspace"):
        Workspace.create(tmp_path / "aeke.json" / "out")
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]
