"""Extrapolate to billions of triples, from the costs behind `audit --dry-run` and real batches.

python -m benchmarks.scale WORKSPACE
"""

import argparse
import json
import tempfile
from pathlib import Path

import aeke
from aeke.cli.text import print_table
from aeke.evaluation.synthetic import NELL_ENTITIES_PER_TRIPLE
from aeke.graph.stored import StoredGraph
from aeke.training.paper.trainer import PaperTrainer
from aeke.workflows.config import make_config
from aeke.workflows.estimate import format_bytes
from aeke.workflows.estimate_costs import STAGES
from aeke.workflows.estimate_size import Size

STEPS = 10
ON_RAY = make_config(None, {"workers": 2})


def estimate_exchange(graph: StoredGraph) -> dict[str, float]:
    """What a step of training sends between workers, were every row another worker's."""
    with tempfile.TemporaryDirectory() as scratch:
        trainer = PaperTrainer(graph, ON_RAY.model, ON_RAY.train, 0, Path(scratch))
        shares = [trainer.host_sampler.sample_batch(step) for step in range(STEPS)]
    rows = sum(len(one.batch.entities) for one in shares) / sum(len(one.rows) for one in shares)
    each_row = 8 + 2 * 4 * ON_RAY.model.embedding_dim  # its place, its values, and their gradients
    return {
        "rows_per_triple": round(rows, 1),
        "bytes_per_triple": round(rows * each_row),
        "dense_bytes": 4 * sum(parameter.numel() for parameter in trainer.model.parameters()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", help="of a large graph, prepared at least")
    parser.add_argument("--triples", type=float, nargs="+", default=[1e9, 1e10])
    asked = parser.parse_args()
    print(json.dumps(estimate_exchange(StoredGraph(aeke.open(asked.workspace).manifest))))
    for triples in map(int, asked.triples):
        size = Size(triples, 0, 0, triples, round(triples * NELL_ENTITIES_PER_TRIPLE), 200)
        rows = [
            (
                name,
                round(cost.cpu_seconds / 3600),
                *map(format_bytes, (cost.memory, cost.stored, cost.cached)),
            )
            for name, stage in STAGES.items()
            if (cost := stage(size, ON_RAY))
        ]
        print(f"\n{size}")
        print_table([("stage", "CPU-hours", "heap", "stored", "each node's cache"), *rows])


if __name__ == "__main__":
    main()
