"""The index of every file that a workspace was given, which no output may replace.

It is one file, so checking an output path costs the same with any number of versions.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from aeke.errors import require
from aeke.formats.input_digests import get_origin
from aeke.formats.input_expansion import expand_source, resolve_inputs
from aeke.formats.inputs import Inputs, Source
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import DRAFTS, INPUT_INDEX, Workspace
from aeke.workflows.constraint_files import list_constraint_files

# A file's URL, without secrets, and its digest. The digest is empty where only the URL is known.
InputRecord = tuple[str, str]


def list_input_records(
    inputs: Inputs, fingerprints: Sequence[dict[str, str]] = ()
) -> list[InputRecord]:
    """Return a record for each file of `inputs`, with its digest from `fingerprints`, if any."""
    digests = {file["name"]: file["digest"] for file in fingerprints}
    origins = ((file.name, get_origin(file)) for file in resolve_inputs(inputs))
    return [(origin["url"], digests.get(name, "")) for name, origin in origins if origin]


def check_skipped_inputs(current: Manifest | None, inputs: Inputs) -> None:
    """Refuse a directory or a glob that skips a file which `current` read in the same role."""
    files = resolve_inputs(inputs)
    skipped = {(file.role, url) for file in files for url in file.skipped_urls}
    skipped -= {(file.role, str(file.location)) for file in files}
    for report in current.read_metadata.reports if current else []:
        url = (report.get("origin") or {}).get("url")
        require(
            (report["role"], url) not in skipped,
            f"{url} is an input of the current version, but would now be skipped as an output of "
            "AEKE. Give the path of each file to read, or move it out of the directory.",
        )


def list_label_records(labels: Source | None) -> list[InputRecord]:
    files = [] if labels is None else expand_source(labels, "labels", report_skipped=False)
    return [(origin["url"], "") for origin in map(get_origin, files) if origin]


def list_config_records(config: object, options: Mapping[str, Any]) -> list[InputRecord]:
    """Return the records of `config`, if it is a file, and of the option `constraints`."""
    files = [Location.of(config)] if isinstance(config, str | os.PathLike) else []
    files += list_constraint_files(options.get("constraints"))
    return [(redact_secrets(file.url), "") for file in files]


def record_inputs(workspace: Workspace, records: Iterable[InputRecord]) -> None:
    """Add `records` to the index. The caller holds the workspace's lease."""
    stored = _read_index(workspace.root)
    merged = {*records, *(_scan_manifests(workspace) if stored is None else stored)}
    if merged != stored:
        (workspace.root / INPUT_INDEX).write_json(sorted(merged))


def load_inputs(workspace: Workspace) -> set[InputRecord]:
    """Return the inputs of all versions and drafts, pruned and discarded ones included."""
    stored = _read_index(workspace.root)
    return set(_scan_manifests(workspace)) if stored is None else stored


def _read_index(root: Location) -> set[InputRecord] | None:
    """Return None if the index is absent or damaged."""
    try:
        return {(url, digest) for url, digest in (root / INPUT_INDEX).read_json()}
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _scan_manifests(workspace: Workspace) -> Iterator[InputRecord]:
    manifests = [entry.manifest for entry in workspace.list_history()]
    for manifest in [*manifests, *filter(None, map(workspace.get_draft, DRAFTS))]:
        yield from _list_manifest_inputs(manifest)


def _list_manifest_inputs(manifest: Manifest) -> Iterator[InputRecord]:
    metadata = manifest.read_metadata
    for file, report in zip(metadata.inputs, metadata.reports, strict=True):
        if origin := report.get("origin"):
            yield origin["url"], file["digest"]
    for file in metadata.removal_files + manifest.refine_metadata.ontology_files:
        yield file["url"], file["digest"]
