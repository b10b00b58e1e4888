"""Refuse a store that cannot hold a workspace: publishing needs atomic and exclusive writes."""

import uuid

from fsspec.core import split_protocol

from aeke.errors import UnsupportedStoreError
from aeke.store.location import PARTIAL_SUFFIX, Location
from aeke.store.redaction import redact_secrets
from aeke.store.uploads import create_exclusively

# A probe cannot observe these faults, and must not need the protocol's client library.
UNSUPPORTED_PROTOCOLS = dict.fromkeys(("http", "https"), "is read-only") | dict.fromkeys(
    ("hdfs", "arrow_hdfs", "webhdfs", "ftp", "sftp", "ssh", "smb"),
    "shows a file before it is completely written",
)


def check_protocol(url: str) -> None:
    """Refuse a workspace at `url` if its protocol is known to be unsuitable."""
    protocol = split_protocol(url)[0] or "file"
    if "::" in protocol or (protocol != "file" and "://" in url.partition("::")[2]):
        raise UnsupportedStoreError("is a chain of file systems", redact_secrets(url))
    if fault := UNSUPPORTED_PROTOCOLS.get(protocol.lower()):
        raise UnsupportedStoreError(f"({protocol}) {fault}", redact_secrets(url))


def probe_exclusive_writes(directory: Location) -> None:
    """Create a file in `directory` twice, and refuse the store unless the second write fails."""
    probe = directory / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    if not probe.path.endswith(f"/{probe.name}"):
        raise UnsupportedStoreError("takes no file name after the URL's query", str(directory))
    try:
        probe.write_bytes(b"first", exclusive=True)
        # A local file was made by link(2), which never replaces one.
        is_exclusive = probe.is_local or not _can_create_again(probe)
    except UnsupportedStoreError as error:
        raise UnsupportedStoreError(error.fault, str(directory)) from None
    probe.remove()
    if not is_exclusive:
        fault = "ignores If-None-Match, so an exclusive write replaces an existing file"
        raise UnsupportedStoreError(fault, str(directory))


def _can_create_again(file: Location) -> bool:
    """Skip the client-side check of `open_for_writing`, so that only the store can refuse."""
    try:
        with file.translate_errors():
            create_exclusively(file.fs, file.path, b"second", file.check_lease)
    except FileExistsError:
        return False
    return True
