"""An HTTP proxy on loopback that injects faults between s3fs and moto."""

import os
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import s3fs


class FaultProxy(ThreadingHTTPServer):
    def __init__(self, upstream_address):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.upstream_address = upstream_address
        self.is_down = False
        self.strips_conditions = False
        # One (status, code, is_applied) for each of the next conditional PUTs.
        self.scripted_errors = []


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        proxy, headers = self.server, dict(self.headers)
        body = self.rfile.read(int(headers.get("Content-Length", 0)))
        if proxy.is_down:
            self.close_connection = True
            return
        headers.pop("Expect", None)
        if proxy.strips_conditions:
            headers.pop("If-None-Match", None)
        if "If-None-Match" in headers and proxy.scripted_errors:
            status, code, is_applied = proxy.scripted_errors.pop(0)
            if is_applied:
                self.forward_request(headers, body)
            error = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            self.send_reply(status, [("Content-Length", len(error))], error)
        else:
            self.send_reply(*self.forward_request(headers, body))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def forward_request(self, headers, body):
        connection = HTTPConnection(self.server.upstream_address)
        connection.request(self.command, self.path, body, headers)
        with connection.getresponse() as response:
            return response.status, response.getheaders(), response.read()

    def send_reply(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def proxy(s3, monkeypatch):
    """Route the product's S3 requests through a FaultProxy. The `s3` fixture stays direct."""
    with FaultProxy(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
        s3fs.S3FileSystem.clear_instance_cache()
        yield server
        s3fs.S3FileSystem.clear_instance_cache()
        server.shutdown()
