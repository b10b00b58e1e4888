"""SQL that assigns ids to names and triples. Existing ids are kept, and new ones appended.

A BROADCAST hint makes Spark copy a small table to each task instead of shuffling by key.
"""

from aeke.prepare.sql_hash import build_hash_expression

TRIPLE_BUCKETS = 1 << 16


def _assign_ids(new_rows: str, keys: str, first_id: int) -> str:
    """Number `new_rows` from `first_id` by bucket, so that no task sorts more than one bucket."""
    return f"""
        SELECT /*+ BROADCAST(offsets) */
               {first_id} + preceding_count
                   + row_number() OVER (PARTITION BY bucket ORDER BY {keys}) - 1 AS id, {keys}
        FROM {new_rows}
        JOIN (SELECT bucket,
                     CAST(sum(size) OVER (ORDER BY bucket) - size AS BIGINT) AS preceding_count
              FROM (SELECT bucket, count(*) AS size FROM {new_rows} GROUP BY bucket) AS sizes
        ) AS offsets USING (bucket)"""


def build_dictionary_query(used: str, previous: str, first_id: int) -> str:
    """Select the dictionary `previous`, extended with the new names of the table `used`."""
    new_rows = f"""(
        SELECT name, substr(md5(name), 1, 4) AS bucket FROM {used} AS u
        WHERE NOT EXISTS (SELECT 1 FROM {previous} AS p WHERE p.name = u.name))"""
    return f"""
        WITH new_rows AS {new_rows},
        merged AS (
            SELECT p.id, p.name, u.name IS NOT NULL AS present
            FROM {previous} AS p LEFT JOIN {used} AS u ON p.name = u.name
            UNION ALL
            SELECT id, name, true AS present
            FROM ({_assign_ids("new_rows", "name", first_id)}) AS added)
        SELECT e.id, e.name, l.label, e.present
        FROM merged AS e LEFT JOIN labels AS l ON e.name = l.id"""


def build_encoded_statements_query(extra_columns: list[str], hubs: bool) -> str:
    """Select the statements as ids, with `extra_columns`. `hubs` requires the table `hubs`.

    A join by name would send all of a hub's statements to one task. They therefore take the hub's
    id from the broadcast table `hubs`, and pass through the join under a salted key.
    """
    ids, joins = {}, []
    for end, other in (("head", "tail"), ("tail", "head")):
        if hubs:
            salted_key = f"CASE WHEN {end}_hub.id IS NULL THEN s.{end} ELSE s.{other} || r.name END"
            ids[end] = f"coalesce({end}_hub.id, {end}_entry.id)"
            joins.append(f"LEFT JOIN hubs AS {end}_hub ON {end}_hub.name = s.{end}")
            joins.append(f"LEFT JOIN entities AS {end}_entry ON {end}_entry.name = {salted_key}")
        else:
            ids[end] = f"{end}_entry.id"
            joins.append(f"JOIN entities AS {end}_entry ON {end}_entry.name = s.{end}")
    columns = [f"{ids['head']} AS head", "r.id AS relation", f"{ids['tail']} AS tail"]
    return f"""
        SELECT /*+ BROADCAST({"r, head_hub, tail_hub" if hubs else "r"}) */
               {", ".join([*columns, *(f"s.{column}" for column in extra_columns)])}
        FROM statements AS s JOIN relations AS r ON s.relation = r.name
        {" ".join(joins)}"""


def match_triples(a: str, b: str) -> str:
    return f"{a}.head = {b}.head AND {a}.relation = {b}.relation AND {a}.tail = {b}.tail"


# The bucket hashes all three ids, which spreads a hub's triples over every bucket.
DISTINCT_TRIPLES = f"""
    SELECT d.head, d.relation, d.tail, p.id,
           {build_hash_expression(["d.head", "d.relation", "d.tail"], "bucket")}
               % {TRIPLE_BUCKETS} AS bucket
    FROM (SELECT DISTINCT head, relation, tail FROM coded) AS d
    LEFT JOIN previous_triples AS p ON {match_triples("d", "p")}"""


def build_triples_query(first_id: int) -> str:
    """Select the rows of `distinct_triples`, with ids from `first_id` for the new ones."""
    return f"""
        WITH new_rows AS (
            SELECT head, relation, tail, bucket FROM distinct_triples WHERE id IS NULL)
        SELECT id, head, relation, tail FROM distinct_triples WHERE id IS NOT NULL
        UNION ALL
        {_assign_ids("new_rows", "head, relation, tail", first_id)}"""
