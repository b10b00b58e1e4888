"""`aeke nightly` on this machine. tests/cluster runs it on Spark and Ray."""

import json
import os
import re

import pytest

import aeke
from aeke import progress
from aeke.store.lease import LEASE_VARIABLE
from aeke.store.workspace import Workspace
from aeke.workflows.nightly import chain
from tests.graphs import write_tsv
from tests.workflows.nightly.snapshots import SMALL


@pytest.fixture
def run_nightly(cli, small, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_reporter", progress.Reporter())  # the command replaces it
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.delenv(name, raising=False)

    def run_command(rows, *options):
        result = cli("nightly", small, write_tsv(tmp_path / "snapshot.tsv", rows), *options)
        return result.code, [json.loads(line) for line in result.out.splitlines()]

    return run_command


def read_gauges(workspace):
    lines = (workspace / "metrics.prom").read_text().splitlines()
    sample = re.compile(r'aeke_(\w+)\{workspace="[^"]+"(?:,step="(\w+)")?\} (\S+)')
    matches = [sample.fullmatch(line) for line in lines if not line.startswith("#")]
    assert all(f"# TYPE aeke_{match[1]} gauge" in lines for match in matches)
    return {match[2] or match[1]: float(match[3]) for match in matches}


def test_metrics_after_a_published_run_and_after_a_failed_gate(run_nightly, small):
    code, log = run_nightly(SMALL[4:], "--keep", 1)
    steps = [line["step"] for line in log if line["event"] == "step_finished"]
    assert (code, steps) == (0, ["prepare", "score", "publish", "prune"])
    published = read_gauges(small)
    assert [published[name] for name in ("exit_code", "version", "removed_triples")] == [0, 2, 4]

    assert run_nightly(SMALL[::2])[0] == 1
    status, held = json.loads((small / "status.json").read_text()), read_gauges(small)
    assert (status["status"], status["version"]) == ("held", 2)
    assert "shrank" in status["message"]
    assert (held["exit_code"], held["candidate_held"]) == (1, 1)
    assert held["last_success_timestamp_seconds"] == published["last_success_timestamp_seconds"]


def test_the_lease_is_held_between_the_steps_and_only_the_last_publishes(
    run_nightly, small, monkeypatch
):
    versions, refresh = [], chain.run_refresh

    def refresh_and_check_lease(*arguments, **options):
        outcome = refresh(*arguments, **options)
        with monkeypatch.context() as other_command:
            other_command.delenv(LEASE_VARIABLE)
            with pytest.raises(aeke.UnavailableError), Workspace.open(small).hold_lease():
                pass
        versions.append(aeke.open(small).manifest.version)
        return outcome

    monkeypatch.setattr(chain, "run_refresh", refresh_and_check_lease)
    assert run_nightly(SMALL[1:])[0] == 0
    assert versions == [1, 1, 2]
    assert LEASE_VARIABLE not in os.environ


def test_a_failure_is_reported_and_a_run_without_the_lease_keeps_the_status(run_nightly, small):
    assert run_nightly([("only", "two")])[0] == 2
    assert read_gauges(small)["last_success_timestamp_seconds"] == 0
    status = (small / "status.json").read_text()
    assert (json.loads(status)["status"], json.loads(status)["step"]) == ("failed", "prepare")
    with Workspace.open(small).hold_lease():
        code, log = run_nightly(SMALL[1:])
    assert (code, log[-1]["status"]) == (75, "refused")
    assert (small / "status.json").read_text() == status


def test_a_first_run_has_a_last_success_sample_before_it_ends(run_nightly, small, monkeypatch):
    samples = []

    def read_gauges_and_fail(*arguments, **options):
        samples.append(read_gauges(small))
        raise aeke.AekeError("the cause")

    monkeypatch.setattr(chain, "run_refresh", read_gauges_and_fail)
    assert run_nightly(SMALL)[0] == 3
    assert samples == [{"last_success_timestamp_seconds": 0}]
