"""Connect to a Ray cluster, or start a private one that uses only the loopback interface."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.services import canonicalize_bootstrap_address
from ray.exceptions import AuthenticationError

from aeke.engines.preflight import check_ray
from aeke.engines.process import override_environment, preserve_signal_handlers
from aeke.errors import InputError, UnavailableError
from aeke.store.location import Location

# Without these, Ray's processes listen on every interface and report to a usage server.
ISOLATION_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_AUTH_MODE": "token",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
# Workers run at the command's priority, no metrics are collected, and no spare process is started.
LOW_OVERHEAD_VARIABLES = {
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    "METRICS_RECORD_INTERVAL_S": "3600",
    "REPORTER_UPDATE_INTERVAL_MS": "3600000",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_io_context_event_loop_lag_collection_interval_ms": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
AUTH_TOKEN = secrets.token_hex(32)  # one for each process: Ray caches the first token that it reads
OBJECT_STORE_BYTES = 1 << 28  # bulk data goes through the workspace


@contextmanager
def start_local_cluster(root: Location, cpu_count: int) -> Iterator[dict[str, str]]:
    """Yield the variables that restore the user's home directory and credentials in workers."""
    worker_variables = {"HOME": str(Path.home())}
    if not root.is_local:
        name = "AWS_EC2_METADATA_DISABLED"
        worker_variables[name] = os.environ.get(name, "false")
    with ExitStack() as stack:
        # Not under TMPDIR, whose path may be too long for Ray's Unix sockets.
        home = stack.enter_context(
            tempfile.TemporaryDirectory("", "aeke-", "/tmp", ignore_cleanup_errors=True)
        )
        # Without this file in its home directory, Ray queries the clouds' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        variables = ISOLATION_VARIABLES | LOW_OVERHEAD_VARIABLES
        variables |= {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        variables["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN", AUTH_TOKEN)
        stack.callback(ray.shutdown)
        with override_environment(variables), _bind_to_loopback():
            _initialize_ray(
                "local",
                num_cpus=cpu_count,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                _temp_dir=home,
            )
        node: Any = ray._private.worker._global_node
        node.kill_log_monitor()  # it polls log files that are never displayed
        yield worker_variables


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Join the cluster at `address`. Disconnecting ends this driver's tasks and actors."""
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            # Ray connects to the canonical form, which differs for `auto` and for loopback.
            check_ray(address := canonicalize_bootstrap_address(address) or address)
            _initialize_ray(address)
        except AuthenticationError:
            raise InputError(
                f"The Ray cluster at {address} requires its token. Set RAY_AUTH_TOKEN or "
                "RAY_AUTH_TOKEN_PATH to it, or RAY_AUTH_MODE=disabled if the cluster has none."
            ) from None
        except ConnectionError as error:
            raise UnavailableError(
                f"Cannot join a Ray cluster at {address}. Run this on one of its nodes, or through "
                f"`ray job submit`. Cause: {str(error.__cause__ or error).splitlines()[0]}"
            ) from None
        yield


def _initialize_ray(address: str, **options: Any) -> None:
    # `WorkerGroup` forwards the workers' progress and errors, so their logs are not needed.
    with preserve_signal_handlers():
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


@contextmanager
def _bind_to_loopback() -> Iterator[None]:
    """Ray read RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER at import, so its constant is patched too."""
    previous_value, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = previous_value
