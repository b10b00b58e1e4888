"""Redact the credentials of URLs in everything that is written to stdout and stderr."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from aeke.cli.text import escape_text
from aeke.store.redaction import redact_secrets

# The ways in which a command may encode an argument that it prints.
ENCODINGS: tuple[Callable[[str], str], ...] = (
    lambda text: escape_text(shlex.quote(text)),
    shlex.quote,
    lambda text: json.dumps(text)[1:-1],
    escape_text,
    str,
)


class _RedactingStream:
    def __init__(self, stream: TextIO, redact: Callable[[str], str]) -> None:
        self._stream, self._redact = stream, redact

    def write(self, text: str) -> int:
        # click writes bytes to detect a binary stream, and expects the stream's own TypeError.
        self._stream.write(self._redact(text) if isinstance(text, str) else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def redact_stderr() -> Iterator[None]:
    """Redact every URL in the errors, notes, warnings and tracebacks that the block writes."""
    with redirect_stderr(cast(TextIO, _RedactingStream(sys.stderr, redact_secrets))):
        yield


@contextmanager
def redact_arguments_on_stdout(arguments: Iterable[Any]) -> Iterator[None]:
    """Redact each of `arguments`, a string or a list of them, wherever the block prints it.

    Other URLs are left alone: stdout carries the graph's own IRIs, which must stay exact.
    """
    values = (v for a in arguments for v in (a if isinstance(a, list | tuple) else [a]))
    urls = {url for v in values if isinstance(v, str) for url in (v, v.rstrip("/"))}
    replacements = {
        encode(url): encode(redacted)
        for url in urls
        if (redacted := redact_secrets(url)) != url
        for encode in ENCODINGS
    }

    def replace_arguments(text: str) -> str:
        for original in sorted(replacements, key=len, reverse=True):
            text = text.replace(original, replacements[original])
        return text

    with redirect_stdout(cast(TextIO, _RedactingStream(sys.stdout, replace_arguments))):
        yield
