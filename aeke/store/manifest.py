"""The manifest of a version: the stages that were run, and the immutable files of each."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import pyarrow as pa

from aeke.errors import AekeError
from aeke.store.location import Location
from aeke.store.metadata import (
    LinksMetadata,
    PrepareMetadata,
    ReadMetadata,
    RefineMetadata,
    ScoreMetadata,
    ScoreSummary,
    TrainMetadata,
)
from aeke.store.migrations import FORMAT_VERSION, migrate_manifest
from aeke.store.schemas import PREPARED, Scan

DAMAGE_REMEDY = "Restore it, roll back to a version without it, or audit into a new directory."


def compute_digest(*parts: Any) -> str:
    """Return a short, stable hash of any JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class File:
    path: str  # relative to the workspace's root, so that a workspace can be moved
    size: int
    rows: int  # 0 unless it is Parquet


@dataclass(frozen=True)
class CachedFile(File):
    """A file with an absolute path in this machine's cache. No stored manifest has one."""


@dataclass(frozen=True)
class Output:
    """The result of a stage's function: its files by table name, and its metadata."""

    tables: dict[str, list[Location]]
    metadata: msgspec.Struct | None = None


@dataclass(frozen=True)
class Stage:
    key: str  # the digest of its inputs and settings, and its directory under work/
    seconds: float
    tables: dict[str, list[File]]
    metadata: dict[str, Any]  # as stored; `Manifest.get_metadata` gives it a type

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Stage":
        tables = {name: [File(**f) for f in files] for name, files in stored["tables"].items()}
        return cls(stored["key"], stored["seconds"], tables, stored["facts"])

    def to_json(self) -> dict[str, Any]:
        tables = {name: list(map(asdict, files)) for name, files in self.tables.items()}
        return {"key": self.key, "seconds": self.seconds, "tables": tables, "facts": self.metadata}

    @property
    def files(self) -> list[File]:
        return [file for files in self.tables.values() for file in files]


@dataclass(frozen=True)
class Manifest:
    root: Location  # the workspace's current location; not stored
    config: dict[str, Any]  # the settings that determine the result
    stages: dict[str, Stage] = field(default_factory=dict)  # in the order in which they ran
    parent: int = 0  # the version that this one was built on; 0 for none
    version: int = 0  # 0 until it is published
    format_version: int = FORMAT_VERSION  # of the stored file, before migration

    @classmethod
    def from_json(cls, root: Location, stored: dict[str, Any], version: int = 0) -> "Manifest":
        migrated = migrate_manifest(stored)
        stages = {name: Stage.from_json(stage) for name, stage in migrated["stages"].items()}
        return cls(root, migrated["config"], stages, migrated["parent"], version, stored["format"])

    def to_json(self) -> dict[str, Any]:
        stages = {name: stage.to_json() for name, stage in self.stages.items()}
        return {
            "format": FORMAT_VERSION,
            "parent": self.parent,
            "config": self.config,
            "stages": stages,
        }

    def with_stage(self, name: str, stage: Stage) -> "Manifest":
        return replace(self, stages=self.stages | {name: stage})

    def select_stages(self, *names: str) -> "Manifest":
        """Return this manifest with only the stages `names`."""
        return replace(self, stages={n: stage for n, stage in self.stages.items() if n in names})

    def without_stages(self, *names: str) -> "Manifest":
        return self.select_stages(*self.stages.keys() - names)

    @property
    def keys(self) -> dict[str, str]:
        return {name: stage.key for name, stage in self.stages.items()}

    @property
    def scored_in(self) -> int:
        """The version that first published this manifest's score stage."""
        return self.score_metadata.scored_in or self.parent + 1

    def with_scored_in(self) -> "Manifest":
        """Return this manifest with `scored_in` stored, for later versions that keep its scores."""
        if (score := self.stages.get("score")) is None:
            return self
        metadata = score.metadata | {"scored_in": self.scored_in}
        return self.with_stage("score", replace(score, metadata=metadata))

    @property
    def all_files(self) -> list[File]:
        return [file for stage in self.stages.values() for file in stage.files]

    def check_files(self) -> None:
        """Raise AekeError if a file is missing or has the wrong size."""
        files_by_directory = defaultdict(list)
        for file in self.all_files:
            files_by_directory["/".join(file.path.split("/")[:2])].append(file)
        for directory, files in files_by_directory.items():
            sizes = (self.root / directory).get_file_sizes()  # one request per directory
            for file in files:
                if sizes.get(self.root / file.path) != file.size:
                    self.locate_file(file)

    def get_metadata[T: msgspec.Struct](self, stage: str, metadata_type: type[T]) -> T:
        """Return the metadata of `stage`, or the defaults of `metadata_type` if it has not run."""
        stored = self.stages[stage].metadata if stage in self.stages else {}
        try:
            return msgspec.convert(stored, metadata_type)
        except msgspec.ValidationError as error:
            raise AekeError(
                f"{self.root} has invalid {stage} metadata: {error}. {DAMAGE_REMEDY}"
            ) from None

    @property
    def read_metadata(self) -> ReadMetadata:
        return self.get_metadata("read", ReadMetadata)

    @property
    def prepare_metadata(self) -> PrepareMetadata:
        return self.get_metadata("prepare", PrepareMetadata)

    @property
    def train_metadata(self) -> TrainMetadata:
        return self.get_metadata("train", TrainMetadata)

    @property
    def score_metadata(self) -> ScoreMetadata:
        return self.get_metadata("score", ScoreMetadata)

    @property
    def refine_metadata(self) -> RefineMetadata:
        return self.get_metadata("refine", RefineMetadata)

    @property
    def links_metadata(self) -> LinksMetadata:
        return self.get_metadata("links", LinksMetadata)

    @property
    def score_summary(self) -> ScoreSummary:
        """The summary of the table `scores`, from the last stage that wrote it."""
        return self.get_metadata(self.find_writer_stage("scores"), ScoreSummary)

    def get_files(self, table: str) -> list[File]:
        """Return the files of `table` from the last stage that wrote it, or an empty list."""
        return self.stages[name].tables[table] if (name := self.find_writer_stage(table)) else []

    def find_writer_stage(self, table: str) -> str:
        """Return the name of the last stage that wrote `table`, or an empty string."""
        return next((n for n, stage in reversed(self.stages.items()) if table in stage.tables), "")

    def with_running_stage(
        self, stage: str, directory: Location, tables: dict[str, list[Location]]
    ) -> "Manifest":
        """Return this manifest with the `tables` that an unfinished `stage` has written so far."""
        prefix = f"{self.root.url}/"

        def describe_file(file: Location) -> File:
            file_type = File if file.url.startswith(prefix) else CachedFile
            return file_type(file.url.removeprefix(prefix), file.get_size(), 0)

        files = {name: [*map(describe_file, locations)] for name, locations in tables.items()}
        return self.with_stage(stage, Stage(directory.name, 0, files, {}))

    def count_rows(self, table: str) -> int:
        return sum(file.rows for file in self.get_files(table))

    def locate_file(self, file: File) -> Location:
        """Return the location of `file`, having checked that it exists with the recorded size."""
        location = Location(file.path) if isinstance(file, CachedFile) else self.root / file.path
        try:
            size = location.get_size()
        except FileNotFoundError:
            raise AekeError(f"{location} is missing. {DAMAGE_REMEDY}") from None
        if size != file.size:
            raise AekeError(f"{location} has {size:,} bytes, not {file.size:,}. {DAMAGE_REMEDY}")
        return location

    def list_shards(self, table: str) -> list[Location]:
        return [self.locate_file(file) for file in self.get_files(table)]

    def iter_shards(self, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield `table` one shard at a time."""
        return (shard.read_parquet(columns) for shard in self.list_shards(table))

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        """Return all of `table` in memory."""
        if shards := list(self.iter_shards(table, columns)):
            return pa.concat_tables(shards)
        return PREPARED[table].empty_table().select(columns or PREPARED[table].names)

    def list_scans(self, table: str, columns: list[str]) -> list[Scan]:
        urls = [shard.url for shard in self.list_shards(table)]
        return [Scan(urls, {name: name for name in columns})] if urls else []
