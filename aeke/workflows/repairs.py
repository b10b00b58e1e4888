"""A version's proposed repairs, in the user's own ids."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine, duckdb_engine
from aeke.engines.sql import load_tables
from aeke.errors import check_top, require
from aeke.repairs.schema import REPAIRS
from aeke.store.manifest import Manifest
from aeke.store.schemas import ID, SCORES, TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.overlay import overlay_verdicts
from aeke.workflows.name_lookup import get_relation_id

DICTIONARIES = dict(zip(TRIPLE_COLUMNS, ("entities", "relations", "entities"), strict=True))
CORRECTIONS = pa.schema(
    {"triple": ID} | {f"{new}{part}": TEXT for part in TRIPLE_COLUMNS for new in ("", "new_")}
)


@dataclass(frozen=True)
class Repair:
    # "head", "relation" or "tail" for the part that changes; "reverse"; "delete"; or "replace" for
    # a curator's correction of several parts.
    action: str
    triple: tuple[str, str, str] | None  # the replacement; None for "delete"
    chance: float  # the probability that this repair is right, if the suspect is false
    label: str | None  # of the part that is new


def has_repairs(manifest: Manifest) -> bool:
    return "repairs" in manifest.stages or manifest.count_rows("corrections") > 0


def create_repair_views(sql: DuckDbEngine, manifest: Manifest) -> None:
    """Create the views `named_repairs` and `repair_texts`, which has one row per `triple`.

    A curator's correction replaces the proposed repairs.
    """
    load_tables(sql, manifest, "entities", "relations", corrections=CORRECTIONS, repairs=REPAIRS)
    joins = (f"LEFT JOIN {table} AS {p}s ON {p}s.id = {p}" for p, table in DICTIONARIES.items())

    def select_changed_part(column: str) -> str:
        return f"CASE action {' '.join(f'WHEN {p!r} THEN {p}s.{column}' for p in DICTIONARIES)} END"

    parts = ", ".join(f"{part}s.name AS new_{part}" for part in DICTIONARIES)
    single_part_cases = " ".join(
        f"WHEN new_{part} <> {part} THEN {part!r}" for part in DICTIONARIES
    )
    sql.create_view(
        "named_repairs",
        f"""SELECT triple, rank AS repair, action, {parts},
            chance, {select_changed_part("label")} AS new_name,
            {select_changed_part("name")} AS new_id
            FROM (FROM repairs ANTI JOIN corrections USING (triple)) {" ".join(joins)}
            UNION ALL BY NAME SELECT triple, 1 AS repair, new_head, new_relation, new_tail,
            CASE WHEN (new_head, new_relation, new_tail) = (tail, relation, head) THEN 'reverse'
                WHEN {" + ".join(f"(new_{p} <> {p})::INT" for p in DICTIONARIES)} > 1 THEN 'replace'
                {single_part_cases} END AS action, 1::DOUBLE AS chance,
            nullif(concat_ws(' ', {", ".join(f"nullif(new_{p}, {p})" for p in DICTIONARIES)}), '')
                AS new_id FROM corrections""",
    )
    sql.create_view(
        "repair_texts",
        """SELECT triple, string_agg(concat_ws(': ', action, new_id)
            || coalesce(' (' || new_name || ')', ''), '; ' ORDER BY repair) AS repairs
            FROM named_repairs GROUP BY triple""",
    )


@contextmanager
def stream_ranked_repairs(
    manifest: Manifest, top: int | None = None, relation: str | None = None
) -> Iterator[pa.RecordBatchReader]:
    """Yield a row for each repair of the `top` least trusted flagged triples that have one."""
    check_top(top)
    require(
        has_repairs(manifest := overlay_verdicts(manifest)),
        f"{manifest.root} has no repairs. They take the fused method, with repairs = true.",
    )
    with duckdb_engine(manifest.root) as sql:
        create_repair_views(sql, manifest)
        load_tables(sql, manifest, "triples", scores=SCORES)
        relation_filter = (
            "" if relation is None else f"AND t.relation = {get_relation_id(sql, relation)}"
        )
        has_labels = any(
            sql.fetch_rows(f"SELECT count(label) FROM {t}")[0][0] for t in DICTIONARIES.values()
        )
        yield sql.stream_batches(f"""
            WITH suspects AS (
                SELECT triple, {", ".join(f"{p}s.name AS {p}" for p in DICTIONARIES)}, confidence
                FROM scores JOIN triples AS t ON t.id = triple
                {" ".join(f"JOIN {d} AS {p}s ON {p}s.id = t.{p}" for p, d in DICTIONARIES.items())}
                WHERE flagged AND triple IN (SELECT triple FROM named_repairs) {relation_filter}
                ORDER BY confidence, triple {"" if top is None else f"LIMIT {int(top)}"})
            SELECT * EXCLUDE (triple, new_id {"" if has_labels else ", new_name"})
            FROM suspects JOIN named_repairs USING (triple) ORDER BY confidence, triple, repair""")


def list_repairs(manifest: Manifest, triple: int) -> list[Repair]:
    """Return the repairs of the flagged triple with the id `triple`, the likeliest first."""
    if not has_repairs(manifest := overlay_verdicts(manifest)):
        return []
    with duckdb_engine(manifest.root) as sql:
        create_repair_views(sql, manifest)
        rows = sql.fetch_rows(f"""SELECT action, (new_head, new_relation, new_tail), chance,
            new_name FROM named_repairs WHERE triple = {int(triple)} ORDER BY repair""")
    return [Repair(action, new if all(new) else None, *rest) for action, new, *rest in rows]
