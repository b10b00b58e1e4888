"""The HTTP server. It binds to loopback, and answers only requests with its token and origin."""

import re
import secrets
import threading
import traceback
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import msgspec

from aeke import progress
from aeke.errors import AekeError, InputError, require
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import Workspace
from aeke.workflows.serving.session import Session

ADDRESS = "127.0.0.1"
# Any port is accepted, because an SSH tunnel may forward another one.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")
MAX_BODY_BYTES, SOCKET_TIMEOUT_SECONDS = 32 << 20, 60
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the page's address has the token
    "X-Content-Type-Options": "nosniff",
}


class _Parameters(msgspec.Struct):
    version: int = 0
    query: str = ""
    entity: int = 0
    limit: int = 1
    since: int = 0


class ReportServer(ThreadingHTTPServer):
    """Serves in a background thread from its creation until `close`, or the end of a `with`."""

    def __init__(self, workspace: Workspace, port: int = 0) -> None:
        require(0 <= port <= 65535, f"port must be from 0 to 65535, got {port}.")
        self.session = Session(workspace)
        self.token = secrets.token_urlsafe(24)
        self.session.get_page()
        try:
            super().__init__((ADDRESS, port), _RequestHandler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {ADDRESS}:{port}: {error.strerror}. Give another port."
            ) from None
        self._thread = threading.Thread(target=self.serve_forever, daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        return f"http://{ADDRESS}:{self.server_port}/?token={self.token}"

    def wait_until_closed(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _RequestHandler(BaseHTTPRequestHandler):
    server: ReportServer
    timeout = SOCKET_TIMEOUT_SECONDS

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        parameters = dict(parse_qsl(url.query))
        if refusal := self._find_refusal(url.path, parameters):
            return self._send_response(HTTPStatus.FORBIDDEN, refusal.encode(), "text/plain")
        try:
            result = self._call_session(f"{self.command} {url.path}", parameters)
        except (AekeError, msgspec.MsgspecError) as error:
            is_invalid = isinstance(error, InputError | msgspec.MsgspecError)
            status = HTTPStatus.BAD_REQUEST if is_invalid else HTTPStatus.INTERNAL_SERVER_ERROR
            return self._send_response(status, redact_secrets(str(error)).encode(), "text/plain")
        except Exception:
            progress.log_message(redact_secrets(traceback.format_exc()))
            message = b"The request failed. The server's terminal has the cause."
            return self._send_response(HTTPStatus.INTERNAL_SERVER_ERROR, message, "text/plain")
        if result is None:
            return self._send_response(HTTPStatus.NOT_FOUND, b"No such path.", "text/plain")
        if isinstance(result, bytes):
            return self._send_response(HTTPStatus.OK, result, "text/html")
        return self._send_response(HTTPStatus.OK, msgspec.json.encode(result), "application/json")

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *arguments: Any) -> None:
        """Log nothing, since a request's path can have the token."""

    def _find_refusal(self, path: str, parameters: dict[str, str]) -> str | None:
        host = self.headers.get("Host", "")
        if not LOOPBACK_HOST.fullmatch(host):
            return f"The Host header must be {ADDRESS} or localhost."
        if self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return "Requests from another origin are refused."
        # Only the page takes the token in its address. No form or link can set a header.
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        token = parameters.get("token", "") if path == "/" else bearer
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            return "The token is missing or wrong. Open the address that `aeke serve` printed."
        return None

    def _call_session(self, route: str, query: dict[str, str]) -> bytes | dict[str, Any] | None:
        session = self.server.session
        given = msgspec.convert(query, _Parameters, strict=False)
        match route:
            case "GET /":
                return session.get_page()
            case "GET /api/entities":
                return session.search_entities(given.version, given.query)
            case "GET /api/facts":
                return session.list_facts(given.version, given.entity, given.limit)
            case "GET /api/verdicts":
                return session.list_verdicts(given.version, given.since)
            case "POST /api/verdicts":
                rows = msgspec.json.decode(self._read_body(), type=list[dict[str, str]])
                return session.store_verdicts(given.version, rows)
            case "POST /api/rescore":
                return session.rescore()
        return None

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        require(
            length.isdecimal() and len(length) < 20 and int(length) <= MAX_BODY_BYTES,
            f"Content-Length must be from 0 to {MAX_BODY_BYTES}, got {length[:20]!r}.",
        )
        return self.rfile.read(int(length))

    def _send_response(self, status: HTTPStatus, body: bytes, media_type: str) -> None:
        headers = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(len(body))}
        with suppress(ConnectionError):  # the tab was closed or reloaded
            self.send_response(status)
            for name, value in (RESPONSE_HEADERS | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
