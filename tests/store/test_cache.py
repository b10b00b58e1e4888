from types import SimpleNamespace

import psutil
import pytest

from aeke.store import cache
from aeke.store.directories import create_private_directory
from aeke.store.location import Location


@pytest.mark.parametrize(
    ("mounts", "expected_parent"),
    [
        ({}, "shared/workspace"),
        ({"": "fuse.fuse-overlayfs"}, "shared/workspace"),
        ({"shared": "nfs4", "shared/workspace": "xfs"}, "shared/workspace"),
        ({"shared": "nfs4"}, "home/.cache/aeke"),
        ({"shared": "fuse.gcsfuse"}, "home/.cache/aeke"),
        ({"shared": "lustre", "home": "nfs"}, "fallback"),
    ],
)
def test_the_default_cache_is_on_a_local_disk(mounts, expected_parent, tmp_path, monkeypatch):
    partitions = [
        SimpleNamespace(mountpoint=str(tmp_path / path), fstype=file_system)
        for path, file_system in mounts.items()
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    monkeypatch.setattr(cache, "FALLBACK_PARENT", str(tmp_path / "fallback"))
    (tmp_path / "fallback").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (cache.CACHE_VARIABLE, "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)

    directory = cache.get_cache_directory(Location.of(tmp_path / "shared/workspace"))
    assert directory.is_dir()
    assert directory.is_relative_to(tmp_path / expected_parent)


def test_a_private_directory_that_others_can_write_is_not_reused(tmp_path):
    directory = create_private_directory(str(tmp_path), "aeke")
    directory.chmod(0o777)
    create_private_directory.cache_clear()
    replacement = create_private_directory(str(tmp_path), "aeke")
    assert replacement != directory
    assert replacement.stat().st_mode & 0o777 == 0o700
