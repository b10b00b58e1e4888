"""Run an `aeke` command as a job on a Ray cluster, and wait for it. Needs the `ray` extra."""

import asyncio
import shlex
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from aeke import progress
from aeke.errors import AekeError, InputError, UnavailableError
from aeke.store.redaction import redact_secrets

POLL_INTERVAL_SECONDS = 2.0
REQUEST_TIMEOUT_SECONDS = 30.0
OUTAGE_TIMEOUT_SECONDS = 300.0  # of consecutive failed polls
REQUEST_ERRORS = (OSError, RuntimeError)  # Ray raises RuntimeError for an HTTP error status
ERRORS_BY_EXIT_CODE = {error.exit_code: error for error in (InputError, UnavailableError)}
ERROR_PREFIX = "aeke: "


class _Client(JobSubmissionClient):
    def _do_request(self, *arguments: Any, **options: Any) -> Any:
        """Ray's client has no option for a timeout, and by default waits indefinitely."""
        options.setdefault("timeout", REQUEST_TIMEOUT_SECONDS)
        return super()._do_request(*arguments, **options)


class RayJobClient:
    """Connects to RAY_API_SERVER_ADDRESS or RAY_ADDRESS, as `ray job submit` does."""

    def __init__(self) -> None:
        with _translate_errors():
            self._client = _Client()

    def run_command(self, arguments: list[str], variables: Mapping[str, str]) -> None:
        """Run `aeke *arguments` with the environment `variables`, and forward its log.

        The job is stopped if this process is interrupted or cannot poll it any longer.
        """
        job_id = f"aeke-{uuid.uuid4().hex}"  # known even if the reply to the submission is lost
        log = _JobLog(self._client, job_id)
        with _translate_errors():
            try:
                self._client.submit_job(
                    entrypoint=shlex.join(["python", "-m", "aeke", *arguments]),
                    runtime_env={"env_vars": variables},
                    submission_id=job_id,
                )
                progress.log_message(f"Submitted the Ray job {job_id}.")
                job = asyncio.run(self._wait_for_job(job_id, log))
            except BaseException:
                with suppress(AuthenticationError, *REQUEST_ERRORS):
                    self._client.stop_job(job_id)
                raise
        log.forward_remaining_lines()
        if job.status != "SUCCEEDED":
            cause = log.last_error or redact_secrets(str(job.message)).partition("\n")[0]
            error_type = ERRORS_BY_EXIT_CODE.get(job.driver_exit_code or 0, AekeError)
            raise error_type(f"Ray job {job_id}: {cause}")

    async def _wait_for_job(self, job_id: str, log: "_JobLog") -> JobDetails:
        """Poll until the job ends. Its log streams between polls, and reconnects if it drops."""
        log_task, outage_deadline = None, None
        while True:
            try:
                job = self._client.get_job_info(job_id)
            except REQUEST_ERRORS as error:
                if outage_deadline is None:
                    outage_deadline = time.monotonic() + OUTAGE_TIMEOUT_SECONDS
                    progress.log_message(
                        f"Polling the Ray job failed. Retrying for {OUTAGE_TIMEOUT_SECONDS:g} s: "
                        f"{redact_secrets(str(error))}"
                    )
                elif time.monotonic() >= outage_deadline:
                    raise
            else:
                outage_deadline = None
                if job.status.is_terminal():
                    return job
                if log_task is None or log_task.done():
                    log_task = asyncio.create_task(log.stream_lines())
            await asyncio.sleep(POLL_INTERVAL_SECONDS)


class _JobLog:
    """Forwards each line of a job's log once. A failure to read the log does not fail the job."""

    def __init__(self, client: JobSubmissionClient, job_id: str) -> None:
        self._client, self._job_id = client, job_id
        self._forwarded_count = 0
        self.last_error: str | None = None

    async def stream_lines(self) -> None:
        line_count, incomplete_line = 0, ""  # each connection starts at the first line
        with suppress(Exception):
            async for chunk in self._client.tail_job_logs(self._job_id):
                *lines, incomplete_line = (incomplete_line + chunk).split("\n")
                self._forward_lines(lines, line_count)
                line_count += len(lines)

    def forward_remaining_lines(self) -> None:
        with suppress(*REQUEST_ERRORS):
            self._forward_lines(self._client.get_job_logs(self._job_id).split("\n"), 0)

    def _forward_lines(self, lines: list[str], first_index: int) -> None:
        for line in map(redact_secrets, lines[self._forwarded_count - first_index :]):
            self._forwarded_count += 1
            if line.startswith(ERROR_PREFIX):
                self.last_error = line.removeprefix(ERROR_PREFIX)
            if line.strip():
                progress.log_message(line)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except AuthenticationError as error:
        raise InputError(f"Ray authentication failed: {error}") from None
    except REQUEST_ERRORS as error:
        raise UnavailableError(
            f"A request to the Ray cluster failed: {redact_secrets(str(error)).rstrip('.')}. "
            "Check that the cluster is running."
        ) from None
