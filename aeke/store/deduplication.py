"""Share the files that did not change between two versions."""

import hashlib
from collections import defaultdict

from aeke.store.location import Location
from aeke.store.manifest import File, Manifest


def deduplicate_files(files: list[File], table: str, earlier: Manifest | None) -> list[File]:
    """Return `files`, each replaced by the file of `earlier` with the same bytes, if any."""
    if earlier is None:
        return files
    files_by_signature = defaultdict(list)
    for file in earlier.get_files(table):
        files_by_signature[_get_signature(file)].append(file)

    def find_original(file: File) -> File:
        candidates = files_by_signature[_get_signature(file)]
        if not candidates or file in candidates:
            return file
        content_hash = _hash_content(earlier.root / file.path)
        return next(
            (old for old in candidates if _hash_content(earlier.root / old.path) == content_hash),
            file,
        )

    return list(map(find_original, files))


def _get_signature(file: File) -> tuple[int, int, str]:
    """Return the size, row count and name. Spark's names are random, so they are left out."""
    name = file.path.rpartition("/")[2]
    return file.size, file.rows, "" if name.startswith("part-") else name


def _hash_content(file: Location) -> bytes | None:
    try:
        with file.open() as stream:
            return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]
    except FileNotFoundError:
        return None
