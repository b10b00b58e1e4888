"""A temporary database for the statements of a file that refer to one another."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from aeke.errors import AekeError
from aeke.formats.column_names import ALIASES

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

MEMORY_LIMIT = "768MiB"  # for each file. The rest spills to the temporary directory
BATCH_ROWS = 2**16
# Normalized local names of the properties that give a statement its source or its confidence.
SOURCE_PROPERTIES = (
    *ALIASES["source"].split(),
    *("wasderivedfrom", "hadprimarysource", "statedin", "accordingto", "p248", "p854"),
)
CONFIDENCE_PROPERTIES = (*ALIASES["confidence"].split(), "certainty")
_MACROS = f"""
    CREATE MACRO local_name(property) AS
        regexp_replace(lower(regexp_extract(property, '([^/#:>]*)>?$', 1)), '[_-]', '', 'g');
    CREATE MACRO is_source(property) AS local_name(property) IN {SOURCE_PROPERTIES};
    CREATE MACRO is_confidence(property, value) AS
        local_name(property) IN {CONFIDENCE_PROPERTIES}
        AND try_cast(value AS DOUBLE) BETWEEN 0 AND 1;
"""
# From `properties` (line, owner, claim, property, value): the source and the confidence that each
# claim gives to the statement on line `owner`. DuckDB cannot spill an aggregate of strings.
CREATE_PROVENANCE = """CREATE TABLE provenance AS
    SELECT claims.owner AS line, sources.value AS source, confidences.value AS confidence FROM (
        SELECT owner, min(line) FILTER (is_source(property)) AS source_line,
            min(line) FILTER (is_confidence(property, value)) AS confidence_line
        FROM properties GROUP BY owner, claim) AS claims
    LEFT JOIN properties AS sources ON sources.line = source_line AND sources.owner = claims.owner
    LEFT JOIN properties AS confidences
        ON confidences.line = confidence_line AND confidences.owner = claims.owner
    WHERE source IS NOT NULL OR confidence IS NOT NULL"""


@contextmanager
def open_spool() -> Iterator["Connection"]:
    """Yield a connection with the macros that CREATE_PROVENANCE uses."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="aeke-spool-") as directory:
        settings = {"temp_directory": directory, "memory_limit": MEMORY_LIMIT, "threads": "1"}
        settings |= {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
        with duckdb.connect(config={**settings}) as connection:
            connection.execute(f"SET enable_progress_bar = false; {_MACROS}")
            try:
                yield connection
            except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
                cause = str(error).partition("\n")[0]
                raise AekeError(
                    f"{cause}. Split the file, or set TMPDIR to a larger disk."
                ) from None


def append_rows(connection: "Connection", batch: pa.Table, query: str = "FROM batch") -> None:
    """Add the result of `query` on `batch` to the table `statements`, creating it if absent."""
    connection.register("batch", batch)
    connection.execute(f"CREATE TABLE IF NOT EXISTS statements AS {query} LIMIT 0")
    connection.execute(f"INSERT INTO statements {query}")


def read_sorted(connection: "Connection", query: str, order: str) -> pa.RecordBatchReader:
    """Return the rows of `query` by `order`. Joining and sorting at once exceeds MEMORY_LIMIT."""
    connection.execute(f"CREATE TABLE result AS {query}; DROP TABLE statements")
    return connection.sql(f"FROM result ORDER BY {order}").to_arrow_reader(BATCH_ROWS)
