import shutil
from typing import NamedTuple

import pytest

import aeke
from tests.configs import build_local_config
from tests.graphs import generate_world

CONFIG = build_local_config(60, sample=2000)


class AuditedGraph(NamedTuple):
    rows: list
    workspace: object

    def copy_workspace(self, directory):
        return shutil.copytree(self.workspace, directory / "workspace")


@pytest.fixture(scope="package")
def audited(tmp_path_factory):
    """A graph whose person7 has a stale employer: firm7 and firm25 are both in the right city."""
    rows = [row for row in generate_world(people=220) if row[:2] != ("person7", "works_for")]
    rows.append(("person7", "works_for", "firm7"))
    workspace = tmp_path_factory.mktemp("world") / "workspace"
    born = [(f"person{n}", "born", f"{1900 + n % 90}-03-04") for n in range(220)]
    aeke.audit(rows, workspace, attributes=born, config=CONFIG, epochs=0)
    return AuditedGraph(rows, workspace)
