"""Link the graph's entities to the reference's, in SQL."""

from aeke.engines.duckdb import DuckDbEngine
from aeke.formats.vocabulary import list_spellings

MAX_NAMESAKES = 4  # on either side; a more common name identifies nothing
SAME_AS_RELATIONS = tuple(list_spellings("owl:sameAs", "skos:exactMatch"))

# A pair that is valid in both orders, as where both graphs number their entities, is read in the
# order in which more pairs are valid.
GIVEN_LINKS = """
    WITH oriented AS (
        SELECT id AS entity, r.name, first, second, is_reversed
        FROM (SELECT *, first AS own, second AS other, false AS is_reversed FROM same_as
            UNION ALL SELECT *, second, first, true FROM same_as)
        JOIN graph_entities AS e ON e.name = own JOIN reference_entities AS r ON r.name = other)
    SELECT DISTINCT entity, name, 'given' AS method
    FROM (SELECT *, count(*) OVER (PARTITION BY is_reversed) AS order_count FROM oriented)
    QUALIFY row_number() OVER (PARTITION BY first, second ORDER BY -order_count, is_reversed) = 1"""

# An entity's aliases are its own id and those that it is stated to be. Two entities that share
# one are the same, so both graphs may point to a third.
ALIAS_LINKS = f"""
    WITH own_pairs AS (
        SELECT h.name AS head, t.name AS tail FROM triples
        JOIN relations AS r ON r.id = relation AND r.name IN {SAME_AS_RELATIONS}
        JOIN graph_entities AS h ON h.id = head JOIN graph_entities AS t ON t.id = tail),
    reference_pairs AS (SELECT head, tail FROM statements WHERE relation IN {SAME_AS_RELATIONS}),
    own(name, alias) AS (SELECT name, name FROM graph_entities
        UNION ALL FROM own_pairs UNION ALL SELECT tail, head FROM own_pairs),
    other(name, alias) AS (SELECT name, name FROM reference_entities
        UNION ALL FROM reference_pairs UNION ALL SELECT tail, head FROM reference_pairs)
    SELECT DISTINCT e.id AS entity, other.name,
        CASE WHEN own.name = other.name THEN 'id' ELSE 'sameAs' END AS method
    FROM own JOIN other ON trim(own.alias, '<>') = trim(other.alias, '<>')
    JOIN graph_entities AS e ON e.name = own.name
    WHERE NOT starts_with(own.alias, '_:')  -- a blank node's id means nothing in another file
        AND e.id IN (SELECT unnest([head, tail]) FROM facts)
        AND other.name IN (SELECT name FROM reference_entities)"""


def _build_name_keys_query(table: str) -> str:
    """Select each normalised name, also without its qualifier: "Paris, Texas", "M (film)"."""
    text = "coalesce(label, regexp_replace(trim(name, '<>'), '^[a-z]+://.*[/#]|^\\w+:', ''))"
    variants = f"unnest([{text}, regexp_replace({text}, '[ _]\\(.*\\)$|,[ _].*', '')])"
    key = "trim(regexp_replace(lower(strip_accents(variant)), '[^\\pL\\pN]+', ' ', 'g'))"
    return f"""
        FROM (SELECT DISTINCT name, {key} AS key
            FROM (SELECT name, {variants} AS variant FROM {table}
                WHERE label IS NOT NULL OR NOT starts_with(name, '_:')))
        WHERE regexp_matches(key, '\\pL')
        QUALIFY count(*) OVER (PARTITION BY key) <= {MAX_NAMESAKES}"""


CANDIDATES = f"""
    SELECT entity, name, min(method) AS method FROM (
        FROM ({ALIAS_LINKS}) UNION ALL
        SELECT e.id, other.name, 'shared name'
        FROM ({_build_name_keys_query("graph_entities")}) AS own
        JOIN ({_build_name_keys_query("reference_entities")}) AS other USING (key)
        JOIN graph_entities AS e ON e.name = own.name)
    GROUP BY ALL"""

# A candidate's support is the number of its neighbours that are its neighbours in both graphs.
SUPPORT = """
    WITH edges AS (
        SELECT DISTINCT h.entity AS head, t.entity AS tail, h.name AS head_name, t.name AS tail_name
        FROM statements AS s
        JOIN candidates AS h ON h.name = s.head JOIN candidates AS t ON t.name = s.tail
        WHERE h.entity <> t.entity AND (least(h.entity, t.entity), greatest(h.entity, t.entity))
            IN (SELECT (least(head, tail), greatest(head, tail)) FROM facts))
    SELECT entity, name, count(DISTINCT neighbour) AS support
    FROM (SELECT head AS entity, head_name AS name, tail AS neighbour FROM edges
        UNION ALL SELECT tail, tail_name, head FROM edges)
    GROUP BY ALL"""

# A name links two entities if each is the other's only best candidate, and neither has a stated
# link with any support.
CHOSEN_LINKS = f"""
    WITH scored AS (
        SELECT *, method <> 'shared name' AS is_stated,
            CASE WHEN method <> 'shared name' AND support > 0 THEN 1e9 ELSE support END AS score
        FROM candidates LEFT JOIN ({SUPPORT}) USING (entity, name)),
    named AS (
        FROM scored WHERE score > 0
        QUALIFY NOT is_stated
            AND count(*) OVER (PARTITION BY entity ORDER BY score DESC) = 1
            AND count(*) OVER (PARTITION BY name ORDER BY score DESC) = 1)
    SELECT entity, name, method FROM named UNION ALL
    SELECT entity, name, method FROM scored
    WHERE is_stated AND entity NOT IN (SELECT entity FROM named)"""


def link_entities(sql: DuckDbEngine, has_given_links: bool) -> None:
    """Create the table `links`: the graph's `entity`, the reference's `name`, and the `method`.

    It also creates `facts` and `reference_facts`, which are each graph's triples but its links.
    """
    sql.create_view("graph_entities", "FROM entities WHERE present")
    sql.create_view(
        "facts",
        f"FROM triples WHERE relation NOT IN "
        f"(SELECT id FROM relations WHERE name IN {SAME_AS_RELATIONS})",
    )
    sql.create_view("reference_facts", f"FROM statements WHERE relation NOT IN {SAME_AS_RELATIONS}")
    sql.materialize_table(
        "reference_entities",
        """SELECT name, label FROM (SELECT unnest([head, tail]) AS name FROM reference_facts
            UNION SELECT entity FROM attribute_statements) LEFT JOIN labels ON id = name""",
    )
    if has_given_links:
        sql.materialize_table("links", GIVEN_LINKS)
    else:
        sql.materialize_table("candidates", CANDIDATES)
        sql.materialize_table("links", CHOSEN_LINKS)
