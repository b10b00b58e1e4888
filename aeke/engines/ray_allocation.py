"""Divide the free resources of a Ray cluster among workers, and wait if there are too few."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import ray
from ray.util.placement_group import PlacementGroup

from aeke import progress
from aeke.errors import UnavailableError

if TYPE_CHECKING:  # every control process imports this module, and needs neither Arrow nor fsspec
    from aeke.engines.ray_nodes import Node, NodeInspector

# An assumption, used only to choose between allocations on a cluster of unequal nodes.
CPUS_PER_GPU = 32
POLL_INTERVAL_SECONDS = 1.0
REQUEST_INTERVAL_SECONDS = 60.0  # between the progress notes of a wait, and new resource requests


@dataclass(frozen=True)
class WorkerAllocation:
    worker_count: int
    cpus_per_worker: int
    uses_gpus: bool  # one for each worker

    @property
    def bundle(self) -> dict[str, float]:
        """The Ray resources of one worker."""
        return {"CPU": self.cpus_per_worker, **({"GPU": 1} if self.uses_gpus else {})}

    @property
    def cpu_equivalents(self) -> int:
        return self.worker_count * (self.cpus_per_worker + CPUS_PER_GPU * self.uses_gpus)


def plan_allocation(
    nodes: Sequence["Node"], worker_count: int | None, use_gpus: bool
) -> WorkerAllocation | None:
    """Return the allocation of equal workers with the most capacity, or None if none fits `nodes`.

    If `worker_count` is None, there is at most one worker for each GPU, or without `use_gpus` for
    each node. A small node is left out if it would reduce the threads of all the other workers.
    """
    candidates = []
    for cpus in range(1, max((node.cpu_count for node in nodes), default=0) + 1):
        slot_count = sum(
            min(node.cpu_count // cpus, node.gpu_count if use_gpus else worker_count or 1)
            for node in nodes
        )
        if slot_count >= (worker_count or 1):
            candidates.append(WorkerAllocation(worker_count or slot_count, cpus, use_gpus))
    return max(candidates, key=lambda candidate: candidate.cpu_equivalents, default=None)


def should_use_gpus(nodes: Sequence["Node"]) -> bool:
    """Return whether GPU workers on `nodes` would have more capacity than CPU workers."""
    gpu_plan, cpu_plan = plan_allocation(nodes, None, True), plan_allocation(nodes, None, False)
    return bool(gpu_plan and cpu_plan and gpu_plan.cpu_equivalents >= cpu_plan.cpu_equivalents)


def wait_for_allocation(
    inspector: "NodeInspector",
    worker_count: int | None,
    use_gpus: bool | None,
    timeout_seconds: float,
) -> WorkerAllocation:
    """Plan on the cluster's free resources. Raise UnavailableError after `timeout_seconds`."""
    deadline, next_note_time = time.monotonic() + timeout_seconds, 0.0
    while True:
        # By total resources, so that a GPU cluster that is busy does not fall back to CPUs.
        needs_gpus = should_use_gpus(inspector.list_nodes()) if use_gpus is None else use_gpus
        free_nodes = inspector.list_nodes(free_only=True)
        if allocation := plan_allocation(free_nodes, worker_count, needs_gpus):
            return allocation

        minimum = WorkerAllocation(worker_count or 1, 1, needs_gpus)
        shortage = (
            f"{minimum.worker_count} workers, each with one CPU{' and one GPU' * needs_gpus}. "
            f"Free CPUs: {sum(node.cpu_count for node in free_nodes)}. "
            f"Free GPUs: {sum(node.gpu_count for node in free_nodes)}"
        )
        if (now := time.monotonic()) >= deadline:
            raise UnavailableError(
                f"After {timeout_seconds:g} s, Ray has no resources for {shortage}. Lower "
                "--workers, add nodes, or raise resource_timeout_seconds under [run]."
            )
        if now >= next_note_time:
            progress.log_message(f"Waiting up to {deadline - now:.0f} s for Ray to run {shortage}.")
            next_note_time = now + REQUEST_INTERVAL_SECONDS
        with request_resources(minimum) as placement_group:
            wait_until_placed(placement_group, min(deadline - now, REQUEST_INTERVAL_SECONDS))
        time.sleep(POLL_INTERVAL_SECONDS)  # nodes report released resources asynchronously


@contextmanager
def request_resources(allocation: WorkerAllocation) -> Iterator[PlacementGroup]:
    """Yield a placement group for `allocation`. While it is pending, an autoscaler adds nodes.

    Ray's own `request_resources` would overwrite other jobs' requests, and outlive a killed driver.
    """
    placement_group = ray.util.placement_group([allocation.bundle] * allocation.worker_count)
    try:
        yield placement_group
    finally:
        ray.util.remove_placement_group(placement_group)


def wait_until_placed(placement_group: PlacementGroup, timeout_seconds: float) -> bool:
    """Return whether it was placed in time. The waits are short, so that signals are handled."""
    deadline = time.monotonic() + timeout_seconds
    while not placement_group.wait(POLL_INTERVAL_SECONDS):
        if time.monotonic() >= deadline:
            return False
    return True
