"""Grade a score table against a list of known errors, or against labels."""

import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import require
from aeke.metrics.detection import compute_detection_metrics
from aeke.store.schemas import TRIPLE_COLUMNS

KEYS = list(TRIPLE_COLUMNS)


def grade_scores(scores: pa.Table, labels: pa.Table, rest_are_true: bool) -> dict[str, float]:
    """Return the counts and the detection metrics of `scores` against `labels`.

    Args:
        scores: head, relation, tail, `confidence` and `flagged`.
        labels: head, relation, tail and a boolean `verdict`.
        rest_are_true: whether an unlabelled triple counts as true, or is ignored.
    """
    labels = labels.group_by(KEYS).aggregate([("verdict", "all"), ("verdict", "any")])
    conflicting = labels.filter(pc.field("verdict_all") != pc.field("verdict_any")).select(KEYS)
    require(
        not conflicting, f"Labelled both true and false: {conflicting.slice(0, 1).to_pylist()}."
    )
    joined = scores.join(labels, KEYS, join_type="left outer" if rest_are_true else "inner")
    matched_count = len(joined) - joined["verdict_all"].null_count
    label_example, graph_example = (
        table.select(KEYS).slice(0, 1).to_pylist() for table in (labels, scores)
    )
    require(
        matched_count > 0,
        "None of the given triples is in the graph: "
        f"they look like {label_example}, and the graph's like {graph_example}.",
    )
    is_error = ~joined["verdict_all"].fill_null(True).to_numpy()
    require(
        0 < is_error.sum() < len(is_error),
        f"Grading needs both true and false triples. {matched_count:,} of the {len(labels):,} "
        f"given are in the graph, and {is_error.sum():,} of those are false.",
    )
    counts = {
        "triples": len(is_error),
        "errors": int(is_error.sum()),
        "unmatched": len(labels) - matched_count,
    }
    confidence, flagged = joined["confidence"].to_numpy(), joined["flagged"].to_numpy()
    return counts | compute_detection_metrics(confidence, is_error, flagged)
