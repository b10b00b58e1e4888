"""Find the version on which each verdict was given.

A pattern's members, a relation's triples and a blank node's label differ between versions, and a
file of verdicts can be reviewed after a refresh.
"""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import InputError
from aeke.formats.verdict_columns import VERSION_KEY
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows, read_stored_scores
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.findings import get_finding_keys
from aeke.store.manifest import Manifest, compute_digest
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.store.workspace import LogEntry, Workspace
from aeke.workflows.curation.overlay import VERDICT_STAGE as OVERLAY_STAGE


def compute_version_key(manifest: Manifest) -> str:
    """Identify a version by its stages, since another workspace has the same version numbers."""
    stage_keys = [key for stage, key in manifest.keys.items() if stage != OVERLAY_STAGE]
    return f"v{compute_digest(stage_keys)[:14]}"  # the prefix stops spreadsheets from parsing it


def find_pattern_names(graph: StoredGraph, triples: pa.Table) -> pa.Array:
    """Return the name of the pattern that each of `triples` is in, or null."""
    rows = lookup_rows(graph, encode_triples(graph, triples))
    numbers = np.zeros(len(triples), np.int64)
    if (names := get_finding_keys(graph.manifest)) and (rows >= 0).any():
        scores = read_stored_scores(graph, rows[rows >= 0], ["pattern"])
        numbers[rows >= 0] = scores["pattern"].fill_null(0).to_numpy()
    return pa.array([None, *names], TEXT).take(numbers)


def split_by_version(manifest: Manifest, verdicts: pa.Table) -> Iterator[tuple[Manifest, pa.Table]]:
    """Yield each version, oldest first, with the rows of `verdicts` that were given on it.

    A row that names a triple by stable ids means the same in every version, and goes with
    `manifest`. Any other row's version is that of its VERSION_KEY, or the one that was current at
    its `time`, or else `manifest`. Rows on a pruned version are left out, with a note.
    """
    blank_node_masks = [pc.starts_with(verdicts[end], "_:") for end in ("head", "tail")]
    is_group = pc.not_equal(verdicts["scope"], log.TRIPLE).to_numpy()
    is_versioned = is_group | pc.or_kleene(*blank_node_masks).fill_null(False).to_numpy()
    if not is_versioned.any():
        yield manifest, verdicts
        return
    workspace = Workspace(manifest.root)
    history = workspace.list_history()
    manifests = {entry.manifest.version: entry.manifest for entry in history}
    manifests[manifest.version] = manifest
    by_key = {compute_version_key(version): number for number, version in manifests.items()}
    indices = pc.index_in(verdicts[VERSION_KEY], pa.array(by_key, TEXT))
    keyed = pa.array(by_key.values(), pa.int64()).take(indices).fill_null(0).to_numpy()
    dated = np.minimum(_find_versions_by_time(history, verdicts["time"]), manifest.version)
    # A time is weaker evidence than a key: it may be only a date, or come from another workspace.
    dated[(keyed > 0) | ~is_versioned | (dated < workspace.first_kept_version)] = 0
    for number in np.setdiff1d(dated, [0, manifest.version]).tolist():
        rows = np.flatnonzero(dated == number)
        dated[rows[~_is_in_version(manifests[number], verdicts.take(rows))]] = 0
    remedy = (
        "Delete the row if it is that verdict. To judge the new node, give the row a column "
        f"{VERSION_KEY} with the value {compute_version_key(manifest)}."
    )
    check_moved_labels(manifest, verdicts.filter(is_versioned & (keyed + dated == 0)), remedy)
    numbers = np.select([is_versioned & (keyed > 0), dated > 0], [keyed, dated], manifest.version)

    for number in np.unique(numbers).tolist():
        rows = verdicts.filter(numbers == number)
        if number >= workspace.first_kept_version:
            yield manifests[number], rows
            continue
        progress.log_message(
            f"Verdicts on patterns, relations or blank nodes of the pruned version {number} were "
            f"left out: {len(rows):,}, such as {rows['location'][0]}. To apply them to version "
            f"{manifest.version}, empty their {VERSION_KEY}."
        )


def check_moved_labels(manifest: Manifest, verdicts: pa.Table, remedy: str) -> None:
    """Refuse a row that repeats a logged verdict whose blank node label now names another node."""
    if not len(verdicts) or not (files := log.list_entries(manifest.root)):
        return
    stored, resolved = (log.read_history(version, files) for version in (manifest.root, manifest))
    masks = (
        pc.and_(pc.starts_with(stored[end], "_:"), pc.not_equal(stored[end], resolved[end]))
        for end in ("head", "tail")
    )
    moved = stored.filter(pc.or_kleene(*masks)).filter(pc.field("scope") != log.RELATION)
    keys = [*TRIPLE_COLUMNS, "verdict"]
    moved, given = (
        table.select(TRIPLE_COLUMNS).append_column("verdict", _is_wrong(table["verdict"]))
        for table in (moved, verdicts)
    )
    if not len(repeated := moved.join(given.cast(moved.schema), keys, join_type="left semi")):
        return
    graph = StoredGraph(manifest)
    in_graph = lookup_rows(graph, encode_triples(graph, repeated)) >= 0
    for row in repeated.filter(in_graph)[:1].to_pylist():
        raise InputError(
            f"The verdict on {tuple(row[part] for part in TRIPLE_COLUMNS)} repeats a stored one, "
            f"but its blank node label names another node in version {manifest.version}. {remedy}"
        )


def _is_wrong(verdicts: pa.ChunkedArray) -> pa.ChunkedArray:
    """`verdicts` are words, or the booleans of `read_labels`."""
    return pc.is_in(verdicts.cast(TEXT), pa.array(log.WRONG, TEXT))


def _find_versions_by_time(history: list[LogEntry], times: pa.ChunkedArray) -> np.ndarray:
    """Return the version that was current at each of `times`, or 0 if there is none."""
    published = pa.array([datetime.fromisoformat(entry.time) for entry in history], times.type)
    microseconds = times.cast(pa.int64()).fill_null(0).to_numpy()
    return np.searchsorted(published.cast(pa.int64()).to_numpy(), microseconds, side="right")


def _is_in_version(manifest: Manifest, verdicts: pa.Table) -> np.ndarray:
    """Return whether `manifest` has the triple, pattern or relation that each row judges."""
    graph, scope = StoredGraph(manifest), verdicts["scope"].to_numpy()
    ids = encode_triples(graph, verdicts)
    has_pattern = find_pattern_names(graph, verdicts).is_valid().to_numpy(zero_copy_only=False)
    conditions = [scope == log.RELATION, scope == log.PATTERN]
    return np.select(conditions, [ids[:, 1] >= 0, has_pattern], lookup_rows(graph, ids) >= 0)
