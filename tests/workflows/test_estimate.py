import json
import os
import shutil
import subprocess
import sys
import time

import psutil
import pyarrow as pa
import pytest

import aeke
from aeke.evaluation.synthetic import GraphShape, SyntheticGraph
from aeke.store.location import Location
from aeke.workflows.config import make_config
from aeke.workflows.estimate import estimate_resources
from aeke.workflows.estimate_size import Size
from tests.graphs import generate_world, write_tsv

NELL = Size(2_400_000, 0, 0, 2_400_000, 820_000, 200)


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "graph.tsv").write_text("a\tr\tb\nb\tr\tc\na\tr\tb\nc\ts\td\n")
    return tmp_path / "graph.tsv"


def test_a_dry_run_counts_the_input_and_writes_nothing(cli, graph, tmp_path):
    (tmp_path / "types.tsv").write_text("a\tT\nb\tT\n")
    command = "audit", graph, "--types", tmp_path / "types.tsv", "--out", tmp_path / "out"
    estimate = json.loads(cli(*command, "--dry-run", "--json").out)
    assert Size(**estimate["size"]) == Size(4, 0, 2, triples=3, entities=4, relations=2)
    assert estimate["fits"]
    assert "3 triples, 4 entities" in cli(*command, "--dry-run").out
    assert not (tmp_path / "out").exists()


def test_a_large_graph_is_counted_closely_without_its_duplicates():
    table = pa.Table.from_batches(
        SyntheticGraph(GraphShape(100_000, 40_000)).stream_triples()
    ).combine_chunks()
    size = aeke.estimate([table, table[:50_000]]).size
    assert (size.triples, size.entities) == pytest.approx((len(table), 40_000), rel=0.03)
    assert (size.statements, size.relations) == (len(table) + 50_000, 200)


def test_a_dry_run_finds_a_bad_row(cli, graph, tmp_path):
    graph.write_text(graph.read_text() + "e\tr\n")
    result = cli("audit", graph, "--out", tmp_path / "out", "--dry-run")
    assert (result.code, "graph.tsv:5" in result.err) == (2, True)


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_run_with_too_little_memory_is_refused_before_it_prepares(cli, graph, tmp_path, options):
    result = cli("audit", graph, "--out", tmp_path / "out", "--memory-limit", "256MiB", *options)
    assert result.code == 2
    assert "whatever its settings, and the limit is 256 MiB" in result.err
    assert "Prepared" not in result.err


def test_a_full_disk_is_refused_unless_the_check_is_off(graph, tmp_path, monkeypatch):
    graph.write_text("".join(f"e{n}\tr\te{n % 7}\n" for n in range(9000)))
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(aeke.InputError, match="on the disk of"):
        aeke.prepare_graph(graph, tmp_path / "out")
    prepared = aeke.prepare_graph(graph, tmp_path / "out", config={"run": {"check_fit": False}})
    assert prepared.info()["triples"] == 9000


@pytest.mark.parametrize(
    ("stage", "advice", "settings"),
    [
        ("screen", "Lower `sample`", {"fusion": {"sample": 50_000}}),
        ("train", "--epochs 0", {"train": {"epochs": 0}}),
        ("score", "Lower `shard_rows`", {"prepare": {"shard_rows": 2**16}}),
    ],
)
def test_each_piece_of_advice_alone_lifts_the_refusal_of_its_stage(
    tmp_path, stage, advice, settings
):
    def estimate_stage(config, memory_limit=None):
        config = make_config(config, {"memory_limit": memory_limit})
        return estimate_resources(NELL, config, Location.of(tmp_path), [stage])

    # A stage is refused where the limit is under 75% of its estimate.
    memory_limit = f"{int(0.7 * estimate_stage({}).memory) >> 20}MiB"
    assert advice in estimate_stage({}, memory_limit).problems[0]
    assert estimate_stage(settings, memory_limit).problems == []


def measure_peak_heap(command):
    """Run `command`, and return the largest sample of its anonymous resident memory, in bytes."""
    peak_bytes = 0
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # each thread has its own buffers
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak_bytes = max(peak_bytes, memory.rss - memory.shared)
            time.sleep(0.01)
    assert process.returncode == 0
    return peak_bytes


@pytest.mark.skipif(sys.platform != "linux", reason="psutil reports shared memory only on Linux")
def test_an_audit_stays_within_its_estimated_memory(tmp_path):
    graph_path = write_tsv(tmp_path / "graph.tsv", generate_world(240))
    config_path = tmp_path / "aeke.toml"
    config_path.write_text("[fusion]\nnetworks = 1\nsteps = 20\n")
    # The first run fills numba's cache, since the estimate leaves out the compiler's memory.
    aeke.audit(graph_path, tmp_path / "first", config={"fusion": {"steps": 1}}, epochs=0)
    arguments = ["audit", graph_path, "--config", config_path, "--epochs", "0"]
    peak_bytes = measure_peak_heap(
        [sys.executable, "-m", "aeke", *arguments, "--out", tmp_path / "w"]
    )
    estimated_bytes = aeke.estimate(graph_path, config=config_path, epochs=0).memory
    assert estimated_bytes / 2 < peak_bytes < estimated_bytes


def test_a_dry_run_counts_inherited_side_files(cli, graph, tmp_path):
    aeke.prepare_graph(graph, tmp_path / "out", types=[("a", "T"), ("b", "T")])
    command = "audit", graph, "--out", tmp_path / "out", "--dry-run", "--json"
    assert json.loads(cli(*command).out)["size"]["types"] == 2
    assert json.loads(cli(*command, "--drop", "types").out)["size"]["types"] == 0


def test_a_deeply_nested_config_file_is_refused(graph, tmp_path):
    (tmp_path / "deep.toml").write_text("a = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(aeke.InputError, match=r"deep\.toml: .*nested"):
        aeke.estimate(graph, config=tmp_path / "deep.toml")
