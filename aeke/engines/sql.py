"""The interface of an SQL engine. All engines run the same SQL text."""

from collections.abc import Sequence
from typing import Any, Protocol

import pyarrow as pa

from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import PREPARED, Scan


class SqlEngine(Protocol):
    def load_parquet(self, name: str, scans: Sequence[Scan], schema: pa.Schema) -> None:
        """Create the view `name` as the union of `scans`, cast to `schema`. It may be empty."""

    def create_view(self, name: str, query: str) -> None:
        """Create the view `name`, whose `query` is evaluated at each use."""

    def materialize_table(self, name: str, query: str) -> None:
        """Evaluate `query` once into the table `name`, which may spill to disk."""

    def drop_table(self, name: str) -> None:
        """Release a table created by `materialize_table`."""

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        """Return all rows of `query`, which must fit in the driver's memory."""

    def write_shards(
        self, query: str, directory: Location, order: Sequence[str], predicates: Sequence[str] = ()
    ) -> list[Location]:
        """Write one Parquet file for each value of the column `shard` of `query`.

        Return the files in shard order. Each is sorted by the columns `order`, and omits `shard`.
        `predicates` partition the shards into ascending ranges, and can be pushed down into
        `query`. An engine may evaluate them one at a time, to bound the size of a sort.
        """


def load_tables(sql: SqlEngine, manifest: Manifest, *names: str, **schemas: pa.Schema) -> None:
    """Create a view of each prepared table in `names`, and of each table in `schemas`."""
    for name, schema in ({name: PREPARED[name] for name in names} | schemas).items():
        sql.load_parquet(name, manifest.list_scans(name, schema.names), schema)
