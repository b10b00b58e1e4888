"""Grade a detector's scores against planted errors or labels."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy.special import expit, logit
from scipy.stats import rankdata

from benchmarks.grader.datasets import Triple, read_triples

TRIPLE_COLUMNS = ("head", "relation", "tail")
QUEUE_LENGTH = 100


@dataclass(frozen=True)
class Scores:
    """A detector's output, in file order. A low confidence marks a suspect."""

    triples: list[Triple]
    confidence: np.ndarray
    flagged: np.ndarray
    terms: dict[str, np.ndarray] = field(default_factory=dict)  # of the error logit, by source

    def omit_source(self, name: str) -> "Scores":
        """Return the scores with that source's term taken out of each confidence."""
        logits = logit(self.confidence.clip(1e-300, 1 - 1e-16)) + self.terms[name]
        return Scores(self.triples, expit(logits), self.flagged)


def read_scores(path: Path) -> Scores:
    """Read Parquet or TSV with head, relation, tail, confidence, and any flags and terms."""
    if path.suffix == ".parquet":
        table = pa.parquet.read_table(path)
    else:
        table = pa.csv.read_csv(
            path,
            parse_options=pa.csv.ParseOptions(delimiter="\t", newlines_in_values=True),
            convert_options=pa.csv.ConvertOptions(
                column_types=dict.fromkeys(TRIPLE_COLUMNS, pa.string())
            ),
        )
    triples = list(zip(*(table[name].to_pylist() for name in TRIPLE_COLUMNS), strict=True))
    confidence = table["confidence"].to_numpy().astype(np.float64)
    if len(set(triples)) < len(triples) or not np.all((confidence >= 0) & (confidence <= 1)):
        raise SystemExit(f"{path} must give each triple exactly one confidence from 0 to 1")
    flags = (
        table["flagged"].to_pylist() if "flagged" in table.column_names else [False] * len(table)
    )
    terms = {
        name.removeprefix("term_"): table[name].to_numpy().astype(np.float64)
        for name in table.column_names
        if name.startswith("term_")
    }
    return Scores(triples, confidence, np.array(flags, dtype=bool), terms)


def compute_auc(confidence: np.ndarray, is_error: np.ndarray) -> float:
    """Return the probability that an error has a lower confidence than a true triple."""
    error_count, true_count = is_error.sum(), (~is_error).sum()
    rank_sum = rankdata(confidence)[~is_error].sum()
    return (rank_sum - true_count * (true_count + 1) / 2) / (true_count * error_count)


def compute_ranking_metrics(confidence: np.ndarray, is_error: np.ndarray) -> dict[str, float]:
    """Return precisions, AUC, the best threshold's F1 and the calibration error.

    True triples precede errors of equal confidence, so ties do not raise a precision. `ece` is
    measured on the least trusted tenth, in ten bins of equal size.
    """
    order, size = np.lexsort((is_error, confidence)), len(confidence)
    hit_counts = np.cumsum(is_error[order])
    cutoffs = {percent: max(1, round(size * percent / 100)) for percent in range(1, 6)}
    residuals = (1 - confidence - is_error)[order[: max(1, size // 10)]]
    return {
        **{f"p@{percent}%": hit_counts[count - 1] / count for percent, count in cutoffs.items()},
        "auc": compute_auc(confidence, is_error),
        "best_f1": np.max(2 * hit_counts / (np.arange(1, size + 1) + hit_counts[-1])),
        "ece": sum(abs(part.sum()) for part in np.array_split(residuals, 10)) / len(residuals),
    }


def compute_flag_metrics(flagged: np.ndarray, is_error: np.ndarray) -> dict[str, float]:
    """Return the share flagged, and the flags' F1 and precision where those are defined."""
    metrics, hit_count = {"flagged_share": flagged.mean()}, (flagged & is_error).sum()
    if is_error.any():
        metrics["flagged_f1"] = 2 * hit_count / (flagged.sum() + is_error.sum())
        metrics["flagged_recall"] = hit_count / is_error.sum()
        if flagged.any():
            metrics["flagged_precision"] = hit_count / flagged.sum()
    return metrics


def round_metrics(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(float(value), 4) for name, value in metrics.items()}


def grade_case(case_directory: Path, scores: Scores) -> dict[str, float]:
    """Grade against the case's errors. Every other triple counts as true."""
    if mismatches := set(read_triples(case_directory / "triples.tsv")) ^ set(scores.triples):
        raise SystemExit(
            f"the scores and {case_directory} differ in {len(mismatches)} triples, "
            f"such as {min(mismatches)}"
        )
    errors = set(read_triples(case_directory / "errors.tsv"))
    is_error = np.array([triple in errors for triple in scores.triples])
    metrics = compute_ranking_metrics(scores.confidence, is_error) if errors else {}
    return round_metrics(metrics | compute_flag_metrics(scores.flagged, is_error))


def grade_labels(labels: dict[Triple, bool], queue: Scores) -> dict[str, float]:
    """Grade a queue against partial `labels`, which say whether a triple is true.

    AUC is over the labelled triples of relations that have a false label. `queue_errors` counts
    the triples labelled false among the first `QUEUE_LENGTH` rows, labelled or not.
    """
    relations = {triple[1] for triple, is_true in labels.items() if not is_true}
    is_graded = np.array([triple in labels and triple[1] in relations for triple in queue.triples])
    is_error = np.array([labels.get(triple) is False for triple in queue.triples])
    return round_metrics(
        {
            "auc": compute_auc(queue.confidence[is_graded], is_error[is_graded]),
            "queue_errors": is_error[:QUEUE_LENGTH].sum(),
            "flagged_share": queue.flagged.mean(),
        }
    )
