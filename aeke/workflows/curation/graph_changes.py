"""The triples that a clean copy or a patch removes, and the corrections that it adds."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.duplicates.schema import ENTITY, RELATION
from aeke.engines.duckdb import DuckDbEngine
from aeke.engines.sql import load_tables
from aeke.errors import InputError, require
from aeke.formats.inputs import Source
from aeke.formats.verdicts import read_triple_verdicts
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.manifest import Manifest
from aeke.store.schemas import SCORES, TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.authored_versions import check_moved_labels
from aeke.workflows.curation.corrections import resolve_corrections
from aeke.workflows.curation.group_members import get_group_members
from aeke.workflows.curation.overlay import VERDICT_STAGE, overlay_verdicts
from aeke.workflows.curation.rejected import get_rejected_triples

KEY = ", ".join(TRIPLE_COLUMNS)
NEW_KEY = ", ".join(f"new_{part}" for part in TRIPLE_COLUMNS)
VERDICT_COLUMNS = [*TRIPLE_COLUMNS, "verdict", *log.CORRECTION, "reviewer"]
# A triple's NEW_KEY, after the renaming in the table `merges`.
MERGED_PARTS = """coalesce(h.merged_into, head) AS new_head,
    coalesce(r.merged_into, relation) AS new_relation, coalesce(t.merged_into, tail) AS new_tail"""
MERGE_JOINS = f"""LEFT JOIN merges AS h ON h.entity = head AND h.kind = '{ENTITY}'
    LEFT JOIN merges AS r ON r.entity = relation AND r.kind = '{RELATION}'
    LEFT JOIN merges AS t ON t.entity = tail AND t.kind = '{ENTITY}'"""


@dataclass(frozen=True)
class ChangeRequest:
    """A verdict overrides `drop_flagged` and `below`. `verdicts` override the stored ones."""

    drop_flagged: bool = False
    below: float | None = None
    verdicts: Source | None = None
    corrections: bool = True
    merge_above: float | None = None  # confirmed duplicates are merged in any case

    def __post_init__(self) -> None:
        require(
            self.below is None or 0 <= self.below <= 1,
            f"below must be a confidence from 0 to 1, got {self.below}.",
        )


@dataclass(frozen=True)
class ChangeCounts:
    removed_triples: int
    flagged_kept: int
    corrected_triples: int


def select_changes(
    sql: DuckDbEngine, manifest: Manifest, request: ChangeRequest, merges: pa.Table
) -> ChangeCounts:
    """Create `triples_to_remove` and `statements_to_add`. `sql` must have `statements`.

    Both have `change_reason` and `change_reviewer`. A correction takes over the other columns of
    the statements that it replaces. A suspect stays if `merges` renames a true triple to it.
    """
    reviewed = overlay_verdicts(manifest)
    load_tables(sql, reviewed, "triples", "entities", "relations")
    stored = [*SCORES.names, *["judged"] * (VERDICT_STAGE in reviewed.stages)]
    schema = SCORES.append(pa.field("judged", TEXT))
    sql.load_parquet("scores", reviewed.list_scans("scores", stored), schema)
    _register_verdicts(sql, manifest, request.verdicts)
    sql.connection.register("merges", merges)
    disputed = f"""SELECT {NEW_KEY} FROM (SELECT verdict, {MERGED_PARTS}
            FROM triple_verdicts {MERGE_JOINS})
        GROUP BY ALL HAVING bool_or(verdict = '{log.TRUE}') AND bool_or(verdict IN {log.WRONG})"""
    for triple in sql.fetch_rows(f"{disputed} LIMIT 1"):
        raise InputError(
            f"Merging duplicates gives {triple} from a triple that is judged true and one that is "
            "judged false. Change one of those verdicts, or reject the pair of duplicates."
        )
    sql.materialize_table(
        "confirmed_triples",
        f"""SELECT {MERGED_PARTS} FROM triple_verdicts {MERGE_JOINS}
            WHERE verdict = '{log.TRUE}'""",
    )
    is_suspect = f"""((flagged AND {bool(request.drop_flagged)})
            OR confidence < {float(request.below or 0)})
        AND ({KEY}) NOT IN (SELECT ({NEW_KEY}) FROM confirmed_triples)"""
    new_parts = (f"coalesce(v.correct_{part}, {part}) AS new_{part}" for part in TRIPLE_COLUMNS)
    sql.materialize_table(
        "triples_to_remove",
        f"""SELECT {KEY}, flagged, is_given, {", ".join(new_parts)},
                coalesce(v.verdict, nullif(judged, '{log.UNSURE}')) AS decision,
                coalesce(decision IN {log.WRONG}, {is_suspect}) AS is_removed,
                CASE WHEN v.verdict IS NULL THEN g.reviewer ELSE v.reviewer END AS change_reviewer,
                CASE WHEN is_given THEN 'It was judged ' || v.verdict || '.'
                    ELSE coalesce(reason, printf('Its confidence is %.4f.', confidence))
                END AS change_reason
            FROM (
                SELECT h.name AS head, r.name AS relation, t.name AS tail,
                    flagged, confidence, judged, reason
                FROM scores JOIN triples ON triple = triples.id JOIN entities AS h ON h.id = head
                JOIN relations AS r ON r.id = relation JOIN entities AS t ON t.id = tail)
            LEFT JOIN triple_verdicts AS v USING ({KEY})
            LEFT JOIN group_reviewers AS g USING ({KEY})
            WHERE flagged OR is_removed OR is_given""",
    )
    [(removal_count, flagged_kept, unmatched)] = sql.fetch_rows(
        """SELECT count(*) FILTER (is_removed), count(*) FILTER (flagged AND NOT is_removed),
            (SELECT count(*) FROM triple_verdicts WHERE is_given) - count(*) FILTER (is_given)
            FROM triples_to_remove"""
    )
    if unmatched:
        progress.log_message(f"Verdicts on triples that are not in the graph: {unmatched:,}.")
    sql.connection.execute("DELETE FROM triples_to_remove WHERE NOT is_removed")
    return ChangeCounts(removal_count, flagged_kept, _select_additions(sql, request.corrections))


def _register_verdicts(sql: DuckDbEngine, manifest: Manifest, source: Source | None) -> None:
    """Create `triple_verdicts`, `rejected_triples` and `group_reviewers`."""
    given = log.VERDICTS.empty_table()
    if source is not None:
        given = read_triple_verdicts(source, manifest.read_metadata.extra_columns)
        check_moved_labels(manifest, given, "Delete the row: the stored verdict follows its node.")
        given, queries = resolve_corrections(StoredGraph(manifest), given)
        for query in queries:
            progress.log_message(query["message"])
    latest = log.get_latest_verdicts(manifest)
    members = get_group_members(manifest, latest)
    groups = latest.filter(pc.field("scope") != log.TRIPLE)
    groups = groups.append_column("name", pc.coalesce(groups["pattern"], groups["relation"]))
    for name, table in {
        "given_verdicts": given.select(VERDICT_COLUMNS),
        "logged_verdicts": latest.filter(pc.field("scope") == log.TRIPLE).select(VERDICT_COLUMNS),
        "rejected_triples": get_rejected_triples(manifest, latest, members),
        "group_members": members,
        "group_verdicts": groups.select(["scope", "name", "reviewer"]),
    }.items():
        sql.connection.register(name, table)
    disputed = f"""SELECT {KEY} FROM given_verdicts GROUP BY ALL
        HAVING count(DISTINCT verdict IN {log.WRONG}) > 1"""
    for triple in sql.fetch_rows(f"{disputed} LIMIT 1"):
        raise InputError(f"{triple} is judged both true and false. Keep one of the verdicts.")
    correction = f"nullif(concat_ws(chr(0), {', '.join(log.CORRECTION)}), '')"
    disputed = (
        f"SELECT {KEY} FROM given_verdicts GROUP BY ALL HAVING count(DISTINCT {correction}) > 1"
    )
    for triple in sql.fetch_rows(f"{disputed} LIMIT 1"):
        raise InputError(f"{triple} has two different corrections. Keep one of them.")
    sql.materialize_table(
        "triple_verdicts",
        f"""SELECT DISTINCT ON ({KEY}) * FROM (
                SELECT *, true AS is_given FROM given_verdicts
                UNION ALL SELECT *, false FROM logged_verdicts WHERE verdict <> '{log.UNSURE}')
            ORDER BY is_given DESC, {correction} IS NULL""",
    )
    sql.materialize_table(
        "group_reviewers",
        f"""SELECT DISTINCT ON ({KEY}) {KEY}, reviewer
            FROM group_members JOIN group_verdicts USING (scope, name)
            ORDER BY scope = '{log.RELATION}'""",
    )


def _select_additions(sql: DuckDbEngine, applies_corrections: bool) -> int:
    """Return the number of corrected triples, whose replacement the graph may have already."""
    sql.materialize_table(
        "corrections",
        f"""FROM triples_to_remove WHERE {applies_corrections} AND ({NEW_KEY}) <> ({KEY})
            AND ({NEW_KEY}) NOT IN (
                SELECT ({KEY}) FROM triples_to_remove
                UNION ALL SELECT ({KEY}) FROM triple_verdicts WHERE verdict IN {log.WRONG}
                UNION ALL SELECT ({KEY}) FROM rejected_triples
                    ANTI JOIN (FROM triple_verdicts WHERE is_given) USING ({KEY}))""",
    )
    replaced = ", ".join(f"new_{part} AS {part}" for part in TRIPLE_COLUMNS)
    sql.materialize_table(
        "statements_to_add",
        f"""FROM (
                SELECT s.* REPLACE ({replaced}), change_reviewer,
                    printf('It corrects (%s, %s, %s).', s.head, s.relation, s.tail) AS change_reason
                FROM statements AS s JOIN corrections USING ({KEY})
                QUALIFY rank() OVER (
                    PARTITION BY {NEW_KEY} ORDER BY s.head, s.relation, s.tail) = 1)
            ANTI JOIN statements USING ({KEY})""",
    )
    return sql.fetch_rows("SELECT count(*) FROM corrections")[0][0]
