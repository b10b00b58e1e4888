"""`aeke nightly`: prepare on Spark, score on Ray and publish, all under one lease."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from aeke import progress
from aeke.engines.process import override_environment
from aeke.errors import AekeError, HeldBackError, InputError, require
from aeke.formats.input_expansion import expand_source
from aeke.formats.inputs import SIDE_FILE_ROLES, Source, to_source_list
from aeke.store.lease import LEASE_VARIABLE
from aeke.store.location import Location
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import Workspace
from aeke.workflows.config import ConfigSource, make_config
from aeke.workflows.destinations import check_output_path
from aeke.workflows.nightly import history
from aeke.workflows.nightly.monitoring import Monitor, log_event
from aeke.workflows.nightly.refresh import Outcome, run_refresh
from aeke.workflows.run import WorkspacePath

if TYPE_CHECKING:
    from aeke.workflows.nightly.jobs import RayJobClient

INTERRUPTED_EXIT_CODE = 130
RAY_ADDRESS_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")  # as `ray job submit` reads them
INPUT_ARGUMENTS = ("triples", "add", "remove", "patch", *SIDE_FILE_ROLES, "config")


def run_nightly(
    workspace: WorkspacePath,
    status: str | None = None,
    metrics: str | None = None,
    keep: int | None = None,
    **refresh_options: Any,
) -> None:
    """Refresh `workspace`, prune it to `keep` versions, and write the files `status` and `metrics`.

    A run that does not acquire the lease writes neither file, since another run may own them.
    """
    has_lease = False
    try:
        require(keep is None or keep >= 1, f"--keep must be at least 1, got {keep}.")
        store = Workspace.open(workspace)
        paths = {"status.json": status, "metrics.prom": metrics}
        files = [Location.of(path) if path else store.root / name for name, path in paths.items()]
        store.get_latest_work()  # raises if the workspace has no graph
        sources = [
            source
            for name in INPUT_ARGUMENTS
            for source in to_source_list(refresh_options.get(name))
        ]
        for file in files:
            check_output_path(store.root, file, _filter_readable(sources), table=False)
        with store.hold_lease() as lease, override_environment({LEASE_VARIABLE: lease}):
            has_lease = True
            _run_monitored(store, Monitor(store, *files), lease, keep, refresh_options)
    except AekeError as error:
        if not has_lease:
            message = redact_secrets(str(error))
            log_event("finished", status="refused", exit_code=error.exit_code, message=message)
        raise


def _filter_readable(sources: list[Source]) -> list[Source]:
    """Omit sources that cannot be resolved. The prepare step reports them in the status file."""
    readable: list[Source] = []
    for source in sources:
        with suppress(AekeError):
            readable += [
                file.location for file in expand_source(source, "triples", False) if file.location
            ]
    return readable


def _run_monitored(
    store: Workspace, monitor: Monitor, lease: str, keep: int | None, options: dict[str, Any]
) -> None:
    try:
        outcome = _run_steps(store, monitor, lease, **options)
        outcome.raise_if_held()
        if keep:
            with monitor.track_step("prune"):
                history.prune_versions(store.root.url, keep)
    except HeldBackError as error:
        monitor.record_result("held", error.exit_code, str(error))
        raise
    except Exception as error:
        exit_code = getattr(error, "exit_code", AekeError.exit_code)
        monitor.record_result("failed", exit_code, str(error))
        raise
    except KeyboardInterrupt:
        monitor.record_result("stopped", INTERRUPTED_EXIT_CODE)
        raise
    monitor.record_result(outcome.status, 0)


def _run_steps(
    store: Workspace,
    monitor: Monitor,
    lease: str,
    full: bool = False,
    config: ConfigSource = None,
    workers: int | None = None,
    **inputs: Any,
) -> Outcome:
    url = store.root.url
    workers = make_config(config, {"workers": workers}).run.workers
    with monitor.track_step("prepare"):
        job_client = _connect_job_client()  # first, so that an unreachable cluster fails early
        prepared = run_refresh(url, full=full, step="prepare", config=config, **inputs)
        draft, monitor.held_triple_count = prepared.manifest, prepared.held_triple_count
    with monitor.track_step("score"):
        current = store.get_version(store.last_version)
        if not full and draft.keys["prepare"] == current.keys["prepare"]:
            run_refresh(url, step="score")  # the graph is unchanged, so this needs no job
        elif job_client:
            options = ["--full"] * full + ["--workers", str(workers)] * bool(workers)
            arguments = ["refresh", url, "--step", "score", *options]
            job_client.run_command(arguments, {LEASE_VARIABLE: lease})
        else:
            progress.log_message(
                "RAY_API_SERVER_ADDRESS is not set, so scoring runs on this machine."
            )
            run_refresh(url, full=full, step="score", config=config, workers=workers)
    with monitor.track_step("publish"):
        return run_refresh(url, step="publish", config=config)


def _connect_job_client() -> "RayJobClient | None":
    """Return None if no Ray cluster is configured."""
    if all(os.environ.get(name, "") in ("", "local") for name in RAY_ADDRESS_VARIABLES):
        return None
    try:
        from aeke.workflows.nightly.jobs import RayJobClient
    except ImportError:
        raise InputError("A Ray job needs the `ray` extra: pip install '.[ray]'") from None
    return RayJobClient()
