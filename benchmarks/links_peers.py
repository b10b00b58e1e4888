"""The peers' half of benchmarks/peers.py, which runs it with the peers' own Python.

    python links_peers.py biggraph|pykeen|evaluator DIRECTORY

DIRECTORY holds train.tsv, valid.tsv, test.tsv and a sample of it, some.tsv. The last line
is JSON. Start-up, and the first epoch with it, is left out of every time.
"""

import json
import multiprocessing
import os
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

PARTS = ("train", "valid", "test")
EPOCHS = 3


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its running workers."""
    ticks = 0
    for child in multiprocessing.active_children():
        ticks += sum(map(int, Path(f"/proc/{child.pid}/stat").read_text().split()[13:15]))
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def compute_rate(directory: Path, epoch_ends: list[float]) -> int:
    triples = len((directory / "train.tsv").read_bytes().splitlines())
    return round(triples / min(after - before for before, after in pairwise(epoch_ends)))


def run_biggraph(directory: Path) -> dict[str, float]:
    import attr
    from torchbiggraph.config import parse_config
    from torchbiggraph.converters.import_from_tsv import convert_input_data
    from torchbiggraph.eval import do_eval_and_report_stats
    from torchbiggraph.filtered_eval import FilteredRankingEvaluator
    from torchbiggraph.train import train_and_report_stats

    work = directory / "biggraph"
    edges = [str(work / part) for part in PARTS]
    relation = {"name": "all", "lhs": "all", "rhs": "all", "operator": "complex_diagonal"}
    config = parse_config(
        {"entity_path": str(work), "edge_paths": edges, "checkpoint_path": str(work / "model")}
        | {"entities": {"all": {"num_partitions": 1}}, "relations": [relation]}
        | {"dynamic_relations": True, "dimension": 200, "global_emb": False, "comparator": "dot"}
        | {"num_batch_negs": 50, "num_uniform_negs": 50, "batch_size": 1000, "loss_fn": "softmax"}
        | {"lr": 0.1, "num_epochs": EPOCHS, "eval_fraction": 0.0, "workers": 1}
    )
    files = [directory / f"{part}.tsv" for part in PARTS]
    tables = config.entities, config.relations, config.entity_path, config.edge_paths
    convert_input_data(*tables, files, 0, 2, 1, dynamic_relations=True)
    epochs = train_and_report_stats(attr.evolve(config, edge_paths=edges[:1]))
    epoch_ends = [get_cpu_seconds() for _ in epochs]

    # The test links twice, of which the second time counts: the first starts the worker.
    all_negatives = [attr.evolve(relation, all_negs=True) for relation in config.relations]
    config = attr.evolve(
        config, edge_paths=edges[2:] * 2, relations=all_negatives, num_uniform_negs=0
    )
    start_time = get_cpu_seconds()
    evaluator = FilteredRankingEvaluator(config, edges)
    filtering = get_cpu_seconds() - start_time
    stats = do_eval_and_report_stats(config, evaluator=evaluator)
    (first, _), (second, result) = (
        (get_cpu_seconds(), s) for _, part, s in stats if part is not None
    )
    return {
        "triples_per_cpu_second": compute_rate(directory, epoch_ends),
        "ranking_cpu_seconds": round(second - first + filtering, 2),
        "mrr": result.metrics["mrr"],
    }


def run_pykeen(directory: Path) -> dict[str, float]:
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import TransE
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback
    from pykeen.triples import TriplesFactory

    epoch_ends = []

    class EpochTimer(TrainingCallback):
        def post_epoch(self, *_: object, **__: object) -> None:
            epoch_ends.append(get_cpu_seconds())

    triples = TriplesFactory.from_path(directory / "train.tsv")
    model = TransE(triples_factory=triples, embedding_dim=100, random_seed=0)
    loop = SLCWATrainingLoop(model=model, triples_factory=triples)
    loop.train(triples, num_epochs=EPOCHS, batch_size=1024, use_tqdm=False, callbacks=EpochTimer())
    ids = {"entity_to_id": triples.entity_to_id, "relation_to_id": triples.relation_to_id}
    sample, *known = (
        TriplesFactory.from_path(directory / f"{part}.tsv", **ids).mapped_triples
        for part in ("some", *PARTS)
    )
    ranks = RankBasedEvaluator().evaluate(
        model, sample, 8, additional_filter_triples=known, use_tqdm=False
    )
    mrr = ranks.get_metric("both.realistic.mrr")
    return {"triples_per_cpu_second": compute_rate(directory, epoch_ends), "mrr": mrr}


def run_evaluator(directory: Path) -> dict[str, float]:
    """PyKEEN's filtered ranks of the scores that the vectors in vectors.npz give, as ComplEx."""
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import FixedModel
    from pykeen.triples import CoreTriplesFactory

    arrays = {name: torch.from_numpy(a) for name, a in np.load(directory / "vectors.npz").items()}
    entities, (to_tail, to_head) = arrays["entities"], arrays["relations"].chunk(2, dim=1)

    def score_all(entity: torch.Tensor, relation: torch.Tensor) -> torch.Tensor:
        query = torch.complex(*entity.chunk(2, dim=1)) * torch.complex(*relation.chunk(2, dim=1))
        return torch.hstack([query.real, query.imag]) @ entities.T

    class StoredComplEx(FixedModel):
        def score_t(self, batch: torch.Tensor, **_: object) -> torch.Tensor:
            return score_all(entities[batch[:, 0]], to_tail[batch[:, 1]])

        def score_h(self, batch: torch.Tensor, **_: object) -> torch.Tensor:
            return score_all(entities[batch[:, 1]], to_head[batch[:, 0]])

    model = StoredComplEx(
        triples_factory=CoreTriplesFactory(arrays["known"], len(entities), len(to_tail))
    )
    results = RankBasedEvaluator().evaluate(
        model, arrays["test"], 256, additional_filter_triples=[arrays["known"]], use_tqdm=False
    )
    names = ("mrr", "hits@1", "hits@3", "hits@10")
    return {name: results.get_metric(f"both.realistic.{name}") for name in names}


if __name__ == "__main__":
    torch.set_num_threads(1)
    peer = {"biggraph": run_biggraph, "pykeen": run_pykeen, "evaluator": run_evaluator}[sys.argv[1]]
    print(json.dumps(peer(Path(sys.argv[2]))))
