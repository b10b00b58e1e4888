"""List the nodes of a Ray cluster, and check each one before it is first used."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from aeke import progress
from aeke.engines.ray_tasks import list_live_node_ids, wait_for_first_task
from aeke.errors import InputError, require
from aeke.store.cache import create_scratch_directory, evict_cache_entries
from aeke.store.location import Location
from aeke.store.workspace import DRAFTS, Workspace


@dataclass(frozen=True)
class Node:
    cpu_count: int
    gpu_count: int  # 0 if torch cannot use the node's GPUs


class NodeInspector:
    """Checks that nodes can read the workspace at `root`. `variables` are set in its tasks."""

    def __init__(self, root: Location, variables: dict[str, str]) -> None:
        self._root = root
        # The probe reserves no GPU, and must still see them.
        self._variables = variables | {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
        self._has_cuda: dict[str, bool] = {}  # by the id of each node that passed the probe

    def list_nodes(self, free_only: bool = False) -> list[Node]:
        """Return each live worker node's total resources, or with `free_only` its unused ones."""
        records = [r for r in ray.nodes() if r["Alive"] and r["Resources"].get("CPU", 0) >= 1]
        if new_records := [r for r in records if r["NodeID"] not in self._has_cuda]:
            self._probe_nodes(new_records)
        resources = {record["NodeID"]: record["Resources"] for record in records}
        if free_only:
            resources = available_resources_per_node()
        return [
            Node(int(amounts.get("CPU", 0)), int(amounts.get("GPU", 0)) * self._has_cuda[node_id])
            for node_id, amounts in resources.items()
            if node_id in self._has_cuda
        ]

    def _probe_nodes(self, records: list[dict[str, Any]]) -> None:
        workspace = Workspace(self._root)
        manifests = filter(None, [workspace.get_current(), *map(workspace.get_draft, DRAFTS)])
        retained_keys = [key for manifest in manifests for key in manifest.keys.values()]
        # A new file, because a node may have a different workspace at the same path.
        marker = self._root / "ray" / uuid.uuid4().hex
        marker.write_bytes(b"aeke")
        try:
            with create_scratch_directory(self._root) as driver_scratch:
                arguments = self._root, marker, driver_scratch, retained_keys
                probes = [
                    _probe_node.options(
                        scheduling_strategy=NodeAffinitySchedulingStrategy(record["NodeID"], False),
                        runtime_env={"env_vars": self._variables},
                    ).remote(*arguments, "GPU" in record["Resources"])
                    for record in records
                ]
                for record, probe in zip(records, probes, strict=True):
                    self._record_probe(record, probe)
        finally:
            (self._root / "ray").remove()

    def _record_probe(self, record: dict[str, Any], probe: ray.ObjectRef) -> None:
        name = f"The Ray node {record['NodeManagerAddress']}"
        try:
            sees_workspace, has_cuda = ray.get(wait_for_first_task([probe], [record["NodeID"]]))
        except RayError as error:
            if record["NodeID"] not in list_live_node_ids() and not isinstance(error, RayTaskError):
                return  # it left the cluster during the probe
            raise InputError(
                f"{name} cannot open the workspace. Check that it has aeke, with the same extras "
                f"and credentials.\n{str(error).strip().splitlines()[-1]}"
            ) from None
        require(
            sees_workspace,
            f"{name} cannot see {self._root}. Put the workspace on S3, or on a disk that every "
            "node mounts at the same path.",
        )
        if "GPU" in record["Resources"] and not has_cuda:
            progress.log_message(f"{name} has GPUs that torch cannot use. Check its NVIDIA driver.")
        self._has_cuda[record["NodeID"]] = has_cuda


@ray.remote(num_cpus=0, max_calls=1)  # the process may have initialized CUDA
def _probe_node(
    root: Location, marker: Location, driver_scratch: str, retained_keys: list[str], has_gpus: bool
) -> tuple[bool, bool]:
    """Evict the node's stale cache. Return whether it sees `marker`, and whether CUDA works."""
    if not marker.exists():
        return False, False
    # The driver's own cache is in use, and is evicted when a version is published.
    if not Path(driver_scratch).exists():
        evict_cache_entries(root, retained_keys)
    return True, has_gpus and _is_cuda_available()


def _is_cuda_available() -> bool:
    import torch

    return torch.cuda.is_available()
