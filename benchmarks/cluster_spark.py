"""Prepare a graph with a hub on Spark, check it against DuckDB, and look for slow tasks.

One entity is the head of a tenth of the triples. spark-submit goes to the cluster that the shell
points at, such as the one of cluster/local.sh.
"""

import argparse
import json
import shutil
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import aeke
from aeke.store.schemas import PREPARED
from benchmarks import harness

JOB = Path(__file__).parents[1] / "spark_jobs" / "prepare.py"
FILES, RELATIONS, TRIPLES_PER_ENTITY = 10, 200, 5
MIN_SHARE = 0.02  # of all the tasks' time; a stage with less is too short to matter


def write_graph(directory: Path, triples: int) -> None:
    rng, rows = np.random.default_rng(0), triples // FILES
    directory.mkdir(parents=True)
    for file in range(FILES):
        head, tail = rng.integers(1, triples // TRIPLES_PER_ENTITY, (2, rows))
        head[::10] = 0
        ids = {"head": head, "relation": rng.integers(0, RELATIONS, rows), "tail": tail}
        columns = {
            name: pc.binary_join_element_wise(
                "P" if name == "relation" else "Q", pa.array(values).cast(pa.string()), ""
            )
            for name, values in ids.items()
        }
        pq.write_table(pa.table(columns), directory / f"part-{file}.parquet")


def stages_of(log: Path) -> list[dict[str, Any]]:
    """For each stage that matters, its slowest task against its median one."""
    tasks = defaultdict(list)
    for event in map(json.loads, log.read_text().splitlines()):
        if event["Event"] == "SparkListenerTaskEnd" and (metrics := event.get("Task Metrics")):
            shuffled = metrics["Shuffle Read Metrics"]["Total Records Read"]
            times = metrics["Executor Run Time"] / 1e3, metrics["Executor CPU Time"] / 1e9
            tasks[event["Stage ID"]].append((*times, shuffled))
    total = sum(task[0] for stage in tasks.values() for task in stage)
    stages = []
    for number, stage in tasks.items():
        seconds, cpu_seconds, rows = zip(*stage, strict=True)
        if sum(seconds) >= MIN_SHARE * total:
            spread = {"seconds": seconds, "cpu_seconds": cpu_seconds, "shuffled_rows": rows}
            stages.append(
                {"stage": number, "tasks": len(stage), "share": round(sum(seconds) / total, 2)}
                | {name: [round(median(v), 2), round(max(v), 2)] for name, v in spread.items()}
            )
    return stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="on a disk that executors see")
    parser.add_argument("--triples", type=int, default=10_000_000)
    parser.add_argument("--partitions", type=int, default=64, help="of each shuffle")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    graph, events = work / f"graph-{arguments.triples}", work / "events"
    if not graph.exists():
        write_graph(graph, arguments.triples)
    for directory in (events, work / "spark", work / "duckdb"):
        shutil.rmtree(directory, ignore_errors=True)
    events.mkdir()

    settings = {"eventLog.enabled": "true", "eventLog.dir": events.as_uri()}
    settings |= {"eventLog.compress": "false", "eventLog.rolling.enabled": "false"}
    settings |= {"executor.memory": "2g", "sql.shuffle.partitions": arguments.partitions}
    options = [f"--conf=spark.{name}={value}" for name, value in settings.items()]
    began = time.monotonic()
    subprocess.run(["spark-submit", *options, JOB, graph, "--out", work / "spark"], check=True)
    seconds = round(time.monotonic() - began)
    _, duckdb = harness.run_aeke("prepare", graph, "--out", work / "duckdb")

    spark_manifest, duckdb_manifest = (
        aeke.open(work / engine).manifest for engine in ("spark", "duckdb")
    )
    equal = all(
        a.cast(b.schema) == b
        for table in PREPARED
        for a, b in zip(
            spark_manifest.iter_shards(table), duckdb_manifest.iter_shards(table), strict=True
        )
    )
    print("Of each stage: [the median task, the largest]")
    for stage in stages_of(next(events.glob("[!.]*"))):
        print(json.dumps(stage))
    summary = {
        "triples": spark_manifest.count_rows("triples"),
        "equal_to_duckdb": equal,
        "spark_seconds": seconds,
    }
    print(json.dumps(summary | {"duckdb_seconds": duckdb.seconds}))


if __name__ == "__main__":
    main()
