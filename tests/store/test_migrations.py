import json
import shutil
from dataclasses import replace

import pytest

import aeke
from aeke.store import migrations
from aeke.store.workspace import Workspace
from tests.store.test_released_workspaces import ARCHIVE_PATH


def build_format_1_manifest(method="fused", anomaly_rate=None, signals=("paths",)):
    metadata = {"anomaly_rate": anomaly_rate, "flagged": 0}
    tables = {"scores": [], "score_state": []}
    score = {"key": "k", "seconds": 1, "tables": tables, "facts": metadata}
    config = {"method": method, "fusion": {"signals": list(signals)}}
    return {"format": 1, "parent": 0, "config": config, "stages": {"score": score}}


@pytest.mark.parametrize(
    ("method", "reason"), [("fused", "too small or irregular"), ("aeke", "only ranks")]
)
def test_a_score_stage_without_a_rate_gets_a_reason(method, reason):
    stored = build_format_1_manifest(method)
    migrated = migrations.migrate_manifest(stored)
    assert reason in migrated["stages"]["score"]["facts"]["abstention"]
    assert migrated["format"] == migrations.FORMAT_VERSION
    assert stored == build_format_1_manifest(method)


@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        (["paths", "embedding", "aeke"], ["paths"]),
        (["embedding", "provenance"], ["provenance", "cardinality"]),
    ],
)
def test_removed_signals_and_obsolete_tables_are_dropped(signals, expected):
    stored = build_format_1_manifest(anomaly_rate=0.05, signals=signals)
    migrated = migrations.migrate_manifest(stored)
    assert migrated["config"]["fusion"] == {"signals": expected}
    assert migrated["stages"]["score"]["tables"] == {"scores": []}
    assert migrated["stages"]["score"]["facts"] == {"anomaly_rate": 0.05, "flagged": 0}


def test_only_a_write_raises_the_format_and_no_earlier_file_changes(tmp_path):
    shutil.unpack_archive(ARCHIVE_PATH, tmp_path, filter="data")
    root = tmp_path / "refreshed/workspace"
    files = [file for name in ("log", "versions", "work") for file in (root / name).rglob("*.*")]
    contents = [file.read_bytes() for file in files]
    workspace = Workspace.open(root)
    origin_id, summary = workspace.compute_origin_id(), aeke.open(root).info()
    assert (summary["format"], json.loads((root / "aeke.json").read_text())) == (1, {"format": 1})

    with workspace.hold_lease():
        workspace.publish(replace(workspace.get_current(), parent=3), "rollback", 3)
    # Release 0.2.0 refuses a workspace whose marker has a format above 1.
    assert json.loads((root / "aeke.json").read_text()) == {"format": 2}
    assert aeke.open(root).info() == summary | {"format": 2, "version": 4}
    assert aeke.open(root, 3).info() == summary
    assert [file.read_bytes() for file in files] == contents
    assert workspace.compute_origin_id() == origin_id
