"""In-memory file systems that parse URLs as real ones do."""

from urllib.parse import urlsplit

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry


class LoginFileSystem(MemoryFileSystem):
    """As for FTP, a path omits the URL's credentials, host and query."""

    protocol = "login"

    @classmethod
    def _strip_protocol(cls, path):
        if isinstance(path, list):
            return [cls._strip_protocol(entry) for entry in path]
        return urlsplit(path).path.rstrip("/") if "://" in path else super()._strip_protocol(path)

    def unstrip_protocol(self, name):
        return name if "://" in name else f"{self.protocol}://host{name}"


class ContainerFileSystem(LoginFileSystem):
    """As in adlfs, the path of `abfs://container@account/key` starts with the container."""

    protocol = "abfs"

    @classmethod
    def _strip_protocol(cls, path):
        if isinstance(path, str) and "@" in path:
            path = f"/{urlsplit(path).username}{urlsplit(path).path}"
        return super()._strip_protocol(path)


@pytest.fixture
def mock_filesystems(monkeypatch):
    """Register `login://` and `abfs://`, and return a view of their common contents."""
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    for filesystem_class in (LoginFileSystem, ContainerFileSystem):
        monkeypatch.setitem(_registry, filesystem_class.protocol, filesystem_class)
    return fsspec.filesystem("memory")
