"""Look up the rows and the stored scores of triples."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from aeke.graph.incidence import find_rows
from aeke.graph.stored import StoredGraph


def lookup_rows(graph: StoredGraph, ids: np.ndarray) -> np.ndarray:
    """Return the row of each of (n, 3) `ids`, or -1. An id of -1 is a name that the graph lacks."""
    is_known, rows = (ids >= 0).all(axis=1), np.full(len(ids), -1)
    rows[is_known] = find_rows(graph.incidence, ids[is_known])
    return rows


def read_stored_scores(
    graph: StoredGraph, rows: np.ndarray, columns: Sequence[str] | None = None
) -> pa.Table:
    """Return these `rows` of the scores, in their order, with those `columns` that exist."""
    order, parts = np.argsort(rows), list[pa.Table]()
    for span, shard in zip(graph.shard_rows, graph.manifest.list_shards("scores"), strict=True):
        indices = order[slice(*np.searchsorted(rows, [span.start, span.stop], sorter=order))]
        if len(indices) or not parts:
            table = shard.read_parquet(list(columns) if columns else None)
            parts.append(table.take(rows[indices] - span.start))
    return pa.concat_tables(parts, promote_options="default").take(np.argsort(order))
