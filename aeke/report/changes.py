"""The changes in a version: flagged additions, and old triples that are newly flagged."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine
from aeke.store.manifest import Manifest
from aeke.store.schemas import SCORES

FLAG_COLUMNS = ["triple", "confidence", "flagged"]


class VersionChanges(NamedTuple):
    counts: dict[str, Any]  # since, added, removed, added_flagged and newly_flagged
    added_ids: np.ndarray  # of the least trusted added triples that are flagged
    newly_flagged_ids: np.ndarray  # of the least trusted old triples that were not flagged before


def compare_flags(
    sql: DuckDbEngine, reviewed: Manifest, published: Manifest, previous: Manifest, limit: int
) -> VersionChanges:
    """`reviewed` is `published` with the verdicts applied. A flag set by a verdict is not new."""
    schema = pa.schema(map(SCORES.field, FLAG_COLUMNS))
    for name, manifest in {"reviewed": reviewed, "published": published, "old": previous}.items():
        sql.load_parquet(f"{name}_flags", manifest.list_scans("scores", FLAG_COLUMNS), schema)
    sql.materialize_table(
        "new_flags",
        """SELECT triple, r.confidence, o.flagged IS NULL AS is_added
            FROM reviewed_flags AS r JOIN published_flags AS p USING (triple)
            LEFT JOIN old_flags AS o USING (triple)
            WHERE r.flagged AND p.flagged AND o.flagged IS NOT true""",
    )
    [(kept_count, added_flagged, newly_flagged)] = sql.fetch_rows(
        """SELECT (SELECT count(*) FROM published_flags SEMI JOIN old_flags USING (triple)),
            count(*) FILTER (is_added), count(*) FILTER (NOT is_added) FROM new_flags"""
    )
    counts = {
        "since": previous.version,
        "added_flagged": added_flagged,
        "newly_flagged": newly_flagged,
    }
    counts |= {"added": published.count_rows("scores") - kept_count}
    counts |= {"removed": previous.count_rows("scores") - kept_count}
    query = "SELECT triple FROM new_flags WHERE {} ORDER BY confidence, triple LIMIT {}"
    ids = (
        sql.stream_batches(query.format(condition, limit)).read_all()["triple"].to_numpy()
        for condition in ("is_added", "NOT is_added")
    )
    return VersionChanges(counts, *ids)
