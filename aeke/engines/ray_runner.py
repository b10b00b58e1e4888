"""The `Runner` that runs calls on a group of Ray workers, and replaces the group when it fails."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice

import pyarrow as pa
import ray

from aeke import progress
from aeke.engines.ray_allocation import (
    WorkerAllocation,
    plan_allocation,
    should_use_gpus,
    wait_for_allocation,
)
from aeke.engines.ray_cluster import connect_to_cluster, start_local_cluster
from aeke.engines.ray_nodes import NodeInspector
from aeke.engines.ray_worker import WorkerContext, create_rendezvous_url, run_in_process_group
from aeke.engines.ray_worker_group import Call, WorkerGroup, WorkerGroupError
from aeke.errors import AekeError, InputError
from aeke.store.location import Location

QUEUED_CALLS_PER_WORKER = 4  # a slow shard does not idle the others, and few results are buffered
RELEASE_TIMEOUT_SECONDS = 5
# Ray Train's default of 2 s delays each shutdown and the detection of each failure.
HEALTH_CHECK_VARIABLE, HEALTH_CHECK_INTERVAL_SECONDS = "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5"


class RayRunner:
    """`allocate` plans each new group, and `variables` are set in the group's processes."""

    def __init__(
        self, allocate: Callable[[], WorkerAllocation], max_restarts: int, variables: dict[str, str]
    ) -> None:
        self._allocate, self._max_restarts, self._variables = allocate, max_restarts, variables
        self._group: WorkerGroup | None = None
        self._allocation: WorkerAllocation | None = None
        self._free_cpus_before_start = 0.0

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        unqueued = (Call(partial(_apply_function, function, item)) for item in items)
        queued: deque[Call] = deque()

        def wait_for_first_call(group: WorkerGroup) -> None:
            queue_size = QUEUED_CALLS_PER_WORKER * group.allocation.worker_count
            queued.extend(islice(unqueued, max(queue_size - len(queued), 0)))
            group.submit_calls(queued)
            group.wait_until(lambda: queued[0].is_done)

        try:
            for _ in items:
                self._run_with_restarts(wait_for_first_call, for_training=False)
                if (call := queued.popleft()).error:
                    raise call.error
                yield call.result
        finally:
            if self._group and any(id(call) in self._group.pending_calls for call in queued):
                self.close()

    def start_training_workers(self) -> None:
        self._get_or_start_group(for_training=True)

    def launch(self, worker: Callable[[], None]) -> None:
        try:
            self._run_with_restarts(partial(_launch_on_group, worker), for_training=True)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the current group, if there is one. A later call starts another."""
        if group := self._group:
            self._group = None
            group.close()
            # Nodes report released resources asynchronously, and the next plan must include them.
            deadline = time.monotonic() + RELEASE_TIMEOUT_SECONDS
            while _count_free_cpus() < self._free_cpus_before_start and time.monotonic() < deadline:
                time.sleep(0.05)

    def _run_with_restarts(self, action: Callable[[WorkerGroup], None], for_training: bool) -> None:
        for restart_count in range(self._max_restarts + 1):
            try:
                action(self._get_or_start_group(for_training))
                return
            except WorkerGroupError as error:
                self.close()
                if restart_count == self._max_restarts:
                    raise AekeError(
                        f"Ray workers failed after {restart_count} restarts. Rerun to resume from "
                        f"the last checkpoint or completed stage.\n{error}"
                    ) from None
                summary = str(error).strip().partition("\n")[0][:200]
                progress.log_message(f"Restarting the Ray workers. {summary}")

    def _get_or_start_group(self, for_training: bool) -> WorkerGroup:
        if self._group and (self._group.for_training or not for_training):
            return self._group
        self.close()
        allocation = self._allocate()
        if allocation != self._allocation:
            progress.log_message(
                f"Ray workers: {allocation.worker_count}. Threads of each: "
                f"{allocation.cpus_per_worker}{' and a GPU' * allocation.uses_gpus}."
            )
        self._allocation, self._free_cpus_before_start = allocation, _count_free_cpus()
        self._group = WorkerGroup(allocation, for_training, self._build_variables(allocation))
        return self._group

    def _build_variables(self, allocation: WorkerAllocation) -> dict[str, str]:
        thread_count = str(allocation.cpus_per_worker)
        interval = os.environ.get(HEALTH_CHECK_VARIABLE, HEALTH_CHECK_INTERVAL_SECONDS)
        variables = self._variables | {HEALTH_CHECK_VARIABLE: interval}
        variables |= {"OMP_NUM_THREADS": thread_count, "NUMBA_NUM_THREADS": thread_count}
        if not allocation.uses_gpus:  # Ray leaves all GPUs visible to a process that reserves none
            variables["CUDA_VISIBLE_DEVICES"] = ""
        return variables


def _count_free_cpus() -> float:
    return ray.available_resources().get("CPU", 0.0)


def _apply_function[Item, Result](
    function: Callable[[Item], Result], item: Item, context: WorkerContext
) -> Result:
    return function(item)


def _launch_on_group(worker: Callable[[], None], group: WorkerGroup) -> None:
    [rendezvous_url] = _run_on_ranks(group, create_rendezvous_url, 1)
    function = partial(run_in_process_group, worker, rendezvous_url)
    _run_on_ranks(group, function, group.allocation.worker_count)


def _run_on_ranks[Result](
    group: WorkerGroup, function: Callable[[WorkerContext], Result], rank_count: int
) -> list[Result]:
    """Run `function` on the first `rank_count` workers. Raise at the first error in any of them."""
    calls = [Call(function, rank) for rank in range(rank_count)]
    group.submit_calls(calls)
    group.wait_until(lambda: all(c.is_done for c in calls) or any(c.error for c in calls))
    for call in calls:
        if isinstance(call.error, AekeError):  # it would recur after a restart
            raise call.error
        if call.error:
            cause = str(call.error) or type(call.error).__name__
            raise WorkerGroupError(f"Worker {call.rank} failed: {cause}")
    return [call.result for call in calls]


def _allocate_locally(
    inspector: NodeInspector, worker_count: int | None, use_gpus: bool | None
) -> WorkerAllocation:
    """Plan on a private cluster, where waiting cannot add resources."""
    nodes = inspector.list_nodes()
    use_gpus = should_use_gpus(nodes) if use_gpus is None else use_gpus
    if allocation := plan_allocation(nodes, worker_count, use_gpus):
        return allocation
    raise InputError(
        f"This machine has {sum(node.gpu_count for node in nodes)} usable GPUs, and "
        f"{worker_count or 1} workers need one each. Lower --workers, or set use_gpus = false "
        "under [run]."
    )


@contextmanager
def open_ray_runner(
    root: Location,
    address: str | None,
    *,
    worker_count: int | None,
    use_gpus: bool | None,
    max_restarts: int,
    resource_timeout_seconds: float,
) -> Iterator[RayRunner]:
    """Use the caller's Ray connection, or else the cluster at `address`, or else a private one."""
    with ExitStack() as stack:
        variables: dict[str, str] = {}
        if is_private := not ray.is_initialized() and address is None:
            progress.log_message("Starting Ray on this machine")
            cpu_count = max(pa.cpu_count(), worker_count or 1)
            variables = stack.enter_context(start_local_cluster(root, cpu_count))
        elif address and not ray.is_initialized():
            stack.enter_context(connect_to_cluster(address))
        inspector = NodeInspector(root, variables)
        inspector.list_nodes()  # raises now if a node cannot read the workspace

        def allocate_workers() -> WorkerAllocation:
            if is_private:
                return _allocate_locally(inspector, worker_count, use_gpus)
            return wait_for_allocation(inspector, worker_count, use_gpus, resource_timeout_seconds)

        yield stack.enter_context(closing(RayRunner(allocate_workers, max_restarts, variables)))
