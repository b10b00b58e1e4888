"""A new evidence source is one class and one entry of the registry."""

import numpy as np
import pytest

import aeke
from aeke.errors import InputError
from aeke.evidence.registry import SOURCES
from aeke.evidence.source import Evidence, EvidenceSource
from aeke.workflows.nightly.refresh import run_refresh
from tests.graphs import generate_world

CONFIG = {"fusion": {"networks": 1, "steps": 100}, "repairs": False}


class BlocklistSource(EvidenceSource):
    title = "The blocklist"

    def collect(self, batch):
        tails = self.context.names.decode_columns(batch.triples)[2].to_numpy()
        indices = np.flatnonzero(tails == "firm5")
        return Evidence(indices, np.full(len(indices), 25.0))

    def describe(self, batch):
        return ["Its tail is on the blocklist"] * len(batch.rows)


def test_a_registered_source_shows_in_explain_the_report_and_a_refresh(tmp_path, monkeypatch, cli):
    monkeypatch.setitem(SOURCES, "blocklist", BlocklistSource)
    rows, workspace = generate_world(people=220), tmp_path / "work"
    result = aeke.audit(rows, workspace, config=CONFIG, epochs=0)
    triple = next(row for row in rows if row[2] == "firm5")
    explanation = result.explain(*triple)
    assert explanation.terms["blocklist"] == 25
    assert explanation.reasons[0].startswith("Its tail is on the blocklist.")
    assert "+25.00  The blocklist" in cli("explain", workspace, *triple).out

    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ('"blocklist":25' in page, "The blocklist" in page) == (True, True)

    added = ("person7", "works_for", "firm5")
    run_refresh(workspace, add=[added]).raise_if_held()
    assert aeke.open(workspace).explain(*added).terms["blocklist"] == 25


@pytest.mark.parametrize(
    ("fusion", "message"),
    [
        ({"disabled_sources": ["oracle"]}, "disabled_sources cannot hold 'oracle'"),
        ({"signals": ["paths", "embedding"]}, "Delete it from fusion.signals"),
    ],
)
def test_an_unknown_source_or_a_removed_signal_is_refused(tmp_path, fusion, message):
    with pytest.raises(InputError, match=message):
        aeke.audit(generate_world(people=20), tmp_path, config={"fusion": fusion}, epochs=0)
