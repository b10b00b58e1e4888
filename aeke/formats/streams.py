"""Open and wrap byte streams, and translate their errors."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from aeke.errors import InputError
from aeke.store.location import Location
from aeke.store.redaction import redact_secrets


class SequentialReader(io.RawIOBase):
    """Reads `stream` without seeking. It raises `limit_error` once past `max_bytes`."""

    def __init__(
        self, stream: IO[bytes], max_bytes: int = 0, limit_error: InputError | None = None
    ) -> None:
        self._stream, self._remaining_bytes, self._limit_error = stream, max_bytes, limit_error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._remaining_bytes -= len(data)
        if self._limit_error and self._remaining_bytes < 0:
            raise self._limit_error
        buffer[: len(data)] = data
        return len(data)


ENCODING_REMEDY = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Turn a failure to fetch, decompress or decode the input `name` into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{name}: no such file.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: the text is not {error.encoding}. {ENCODING_REMEDY}") from None
    except Exception as error:
        remote = type(error).__module__.startswith(("aiohttp", "botocore"))
        if not remote and not isinstance(
            error, OSError | EOFError | UnicodeError | pa.ArrowInvalid
        ):
            raise
        raise InputError(f"{name}: cannot be read: {redact_secrets(str(error))}") from None


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def open_bytes(location: Location) -> Any:
    """Open `location` as a stream. Over HTTP it cannot seek, since servers may lack ranges."""
    if is_web(location.url):
        return location.fs.open(location.path, "rb", block_size=0)
    return location.open()


@contextmanager
def make_seekable(stream: IO[bytes], location: Location) -> Iterator[IO[bytes]]:
    """Yield `stream`, which reads `location`, or a temporary copy of it if it cannot seek."""
    if stream.seekable() and not is_web(location.url):
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy
