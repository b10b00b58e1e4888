"""After any failed write the last version is intact, and the same command completes the work.

A command is rerun in one workspace. Each run passes the writes that failed before and fails in the
middle of the next, so it sees the partial files of every earlier failure.
"""

import errno
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import aeke
from aeke.store.location import Location
from aeke.store.workspace import Workspace
from aeke.workflows.nightly import history
from aeke.workflows.nightly.refresh import run_refresh
from aeke.workflows.refinement import run_refinement
from tests.graphs import generate_world
from tests.workflows.nightly.s3_read_cache import cache_s3_reads

pytestmark = pytest.mark.timeout(900)

ROWS = [*generate_world(people=40), ("person0", "citizen_of", "city3")]
CONFIG = {
    "model": {"dim": 4, "width": 2, "encoder": "concat"},
    "train": {"epochs": 1, "micro_batch": 64},
    "fusion": {"signals": ["cardinality"], "probes": ["slot"], "networks": 1, "steps": 1},
}
REFINE_CONFIG = {"refine": {"rounds": 1, "epochs": 1, "dim": 8, "type_dim": 2, "folds": 2}}
COMMANDS = {
    "audit": lambda workspace_url: aeke.audit(ROWS[3:], workspace_url, config=CONFIG),
    "refresh": lambda workspace_url: run_refresh(
        workspace_url, add=[("ann", "likes", "city1")], remove=ROWS[:2]
    ),
    "refine": lambda workspace_url: run_refinement(workspace_url, REFINE_CONFIG),
}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    out = tmp_path_factory.mktemp("start") / "work"
    aeke.audit(ROWS, out, config=CONFIG)
    shutil.rmtree(out / "cache")
    return out


@pytest.fixture(scope="module", params=COMMANDS)
def command(request, start, tmp_path_factory):
    """The command's name, and the files that it stores when nothing fails."""
    out = shutil.copytree(start, tmp_path_factory.mktemp(request.param) / "work")
    COMMANDS[request.param](out)
    return request.param, read_file_contents(Workspace.open(out).get_version(2))


@pytest.fixture(params=["disk", "S3"])
def workspace_url(request, start, tmp_path, monkeypatch):
    if request.param == "disk":
        return str(shutil.copytree(start, tmp_path / "work"))
    monkeypatch.setenv("AEKE_CACHE_DIR", str(tmp_path / "cache"))
    request.getfixturevalue("s3").put(str(start), f"graphs/{tmp_path.name}", recursive=True)
    cache_s3_reads(monkeypatch)
    return f"s3://graphs/{tmp_path.name}"


def read_file_contents(manifest):
    files = manifest.root.fs.cat_ranges(
        [(manifest.root / file.path).path for file in manifest.all_files], None, None
    )
    return dict(zip((file.path for file in manifest.all_files), files, strict=True))


class FaultInjector:
    """Fails the first write or removal that has not failed yet, as a full disk would."""

    def __init__(self, workspace_url, patch):
        self.workspace_url, self.failed, self.last = workspace_url, set(), None
        writing, remove = Location.open_for_writing, Location.remove

        @contextmanager
        def failing_write(file, exclusive=False):
            with writing(file, exclusive) as stream:
                if self.should_fail("write", file):
                    stream.write(b"half")
                    raise OSError(errno.ENOSPC, "No space left on device")
                yield stream

        def failing_remove(file):
            if file.exists() and self.should_fail("remove", file):
                raise OSError(errno.EIO, "Input/output error", file.url)
            remove(file)

        patch.setattr(Location, "open_for_writing", failing_write)
        patch.setattr(Location, "remove", failing_remove)

    def should_fail(self, action, file):
        name = file.url.removeprefix(f"{self.workspace_url}/")
        write = action, "locks" if name.startswith("locks/") else name
        if self.last or write in self.failed:
            return False
        self.failed.add(write)
        self.last = file.url
        return True

    def rerun_until_success(self, run, check_state):
        while True:
            self.last, message = None, ""
            try:
                run(self.workspace_url)
            except (OSError, aeke.AekeError) as error:
                message = str(error)
            if self.last is None:
                assert not message
                return
            check_state(self.last, message)


def test_failures_at_every_write_do_not_change_the_final_result(
    command, workspace_url, start, monkeypatch, capsys
):
    name, expected_files = command
    faults, workspace = FaultInjector(workspace_url, monkeypatch), Workspace.open(workspace_url)
    first = Workspace.open(start).get_current()

    def check_state(file, message):
        assert file in message + capsys.readouterr().err
        current = workspace.get_current()
        current.check_files()
        assert current.stages == first.stages or {f.path for f in current.all_files} == {
            *expected_files
        }

    faults.rerun_until_success(COMMANDS[name], check_state)
    assert workspace.last_version == 2
    assert read_file_contents(workspace.get_version(1)) == read_file_contents(first)
    assert read_file_contents(workspace.get_version(2)) == expected_files
    assert (workspace.root / "report.html").read_json() == 2
    written = {
        file.url.removeprefix(f"{workspace_url}/") for file in workspace.root.get_file_sizes()
    }
    new = {path for path in written if not (start / path).exists()}
    stored_paths = {path for path in new if not path.startswith(("cache/", "locks/"))}
    assert stored_paths <= {path for action, path in faults.failed if action == "write"}


KILL_SCRIPT = """
import os, signal, sys
from contextlib import contextmanager
from aeke.store.location import Location
from tests.workflows.nightly.test_crashes import COMMANDS

writing = Location.open_for_writing

@contextmanager
def fatal(file, exclusive=False):
    with writing(file, exclusive) as stream:
        yield stream
        if "/scores" in file.url:
            os.kill(os.getpid(), signal.SIGKILL)

Location.open_for_writing = fatal
COMMANDS[sys.argv[1]](sys.argv[2])
"""


def test_a_killed_command_leaves_its_lock_and_the_next_finishes(command, start, tmp_path):
    name, expected_files = command
    work, before = shutil.copytree(start, tmp_path / "work"), aeke.open(start).scores()
    killed = subprocess.run(
        [sys.executable, "-c", KILL_SCRIPT, name, work], cwd=Path(__file__).parents[3]
    )
    assert killed.returncode == -signal.SIGKILL
    assert aeke.open(work).scores() == before
    COMMANDS[name](work)
    assert read_file_contents(Workspace.open(work).get_version(2)) == expected_files


def test_a_refresh_repeats_refine(start, tmp_path):
    work = shutil.copytree(start, tmp_path / "work")
    refined = COMMANDS["refine"](work)
    history.prune_versions(work, 1)
    refreshed = COMMANDS["refresh"](work).raise_if_held()
    assert refreshed.keys["refine"] != refined.keys["refine"]
    assert (
        refreshed.refine_metadata.refinement.settings == refined.refine_metadata.refinement.settings
    )
    assert refreshed.read("scores")["triple"] == refreshed.read("triples")["id"]
    assert "psl" in aeke.open(work).scores().column_names


def test_failures_at_every_step_of_prune_leave_the_kept_version_intact(
    start, tmp_path, monkeypatch
):
    work = shutil.copytree(start, tmp_path / "work")
    kept = COMMANDS["refresh"](work).manifest
    faults, kept_files = FaultInjector(str(work), monkeypatch), read_file_contents(kept)

    def check_state(file, message):
        assert read_file_contents(kept) == kept_files
        if history.list_versions(work)[0]["state"] == "kept":
            aeke.open(work, 1).manifest.check_files()

    faults.rerun_until_success(
        lambda workspace_url: history.prune_versions(workspace_url, 1), check_state
    )
    assert {path.relative_to(work).as_posix() for path in work.glob("work/*/*/*.parquet")} <= {
        *kept_files
    }


@pytest.mark.parametrize("table", ["triples", "scores", "network_state", "embedding", "statements"])
@pytest.mark.parametrize("damage", ["is missing", "has 10 bytes"])
def test_a_refresh_names_a_damaged_file_and_publishes_nothing(start, tmp_path, table, damage):
    work = shutil.copytree(start, tmp_path / "work")
    file = aeke.open(work).manifest.list_shards(table)[0]
    file.remove() if damage == "is missing" else file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(aeke.AekeError, match=f"{file} {damage}"):
        COMMANDS["refresh"](work)
    assert Workspace.open(work).last_version == 1


def test_a_damaged_cache_is_named(start, tmp_path):
    work = shutil.copytree(start, tmp_path / "work")
    aeke.open(work).explain(*ROWS[0])
    file = next(work.glob("cache/*-incidence-*/other.npy"))
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(aeke.AekeError, match=f"{file} is damaged"):
        aeke.open(work).explain(*ROWS[0])
