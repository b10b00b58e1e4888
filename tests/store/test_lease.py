"""A lease survives an outage, and a writer that has lost it writes nothing more."""

import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from aeke.errors import LeaseLostError, UnavailableError
from aeke.store import lease
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.workspace import Workspace

pytestmark = pytest.mark.timeout(120)

WORKER_SCRIPT = """
import pickle, sys
from aeke.errors import LeaseLostError
directory = pickle.loads(bytes.fromhex(input()))
for name in sys.stdin:
    try:
        (directory / name.strip()).write_bytes(b"rows")
        print("written", flush=True)
    except LeaseLostError:
        print("lost", flush=True)
"""


@pytest.fixture
def workspace(tmp_path):
    return Workspace.create(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    """Leases see the real time plus `clock.offset` seconds."""
    clock = SimpleNamespace(offset=0.0, time=lambda: time.time() + clock.offset)
    monkeypatch.setattr(lease, "time", clock)
    return clock


@pytest.fixture
def frequent_renewals(monkeypatch):
    monkeypatch.setattr(lease, "RENEWALS_PER_LEASE", 10_000)


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


def take_over(workspace, remove_previous=False):
    """Act as a writer on another host whose clock says that the lease has expired."""
    directory = workspace.root / "locks"
    number = max(directory.list_numbered_entries())
    record = {"host": "other", "processes": "", "pid": 1, "name": "rival", "expires": 2e10}
    directory.locate_entry(number + 1).write_json(record)
    if remove_previous:
        directory.locate_entry(number).remove()


@pytest.mark.parametrize("error_type", [OSError, RuntimeError, KeyError])
def test_renewal_resumes_after_any_error(workspace, frequent_renewals, monkeypatch, error_type):
    file, failed = (workspace.root / "locks").locate_entry(1), threading.Event()

    def fail_to_write(*arguments):
        failed.set()
        raise error_type

    with workspace.hold_lease():
        with monkeypatch.context() as outage:
            outage.setattr(Location, "write_json", fail_to_write)
            failed.wait()
            expiry_time = file.read_json()["expires"]
        wait_until(lambda: file.read_json()["expires"] > expiry_time)
        assert workspace.publish(Manifest(workspace.root, {})).version == 1


def test_a_lease_on_s3_survives_a_short_outage_and_not_a_long_one(
    proxy, frequent_renewals, clock, monkeypatch
):
    workspace = Workspace.create("s3://graphs/outage")
    monkeypatch.setattr(workspace.root.fs, "retries", 1)
    file = (workspace.root / "locks").locate_entry(1)
    with workspace.hold_lease():
        proxy.is_down = True
        with pytest.raises(OSError, match="graphs/outage"):
            (workspace.root / "during").write_bytes(b"rows")
        proxy.is_down, clock.offset = False, 60
        wait_until(lambda: file.read_json()["expires"] > time.time() + lease.LEASE_SECONDS)
        (workspace.root / "after").write_bytes(b"rows")

        proxy.is_down, clock.offset = True, 600
        with pytest.raises(LeaseLostError, match="not renewed in time"):
            (workspace.root / "late").write_bytes(b"rows")
        proxy.is_down = False
        with pytest.raises(LeaseLostError):
            workspace.publish(Manifest(workspace.root, {}))
    assert [file.name for file in workspace.root.list_children()] == ["aeke.json", "after", "locks"]


@pytest.mark.parametrize("url_prefix", ["", "memory://"])
@pytest.mark.parametrize("loss", ["expired", "superseded", "removed"])
def test_no_write_or_removal_follows_a_lost_lease(tmp_path, url_prefix, loss, clock):
    workspace = Workspace.create(f"{url_prefix}{tmp_path}/work")
    file, export = workspace.root / "file", Location.of(f"{url_prefix}{tmp_path}/work-export")

    def lose_lease_while_writing():
        with file.open_for_writing() as stream:
            stream.write(b"new")
            if loss == "expired":
                clock.offset = lease.LEASE_SECONDS
            else:
                take_over(workspace, remove_previous=loss == "removed")

    with workspace.hold_lease(), ThreadPoolExecutor(1) as pool:
        file.write_bytes(b"old")
        for action in (
            lose_lease_while_writing,
            file.remove,
            lambda: Location.of(f"{workspace.root.url}/new").write_bytes(b"new", exclusive=True),
            lambda: pool.submit(file.write_bytes, b"new").result(),
        ):
            with pytest.raises(LeaseLostError, match=f"lost its lease on {workspace.root}"):
                action()
        export.write_bytes(b"outside the workspace")
    assert file.read_bytes() == b"old"
    assert workspace.root.list_files()[:2] == ["aeke.json", "file"]
    assert not (workspace.root / "new").exists()


def test_a_lost_lease_is_neither_renewed_nor_released_over_its_successor(workspace, clock):
    def write_as_successor():
        with workspace.hold_lease():
            (workspace.root / "successor").write_bytes(b"rows")

    with workspace.hold_lease(), ThreadPoolExecutor(1) as pool:
        clock.offset = lease.LEASE_SECONDS + 1
        pool.submit(write_as_successor).result()
        clock.offset = 0
        with pytest.raises(LeaseLostError, match="another command took it"):
            (workspace.root / "predecessor").write_bytes(b"rows")
    assert workspace.root.list_files() == ["aeke.json", "locks/000002.json", "successor"]


def test_a_job_that_the_holder_admits_does_not_take_its_lease(workspace, monkeypatch):
    with workspace.hold_lease() as name:
        with monkeypatch.context() as job:
            job.setenv(lease.LEASE_VARIABLE, name)
            with workspace.hold_lease():
                (workspace.root / "job").write_bytes(b"rows")
        assert workspace.publish(Manifest(workspace.root, {})).version == 1
        with pytest.raises(UnavailableError, match="Another command"), workspace.hold_lease():
            pass


def test_a_worker_process_stops_when_the_lease_is_taken(workspace):
    command = [sys.executable, "-c", WORKER_SCRIPT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with workspace.hold_lease(), subprocess.Popen(command, **pipes) as worker:
        directory = workspace.root / "work"
        print(pickle.dumps(directory).hex(), "first", sep="\n", file=worker.stdin, flush=True)
        assert worker.stdout.readline() == "written\n"
        take_over(workspace)
        assert worker.communicate("second\n")[0] == "lost\n"
    assert directory.list_files() == ["first"]


def test_an_orphaned_worker_stops_when_the_lease_is_released(workspace):
    with workspace.hold_lease():
        pickled_directory = pickle.dumps(workspace.root / "work")
    with pytest.raises(LeaseLostError):
        (pickle.loads(pickled_directory) / "shard").write_bytes(b"rows")
