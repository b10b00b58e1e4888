"""`aeke review`: append verdicts to the log, and rescore the version with them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import require
from aeke.feedback.accuracy_interval import MIN_ANSWERS
from aeke.formats.inputs import Source, to_source_list
from aeke.formats.verdict_columns import VERSION_KEY
from aeke.formats.verdicts import read_verdicts
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.draws import load_draws
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.workflows.curation.accuracy import lookup_triple_verdicts
from aeke.workflows.curation.authored_versions import split_by_version
from aeke.workflows.curation.corrections import MAX_DESCRIBED_QUERIES, resolve_corrections
from aeke.workflows.curation.entity_verdicts import record_entity_verdicts
from aeke.workflows.curation.group_members import store_group_members
from aeke.workflows.curation.log_rows import create_log_rows, merge_with_log
from aeke.workflows.curation.overlay import evict_old_overlays, overlay_verdicts
from aeke.workflows.curation.spreadsheet_ids import restore_spreadsheet_ids
from aeke.workflows.publication import rewrite_report
from aeke.workflows.summary import summarize_version


@dataclass(frozen=True)
class ReviewResult:
    read: int  # rows with a verdict
    added: int  # rows that were not in the log
    not_in_graph: int
    conflicts: list[dict[str, Any]]  # each subject, with the verdicts `stands` and `overruled`
    verdicts: int  # the number of subjects with a verdict
    flagged_before: int | None
    flagged: int | None
    anomaly_rate_before: float | None
    anomaly_rate: float | None
    accuracy: dict[str, Any] | None
    queries: list[dict[str, Any]]  # each correction that was left out, with a `message`


@dataclass(frozen=True)
class StoredVerdicts:
    added: int
    not_in_graph: int
    conflicts: list[dict[str, Any]]
    queries: list[dict[str, Any]]


def read_verdict_files(
    sources: Source | list[Source], graph_columns: Collection[str] = ()
) -> pa.Table:
    require(bool(files := to_source_list(sources)), "No verdicts were given.")
    given = pa.concat_tables(read_verdicts(file, graph_columns) for file in files)
    require(
        len(given) > 0, "No row has a verdict. Fill in the column `verdict`, and save the file."
    )
    return given


def store_verdicts(
    manifest: Manifest,
    given: pa.Table,
    new_names: bool = False,
    read_history: Callable[[Manifest], pa.Table] = log.read_history,
) -> StoredVerdicts:
    """Append the new rows of `given`, a result of `read_verdict_files`, to the verdict log.

    With `new_names`, a correction may have a name that the graph lacks.
    """
    added_count, others = record_entity_verdicts(manifest, restore_spreadsheet_ids(manifest, given))
    absent_count, conflicts, queries = 0, [], []
    for version, rows in split_by_version(manifest, others) if len(others) else ():
        graph = StoredGraph(version)
        earlier = read_history(version).select(log.LOG.names)
        accepted = {n for name in log.CORRECTION for n in earlier[name].unique().to_pylist()}
        rows, new_queries = resolve_corrections(graph, rows, new_names or accepted)
        log_rows = create_log_rows(graph, rows, earlier)
        new, new_conflicts = merge_with_log(
            earlier, log_rows, pc.any(rows[VERSION_KEY].is_valid()).as_py()
        )
        if len(new.filter(pc.field("scope") != log.TRIPLE)):
            store_group_members(version, new)
        if len(new):
            log.append_entry(version, new)
        added_count += len(new)
        absent_count += int(np.count_nonzero(~log_rows["in_graph"].to_numpy()))
        conflicts += new_conflicts
        queries += new_queries
    return StoredVerdicts(added_count, absent_count, conflicts, queries)


def review_verdicts(manifest: Manifest, given: pa.Table, new_names: bool = False) -> ReviewResult:
    """Store `given`, rescore the version, and rewrite the workspace's report."""
    before = summarize_version(manifest)
    stored = store_verdicts(manifest, given, new_names)
    for query in stored.queries[:MAX_DESCRIBED_QUERIES]:
        progress.log_message(query["message"])
    if stored.queries:
        progress.log_message(
            f"Corrections that were left out: {len(stored.queries):,}. Their verdicts are stored. "
            "Edit them and review the file again, or accept names that the graph lacks with "
            "--new-names (`new_names` in Python)."
        )
    after = summarize_version(manifest)
    evict_old_overlays(overlay_verdicts(manifest))
    if stored.added:
        rewrite_report(manifest)
    if after["accuracy"] is None:
        _log_unfinished_draw(manifest)
    return ReviewResult(
        len(given),
        stored.added,
        stored.not_in_graph,
        stored.conflicts,
        after["verdicts"],
        before.get("flagged"),
        after.get("flagged"),
        before.get("anomaly_rate"),
        after.get("anomaly_rate"),
        after["accuracy"],
        stored.queries,
    )


def log_review_result(result: ReviewResult) -> None:
    """Log the counts and the conflicts of `result`."""
    progress.log_message(f"Verdicts read: {result.read:,}, new: {result.added:,}.")
    for conflict in result.conflicts:
        triple = tuple(conflict[part] for part in TRIPLE_COLUMNS)
        verdicts = " over ".join(conflict[side]["verdict"] for side in ("stands", "overruled"))
        progress.log_message(f"Conflicting verdicts on {triple!r}. The later stands: {verdicts}.")


def _log_unfinished_draw(manifest: Manifest) -> None:
    """Explain a missing accuracy estimate to a curator who sorted the sample's sheet."""
    for draw in load_draws(manifest.root)[-1:]:
        verdict_names = lookup_triple_verdicts(draw.triples, log.get_latest_verdicts(manifest))
        judged = len(verdict_names) - verdict_names.null_count
        if verdict_names.null_count and judged >= MIN_ANSWERS:
            progress.log_message(
                f"The random sample has {judged:,} of its {len(verdict_names):,} verdicts, but "
                "they count only in the order in which it was drawn. "
                "If the sheet was sorted, finish it."
            )
