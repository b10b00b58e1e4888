"""Workspaces that 0.2.0 refreshed, refined, reviewed and link-trained keep what they stored.

`formats/create_release_archive.py` made them. What verdicts teach about other triples is computed
on reading and may change, so tables are compared with the verdicts removed.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import aeke
from aeke.store.location import Location
from aeke.store.verdicts import read_history
from tests.graphs import get_named_triples

ARCHIVE_PATH = Path(__file__).with_name("formats") / "release-0.2.0.tar.xz"
VERSION_COUNTS = {"refreshed": 3, "refined": 2, "reviewed": 2, "link-trained": 2}
STORED_TABLES = {"scores", "patterns", "missing", "values", "repairs", "embeddings"}
WRONG_TRIPLE = ("person0", "citizen_of", "city3")


@pytest.fixture
def root(tmp_path):
    shutil.unpack_archive(ARCHIVE_PATH, tmp_path, filter="data")
    return tmp_path


def assert_same_rows(actual, expected):
    """The order of rows may change, and `actual` may have more columns."""
    actual = actual.select(expected.column_names)
    assert len(expected) > 0
    assert Counter(map(repr, actual.to_pylist())) == Counter(map(repr, expected.to_pylist()))


def assert_stored_tables_unchanged(directory, versions):
    """Compare each table that 0.2.0 stored for `versions`. This removes the verdicts."""
    shutil.rmtree(directory / "workspace/verdicts", ignore_errors=True)
    for version in versions:
        result = aeke.open(directory / "workspace", version)
        expected_files = sorted((directory / "expected" / str(version)).iterdir())
        assert {file.stem for file in expected_files} >= STORED_TABLES
        for file in expected_files:
            output_path = directory / f"actual-{version}-{file.name}"
            result.export(output_path, file.stem)
            assert_same_rows(pq.read_table(output_path), pq.read_table(file))


@pytest.mark.parametrize("name", VERSION_COUNTS)
def test_every_version_has_its_scores_findings_and_embeddings(root, name):
    assert len(aeke.open(root / name / "workspace").versions()) == VERSION_COUNTS[name]
    assert_stored_tables_unchanged(root / name, range(1, VERSION_COUNTS[name] + 1))


def test_the_verdict_log_is_unchanged(root):
    actual = read_history(Location.of(root / "reviewed/workspace"))
    assert_same_rows(actual, pq.read_table(root / "reviewed/expected/verdicts.parquet"))


@pytest.mark.parametrize("version", [1, 2])
def test_verdicts_still_decide_their_own_triples(root, version):
    result = aeke.open(root / "reviewed/workspace", version)
    scores = result.scores()
    assert_same_rows(scores, pq.read_table(root / f"reviewed/expected/judged-{version}.parquet"))
    rows = dict(zip(get_named_triples(scores), scores.to_pylist(), strict=True))
    for triple, expected in [
        (WRONG_TRIPLE, (0, True)),
        (("person11", "lives_in", "city16"), (0, True)),  # outdated
        (("person13", "lives_in", "city18"), (1, False)),  # false, and then true
        (("person30", "lives_in", "city10"), (1, False)),
    ]:
        assert (rows[triple]["confidence"], rows[triple]["flagged"]) == expected
    assert result.explain(*WRONG_TRIPLE).repairs[0].triple == ("person0", "citizen_of", "country0")


def test_the_accuracy_sample_gives_the_same_estimate(root):
    expected = json.loads((root / "reviewed/expected/accuracy.json").read_text())
    actual = aeke.open(root / "reviewed/workspace", 1).info()["accuracy"]
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", VERSION_COUNTS)
def test_explain_and_refresh_work_and_leave_the_previous_version_unchanged(root, name, capsys):
    added, removed = ("person1", "lives_in", "firm2"), ("person12", "lives_in", "city17")
    previous = aeke.open(root / name / "workspace")
    scores = previous.scores()
    explanation = previous.explain(*WRONG_TRIPLE)
    stored_confidence = scores["confidence"][get_named_triples(scores).index(WRONG_TRIPLE)].as_py()
    assert explanation.confidence == pytest.approx(stored_confidence)
    assert explanation.reasons

    refreshed = previous.refresh(add=[added], remove=[removed])
    notes = capsys.readouterr().err
    assert notes.count("Fitting the detector once") == 1
    assert "is from an earlier release. So this is a full run." in notes
    assert refreshed.info()["version"] == VERSION_COUNTS[name] + 1
    new_scores = refreshed.scores()
    assert set(get_named_triples(new_scores)) == {*get_named_triples(scores), added} - {removed}
    assert added in get_named_triples(new_scores[: len(new_scores) // 20])
    assert refreshed.embeddings().schema == previous.embeddings().schema
    if name == "reviewed":
        assert refreshed.explain(*WRONG_TRIPLE).confidence == 0
    if name == "refined":
        assert len(refreshed.inferred()) > 0
    assert_stored_tables_unchanged(root / name, [VERSION_COUNTS[name]])
