import shutil

import pytest

import aeke
from aeke.workflows.nightly.refresh import run_refresh
from tests.engines.conftest import s3  # noqa: F401
from tests.workflows.nightly.snapshots import (
    ADDED,
    ATTRIBUTES,
    FIRST,
    PLAIN,
    REMOVED,
    SETTINGS,
    SMALL,
)


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """Read-only, like `refreshed`."""
    out = tmp_path_factory.mktemp("audited") / "work"
    aeke.audit(FIRST, out, attributes=ATTRIBUTES, config=SETTINGS)
    return out


@pytest.fixture(scope="session")
def refreshed(audited, tmp_path_factory):
    out = shutil.copytree(audited, tmp_path_factory.mktemp("refreshed") / "work")
    run_refresh(out, add=ADDED, remove=REMOVED).raise_if_held()
    return out


@pytest.fixture
def work(audited, tmp_path):
    """A copy of a workspace at its first version."""
    return shutil.copytree(audited, tmp_path / "work")


@pytest.fixture
def second(refreshed, tmp_path):
    """A copy of it after one refresh."""
    return shutil.copytree(refreshed, tmp_path / "work")


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    out = tmp_path_factory.mktemp("plain") / "work"
    aeke.audit(SMALL, out, config=PLAIN)
    return out


@pytest.fixture
def small(plain, tmp_path):
    """A copy of a workspace whose refresh costs next to nothing."""
    return shutil.copytree(plain, tmp_path / "work")
