"""Properties of local directories. Imports no numerical library, so it can run before them."""

import functools
import os
import tempfile
from contextlib import suppress
from pathlib import Path

NETWORK_FILE_SYSTEMS = {
    *("afs", "beegfs", "ceph", "cifs", "glusterfs", "gpfs", "lustre"),
    *("nfs", "nfs4", "panfs", "smb3", "smbfs", "wekafs"),
}


def get_existing_ancestor(path: Path) -> Path:
    """Return `path` if it exists, or else its nearest ancestor that does."""
    return next(parent for parent in (path, *path.parents) if os.access(parent, os.F_OK))


def is_writable(directory: Path) -> bool:
    """Return whether this process can write in `directory`, or create it."""
    return os.access(get_existing_ancestor(directory), os.W_OK)


@functools.lru_cache  # every cache lookup calls it, and it parses the mount table
def is_on_network_file_system(path: Path) -> bool:
    """FUSE mounts count too, since most are object stores or SSH, except a container's root."""
    import psutil  # deferred: `aeke --help` imports this module

    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = path.resolve()
    file_system = next((mounts[p] for p in (path, *path.parents) if p in mounts), "")
    is_fuse = file_system.partition(".")[0] == "fuse" and "overlay" not in file_system
    return is_fuse or file_system in NETWORK_FILE_SYSTEMS


def get_user_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()  # noqa: PTH111


@functools.cache
def create_private_directory(parent: str, name: str) -> Path:
    """Return a directory in the world-writable `parent` that only this user can access.

    It is `name`-UID, or has a random suffix if another user could have written to that one.
    """
    directory = Path(parent, f"{name}-{os.getuid()}")
    with suppress(FileExistsError):
        directory.mkdir(mode=0o700)
    status = directory.lstat()
    if status.st_uid == os.getuid() and not status.st_mode & 0o077:
        return directory
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))
