"""Static checks of the deployment files. tests/engines/test_spark.py checks Spark's settings."""

import json
import os
import re
import runpy
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import MagicMock

import jsonschema
import kubernetes_validate
import pytest
import ray
import yaml
from moto.iam.policy_validation import IAMPolicyDocumentValidator
from ray.autoscaler._private.util import fillout_defaults, validate_config

from aeke.store.lease import LEASE_SECONDS

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "cluster/Dockerfile").read_text()


def read_yaml(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


def list_pod_templates():
    cluster = read_yaml("rayjob.yaml")["spec"]["rayClusterSpec"]
    return [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


def test_the_cluster_file_matches_the_ray_schema():
    config = {"cluster_synced_files": []} | read_yaml("ray-cluster.yaml")  # `ray up` adds this key
    validate_config(config)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(config | {"max_worker": 2})


def test_the_cluster_file_overrides_the_unusable_defaults_of_ray():
    config = fillout_defaults(read_yaml("ray-cluster.yaml"))
    assert config["setup_commands"] == config["head_setup_commands"] == []
    assert re.search(r"pip install .*-c constraints\.txt .* boto3", DOCKERFILE.replace("\\\n", ""))
    assert "--env NVIDIA_VISIBLE_DEVICES=all" in config["docker"]["worker_run_options"]
    for node_type in config["available_node_types"].values():
        assert "nvidia-driver-gpu-ubuntu-24.04" in node_type["node_config"]["ImageId"]


def test_the_image_declares_the_home_directory_of_its_user():
    """`ray up` mounts the token under this variable's value."""
    user = re.search(r"useradd --create-home --uid 1000 (\w+)", DOCKERFILE)[1]
    assert f"\nENV HOME=/home/{user}\n" in DOCKERFILE


def test_the_head_may_launch_workers_with_their_role_and_image():
    node_types = read_yaml("ray-cluster.yaml")["available_node_types"]
    head, worker = (node_types[name]["node_config"] for name in ("head", "gpu"))
    statements = json.loads((ROOT / "cluster/iam-head-policy.json").read_text())["Statement"]
    resources = {str(statement["Action"]): statement["Resource"] for statement in statements}
    assert head["IamInstanceProfile"] != worker["IamInstanceProfile"]
    role = f"arn:aws:iam::123456789012:role/{worker['IamInstanceProfile']['Name']}"
    assert fnmatch(role, resources["iam:PassRole"])
    parameter = worker["ImageId"].replace("resolve:ssm:", "arn:aws:ssm:us-west-2::parameter")
    assert fnmatch(parameter, resources["ssm:GetParameters"])


@pytest.mark.parametrize("name", ["head", "workspace"])
def test_the_iam_policies_are_well_formed(name):
    IAMPolicyDocumentValidator((ROOT / f"cluster/iam-{name}-policy.json").read_text()).validate()


def test_the_ray_job_pods_match_the_kubernetes_schema():
    for template in list_pod_templates():
        pod = {"apiVersion": "v1", "kind": "Pod"} | template
        kubernetes_validate.validate(pod, "1.33", strict=True)
    pod["spec"]["serviceAcountName"] = "aeke"
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod, "1.33", strict=True)


def test_the_ray_job_has_a_deadline_and_requests_storage_for_its_cache():
    assert read_yaml("rayjob.yaml")["spec"]["activeDeadlineSeconds"] > 0
    for template in list_pod_templates():
        [container], [volume] = template["spec"]["containers"], template["spec"]["volumes"]
        request = container["resources"]["requests"]["ephemeral-storage"]
        cache_size = volume["emptyDir"]["sizeLimit"]
        assert int(request.removesuffix("Gi")) > int(cache_size.removesuffix("Gi"))


@pytest.mark.parametrize("exit_code", [0, 3, 75])
def test_the_ray_job_retries_a_temporary_failure_until_a_lease_expires(exit_code, tmp_path):
    scripts = {"python": f'echo "$1"; exit {exit_code}', "sleep": 'echo "$1"'}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    result = subprocess.run(
        ["bash", "-c", read_yaml("rayjob.yaml")["spec"]["entrypoint"]],
        cwd=ROOT,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    lines = result.stdout.split()
    assert result.returncode == exit_code
    if exit_code == 75:
        assert sum(int(line) for line in lines if line.isdigit()) > LEASE_SECONDS
        assert lines[-1] == "pipeline/train.py"
    else:
        assert lines == ["pipeline/train.py", "pipeline/score.py"][: 1 if exit_code else 2]


def test_the_dag_has_a_token_and_ends_before_its_next_run(monkeypatch):
    airflow = MagicMock()
    for module in ("airflow.sdk", "airflow.providers.standard.operators.bash"):
        monkeypatch.setitem(sys.modules, module, airflow)
    runpy.run_path(str(ROOT / "pipeline/airflow_dag.py"))
    dag, task = airflow.DAG.call_args.kwargs, airflow.BashOperator.call_args.kwargs
    assert {"RAY_AUTH_MODE", "RAY_AUTH_TOKEN"} <= task["env"].keys()
    assert task["retry_delay"].total_seconds() > LEASE_SECONDS
    attempt_duration = task["execution_timeout"] + task["retry_delay"]
    assert (task["retries"] + 1) * attempt_duration <= dag["dagrun_timeout"]
    assert dag["dagrun_timeout"].days == 0


def test_the_image_and_the_ray_job_pin_the_tested_ray_version():
    job_version = read_yaml("rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"]
    constraints = (ROOT / re.search(r"pip install .*-c (\S+)", DOCKERFILE)[1]).read_text()
    assert re.search(r"(?m)^ray==(\S+)", constraints)[1] == job_version == ray.__version__


def test_the_image_contains_the_scripts_of_the_ray_job():
    copy_sources = re.findall(r"(?m)^COPY (.+) \S+$", DOCKERFILE)
    copied = {name for names in copy_sources for name in names.split()}
    included = re.findall(r"(?m)^!(.+)$", (ROOT / "cluster/Dockerfile.dockerignore").read_text())
    scripts = re.findall(r"\S+\.(?:py|sh)\b", read_yaml("rayjob.yaml")["spec"]["entrypoint"])
    assert copied == set(included)
    assert {Path(script).parts[0] for script in scripts} == {"pipeline"} <= copied
    assert [name for name in (*copied, *scripts) if not (ROOT / name).exists()] == []
