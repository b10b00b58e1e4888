"""Audit the graph that a language model extracted, with its sentences and without them.

python -m benchmarks.extracted --data DATA --work WORK
"""

import csv
import gzip
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import aeke
from benchmarks import harness
from benchmarks.grader.datasets import Triple, read_labels

GRAPH, TRIPLE_COLUMNS = "text2kg-wikidata", ["head", "relation", "tail"]


def compute_auc(confidences: np.ndarray, is_true: np.ndarray) -> float:
    true, false = confidences[is_true], confidences[~is_true]
    return round(float(mannwhitneyu(true, false).statistic) / len(true) / len(false), 3)


def measure_audit(file: Path, workspace: Path, labels: dict[Triple, bool]) -> dict[str, object]:
    info, cost = harness.run_aeke("audit", file, "--out", workspace, "--epochs", 0)
    result = aeke.open(workspace)
    scores = result.scores()
    triples = [*zip(*(scores[column].to_pylist() for column in TRIPLE_COLUMNS), strict=True)]
    is_true, is_false = (
        np.array([labels.get(t) is value for t in triples]) for value in (True, False)
    )
    confidences, flagged = scores["confidence"].to_numpy(), scores["flagged"].to_numpy()
    is_labelled = is_true | is_false
    findings = result.patterns().to_pylist()
    return {
        "auc": compute_auc(confidences[is_labelled], is_true[is_labelled]),
        "auc_outside_ground_truth": compute_auc(confidences, is_true),
        "false_flagged": round(float(flagged[is_false].mean()), 3),
        "true_flagged": round(float(flagged[is_true].mean()), 3),
        "anomaly_rate": info["anomaly_rate"],
        "cpu_seconds": cost.cpu_seconds,
        "first_entities": [*dict.fromkeys(f["entity"] for f in findings if f["entity"])][:20],
    }


def main() -> None:
    options = harness.build_case_parser(__doc__).parse_args()
    source, plain = options.data / GRAPH / "triples.csv.gz", options.work / "plain.csv"
    options.work.mkdir(parents=True, exist_ok=True)
    with gzip.open(source, "rt", newline="") as rows, plain.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, [*TRIPLE_COLUMNS, "source"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(csv.DictReader(rows))
    labels = read_labels(options.data / GRAPH / "labels.tsv.gz")
    for name, file in {"with-sentences": source, "without-sentences": plain}.items():
        print(name, measure_audit(file, options.work / name, labels), flush=True)


if __name__ == "__main__":
    main()
