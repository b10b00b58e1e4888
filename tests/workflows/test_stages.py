import json

import aeke
from aeke.store.manifest import Output
from aeke.workflows import stages
from aeke.workflows.run import StagePlan
from tests.workflows.nightly.snapshots import PLAIN, SMALL


def test_one_entry_adds_a_stage_to_audit_and_refresh(tmp_path, monkeypatch):
    executions = []

    def plan_count_stage(run):
        def execute_stage(output_directory):
            executions.append((run.manifest.count_rows("scores"), run.is_incremental))
            return Output({})

        return StagePlan(run.compute_chained_key("count"), execute_stage)

    definition = stages.StageDefinition("count", plan_count_stage)
    monkeypatch.setattr(stages, "STAGES", (*stages.STAGES, definition))
    for _ in range(2):
        result = aeke.audit(SMALL, tmp_path, config=PLAIN)
    assert list(result.refresh(remove=SMALL[:1]).info()["stages"])[-1] == "count"
    assert executions == [(len(SMALL), False), (len(SMALL) - 1, True)]


def test_every_summary_says_why_nothing_is_flagged(cli, tmp_path):
    summary = aeke.audit(SMALL, tmp_path, config=PLAIN).info()
    assert (summary["flagged"], summary["anomaly_rate"]) == (0, None)
    assert summary["abstention"]
    assert json.loads(cli("info", tmp_path, "--json").out)["abstention"] == summary["abstention"]
    for command in ("info", "score"):
        assert summary["abstention"] in cli(command, tmp_path).out
