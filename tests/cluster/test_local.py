"""Runs cluster/local.sh and its shell blocks of docs/cluster.md and docs/nightly.md verbatim."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

import aeke
from aeke.engines.ray_cluster import LOW_OVERHEAD_VARIABLES
from tests.engines.conftest import FAST_JVM_OPTIONS, INTERPRETED_SPARK_SETTINGS, LOOPBACK_ADDRESSES
from tests.graphs import generate_world, write_tsv

ROOT = Path(__file__).parents[2]
TRIPLES = generate_world(people=1200)  # enough entities for both workers to own some
SOURCE_ENVIRONMENT = 'source "$(cluster/local.sh env)"'

pytestmark = pytest.mark.timeout(900)


def read_shell_blocks(heading):
    section = (ROOT / "docs/cluster.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", section)


def find_free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [str(server.getsockname()[1]) for server in servers]


class Cluster:
    def __init__(self, directory):
        self.directory = Path(directory)
        prefixes = ("RAY_", "SPARK_", "PYSPARK_")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(prefixes)}
        port_names = ("SPARK_PORT", "RAY_PORT", "RAY_DASHBOARD_PORT")
        self.variables |= zip(port_names, find_free_ports(len(port_names)), strict=True)
        self.variables |= LOW_OVERHEAD_VARIABLES | {
            "AEKE_CLUSTER_DIR": str(directory),
            "CORES": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "JAVA_TOOL_OPTIONS": FAST_JVM_OPTIONS,
            "PYTHON": sys.executable,
        }

    def run_script(self, script, expected_exit_code=0, **variables):
        """Return the combined stdout and stderr."""
        result = subprocess.run(
            ["bash", "-euc", script],
            cwd=ROOT,
            env=self.variables | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert result.returncode == expected_exit_code, result.stdout
        return result.stdout

    def list_processes(self):
        """Match by environment, or by ancestor, because Ray overwrites some environments."""
        processes = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("AEKE_CLUSTER_DIR") == str(self.directory):
                    processes |= {process, *process.children(recursive=True)}
        return processes


@pytest.fixture(scope="module")
def cluster():
    up_script, _, down_script = read_shell_blocks("A cluster on one machine")
    assert SOURCE_ENVIRONMENT in up_script
    cluster = Cluster(tempfile.mkdtemp(prefix="aeke-", dir="/tmp"))  # short, for Ray's sockets
    try:
        cluster.run_script(up_script)
        with (cluster.directory / "spark/spark-defaults.conf").open("a") as file:
            file.write(INTERPRETED_SPARK_SETTINGS)
        yield cluster
    finally:
        processes = cluster.list_processes()
        with subprocess.Popen(["sleep", "600"], env=cluster.variables) as unrelated_process:
            try:
                cluster.run_script(down_script)
                assert unrelated_process.poll() is None
            finally:
                unrelated_process.kill()
        _, alive = psutil.wait_procs(processes, timeout=30)
        assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
        shutil.rmtree(cluster.directory)


def test_the_nightly_run_gives_the_same_scores_as_one_machine(cluster, tmp_path):
    """This test is first, so that one process compiles the kernels instead of each worker."""
    config = {"fusion": {"networks": 1, "steps": 50}, "train": {"epochs": 1}}
    first_snapshot, second_snapshot = TRIPLES[:1500], TRIPLES[10:1600]
    config["prepare"] = {"shard_rows": 1024}
    local = aeke.audit(first_snapshot, tmp_path / "local", config=config)
    workspace = shutil.copytree(tmp_path / "local", tmp_path / "cluster")
    expected_scores = local.refresh(second_snapshot).scores()
    # test_hosts.py covers several executors, each of which is a JVM to warm up.
    output = cluster.run_script(
        f"{SOURCE_ENVIRONMENT}\n{read_nightly_command()}",
        TRIPLES=write_tsv(tmp_path / "graph.tsv", second_snapshot),
        WORKSPACE=workspace,
        PYSPARK_SUBMIT_ARGS="--total-executor-cores 1 pyspark-shell",
    )

    assert output.count("Ray workers: 2.") == 1
    assert '"status": "published"' in (workspace / "status.json").read_text()
    refreshed = aeke.open(workspace)
    assert any("shard=" in file.path for file in refreshed.manifest.get_files("triples"))
    assert refreshed.scores() == expected_scores


def read_nightly_command():
    [command] = re.findall(r"(?s)```sh\n(python .*?)```", (ROOT / "docs/nightly.md").read_text())
    return command


def test_one_ray_job_runs_the_whole_audit(cluster, tmp_path):
    triples_file = write_tsv(tmp_path / "graph.tsv", TRIPLES[:200])
    output = cluster.run_script(
        f"{SOURCE_ENVIRONMENT}; ray job submit -- python pipeline/audit.py "
        f"{triples_file} --out {tmp_path}/audit --method aeke --epochs 1 --workers 1"
    )
    assert "Ray workers: 1." in output
    assert len(aeke.open(tmp_path / "audit").scores()) == 200


def test_every_socket_is_on_loopback(cluster):
    hosts = set()
    for process in cluster.list_processes():
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                hosts |= {address.ip for address in (connection.laddr, connection.raddr) if address}
    assert hosts
    assert hosts <= LOOPBACK_ADDRESSES


def test_ray_rejects_a_request_without_its_token(cluster):
    url = f"http://127.0.0.1:{cluster.variables['RAY_DASHBOARD_PORT']}/api/jobs/"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60)


def test_a_second_up_fails_and_leaves_the_cluster_running(cluster):
    assert "already running" in cluster.run_script("cluster/local.sh up", expected_exit_code=2)
    socket.create_connection(("127.0.0.1", int(cluster.variables["SPARK_PORT"])), 60).close()


def test_up_does_not_modify_a_directory_with_other_files(tmp_path):
    (tmp_path / "user.log").touch()
    output = Cluster(tmp_path).run_script("cluster/local.sh up", expected_exit_code=2)
    assert "contains other files" in output
    assert [file.name for file in tmp_path.iterdir()] == ["user.log"]
