"""The differences between two versions. Triples are matched by name, since ids can differ."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine, duckdb_engine
from aeke.errors import InputError, check_top, require
from aeke.formats.writing import write_table
from aeke.store import verdicts
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import PATTERNS, PREPARED, SCORES
from aeke.store.workspace import Workspace
from aeke.workflows.destinations import check_output_path, is_directory_path, write_shards

CHANGE_KINDS = ("newly_suspect", "cleared", "added", "removed", "refitted")
# Two fits disagree about some triples even on one graph. Between fits, a flag change is attributed
# to the graph only if a triple of one of its entities was added or removed, and its logit moved by
# at least this margin.
REFIT_MARGIN = 2.0

NAMED_SCORES_QUERY = """
    SELECT t.id, h.name AS head, r.name AS relation, e.name AS tail,
        confidence, flagged, kind, reason
    FROM {v}_triples AS t JOIN {v}_scores ON triple = t.id
    JOIN {v}_entities AS h ON h.id = t.head JOIN {v}_relations AS r ON r.id = t.relation
    JOIN {v}_entities AS e ON e.id = t.tail"""

DIFFERING_QUERY = """
    SELECT head, relation, tail, new.confidence, old.confidence AS confidence_before,
        new.flagged, old.flagged AS flagged_before,
        CASE WHEN new.flagged THEN new.kind ELSE old.kind END AS kind,
        CASE WHEN new.flagged THEN new.reason ELSE old.reason END AS reason
    FROM old FULL JOIN new USING (head, relation, tail)
    WHERE new.flagged IS DISTINCT FROM old.flagged"""

CHANGES_QUERY = """
    WITH ends AS (
        SELECT unnest([head, tail]) AS name FROM differing
        WHERE flagged IS NULL OR flagged_before IS NULL),
    judged AS (
        SELECT *, {same_fit} OR ((head IN (FROM ends) OR tail IN (FROM ends))
            AND abs(ln((confidence + 1e-9) / (1 - confidence + 1e-9))
                - ln((confidence_before + 1e-9) / (1 - confidence_before + 1e-9))) >= {margin}
            ) AS for_cause
        FROM differing)
    SELECT unnest(CASE
            WHEN flagged IS NULL THEN ['removed']
            WHEN flagged_before IS NULL AND flagged THEN ['added', 'newly_suspect']
            WHEN flagged_before IS NULL THEN ['added']
            WHEN NOT for_cause THEN ['refitted']
            WHEN flagged THEN ['newly_suspect'] ELSE ['cleared'] END) AS change,
        * EXCLUDE (for_cause)
    FROM judged"""

UNJUDGED_CHANGES_QUERY = f"""
    FROM any_change AS c WHERE change <> 'newly_suspect' OR NOT EXISTS (
        FROM verdicts AS v WHERE verdict = '{verdicts.TRUE}' AND scope = '{verdicts.TRIPLE}'
            AND (v.head, v.relation, v.tail) = (c.head, c.relation, c.tail))"""

RATES_QUERY = """
    WITH o AS ({old}), n AS ({new})
    SELECT {group}, coalesce(o.triples, 0) AS triples_before, coalesce(n.triples, 0) AS triples,
        o.rate AS anomaly_rate_before, n.rate AS anomaly_rate
    FROM o FULL JOIN n USING ({group})
    ORDER BY coalesce(n.triples * n.rate, 0) - coalesce(o.triples * o.rate, 0) DESC,
        abs(coalesce(n.triples, 0) - coalesce(o.triples, 0)) DESC, {group}"""


@dataclass(frozen=True)
class Diff:
    before: Manifest
    after: Manifest
    counts: dict[str, int]  # by kind of change
    newly_suspect: pa.Table  # the first few, the least trusted first
    new_patterns: pa.Table
    # The triple count and anomaly rate in each version, by descending rise in expected errors.
    by_relation: pa.Table
    by_source: pa.Table

    def changes(self) -> pa.Table:
        """Return a row for each change of each triple. An added suspect has two."""
        with _open_comparison(self.before, self.after) as sql:
            return _stream_sorted_changes(sql).read_all()

    def summary(self) -> dict[str, Any]:
        tables = {"suspects": self.newly_suspect, "new_patterns": self.new_patterns}
        tables |= {"by_relation": self.by_relation, "by_source": self.by_source}
        return {
            "since": self.before.version,
            "version": self.after.version,
            **self.counts,
            "anomaly_rate_before": self.before.score_summary.anomaly_rate,
            "anomaly_rate": self.after.score_summary.anomaly_rate,
            **{name: table.to_pylist() for name, table in tables.items()},
        }


def compare_versions(
    path: str | os.PathLike[str],
    since: int | None = None,
    version: int | None = None,
    top: int = 10,
    to: str | os.PathLike[str] | None = None,
) -> Diff:
    """Compare `version` (the current) with `since` (the one before). Write all changes to `to`."""
    check_top(top)
    workspace = Workspace.open(path)
    if (after := workspace.get_current(version)) is None:
        raise InputError(f"{workspace.root} has no version yet.")
    require(since is not None or after.version > 1, "Version 1 has none before it to compare with.")
    before = workspace.get_version(after.version - 1 if since is None else since)
    if to is not None:
        check_output_path(workspace.root, Location.of(to), sharded=is_directory_path(to))
    with _open_comparison(before, after) as sql:
        if to is not None and is_directory_path(to):
            write_shards(_stream_sorted_changes(sql), Location.of(to), "changes")
        elif to is not None:
            write_table(_stream_sorted_changes(sql), Location.of(to))
        counts = dict(sql.fetch_rows("SELECT change, count(*) FROM changed GROUP BY change"))
        suspects = f"""FROM changed WHERE change = 'newly_suspect'
                       ORDER BY confidence, head, relation, tail LIMIT {int(top)}"""
        patterns = """
            FROM new_patterns AS n WHERE NOT EXISTS (
                FROM old_patterns AS o WHERE (o.kind, o.relation, o.entity, o.source)
                    IS NOT DISTINCT FROM (n.kind, n.relation, n.entity, n.source))
            ORDER BY pattern"""
        queries = (
            suspects,
            patterns,
            *(_build_rates_query(before, after, by) for by in ("relation", "source")),
        )
        tables = [sql.stream_batches(query).read_all() for query in queries]
    return Diff(before, after, dict.fromkeys(CHANGE_KINDS, 0) | counts, *tables)


@contextmanager
def _open_comparison(before: Manifest, after: Manifest) -> Iterator[DuckDbEngine]:
    schemas = {name: PREPARED[name] for name in ("triples", "entities", "relations", "provenance")}
    with duckdb_engine(after.root) as sql:
        for v, manifest in (("old", before), ("new", after)):
            for name, schema in (schemas | {"scores": SCORES, "patterns": PATTERNS}).items():
                sql.load_parquet(f"{v}_{name}", manifest.list_scans(name, schema.names), schema)
            sql.create_view(v, NAMED_SCORES_QUERY.format(v=v))
        sql.materialize_table("differing", DIFFERING_QUERY)
        same_fit = _get_fit_key(before) == _get_fit_key(after)
        sql.create_view("any_change", CHANGES_QUERY.format(same_fit=same_fit, margin=REFIT_MARGIN))
        sql.connection.register("verdicts", verdicts.get_latest_verdicts(after))
        sql.create_view("changed", UNJUDGED_CHANGES_QUERY)
        yield sql


def _get_fit_key(manifest: Manifest) -> str:
    """Return the key of the stage that fitted the model behind the scores of `manifest`."""
    if "refine" in manifest.stages:
        return manifest.keys["refine"]
    refresh = manifest.score_metadata.refresh
    return refresh.fit.key if refresh else manifest.keys["score"]


def _stream_sorted_changes(sql: DuckDbEngine) -> pa.RecordBatchReader:
    return sql.stream_batches(
        f"""FROM changed ORDER BY list_position({list(CHANGE_KINDS)}, change),
            coalesce(confidence, confidence_before), head, relation, tail"""
    )


def _build_rates_query(before: Manifest, after: Manifest, group: str) -> str:
    def build_version_query(v: str, manifest: Manifest) -> str:
        rate = (
            "NULL::DOUBLE" if manifest.score_summary.anomaly_rate is None else "avg(1 - confidence)"
        )
        sources = f"""JOIN (SELECT DISTINCT triple, source FROM {v}_provenance
                            WHERE source IS NOT NULL) ON triple = id"""
        return f"""SELECT {group}, count(*) AS triples, round({rate}, 5) AS rate
                   FROM {v} {sources * (group == "source")} GROUP BY {group}"""

    return RATES_QUERY.format(
        old=build_version_query("old", before), new=build_version_query("new", after), group=group
    )
