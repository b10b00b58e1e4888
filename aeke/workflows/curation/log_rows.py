"""Convert given verdicts to rows of the verdict log, and find the new and the conflicting ones."""

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import require
from aeke.formats.cells import replace_column
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.legacy_ids import NUMBERED_LABEL
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.authored_versions import find_pattern_names
from aeke.workflows.curation.disagreements import find_disagreements


def create_log_rows(graph: StoredGraph, given: pa.Table, earlier: pa.Table) -> pa.Table:
    """Return `given` with the log's columns, which identify each subject in this version."""
    ids = encode_triples(graph, given)
    scope = given["scope"].to_numpy()
    rows, is_relation = lookup_rows(graph, ids), scope == log.RELATION
    is_unknown = np.where(is_relation, ids[:, 1] < 0, (ids < 0).any(axis=1))
    for row in given.filter(is_unknown)[:1].to_pylist():
        triple = tuple(row[part] for part in TRIPLE_COLUMNS)
        advice = "Use the ids of the input, not their labels, and keep their columns as text."
        if any(re.match(NUMBERED_LABEL, part or "") for part in triple):
            advice = (
                "`_:~N` is an id that AEKE 0.2.0 gave to a blank node without a label. Use the "
                "node's id from a new export."
            )
        has_known_name = (
            bool((encode_triples(graph, given, departed=True)[:, ::2] >= 0).any())
            or not is_unknown.all()
        )
        require(
            has_known_name,
            f"{row['location']}: the graph does not know {triple}, nor any other. {advice}",
        )
        progress.log_message(
            f"Verdicts with a name that the graph lacks, which have no effect until it has it: "
            f"{is_unknown.sum():,}, such as {triple!r} at {row['location']}. {advice}"
        )
    pattern = np.full(len(given), None, object)
    if len(examples := np.flatnonzero(scope == log.PATTERN)):
        pattern[examples] = find_pattern_names(graph, given.take(examples)).to_pylist()
        _restore_withdrawn_patterns(pattern, given, earlier)
    has_no_pattern = (scope == log.PATTERN) & ~pattern.astype(bool)
    for origin in given["location"].filter(has_no_pattern).to_pylist():
        progress.log_message(
            f"{origin}: left out: the triple is in no pattern of version {graph.manifest.version}."
        )
    columns = {name: given[name] for name in log.VERDICTS.names}
    columns |= {
        "pattern": pa.array(pattern, TEXT),
        "in_graph": np.where(is_relation, ~is_unknown, rows >= 0),
    }
    columns |= {"newest": np.full(len(given), graph.triple_ids[-1])}
    return pa.table(columns, log.LOG).filter(~has_no_pattern)


def _restore_withdrawn_patterns(pattern: np.ndarray, given: pa.Table, earlier: pa.Table) -> None:
    """Set `pattern` of each `unsure` row to the logged pattern with that example, if any."""
    logged = earlier.filter(pc.field("scope") == log.PATTERN)
    logged = logged.take(np.unique(log.find_latest_rows(logged)))
    names = {
        tuple(row[part] for part in TRIPLE_COLUMNS): row["pattern"]
        for row in logged.filter(pc.field("verdict") != log.UNSURE).to_pylist()
    }
    is_withdrawal = pc.and_(
        pc.equal(given["scope"], log.PATTERN), pc.equal(given["verdict"], log.UNSURE)
    )
    for index in pc.indices_nonzero(is_withdrawal).to_pylist():
        triple = tuple(given[part][index].as_py() for part in TRIPLE_COLUMNS)
        pattern[index] = names.get(triple, pattern[index])


def merge_with_log(
    earlier: pa.Table, given: pa.Table, has_version_key: bool
) -> tuple[pa.Table, list[dict[str, Any]]]:
    """Return the new rows of `given`, each with a time, and their conflicts with any row."""
    combined = pa.concat_tables([earlier, given])
    old_count = len(earlier)
    subjects = log.encode_subjects(combined)
    times = combined["time"].cast(pa.int64()).fill_null(0).to_numpy().copy()
    # A row without a time is the latest on its subject, even if another's time is in the future.
    is_untimed = combined["time"].is_null().to_numpy()
    latest_times = np.zeros(len(combined), np.int64)
    np.maximum.at(latest_times, subjects, times)
    times[is_untimed] = latest_times[subjects[is_untimed]].clip(
        int(datetime.now(UTC).timestamp() * 1e6)
    )
    combined = replace_column(combined, "time", pa.array(times).cast(combined["time"].type))
    latest_rows = log.find_latest_rows(combined)
    previous_rows = np.full(len(combined), -1)
    previous_rows[subjects[:old_count]] = log.find_latest_rows(earlier)
    contents = log.encode_rows(
        [combined[name].fill_null("") for name in ("verdict", *log.CORRECTION)]
    )
    # A row is not new if the log has it, or if it has no time and changes nothing.
    row_codes = log.encode_rows([pa.array(column) for column in (subjects, contents, times)])
    is_unchanged = (previous_rows[subjects] >= 0) & (
        contents[previous_rows[subjects]] == contents[latest_rows]
    )
    if has_version_key:  # the same verdict on a later version of a group covers more triples
        newest = combined["newest"].to_numpy()
        is_triple = pc.equal(combined["scope"], log.TRIPLE).to_numpy()
        is_unchanged &= is_triple | (newest <= newest[previous_rows[subjects]])
    is_new = (
        (np.arange(len(combined)) >= old_count)
        & ~np.isin(row_codes, row_codes[:old_count])
        & ~(is_untimed & is_unchanged)
    )
    is_relevant = is_new | np.isin(np.arange(len(combined)), previous_rows[subjects[is_new]])
    overruled = np.flatnonzero(is_relevant & find_disagreements(combined, latest_rows))
    overruled = overruled[np.sort(np.unique(subjects[overruled], return_index=True)[1])]
    pairs = (combined.take(indices).to_pylist() for indices in (latest_rows[overruled], overruled))
    return combined.filter(is_new), [_describe_conflict(*pair) for pair in zip(*pairs, strict=True)]


def _describe_conflict(latest: dict[str, Any], overruled: dict[str, Any]) -> dict[str, Any]:
    def describe_verdict(row: dict[str, Any]) -> dict[str, Any]:
        time = row["time"].isoformat(timespec="seconds")
        correction = {part: row[f"correct_{part}"] for part in TRIPLE_COLUMNS}
        changed = {part: name for part, name in correction.items() if name not in (None, row[part])}
        description = {"verdict": row["verdict"], "reviewer": row["reviewer"], "time": time}
        return description | ({"correction": changed} if changed else {})

    subject = {name: latest[name] for name in (*TRIPLE_COLUMNS, "scope")}
    return subject | {"stands": describe_verdict(latest), "overruled": describe_verdict(overruled)}
