"""Measure what each feature group adds to the network's local view.

    python -m benchmarks.ablation --data DATA --work WORK [GRAPH ...]

Each graph gets 5% `mixed` errors. Its examples are computed once, and one member of the ensemble is
trained on them without each group in turn. The scoreboard has the ablation of the evidence sources,
of which `groups` is the global view.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import aeke
from aeke.evidence.config import FusionConfig
from aeke.evidence.kinds import SINGLE_KINDS
from aeke.evidence.network.calibration import calibrate_classes
from aeke.evidence.network.classes import select_classes
from aeke.evidence.network.examples import ExampleBuilder
from aeke.evidence.network.training_set import TrainingSet
from aeke.features.companions import Companions
from aeke.features.context import load_feature_context
from aeke.features.extractor import FeatureExtractor
from aeke.graph.pool import SourcePool
from aeke.graph.stored import StoredGraph
from benchmarks import harness
from benchmarks.grader import datasets
from benchmarks.grader.metrics import compute_ranking_metrics, round_metrics

CONFIG = FusionConfig(networks=1)


def load_case(case: Path, data_directory: Path) -> tuple[StoredGraph, np.ndarray]:
    """Return the prepared graph, and the mask of its rows that are errors."""
    options = datasets.get_side_file_options(data_directory)
    side_files = {str(o)[2:]: path for o, path in zip(options[::2], options[1::2], strict=True)}
    prepared = aeke.prepare_graph(case / "triples.tsv", case / "ablation", **side_files)
    graph, errors = StoredGraph(prepared.manifest), set(datasets.read_triples(case / "errors.tsv"))
    entities, relations = (
        graph.load_table(n)["name"].to_pylist() for n in ("entities", "relations")
    )
    named = ((entities[h], relations[r], entities[t]) for h, r, t in graph.incidence.triples)
    return graph, np.array([triple in errors for triple in named])


def ablate_groups(graph: StoredGraph, is_error: np.ndarray) -> Iterator[dict[str, Any]]:
    context, rng = load_feature_context(graph), np.random.default_rng(0)
    pool = SourcePool.from_graph(graph.incidence, rng, context.entities.words)
    full = FeatureExtractor.fit(context, CONFIG.feature_groups, pool, graph.incidence, rng)
    classes = select_classes(SINGLE_KINDS, {"graph": pool, "domain": pool})
    classes = [one for one in classes if not one.is_in_place]
    companions = Companions.fit(context.graph, pool)
    builder = ExampleBuilder(full, graph.incidence, {"graph": pool}, companions, classes)
    examples = (
        builder.build_real_examples(np.arange(graph.size)),
        builder.build_single_examples(CONFIG.sample, rng),
    )
    for omitted in (None, *full.groups):
        extractor = replace(full, groups=[group for group in full.groups if group != omitted])
        columns = [full.names.index(name) for name in extractor.names]
        real, corruptions = (e | {"features": e["features"].take(columns, 1)} for e in examples)
        training_set = TrainingSet.assemble(
            extractor, companions, classes, CONFIG, real, corruptions, {}
        )
        network = calibrate_classes(training_set.train_in_process(CONFIG.steps, 0), training_set)
        logits = network.combine_ratios(network.compute_ratios(real["features"], real["relation"]))
        metrics = round_metrics(compute_ranking_metrics(1 / (1 + np.exp(logits)), is_error))
        yield {"without": omitted, "p@5%": metrics["p@5%"], "auc": metrics["auc"]}


def main() -> None:
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("graphs", nargs="*", default=["db15k", "yago15k", "wn18rr"])
    arguments = parser.parse_args()
    cases = harness.Cases.from_arguments(arguments)
    for name in arguments.graphs:
        for figures in ablate_groups(
            *load_case(cases.create_case(name, "mixed"), cases.data / name)
        ):
            print(json.dumps({"graph": name} | figures), flush=True)


if __name__ == "__main__":
    main()
