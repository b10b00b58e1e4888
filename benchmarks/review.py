"""What verdicts teach and measure, with a script answering from public labels.

stale     kgeval-nell, 300 verdicts in rounds of 50: the AUC on a third that is never asked about,
          and the errors found when all may be asked
guesses   codex-s, with valid_labels as verdicts: the accuracy of `flagged` on test_labels
interval  samples of 300 for accuracy, on fb15k-237 `mixed` and kgeval-nell: how often the interval
          holds the truth, and its cost against a simple random sample of the same width
"""

import csv
import gzip
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import aeke
from aeke.feedback.accuracy_interval import estimate_error_rate, select_reviewed_prefix
from aeke.feedback.accuracy_sample import draw_stratified_sample
from aeke.metrics.detection import compute_detection_metrics
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.store.verdicts import VERDICTS_DIRECTORY
from aeke.workflows.result import Audit
from benchmarks import harness

Triple = tuple[str, ...]
ROUNDS, ROUND, SIMULATED, SAMPLE = 6, 50, 2000, 300


def audit_graph(triples: Path, workspace: Path, **side: Path) -> Audit:
    """With no verdicts. AEKE's training and the repairs do not bear on the confidence."""
    shutil.rmtree(workspace / VERDICTS_DIRECTORY, ignore_errors=True)
    if (workspace / "log").exists():
        return aeke.open(workspace)
    result = aeke.audit(triples, workspace, epochs=0, config={"repairs": False}, **side)
    (workspace / "report.html").unlink()  # or each review would write it again
    return result


def read_label_map(file: Path) -> dict[Triple, bool]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        rows = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {tuple(row[:3]): row[3] == "1" for row in rows}


def list_triples(table: pa.Table) -> list[Triple]:
    return list(zip(*(table[part].to_pylist() for part in TRIPLE_COLUMNS), strict=True))


def load_nell(cases: harness.Cases) -> tuple[Audit, dict[Triple, bool]]:
    data = cases.data / "kgeval-nell"
    result = audit_graph(
        data / "triples.tsv.gz", cases.work / data.name, types=data / "types.tsv.gz"
    )
    return result, read_label_map(data / "labels.tsv.gz")


def collect_verdicts(
    result: Audit, truth: dict[Triple, bool], barred: set[Triple], seed: int
) -> list[Triple]:
    """Each round answers the first rows of a sheet that may be asked about."""
    asked: list[Triple] = []
    for _ in range(ROUNDS):
        size, allowed = ROUND, asked[:0]
        while len(allowed) < ROUND:
            sheet = list_triples(result.sample(size, seed=seed))
            allowed = [triple for triple in sheet if triple not in barred][:ROUND]
            size += 2 * (ROUND - len(allowed))
        result.review([(*triple, truth[triple]) for triple in allowed])
        asked += allowed
    return asked


def measure_stale(cases: harness.Cases, seeds: range) -> dict[str, Any]:
    aucs, results = [], []
    for seed in seeds:
        result, truth = load_nell(cases)
        every = sorted(truth)
        third = np.random.default_rng(seed).permutation(len(every))[: len(every) // 3]
        barred = {every[index] for index in third}
        collect_verdicts(result, truth, barred, seed)
        scores = result.scores()
        scores = scores.filter([triple in barred for triple in list_triples(scores)])
        wrong = np.array([not truth[triple] for triple in list_triples(scores)])
        confidence, flagged = (scores[name].to_numpy() for name in ("confidence", "flagged"))
        aucs.append(compute_detection_metrics(confidence, wrong, flagged)["auc"])
        results.append(
            sum(not truth[triple] for triple in collect_verdicts(*load_nell(cases), set(), seed))
        )
    return {
        name: {"mean": np.mean(values).round(4), "sd": np.std(values).round(4)}
        for name, values in (("auc", aucs), ("errors_found", results))
    }


def measure_guesses(cases: harness.Cases, _: range) -> dict[str, Any]:
    data = cases.data / "codex-s"
    workspace, truth = cases.work / data.name, read_label_map(data / "test_labels.tsv.gz")
    audit_graph(data / "train.tsv.gz", workspace)
    asked, checked = cases.work / "asked.tsv", cases.work / "checked.parquet"
    asked.write_text("".join("\t".join(triple) + "\n" for triple in truth))

    def compute_accuracy() -> float:
        harness.run_aeke(
            "score", workspace, "--triples", asked, "--prior", 0.5, "--separately", "--to", checked
        )
        flagged = pq.read_table(checked)["flagged"].to_numpy()
        return round(float(np.mean(flagged != np.array([*truth.values()]))), 4)

    before = compute_accuracy()
    cost = harness.run_aeke("review", workspace, "--verdicts", data / "valid_labels.tsv.gz")[1]
    return {"without_verdicts": before, "accuracy": compute_accuracy(), "review": vars(cost)}


def measure_interval(cases: harness.Cases, seeds: range) -> dict[str, Any]:
    case = cases.create_case("fb15k-237", "mixed")
    errors = {tuple(row.split("\t")) for row in (case / "errors.tsv").read_text().splitlines()}
    result, truth = load_nell(cases)
    graphs = {"fb15k-237 mixed": (audit_graph(case / "triples.tsv", case / "reviewed"), errors)}
    graphs["kgeval-nell"] = result, {triple for triple, true in truth.items() if not true}
    return {name: simulate_samples(*graph, seeds.start) for name, graph in graphs.items()}


def simulate_samples(result: Audit, errors: set[Triple], seed: int) -> dict[str, float]:
    scores, rng = result.scores(), np.random.default_rng(seed)
    wrong = np.array([triple in errors for triple in list_triples(scores)], float)
    doubt, rate, results = 1 - scores["confidence"].to_numpy(), wrong.mean(), []
    for _ in range(SIMULATED):
        rows, stratum, probability = draw_stratified_sample(doubt, SAMPLE, rng)
        counts = select_reviewed_prefix(stratum, probability, np.ones(SAMPLE, bool), wrong[rows])
        assert counts
        results.append(estimate_error_rate([counts]))
    estimate, low, high = np.array(results).T
    # The size at which the usual interval of a simple random sample is as wide.
    simple = rate * (1 - rate) * (2 * 1.96 / (high - low).mean()) ** 2
    figures = {
        "accuracy": 1 - rate,
        "mean_estimate": 1 - estimate.mean(),
        "coverage": np.mean((low <= rate) & (rate <= high)),
        "width": (high - low).mean(),
        "verdicts_against_simple": SAMPLE / (simple / (1 + simple / len(wrong))),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}


def main() -> None:
    parts = {
        part.__name__.removeprefix("measure_"): part
        for part in (measure_stale, measure_guesses, measure_interval)
    }
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--first-seed", type=int, default=0, help="of the samples")
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for name in arguments.parts:
        print(
            json.dumps({name: parts[name](harness.Cases.from_arguments(arguments), seeds)}),
            flush=True,
        )


if __name__ == "__main__":
    main()
