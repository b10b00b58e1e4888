"""SQL for the triple-level hypergraph, stored as incidence: two rows for each triple."""


def build_incidence_query(shard_bits: int) -> str:
    """Shards hold ranges of entities. A range that exceeds one shard is split over several."""
    range_bits = shard_bits // 2
    return f"""
        WITH ends AS (
            SELECT head AS entity, id AS triple, 0 AS side FROM triples
            UNION ALL
            SELECT tail AS entity, id AS triple, 1 AS side FROM triples),
        sizes AS (
            SELECT entity >> {range_bits} AS span, count(*) AS size FROM ends GROUP BY 1),
        spans AS (
            SELECT span, (size >> {shard_bits}) + 1 AS shard_count,
                   CAST(sum(size) OVER (ORDER BY span) - size AS BIGINT) >> {shard_bits}
                       AS first_shard
            FROM sizes)
        SELECT /*+ BROADCAST(spans) */
               entity, triple, side, first_shard + triple % shard_count AS shard
        FROM ends JOIN spans ON (entity >> {range_bits}) = span"""
