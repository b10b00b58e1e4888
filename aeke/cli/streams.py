"""Prevent encoding errors and failed writes to stdout and stderr from aborting a command."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast


class GuardedStream:
    """A text stream that records a failed write in `error` and discards its later output.

    A closed pipe or a full disk then cannot interrupt a stage, or hide the command's exit code.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # None if the descriptor was closed at start-up
        self.error: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        with self._record_error():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._record_error():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":  # typer would write to it directly, bypassing the guard
            raise AttributeError(name)
        return getattr(self._stream, name)

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            # The interpreter flushes the stream again at exit, and would report the same error.
            with open(os.devnull, "wb") as null_device:  # noqa: PTH123
                os.dup2(null_device.fileno(), self._stream.fileno())


@contextmanager
def guard_streams() -> Iterator[GuardedStream]:
    """Guard both standard streams in the block, and yield stdout."""
    stdout, stderr = GuardedStream(sys.stdout), GuardedStream(sys.stderr)
    with redirect_stdout(cast(TextIO, stdout)), redirect_stderr(cast(TextIO, stderr)):
        yield stdout
