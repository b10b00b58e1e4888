"""The code of a Ray worker process: it runs the driver's calls until it is told to stop."""

import gc
import ipaddress
import math
import os
import socket
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
from ray import cloudpickle

from aeke import progress
from aeke.engines.libraries import configure_libraries
from aeke.errors import AekeError

PROGRESS_INTERVAL_SECONDS = 2  # each report blocks all workers for a few milliseconds
# A worker may wait this long for a peer that is building its node's cache of a large graph.
COLLECTIVE_TIMEOUT = timedelta(hours=2)


@dataclass(frozen=True)
class WorkerContext:
    broker: Any  # a handle of the `Broker` actor
    rank: int
    world_size: int
    uses_gpu: bool

    def post_event(self, *event: Any) -> None:
        ray.get(self.broker.post_event.remote(*event))


def serve_calls(context: WorkerContext) -> None:
    """Run each call that the broker assigns to this worker, and post its result or its error."""
    gc.set_threshold(100_000)  # frequent collections slow the import of torch
    progress.set_reporter(progress.Silent())
    with configure_libraries():
        while call := ray.get(context.broker.take_call.remote(context.rank)):
            call_id, payload = call
            context.post_event("result", call_id, _run_call(payload, context))


def _run_call(payload: bytes, context: WorkerContext) -> bytes:
    """Return the pickled pair (result, error)."""
    try:
        return cloudpickle.dumps((cloudpickle.loads(payload)(context), None))
    except (AekeError, OSError, MemoryError) as error:
        return cloudpickle.dumps((None, error))
    except Exception as error:  # it may not be picklable, and pickling drops its traceback
        summary = f"{type(error).__name__}: {error}"
        return cloudpickle.dumps((None, RuntimeError(f"{summary}\n{traceback.format_exc()}")))


def get_session_directory() -> str:
    """Return the directory of Ray's temporary files on this node."""
    node: Any = ray._private.worker._global_node
    return node.get_session_dir_path()


def create_rendezvous_url(context: WorkerContext) -> str:
    """Return a file URL if Ray runs on loopback, and otherwise a free TCP port of this node.

    The TCP store, which Ray Train always uses, listens on every interface without authentication.
    """
    host = ipaddress.ip_address(ray.util.get_node_ip_address())
    if host.is_loopback:
        return f"file://{get_session_directory()}/rendezvous-{uuid.uuid4().hex}"
    family, name = (socket.AF_INET6, f"[{host}]") if host.version == 6 else (socket.AF_INET, host)
    with socket.create_server(("", 0), family=family) as server:
        return f"tcp://{name}:{server.getsockname()[1]}"


def run_in_process_group(
    function: Callable[[], None], rendezvous_url: str, context: WorkerContext
) -> None:
    """Call `function` with torch.distributed initialized. Later calls see no process group."""
    import torch
    import torch.distributed as dist

    _select_network_interface()
    backend = "nccl" if context.uses_gpu else "gloo"
    dist.init_process_group(
        backend, rendezvous_url, COLLECTIVE_TIMEOUT, context.world_size, context.rank
    )
    progress.set_reporter(ForwardingReporter(context) if context.rank == 0 else progress.Silent())
    # No cleanup after an error: the driver ends all workers, and must get this error before those
    # that closing the connections would cause in the peers.
    function()
    progress.set_reporter(progress.Silent())
    dist.barrier()
    dist.destroy_process_group()
    gc.collect()
    torch.cuda.empty_cache()


def _select_network_interface() -> None:
    """Use Ray's interface. gloo would resolve the host name, which often gives another address."""
    node_address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if node_address in (entry.address for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            if ipaddress.ip_address(node_address).is_loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)


class ForwardingReporter(progress.Reporter):
    """Sends a worker's progress to the driver."""

    def __init__(self, context: WorkerContext) -> None:
        self._post_event = context.post_event

    def log_message(self, message: str) -> None:
        self._post_event("note", message)

    @contextmanager
    def track_task(self, name: str, total: float, done: float) -> Iterator[progress.Advance]:
        unsent_amount, last_send_time = 0.0, -math.inf

        def advance(amount: float) -> None:
            nonlocal unsent_amount, last_send_time
            unsent_amount += amount
            if time.monotonic() - last_send_time >= PROGRESS_INTERVAL_SECONDS:
                self._post_event("advance", unsent_amount)
                unsent_amount, last_send_time = 0.0, time.monotonic()

        self._post_event("begin", name, total, done)
        yield advance
        self._post_event("advance", unsent_amount)
        self._post_event("end")
