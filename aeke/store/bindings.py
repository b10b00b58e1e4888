"""Bind the blank nodes in a file of the verdict log, and resolve them in any other version.

A blank node's id can name another node in the next snapshot. So a file of the log records the key
of each of its blank nodes, and is read with the ids that those keys have in the version at hand.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from aeke.store.blank_node_hashing import CONTENT_LABEL
from aeke.store.blank_node_keys import load_keys
from aeke.store.legacy_ids import (
    ID_SCHEME,
    NUMBERED_LABEL,
    find_respelled_ids,
    find_reviewed_version,
    list_respellings,
)
from aeke.store.location import Location
from aeke.store.manifest import Manifest, compute_digest
from aeke.store.workspace import LogEntry, Workspace

METADATA_KEY = b"blank_nodes"
RESPELLINGS_KEY = b"respellings"  # those that the ids in the file already have
LEGACY_DIRECTORY = "verdicts/bindings"  # for the files of 0.2.0, which have no such metadata
RDF_FORMATS = ("N-Triples", "N-Quads", "Turtle", "TriG", "RDF/XML", "JSON-LD")
ID_COLUMNS = ("head", "relation", "tail", "correct_head", "correct_relation", "correct_tail")
PATTERN_COLUMNS = ("pattern", "name")  # a pattern's text is a JSON list, with its entity in it
LAPSED_ID = r"^_:.* \(lapsed \w+\)$"


@dataclass(frozen=True)
class Binding:
    """The blank nodes that one file of the log names, in the version on which it was written."""

    inputs: list[tuple[str, bool]] = field(default_factory=list)  # see `_list_inputs`
    keys: dict[str, str] = field(default_factory=dict)  # by id; empty for a node that is unknown

    @classmethod
    def from_json(cls, text: bytes) -> "Binding":
        stored = json.loads(text)
        return cls([tuple(pair) for pair in stored["inputs"]], stored["keys"])

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def bind_blank_nodes(manifest: Manifest, table: pa.Table) -> pa.Table:
    """Return `table` with the binding of its blank nodes in `manifest` as metadata."""
    binding = _create_binding(manifest, _list_blank_nodes(table))
    respellings = json.dumps(list_respellings(manifest)).encode()
    metadata = {METADATA_KEY: binding.to_json(), RESPELLINGS_KEY: respellings}
    return table.replace_schema_metadata((table.schema.metadata or {}) | metadata)


class LegacyBinder:
    """Finds the binding of a file of 0.2.0 through the version on which it was written."""

    def __init__(self, root: Location) -> None:
        self._workspace = Workspace(root)

    def get_binding(self, entry: Location, table: pa.Table) -> Binding:
        if "newest" not in table.column_names or not (names := _list_blank_nodes(table)):
            return Binding()
        if (stored := self._locate_binding(entry)).exists():
            return Binding.from_json(stored.read_bytes())
        first_kept = self._workspace.first_kept_version
        last_triple_id, time = (pc.max(table[name]).as_py() for name in ("newest", "time"))
        reviewed = find_reviewed_version(self._versions, first_kept, last_triple_id, time)
        if reviewed is None:  # a candidate that was never published
            return Binding([], dict.fromkeys(names, ""))
        kept = [version.manifest for version in self._versions[first_kept - 1 :]]
        inputs = _list_inputs(reviewed)
        if reviewed.version < first_kept:
            reviewed = next((other for other in kept if _list_inputs(other) == inputs), reviewed)
        return _create_binding(reviewed, names, is_pruned=reviewed.version < first_kept)

    def store_binding(self, entry: Location) -> None:
        table = entry.read_parquet()
        if METADATA_KEY in (table.schema.metadata or {}) or self._locate_binding(entry).exists():
            return
        if (binding := self.get_binding(entry, table)).keys:
            self._locate_binding(entry).write_bytes(binding.to_json())

    def _locate_binding(self, entry: Location) -> Location:
        return self._workspace.root / LEGACY_DIRECTORY / entry.name.replace(".parquet", ".json")

    @cached_property
    def _versions(self) -> list[LogEntry]:
        return self._workspace.list_history()


class Resolver:
    """Reads files of the log with the ids of one version."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._legacy_binder = LegacyBinder(manifest.root)
        self._find_respelled_ids = cache(partial(find_respelled_ids, manifest))

    def read_entry(self, entry: Location) -> pa.Table:
        """Return the file's rows. A node that the version lacks gets an id that matches nothing."""
        table = entry.read_parquet()
        metadata = table.schema.metadata or {}
        if stored := metadata.get(METADATA_KEY):
            renames = self._resolve_binding(Binding.from_json(stored))
        else:
            renames = self._resolve_binding(self._legacy_binder.get_binding(entry, table))
        applied = json.loads(metadata.get(RESPELLINGS_KEY, "[]"))
        for respelling in list_respellings(self._manifest):
            if respelling not in applied:
                renames |= self._find_respelled_ids(respelling)
        return _rename_ids(table, renames) if renames else table

    def _resolve_binding(self, binding: Binding) -> dict[str, str]:
        if not binding.keys:
            return {}
        # --add and --remove append to the inputs, and change no id.
        inputs = _list_inputs(self._manifest)
        if binding.inputs and all(a == b for a, b in zip(inputs, binding.inputs, strict=False)):
            return {}
        own_salt = _compute_salt(self._manifest)
        keys = pa.array([key.removesuffix(own_salt) for key in binding.keys.values()], pa.string())
        indices = pc.index_in(keys, self._keys["key"].combine_chunks())
        new_names = self._keys["name"].take(indices).to_pylist()
        return {
            name: new_name or f"{name} (lapsed {compute_digest(key or binding.inputs)[:8]})"
            for (name, key), new_name in zip(binding.keys.items(), new_names, strict=True)
        }

    @cached_property
    def _keys(self) -> pa.Table:
        return load_keys(self._manifest)


def _create_binding(manifest: Manifest, names: list[str], is_pruned: bool = False) -> Binding:
    reports = [report for report in manifest.read_metadata.reports if report["role"] == "triples"]
    if not names or not any(report["format"] in RDF_FORMATS for report in reports):
        return Binding()  # in a table, `_:b` is an id like any other
    keys = {name: name.partition("@")[0] if re.match(CONTENT_LABEL, name) else "" for name in names}
    if is_pruned:
        return Binding(_list_inputs(manifest), keys)
    known = load_keys(manifest)
    indices = pc.index_in(pa.array(names), known["name"].combine_chunks()).drop_null()
    # Triple terms are not stored, so reifiers of different triples can have equal fingerprints.
    # A salted key matches only the same inputs. A content label covers triple terms itself. For
    # 0.2.0's numbered nodes, which have no better key, only twins are salted.
    salt = _compute_salt(manifest) if any(report["quoted"] for report in reports) else ""
    for node in known.take(indices).to_pylist():
        name = node["name"]
        is_numbered = bool(re.match(NUMBERED_LABEL, name))
        is_exact = re.match(CONTENT_LABEL, name) or (is_numbered and not node["has_twin"])
        keys[name] = node["key"] + ("" if is_exact else salt)
    return Binding(_list_inputs(manifest), keys)


def _list_inputs(manifest: Manifest) -> list[tuple[str, bool]]:
    """Return each file of triples' digest, and whether it was read with the current id scheme."""
    pairs = zip(manifest.read_metadata.inputs, manifest.read_metadata.reports, strict=True)
    return [
        (file["digest"], ID_SCHEME in report) for file, report in pairs if file["role"] == "triples"
    ]


def _compute_salt(manifest: Manifest) -> str:
    return "/" + compute_digest([file_digest for file_digest, _ in _list_inputs(manifest)])


def _list_blank_nodes(table: pa.Table) -> list[str]:
    names: set[str] = set()
    for column in set(ID_COLUMNS) & set(table.column_names):
        names.update(table[column].filter(pc.starts_with(table[column], "_:")).unique().to_pylist())
    for parts in _parse_patterns(table).values():
        names.update(part for part in parts if part and part.startswith("_:"))
    return sorted(names)


def _parse_patterns(table: pa.Table) -> dict[str, list[str | None]]:
    """Return the parts of each pattern in `table`, by the pattern's text."""
    patterns: dict[str, list[str | None]] = {}
    for column in set(PATTERN_COLUMNS) & set(table.column_names):
        texts = table[column].filter(pc.equal(table["scope"], "pattern")).drop_null()
        patterns |= {text: json.loads(text) for text in texts.unique().to_pylist()}
    return patterns


def _rename_ids(table: pa.Table, renames: dict[str, str]) -> pa.Table:
    renames = renames | {
        text: json.dumps([renames.get(part, part) if part else part for part in parts])
        for text, parts in _parse_patterns(table).items()
    }
    old_names, new_names = pa.array(list(renames)), pa.array(list(renames.values()))
    for index, column in enumerate(table.column_names):
        if column in (*ID_COLUMNS, *PATTERN_COLUMNS):
            renamed = new_names.take(pc.index_in(table[column], old_names))
            table = table.set_column(index, column, pc.coalesce(renamed, table[column]))
    return table
