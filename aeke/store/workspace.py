"""A workspace: stages under work/, their manifests under versions/, and the log of versions."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow.parquet as pq

from aeke.errors import AekeError, InputError, UnavailableError, require
from aeke.store import lease
from aeke.store.capabilities import check_protocol, probe_exclusive_writes
from aeke.store.deduplication import deduplicate_files
from aeke.store.location import PARTIAL_SUFFIX, Location
from aeke.store.manifest import File, Manifest, Output, Stage, compute_digest
from aeke.store.metadata import encode_metadata
from aeke.store.migrations import FORMAT_VERSION

MARKER = "aeke.json"
STAGE_MARKER = "stage.json"
# Replaces a pruned stage's marker. Its directory may keep files that later versions share.
TOMBSTONE = {"pruned": True}
# Unpublished manifests: an audit's, a refresh's between steps, and one that a gate held back.
DRAFTS = DRAFT, REFRESHING, CANDIDATE = "draft.json", "refreshing.json", "candidate.json"
PRUNED, REPORTED = "pruned.json", "reported.json"
INPUT_INDEX, REPORT = "inputs.json", "report.html"
ENTRIES = (
    MARKER,
    *DRAFTS,
    PRUNED,
    REPORTED,
    INPUT_INDEX,
    "log",
    "versions",
    "work",
    "locks",
    "cache",
    "verdicts",
)


@dataclass(frozen=True)
class LogEntry:
    """One version in the log."""

    manifest: Manifest
    time: str  # ISO 8601, in UTC
    action: str  # publish, refresh, settings, accept or rollback
    restored_version: int | None  # set by a rollback


@dataclass(frozen=True)
class Workspace:
    root: Location

    @classmethod
    def open(cls, path: str | os.PathLike[str] | Location) -> "Workspace":
        root = Location.of(path)
        if not (root / MARKER).exists():
            raise InputError(
                f"{root} is not an AEKE workspace. Make one with `aeke audit TRIPLES --out DIR`."
            )
        try:
            format_version = int((root / MARKER).read_json()["format"])
        except (ValueError, TypeError, KeyError, IsADirectoryError):
            raise InputError(
                f"{root} is not an AEKE workspace: its {MARKER} is damaged, or is another file."
            ) from None
        if format_version > FORMAT_VERSION:
            raise InputError(
                f"{root} has format version {format_version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade aeke."
            )
        return cls(root)

    @classmethod
    def create(cls, path: str | os.PathLike[str] | Location) -> "Workspace":
        """Open the workspace at `path`, or create it if `path` is absent or empty."""
        root = resolve_workspace_root(path)
        if not (root / MARKER).exists():
            # An interrupted first write, or a file manager, leaves these in an empty directory.
            ignored_suffixes = (PARTIAL_SUFFIX, ".DS_Store")
            try:
                children = [
                    child
                    for child in root.list_children()
                    if not child.name.endswith(ignored_suffixes)
                ]
            except (NotADirectoryError, PermissionError) as error:
                raise InputError(f"Cannot make a workspace at {root}: {error}") from error
            if children or root.is_file():
                problem = f"holds {children[0].name}" if children else "is a file"
                raise InputError(
                    f"{root} {problem}, and is not an AEKE workspace. "
                    "Give --out a new or empty directory."
                )
            try:
                probe_exclusive_writes(root)
                (root / MARKER).write_json({"format": FORMAT_VERSION})
            except OSError as error:
                raise InputError(f"Cannot make a workspace at {root}: {error}") from error
        return cls.open(root)

    def hold_lease(self) -> AbstractContextManager[str]:
        """Take the lease. The store is probed each time, since a workspace can be moved."""
        check_protocol(self.root.url)
        probe_exclusive_writes(self.root / "locks")
        return lease.hold_lease(self.root / "locks", self.root)

    @property
    def last_version(self) -> int:
        """The number of the current version; 0 before the first."""
        return max((self.root / "log").list_numbered_entries(), default=0)

    @property
    def first_kept_version(self) -> int:
        """The number of the oldest version that has not been pruned."""
        marker = self.root / PRUNED
        return _read_json(marker)["before"] if marker.exists() else 1

    def get_current(self, version: int | None = None) -> Manifest | None:
        """Return `version`, by default the latest. Return None if nothing is published."""
        if version is not None:
            return self.get_version(version)
        return self._load_entry(last).manifest if (last := self.last_version) else None

    def get_version(self, number: int) -> Manifest:
        """Return a version. A held candidate has the number that it would be published under."""
        last, first = self.last_version, self.first_kept_version
        if number == last + 1 and (candidate := self.get_draft(CANDIDATE)):
            return replace(candidate, version=number)
        require(1 <= number <= last, f"{self.root} has no version {number}. It has {last} in all.")
        require(number >= first, f"Version {number} was pruned. The oldest one left is {first}.")
        return self._load_entry(number).manifest

    def list_history(self, limit: int | None = None, until: int | None = None) -> list[LogEntry]:
        """Return the last `limit` versions up to `until`, oldest first, pruned ones included."""
        last = min(self.last_version, until) if until else self.last_version
        return [self._load_entry(number) for number in range(1, last + 1)[-(limit or last) :]]

    def compute_origin_id(self) -> str:
        """Return an id that survives a move of the workspace, and a change of the format."""
        log_record = _read_json((self.root / "log").locate_entry(1))
        return compute_digest(log_record["time"], _read_json(self.root / log_record["manifest"]))

    def _load_entry(self, number: int) -> LogEntry:
        log_record = _read_json((self.root / "log").locate_entry(number))
        manifest = Manifest.from_json(
            self.root, _read_json(self.root / log_record["manifest"]), number
        )
        return LogEntry(manifest, log_record["time"], log_record["action"], log_record.get("of"))

    def get_draft(self, name: str = DRAFT) -> Manifest | None:
        """Return the unpublished manifest `name`, if it was built on the current version."""
        try:
            draft = Manifest.from_json(self.root, (self.root / name).read_json())
        except FileNotFoundError:
            return None
        except ValueError:
            raise AekeError(f"{self.root / name} is damaged. Remove it.") from None
        return draft if draft.parent == self.last_version else None

    def get_latest_work(self) -> Manifest:
        """Return the draft, or else the current version."""
        if manifest := self.get_draft() or self.get_current():
            return manifest
        raise InputError(
            f"{self.root} holds no graph yet. Run `aeke audit TRIPLES --out {self.root}`."
        )

    def save_draft(self, manifest: Manifest, name: str = DRAFT) -> None:
        self._write_manifest(name, manifest.to_json())

    def _write_manifest(self, path: str, stored: dict[str, Any]) -> None:
        """Raise the marker's format first, so that no earlier release reads the manifest."""
        marker = self.root / MARKER
        if int((content := _read_json(marker))["format"]) < FORMAT_VERSION:
            marker.write_json(content | {"format": FORMAT_VERSION})
        (self.root / path).write_json(stored)

    def discard_draft(self, name: str = DRAFT) -> None:
        (self.root / name).remove()

    def run_stage(
        self,
        key: str,
        run: Callable[[Location], Output],
        resumes: bool = False,
        earlier: Manifest | None = None,
    ) -> Stage:
        """Return the stage with `key`, calling `run` unless an earlier command finished it.

        The files of an unfinished execution are removed unless the stage `resumes` from them. A
        file that is identical to one of `earlier` is shared with it.
        """
        directory = self.root / "work" / key
        if (directory / STAGE_MARKER).exists():
            if (stored := _read_json(directory / STAGE_MARKER)) == TOMBSTONE:
                return self.run_stage(compute_digest(key), run, resumes, earlier)
            stage = Stage.from_json(stored)
            try:
                Manifest(self.root, {}, {key: stage}).check_files()
            except AekeError:  # after a rollback, a damaged stage runs again under another key
                if earlier is None or key in earlier.keys.values():
                    raise
                return self.run_stage(compute_digest(key), run, resumes, earlier)
            return stage
        if not resumes:
            directory.remove()
        start_time = time.monotonic()
        output = run(directory)
        written = {
            name: list(map(self._describe_file, files)) for name, files in output.tables.items()
        }
        tables = {name: deduplicate_files(files, name, earlier) for name, files in written.items()}
        metadata = encode_metadata(output.metadata) if output.metadata else {}
        stage = Stage(key, round(time.monotonic() - start_time, 2), tables, metadata)
        (directory / STAGE_MARKER).write_json(stage.to_json())
        for duplicate in {file for files in written.values() for file in files} - set(stage.files):
            if duplicate.path.startswith(f"work/{key}/"):
                (self.root / duplicate.path).remove()
        return Stage.from_json((directory / STAGE_MARKER).read_json())  # as a later command sees it

    def _describe_file(self, file: Location) -> File:
        if not file.url.startswith(f"{self.root.url}/"):
            raise AekeError(f"A stage wrote {file}, outside the workspace.")
        rows = 0
        if file.name.endswith(".parquet"):
            with file.open() as stream:
                rows = pq.read_metadata(stream).num_rows
        return File(file.url.removeprefix(f"{self.root.url}/"), file.get_size(), rows)

    def publish(
        self, manifest: Manifest, action: str = "publish", restored_version: int | None = None
    ) -> Manifest:
        """Append `manifest` to the log. Raise UnavailableError if its parent is not the latest."""
        manifest.check_files()
        manifest = manifest.with_scored_in()
        stored, version = manifest.to_json(), manifest.parent + 1
        path = f"versions/{compute_digest(stored)}.json"
        self._write_manifest(path, stored)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        try:
            entry: dict[str, str | int] = {"action": action, "manifest": path, "time": now}
            entry |= {"of": restored_version} if restored_version else {}
            (self.root / "log").locate_entry(version).write_json(entry, exclusive=True)
        except FileExistsError:
            raise UnavailableError(
                f"Another command published version {version} of {self.root} meanwhile. "
                "Run this one again."
            ) from None
        for name in DRAFTS:
            self.discard_draft(name)
        return replace(manifest, version=version, format_version=FORMAT_VERSION)


def resolve_workspace_root(path: str | os.PathLike[str] | Location) -> Location:
    """Return the root of a workspace to write. Its protocol is checked before connecting."""
    check_protocol(path.url if isinstance(path, Location) else os.fspath(path))
    return Location.of(path)


def _read_json(file: Location) -> Any:
    try:
        return file.read_json()
    except (FileNotFoundError, ValueError):
        raise AekeError(f"{file} is damaged or missing. Restore it.") from None
