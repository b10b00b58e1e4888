"""SQL for the changes in a refresh. The previous version's tables are named previous_NAME."""

from aeke.store.schemas import PREPARED, READ

TABLES = ("removed", "restated", "redescribed")

REMOVED = """
    SELECT id, head, relation, tail FROM previous_triples AS p
    WHERE NOT EXISTS (SELECT 1 FROM triples AS t WHERE t.id = p.id)"""


def build_difference_query(table: str, columns: list[str]) -> str:
    """Return a subquery of the rows of `table` that only one of the two versions has."""
    current, previous = (
        f"SELECT {', '.join(columns)} FROM {t}" for t in (table, f"previous_{table}")
    )
    difference = f"({current} EXCEPT {previous}) UNION ALL ({previous} EXCEPT {current})"
    return f"({difference}) AS {table}_difference"


def build_restated_query(extra_columns: list[str], first_added_id: int) -> str:
    """Select the triples of both versions whose sources, confidences or other columns differ."""
    difference = build_difference_query("provenance", ["triple", *extra_columns])
    return f"""
        SELECT id AS triple FROM triples WHERE id < {first_added_id}
        AND id IN (SELECT triple FROM {difference})"""


def build_redescribed_query(previous_entity_count: int) -> str:
    """Select the entities of both versions whose attributes, types or label differ."""
    parts = [
        f"SELECT entity FROM {build_difference_query(table, PREPARED[table].names)}"
        for table in ("attributes", "types")
    ]
    parts.append(f"SELECT id AS entity FROM {build_difference_query('entities', ['id', 'label'])}")
    return (
        f"SELECT entity FROM ({' UNION '.join(parts)}) AS e WHERE entity < {previous_entity_count}"
    )


RULES = build_difference_query("ontology", READ["ontology"].names)
# Changes of labels and documents, which belong to no single triple or entity.
LABELS = [
    build_difference_query(t, ["id", "label"])
    for t in ("relations", "attribute_names", "type_names")
] + [build_difference_query("documents", READ["documents"].names)]
