"""How long a training step takes as the entity table grows, and what preparing the graph costs.

    python -m benchmarks.table_size --work WORK [--entities 100000 10000000]

The graphs are synthetic: a ring, in which every entity has two triples, and as many triples again
between random entities. So a batch has the same shape at every size.
"""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aeke.graph.stored import StoredGraph
from aeke.models.config import ModelConfig
from aeke.store.workspace import Workspace
from aeke.training.config import TrainConfig
from aeke.training.paper.trainer import PaperTrainer
from benchmarks.harness import run_aeke

STEP = TrainConfig(micro_batch=256, micro_batches=4)  # left to itself, a step grows with the graph
RELATIONS, WARM_UP, STEPS = 200, 10, 100


def write_graph(file: Path, entities: int) -> None:
    rng, ring = np.random.default_rng(0), np.arange(entities)
    columns = {
        "head": np.concatenate([ring, rng.integers(entities, size=entities)]),
        "relation": rng.integers(RELATIONS, size=2 * entities),
        "tail": np.concatenate([np.roll(ring, 1), rng.integers(entities, size=entities)]),
    }
    pq.write_table(pa.table({k: pa.array(v).cast(pa.string()) for k, v in columns.items()}), file)


def step_milliseconds(workspace: Path) -> float:
    """The median, sampling included."""
    graph, times = StoredGraph(Workspace.open(workspace).get_latest_work()), []
    with tempfile.TemporaryDirectory(dir=workspace) as scratch:
        trainer = PaperTrainer(graph, ModelConfig(), STEP, 0, Path(scratch))
        trainer.load_state(None)
        for step in range(WARM_UP + STEPS):
            began = time.perf_counter()
            trainer.train_step(step)
            times.append(time.perf_counter() - began)
    return round(1000 * statistics.median(times[WARM_UP:]), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--entities", type=int, nargs="+", default=[100_000, 10_000_000])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for entities in arguments.entities:
        file, workspace = arguments.work / f"{entities}.parquet", arguments.work / str(entities)
        write_graph(file, entities)
        info, cost = run_aeke("prepare", file, "--out", workspace, "--memory-limit", "4GiB")
        figures = {"entities": entities, "triples": info["triples"], "prepare": asdict(cost)}
        print(json.dumps(figures | {"step_ms": step_milliseconds(workspace)}), flush=True)


if __name__ == "__main__":
    main()
