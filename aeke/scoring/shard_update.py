"""Write a shard of `scores`, merging a refresh's new scores with the previous ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from scipy.special import logit

from aeke.evidence.refresh import ShardUpdate
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.metadata import ScoreMetadata
from aeke.store.schemas import SCORED_IN

# The logit change that is needed to change an old triple's flag, near an edit and far from any.
# Features are sampled at hubs, and any edit changes the graph's totals, so less may be noise.
NEAR_MARGIN, FAR_MARGIN = 0.7, 2.0


class ShardSummary(NamedTuple):
    file: Location
    row_count: int
    rescored_count: int
    flagged_count: int
    confidence_sum: float


def is_within_margin(old: np.ndarray, new: np.ndarray, is_near: np.ndarray | bool) -> np.ndarray:
    """Return whether the logits of two confidences differ by less than the margin."""
    old, new = (logit(np.clip(confidence, 1e-9, 1 - 1e-9)) for confidence in (old, new))
    return np.abs(new - old) < np.where(is_near, NEAR_MARGIN, FAR_MARGIN)


def merge_scores(shard: ShardUpdate, indices: np.ndarray, fresh: pa.Table) -> pa.Table:
    """Return the shard's scores: `fresh` at `indices`, and the previous ones elsewhere."""
    if shard.refresh and shard.previous is not None:
        fresh = _add_version(fresh, shard.graph.manifest.parent + 1)
        if len(indices) < len(shard.rows):  # or else the columns may differ
            previous = shard.previous.drop_columns("triple")
            if SCORED_IN not in previous.column_names:
                previous = _add_version(previous, shard.refresh.previous.scored_in)
            sources = np.arange(len(shard.rows))
            sources[indices] = len(previous) + np.arange(len(indices))
            fresh = pa.concat_tables([previous, fresh]).take(sources)
    return fresh.add_column(0, "triple", pa.array(shard.graph.triple_ids[shard.rows]))


def write_scores(
    shard: ShardUpdate, directory: Location, scores: pa.Table, rescored_count: int
) -> ShardSummary:
    file = directory / f"scores/{shard.index:06d}.parquet"
    file.write_parquet(scores)
    sums = (pc.sum(scores[name]).as_py() for name in ("flagged", "confidence"))
    return ShardSummary(file, len(scores), rescored_count, *sums)


def update_metadata(previous: Manifest, shards: Sequence[ShardSummary]) -> ScoreMetadata:
    """Shift the anomaly rate by the change in mean confidence, and keep the fit's prevalences."""
    row_count, rescored, flagged, confidence_sum = map(sum, list(zip(*shards, strict=True))[1:])
    metadata = replace(previous.score_metadata, refresh=None, scored_in=None)
    if metadata.anomaly_rate is not None:
        tables = previous.iter_shards("scores", ["confidence"])
        previous_sum = sum(pc.sum(table["confidence"]).as_py() for table in tables)
        rise = previous_sum / previous.count_rows("scores") - confidence_sum / row_count
        rates = [metadata.anomaly_rate, *(metadata.anomaly_rate_range or [])]
        rate, *bounds = (round(min(max(rate + rise, 0.0), 1.0), 5) for rate in rates)
        metadata = replace(metadata, anomaly_rate=rate, anomaly_rate_range=bounds)
    return replace(metadata, flagged=flagged, rescored=rescored)


def _add_version(scores: pa.Table, version: int) -> pa.Table:
    return scores.append_column(SCORED_IN, pa.array(np.full(len(scores), version)))
