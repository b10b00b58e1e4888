"""Write a case: a graph with planted errors, and the list of them."""

import argparse
import random
import re
from pathlib import Path

from benchmarks.grader import datasets
from benchmarks.grader.datasets import Triple
from benchmarks.grader.independent_errors import INDEPENDENT_KINDS
from benchmarks.grader.noisy_graph import NoisyGraph
from benchmarks.grader.random_errors import RANDOM_KINDS, plant_random_errors
from benchmarks.grader.realistic_errors import REALISTIC_KINDS

GENERATORS = REALISTIC_KINDS | INDEPENDENT_KINDS


def build_noise_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument(
        "kind",
        help=f"{', '.join(RANDOM_KINDS)}; several of those joined by +; mixed (all five); "
        f"{', '.join(GENERATORS)}; or labelled (the false rows of test_labels.tsv.gz)",
    )
    parser.add_argument("--rate", type=float, default=0.05, help="the errors' share of the result")
    parser.add_argument(
        "--replace",
        action="store_true",
        help="remove each error's source triple (first five kinds)",
    )
    parser.add_argument(
        "--part",
        choices=("all", "train"),
        default="all",
        help="train: plant in the training split, and write valid.tsv and test.tsv too",
    )
    return parser


def read_names(directory: Path, triples: set[Triple]) -> dict[str, str]:
    """Return the data set's names or, without any, the ids that contain a word."""
    if (path := directory / "names.tsv.gz").exists():
        return {row[0]: row[1] for row in datasets.read_rows(path)}
    entities = {entity for triple in triples for entity in triple[::2]}
    return {
        entity: re.sub(r"^concept[_:][a-z]+[_:]", "", entity)  # NELL's ids start with a type
        for entity in entities
        if re.search(r"[^\W\d_]{3}", entity) and not entity.startswith("/m/")
    }


def write_case(
    directory: Path, noise: argparse.Namespace, seed: int, output_directory: Path
) -> None:
    """Plant `noise`, as parsed by `build_noise_parser`, in the data set in `directory`.

    Writes the shuffled graph as triples.tsv, the errors as errors.tsv and, row for row, the true
    triples that they were made from as sources.tsv, which is written last.
    """
    rng, splits = random.Random(seed), datasets.load_splits(directory)
    known = set().union(*splits.values())
    true = known if noise.part == "all" else splits["train"]
    graph = NoisyGraph(true, known, read_names(directory, true))
    if noise.kind == "labelled":
        labels = datasets.read_labels(directory / "test_labels.tsv.gz")
        graph.source_by_error = {
            t: None for t, is_true in labels.items() if not is_true and t not in known
        }
    elif noise.kind in GENERATORS:
        GENERATORS[noise.kind](graph, noise.rate, rng)
    else:
        kinds = RANDOM_KINDS if noise.kind == "mixed" else noise.kind.split("+")
        plant_random_errors(graph, kinds, noise.rate, noise.replace, rng)

    triples, errors = graph.list_triples(), sorted(graph.source_by_error)
    rng.shuffle(triples)
    tables = {"triples": triples, "errors": errors}
    if noise.part == "train":
        tables |= {name: sorted(splits[name]) for name in ("valid", "test")}
    tables["sources"] = [graph.source_by_error[error] or ("", "", "") for error in errors]
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        datasets.write_rows(output_directory / f"{name}.tsv", rows)
