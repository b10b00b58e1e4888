import gzip
import os
import signal
import socket
import subprocess
import sys
import time
from urllib.parse import parse_qs, urlsplit

import numpy as np
import psutil
import pyarrow as pa
import pytest
import s3fs

import aeke
from aeke.engines.duckdb import duckdb_engine
from aeke.errors import InputError, UnavailableError
from aeke.store.location import Location
from aeke.store.schemas import Scan
from aeke.store.workspace import Workspace
from tests.engines.conftest import LOOPBACK_ADDRESSES
from tests.store.fault_proxy import ProxyHandler, proxy  # noqa: F401

pytestmark = pytest.mark.timeout(400)


def encode_tsv(triples):
    return "".join("\t".join(triple) + "\n" for triple in triples).encode()


def test_a_workspace_and_its_inputs_on_s3_give_the_same_result_as_on_disk(
    s3, triples, settings, tmp_path
):
    sample = triples[:200]
    settings = settings | {"run": {}}  # the last test covers intermediate checkpoints
    s3.pipe("graphs/in/a.tsv.gz", gzip.compress(encode_tsv(sample[:100])))
    columns = dict(zip(("head", "relation", "tail"), zip(*sample[100:], strict=True), strict=True))
    Location.of("s3://graphs/in/b.parquet").write_parquet(pa.table(columns))
    url = "s3://graphs/work [1]*"
    remote = aeke.audit("s3://graphs/in", url, config=settings)
    assert remote.scores() == aeke.audit(sample, tmp_path, config=settings).scores()
    assert (remote.manifest.root / "report.html").exists()
    aeke.open(url).export("s3://graphs/out/scores.tsv")
    assert s3.cat_file("graphs/out/scores.tsv").count(b"\n") == 1 + len(set(sample))
    assert aeke.audit("s3://graphs/in", url, config=settings).info()["version"] == 1


def test_an_engine_requests_the_size_of_a_file_once(s3, tmp_path, monkeypatch):
    file, requested_paths = Location.of("s3://graphs/ids.parquet"), []
    get_size = file.fs.size
    monkeypatch.setattr(
        file.fs, "size", lambda path: requested_paths.append(path) or get_size(path)
    )
    for row_count in (1, 1000):  # the second engine must not use the first one's metadata
        table = pa.table({"id": range(row_count)})
        file.write_parquet(table)
        requested_paths.clear()
        with duckdb_engine(Location.of(tmp_path)) as sql:
            sql.load_parquet("ids", [Scan([file.url], {"id": "id"})], table.schema)
            assert sql.fetch_rows("SELECT count(id) FROM ids") == [(row_count,)]
        assert len(requested_paths) == 1


def test_only_one_writer_creates_a_file(s3):
    file = Location.of("s3://graphs/log/000001.json")
    file.write_json("first", exclusive=True)
    with pytest.raises(FileExistsError):
        file.write_json("second", exclusive=True)
    assert file.read_json() == "first"


def test_a_second_writer_gets_a_temporary_failure(s3):
    workspace = Workspace.create("s3://graphs/busy")
    with workspace.hold_lease(), pytest.raises(UnavailableError), workspace.hold_lease():
        pass


def test_a_failed_write_leaves_the_old_file_even_if_the_writer_closes_its_stream(s3):
    file = Location.of("s3://graphs/kept.gz")
    file.write_bytes(b"old")

    def write_and_fail():
        with (
            file.open_for_writing() as stream,
            pa.CompressedOutputStream(stream, "gzip") as compressed,
        ):
            compressed.write(b"half")
            raise RuntimeError("the cause")

    with pytest.raises(RuntimeError, match="the cause"):
        write_and_fail()
    assert file.read_bytes() == b"old"


def test_removing_a_directory_keeps_paths_with_similar_names(s3):
    for name in ("a*/1", "ab/1", "a*b"):
        Location.of(f"s3://graphs/tree/{name}").write_bytes(b"x")
    Location.of("s3://graphs/tree/a*").remove()
    assert sorted(s3.find("graphs/tree")) == ["graphs/tree/a*b", "graphs/tree/ab/1"]


@pytest.fixture
def fresh_s3_client(s3):
    s3fs.S3FileSystem.clear_instance_cache()
    yield
    s3fs.S3FileSystem.clear_instance_cache()


def test_a_missing_bucket_is_reported(s3):
    with pytest.raises(InputError, match="no bucket named grapsh"):
        aeke.open("s3://grapsh/work")


def test_missing_credentials_are_reported(fresh_s3_client, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="AWS_PROFILE"):
        aeke.open("s3://graphs/work")


def test_an_unreachable_store_is_a_temporary_failure(fresh_s3_client, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UnavailableError, match="AWS_ENDPOINT_URL"):
            aeke.open("s3://graphs/work")


class PrefixPolicyHandler(ProxyHandler):
    """Allows what cluster/iam-workspace-policy.json allows, on s3://graphs/workspace."""

    def forward_request(self, headers, body):
        url = urlsplit(self.path)
        key = url.path.removeprefix("/graphs").lstrip("/")
        if not key and self.command == "GET":
            key = parse_qs(url.query).get("prefix", [""])[0]
        if f"{key}/".startswith("workspace/"):
            return super().forward_request(headers, body)
        error = b"<Error><Code>AccessDenied</Code></Error>" * (self.command != "HEAD")
        return 403, [("Content-Length", len(error))], error


def test_ray_training_on_s3_stops_on_sigint_and_resumes_in_one_process(
    s3,
    proxy,  # noqa: F811
    isolated_environment,
    triples,
    settings,
    tmp_path,
    progress_notes,
):
    """The credentials are scoped to the workspace, and are in the user's home and not in Ray's."""
    proxy.RequestHandlerClass = PrefixPolicyHandler
    url = "s3://graphs/workspace"
    with pytest.raises(InputError, match="Give credentials"):
        aeke.open("s3://graphs/other")
    aeke.prepare_graph(triples, url, config=settings)
    (tmp_path / "run.toml").write_text("[run]\ncheckpoint_seconds = 0\n")
    command = ["train", url, "--workers", "2", "--config", tmp_path / "run.toml"]
    driver = subprocess.Popen(
        [sys.executable, "-m", "aeke", *command],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        start_new_session=True,
    )
    try:
        while not s3.glob("graphs/workspace/work/*/step-*/checkpoint.json"):
            assert driver.poll() is None, driver.communicate(timeout=60)
            time.sleep(0.5)
        children = psutil.Process(driver.pid).children(recursive=True)
        connections = [c for process in children for c in list_connections(process)]
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        stderr = driver.communicate(timeout=120)[1]
    finally:
        driver.kill()
    assert driver.returncode == 130
    assert stderr.splitlines()[-1].startswith("aeke: ")
    assert "Traceback" not in stderr
    _, alive = psutil.wait_procs(children, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    hosts = {address.ip for c in connections for address in (c.laddr, c.raddr) if address}
    assert hosts
    assert hosts <= LOOPBACK_ADDRESSES

    # Without a checkpoint at every opportunity, which costs many requests.
    config = {"run": {"checkpoint_seconds": 600}}
    resumed = aeke.open(url).train(config).score()
    assert any(line.startswith("Resuming training") for line in progress_notes)
    uninterrupted = aeke.audit(triples, tmp_path / "uninterrupted", config=settings | config)
    scores = [r.manifest.read("scores")["confidence"].to_numpy() for r in (resumed, uninterrupted)]
    assert np.corrcoef(scores)[0, 1] > 0.9  # rounding differences grow over 250 steps


def list_connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
