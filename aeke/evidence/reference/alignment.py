"""Restrict the reference to the graph's entities, and align its relations, in SQL.

A node is a linked entity, under its id in the graph, or an unlinked neighbour of one. A step is
2 * relation, or 2 * relation + 1 for its inverse. A path is one step or two.
"""

from aeke.engines.duckdb import DuckDbEngine

MAX_FAN_OUT = 32  # unlinked values kept for a node and a step; a path takes no step with more
PATH_SAMPLE = 200  # triples of each relation from which two-step paths are proposed
MAX_PROPOSED_PATHS, MAX_PATHS = 8, 4  # for each relation
MIN_SUPPORT = 3  # heads for which a path reaches the graph's tail
MIN_AGREEMENT, STRONG_AGREEMENT = 0.3, 0.7  # with two pseudo-observations that disagree
PATH_PENALTY = 0.1  # the agreement by which a two-step path must beat one step to rank before it

CUT_STATEMENTS = f"""
    SELECT DISTINCT head, relation, tail, h.entity AS head_entity, t.entity AS tail_entity
    FROM reference_facts LEFT JOIN links AS h ON h.name = head LEFT JOIN links AS t ON t.name = tail
    WHERE coalesce(h.entity, t.entity) IS NOT NULL
    QUALIFY h.entity + t.entity IS NOT NULL OR row_number() OVER (
        PARTITION BY h.entity, t.entity, relation ORDER BY md5(head || tail)
    ) <= {MAX_FAN_OUT + 1}"""

NODES = """
    SELECT entity AS node, min(name) AS name FROM links GROUP BY entity UNION ALL
    SELECT (SELECT max(id) FROM entities) + row_number() OVER (ORDER BY name), name
    FROM (SELECT DISTINCT CASE WHEN head_entity IS NULL THEN head ELSE tail END AS name
        FROM cut WHERE head_entity + tail_entity IS NULL)"""

EDGES = """
    SELECT row_number() OVER (ORDER BY head, relation, tail) - 1 AS edge, * FROM (
        SELECT DISTINCT coalesce(head_entity, h.node) AS head, r.id AS relation,
            coalesce(tail_entity, t.node) AS tail
        FROM cut JOIN reference_relations AS r ON r.name = relation
        LEFT JOIN nodes AS h ON h.name = head LEFT JOIN nodes AS t ON t.name = tail)
    WHERE head <> tail"""

STEPS = """
    SELECT *, count(*) OVER (PARTITION BY start, step) AS fan_out
    FROM (SELECT edge, head AS start, 2 * relation AS step, tail AS stop FROM edges
        UNION ALL SELECT edge, tail, 2 * relation + 1, head FROM edges)"""

COVERED_FACTS = """FROM facts
    WHERE head IN (SELECT entity FROM links) AND tail IN (SELECT entity FROM links)"""

PROPOSED_PATHS = f"""
    WITH sample AS (FROM covered
        QUALIFY row_number() OVER (PARTITION BY relation ORDER BY id) <= {PATH_SAMPLE}),
    matches AS (
        SELECT relation, head, step AS first, -1 AS second
        FROM covered JOIN steps ON start = head AND stop = tail
        UNION ALL SELECT relation, head, a.step, b.step
        FROM sample JOIN narrow_steps AS a ON a.start = head
        JOIN narrow_steps AS b ON b.start = a.stop AND b.stop = tail)
    SELECT relation, first, second FROM matches GROUP BY relation, first, second
    HAVING count(DISTINCT head) >= {MIN_SUPPORT}
    QUALIFY row_number() OVER (PARTITION BY relation, second < 0
        ORDER BY count(*) DESC, first, second) <= {MAX_PROPOSED_PATHS}"""


def _build_walk_query(starts: str) -> str:
    """Select the `stop` of the path (`first`, `second`) from the `head` of each row of `starts`."""
    return f"""
        SELECT p.*, stop, edge AS first_edge, -1 AS second_edge
        FROM ({starts}) AS p JOIN steps ON start = head AND step = first WHERE second < 0
        UNION ALL SELECT p.*, b.stop, a.edge, b.edge
        FROM ({starts}) AS p JOIN narrow_steps AS a ON a.start = head AND a.step = first
        JOIN narrow_steps AS b ON b.start = a.stop AND b.step = second WHERE b.stop <> head"""


# Agreement is the share of a path's linked stops that the graph has too, for the heads that have
# the relation (AMIE's partial completeness confidence). A path that reaches many stops where the
# graph has few does not mean the relation.
SAMPLED_HEADS = f"""SELECT * FROM ({PROPOSED_PATHS}) JOIN (
    FROM (SELECT DISTINCT relation, head FROM covered)
    QUALIFY row_number() OVER (PARTITION BY relation ORDER BY head) <= {5 * PATH_SAMPLE}
) USING (relation)"""
MEASURED_PATHS = f"""
    SELECT p.relation, first, second, count(*) AS compared, count(id) / count(*) AS agreement
    FROM (SELECT DISTINCT relation, first, second, head, stop
        FROM ({_build_walk_query("FROM sampled_heads")})
        WHERE stop IN (SELECT entity FROM links)) AS p
    LEFT JOIN covered AS c ON c.head = p.head AND c.relation = p.relation AND c.tail = stop
    GROUP BY p.relation, first, second"""
CHOSEN_PATHS = f"""
    SELECT row_number() OVER (
        ORDER BY relation, {PATH_PENALTY} * (second >= 0)::INT - bound, first, second
    ) - 1 AS path, *
    FROM (SELECT *, agreement * compared / (compared + 2) AS bound FROM ({MEASURED_PATHS})
        WHERE bound >= {MIN_AGREEMENT}
        QUALIFY row_number() OVER (PARTITION BY relation, second < 0
            ORDER BY -agreement * agreement * compared, first, second) <= {MAX_PATHS})"""

# The reference's triples under the graph's relations, each with the best path that gives it. A
# head takes its values from its best path and from strong single steps, so that a weakly aligned
# path does not hide a contradiction by a strongly aligned one.
PATH_STARTS = """SELECT relation, first, second, path, bound, start AS head
    FROM paths JOIN (SELECT DISTINCT start, step FROM steps) ON step = first"""
IMPLIED = f"""
    SELECT head, relation, stop AS tail, path, first_edge, second_edge
    FROM ({_build_walk_query(PATH_STARTS)})
    WHERE least(head, stop) <= (SELECT max(id) FROM entities)
    QUALIFY (path = min(path) OVER (PARTITION BY head, relation)
            OR second < 0 AND bound >= {STRONG_AGREEMENT})
        AND row_number() OVER (
            PARTITION BY head, relation, stop ORDER BY path, first_edge, second_edge) = 1"""


def align_relations(sql: DuckDbEngine) -> None:
    """From the table `links`, create the tables that `queries` names."""
    queries = {
        "cut": CUT_STATEMENTS,
        "nodes": NODES,
        # Not only those of `cut`, so that the ids are the same for every version of the graph.
        "reference_relations": """SELECT row_number() OVER (ORDER BY name) - 1 AS id, name
            FROM (SELECT DISTINCT relation AS name FROM reference_facts)""",
        "edges": EDGES,
        "steps": STEPS,
        "narrow_steps": f"FROM steps WHERE fan_out <= {MAX_FAN_OUT}",
        "covered": COVERED_FACTS,
        "sampled_heads": SAMPLED_HEADS,
        "paths": CHOSEN_PATHS,
        "implied": IMPLIED,
    }
    for name, query in queries.items():
        sql.materialize_table(name, query)
