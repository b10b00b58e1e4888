import json

import pytest

from benchmarks.grader import datasets
from benchmarks.scoreboard import __main__ as scoreboard
from benchmarks.scoreboard.cells import CELLS, HELD_OUT_CELLS, SUBSET
from benchmarks.scoreboard.table import find_regressions, format_tables
from tests.graphs import generate_world


def test_the_baseline_has_every_cell_that_is_not_held_out():
    names = [cell.name for cell in CELLS if cell not in HELD_OUT_CELLS]
    assert list(json.loads(scoreboard.BASELINE.read_text())["cells"]) == names
    assert set(names) > SUBSET


def test_a_cell_without_a_baseline_is_printed_alone_and_cannot_regress():
    results = {"planted/a": {"p@5%": 0.25, "input": "same"}}
    row = format_tables(results, {}).splitlines()[-1]
    assert row.replace("|", "").split()[:4] == ["a", "-", "0.250", "-"]
    assert find_regressions(results, {}) == []


@pytest.mark.parametrize(
    ("name", "precision", "digest", "is_regression"),
    [
        ("planted/a", 0.689, "same", True),
        ("planted/a", 0.69, "same", False),
        ("planted/a", 0.1, "other", False),
        ("realistic/a", 0.1, "same", False),
    ],
)
def test_only_a_planted_cell_on_the_same_input_can_regress(name, precision, digest, is_regression):
    baseline = {name: {"p@5%": 0.7, "input": "same"}}
    results = {name: {"p@5%": precision, "input": digest}}
    assert find_regressions(results, baseline) == [name] * is_regression


def test_a_cell_is_measured_once_and_compared_with_the_baseline(tmp_path, monkeypatch, capsys):
    def run_scoreboard(*options):
        arguments = ["--data", tmp_path, "--work", tmp_path / "work", *options, "planted/* uniform"]
        monkeypatch.setattr("sys.argv", ["scoreboard", *map(str, arguments)])
        scoreboard.main()

    name, saved = "planted/db15k uniform", tmp_path / "saved.json"
    (tmp_path / "db15k").mkdir()
    datasets.write_rows(tmp_path / "db15k/triples.tsv.gz", generate_world(people=240))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # restored afterwards, since main sets it
    run_scoreboard("--save", saved)
    output, record = capsys.readouterr(), json.loads(saved.read_text())
    assert record["cells"][name]["auc"] > 0.9
    assert "db15k uniform [other input]" in output.out
    assert "fb15k-237, nell-995, wn18rr, yago15k" in output.err

    precision = record["cells"][name]["p@5%"]
    record["cells"][name]["p@5%"] += 0.02
    saved.write_text(json.dumps(record))
    monkeypatch.setattr(scoreboard, "measure_cell", lambda *_: pytest.fail("measured again"))
    with pytest.raises(SystemExit, match=f"fell by more than 0.01 in: {name}"):
        run_scoreboard("--baseline", saved)
    assert f"{precision:.3f} ({precision + 0.02:.3f})" in capsys.readouterr().out
