"""The align stage: link, restrict and align the stored reference for one version of the graph."""

import numpy as np
import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine
from aeke.evidence.reference.alignment import align_relations
from aeke.evidence.reference.index import build_index_state
from aeke.evidence.reference.linking import link_entities
from aeke.evidence.reference.schema import (
    ALIGNMENTS,
    INDEX_TABLE,
    REFERENCE_PREFIX,
    REFERENCE_TABLES,
    SAME_AS,
    SAME_AS_TABLE,
    VALUE_FINDINGS_TABLE,
)
from aeke.evidence.reference.values import VALUE_FINDINGS, compare_values
from aeke.evidence.state import save_state
from aeke.prepare.shards import LABELS
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import ATTRIBUTE_FINDINGS, PREPARED

MAX_MISMATCH_PROBABILITY = 1e-3  # that a right link would agree on nothing

# Each statement of the graph on an entity that the reference has an answer to, and how often such
# statements agree. One for each relation and side, since its triples are not independent.
CHECKS = """
    WITH ends AS (
        SELECT entity, relation, side, bool_or(i.path IS NOT NULL) AS agrees
        FROM (SELECT *, unnest([head, tail]) AS entity, unnest([0, 1]) AS side FROM covered)
        LEFT JOIN implied AS i USING (head, relation, tail)
        GROUP BY ALL)
    SELECT entity, agrees, sum(agrees::INT) OVER w / (count(*) OVER w + 2) AS rate
    FROM ends WHERE relation IN (SELECT relation FROM paths)
    WINDOW w AS (PARTITION BY relation, side)
    UNION ALL SELECT entity, agrees, agreement * compared / (compared + 2)
    FROM comparisons JOIN attribute_pairs USING (attribute, other)"""

# A link is no evidence if its entities share no neighbour and no value, though they should.
MISMATCHES = f"""
    SELECT entity, count(*) AS check_count, exp(sum(ln(1 - rate))) AS probability FROM checks
    WHERE entity IN (SELECT start FROM steps)
        AND entity NOT IN (SELECT unnest([head, tail])
            FROM covered SEMI JOIN steps ON start = head AND stop = tail)
    GROUP BY entity HAVING NOT bool_or(agrees) AND probability <= {MAX_MISMATCH_PROBABILITY}
    ORDER BY entity"""

# A path is written as in SPARQL: ^ is the inverse, and / joins two steps.
ALIGNMENT_ROWS = """
    WITH step_names AS (
        SELECT unnest([2 * id, 2 * id + 1]) AS step, unnest([name, '^' || name]) AS name
        FROM reference_relations)
    SELECT 'relation', r.name, concat_ws(' / ', a.name, b.name),
        CASE WHEN second >= 0 THEN 'path' WHEN first % 2 THEN 'inverse' ELSE 'direct' END,
        compared, round(agreement, 3)
    FROM paths JOIN relations AS r ON r.id = relation
    JOIN step_names AS a ON a.step = first LEFT JOIN step_names AS b ON b.step = second
    UNION ALL SELECT 'attribute', name, other, 'values', compared, round(agreement, 3)
    FROM attribute_pairs JOIN attribute_names ON id = attribute
    UNION ALL SELECT 'entity', e.name, links.name, method, coalesce(compared, 0), agreement
    FROM links JOIN entities AS e ON e.id = entity
    LEFT JOIN (SELECT entity, count(*) AS compared, round(avg(agrees::INT), 3) AS agreement
        FROM checks GROUP BY entity) USING (entity)
    ORDER BY ALL"""

LABELLED = "coalesce(label, name) AS label FROM {} AS t LEFT JOIN labels ON labels.id = name"


def align_reference(
    sql: DuckDbEngine, manifest: Manifest, directory: Location
) -> dict[str, list[Location]]:
    """Return the stage's tables, restricted to the graph's entities."""
    _load_tables(sql, manifest)
    link_entities(sql, bool(manifest.get_files(SAME_AS_TABLE)))
    align_relations(sql)
    compare_values(sql)
    sql.materialize_table("checks", CHECKS)
    sql.materialize_table("mismatches", MISMATCHES)

    def read_table(query: str) -> pa.Table:
        return sql.stream_batches(query).read_all()

    def read_array(query: str) -> np.ndarray:
        return np.column_stack([column.to_numpy() for column in read_table(query).columns])

    tables = {
        "alignments": read_table(ALIGNMENT_ROWS).rename_columns(ALIGNMENTS.names).cast(ALIGNMENTS),
        VALUE_FINDINGS_TABLE: read_table(VALUE_FINDINGS).cast(ATTRIBUTE_FINDINGS),
        "reference_mismatches": read_table("FROM mismatches"),
        "reference_nodes": read_table(f"SELECT node, {LABELLED.format('nodes')} ORDER BY node"),
        "reference_relations": read_table(
            f"SELECT {LABELLED.format('reference_relations')} ORDER BY t.id"
        ),
    }
    for name, table in tables.items():
        (directory / f"{name}.parquet").write_parquet(table)
    mismatched = "(SELECT entity FROM mismatches)"
    state = build_index_state(
        manifest.count_rows("entities"),
        linked=read_array(f"SELECT entity FROM links WHERE entity NOT IN {mismatched}")[:, 0],
        edges=read_array("SELECT head, relation, tail FROM edges ORDER BY edge"),
        implied=read_array(f"""FROM implied
            WHERE head NOT IN {mismatched} AND tail NOT IN {mismatched} ORDER BY ALL"""),
    )
    files = {name: [directory / f"{name}.parquet"] for name in tables}
    return files | {INDEX_TABLE: save_state(directory, state)}


def _load_tables(sql: DuckDbEngine, manifest: Manifest) -> None:
    for name in ("entities", "relations", "triples", "attributes", "attribute_names"):
        sql.load_parquet(name, manifest.list_scans(name, PREPARED[name].names), PREPARED[name])
    for name, schema in REFERENCE_TABLES.items():
        sql.load_parquet(name, manifest.list_scans(REFERENCE_PREFIX + name, schema.names), schema)
    sql.load_parquet("same_as", manifest.list_scans(SAME_AS_TABLE, SAME_AS.names), SAME_AS)
    sql.materialize_table("labels", LABELS)
