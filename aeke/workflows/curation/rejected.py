"""The triples that are judged false or outdated, and their removal from AEKE's proposals."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import replace_column
from aeke.graph.dictionaries import encode_triples
from aeke.graph.segments import get_run_positions
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.workflows.curation.entity_verdicts import drop_rejected_entities


def get_rejected_triples(
    manifest: Manifest, latest_verdicts: pa.Table, members: pa.Table | None = None
) -> pa.Table:
    """Return head, relation and tail of each triple that is judged false or outdated.

    The triple need not be in any version. As in the scores, its own verdict takes precedence over
    its pattern's, and its pattern's over its relation's. `members` is the result of
    `get_group_members`, if the caller has it.
    """
    columns = list(TRIPLE_COLUMNS)
    judged = latest_verdicts.filter(pc.field("scope") == log.TRIPLE)
    rejected = judged.filter(pc.field("verdict").isin(log.WRONG)).select(columns)
    if len(judged) == len(latest_verdicts):
        return rejected
    if members is None:
        from aeke.workflows.curation.group_members import get_group_members

        members = get_group_members(manifest, latest_verdicts)
    judged = judged.select(columns)
    for scope in (log.PATTERN, log.RELATION):
        covered = _drop_triples(members.filter(pc.field("scope") == scope), judged)
        rejected = pa.concat_tables([rejected, covered.filter(covered["is_wrong"]).select(columns)])
        judged = pa.concat_tables([judged, covered.select(columns)])
    return rejected


def encode_known_triples(graph: StoredGraph, triples: pa.Table) -> np.ndarray:
    """Return the ids, shape (n, 3), of those of `triples` whose three names `graph` has."""
    ids = encode_triples(graph, triples)
    return ids[(ids >= 0).all(axis=1)]


def filter_proposals(manifest: Manifest, table: str, rejected: pa.Table) -> Iterator[pa.Table]:
    """Yield each shard of `table`, which is repairs, missing or inferred, without `rejected`."""
    if table == "repairs":
        ids = encode_known_triples(StoredGraph(manifest), rejected)
        rejected = pa.table(dict(zip(TRIPLE_COLUMNS, ids.T, strict=True)))
    for shard in manifest.iter_shards(table):
        proposals = drop_rejected_entities(manifest, table, _drop_triples(shard, rejected))
        if table == "missing":  # the companion of a false triple is not missing
            proposals = _drop_triples(proposals, rejected, prefix="because_")
        yield _renumber_repairs(proposals) if table == "repairs" else proposals


def filter_corrections(corrections: pa.Table, rejected: pa.Table) -> pa.Table:
    """Return the curators' `corrections` whose new triple is not in `rejected`."""
    return _drop_triples(corrections, rejected, prefix="new_")


def _drop_triples(table: pa.Table, triples: pa.Table, prefix: str = "") -> pa.Table:
    """Return `table` without the rows that have one of `triples` in the columns with `prefix`."""
    keys = [f"{prefix}{column}" for column in TRIPLE_COLUMNS]
    return table.join(triples, keys, list(TRIPLE_COLUMNS), join_type="left anti")


def _renumber_repairs(repairs: pa.Table) -> pa.Table:
    """Return `repairs` with the ranks of each suspect consecutive from 1."""
    repairs = repairs.sort_by([("triple", "ascending"), ("rank", "ascending")])
    suspects = repairs["triple"].to_numpy()
    ranks = 1 + get_run_positions(suspects)
    return replace_column(repairs, "rank", pa.array(ranks, "int32"))
