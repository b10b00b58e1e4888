"""Write a version's HTML report, and show a version in a notebook."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.engines.duckdb import duckdb_engine
from aeke.errors import require
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows
from aeke.graph.stored import StoredGraph
from aeke.report import page
from aeke.report.changes import VersionChanges, compare_flags
from aeke.report.contents import ReportTables, build_report_contents
from aeke.report.redaction import create_redactor
from aeke.store import verdicts
from aeke.store.location import Location
from aeke.store.manifest import Manifest, compute_digest
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import REPORT, Workspace
from aeke.workflows.curation.authored_versions import compute_version_key
from aeke.workflows.curation.overlay import overlay_verdicts
from aeke.workflows.curation.verdict_records import list_verdict_records
from aeke.workflows.destinations import check_output_path
from aeke.workflows.findings import stream_ranked_findings
from aeke.workflows.ranking import stream_ranked_scores
from aeke.workflows.samples import list_unjudged_draws, select_active_sample
from aeke.workflows.summary import summarize_counts, summarize_version

DEFAULT_SUSPECTS, MIN_SUSPECTS, MAX_SUSPECTS = 2000, 200, 20_000
MAX_ACTIVE_SAMPLE = 300  # triples of `aeke sample`; also at most a quarter of the suspects
MAX_JUDGED = 500  # triples with the latest verdicts, which keep their details on the page
MAX_VERSIONS, MAX_OTHER_FINDINGS = 60, 100


def write_report(
    manifest: Manifest, to: str | os.PathLike[str] | None = None, top: int | None = None
) -> Location:
    """Write to `to`, or into the workspace: report.html, or report-N.html for an old version."""
    require(
        top is None or 1 <= top <= MAX_SUSPECTS,
        f"A report holds from 1 to {MAX_SUSPECTS:,} suspects, got top={top}.",
    )
    target = _resolve_output_path(Workspace(manifest.root), manifest, to)
    target.write_bytes(page.render_page(*collect_report(manifest, top)))
    return target


def collect_report(
    manifest: Manifest, top: int | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arguments of `render_page`, for at most `top` suspects."""
    history = verdicts.read_history(manifest)
    workspace = Workspace(manifest.root)
    info = summarize_version(manifest)
    reviewed = overlay_verdicts(manifest)
    top = top or min(
        DEFAULT_SUSPECTS, max(MIN_SUSPECTS, info["triples"] // 5, 2 * (info["flagged"] or 0))
    )
    with duckdb_engine(manifest.root) as sql:
        previous = _find_previous_version(workspace, manifest)
        changes = compare_flags(sql, reviewed, manifest, previous, top // 4) if previous else None
        tables = _load_report_tables(reviewed, info, top, history, changes)
        overview, data = build_report_contents(reviewed, sql, tables)
    overview |= {"info": info, "title": _get_title(manifest), "changes": changes and changes.counts}
    overview |= {"versions": _list_versions(workspace, manifest)}
    return overview, data | {
        "page": _create_page_identity(workspace, manifest),
        "versionKey": compute_version_key(manifest),
        "rated": info["anomaly_rate"] is not None,
        "workspace_verdicts": list_verdict_records(StoredGraph(manifest), history),
        "reviewCount": int(history["review"].to_numpy().max(initial=0)),
    }


def _find_previous_version(workspace: Workspace, manifest: Manifest) -> Manifest | None:
    if manifest.parent < workspace.first_kept_version:
        return None
    previous = workspace.get_version(manifest.parent)
    return previous if previous.get_files("scores") else None


def render_notebook_view(manifest: Manifest, suspects: list[dict[str, Any]]) -> str:
    """Return HTML with the summary of `manifest` and the score rows `suspects`."""
    redact = create_redactor(manifest)
    suspects = [row | {"reason": redact(row["reason"] or "")} for row in suspects]
    return page.render_notebook(summarize_version(manifest), suspects)


def _resolve_output_path(
    workspace: Workspace, manifest: Manifest, to: str | os.PathLike[str] | None
) -> Location:
    if to is None:
        is_current = manifest.version == workspace.last_version
        return manifest.root / (REPORT if is_current else f"report-{manifest.version}.html")
    target = Location.of(to)
    is_page = target.name.lower().endswith((".html", ".htm"))
    require(is_page, f"{target}: a report is a web page. End the name with .html.")
    check_output_path(manifest.root, target, table=False)
    return target


def _load_report_tables(
    manifest: Manifest,
    info: dict[str, Any],
    top: int,
    history: pa.Table,
    changes: VersionChanges | None,
) -> ReportTables:
    with stream_ranked_scores(manifest, top, queue=True) as batches:
        queue = batches.read_all()
    graph, no_ids = StoredGraph(manifest), np.empty(0, np.int64)
    judged = history.take(np.unique(verdicts.find_latest_rows(history))).sort_by("time")
    judged = judged.filter(
        (pc.field("scope") == verdicts.TRIPLE) & (pc.field("verdict") != verdicts.UNSURE)
    )
    rows = lookup_rows(graph, encode_triples(graph, judged)) if len(judged) else no_ids
    id_groups = [graph.triple_ids[rows[rows >= 0][-MAX_JUDGED:]], *(changes or [no_ids] * 3)[1:]]
    ids, scores = np.unique(np.concatenate(id_groups)), queue[:0]
    if len(ids):
        with stream_ranked_scores(manifest, triples=ids) as batches:
            scores = batches.read_all()
    judged, added, newly_flagged = (scores.take(ids.searchsorted(group)) for group in id_groups)
    return ReportTables(
        queue=queue,
        judged=judged,
        added=added,
        newly_flagged=newly_flagged,
        active_sample=select_active_sample(manifest, min(-(-top // 4), MAX_ACTIVE_SAMPLE)),
        draws=list_unjudged_draws(manifest),
        missing=_read_top_findings("missing", manifest, info["missing"]),
        odd_values=_read_top_findings("values", manifest, info["odd_values"]),
    )


def _read_top_findings(what: str, manifest: Manifest, count: int | None) -> pa.Table | None:
    if not count:
        return None
    with stream_ranked_findings(what, manifest, MAX_OTHER_FINDINGS) as batches:
        return batches.read_all()


def _list_versions(workspace: Workspace, manifest: Manifest) -> list[dict[str, Any]]:
    return [
        {"version": entry.manifest.version, "time": entry.time} | summarize_counts(entry.manifest)
        for entry in workspace.list_history(MAX_VERSIONS, until=manifest.version)
    ]


def _create_page_identity(workspace: Workspace, manifest: Manifest) -> dict[str, Any]:
    """Return the keys of the page's verdicts in a browser's storage. None reveals a path.

    `origin` stays the same if the workspace is moved, and `location` if it is created again.
    """
    origin = workspace.compute_origin_id()
    url = redact_secrets(manifest.root.url)
    identity = {"origin": origin, "version": manifest.version}
    page_id = compute_digest(identity | {"place": url}, manifest.stages["prepare"].key)
    return identity | {
        "id": page_id,
        "location": compute_digest(url),
        "name": url.rpartition("/")[2],
    }


def _get_title(manifest: Manifest) -> str:
    """Return the name of the file of triples if there is only one, or else the workspace's."""
    files = [file["name"] for file in manifest.read_metadata.reports if file["role"] == "triples"]
    is_file = len(files) == 1 and "/" in files[0] and not manifest.score_metadata.refresh
    return redact_secrets(files[0] if is_file else manifest.root.url).rpartition("/")[2]
