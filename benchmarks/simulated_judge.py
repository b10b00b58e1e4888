"""A chat server on loopback whose answers come from a function. It is no language model."""

import json
import random
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

# From a request's body and its Authorization header to a status and a body.
type Responder = Callable[[dict[str, Any], str], tuple[int, Any]]


def build_completion(content: str | None, **message: Any) -> tuple[int, Any]:
    choice = {"message": {"role": "assistant", "content": content, **message}}
    return 200, {"choices": [choice], "usage": {"total_tokens": 200}}


def get_fact(request: dict[str, Any]) -> tuple[str, ...]:
    return tuple(json.loads(request["messages"][-1]["content"])["fact"])


def create_responder(true_facts: Container[tuple[str, ...]], accuracy: float) -> Responder:
    """Return a judge that is right with probability `accuracy`, always alike for one fact."""

    def respond(request: dict[str, Any], authorization: str) -> tuple[int, Any]:
        fact = get_fact(request)
        is_right = random.Random(repr(fact)).random() < accuracy
        answer = "yes" if (fact in true_facts) == is_right else "no"
        return build_completion(json.dumps({"answer": answer}))

    return respond


@contextmanager
def serve_judge(respond: Responder) -> Iterator[str]:
    """Yield the endpoint's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = respond(request, self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            with suppress(ConnectionError):  # the client timed out
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
