"""Find anomalous repeated values: fillers for a missing value, and collisions of keys."""

from collections.abc import Iterator
from typing import Any

from aeke.engines.duckdb import duckdb_engine
from aeke.store.manifest import Manifest
from aeke.store.schemas import PREPARED

FILLER_WORDS = (
    r"none|null|nil|nan|#?n/a|n\.a\.?|unknown|undefined|missing|tb[ad]|\\n|[-?.]+"
    r"|not (available|applicable|known|specified)|0000-00-00"
)
SENTINELS = r"-?9{3,}(\.0*)?|-1(\.0*)?"  # fillers only at the extreme of an attribute's numbers
MIN_SENTINEL_COUNT = 5
# Text with a space, as names have; a fraction; a date; a rounded quantity.
NOT_KEY = r"\s|^[-+]?\d*[.,]\d+([eE].*)?$|^-?\d+-[\d#]{2}-[\d#]{2}|^[1-9]\d*00$"
MIN_KEY_SIZE, MAX_COLLISION_RATE = 50, 0.05
MIN_KEY_FILLER_COUNT = 10  # entities that share one value of a key
# Among fewer distinct values, "none" or "unknown" can be a category.
MIN_DISTINCT_VALUES = 20
# Only the first entity with a filler gets the higher suspicion, so that it is ranked once.
FILLER_SUSPICION, REPEATED_FILLER_SUSPICION = 0.8, 0.2

VALUE_COUNTS = f"""
    SELECT *, try_cast(value AS DOUBLE) AS number,
        regexp_full_match(lower(trim(value)), '{FILLER_WORDS}') AS is_word
    FROM (SELECT attribute, value, count(DISTINCT entity) AS holders, min(entity) AS first_entity,
            max(entity) AS last_entity
          FROM attributes WHERE trim(value) <> '' GROUP BY ALL)"""
PROFILES = rf"""
    SELECT attribute, count(*) AS distinct_count, sum(holders) AS size,
        sum(holders - 1) FILTER (holders < {MIN_KEY_FILLER_COUNT}) / count(*) AS collision_rate,
        min(number) FILTER (NOT regexp_full_match(value, '{SENTINELS}')) AS low,
        max(number) FILTER (NOT regexp_full_match(value, '{SENTINELS}')) AS high,
        avg(regexp_full_match(value, '[1-9]\d*')::INT) > 0.5
            AND min(length(value)) < max(length(value)) AS may_be_count,
        count(*) >= {MIN_KEY_SIZE} AND collision_rate <= {MAX_COLLISION_RATE}
            AND count(*) FILTER (holders >= {MIN_KEY_FILLER_COUNT}) <= 2
            AND avg(regexp_matches(value, '{NOT_KEY}')::INT) <= 0.03 AS is_key
    FROM value_counts WHERE NOT is_word GROUP BY attribute"""
REPEATS = f"""
    SELECT *, is_word AND distinct_count >= {MIN_DISTINCT_VALUES}
            OR is_key AND holders >= {MIN_KEY_FILLER_COUNT}
            OR regexp_full_match(value, '{SENTINELS}') AND holders >= {MIN_SENTINEL_COUNT}
                AND distinct_count >= {MIN_DISTINCT_VALUES}
                AND (number < 0 AND low >= 0 AND high > 1 OR abs(number) > 2 * greatest(high, -low))
            AS is_filler
    FROM value_counts JOIN ({PROFILES}) USING (attribute)
    WHERE is_filler OR is_key AND holders > 1"""
FINDINGS = f"""
    SELECT DISTINCT e.name AS entity, a.name AS attribute, value, e.label AS entity_name,
        coalesce(a.label, a.name) AS label, coalesce(o.label, o.name) AS other,
        v.entity = first_entity AS is_first, is_filler, holders, size, collision_rate, may_be_count
    FROM attributes AS v JOIN ({REPEATS}) USING (attribute, value)
    JOIN entities AS e ON e.id = v.entity JOIN attribute_names AS a ON a.id = v.attribute
    JOIN entities AS o ON o.id = if(v.entity = first_entity, last_entity, first_entity)
    ORDER BY ALL"""


def find_repeated_values(manifest: Manifest) -> Iterator[list[dict[str, Any]]]:
    """Yield batches of rows of ATTRIBUTE_FINDINGS."""
    with duckdb_engine(manifest.root) as sql:
        for table in ("attributes", "entities", "attribute_names"):
            sql.load_parquet(
                table, manifest.list_scans(table, PREPARED[table].names), PREPARED[table]
            )
        sql.materialize_table("value_counts", VALUE_COUNTS)
        for batch in sql.stream_batches(FINDINGS):
            yield [row | _describe_repeat(row) for row in batch.to_pylist()]


def _describe_repeat(row: dict[str, Any]) -> dict[str, Any]:
    stated = f'{row["label"]} "{row["value"][:60]}"'
    if row["is_filler"]:
        return {
            "kind": "filler",
            "suspicion": FILLER_SUSPICION if row["is_first"] else REPEATED_FILLER_SUSPICION,
            "reason": f"{stated} looks like a filler for a missing value. "
            f"Entities that have it: {row['holders']:,}.",
        }
    suspicion = (0.95 - 4 * row["collision_rate"]) * (0.7 if row["may_be_count"] else 1)
    return {
        "kind": "duplicate_key",
        "suspicion": round(suspicion, 4),
        "reason": f"{stated} is also that of {row['other']}, though "
        f"{1 - row['collision_rate']:.1%} of the attribute's {row['size']:,} values are unique.",
    }
