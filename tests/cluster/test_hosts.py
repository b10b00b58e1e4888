"""Runs the commands of docs/cluster.md on several hosts, with faults.

Ray's hosts share only an S3 server. Spark's share a mount, because PySpark has no S3 connector.
"""

import os
import re
import secrets
import sys
import threading
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import aeke
from aeke.engines.ray_cluster import ISOLATION_VARIABLES, LOW_OVERHEAD_VARIABLES
from aeke.workflows.resources import Resources
from tests.cluster.gloo_runner import open_gloo_runner
from tests.cluster.hosts import ADDRESSES, Network, can_create_hosts
from tests.cluster.test_local import read_shell_blocks
from tests.engines.conftest import FAST_JVM_OPTIONS, INTERPRETED_SPARK_SETTINGS, s3  # noqa: F401
from tests.graphs import generate_world, get_named_triples, write_tsv

pytestmark = [
    pytest.mark.skipif(
        not can_create_hosts(), reason="needs root, iproute2 and util-linux to create namespaces"
    ),
    pytest.mark.timeout(1200),
]

TRIPLES = generate_world(people=1000)  # enough entities for both workers to own some
SETTINGS = """
prepare.shard_rows = 2048
fusion = { networks = 1, steps = 15, sample = 2000 }
train.epochs = 1
"""
S3_PORT = 9000
SPARK_MASTER = "spark://spark-head:7077"
RAY_HEAD = f"{ADDRESSES['ray-head']}:6379"
# Ray declares a node dead after 4 x (1 + 5) s without a response. By default, it takes 65 s.
RAY_HEALTH_CHECK_VARIABLES = {
    "RAY_health_check_failure_threshold": "4",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "5000",
}
RAY_START_TIMEOUT_VARIABLES = (
    "RAY_raylet_start_wait_time_s",
    "RAY_worker_register_timeout_seconds",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT",
)
# `ray start`, patched as in cluster/local.sh. By default, Ray finds a host's address from its route
# to a public DNS server. ISOLATION_VARIABLES prevent that in Ray's other processes.
RAY_PROGRAM = """
import os
from ray._private import node, ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda _: os.environ["ADDRESS"]
node.Node.start_ray_client_server = lambda self: None
main()"""
# For a port that an agent chooses, the raylet waits a fixed 15 s, and then aborts.
RAY_PORT_OPTIONS = (
    "--dashboard-agent-grpc-port 7001 --runtime-env-agent-port 7002 --metrics-export-port 7003"
)


class S3Server:
    """Serves moto's buckets, which all of this process's servers share, on `host`."""

    def __init__(self, host):
        self._application = DomainDispatcherApplication(create_backend_app)
        self._trigger = None
        with host.create_server(S3_PORT) as listener:
            self._server = make_server(
                host.address, S3_PORT, self._handle_request, threaded=True, fd=listener.fileno()
            )
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def call_after_write(self, pattern, action):
        """Call `action` once, after the first PUT whose "CLIENT PATH" matches `pattern`.

        The client gets no response until `action` returns, so the fault's position is exact.
        """
        self._trigger = pattern, action

    def close(self):
        self._server.shutdown()

    def _handle_request(self, request, start_response):
        response = self._application(request, start_response)
        description = f"{request['REMOTE_ADDR']} {request['PATH_INFO']}"
        if request["REQUEST_METHOD"] == "PUT" and (trigger := self._trigger):
            pattern, action = trigger
            if re.search(pattern, description):
                self._trigger = None
                action()
        return response


def build_host_variables():
    prefixes = ("AEKE_", "AWS_", "FSSPEC_", "GLOO_", "PYSPARK_", "RAY_", "SPARK_", "XDG_")
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(prefixes) and not name.lower().endswith("_proxy")
    }
    variables |= ISOLATION_VARIABLES | LOW_OVERHEAD_VARIABLES | RAY_HEALTH_CHECK_VARIABLES
    variables |= dict.fromkeys(RAY_START_TIMEOUT_VARIABLES, "300")  # for a loaded machine
    return variables | {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_ENDPOINT_URL": f"http://{ADDRESSES['switch']}:{S3_PORT}",
        "CUDA_VISIBLE_DEVICES": "",
        "JAVA_TOOL_OPTIONS": FAST_JVM_OPTIONS,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONUNBUFFERED": "1",
        "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "SPARK_CONF_DIR": "/tmp",
    }


@pytest.fixture
def network(tmp_path):
    with closing(Network(tmp_path, build_host_variables())) as network:
        yield network


@pytest.fixture
def s3_server(network, s3):  # noqa: F811
    with closing(S3Server(network.switch)) as server:
        yield server


def start_spark(head, node):
    settings = f"spark.master {SPARK_MASTER}\nspark.master.rest.enabled false\n"
    settings += "spark.ui.enabled false\nspark.shuffle.io.maxRetries 0\n"
    for host in (head, node):
        (host.disk / "spark-defaults.conf").write_text(settings + INTERPRETED_SPARK_SETTINGS)
    launcher = "spark-class org.apache.spark.deploy"
    head.start_command(f"{launcher}.master.Master").wait_for_output("I have been elected leader")
    command = f"{launcher}.worker.Worker --cores 1 --work-dir /tmp/worker {SPARK_MASTER}"
    for worker in [host.start_command(command) for host in (head, node)]:
        worker.wait_for_output("Successfully registered")


def start_ray(host):
    # Without this file in its home directory, Ray queries the clouds' metadata addresses.
    (host.disk / "home/ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    role = "--head --no-monitor" if host.name == "ray-head" else f"--address {RAY_HEAD}"
    host.start_command(
        f'python -c "$PROGRAM" start {role} --block --disable-usage-stats --num-cpus 1 '
        f"--object-store-memory {1 << 27} --include-log-monitor false {RAY_PORT_OPTIONS}",
        PROGRAM=RAY_PROGRAM,
        ADDRESS=host.address,
    ).wait_for_output("Ray runtime started")
    return host


def prepare_and_kill_node(network, command):
    """Kill a host whose executor has run tasks, while Spark numbers the triples.

    Return the workspace's path.
    """
    head, node = map(network.add_host, ("spark-head", "spark-node"))
    write_tsv(head.disk / "graph.tsv", TRIPLES)
    (head.disk / "audit.toml").write_text(SETTINGS)
    start_spark(head, node)
    workspace = network.shared_directory / "workspace"
    job = head.start_command(
        f"{command} --config /tmp/audit.toml", TRIPLES="/tmp/graph.tsv", WORKSPACE=workspace
    )
    job.wait_until(lambda: any(node.disk.glob("spark-*/executor-*/blockmgr-*/*/shuffle_*")))
    job.wait_until(lambda: any(workspace.glob("work/*/triples")))
    node.kill()
    assert re.search(rf"Lost executor \d+ on {node.address}", job.wait_for_success())
    head.kill()  # its idle JVMs would use CPU
    return workspace


def train_and_kill_node(network, s3_server, head, node, command):
    """Kill `node`, which has half of the entity table. Return the host that replaces it."""
    # The embedding's first checkpoint. The detector has fewer steps.
    s3_server.call_after_write(r"/step-16/checkpoint\.json$", node.kill)
    job = head.start_command(command)
    job.wait_for_output("Restarting the Ray workers")
    job.wait_for_output("s for Ray to run 2 workers")
    replacement = start_ray(network.add_host("ray-node2"))
    output = job.wait_for_success()
    assert re.search(r"Restarting the Ray workers\. Worker \d failed", output)
    assert "Resuming training at step 16 of" in output
    return replacement


def score_and_cut_link(network, s3_server, head, node, command):
    """Cut the link of `node` during its first write, until the driver replaces the workers."""
    s3_server.call_after_write(f"^{node.address} ", lambda: network.cut_link(node))
    job = head.start_command(command)
    job.wait_for_output("Restarting the Ray workers")
    network.restore_link(node)
    output = job.wait_for_success()
    # The task's own error would come minutes later.
    assert re.search(r"Restarting the Ray workers\. .*Ray marked the node \w+ as dead", output)
    assert re.findall(r"Ray workers: (\d+)\.", output) == ["2", "1"]


def audit_without_faults(directory):
    """Prepare on DuckDB, and train in two processes, since the digits depend on their number."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setattr(Resources, "open_runner", lambda *_: open_gloo_runner(2, directory))
        return aeke.audit(TRIPLES, directory / "expected", config=tomllib.loads(SETTINGS))


def test_killed_nodes_and_a_cut_link_do_not_change_the_result(
    network,
    s3_server,
    s3,  # noqa: F811
    tmp_path,
):
    expected = audit_without_faults(tmp_path)  # first, so that no host has to compile a kernel
    _, script, _ = read_shell_blocks("A cluster on one machine")
    prepare, train, score, export = script.splitlines()
    s3.put(str(prepare_and_kill_node(network, prepare)), "graphs/actual", recursive=True)

    head, node = (start_ray(network.add_host(name)) for name in ("ray-head", "ray-node1"))
    (head.disk / "train.toml").write_text("run = { workers = 2, checkpoint_seconds = 0 }")
    assignments = "WORKSPACE=s3://graphs/actual SCORES=/tmp/scores.tsv"
    train = f"{assignments}; {train} --config /tmp/train.toml"
    node = train_and_kill_node(network, s3_server, head, node, train)
    score_and_cut_link(network, s3_server, head, node, f"{assignments}; {score}")
    head.run_command(f"{assignments}; {export}")

    actual = aeke.open("s3://graphs/actual")
    assert "shard=" in actual.manifest.get_files("triples")[0].path  # Spark's file layout
    scores = expected.scores()
    assert sorted(get_named_triples(scores)) == TRIPLES
    assert len(scores["confidence"].unique()) > 100
    assert actual.scores() == scores
    assert actual.embeddings() == expected.embeddings()
    expected.export(tmp_path / "expected.tsv")
    assert (head.disk / "scores.tsv").read_text() == (tmp_path / "expected.tsv").read_text()
    for host in (head, node):
        assert any(host.disk.glob("home/.cache/aeke/*/*-incidence-*")), host.name
