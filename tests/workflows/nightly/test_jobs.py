"""Ray's job client against a mock of its HTTP API on loopback. tests/cluster uses a real one."""

import asyncio
import threading
from collections import Counter

import pytest
import ray
from aiohttp import web
from ray.dashboard.modules import dashboard_sdk

from aeke.errors import InputError, UnavailableError
from aeke.workflows.nightly import jobs
from tests.engines.conftest import progress_notes  # noqa: F401

pytestmark = pytest.mark.timeout(60)

LOG = "first\nsecond\nthird\naeke: the cause"


class MockJobServer:
    """`replies` are those to successive polls: a job status, an HTTP status, or "HANG"."""

    def __init__(self):
        self.replies, self.request_counts = [], Counter()

    async def handle_request(self, request):
        endpoint = request.path.rstrip("/").rpartition("/")[2]
        self.request_counts[endpoint] += 1
        if endpoint == "tail":
            return await self.stream_log(request)
        bodies = {
            "version": {"ray_version": ray.__version__},
            "jobs": {"job_id": "id", "submission_id": "id"},
            "stop": {"stopped": True},
            "logs": {"logs": LOG},
        }
        return web.json_response(bodies[endpoint]) if endpoint in bodies else await self.poll_job()

    async def poll_job(self):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if reply == "HANG":
            await asyncio.sleep(3600)
        if isinstance(reply, int):
            return web.Response(status=reply)
        job = {"type": "SUBMISSION", "entrypoint": "", "status": reply, "driver_exit_code": 2}
        return web.json_response(job)

    async def stream_log(self, request):
        """Close the first connection in the middle of a line. The job fails after the second."""
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str(LOG[:9])
        if self.request_counts["tail"] > 1:
            await socket.send_str(LOG[9:16])
        await socket.close()
        if self.request_counts["tail"] == 2 and self.replies == ["RUNNING"]:
            self.replies = ["FAILED"]
        return socket


@pytest.fixture
def server(monkeypatch):
    mock, loop = MockJobServer(), asyncio.new_event_loop()

    async def start_server():
        runner = web.ServerRunner(
            web.Server(mock.handle_request, handler_cancellation=True), shutdown_timeout=0.1
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    runner = loop.run_until_complete(start_server())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", f"http://127.0.0.1:{runner.addresses[0][1]}")
    # The mock needs no token, and Ray would cache one for the rest of the process.
    monkeypatch.setattr(dashboard_sdk, "get_auth_headers_if_auth_enabled", lambda headers: {})
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(jobs, "POLL_INTERVAL_SECONDS", 0.02)
    yield mock
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(runner.cleanup())
    loop.close()


def test_failed_and_hanging_polls_do_not_stop_the_job(server, monkeypatch):
    client = jobs.RayJobClient()
    monkeypatch.setattr(jobs, "REQUEST_TIMEOUT_SECONDS", 1)
    server.replies = [503, "HANG", "RUNNING", 500, "SUCCEEDED"]
    client.run_command(["info"], {})
    assert server.replies == ["SUCCEEDED"]
    assert server.request_counts["stop"] == 0


def test_a_lasting_outage_stops_the_job_and_is_a_temporary_failure(server, monkeypatch):
    monkeypatch.setattr(jobs, "OUTAGE_TIMEOUT_SECONDS", 0.1)
    server.replies = [503]
    with pytest.raises(UnavailableError, match="503"):
        jobs.RayJobClient().run_command(["info"], {})
    assert server.request_counts["stop"] == 1


def test_the_log_is_streamed_once_across_reconnections(server, progress_notes):  # noqa: F811
    server.replies = ["RUNNING"]
    with pytest.raises(InputError, match=r": the cause$"):
        jobs.RayJobClient().run_command(["info"], {})
    assert progress_notes[1:] == LOG.split("\n")
    assert server.request_counts["logs"] == 1
