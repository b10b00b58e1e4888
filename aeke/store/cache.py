"""Disposable arrays on this machine's disk, built once and memory-mapped by every process."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock
from numpy.typing import DTypeLike

from aeke.errors import AekeError
from aeke.store.directories import (
    create_private_directory,
    get_user_cache_directory,
    is_on_network_file_system,
    is_writable,
)
from aeke.store.location import Location, add_file_name_to_errors
from aeke.store.manifest import Manifest, compute_digest

CACHE_VARIABLE = "AEKE_CACHE_DIR"
SCRATCH_PREFIX = "scratch-"
SCRATCH_LOCK_NAME = "in-use"
LAYOUT_VERSION = 3  # increment it when the contents of a cache entry change
FALLBACK_PARENT = "/var/tmp"  # unlike /tmp, it is on a disk


def resolve_cache_directory(root: Location) -> Path:
    """Return the path of this machine's cache for the workspace at `root`.

    It is inside the workspace if possible, so that both are deleted together. It is never on a
    network file system by default, because memory-mapped arrays are read at random offsets.
    """
    name = compute_digest(root.url)
    if parent := os.environ.get(CACHE_VARIABLE):
        return Path(parent, name).absolute()
    candidates = [Path(root.path, "cache")] if root.is_local else []
    for directory in (*candidates, get_user_cache_directory() / "aeke" / name):
        if is_writable(directory) and not is_on_network_file_system(directory):
            return directory
    return create_private_directory(FALLBACK_PARENT, "aeke-cache") / name


def get_cache_directory(root: Location) -> Path:
    """Return `resolve_cache_directory(root)`, after creating it if it is missing."""
    directory = resolve_cache_directory(root)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


@contextmanager
def create_scratch_directory(root: Location) -> Iterator[str]:
    """Yield a temporary directory on the cache's disk, since /tmp may be in memory."""
    with (
        tempfile.TemporaryDirectory("", SCRATCH_PREFIX, get_cache_directory(root)) as directory,
        FileLock(Path(directory, SCRATCH_LOCK_NAME)),
    ):
        yield directory


def _is_abandoned(directory: Path) -> bool:
    """Return whether `directory` is a scratch directory whose process was killed."""
    with suppress(OSError):  # the lock is held, or the directory was removed concurrently
        if (directory / SCRATCH_LOCK_NAME).exists():
            with FileLock(directory / SCRATCH_LOCK_NAME, blocking=False):
                return True
    return False


def get_or_build_cache(
    manifest: Manifest, stage: str, name: str, build: Callable[[Path], None]
) -> Path:
    """Return the cache entry `name` of a completed `stage`. On a miss, `build` fills it."""
    entry_name = f"{manifest.stages[stage].key}-{name}-{LAYOUT_VERSION}"
    directory = get_cache_directory(manifest.root) / entry_name
    if not directory.exists():
        with FileLock(f"{directory}.lock"), create_scratch_directory(manifest.root) as scratch:
            if not directory.exists():
                build_directory = Path(scratch, name)
                build_directory.mkdir()
                with add_file_name_to_errors(str(directory)):
                    build(build_directory)
                    for file in filter(Path.is_file, build_directory.iterdir()):
                        with file.open("rb+") as stream:  # a power failure could leave zeros
                            os.fsync(stream.fileno())
                build_directory.rename(directory)
    return directory


def evict_cache(*manifests: Manifest) -> None:
    """Remove the entries of stages that are in none of `manifests`, and abandoned scratch files."""
    keys = [key for manifest in manifests for key in manifest.keys.values()]
    evict_cache_entries(manifests[0].root, keys)


def evict_cache_entries(root: Location, retained_keys: Sequence[str]) -> None:
    """Remove the entries whose stage key is not in `retained_keys`, and abandoned scratch files."""
    for entry in get_cache_directory(root).iterdir():
        if _is_abandoned(entry) or not entry.name.startswith((*retained_keys, SCRATCH_PREFIX)):
            with suppress(FileNotFoundError):  # another process may evict it concurrently
                shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink()


def create_mapped_array(
    directory: Path, name: str, shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    """Return a zeroed array that is memory-mapped to `directory`/`name`.npy."""
    path = directory / f"{name}.npy"
    with add_file_name_to_errors(str(path)):
        array = np.lib.format.open_memmap(path, mode="w+", dtype=dtype, shape=shape)
        if hasattr(os, "posix_fallocate"):
            # Preallocate, so that a full disk raises OSError here instead of SIGBUS later.
            with path.open("rb+") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return np.asarray(array)


def load_array(directory: Path, name: str) -> np.ndarray:
    """Memory-map `directory`/`name`.npy read-only."""
    path = directory / f"{name}.npy"
    try:
        # Twice as fast as np.load of a Path, which numpy would resolve. An audit maps thousands.
        return np.asarray(np.lib.format.open_memmap(str(path), mode="r"))
    except (ValueError, FileNotFoundError):
        remedy = f"Remove {directory}, which is only a cache, and try again."
        raise AekeError(f"{path} is damaged or missing. {remedy}") from None


def load_cached_table(
    manifest: Manifest,
    stage: str,
    name: str,
    schema: pa.Schema,
    read_parts: Callable[[], Iterable[pa.Table]],
) -> pa.Table:
    """Return the concatenation of `read_parts()`, memory-mapped. Only a cache miss calls it."""

    def build_cache(directory: Path) -> None:
        with pa.ipc.new_file(str(directory / "table.arrow"), schema) as writer:
            for part in read_parts():
                writer.write_table(part.cast(schema))

    directory = get_or_build_cache(manifest, stage, name, build_cache)
    return pa.ipc.open_file(pa.memory_map(str(directory / "table.arrow"))).read_all()
