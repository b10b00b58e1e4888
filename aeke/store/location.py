"""A file or directory on any fsspec file system, with atomic writes."""

import errno
import glob
import json
import logging
import os
import traceback
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from aeke.errors import AekeError, InputError, UnsupportedStoreError
from aeke.store import uploads
from aeke.store.redaction import redact_log_record, redact_secrets
from aeke.store.s3 import MISSING_EXTRA, S3_PREFIXES, check_s3_access
from aeke.store.write_guards import WriteGuard, find_write_guard

PARTIAL_SUFFIX = ".partial"
DIRECTORY_MARKER_SUFFIXES = ("/", "_$folder$")  # Hadoop's S3A connector, and EMR's
NO_HARD_LINKS_ERRNOS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)

# Its warning about a retry has the URL and the Authorization header.
logging.getLogger("fsspec.http").addFilter(redact_log_record)


@contextmanager
def add_file_name_to_errors(file: str) -> Iterator[None]:
    """Add `file` to an OSError that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(PARTIAL_SUFFIX)):
            raise OSError(error.errno, error.strerror, file) from error
        raise


@dataclass(frozen=True, order=True)
class Location:
    """`url` may hold credentials. `str` and `repr` are redacted, and are only for display."""

    url: str  # absolute, so that it means the same in a worker; a local one has no scheme
    write_guard: WriteGuard | None = field(default=None, compare=False)  # set only by unpickling

    @classmethod
    def of(cls, source: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(source, Location):
            return source
        url = os.fspath(source)
        name = redact_secrets(url)
        try:
            fs, path = fsspec.url_to_fs(url)
        except Exception as error:  # some clients connect, or load a JVM, when they are created
            cause = redact_secrets(str(error)).partition("\n")[0]
            if isinstance(error, ImportError) and url.startswith(S3_PREFIXES):
                cause = MISSING_EXTRA
            elif name != url and cause.startswith("Port could not"):  # it quotes the password
                cause = "the URL is invalid. Percent-encode `/`, `?` and `#` in its password."
            raise InputError(f"{name}: {cause}") from None
        if url.startswith(S3_PREFIXES):
            check_s3_access(url, fs.config_kwargs)
        return cls(path if isinstance(fs, LocalFileSystem) else url.rstrip("/"))

    def __str__(self) -> str:
        return self.url if self.is_local else redact_secrets(self.url)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process gets the lease that covers this location along with it."""
        return Location, (self.url, self.write_guard or find_write_guard(self.url))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}", self.write_guard)

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        # Other processes write here too, so a remembered listing would be stale.
        return fsspec.url_to_fs(self.url, use_listings_cache=False)[0]

    @property
    def path(self) -> str:
        if "::" in self.url and not self.is_local:  # `strip_protocol` cannot parse a chain
            return fsspec.url_to_fs(self.url)[1]
        return fsspec.core.strip_protocol(self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def with_name(self, name: str) -> "Location":
        """Return the location `name` in this one's directory."""
        return Location(self.url.removesuffix(self.name) + name, self.write_guard)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def check_lease(self) -> None:
        """Raise LeaseLostError if this location is under a lease that is no longer held."""
        guard = self.write_guard or find_write_guard(self.url)
        if guard and guard.covers_url(self.url):
            guard.check_held()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Re-raise the failure of a remote file system's client as an OSError without secrets."""
        try:
            yield
        except UnsupportedStoreError as error:
            raise UnsupportedStoreError(redact_secrets(error.fault), str(self)) from None
        except Exception as error:
            if self.is_local or isinstance(error, AekeError | MemoryError):
                raise
            # An error may quote only the path, which can keep the query.
            message = str(error).replace(self.path, str(self)) if "?" in self.path else str(error)
            message = redact_secrets(message)
            details = "".join(traceback.format_exception(error))
            has_secrets = str(self) != self.url or redact_secrets(details) != details
            if isinstance(error, OSError) and not has_secrets:
                raise
            cause = None if has_secrets else error
            if isinstance(error, OSError) and type(error).__module__ == "builtins":
                raise type(error)(message) from cause
            raise OSError(f"{self}: {type(error).__name__}: {message}") from cause

    def exists(self) -> bool:
        with self.translate_errors():
            return self.fs.exists(self.path)

    def is_file(self) -> bool:
        """An empty object that has objects below it marks a directory, and is no file."""
        with self.translate_errors():
            if not self.fs.isfile(self.path):
                return False
            return (
                not uploads.is_object_store(self.fs)
                or self.get_size() > 0
                or not self.get_file_sizes()
            )

    def get_size(self) -> int:
        with self.translate_errors():
            return self.fs.size(self.path)

    def list_children(self) -> list["Location"]:
        """Return the sorted entries of this directory, or an empty list if it does not exist."""
        try:
            with self.translate_errors():
                paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        # A directory's marker is listed beside the directory, and inside it.
        paths = {path.rstrip("/") for path in paths if not path.endswith("_$folder$")}
        return sorted(self / path.rpartition("/")[2] for path in paths if path != self.path)

    def locate_entry(self, number: int) -> "Location":
        """Return the location of the JSON file `number` in this directory."""
        return self / f"{number:06d}.json"

    def list_numbered_entries(self) -> dict[int, "Location"]:
        """Return this directory's numbered JSON files, by number."""
        stems = {child.name.removesuffix(".json"): child for child in self.list_children()}
        return {int(stem): child for stem, child in stems.items() if stem.isdecimal()}

    def get_file_sizes(self) -> dict["Location", int]:
        """Return the size of every file in this directory, at any depth."""
        return {self / path: size for path, size in self._find_files().items()}

    def list_files(self) -> list[str]:
        """Return the sorted relative paths of the files in this directory, at any depth."""
        return sorted(self._find_files())

    def _find_files(self) -> dict[str, int]:
        """Map relative paths to sizes, without an object store's directory markers."""
        with self.translate_errors():
            details = self.fs.find(self.path, detail=True)
            prefix = f"{self.path.rstrip('/')}/"
        paths = {path.removeprefix(prefix): path for path in details if path.startswith(prefix)}
        directories = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
        return {
            relative_path: details[path]["size"]
            for relative_path, path in paths.items()
            if not path.endswith(DIRECTORY_MARKER_SUFFIXES) and relative_path not in directories
        }

    def glob(self) -> list["Location"]:
        """Return the files and directories that match this location as a pattern, sorted."""
        parts = self.path.split("/")
        literal_count = next((i for i, part in enumerate(parts) if glob.has_magic(part)), None)
        if literal_count is None:
            return [self] if self.exists() else []
        # A path omits the URL's host and credentials, and on Azure starts with its container.
        base_url = self.url.rsplit("/", len(parts) - literal_count)[0]
        with self.translate_errors():
            matches = self.fs.glob(self.path)
        suffixes = {
            "/".join(match.split("/")[literal_count:])
            for match in matches
            if not match.endswith(DIRECTORY_MARKER_SUFFIXES)
        }
        # `**` also matches the base directory, with an empty suffix.
        return [Location(f"{base_url}/{suffix}".rstrip("/")) for suffix in sorted(suffixes)]

    def remove(self) -> None:
        """Remove this file or directory, if it exists."""
        if self.is_local:
            self.check_lease()
            with suppress(FileNotFoundError):
                self.fs.rm(self.path, recursive=True)
            return
        with self.translate_errors():
            # By listed name, since `rm` would read brackets and stars in a path as a pattern.
            for path in self.fs.find(self.path):
                self.check_lease()
                self.fs.rm_file(path)

    def open(self) -> IO[bytes]:
        with self.translate_errors():
            return self.fs.open(self.path, "rb")

    @contextmanager
    def open_for_writing(self, exclusive: bool = False) -> Iterator[IO[bytes]]:
        """Yield a stream whose bytes are committed atomically when the block succeeds.

        With `exclusive`, raise FileExistsError instead of replacing a file. Under a lease that was
        lost, raise LeaseLostError and write nothing.
        """
        write = self._write_and_rename if self.is_local else self._open_upload
        with add_file_name_to_errors(str(self)), write(exclusive) as stream:
            yield stream

    @contextmanager
    def _open_upload(self, exclusive: bool) -> Iterator[IO[bytes]]:
        if self.url.startswith(("http://", "https://")):
            raise InputError(f"{self}: HTTP is read-only. Write to a disk or an object store.")
        with ExitStack() as pending:  # errors of the caller's block pass through untranslated
            with self.translate_errors():
                stream = pending.enter_context(
                    uploads.open_upload(self.fs, self.path, exclusive, self.check_lease)
                )
            yield stream
            with self.translate_errors():
                pending.close()

    @contextmanager
    def _write_and_rename(self, exclusive: bool) -> Iterator[IO[bytes]]:
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
        try:
            with partial.open("wb") as stream:
                yield stream
            self.check_lease()  # before the reopening: the new holder may have removed the file
            with partial.open("rb+") as written:  # reopened: some writers close their stream
                os.fsync(written.fileno())
            (_link_exclusively if exclusive else os.replace)(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def read_bytes(self) -> bytes:
        with self.translate_errors():
            return self.fs.cat_file(self.path)

    def write_bytes(self, data: bytes, exclusive: bool = False) -> None:
        with self.open_for_writing(exclusive) as stream:
            stream.write(data)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: Any, exclusive: bool = False) -> None:
        self.write_bytes(json.dumps(value, indent=1).encode(), exclusive)

    def read_parquet(self, columns: list[str] | None = None) -> pa.Table:
        with self.open() as stream:
            try:
                return pq.ParquetFile(stream).read(columns)
            except (pa.ArrowInvalid, OSError) as error:
                raise AekeError(redact_secrets(f"{self} cannot be read: {error}")) from None

    def write_parquet(self, table: pa.Table) -> None:
        with self.open_for_writing() as stream:
            pq.write_table(table, stream, compression="zstd")


def _link_exclusively(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in NO_HARD_LINKS_ERRNOS:
            raise
        raise UnsupportedStoreError(f"has no hard links ({error.strerror})", str(target)) from None
