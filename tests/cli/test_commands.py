import csv
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.store.workspace import Workspace
from tests.graphs import generate_world, get_attribute_rows, get_named_triples, write_tsv

ROWS = generate_world(120)
QUICK = ("--method", "aeke", "--epochs", 2)


def read_tsv(path):
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tsv(tmp_path / "graph.tsv", ROWS)


@pytest.fixture
def workspace(cli, graph, tmp_path):
    assert cli("audit", graph, "--out", "w", *QUICK).code == 0
    return tmp_path / "w"


@pytest.mark.usefixtures("real_report")
def test_an_audit_prints_its_ten_most_suspect_triples_and_where_the_results_are(
    cli, graph, tmp_path
):
    side = write_tsv(tmp_path / "attributes.tsv", get_attribute_rows(ROWS))
    result = cli("audit", graph, "--attributes", side, "--out", "my results", *QUICK)
    assert cli("export", "my results", "scores.tsv").code == 0
    scores = read_tsv(tmp_path / "scores.tsv")
    columns = "head relation tail confidence rank flagged kind reason lt gt at scored_in"
    assert list(scores[0]) == columns.split()
    assert sorted((row["head"], row["relation"], row["tail"]) for row in scores) == ROWS
    assert [int(row["rank"]) for row in scores] == list(range(1, len(ROWS) + 1))
    assert (np.diff([float(row["confidence"]) for row in scores]) >= 0).all()
    is_printed = ["{head}  {relation}  {tail}\n".format(**row) in result.out for row in scores[:11]]
    assert is_printed == [True] * 10 + [False]
    assert "aeke export 'my results' scores.tsv" in result.out


def test_prepare_train_and_score_give_what_audit_gives(cli, graph, workspace):
    assert cli("prepare", graph, "--out", "staged", "--method", "aeke").code == 0
    info = json.loads(cli("info", "staged", "--json").out)
    assert (info["triples"], info["relations"], info["version"]) == (len(ROWS), 6, None)
    assert "aeke train" in cli("score", "staged").err
    assert cli("train", "staged", "--epochs", 2).code == 0
    assert "aeke score" in cli("export", "staged", "scores.tsv").err
    assert json.loads(cli("score", "staged", "--json").out)["version"] == 1
    assert aeke.open("staged").scores().equals(aeke.open(workspace).scores())


def test_training_again_leaves_the_published_version_until_it_is_scored(cli, workspace):
    before = aeke.open(workspace).scores()
    assert cli("train", workspace, "--epochs", 1).code == 0
    assert "Newer work is not finished" in cli("info", workspace).err
    assert aeke.open(workspace).scores().equals(before)
    assert json.loads(cli("score", workspace, "--json").out)["epochs"] == 1
    assert not aeke.open(workspace).scores().equals(before)
    assert aeke.open(workspace, version=1).scores().equals(before)


def test_exports_choose_rows_and_keep_their_rank(cli, workspace, tmp_path):
    everything = aeke.open(workspace).scores().to_pylist()
    cli("export", workspace, "top.parquet", "--top", 3, "--relation", "knows")
    expected = [row for row in everything if row["relation"] == "knows"][:3]
    assert pq.read_table(tmp_path / "top.parquet").to_pylist() == expected
    for _ in range(2):
        assert cli("export", workspace, "shards").code == 0
        assert pq.read_table(tmp_path / "shards").to_pylist() == everything
    result = cli("export", workspace, "top.tsv", "--relation", "know's")
    assert (result.code, "nearest is 'knows'" in result.err) == (2, True)


def test_embeddings_are_exported_with_their_ids_and_are_those_that_gave_lt(
    cli, workspace, tmp_path
):
    vectors = {}
    for what in ("embeddings", "relation-embeddings"):
        assert cli("export", workspace, "vectors.tsv", "--what", what).code == 0
        for row in read_tsv(tmp_path / "vectors.tsv"):
            vectors[row["id"]] = np.array([float(row[f"d{i}"]) for i in range(64)])
    scores = aeke.open(workspace).scores()
    distance = [
        np.linalg.norm(vectors[h] + vectors[r] - vectors[t])
        for h, r, t in get_named_triples(scores)
    ]
    np.testing.assert_allclose(scores["lt"], 1 / (1 + np.exp(distance)), rtol=1e-4)


def test_names_and_other_columns_reach_the_scores(tmp_path):
    header = ("head", "relation", "tail", "source", "confidence", "rank", 'x"; DROP TABLE scores')
    rows = [("a", "r", "b", "web", "0.5", "1", "é"), ("a", "r", "b", "book", "0.75", "1", "é")]
    graph = write_tsv(tmp_path / "graph.tsv", [header, *rows])
    result = aeke.audit(graph, tmp_path / "w", names=[("a", "Ann")], method="aeke", epochs=1)
    expected = {"head_name": "Ann", "tail_name": None, "source": "book|web", "rank": 1}
    expected |= {"input_confidence": 0.75, "input_rank": "1", header[-1]: "é"}
    assert expected.items() <= result.scores().to_pylist()[0].items()


def test_control_characters_in_an_id_are_escaped(cli, tmp_path):
    graph = write_tsv(tmp_path / "graph.tsv", [("\x1b[2Jann", "r", "b")])
    assert "\\x1b[2Jann" in cli("audit", graph, "--out", tmp_path / "w", *QUICK).out


def test_corrupt_then_audit_then_evaluate(cli, graph, tmp_path):
    planted = json.loads(cli("corrupt", graph, "--kind", "uniform", "--out", "case", "--json").out)
    assert cli("audit", "case/triples.tsv", "--out", "w", *QUICK).code == 0
    metrics = json.loads(cli("evaluate", "w", "--errors", "case/errors.tsv", "--json").out)
    errors = {tuple(row.values()) for row in read_tsv(tmp_path / "case" / "errors.tsv")}
    ranked = get_named_triples(aeke.open("w").scores())
    assert metrics["errors"] == planted["errors"] == len(errors)
    assert metrics["precision@5%"] == len(errors & set(ranked[: len(errors)])) / len(errors)
    labels = [(*ranked[0], "0"), (*ranked[1], "1"), ("not", "in", "graph", "0")]
    result = cli("evaluate", "w", "--labels", write_tsv(tmp_path / "labels.tsv", labels), "--json")
    assert {"triples": 2, "unmatched": 1, "auc": 1}.items() <= json.loads(result.out).items()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (None, [], "bad.tsv: no such file"),
        ("", [], "bad.tsv"),
        ("a\tr\tb\nc\tr\td\ne\tr\n", [], "bad.tsv:3"),
        ("a\tr\tb\n", ["--attributes", "lost.tsv"], "lost.tsv: no such file"),
        ("a\tr\tb\n", ["--fast"], "--fast"),
        ("a\tr\tb\n", ["--epochs", "0", "--method", "aeke"], "epochs must be positive"),
        ("a\tr\tb\n", ["--config", "lost.toml"], "lost.toml: no such file"),
        ("a\tr\tb\n", ["--memory-limit", "plenty"], "plenty"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(cli, tmp_path, monkeypatch, text, options, message):
    monkeypatch.chdir(tmp_path)
    if text is not None:
        (tmp_path / "bad.tsv").write_text(text)
    result = cli("audit", "bad.tsv", "--out", "w", *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\ndimm = 3", "settings.toml [model]: unknown setting 'dimm'. Did you mean 'dim'?"),
        ('[model]\ndim = "3"', "settings.toml: Expected `int | null`, got `str`, in `model.dim`"),
        ("[model]\nfanout = [3, 2]", "must be positive and even"),
        ("seed = 1\n[model", "settings.toml: cannot be read as TOML"),
    ],
)
def test_a_bad_setting_exits_2_and_is_named(cli, graph, tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text)
    result = cli("audit", graph, "--out", "w", "--config", "settings.toml")
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize("command", ["audit", "prepare", "corrupt"])
@pytest.mark.parametrize("out", [".", "graph.tsv"])
def test_an_output_path_with_other_content_is_never_overwritten(cli, graph, tmp_path, command, out):
    before = graph.read_bytes()
    assert cli(command, graph, "--out", out).code == 2
    assert list(tmp_path.iterdir()) == [graph]
    assert graph.read_bytes() == before


def test_an_export_never_replaces_the_input_or_a_file_of_the_workspace(cli, graph, workspace):
    [shard] = aeke.open(workspace).manifest.list_shards("triples")
    before = graph.read_bytes(), shard.read_bytes()
    assert [cli("export", workspace, to).code for to in (graph, shard, "./")] == [2, 2, 2]
    assert (graph.read_bytes(), shard.read_bytes()) == before


def test_a_second_writer_exits_75(cli, graph, workspace):
    with Workspace.open(workspace).hold_lease():
        assert cli("audit", graph, "--out", workspace).code == 75


def test_after_ctrl_c_the_same_command_resumes_and_gives_the_undisturbed_result(
    cli, graph, tmp_path
):
    (tmp_path / "often.toml").write_text("[run]\ncheckpoint_seconds = 0")
    arguments = ["audit", str(graph), "--method=aeke", "--epochs=20", "--config=often.toml"]
    command = [sys.executable, "-m", "aeke", *arguments, "--out", "w"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob("w/work/*/step-*/checkpoint.json")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("Run the same command again to resume.\n")
    assert process.returncode == 130
    assert "Resuming training at step" in cli(*arguments, "--out", "w").err
    cli(*arguments, "--out", "undisturbed")
    assert aeke.open("w").scores().equals(aeke.open("undisturbed").scores())


def test_help_and_info_import_no_heavy_library(workspace):
    script = """
import sys
from aeke.cli.main import app
app(sys.argv[1:], standalone_mode=False)
sys.exit(" ".join({"torch", "numba", "duckdb"} & set(sys.modules)) or 0)"""
    for arguments in (["--help"], ["info", workspace]):
        assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0


def test_an_export_replaces_an_earlier_one_until_it_holds_verdicts(cli, workspace, tmp_path):
    file = tmp_path / "queue.tsv"
    assert [cli("export", workspace, file, "--top", 2).code for _ in range(2)] == [0, 0]
    header, first, second = file.read_text().splitlines()
    file.write_text(judged := f"{header}\tverdict\n{first}\tfalse\n{second}\t\n")
    result = cli("export", workspace, file)
    assert (result.code, "verdicts" in result.err, file.read_text()) == (2, True, judged)
    assert cli("export", workspace, file / "inside.tsv").code == 2
