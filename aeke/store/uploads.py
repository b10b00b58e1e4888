"""Write a file to a remote file system. Nothing is visible there before the commit."""

import errno
import io
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from http import HTTPStatus
from typing import IO, Any, cast

import fsspec

from aeke.errors import UnavailableError, UnsupportedStoreError

# These show an object only once its upload is closed, and `discard` aborts the upload. On others,
# opening a file may truncate it, and `discard` may be missing (HDFS) or remove it (WebHDFS).
OBJECT_STORE_PROTOCOLS = frozenset({"s3", "gs", "gcs", "abfs", "az"})
MAX_CONFLICT_ATTEMPTS = 8
FIRST_BACKOFF_SECONDS = 0.05
MAX_IN_MEMORY_BYTES = 64 << 20


def is_object_store(fs: fsspec.AbstractFileSystem) -> bool:
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    return not OBJECT_STORE_PROTOCOLS.isdisjoint(protocols)


def open_upload(
    fs: fsspec.AbstractFileSystem, path: str, exclusive: bool, before_commit: Callable[[], None]
) -> AbstractContextManager[IO[bytes]]:
    """Return a stream that is committed to `path` unless its block or `before_commit` raises."""
    if exclusive:
        return _open_exclusive_upload(fs, path, before_commit)
    open_stream = _open_streamed_upload if is_object_store(fs) else _open_spooled_upload
    return open_stream(fs, path, before_commit)


@contextmanager
def _open_streamed_upload(
    fs: fsspec.AbstractFileSystem, path: str, before_commit: Callable[[], None]
) -> Iterator[IO[bytes]]:
    """Upload to an object store while the block writes, and abort the upload if it fails."""
    upload = fs.open(path, "wb")
    try:
        yield cast(IO[bytes], _Unclosable(upload))
        before_commit()
    except BaseException:
        with suppress(Exception):  # the store may be unreachable, and the first error says so
            upload.discard()
        upload.closed = True
        raise
    upload.close()


@contextmanager
def _open_spooled_upload(
    fs: fsspec.AbstractFileSystem, path: str, before_commit: Callable[[], None]
) -> Iterator[IO[bytes]]:
    """Collect what the block writes on this machine, and upload it if the block succeeds."""
    with tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as spool:
        yield cast(IO[bytes], _Unclosable(spool))
        before_commit()
        spool.seek(0)
        with fs.open(path, "wb") as upload:
            shutil.copyfileobj(spool, upload)


@contextmanager
def _open_exclusive_upload(
    fs: fsspec.AbstractFileSystem, path: str, before_commit: Callable[[], None]
) -> Iterator[IO[bytes]]:
    """Create `path` with what the block writes, or raise FileExistsError."""
    buffer = io.BytesIO()
    yield cast(IO[bytes], _Unclosable(buffer))
    # After this check, equal bytes at `path` are those of this upload or of an equal, racing one.
    if _read_if_present(fs, path) is not None:
        raise FileExistsError(path)
    create_exclusively(fs, path, buffer.getvalue(), before_commit)


def create_exclusively(
    fs: fsspec.AbstractFileSystem, path: str, data: bytes, before_commit: Callable[[], None]
) -> None:
    """Send a conditional write, and decide by the stored bytes whether a failed one was applied.

    A store can apply a request and answer 500, and the client's own retry then gets 412.
    """
    for attempt in range(MAX_CONFLICT_ATTEMPTS):
        before_commit()
        try:
            with fs.open(path, "xb") as upload:
                upload.write(data)
        except Exception as error:
            if _is_unsupported(error):
                raise UnsupportedStoreError(f"rejects exclusive writes ({error})") from error
            stored = _read_if_present(fs, path)
            if stored == data:
                return
            if stored is not None:
                raise FileExistsError(path) from error
            if not _is_conflict(error):
                raise
            time.sleep(FIRST_BACKOFF_SECONDS * 2**attempt * random.uniform(0.5, 1))
        else:
            return
    raise UnavailableError(
        f"The store answered {MAX_CONFLICT_ATTEMPTS} exclusive writes of "
        f"{path.rpartition('/')[2]} with a conflict (HTTP 409). Run the command again."
    )


def _read_if_present(fs: fsspec.AbstractFileSystem, path: str) -> bytes | None:
    try:
        return fs.cat_file(path)
    except FileNotFoundError:
        return None


def _is_unsupported(error: Exception) -> bool:
    """fsspec rejects an unknown mode, and s3fs maps HTTP 501 to ENOSYS."""
    is_unknown_mode = isinstance(error, NotImplementedError | ValueError)
    return is_unknown_mode or getattr(error, "errno", None) == errno.ENOSYS


def _is_conflict(error: Exception) -> bool:
    """Return whether a concurrent request caused `error`. s3fs chains botocore's exception."""
    response = getattr(error.__cause__, "response", None)
    metadata = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
    statuses = HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED
    return isinstance(error, FileExistsError) or metadata.get("HTTPStatusCode") in statuses


class _Unclosable(io.RawIOBase):
    """A writer may close its stream even as it fails, and that must not complete the upload."""

    def __init__(self, upload: IO[bytes]) -> None:
        self._upload = upload

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._upload.write(data)

    def tell(self) -> int:
        return self._upload.tell()
