"""Measure how detection depends on a graph's number of domains, and on the audit's seed.

    python -m benchmarks.detection --data DATA --work WORK [--copies N ...] PART ...

domains  disjoint copies of yago15k with opaque ids, each with `slot` errors of its own
seeds    the overlap of the 100 least trusted triples of untouched db15k, between two seeds
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

import aeke
from benchmarks.grader import datasets
from benchmarks.harness import Cases, build_case_parser, run_aeke

type Figures = Iterator[dict[str, Any]]


def run_audit(workspace: Path, *options: Any) -> dict[str, Any]:
    """Skip the embeddings and the repairs, which change no confidence."""
    (config := workspace.with_suffix(".toml")).write_text("repairs = false\n")
    arguments = "--out", workspace, "--config", config, "--epochs", 0
    summary, cost = run_aeke("audit", *options, *arguments)
    return {"anomaly_rate": summary["anomaly_rate"]} | asdict(cost)


def write_copies(cases: Cases, count: int) -> Path:
    """Return the directory of a case with `count` copies, which share only their relations."""
    copies = [
        replace(cases, seed=cases.seed + i).create_case("yago15k", "slot") for i in range(count)
    ]

    def hash_id(copy: Path, entity: str) -> str:
        return blake2b(f"{copy.name} {entity}".encode(), digest_size=8).hexdigest()

    (case := cases.work / f"copies_{count}_{cases.seed}").mkdir(exist_ok=True)
    for name in ("triples.tsv", "errors.tsv"):
        rows = (
            (hash_id(copy, head), relation, hash_id(copy, tail))
            for copy in copies
            for head, relation, tail in datasets.read_triples(copy / name)
        )
        datasets.write_rows(case / name, rows)
    return case


def measure_domains(cases: Cases, arguments: argparse.Namespace) -> Figures:
    for count in arguments.copies:
        case = write_copies(cases, count)
        figures = run_audit(case / "workspace", case / "triples.tsv")
        yield {"copies": count} | figures | cases.grade_workspace(case, case / "workspace")


def measure_seeds(cases: Cases, arguments: argparse.Namespace) -> Figures:
    directory, least_trusted = cases.data / "db15k", []
    inputs = *datasets.find_triple_files(directory), *datasets.get_side_file_options(directory)
    for seed in (0, 1):
        run_audit(workspace := cases.work / f"db15k_seed_{seed}", *inputs, "--seed", seed)
        rows = aeke.open(workspace).scores(100).to_pylist()
        least_trusted.append({(row["head"], row["relation"], row["tail"]) for row in rows})
    yield {"same_top_100": len(set.intersection(*least_trusted))}


PARTS = {"domains": measure_domains, "seeds": measure_seeds}


def main() -> None:
    parser = build_case_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=[*PARTS], metavar="PART")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 2, 20])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        for figures in PARTS[part](Cases.from_arguments(arguments), arguments):
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
