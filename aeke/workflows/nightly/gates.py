"""The checks that a refreshed graph must pass, against the current version, to be published."""

from collections.abc import Iterator

from aeke.engines.duckdb import duckdb_engine
from aeke.engines.sql import load_tables
from aeke.store.manifest import Manifest
from aeke.store.schemas import PREPARED
from aeke.workflows.config import GateConfig
from aeke.workflows.constraints import check_new_exceptions

MAX_REPORTED_RELATIONS = 5  # for each gate
MIN_SIDE_ROWS = 100  # a smaller table of attributes or types is not checked

COUNT_QUERY = """
    SELECT relation, {columns} count(*) FILTER (NOT is_new) AS old, count(*) FILTER (is_new) AS new
    FROM (SELECT *, false AS is_new FROM before UNION ALL SELECT *, true FROM triples)
    {where} GROUP BY ALL"""


def list_gate_failures(
    before: Manifest, after: Manifest, gates: GateConfig, memory_limit: str | None
) -> list[str]:
    """Return a message for each failed gate. Both versions must have the same ids."""
    failures = [] if gates.max_shrink is None else [*_check_size(before, after, gates.max_shrink)]
    old, new = before.score_summary.anomaly_rate, after.score_summary.anomaly_rate
    limit = gates.max_anomaly_rise
    if old is not None and new is not None and limit is not None and new - old > limit:
        failures.append(
            f"The anomaly rate rose from {old:.2%} to {new:.2%}, and max_anomaly_rise is "
            f"{gates.max_anomaly_rise:g}."
        )
    failures += check_new_exceptions(before, after, gates.max_new_exceptions)
    return failures + list(_check_relations(before, after, gates, memory_limit))


def _check_size(before: Manifest, after: Manifest, limit: float) -> Iterator[str]:
    if before.keys["prepare"] == after.keys["prepare"]:
        return
    old_count, new_count = before.count_rows("triples"), after.count_rows("triples")
    removed_count, setting = after.prepare_metadata.changes.removed, f"max_shrink is {limit:g}"
    if old_count - new_count > limit * old_count:
        yield (
            f"The graph shrank by {1 - new_count / old_count:.1%}, from {old_count:,} triples to "
            f"{new_count:,}, and {setting}. Was the export cut short?"
        )
        return
    if removed_count > limit * old_count and 2 * removed_count >= old_count:
        yield (
            f"The graph lost {removed_count:,} of its {old_count:,} triples, though others were "
            f"added, and {setting}. Have its ids or its columns changed?"
        )
        return
    for table in ("attributes", "types"):
        old_count, new_count = before.count_rows(table), after.count_rows(table)
        if old_count >= MIN_SIDE_ROWS and old_count - new_count > limit * old_count:
            yield (
                f"The {table} shrank from {old_count:,} to {new_count:,}, and {setting}. "
                "Is a file cut short?"
            )


def _check_relations(
    before: Manifest, after: Manifest, gates: GateConfig, memory_limit: str | None
) -> Iterator[str]:
    with duckdb_engine(after.root, memory_limit) as sql:
        schema = PREPARED["triples"]
        sql.load_parquet("before", before.list_scans("triples", schema.names), schema)
        load_tables(sql, after, "triples", "entities", "relations")
        sizes = COUNT_QUERY.format(columns="", where="")
        sql.materialize_table(
            "sizes",
            f"""SELECT relation, name, old, new FROM ({sizes}) JOIN relations ON id = relation
                WHERE old >= {max(gates.least_relation, 1)}""",
        )
        if (limit := gates.max_relation_shift) is not None:
            shifted = f"""
                SELECT name, old, new FROM sizes WHERE abs(new - old) > {limit}::DOUBLE * old
                ORDER BY abs(new - old) / old DESC, name LIMIT {MAX_REPORTED_RELATIONS}"""
            for name, old, new in sql.fetch_rows(shifted):
                yield (
                    f"{name} went from {old:,} triples to {new:,}, and max_relation_shift is "
                    f"{limit:g}."
                )
        for end in ("tail", "head") if (limit := gates.max_spread_shift) is not None else ():
            where = "WHERE relation IN (SELECT relation FROM sizes WHERE new > 0)"
            values = COUNT_QUERY.format(columns=f"{end} AS value,", where=where)
            shifted = f"""
                SELECT s.name, e.name, v.old / s.old AS was, v.new / s.new AS now
                FROM ({values}) AS v JOIN sizes AS s USING (relation)
                JOIN entities AS e ON e.id = value WHERE abs(now - was) > {limit}::DOUBLE
                ORDER BY abs(now - was) DESC, 1, 2 LIMIT {MAX_REPORTED_RELATIONS}"""
            for name, value, old, new in sql.fetch_rows(shifted):
                yield (
                    f"{value} was the {end} of {old:.1%} of {name}, and is now of {new:.1%}, and "
                    f"max_spread_shift is {limit:g}."
                )
