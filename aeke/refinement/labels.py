"""Triples that are known to be true or false, on which the decision threshold is tuned."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from aeke.errors import require
from aeke.graph.dictionaries import encode_triples
from aeke.graph.stored import StoredGraph

MIN_LABELS = 10  # of each verdict


class Labels(NamedTuple):
    triples: np.ndarray
    verdicts: np.ndarray  # True for a true triple


def encode_labels(graph: StoredGraph, label_table: pa.Table | None) -> Labels | None:
    """Encode the labels whose names are all in `graph`. The triples need not be in it."""
    if label_table is None:
        return None
    ids = encode_triples(graph, label_table)
    verdicts = label_table["verdict"].to_numpy().astype(bool)
    is_known = (ids >= 0).all(axis=1)
    true_count, false_count = (
        int((is_known & (verdicts == verdict)).sum()) for verdict in (True, False)
    )
    require(
        min(true_count, false_count) >= MIN_LABELS,
        f"The labels have {true_count:,} true and {false_count:,} false triples with known names. "
        f"Tuning needs at least {MIN_LABELS} of each. Omit --labels to tune on corruptions.",
    )
    return Labels(ids[is_known], verdicts[is_known])
