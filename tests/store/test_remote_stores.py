"""Directory markers, failed conditional writes, and stores that cannot hold a workspace."""

import errno
import os
import zipfile

import pytest

import aeke
from aeke.errors import InputError, UnavailableError
from aeke.formats.input_digests import fingerprint_inputs
from aeke.formats.inputs import Inputs
from aeke.store import uploads
from aeke.store.garbage_collection import prune_workspace
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.workspace import Workspace
from tests.store.mock_filesystems import LoginFileSystem

CONFLICT = 409, "ConditionalRequestConflict", False
APPLIED_INTERNAL_ERROR = 500, "InternalError", True
AZURE_ROOT = "abfs://data@account.dfs.core.windows.net"


@pytest.fixture
def prefix(s3, tmp_path, monkeypatch):
    """A key prefix that no other test uses."""
    monkeypatch.setattr(uploads, "FIRST_BACKOFF_SECONDS", 0)
    return f"graphs/{tmp_path.name}"


def put_markers(s3, *paths):
    for path in paths:
        s3.call_s3("put_object", Bucket="graphs", Key=path.removeprefix("graphs/"), Body=b"")


@pytest.mark.parametrize("pattern", ["", "/*", "/*/*", "/**"])
@pytest.mark.parametrize("marker_suffix", ["/", "", "_$folder$"])
def test_directory_markers_in_an_input_are_not_read(s3, prefix, pattern, marker_suffix):
    s3.pipe(f"{prefix}/in.tsv/part.tsv/0.tsv", b"a\tr\tb\n")
    directories = f"{prefix}/in.tsv", f"{prefix}/in.tsv/part.tsv"
    put_markers(s3, *(directory + marker_suffix for directory in directories))
    [entry] = fingerprint_inputs(Inputs(triples=[f"s3://{prefix}/in.tsv{pattern}"]))
    assert entry["name"] == f"s3://{prefix}/in.tsv/part.tsv/0.tsv"


@pytest.mark.parametrize("marker_suffix", ["/", ""])
def test_prune_keeps_the_files_below_a_directory_marker(s3, prefix, marker_suffix):
    put_markers(s3, f"{prefix}/")
    workspace = Workspace.create(f"s3://{prefix}")

    def run_stage(directory):
        (directory / "table/shard=0/part").write_bytes(b"rows")
        paths = ("work", "work/key", "work/key/table", "work/key/table/shard=0", "log", "locks")
        put_markers(s3, *(f"{prefix}/{path}{marker_suffix}" for path in paths))
        return Output({"table": [directory / "table/shard=0/part"]})

    workspace.publish(
        Manifest(workspace.root, {}, {"stage": workspace.run_stage("key", run_stage)})
    )
    with workspace.hold_lease():
        assert prune_workspace(workspace, 1).files == 0
    assert workspace.get_current().list_shards("table")[0].read_bytes() == b"rows"
    (workspace.root / "work").remove()
    assert [path for path in s3.find(prefix) if path.startswith(f"{prefix}/work/")] == []


@pytest.mark.parametrize(
    "errors",
    [[CONFLICT] * 3, [APPLIED_INTERNAL_ERROR], [APPLIED_INTERNAL_ERROR] * 2],
    ids=["409", "500 then 412", "500 twice"],
)
def test_a_version_is_published_once_despite_failed_responses(prefix, proxy, errors):
    workspace = Workspace.create(f"s3://{prefix}")
    proxy.scripted_errors += errors
    assert workspace.publish(Manifest(workspace.root, {"writer": 1})).version == 1
    assert proxy.scripted_errors == []
    assert (workspace.last_version, workspace.get_current().config) == (1, {"writer": 1})


@pytest.mark.parametrize("error", [CONFLICT, APPLIED_INTERNAL_ERROR])
def test_losing_a_race_is_not_taken_for_success(s3, prefix, proxy, error):
    file = Location.of(f"s3://{prefix}/entry")
    proxy.scripted_errors.append(error)
    with pytest.raises(FileExistsError):
        uploads.create_exclusively(file.fs, file.path, b"own", lambda: s3.pipe(file.path, b"rival"))
    assert file.read_bytes() == b"rival"


def test_an_existing_file_with_equal_bytes_is_not_taken_for_an_own_write(prefix):
    file = Location.of(f"s3://{prefix}/entry")
    file.write_bytes(b"equal", exclusive=True)
    with pytest.raises(FileExistsError):
        file.write_bytes(b"equal", exclusive=True)


def test_persistent_conflicts_are_reported_as_temporary(prefix, proxy):
    proxy.scripted_errors += [CONFLICT] * uploads.MAX_CONFLICT_ATTEMPTS
    with pytest.raises(UnavailableError, match=r"entry with a conflict \(HTTP 409\)"):
        Location.of(f"s3://{prefix}/entry").write_bytes(b"own", exclusive=True)


def test_a_store_that_ignores_conditions_is_refused_and_left_empty(s3, prefix, proxy):
    proxy.strips_conditions = True
    with pytest.raises(InputError, match=f"s3://{prefix}: this file system ignores If-None-Match"):
        Workspace.create(f"s3://{prefix}")
    assert s3.find(prefix) == []


def test_a_workspace_moved_to_such_a_store_is_readable_but_not_writable(prefix, proxy):
    workspace = Workspace.create(f"s3://{prefix}")
    workspace.publish(Manifest(workspace.root, {}))
    proxy.strips_conditions = True
    assert Workspace.open(f"s3://{prefix}").get_current().version == 1
    with pytest.raises(InputError, match="ignores If-None-Match"):
        workspace.hold_lease()


def test_a_store_that_rejects_conditions_is_refused(prefix, proxy):
    proxy.scripted_errors.append((501, "NotImplemented", False))
    with pytest.raises(InputError, match=f"s3://{prefix}: this file system rejects exclusive"):
        Workspace.create(f"s3://{prefix}")


@pytest.mark.parametrize(
    ("url", "expected_fault"),
    [
        ("hdfs://127.0.0.1:1/work", r"\(hdfs\) shows a file before"),
        ("webhdfs://127.0.0.1:1/work", r"\(webhdfs\) shows a file before"),
        ("http://127.0.0.1:1/work", r"\(http\) is read-only"),
        ("simplecache::memory://work", "is a chain"),
        ("login://host/work?replication=2", "takes no file name after the URL's query"),
    ],
)
def test_an_unsuitable_url_is_refused_by_name(mock_filesystems, url, expected_fault):
    with pytest.raises(InputError, match=f"this file system {expected_fault}"):
        aeke.audit([("a", "r", "b")], url)
    assert mock_filesystems.find("/") == []


def test_a_disk_without_hard_links_is_refused_and_left_empty(tmp_path, monkeypatch):
    def refuse_link(source, target):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM), source)

    monkeypatch.setattr(os, "link", refuse_link)
    with pytest.raises(InputError, match=f"{tmp_path}: this file system has no hard links"):
        Workspace.create(tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("replacement_mode", "expected_fault"), [("wb", "ignores"), ("unknown", "rejects")]
)
def test_a_file_system_without_the_exclusive_mode_is_refused(
    mock_filesystems, monkeypatch, replacement_mode, expected_fault
):
    def open_file(fs, path, mode="rb", **options):
        return mock_filesystems._open(path, mode.replace("xb", replacement_mode))

    monkeypatch.setattr(LoginFileSystem, "_open", open_file)
    with pytest.raises(InputError, match=f"login://host/work: this file system {expected_fault}"):
        Workspace.create("login://host/work")


def test_a_failed_write_keeps_the_old_file_where_opening_truncates(mock_filesystems):
    file = Location.of("login://host/scores.tsv")
    file.write_bytes(b"old")

    def fail_while_writing():
        with file.open_for_writing() as stream:
            stream.write(b"half")
            raise RuntimeError("the cause")

    with pytest.raises(RuntimeError, match="the cause"):
        fail_while_writing()
    assert file.read_bytes() == b"old"


@pytest.mark.parametrize("source", ["in/a.tsv", "in", "i*/*.tsv"])
def test_an_azure_input_keeps_its_container(mock_filesystems, source):
    mock_filesystems.pipe("/data/in/a.tsv", b"a\tr\tb\n")
    [entry] = fingerprint_inputs(Inputs(triples=[f"{AZURE_ROOT}/{source}"]))
    assert entry["name"] == f"{AZURE_ROOT}/in/a.tsv"


def test_a_file_in_an_archive_is_read_through_a_chained_url(tmp_path):
    with zipfile.ZipFile(tmp_path / "graph.zip", "w") as archive:
        archive.writestr("a.tsv", "a\tr\tb\n")
    assert Location.of(f"zip://a.tsv::{tmp_path}/graph.zip").read_bytes() == b"a\tr\tb\n"
