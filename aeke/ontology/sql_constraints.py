"""Run a user's query for exceptions, with no access to files or the network."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from aeke.engines.duckdb import duckdb_engine
from aeke.errors import InputError, require
from aeke.graph.stored import StoredGraph
from aeke.ontology.constraints import UserConstraint, Violations
from aeke.store.schemas import PREPARED, TEXT, TRIPLE_COLUMNS

# The views that a query can read, in the user's own ids.
VIEWS = {
    "triples": """SELECT h.name AS head, r.name AS relation, t.name AS tail FROM _triples
        JOIN _entities AS h ON h.id = head JOIN _relations AS r ON r.id = relation
        JOIN _entities AS t ON t.id = tail""",
    "attributes": """SELECT e.name AS entity, a.name AS attribute, value FROM _attributes
        JOIN _entities AS e ON e.id = entity JOIN _attribute_names AS a ON a.id = attribute""",
    "types": """SELECT e.name AS entity, t.name AS type FROM _types
        JOIN _entities AS e ON e.id = entity JOIN _type_names AS t ON t.id = type""",
    "names": "SELECT name AS id, label FROM _entities WHERE present AND label IS NOT NULL",
}
TABLES = (
    "triples",
    "attributes",
    "types",
    "entities",
    "relations",
    "attribute_names",
    "type_names",
)
RESTRICTIONS = """SET python_enable_replacements = false; SET enable_external_access = false;
    SET lock_configuration = true"""


def check_constraint_query(constraint: UserConstraint) -> None:
    """Raise InputError unless the query is valid on an empty graph."""
    with duckdb.connect() as connection:
        _execute_query(connection, constraint, {n: PREPARED[n].empty_table() for n in TABLES})


def run_constraint_query(constraint: UserConstraint, graph: StoredGraph) -> Violations:
    with duckdb_engine(graph.manifest.root) as sql:
        rows = _execute_query(sql.connection, constraint, {n: graph.load_table(n) for n in TABLES})
    comment = re.match(r"\s*--[ \t]*(\S.*)", constraint.text)
    return Violations(
        f"sql({constraint.file_name})",
        comment[1].strip() if comment else f"The query of {constraint.file_name} returns no rows",
        rows.append_column("group", pa.arange(0, len(rows))),
    )


def _execute_query(
    connection: duckdb.DuckDBPyConnection, constraint: UserConstraint, tables: dict[str, pa.Table]
) -> pa.Table:
    for name, table in tables.items():
        connection.register(f"_{name}", table)
    for name, query in VIEWS.items():
        connection.execute(f"CREATE VIEW {name} AS {query}")
    connection.execute(RESTRICTIONS)
    with _translate_errors(constraint.file_name):
        statements = connection.extract_statements(constraint.text)
        require(
            [statement.type for statement in statements] == [duckdb.StatementType.SELECT],
            f"{constraint.file_name} must hold exactly one SELECT statement.",
        )
        # DuckDB cannot project a query that has a comment after its semicolon.
        result = connection.from_arrow(connection.sql(constraint.text).to_arrow_table())
        columns = {name.lower() for name in result.columns}
        is_triple = columns >= {*TRIPLE_COLUMNS}
        require(
            is_triple or "entity" in columns,
            f"{constraint.file_name} returns the columns {', '.join(result.columns)}. "
            "Select head, relation and tail, or entity.",
        )
        parts = TRIPLE_COLUMNS if is_triple else ("entity", "NULL", "NULL")
        pairs = zip(parts, TRIPLE_COLUMNS, strict=True)
        rows = result.project(", ".join(f"{part}::VARCHAR AS {name}" for part, name in pairs))
        schema = pa.schema(dict.fromkeys(TRIPLE_COLUMNS, TEXT))
        return rows.distinct().order("1, 2, 3").to_arrow_table().cast(schema)


@contextmanager
def _translate_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise InputError(
            f"{file_name}: {str(error).partition(chr(10))[0].rstrip('.')}. "
            f"A constraint can read only the tables {', '.join(VIEWS)}."
        ) from None
