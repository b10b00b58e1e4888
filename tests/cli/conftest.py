import shutil

import pytest

import aeke
from tests.workflows.nightly.snapshots import PLAIN, SMALL


@pytest.fixture(scope="session")
def shared_workspace(tmp_path_factory):
    """A cheap fused audit with a non-Latin id. Read-only: `workspace_copy` is for writing."""
    directory = tmp_path_factory.mktemp("shared") / "work"
    aeke.audit([*SMALL, ("東京", "knows", "Łukasz")], directory, config=PLAIN)
    return directory


@pytest.fixture
def workspace_copy(shared_workspace, tmp_path, monkeypatch):
    """A copy of it named `work`, in the current directory."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(shared_workspace, tmp_path / "work")
