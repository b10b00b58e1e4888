"""Our half of benchmarks/peers.py: the work of links_peers.py, with the same names and results.

python -m benchmarks.links_speed biggraph|pykeen|evaluator DIRECTORY
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import aeke
from aeke.formats.reading import read_triples
from aeke.graph.dictionaries import encode_triples
from aeke.graph.stored import StoredGraph
from aeke.metrics.ranks import compute_rank_metrics
from aeke.models.answers import build_directed_triples
from aeke.models.embedding import Embedding
from aeke.training.links.job import load_embedding
from aeke.training.links.trainer import LinkTrainer
from benchmarks.links_peers import EPOCHS, PARTS, compute_rate

# Neither peer has a penalty or a second loss. A triple has 15 negatives on each side, 7 from its
# group, where PyKEEN's has one in all.
PLAIN = {"epochs": EPOCHS, "held_out": 0, "penalty": 0, "relation_weight": 0}
AS_BIGGRAPH = PLAIN | {"dim": 200, "group": 50, "groups": 20, "negatives": 50}
AS_PYKEEN = PLAIN | {"dim": 100, "group": 8, "groups": 128, "negatives": 8}


def train_model(directory: Path, model: str, settings: dict[str, int]) -> tuple[aeke.Audit, dict]:
    epoch_ends, end_epoch = [], LinkTrainer.end_epoch

    def record_epoch_end(trainer: LinkTrainer) -> None:
        end_epoch(trainer)
        epoch_ends.append(time.process_time())

    LinkTrainer.end_epoch = record_epoch_end
    result = aeke.open(directory / "workspace").train({"links": settings}, model=model)
    speed = compute_rate(directory, epoch_ends)
    # Only the scores count: two sides, a multiply and an add, and once forward for twice back.
    operations = 2 * (settings["group"] + settings["negatives"]) * settings["dim"] * 2 * 3
    return result, {"triples_per_cpu_second": speed, "flops": speed * operations}


def run_biggraph(directory: Path) -> dict[str, Any]:
    result, figures = train_model(directory, "complex", AS_BIGGRAPH)
    result.evaluate(links=directory / "some.tsv")  # start-up is left out, as it is for the peer
    start_time = time.process_time()
    mrr = result.evaluate(links=directory / "test.tsv", known=directory / "valid.tsv")["mrr"]
    seconds, graph = time.process_time() - start_time, StoredGraph(result.manifest)
    queries = len(
        np.unique(
            build_directed_triples(_encode_known(graph, directory / "test.tsv"))[:, :2], axis=0
        )
    )
    operations = queries * graph.entities * AS_BIGGRAPH["dim"] * 2
    return figures | {
        "mrr": mrr,
        "ranking_cpu_seconds": seconds,
        "ranking_flops": operations / seconds,
    }


def run_evaluator(directory: Path) -> dict[str, Any]:
    """Evaluate the ComplEx vectors from `run_biggraph`, and save them for PyKEEN to evaluate."""
    manifest = aeke.open(directory / "workspace").manifest
    graph, model = StoredGraph(manifest), load_embedding(manifest)
    valid = _encode_known(graph, directory / "valid.tsv")
    test = _encode_known(graph, directory / "some.tsv")
    known = np.concatenate([graph.incidence.triples, valid])
    entities, relations = np.array(model.vectors), model.function.relations.detach().numpy()
    entities[1::4] = entities[::4][: len(entities[1::4])]  # so that many ranks tie
    np.savez(
        directory / "vectors.npz", entities=entities, relations=relations, known=known, test=test
    )
    return compute_rank_metrics(
        Embedding(model.function, entities, model.graph).compute_ranks(test, valid)
    )


def run_pykeen(directory: Path) -> dict[str, Any]:
    result, figures = train_model(directory, "transe", AS_PYKEEN)
    known = [directory / f"{part}.tsv" for part in PARTS[1:]]
    return figures | {"mrr": result.evaluate(links=directory / "some.tsv", known=known)["mrr"]}


def _encode_known(graph: StoredGraph, file: Path) -> np.ndarray:
    ids = encode_triples(graph, read_triples(file))
    return ids[(ids >= 0).all(axis=1)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    measure = {"biggraph": run_biggraph, "pykeen": run_pykeen, "evaluator": run_evaluator}[
        sys.argv[1]
    ]
    print(json.dumps(measure(Path(sys.argv[2]))))
