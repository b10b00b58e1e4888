"""A group of long-lived Ray workers, and the actor that passes calls and events to and from them.

Starting the workers takes tens of seconds, so consecutive stages share one group. The `Broker`
actor owns all of the group's processes. Killing it ends them at once, and Ray Train has no access
to the driver's signal handlers or terminal.
"""

import queue
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from aeke import progress
from aeke.engines.ray_allocation import WorkerAllocation, request_resources, wait_until_placed
from aeke.engines.ray_tasks import wait_for_first_task
from aeke.engines.ray_worker import WorkerContext, serve_calls

PLACEMENT_TIMEOUT_SECONDS = 60  # as in Ray Train
SHUTDOWN_TIMEOUT_SECONDS = 10


class WorkerGroupError(Exception):
    """The group is unusable. A new group may succeed."""


@dataclass(eq=False)
class Call:
    function: Callable[[WorkerContext], Any]
    rank: int | None = None  # None for the first idle worker
    is_done: bool = False
    result: Any = None
    error: BaseException | None = None


class WorkerGroup:
    """The driver's side of a group. `variables` are set in each of the group's processes.

    With `for_training`, Ray Train starts the workers. Otherwise they are plain Ray tasks, which
    start sooner and cannot run torch.distributed.
    """

    def __init__(
        self, allocation: WorkerAllocation, for_training: bool, variables: dict[str, str]
    ) -> None:
        self.allocation, self.for_training = allocation, for_training
        self.pending_calls: dict[int, Call] = {}  # by `id`
        self._placement_groups: dict[Any, Any] = {}
        self._progress_task = ExitStack()
        self._advance_progress: progress.Advance = lambda amount: None
        driver_node_id = ray.get_runtime_context().get_node_id()
        self._broker = Broker.options(  # type: ignore[attr-defined]
            scheduling_strategy=NodeAffinitySchedulingStrategy(driver_node_id, soft=False),
            runtime_env={"env_vars": variables},
            max_concurrency=allocation.worker_count + 4,  # each idle worker blocks one thread
        ).remote()
        self._exit_reference = self._broker.run_workers.remote(allocation, for_training)

    def submit_calls(self, calls: Iterable[Call]) -> None:
        """Queue those of `calls` that are neither done nor pending."""
        new_calls = {id(c): c for c in calls if not c.is_done and id(c) not in self.pending_calls}
        if new_calls:
            # As bytes, so that the broker does not import the modules of the functions.
            self._broker.add_calls.remote(
                [(c.rank, key, cloudpickle.dumps(c.function)) for key, c in new_calls.items()]
            )
            self.pending_calls |= new_calls

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Process events until `condition` holds. Raise WorkerGroupError if the workers exit."""
        while not condition():
            try:
                event = ray.get(self._broker.take_event.remote())
            except RayError as error:
                raise WorkerGroupError(str(error)) from None
            self._handle_event(*event)

    def _handle_event(self, kind: str, *values: Any) -> None:
        if kind == "result":
            call = self.pending_calls.pop(values[0])
            call.result, call.error = cloudpickle.loads(values[1])
            call.is_done = True
        elif kind == "exit":
            raise WorkerGroupError(values[0] or "The workers exited.")
        elif kind == "placed":
            self._placement_groups[values[0].id] = values[0]
        elif kind == "note":
            progress.log_message(*values)
        elif kind == "advance":
            self._advance_progress(*values)
        else:
            self._progress_task.close()
            if kind == "begin":
                self._advance_progress = self._progress_task.enter_context(
                    progress.track_task(*values)
                )

    def close(self) -> None:
        """End the workers and release their resources. Pending calls are aborted."""
        self._progress_task.close()
        try:
            if not self.pending_calls:  # lets Ray Train withdraw its request to the autoscaler
                self._broker.stop_workers.remote()
                ray.wait([self._exit_reference], timeout=SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            ray.kill(self._broker)
            for placement_group in self._placement_groups.values():
                ray.util.remove_placement_group(placement_group)


@ray.remote(num_cpus=0)
class Broker:
    """Holds the calls that wait for a worker, and the events that wait for the driver."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._calls: list[tuple[int | None, int, bytes]] = []  # rank, id and pickled function
        self._calls_changed = threading.Condition()
        self._is_stopping = False

    def post_event(self, *event: Any) -> None:
        self._events.put(event)

    def take_event(self) -> tuple[Any, ...]:
        return self._events.get()

    def add_calls(self, calls: list[tuple[int | None, int, bytes]]) -> None:
        with self._calls_changed:
            self._calls += calls
            self._calls_changed.notify_all()

    def take_call(self, rank: int) -> tuple[int, bytes] | None:
        """Block until there is a call for the worker `rank`. None tells it to stop."""
        with self._calls_changed:
            while not self._is_stopping:
                for index, (required_rank, _, _) in enumerate(self._calls):
                    if required_rank in (None, rank):
                        return self._calls.pop(index)[1:]
                self._calls_changed.wait()
        return None

    def stop_workers(self) -> None:
        with self._calls_changed:
            self._is_stopping = True
            self._calls_changed.notify_all()

    def run_workers(self, allocation: WorkerAllocation, for_training: bool) -> None:
        """Block until the workers exit, and post the cause."""
        handle = ray.get_runtime_context().current_actor
        try:
            if for_training:
                from aeke.engines.ray_train import run_training_workers

                failure = run_training_workers(handle, allocation)
            else:
                failure = self._run_task_workers(handle, allocation)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
        self.post_event("exit", failure)

    def _run_task_workers(self, handle: Any, allocation: WorkerAllocation) -> str | None:
        with request_resources(allocation) as placement_group:
            self.post_event("placed", placement_group)
            if not wait_until_placed(placement_group, PLACEMENT_TIMEOUT_SECONDS):
                return "The resources planned for the workers are no longer free."
            node_ids = ray.util.placement_group_table(placement_group)["bundles_to_node_id"]
            # A process stays bound to the first GPU that it uses, so none is reused.
            task = ray.remote(max_calls=1, max_retries=0)(serve_calls).options(
                num_cpus=allocation.cpus_per_worker,
                num_gpus=int(allocation.uses_gpus),
                scheduling_strategy=PlacementGroupSchedulingStrategy(placement_group),
            )
            count, uses_gpus = allocation.worker_count, allocation.uses_gpus
            workers = [
                task.remote(WorkerContext(handle, i, count, uses_gpus)) for i in range(count)
            ]
            ray.get(wait_for_first_task(workers, node_ids.values()))
        return None
