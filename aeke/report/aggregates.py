"""Aggregates of the whole graph, from the views `scores`, `triples`, `relations`, `provenance`."""

from typing import Any

from aeke.engines.duckdb import DuckDbEngine

BIN_COUNT, EXAMPLE_COUNT = 20, 8
MAX_RELATIONS, MAX_SOURCES, MAX_PATTERNS = 500, 10, 500
# A group is judged from its examples, so they are a random sample, not the lowest scores.
EXAMPLES = f"arg_min(triple, hash(triple), {EXAMPLE_COUNT}) AS examples"
SUMS = "count(*) AS size, count(*) FILTER (flagged) AS flagged, sum(1 - confidence) AS errors"
# A small group comes last unless it has several errors, or one triple could rank it first.
ORDER_BY_ERROR_RATE = "ORDER BY size >= 20 OR errors >= 2 DESC, error_rate DESC"

Records = list[dict[str, Any]]


def fetch_records(sql: DuckDbEngine, query: str) -> Records:
    return sql.stream_batches(query).read_all().to_pylist()


def compute_confidence_histogram(sql: DuckDbEngine) -> list[tuple[int, int]]:
    """Return the number of triples, and of flagged ones, in equal-width bins of confidence."""
    bin_index = f"least(floor(confidence * {BIN_COUNT}), {BIN_COUNT - 1})::INTEGER"
    rows = fetch_records(sql, f"SELECT {bin_index} AS bin, {SUMS} FROM scores GROUP BY bin")
    counts = {row["bin"]: (row["size"], row["flagged"]) for row in rows}
    return [counts.get(bin_index, (0, 0)) for bin_index in range(BIN_COUNT)]


def summarize_relations(sql: DuckDbEngine) -> Records:
    """Return the relations with the highest expected error rates, with examples."""
    return fetch_records(
        sql,
        f"""SELECT relation, name, label, size, flagged, examples,
                round(errors / size, 6) AS error_rate
            FROM (SELECT relation, {SUMS}, {EXAMPLES}
                  FROM scores JOIN triples ON triple = id GROUP BY relation)
            JOIN relations ON relation = id {ORDER_BY_ERROR_RATE}, name LIMIT {MAX_RELATIONS}""",
    )


def summarize_sources(sql: DuckDbEngine) -> Records:
    """Return the sources with the highest expected error rates."""
    return fetch_records(
        sql,
        f"""SELECT source AS name, size, flagged, round(errors / size, 6) AS error_rate
            FROM (SELECT source, {SUMS} FROM scores
                  JOIN (SELECT DISTINCT triple, source FROM provenance WHERE source IS NOT NULL)
                  USING (triple) GROUP BY source)
            {ORDER_BY_ERROR_RATE}, source LIMIT {MAX_SOURCES}""",
    )


def summarize_pattern_members(sql: DuckDbEngine) -> dict[int, dict[str, Any]]:
    """By pattern, count the members in the view `pattern_members`, and sample `examples`.

    The first example identifies the pattern in a verdict, so it is in no smaller pattern. A pattern
    without such a member is left out.
    """
    selected = f"WHERE pattern <= {MAX_PATTERNS} GROUP BY pattern"
    query = f"""
        SELECT pattern, member_count, examples, identifier
        FROM (SELECT pattern, count(*) AS member_count, {EXAMPLES} FROM pattern_members {selected})
        JOIN (SELECT pattern, arg_min(triple, hash(triple)) AS identifier FROM scores {selected})
        USING (pattern)"""
    summaries = {row.pop("pattern"): row for row in fetch_records(sql, query)}
    for row in summaries.values():
        row["examples"] = [*dict.fromkeys([row.pop("identifier"), *row["examples"]])][
            :EXAMPLE_COUNT
        ]
    return summaries
