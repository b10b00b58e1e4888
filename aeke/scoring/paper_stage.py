"""The score stage of `--method aeke`: LT, GT, AT and their combination (Eq. 15-18)."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from aeke.engines.runner import Runner
from aeke.evidence.refresh import RefreshContext, ShardUpdate
from aeke.graph.shards import map_shards
from aeke.scoring.shard_update import ShardSummary, merge_scores, update_metadata, write_scores
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import ScoreMetadata
from aeke.store.migrations import ABSTENTIONS
from aeke.training.paper.scorer import PaperScorer


def run_paper_score_stage(
    manifest: Manifest, directory: Location, runner: Runner, refresh: RefreshContext | None
) -> Output:
    shards = map_shards("Scoring", manifest, runner, _ShardScorer(manifest, directory, refresh))
    metadata = ScoreMetadata(flagged=0, abstention=ABSTENTIONS["aeke"])
    tables = {"scores": [shard.file for shard in shards]}
    return Output(tables, update_metadata(refresh.previous, shards) if refresh else metadata)


@dataclass(frozen=True)
class _ShardScorer:
    manifest: Manifest
    directory: Location
    refresh: RefreshContext | None

    def __call__(self, index: int) -> ShardSummary:
        scorer = PaperScorer(self.manifest)
        shard = ShardUpdate(scorer.graph, self.refresh, "scores", index)
        had_attributes = shard.previous is not None and "at" in shard.previous.column_names
        indices = np.flatnonzero(shard.is_stale | (had_attributes != bool(scorer.model.attributes)))
        rows = shard.rows[indices if len(indices) else [0]]  # an empty batch has no columns
        signals = scorer(scorer.graph.incidence.triples[rows], rows)
        # Eq. 18 ranks the triples, but it is no probability, and gives no threshold.
        columns = {"confidence": signals["confidence"], "flagged": np.zeros(len(rows), bool)}
        columns |= dict.fromkeys(("kind", "reason"), pa.nulls(len(rows), pa.string()))
        scores = merge_scores(shard, indices, pa.table(columns | signals)[: len(indices)])
        return write_scores(shard, self.directory, scores, len(indices))
