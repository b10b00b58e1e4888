"""The monitoring outputs of `aeke nightly`: a JSON Lines log, a status file and metrics."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from aeke import progress
from aeke.store.location import Location
from aeke.store.metadata import ScoreSummary
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import CANDIDATE, Workspace

# The name of each gauge, without the prefix "aeke_", and its HELP text.
GAUGES = {
    "exit_code": "Exit code of the last run: 0 success, 1 gate failed, 2 bad input, 3 error, "
    "75 temporary failure.",
    "last_run_timestamp_seconds": "End time of the last run.",
    "last_success_timestamp_seconds": "End time of the last run with exit code 0, or 0 if none.",
    "candidate_held": "1 while a candidate that failed a gate is unpublished.",
    "version": "Number of the current version.",
    "triples": "Triples in the current version.",
    "flagged_triples": "Flagged triples in the current version.",
    "anomaly_rate": "Estimated fraction of errors among the current version's triples.",
    "added_triples": "Triples added by the refresh that created the current version.",
    "removed_triples": "Triples removed by the refresh that created the current version.",
    "rescored_triples": "Triples rescored by the refresh that created the current version.",
    "held_triples": "Additions that --hold-back left out of the last run.",
    "full_run_due": "1 if drift requires a full run.",
    "step_seconds": "Duration of each step of the last run.",
}
LAST_SUCCESS = "last_success_timestamp_seconds"


def log_event(event: str, **fields: Any) -> None:
    """Print one JSON object on stdout."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    print(json.dumps({"time": now, "event": event, **fields}), flush=True)


class JsonLinesReporter(progress.Reporter):
    def log_message(self, message: str) -> None:
        log_event("note", message=redact_secrets(message))


class Monitor:
    """Records one run in the log, in the JSON `status_file` and in Prometheus's `metrics_file`."""

    def __init__(self, workspace: Workspace, status_file: Location, metrics_file: Location) -> None:
        self._workspace = workspace
        self._status_file = status_file
        self._metrics_file = metrics_file
        self._start_time = time.time()
        self._step_seconds: dict[str, float] = {}
        self._step: str | None = None
        self.held_triple_count: int | None = None
        self._last_success_time: float | None = None
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            self._last_success_time = status_file.read_json()[LAST_SUCCESS]

    @contextmanager
    def track_step(self, name: str) -> Iterator[None]:
        start_time, self._step = time.monotonic(), name
        log_event("step_started", step=name)
        state = self._build_state("running")
        self._status_file.write_json(state)
        if not self._metrics_file.exists():  # a first run that is killed must leave a sample too
            self._write_metrics(state)
        try:
            yield
        finally:
            self._step_seconds[name] = round(time.monotonic() - start_time, 2)
        log_event("step_finished", step=name, seconds=self._step_seconds[name])

    def record_result(self, status: str, exit_code: int, message: str | None = None) -> None:
        now, message = time.time(), message and redact_secrets(message)
        if exit_code == 0:
            self._last_success_time = now
        state = self._build_state(status) | {"exit_code": exit_code, "message": message}
        state |= {"last_run_timestamp_seconds": now, **self._summarize_current_version()}
        log_event("finished", **state)
        self._status_file.write_json(state)
        self._write_metrics(state)

    def _build_state(self, status: str) -> dict[str, Any]:
        return {
            "status": status,
            "workspace": str(self._workspace.root),
            "step": self._step,
            "seconds": self._step_seconds,
            "held_triples": self.held_triple_count,
            "started_timestamp_seconds": self._start_time,
            LAST_SUCCESS: self._last_success_time,
        }

    def _summarize_current_version(self) -> dict[str, Any]:
        current = self._workspace.get_current()
        summary = current.score_summary if current else ScoreSummary()
        refresh = current.score_metadata.refresh if current else None
        return {
            "candidate_held": self._workspace.get_draft(CANDIDATE) is not None,
            "version": current.version if current else None,
            "triples": current.prepare_metadata.triple_count if current else None,
            "flagged_triples": summary.flagged,
            "anomaly_rate": summary.anomaly_rate,
            **{
                f"{name}_triples": getattr(refresh, name, None)
                for name in ("added", "removed", "rescored")
            },
            "full_run_due": bool(refresh and refresh.drift),
            "drift": refresh.drift if refresh else [],
        }

    def _write_metrics(self, state: dict[str, Any]) -> None:
        """Write the gauges that have a value in `state`, in Prometheus's text format."""
        label = state["workspace"].replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        samples = {name: {"": state.get(name)} for name in GAUGES}  # by their additional labels
        # An alert on the age of the last success never fires while the gauge has no sample.
        samples[LAST_SUCCESS] = {"": state[LAST_SUCCESS] or 0}
        samples["step_seconds"] = {f',step="{s}"': value for s, value in state["seconds"].items()}
        lines = []
        for name, help_text in GAUGES.items():
            lines += [f"# HELP aeke_{name} {help_text}", f"# TYPE aeke_{name} gauge"]
            lines += [
                f'aeke_{name}{{workspace="{label}"{labels}}} {value + 0}'
                for labels, value in samples[name].items()
                if value is not None
            ]
        self._metrics_file.write_bytes("\n".join([*lines, ""]).encode())
