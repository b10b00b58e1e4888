"""The SQL engine for one machine. It spills to disk."""

import functools
import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import duckdb
import fsspec
import pyarrow as pa

from aeke.engines import limits
from aeke.engines.shard_files import write_by_shard
from aeke.errors import AekeError
from aeke.store.cache import create_scratch_directory
from aeke.store.location import Location
from aeke.store.redaction import redact_secrets
from aeke.store.schemas import Scan

# DuckDB's limit covers only its buffers. The rest is for Python, Arrow and allocator overhead.
BUFFER_MEMORY_FRACTION = 0.6
MIN_BYTES_PER_THREAD = 256 << 20  # with less, joins and sorts fail instead of spilling

_sql_types: dict[pa.DataType, str] = {}  # a cache, since DuckDB binds a query to convert a type


def _quote_identifier(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class _MetadataCachingFileSystem(fsspec.AbstractFileSystem):
    """The part of `fs` that DuckDB reads with, for files that do not change while it is in use.

    DuckDB asks for a file's metadata ten times in each query, and each call is a remote request.
    """

    cachable = False  # fsspec would share the instance between engines

    def __init__(self, fs: fsspec.AbstractFileSystem) -> None:
        super().__init__()
        for name in ("protocol", "unstrip_protocol", "open"):
            setattr(self, name, getattr(fs, name))
        for name in ("glob", "info", "modified", "size"):
            setattr(self, name, functools.cache(getattr(fs, name)))


class DuckDbEngine:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def load_parquet(self, name: str, scans: Sequence[Scan], schema: pa.Schema) -> None:
        selects = []
        for index, scan in enumerate(scans):
            # By default DuckDB expands a path as a glob, and reads a directory a=b as a column.
            paths = [glob.escape(self._register_file(Location(url))) for url in scan.urls]
            # As a variable, since an error would quote the query's text, and a URL can be secret.
            self.connection.execute(f"SET VARIABLE {name}_{index} = ?", [paths])
            files = f"read_parquet(getvariable('{name}_{index}'), hive_partitioning = false)"
            expressions = {} if scan.file is None else {"file": str(scan.file)}
            for column, source_column in scan.columns.items():
                expressions[column] = _quote_identifier(source_column)
            selects.append(f"{self._build_select(schema, expressions)} FROM {files}")
        empty = f"{self._build_select(schema, {})} WHERE false"
        self.create_view(name, " UNION ALL ".join(selects) or empty)

    def _build_select(self, schema: pa.Schema, expressions: Mapping[str, str]) -> str:
        """Return a SELECT clause with the columns of `schema`. The default expression is NULL."""
        columns = []
        for field in schema:
            if field.type not in _sql_types:
                empty = self.connection.from_arrow(pa.schema([field]).empty_table())
                _sql_types[field.type] = str(empty.types[0])
            cast = f"CAST({expressions.get(field.name, 'NULL')} AS {_sql_types[field.type]})"
            columns.append(f"{cast} {_quote_identifier(field.name)}")
        return f"SELECT {', '.join(columns)}"

    def _register_file(self, file: Location) -> str:
        """Return DuckDB's path for `file`. Remote files use fsspec, and so its credentials."""
        if file.is_local:
            return file.path
        protocol = file.url.partition("://")[0]
        if not self.connection.filesystem_is_registered(protocol):
            self.connection.register_filesystem(_MetadataCachingFileSystem(file.fs))
        return file.url

    def create_view(self, name: str, query: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def materialize_table(self, name: str, query: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")

    def drop_table(self, name: str) -> None:
        self.connection.execute(f"DROP TABLE {name}")

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def stream_batches(self, query: str) -> pa.RecordBatchReader:
        """Return the rows of `query` as a stream, in bounded memory."""
        return self.connection.sql(query).to_arrow_reader(1 << 16)

    def write_shards(
        self, query: str, directory: Location, order: Sequence[str], predicates: Sequence[str] = ()
    ) -> list[Location]:
        sort_keys = ", ".join(order)
        queries = (
            f"FROM ({query}) WHERE {predicate} ORDER BY shard, {sort_keys}"
            for predicate in predicates or ["true"]
        )
        return write_by_shard(chain.from_iterable(map(self.stream_batches, queries)), directory)


@contextmanager
def duckdb_engine(root: Location, memory_limit: str | None = None) -> Iterator[DuckDbEngine]:
    """Yield an engine that spills into the cache directory of the workspace at `root`."""
    with create_scratch_directory(root) as spill_directory:
        budget = int(BUFFER_MEMORY_FRACTION * limits.get_memory_limit(memory_limit))
        settings: dict[str, Any] = {"temp_directory": spill_directory, "memory_limit": f"{budget}B"}
        settings["threads"] = min(pa.cpu_count(), max(1, budget // MIN_BYTES_PER_THREAD))
        # An extension would be fetched from the internet, and none is needed.
        settings |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield DuckDbEngine(connection)
            except duckdb.OutOfMemoryException as error:
                cause = str(error).partition("\n")[0]
                raise AekeError(f"{cause}. Raise --memory-limit, or free some disk.") from None
            except duckdb.IOException as error:  # such as a full disk; the message has the path
                raise AekeError(redact_secrets(str(error))) from None
