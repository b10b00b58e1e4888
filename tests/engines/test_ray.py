"""All tests share one private Ray cluster, and consecutive training runs share one worker group."""

import os
import re
import signal
import threading
import time
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray
import torch

import aeke
from aeke.engines import ray_nodes, ray_tasks
from aeke.engines.ray_allocation import WorkerAllocation, request_resources, wait_for_allocation
from aeke.engines.ray_nodes import Node, NodeInspector
from aeke.engines.ray_runner import RayRunner
from aeke.errors import AekeError, InputError, LeaseLostError, UnavailableError
from aeke.store.cache import CACHE_VARIABLE, get_cache_directory
from aeke.store.location import Location
from aeke.store.workspace import Workspace
from aeke.training.checkpoints import read_tensors
from aeke.training.detector import DetectorTrainer
from aeke.workflows.resources import Resources
from tests.graphs import generate_world

pytestmark = pytest.mark.timeout(400)

NONEXISTENT_GPUS = ["98", "99"]


@pytest.fixture(scope="module")
def runner(isolated_environment, tmp_path_factory):
    """The runner of every run with several workers. Ray lists two GPUs that torch cannot use."""
    isolated_environment.setenv("CUDA_VISIBLE_DEVICES", ",".join(NONEXISTENT_GPUS))
    isolated_environment.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    open_runner = Resources.open_runner
    root = Location.of(tmp_path_factory.mktemp("ray"))
    with open_runner(Resources(workers=2, restarts=1), root) as runner:
        assert not (root / "ray").exists()
        isolated_environment.setattr(
            Resources,
            "open_runner",
            lambda self, root: nullcontext(runner) if self.uses_ray else open_runner(self, root),
        )
        yield runner


@pytest.fixture(scope="module")
def inspector(runner, tmp_path_factory):
    return NodeInspector(Location.of(tmp_path_factory.mktemp("inspected")), {})


@pytest.fixture
def busy_cluster(runner, inspector):
    """Reserve all CPUs but one, as another job would. Yield the placement group."""
    runner.close()
    [node] = inspector.list_nodes()
    with request_resources(WorkerAllocation(1, node.cpu_count - 1, False)) as placement_group:
        wait_until(lambda: placement_group.wait(1) and ray.available_resources().get("CPU") == 1)
        yield placement_group


def wait_until(condition):
    while not condition():  # pytest-timeout bounds this
        time.sleep(0.01)


def read_model(result):
    files = result.manifest.list_shards("detector")
    return {(f.name, name): value for f in files for name, value in read_tensors(f).items()}


def read_confidences(result):
    return result.manifest.read("scores")["confidence"].to_numpy()


def test_two_workers_train_the_same_model_as_one_process(
    runner, triples, settings, tmp_path, progress_notes
):
    """After eight steps. Over hundreds of steps, rounding differences grow."""
    config = settings | {"train": {"epochs": 1, "micro_batch": 256, "micro_batches": 3}}
    attributes = [(head, f"t{len(head)}") for head, _, _ in triples]
    options = {"attributes": attributes, "config": config}
    distributed = aeke.audit(triples, tmp_path / "distributed", workers=2, **options)
    assert re.search(r"Training: \d+%", "\n".join(progress_notes))  # forwarded by a worker
    local = aeke.audit(triples, tmp_path / "local", **options)
    assert distributed.manifest.train_metadata.steps == 8
    assert len(distributed.manifest.get_files("scores")) > 1
    actual, expected = read_model(distributed), read_model(local)
    assert actual.keys() == expected.keys()
    for file in {file for file, _ in actual}:
        keys = [key for key in actual if key[0] == file]
        differences = torch.cat([(actual[key] - expected[key]).abs().flatten() for key in keys])
        # Adam normalizes a gradient that is only rounding error to a full step of either sign.
        assert differences.double().quantile(0.99) < 5e-4, file
        assert differences.max() < 0.01, file
    np.testing.assert_allclose(read_confidences(distributed), read_confidences(local), atol=5e-4)


def test_two_workers_train_as_good_a_detector_as_one_process_and_the_driver_trains_none(
    runner, tmp_path, monkeypatch
):
    errors = [(f"person{n}", "lives_in", f"city{(n + 7) % 25}") for n in range(0, 300, 5)]

    def compute_auc(workers):
        config = {"repairs": False, "fusion": {"networks": 1}}
        workspace_path, triples = tmp_path / str(workers), generate_world(people=300) + errors
        result = aeke.audit(triples, workspace_path, config=config, epochs=0, workers=workers)
        return result.evaluate(errors=errors)["auc"]

    local_auc = compute_auc(1)
    monkeypatch.delattr(DetectorTrainer, "__init__")  # in this process only
    assert compute_auc(2) > local_auc - 0.01 > 0.9


def test_launches_and_maps_reuse_the_worker_processes(runner, tmp_path):
    def record_process():
        total = torch.ones(1)
        torch.distributed.all_reduce(total)
        with (tmp_path / str(os.getpid())).open("a") as file:
            file.write(f"{total.item():g}")

    runner.launch(record_process)
    states = set(runner.map(lambda _: (os.getpid(), torch.distributed.is_initialized()), range(4)))
    runner.launch(record_process)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["22", "22"]
    assert states <= {(int(file.name), False) for file in tmp_path.iterdir()}


def test_an_input_error_in_one_worker_ends_the_launch_without_a_restart(runner, tmp_path):
    def fail_on_rank_one():
        if torch.distributed.get_rank() == 1:
            (tmp_path / f"attempt-{os.getpid()}").touch()
            raise InputError("the cause")
        time.sleep(3600)

    with pytest.raises(InputError, match=r"^the cause$"):
        runner.launch(fail_on_rank_one)
    # This needs all CPUs, so it runs only if the training workers have released theirs.
    assert list(runner.map(abs, [-1, -2, -3])) == [1, 2, 3]
    assert len(list(tmp_path.glob("attempt-*"))) == 1


def test_map_preserves_order_and_configures_its_workers(runner):
    def describe_worker(item):
        time.sleep(0.3 if item == 0 else 0)
        variables = (os.environ[name] for name in ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"))
        return item, os.getpid(), (*variables, Path.home())

    items, pids, configurations = zip(*runner.map(describe_worker, range(20)), strict=True)
    assert items == tuple(range(20))
    assert os.getpid() not in pids
    thread_count = int(ray.cluster_resources()["CPU"]) // 2
    assert set(configurations) == {(str(thread_count), "", Path.home())}


def test_map_raises_the_error_of_a_call(runner):
    def reject_item(item):
        raise InputError(f"bad {item}")

    with pytest.raises(InputError, match=r"^bad 0$"):
        list(runner.map(reject_item, [0]))
    with pytest.raises(RuntimeError, match=r"(?s)^ZeroDivisionError.*test_ray\.py"):
        list(runner.map(lambda item: 1 / item, [0]))


def test_a_worker_stops_writing_when_the_driver_loses_its_lease(runner, tmp_path):
    workspace = Workspace.create(tmp_path)
    directory = workspace.root / "work"

    def write_shard(name):
        (directory / name).write_bytes(b"rows")

    with workspace.hold_lease():
        list(runner.map(write_shard, ["first"]))
        (workspace.root / "locks").locate_entry(2).write_json({"name": "other"})
        with pytest.raises(LeaseLostError, match="another command took it"):
            list(runner.map(write_shard, ["second"]))
    assert directory.list_files() == ["first"]


def test_map_restarts_killed_workers_up_to_the_limit(runner, tmp_path):
    def die_once(item):
        if item == "b" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    assert list(runner.map(die_once, "abc")) == ["a", "b", "c"]
    with pytest.raises(AekeError, match="failed after 1 restarts"):
        list(runner.map(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0]))


def test_each_gpu_worker_process_keeps_its_own_gpu(runner, tmp_path):
    def get_gpu(item):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:  # until both workers have a call
            time.sleep(0.01)
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    runner.close()
    with closing(RayRunner(lambda: WorkerAllocation(2, 1, True), 0, {})) as gpu_runner:
        bindings = set(gpu_runner.map(get_gpu, range(20)))
    assert sorted(gpu for _, gpu in bindings) == NONEXISTENT_GPUS
    wait_until(lambda: not any(psutil.pid_exists(pid) for pid, _ in bindings))  # none is reused


def test_gpus_that_torch_cannot_use_are_ignored(inspector):
    resources = ray.cluster_resources()
    assert resources["GPU"] == 2
    assert inspector.list_nodes() == [Node(int(resources["CPU"]), 0)]


def test_the_allocation_uses_only_free_cpus(busy_cluster, inspector):
    assert wait_for_allocation(inspector, None, None, 0) == WorkerAllocation(1, 1, False)


def test_waiting_for_resources_is_reported_and_times_out(busy_cluster, inspector, progress_notes):
    with pytest.raises(UnavailableError, match=r"no resources for 2 workers.*Free CPUs: 1"):
        wait_for_allocation(inspector, 2, None, 0.5)
    assert progress_notes[0].startswith("Waiting up to")
    assert list_pending_bundles() == []


def test_waiting_requests_resources_and_ends_when_they_are_free(busy_cluster, inspector):
    requested_bundles = []

    def release_cpus_on_request():
        wait_until(list_pending_bundles)  # pending placement groups are an autoscaler's input
        requested_bundles.extend(list_pending_bundles())
        ray.util.remove_placement_group(busy_cluster)

    threading.Thread(target=release_cpus_on_request, daemon=True).start()
    assert wait_for_allocation(inspector, 2, None, 60).worker_count == 2
    assert requested_bundles == [{"CPU": 1}, {"CPU": 1}]


def list_pending_bundles():
    groups = ray.util.placement_group_table().values()
    return [b for group in groups if group["state"] == "PENDING" for b in group["bundles"].values()]


def test_a_workspace_that_a_node_cannot_see_is_rejected(runner):
    """A memory:// workspace exists only in the driver, like a disk that only its node mounts."""
    with pytest.raises(InputError, match=r"cannot see memory://private\. Put the workspace on"):
        NodeInspector(Location.of("memory://private"), {}).list_nodes()


def test_a_node_that_dies_during_its_probe_is_left_out(runner, tmp_path, monkeypatch):
    """The node is listed as dead while its task still runs, as after a cut link."""
    [record] = remove_gpus(ray.nodes())
    listings = iter([[record]])
    monkeypatch.setattr(ray, "nodes", lambda: next(listings, [record | {"Alive": False}]))
    monkeypatch.setattr(ray_tasks, "NODE_CHECK_INTERVAL_SECONDS", 0)
    assert NodeInspector(Location.of(tmp_path), {}).list_nodes() == []


@pytest.mark.parametrize("shares_driver_cache", [False, True])
def test_a_node_evicts_the_cache_of_earlier_runs(
    shares_driver_cache, runner, tmp_path, monkeypatch
):
    manifest = aeke.prepare_graph(generate_world(people=20), tmp_path / "workspace").manifest
    variables = {CACHE_VARIABLE: str(tmp_path / "node")}
    monkeypatch.setenv(CACHE_VARIABLE, variables[CACHE_VARIABLE])
    cache = get_cache_directory(manifest.root)
    current, stale = cache / f"{manifest.keys['prepare']}-arrays-1", cache / "0123-arrays-1"
    current.mkdir()
    stale.mkdir()
    if not shares_driver_cache:  # the driver's scratch directory is on another machine
        monkeypatch.setattr(ray_nodes, "create_scratch_directory", lambda _: nullcontext("/absent"))
    monkeypatch.setattr(ray, "nodes", lambda nodes=ray.nodes: remove_gpus(nodes()))

    NodeInspector(manifest.root, variables).list_nodes()
    assert (current.exists(), stale.exists()) == (True, shares_driver_cache)


def remove_gpus(node_records):
    """Without GPUs, the probe does not import torch."""
    return [record | {"Resources": {"CPU": 1}} for record in node_records]
