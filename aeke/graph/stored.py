"""A prepared version's shards, streamed once into cached, memory-mapped arrays."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from aeke.graph.incidence import Ends, Incidence, build_incidence, get_index_type
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array, load_cached_table
from aeke.store.manifest import Manifest
from aeke.store.schemas import PREPARED, TRIPLE_COLUMNS


class Sets(NamedTuple):
    """CSR sets: entity e's sorted attributes or types are `member[start[e] : start[e + 1]]`."""

    start: np.ndarray
    member: np.ndarray


class StoredGraph:
    """Each array is cached on first use. Pickling sends only the manifest.

    A triple's row is its position in the order of triple ids. Entities and relations are addressed
    by id; one that has been removed from the graph has no triples.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.size = manifest.count_rows("triples")
        self.entities = manifest.count_rows("entities")
        self.relations = manifest.count_rows("relations")
        self._index_dtype = get_index_type(max(self.size, self.entities))

    def __reduce__(self) -> tuple[type, tuple[Manifest]]:
        return StoredGraph, (self.manifest,)

    @cached_property
    def shard_rows(self) -> list[range]:
        """The rows of each shard of triples, which is the unit of scoring."""
        ends = np.cumsum([file.rows for file in self.manifest.get_files("triples")]).tolist()
        return [range(*span) for span in zip([0, *ends], ends, strict=False)]

    @cached_property
    def triple_ids(self) -> np.ndarray:
        """(triples,): the id of each row, ascending."""

        def build_cache(directory: Path) -> None:
            ids = create_mapped_array(directory, "ids", (self.size,), np.int64)
            shards = self.manifest.iter_shards("triples", ["id"])
            for rows, shard in zip(self.shard_rows, shards, strict=True):
                ids[rows.start : rows.stop] = shard["id"].to_numpy()

        return load_array(get_or_build_cache(self.manifest, "prepare", "ids", build_cache), "ids")

    def get_rows(self, ids: pa.ChunkedArray) -> np.ndarray:
        """Return the row of each of the triple `ids`, which must be in this version."""
        if self.triple_ids[-1] == self.size - 1:
            return ids.to_numpy()
        return np.searchsorted(self.triple_ids, ids.to_numpy())

    def get_shards(self, rows: np.ndarray) -> np.ndarray:
        """Return the index of the shard that holds each of `rows`."""
        return np.searchsorted([span.stop for span in self.shard_rows], rows, "right")

    def take(self, table: str, rows: np.ndarray, columns: list[str] | None = None) -> pa.Table:
        """Return the sorted `rows` of a `table` whose shards are aligned with the triples'."""
        files = self.manifest.get_files(table)
        shards = self.get_shards(rows)
        parts = []
        for shard in np.unique(shards) if len(rows) else [len(files) - 1]:
            stored = self.manifest.locate_file(files[shard]).read_parquet(columns)
            parts.append(stored.take(rows[shards == shard] - self.shard_rows[shard].start))
        return pa.concat_tables(parts)

    @cached_property
    def incidence(self) -> Incidence:
        def stream_endpoints() -> Iterator[Ends]:
            for shard in self.manifest.iter_shards("incidence"):
                columns = shard["entity"].to_numpy(), self.get_rows(shard["triple"]), shard["side"]
                entity, row, side = (np.array(column, np.int64) for column in columns)
                yield entity, row, side

        def build_cache(directory: Path) -> None:
            triples = create_mapped_array(directory, "triples", (self.size, 3), self._index_dtype)
            for rows, shard in zip(
                self.shard_rows, self.manifest.iter_shards("triples"), strict=True
            ):
                for position, column in enumerate(TRIPLE_COLUMNS):
                    triples[rows.start : rows.stop, position] = shard[column].to_numpy()
            build_incidence(
                triples, self.entities, stream_endpoints(), partial(create_mapped_array, directory)
            )

        directory = get_or_build_cache(self.manifest, "prepare", "incidence", build_cache)
        return Incidence(*(load_array(directory, name) for name in Incidence._fields))

    @cached_property
    def negatives(self) -> np.ndarray:
        """(triples, draws): the id that draw d puts in column d % 3, or -1 if none was found."""

        def build_cache(directory: Path) -> None:
            shape = (self.size, self.manifest.prepare_metadata.negatives_per_triple)
            negatives = create_mapped_array(directory, "negatives", shape, self._index_dtype)
            negatives[:] = -1
            for shard in self.manifest.iter_shards("negatives"):
                coordinates = self.get_rows(shard["triple"]), shard["draw"].to_numpy()
                negatives[coordinates] = shard["replacement"].to_numpy()

        return load_array(
            get_or_build_cache(self.manifest, "prepare", "negatives", build_cache), "negatives"
        )

    def load_confidences(self, table: str) -> np.ndarray | None:
        """Return the confidence of each row from `table`, or None if the version lacks it."""

        def build_cache(directory: Path) -> None:
            confidence = create_mapped_array(directory, "confidence", (self.size,), np.float32)
            for shard in self.manifest.iter_shards(table, ["triple", "confidence"]):
                confidence[self.get_rows(shard["triple"])] = shard["confidence"].to_numpy()

        if not (stage := self.manifest.find_writer_stage(table)):
            return None
        return load_array(
            get_or_build_cache(self.manifest, stage, f"{table}-by-row", build_cache), "confidence"
        )

    @cached_property
    def attributes(self) -> Sets:
        return self._load_sets("attributes", "attribute")

    @cached_property
    def types(self) -> Sets:
        return self._load_sets("types", "type")

    def _load_sets(self, table: str, column: str) -> Sets:
        def stream_pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            """Yield the distinct pairs in order. These tables are sorted and sharded by entity."""
            for shard in self.manifest.iter_shards(table, ["entity", column]):
                entity, member = shard["entity"].to_numpy(), shard[column].to_numpy()
                is_new_entity = np.diff(entity, prepend=-1) != 0
                is_distinct = is_new_entity | (np.diff(member, prepend=-1) != 0)
                yield entity[is_distinct], member[is_distinct]

        def build_cache(directory: Path) -> None:
            start = create_mapped_array(directory, "start", (self.entities + 1,), np.int64)
            for entity, _ in stream_pairs():
                np.add.at(start, entity + 1, 1)
            np.cumsum(start, out=start)
            members = create_mapped_array(directory, "member", (int(start[-1]),), np.int32)
            for entity, member in stream_pairs():
                members[start[entity[0]] : start[entity[-1] + 1]] = member

        directory = get_or_build_cache(self.manifest, "prepare", table, build_cache)
        return Sets(*(load_array(directory, name) for name in Sets._fields))

    def load_table(self, name: str) -> pa.Table:
        """Return a prepared table, memory-mapped. In a dictionary, each id equals its row."""
        schema = PREPARED[name]
        read_shards = partial(self.manifest.iter_shards, name, schema.names)
        return load_cached_table(self.manifest, "prepare", f"{name}-table", schema, read_shards)
