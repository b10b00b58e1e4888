"""Time and memory on synthetic graphs. Each measure prints a line of JSON for each run.

audit:   a whole audit with 5% mixed errors, at each of --sizes
shapes:  the same at the first size, and with a hub, 50,000 relations, or entities that appear once
prepare: reading and preparing TSV at each size, under --memory-limit
scoring: the rate and the heap of the fitted model, in what `audit` left at each size
start:   small commands, on what `audit` left at the last size, and audits of 1,000 triples
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, astuple, dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from aeke.engines.process import override_environment
from aeke.evaluation.synthetic import GraphShape
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.workflows.result import Audit
from benchmarks.harness import run_aeke
from benchmarks.synthetic import write_graph

SCORED = 1 << 17  # triples, in the measure of scoring
SHAPES = ("usual", "hub", "relations", "singletons")
Figures = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    work: Path
    sizes: list[int]
    memory_limit: str
    config: Path | None
    side_files: bool
    shapes: list[str]

    def create_graph(self, shape: GraphShape) -> Path:
        directory = self.work / "-".join(str(part) for part in astuple(shape))
        if not (directory / "triples.tsv").exists():
            write_graph(shape, directory)
        return directory

    def locate_workspace(self, shape: GraphShape) -> Path:
        return self.create_graph(shape) / "audit"

    def run_audit(self, shape: GraphShape) -> Figures:
        graph, out = self.create_graph(shape), self.locate_workspace(shape)
        if not (graph / "case").exists():
            run_aeke("corrupt", graph / "triples.tsv", "--kind", "mixed", "--out", graph / "case")
        options = ["--config", self.config] * bool(self.config)
        for side in ("attributes", "types") * self.side_files:
            options += [f"--{side}", graph / f"{side}.tsv"]
        shutil.rmtree(out, ignore_errors=True)
        command = "audit", graph / "case/triples.tsv", "--out", out, *options
        expected = run_aeke(*command, "--dry-run")[0]
        cost, info = run_aeke(*command)[1], run_aeke("info", out)[0]
        grades = run_aeke("evaluate", out, "--errors", graph / "case/errors.tsv")[0]
        disk = sum(file.stat().st_size for file in out.rglob("*"))
        return {
            "triples": info["triples"],
            **asdict(cost),
            "disk_gib": round(disk / 2**30, 2),
            "precision@5%": round(grades["precision@5%"], 3),
            "stages": {name: stage["seconds"] for name, stage in info["stages"].items()},
            "dry_run": {"seconds": expected["seconds"]}
            | {f"{name}_gib": round(expected[name] / 2**30, 2) for name in ("memory", "disk")},
        }


def measure_audit(bench: Bench) -> Iterator[Figures]:
    return (bench.run_audit(GraphShape(size)) for size in bench.sizes)


def measure_shapes(bench: Bench) -> Iterator[Figures]:
    # A separate seed keeps this out of the workspace of `audit`.
    baseline = GraphShape(size := bench.sizes[0], seed=1)
    named = {
        "usual": baseline,
        "hub": replace(baseline, hub=size * 5 // 12),
        "relations": replace(baseline, relations=50_000),
        "singletons": replace(baseline, entities=size * 4 // 5),
    }
    return ({"shape": name} | bench.run_audit(named[name]) for name in bench.shapes)


def measure_prepare(bench: Bench) -> Iterator[Figures]:
    for size in bench.sizes:
        file = bench.create_graph(GraphShape(size)) / "triples.tsv"
        with tempfile.TemporaryDirectory(dir=bench.work) as out:
            info, cost = run_aeke(
                "prepare", file, "--out", out, "--memory-limit", bench.memory_limit
            )
        yield {"triples": info["triples"], "entities": info["entities"], **asdict(cost)}


def measure_scoring(bench: Bench) -> Iterator[Figures]:
    for size in bench.sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            yield fresh.submit(_measure_scorer, bench.locate_workspace(GraphShape(size))).result()


def _measure_scorer(workspace: Path) -> Figures:
    from aeke.graph.shards import iterate_batches
    from aeke.scoring.scorer import Scorer

    scorer = Scorer(Audit.open(workspace).manifest)
    triples = scorer.context.graph.incidence.triples
    rows = range(min(scorer.context.graph.size, SCORED))

    def measure_rates(score: Callable[..., Any]) -> Figures:
        warming = next(iterate_batches(len(rows)))[:2000]
        score(triples[warming], warming)
        began, cpu = time.monotonic(), time.process_time()
        for batch in iterate_batches(len(rows)):
            score(triples[batch], batch)
        spent = {"second": time.monotonic() - began, "cpu_second": time.process_time() - cpu}
        return {f"per_{unit}": round(len(rows) / amount) for unit, amount in spent.items()}

    results: Figures = {"triples": scorer.context.graph.size}
    for name, score in {
        "local_view": scorer.context.network.judge,
        "sources": scorer.score,
    }.items():
        with ThreadPoolExecutor(1) as thread:
            running, heap = thread.submit(measure_rates, score), 0
            while not running.done():
                memory = psutil.Process().memory_info()
                heap = max(heap, memory.rss - memory.shared)
                time.sleep(0.01)
        results[name] = running.result() | {"heap_mib": heap >> 20}
    return results


def measure_start(bench: Bench) -> Iterator[Figures]:
    """The least of three runs, so with the files in the system's cache."""
    large = bench.locate_workspace(GraphShape(bench.sizes[-1]))
    [suspect] = Audit.open(large).scores(top=1).to_pylist()  # which has repairs to look up
    head, relation, tail = (suspect[part] for part in TRIPLE_COLUMNS)
    commands = {
        "--help": [],
        "info": [large],
        "explain": [large, head, relation, tail],
        "predict": [large, "--head", head, "--relation", relation],
    }
    for name, arguments in commands.items():
        yield {"command": name, "seconds": min(_time_command(name, *arguments) for _ in range(3))}
    small = bench.create_graph(GraphShape(1000, 150, 30)) / "triples.tsv"
    with tempfile.TemporaryDirectory() as empty, override_environment({"NUMBA_CACHE_DIR": empty}):
        for name in ("first audit", "audit"):
            yield {
                "command": name,
                "seconds": _time_command("audit", small, "--out", Path(empty, name)),
            }


def _time_command(*arguments: Any) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "aeke", *map(os.fspath, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return round(time.monotonic() - began, 2)


MEASURES = {
    measure.__name__.removeprefix("measure_"): measure
    for measure in (measure_audit, measure_shapes, measure_prepare, measure_scoring, measure_start)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measures", nargs="+", choices=MEASURES)
    parser.add_argument("--work", type=Path, required=True, help="graphs are kept here")
    parser.add_argument("--sizes", type=int, nargs="+", default=[240_000, 2_400_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--memory-limit", default="4GiB")
    parser.add_argument("--config", type=Path, help="for the audits")
    parser.add_argument("--side-files", action="store_true", help="give types and attributes too")
    options = vars(parser.parse_args())
    for name in options.pop("measures"):
        for figures in MEASURES[name](Bench(**options)):
            print(json.dumps({"measure": name} | figures), flush=True)


if __name__ == "__main__":
    main()
