import socket
import subprocess
import sys

import pytest

import aeke
from aeke.engines import preflight
from aeke.errors import InputError, UnavailableError
from aeke.store.location import Location
from aeke.workflows.resources import Resources

pytestmark = [pytest.mark.usefixtures("isolated_environment"), pytest.mark.timeout(120)]

GRAPH = [("a", "r", "b"), ("b", "r", "c")]


@pytest.fixture
def closed_port():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused_socket.getsockname()[1]}"


def assert_audit_fails(tmp_path, error, match, **options):
    """The audit must fail before it creates a workspace."""
    with pytest.raises(error, match=match):
        aeke.audit(GRAPH, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("module", "extra", "options"),
    [("pyspark", "spark", {"engine": "spark"}), ("ray", "ray", {"workers": 2})],
)
def test_a_missing_extra_is_reported(module, extra, options, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert_audit_fails(tmp_path, InputError, rf"pip install '\.\[{extra}\]'", **options)


def test_a_command_needs_only_its_own_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert aeke.prepare_graph(GRAPH, tmp_path, workers=2).info()["triples"] == 2


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (None, "there is none on the PATH"),
        ("echo 'openjdk version \"11.0.2\" 2019-01-15' >&2", r"is version 11\.0\.2"),
        ("echo 'java version \"1.8.0_292\"' >&2", r"is version 1\.8\.0_292"),
        ("exit 1", "does not run"),
    ],
)
def test_a_missing_or_old_java_is_reported(script, problem, tmp_path, monkeypatch):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o700)
    assert_audit_fails(tmp_path, InputError, f"{problem}. Install Java 17", engine="spark")


def test_a_ray_cluster_that_is_down_exits_75(closed_port, tmp_path):
    (tmp_path / "g.tsv").write_text("a\tr\tb\n")
    command = ["audit", "g.tsv", "--out", "out", "--ray-address", closed_port]
    result = subprocess.run(
        [sys.executable, "-m", "aeke", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 75
    assert result.stderr.startswith(f"aeke: Ray's head is unreachable at {closed_port}")


def test_a_server_that_is_not_ray_fails_after_the_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(preflight, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        assert_audit_fails(tmp_path, UnavailableError, "not the dashboard's", ray_address=address)


@pytest.mark.parametrize("address", ["http://127.0.0.1:8265", "head", "head:port"])
def test_a_malformed_ray_address_is_bad_input(address, tmp_path):
    assert_audit_fails(tmp_path, InputError, "6379", ray_address=address)


def test_a_spark_master_that_is_down_is_detected_from_either_setting(
    closed_port, tmp_path, monkeypatch
):
    run = {"engine": "spark", "spark_master": f"spark://{closed_port}"}
    assert_audit_fails(
        tmp_path, UnavailableError, "Spark's master is unreachable", config={"run": run}
    )
    (tmp_path / "spark-defaults.conf").write_text(
        f"# spark.master yarn\nspark.master  spark://{closed_port}\nspark.master.rest.enabled false"
    )
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert_audit_fails(tmp_path, UnavailableError, closed_port, engine="spark")


def test_ray_is_used_only_when_configured_or_inside_a_ray_job(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert Resources().cluster is None
    assert Resources(workers=2).cluster == "head:6379"
    assert Resources(ray_address="other:1").cluster == "other:1"
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert Resources().cluster == "head:6379"


def test_a_workspace_in_the_temporary_directory_of_a_job_is_rejected(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    root = Location("/tmp/ray/session_1/runtime_resources/working_dir_files/_ray_pkg_0/out")
    with pytest.raises(InputError, match="which Ray deletes"):
        Resources().check_requirements(root, sql=True, runner=False)


def test_preparing_on_spark_imports_no_torch():
    program = """
import sys
import aeke.cli.main, aeke.workflows.facade, aeke.formats.reading, aeke.prepare.shards
import aeke.engines.spark
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
