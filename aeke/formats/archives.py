"""Extract a zip or tar archive to a temporary directory, within limits."""

import io
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from aeke.errors import InputError
from aeke.formats.config import get_expansion_limit
from aeke.formats.disk_errors import translate_disk_errors
from aeke.formats.streams import SequentialReader

MAX_MEMBERS = 10_000
MAX_PATH_DEPTH = 32
REMEDY = "Extract it, and give the directory."

# The path, size and content of a member. Only a regular file has content.
type Member = tuple[str, int, IO[bytes] | None]


def extract_archive(
    name: str, stream: IO[bytes], extension: str, compression: str | None
) -> tempfile.TemporaryDirectory[str]:
    """Return a directory with the regular files in the seekable `stream`. `name` is for errors."""
    max_bytes = get_expansion_limit(stream.seek(0, io.SEEK_END))
    stream.seek(0)
    size_error = InputError(f"{name}: it expands past its limit, {max_bytes >> 20:,} MiB. {REMEDY}")
    if extension == ".zip":
        members = _iter_zip_members(stream)
    else:  # the limit on the stream covers the members' headers, which can be of any size
        content = pa.input_stream(stream, "gzip" if extension == ".tgz" else compression)
        members = _iter_tar_members(SequentialReader(content, max_bytes, size_error))
    directory = tempfile.TemporaryDirectory(prefix="aeke-archive-")
    try:
        for member_count, (member_path, size, content) in enumerate(members, 1):
            path = PurePosixPath(member_path.replace("\\", "/"))
            max_bytes -= size
            if max_bytes < 0:
                raise size_error
            if member_count > MAX_MEMBERS:
                raise ValueError(f"it has over {MAX_MEMBERS:,} members")
            if path.is_absolute() or ".." in path.parts or len(path.parts) > MAX_PATH_DEPTH:
                raise ValueError(
                    f"the path {member_path[:100]!r} leaves the archive, or is over"
                    f" {MAX_PATH_DEPTH} levels deep"
                )
            if content:
                (target := Path(directory.name, path)).parent.mkdir(parents=True, exist_ok=True)
                with translate_disk_errors(), target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except BaseException as error:
        directory.cleanup()
        # zipfile raises RuntimeError for an encrypted member.
        expected = zipfile.BadZipFile | tarfile.TarError | zlib.error | RuntimeError | ValueError
        if isinstance(error, expected) and not isinstance(error, InputError):
            raise InputError(f"{name}: cannot be extracted: {error}. {REMEDY}") from None
        raise
    return directory


def _iter_zip_members(stream: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            # With the other methods, zipfile does not bound the output of one read.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{member.filename!r} is compressed, but not with deflate")
            content = None if member.is_dir() else archive.open(member.filename)
            yield member.filename, member.file_size, content


def _iter_tar_members(stream: SequentialReader) -> Iterator[Member]:
    with tarfile.open(fileobj=io.BufferedReader(stream), mode="r|") as archive:
        for member in archive:
            if member.issym() or member.islnk():
                raise ValueError(f"{member.name!r} is a link")
            yield member.name, member.size, archive.extractfile(member)
