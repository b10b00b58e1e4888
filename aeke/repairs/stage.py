"""The repairs stage. In a refresh, a suspect keeps its repairs for as long as they apply."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from aeke.engines.runner import Runner
from aeke.engines.threads import split_range
from aeke.evidence.refresh import RefreshContext, ShardUpdate
from aeke.graph.changes import Changes
from aeke.graph.incidence import find_rows
from aeke.graph.shards import map_shards
from aeke.graph.stored import StoredGraph
from aeke.repairs.reference import prepend_reference_repairs
from aeke.repairs.repairer import Repairer
from aeke.repairs.schema import REPAIRS
from aeke.scoring.scorer import create_source_context
from aeke.scoring.shard_update import is_within_margin
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.schemas import TRIPLE_COLUMNS

BATCH_SIZE = 8192


def run_repairs_stage(
    manifest: Manifest, directory: Location, runner: Runner, refresh: RefreshContext | None
) -> Output:
    repair = _ShardRepairer(manifest, directory, refresh)
    return Output({"repairs": map_shards("Repairing", manifest, runner, repair)})


@dataclass(frozen=True)
class _ShardRepairer:
    manifest: Manifest
    directory: Location
    refresh: RefreshContext | None

    def __call__(self, index: int) -> Location:
        graph = StoredGraph(self.manifest)
        parts = [REPAIRS.empty_table()]
        shard = ShardUpdate(graph, self.refresh, "scores", index)
        scores = graph.take("scores", shard.rows, ["flagged", "confidence"])
        flagged = np.flatnonzero(scores["flagged"])
        rows = shard.rows[flagged]
        if shard.changes:
            confidences = shard.get_previous("confidence", 1.0), scores["confidence"].to_numpy()
            is_unchanged = is_within_margin(*confidences, True) & ~shard.is_added
            parts.append(_read_valid_repairs(shard.changes, rows[is_unchanged[flagged]]))
            rows = rows[~np.isin(graph.triple_ids[rows], parts[-1]["triple"].to_numpy())]
        if len(rows):
            context = create_source_context(self.manifest)
            repairer = Repairer(context, index)
            # Suspects of one relation have similar candidates, whose vectors stay in the CPU cache.
            rows = rows[np.lexsort(graph.incidence.triples[rows].T[[0, 2, 1]])]
            for span in split_range(len(rows), BATCH_SIZE):
                proposals = repairer.propose_repairs(rows[span])
                parts.append(prepend_reference_repairs(context, proposals))
        file = self.directory / f"repairs/{index:06d}.parquet"
        order = [("triple", "ascending"), ("rank", "ascending")]
        file.write_parquet(pa.concat_tables(parts).sort_by(order))
        return file


def _read_valid_repairs(changes: Changes, rows: np.ndarray) -> pa.Table:
    """Return the previous repairs of `rows`, unless one is now a triple or has a removed id."""
    graph, before = changes.graph, changes.before
    files = before.manifest.get_files("repairs")
    shards = np.unique(before.get_shards(changes.get_previous_rows(rows)))[: len(files)]
    parts = [before.manifest.locate_file(files[shard]).read_parquet() for shard in shards]
    repairs = pa.concat_tables([REPAIRS.empty_table(), *parts])
    repairs = repairs.filter(np.isin(repairs["triple"].to_numpy(), graph.triple_ids[rows]))
    replacements = repairs.drop_null()
    triples = np.column_stack([replacements[name].to_numpy() for name in TRIPLE_COLUMNS])
    start, ends = graph.incidence.start, triples[:, ::2]
    has_removed_entity = (start[ends] == start[ends + 1]).any(axis=1)
    is_void = (find_rows(graph.incidence, triples) >= 0) | has_removed_entity
    is_void |= ~graph.load_table("relations")["present"].to_numpy()[triples[:, 1]]
    void_ids = replacements["triple"].to_numpy()[is_void]
    return repairs.filter(~np.isin(repairs["triple"].to_numpy(), void_ids))
