"""The steps that convert statements to shards, on any SQL engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import pyarrow as pa

from aeke import progress
from aeke.engines.sql import SqlEngine
from aeke.errors import require
from aeke.prepare import changes, hypergraph, ids
from aeke.prepare.config import MAX_RELATIONS, PrepareConfig
from aeke.prepare.negatives import NegativeQueries
from aeke.prepare.side_files import count_unmatched_ids
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import ChangeCounts, PrepareMetadata
from aeke.store.schemas import PREPARED, READ, TEXT, Scan, extra_column

ENTITY_NAMES = """
    SELECT name, min(file) AS file, count(*) AS degree
    FROM (SELECT head AS name, file FROM statements UNION ALL SELECT tail, file FROM statements)
        AS mentions
    GROUP BY name"""

LABELS = """
    SELECT id, substr(min(concat(CAST(rank AS STRING), label)), 2) AS label
    FROM name_statements GROUP BY id"""

RELATION_NAMES = "SELECT DISTINCT relation AS name FROM statements"

SORT_CHUNK_TRIPLES = 1 << 21  # whose negatives are sorted in memory together


def prepare_shards(
    sql: SqlEngine,
    read: Manifest,
    previous: Manifest | None,
    directory: Location,
    config: PrepareConfig,
    seed: int,
    first_id: int,
) -> Output:
    """Write the prepared tables of the statements in `read` to `directory`.

    Names and triples of `previous` keep their ids. New triples are numbered from `first_id`.
    """
    previous = previous or Manifest(read.root, {})
    job = _PrepareJob(sql, read, previous, directory, config, seed, first_id)
    steps: list[Callable[[], None]] = [
        job.write_relations,
        job.write_entities,
        job.write_side_data,
        job.write_triples,
        job.write_incidence,
        job.write_negatives,
    ]
    if read.read_metadata.merge_key:
        steps.append(job.write_changes)
    job.load_statements()
    with progress.track_task("Preparing", len(steps)) as advance:
        for step in steps:
            step()
            advance(1)
    return Output(job.tables, PrepareMetadata(**job.metadata))


class _MetadataFields(TypedDict, total=False):
    """The fields of PrepareMetadata that the steps have set so far."""

    triple_count: int
    entity_count: int
    relation_count: int
    duplicate_count: int
    next_triple_id: int
    negatives_per_triple: int
    entities_not_in_first_file: int
    unmatched_ids: dict[str, int]
    changes: ChangeCounts


@dataclass
class _PrepareJob:
    sql: SqlEngine
    read: Manifest
    previous: Manifest
    directory: Location
    config: PrepareConfig
    seed: int
    first_id: int
    tables: dict[str, list[Location]] = field(default_factory=dict)
    metadata: _MetadataFields = field(default_factory=_MetadataFields)
    min_triple_id: int = 0

    @property
    def extras(self) -> list[str]:
        return [extra_column(index) for index in range(len(self.read.read_metadata.extra_columns))]

    def load_statements(self) -> None:
        for name, schema in READ.items():
            direct = []
            if name == "statements":
                schema = pa.schema([*schema, *((extra, TEXT) for extra in self.extras)])
                direct = [Scan(**scan) for scan in self.read.read_metadata.direct_scans]
            self.sql.load_parquet(name, self.read.list_scans(name, schema.names) + direct, schema)
        self.sql.materialize_table("labels", LABELS)

    def write_relations(self) -> None:
        self.sql.materialize_table("used", RELATION_NAMES)
        count = self._count_rows("used")
        require(
            count <= MAX_RELATIONS,
            f"The graph has {count:,} relations, and the limit is {MAX_RELATIONS:,}. "
            "Is the relation in another column? Specify it with --columns.",
        )
        self.metadata["relation_count"] = count
        self._write_dictionary("relations")

    def write_entities(self) -> None:
        self.sql.materialize_table("used", ENTITY_NAMES)
        edited = self.read.read_metadata.is_edited
        later_entities = "used WHERE file > (SELECT min(file) FROM used)"
        later_count = 0 if edited else self._count_rows(later_entities)
        self.metadata["entities_not_in_first_file"] = later_count
        self.metadata["entity_count"] = self._count_rows("used")
        hub_degree = self.config.hub_degree
        self.sql.materialize_table(
            "hub_names", f"SELECT name FROM used WHERE degree > {hub_degree}"
        )
        self._write_dictionary("entities")
        self.sql.materialize_table(
            "hubs", "SELECT id, name FROM entities JOIN hub_names USING (name)"
        )

    def write_side_data(self) -> None:
        for kind, values in (("attribute", ["value", "datatype"]), ("type", [])):
            known = f"{kind}_statements AS s JOIN entities AS e ON s.entity = e.name AND e.present"
            self.sql.materialize_table("used", f"SELECT DISTINCT s.{kind} AS name FROM {known}")
            self._write_dictionary(f"{kind}_names")
            columns = ", ".join(["e.id AS entity", f"k.id AS {kind}", *values])
            query = f"SELECT DISTINCT {columns} FROM {known} JOIN {kind}_names AS k"
            self._write_table(
                f"{kind}s", f"{query} ON s.{kind} = k.name", ["entity", kind, *values]
            )
        reports, entities = self.read.read_metadata.reports, self.metadata["entity_count"]
        self.metadata["unmatched_ids"] = count_unmatched_ids(self.sql, reports, entities)

    def write_triples(self) -> None:
        extra_columns = (
            ["source", "confidence", *self.extras] if self.read.read_metadata.has_provenance else []
        )
        self._load_previous("triples")
        self.sql.create_view(
            "coded",
            ids.build_encoded_statements_query(extra_columns, hubs=self._count_rows("hubs") > 0),
        )
        self.sql.materialize_table("distinct_triples", ids.DISTINCT_TRIPLES)
        added = self._count_rows("distinct_triples WHERE id IS NULL")
        self._write_table("triples", ids.build_triples_query(self.first_id), ["id"])
        self.sql.drop_table("distinct_triples")
        [(count, self.min_triple_id)] = self.sql.fetch_rows(
            "SELECT count(*), coalesce(min(id), 0) FROM triples"
        )
        self.metadata["triple_count"] = count
        self.metadata["duplicate_count"] = self._count_rows("statements") - count
        self.metadata["next_triple_id"] = self.first_id + added
        self.tables["provenance"] = []
        if extra_columns:
            query = f"""SELECT DISTINCT t.id AS triple, {", ".join(extra_columns)}
                        FROM coded AS c JOIN triples AS t ON {ids.match_triples("c", "t")}"""
            self._write_table("provenance", query, ["triple", *extra_columns])

    def write_incidence(self) -> None:
        query = hypergraph.build_incidence_query(self.config.shard_bits)
        order = ["entity", "triple", "side"]
        self.tables["incidence"] = self.sql.write_shards(query, self.directory / "incidence", order)

    def write_negatives(self) -> None:
        sizes = self._count_rows("entities"), self._count_rows("relations")
        negatives = NegativeQueries(self.config.negatives, *sizes, self.seed)
        self.metadata["negatives_per_triple"] = self.config.negatives
        self.tables["negatives"] = []
        if negatives.draws:
            self.sql.materialize_table("rejected", negatives.select_rejected())
            self.sql.materialize_table("redrawn", negatives.select_redrawn())
            shard_rows = self.config.shard_rows
            chunk_size = shard_rows * max(SORT_CHUNK_TRIPLES // shard_rows, 1)
            first_start = self.min_triple_id // chunk_size * chunk_size
            chunk_starts = range(first_start, self.metadata["next_triple_id"], chunk_size)
            chunk_filters = [
                f"triple >= {start} AND triple < {start + chunk_size}" for start in chunk_starts
            ]
            self._write_table(
                "negatives", negatives.select_accepted(), ["triple", "draw"], chunk_filters
            )

    def write_changes(self) -> None:
        previous, first_added = self.previous, self.first_id
        for name in ("attributes", "types"):
            self._load_previous(name)
        for name in ("ontology", "documents"):
            scans = previous.list_scans(name, READ[name].names)
            self.sql.load_parquet(f"previous_{name}", scans, READ[name])
        self._write_table("removed", changes.REMOVED, ["id"])
        query = changes.build_redescribed_query(previous.count_rows("entities"))
        self._write_table("redescribed", query, ["entity"])
        self.tables["restated"] = []
        if self.tables["provenance"] or previous.get_files("provenance"):
            query = changes.build_restated_query(self._load_provenance(), first_added)
            self._write_table("restated", query, ["triple"])
        counts = {name: self._count_rows(name) for name in changes.TABLES if self.tables[name]}
        self.metadata["changes"] = ChangeCounts(
            added=self.metadata["next_triple_id"] - first_added,
            rules=self._count_rows(changes.RULES),
            labels=sum(map(self._count_rows, changes.LABELS)),
            **counts,
        )

    def _load_provenance(self) -> list[str]:
        """Load both versions' provenance with one schema. Return its columns after `triple`."""
        current_columns, previous_columns = (
            manifest.read_metadata.extra_columns for manifest in (self.read, self.previous)
        )
        names = list(dict.fromkeys([*current_columns, *previous_columns]))
        base = PREPARED["provenance"]
        schema = pa.schema([*base, *((extra_column(index), TEXT) for index in range(len(names)))])
        versions = (
            ("provenance", self.tables["provenance"], current_columns),
            ("previous_provenance", self.previous.list_shards("provenance"), previous_columns),
        )
        for table, files, version_columns in versions:
            columns = {
                extra_column(names.index(name)): extra_column(index)
                for index, name in enumerate(version_columns)
            }
            self._load_files(table, files, columns | {name: name for name in base.names}, schema)
        return schema.names[1:]

    def _write_dictionary(self, name: str) -> None:
        """Write the dictionary `name`, extended with the names in the table `used`."""
        self._load_previous(name)
        query = ids.build_dictionary_query(
            "used", f"previous_{name}", self.previous.count_rows(name)
        )
        self._write_table(name, query, ["id"])
        self.sql.drop_table("used")

    def _load_previous(self, name: str) -> None:
        schema = PREPARED[name]
        self.sql.load_parquet(
            f"previous_{name}", self.previous.list_scans(name, schema.names), schema
        )

    def _write_table(
        self, name: str, query: str, order: list[str], chunk_filters: Sequence[str] = ()
    ) -> None:
        """Write `query` in shards by the first key of `order`, and register it as `name`."""
        sharded = f"SELECT *, {order[0]} >> {self.config.shard_bits} AS shard FROM ({query}) AS q"
        self.tables[name] = self.sql.write_shards(
            sharded, self.directory / name, order, chunk_filters
        )
        schema = PREPARED[name]
        self._load_files(name, self.tables[name], {c: c for c in schema.names}, schema)

    def _load_files(
        self, name: str, files: list[Location], columns: dict[str, str], schema: pa.Schema
    ) -> None:
        scans = [Scan([file.url for file in files], columns)] if files else []
        self.sql.load_parquet(name, scans, schema)

    def _count_rows(self, source: str) -> int:
        return self.sql.fetch_rows(f"SELECT count(*) FROM {source}")[0][0]
