"""Two Ray workers against one process, each of one thread, on a graph with uniform errors.

training: the time of the default training, and P@5% after it
memory:   each worker's share of the entity table
"""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import torch

import aeke
from aeke import progress
from aeke.models.config import ModelConfig
from aeke.store.location import Location
from aeke.training.distributed import DistributedContext
from aeke.training.table import ShardedTable
from aeke.workflows.resources import Resources
from benchmarks import harness

LARGE_TABLE = 4_000_000  # entities: a table of 1 GB, which shows in a process's memory


class Stopwatch(progress.Reporter):
    """Times the training loop, from the first step to the end of the last checkpoint."""

    seconds = 0.0

    @contextmanager
    def track_task(self, name: str, total: float, done: float) -> Iterator[progress.Advance]:
        began = time.monotonic()
        with super().track_task(name, total, done) as advance:
            yield advance
        if name == "Training":
            self.seconds = round(time.monotonic() - began, 2)


def prepare_workspace(case: Path, name: str) -> aeke.Audit:
    shutil.rmtree(case / name, ignore_errors=True)
    return aeke.prepare_graph(case / "triples.tsv", case / name, method="aeke")


def measure_training(cases: harness.Cases, case: Path) -> dict[str, Any]:
    progress.set_reporter(watch := Stopwatch())
    loops, stages = {}, {}
    for workers in (1, 2):
        trained = prepare_workspace(case, f"workers-{workers}").train(workers=workers)
        loops[workers], stages[workers] = watch.seconds, trained.manifest.stages["train"].seconds
        trained.score()
    times = {"loop_seconds": loops, "with_start_up": stages, "speed_up": loops[1] / loops[2]}
    return times | compare_runs(cases, case, ["workers-1", "workers-2"])


def compare_runs(cases: harness.Cases, case: Path, names: list[str]) -> dict[str, Any]:
    scores = [aeke.open(case / name).manifest.read("scores")["confidence"] for name in names]
    grades = {name: cases.grade_workspace(case, case / name) for name in names}
    return grades | {"correlation": round(float(np.corrcoef(scores)[0, 1]), 4)}


def measure_memory(cases: harness.Cases, case: Path) -> dict[str, Any]:
    entities = prepare_workspace(case, "memory").info()["entities"]
    dim = ModelConfig().embedding_dim

    def measure() -> None:
        context, shares = DistributedContext.get_current(), {}
        for rows in (entities, LARGE_TABLE):
            before = psutil.Process().memory_info().rss
            table = ShardedTable(rows, dim, 0.1, context)
            table.initialise_weights(0)
            grown, whole = psutil.Process().memory_info().rss - before, 4 * rows * (dim + 1)
            shares[rows] = {"held": (table.weights.nbytes + table.squares.nbytes) / whole}
        shares[LARGE_TABLE]["resident"] = grown / whole
        (case / f"share-{context.rank}.json").write_text(json.dumps(shares))

    with Resources(workers=2).open_runner(Location.of(case / "memory")) as runner:
        runner.launch(measure)
    return {f"worker {n}": json.loads((case / f"share-{n}.json").read_text()) for n in (0, 1)}


MEASURES = {"training": measure_training, "memory": measure_memory}


def main() -> None:
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("measures", nargs="+", choices=MEASURES)
    parser.add_argument("--graph", default="fb15k-237")
    arguments = parser.parse_args()
    arguments.work = arguments.work.resolve()
    cases = harness.Cases.from_arguments(arguments)
    case = cases.create_case(arguments.graph, "uniform")
    torch.set_num_threads(1)
    pa.set_cpu_count(2)  # the cores that a local Ray divides among its workers
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in arguments.measures:
        print(json.dumps({name: MEASURES[name](cases, case)}), flush=True)


if __name__ == "__main__":
    main()
