"""Write the Parquet parts of the read stage."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from aeke.formats.tables import STATEMENT_COLUMNS
from aeke.formats.writing import write_table
from aeke.store.location import Location
from aeke.store.schemas import READ, TEXT, extra_column

PART_BYTES = 2**25  # uncompressed; bounds the memory for reading one file
# Low-cardinality columns. On the others, dictionary encoding costs time and saves no space.
DICTIONARY_COLUMNS = ["relation", "attribute", "datatype", "type", "source", "rank", "file"]


@dataclass(frozen=True)
class Part:
    table: str
    location: Location
    extras: list[str]  # the users' names for its extra columns

    def write(self, rows: pa.Table) -> None:
        """Write `rows` in the table's schema, with null for each missing column."""
        if self.table not in READ:  # the bad rows, which are for a person to read
            write_table(rows.to_reader(), self.location)
            return
        fields = [(column.name, column) for column in READ[self.table]]
        fields += [(name, pa.field(extra_column(i), TEXT)) for i, name in enumerate(self.extras)]
        if self.table == "ontology" and "confidence" in rows.column_names:  # no engine reads it
            fields.append(("confidence", pa.field("confidence", pa.float64())))
        given = dict(zip(rows.column_names, rows.columns, strict=True))
        columns = [given.get(name, pa.nulls(len(rows))).cast(to.type) for name, to in fields]
        table = pa.table(columns, schema=pa.schema(to for _, to in fields))
        with self.location.open_for_writing() as stream:
            pq.write_table(
                table,
                stream,
                compression="zstd",
                use_dictionary=DICTIONARY_COLUMNS,
                write_statistics=False,
            )

    def add_extra_columns(self, extras: list[str]) -> None:
        """Rewrite the part with `extras`, the extra columns of all inputs."""
        if self.table == "statements" and self.extras != extras:
            rows = self.location.read_parquet()
            rows = rows.rename_columns([*READ["statements"].names, *self.extras])
            Part(self.table, self.location, extras).write(rows)


@dataclass
class PartWriter:
    """Buffers one input's rows, and writes each part while the next is parsed."""

    directory: Location
    file: int
    background: Executor
    parts: list[Part] = field(default_factory=list)
    provenance: bool = False
    _pending: dict[str, list[pa.Table]] = field(default_factory=dict)
    _writing: Future[None] | None = None

    def add_rows(self, table: str, rows: pa.Table) -> None:
        self._pending.setdefault(table, []).append(rows)
        if sum(rows.nbytes for rows in self._pending[table]) >= PART_BYTES:
            self._flush_table(table)

    def close(self) -> None:
        for table in list(self._pending):
            self._flush_table(table)
        self._wait_for_write()

    def _wait_for_write(self) -> None:
        if self._writing:
            self._writing.result()

    def _flush_table(self, table: str) -> None:
        rows = pa.concat_tables(self._pending.pop(table), promote_options="default")
        extras = []
        if table == "statements":
            extras = [name for name in rows.column_names if name not in STATEMENT_COLUMNS]
            optional = {"source", "confidence"}.intersection(rows.column_names)
            given = any(rows[name].null_count < len(rows) for name in optional)
            self.provenance |= given or bool(extras)
        if table in READ:
            rows = rows.append_column("file", pa.repeat(self.file, len(rows)))
        extension = "parquet" if table in READ else "csv"
        name = f"{table}-{self.file:05}-{len(self.parts):05}.{extension}"
        self.parts.append(Part(table, self.directory / name, extras))
        self._wait_for_write()
        self._writing = self.background.submit(self.parts[-1].write, rows)
