"""A version with the verdicts applied, as one more stage whose files are in the local cache."""

import hashlib
import json
import shutil
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from aeke import __version__
from aeke.store import verdicts
from aeke.store.cache import get_or_build_cache
from aeke.store.location import Location
from aeke.store.manifest import CachedFile, File, Manifest, Stage, compute_digest
from aeke.store.metadata import encode_metadata

VERDICT_STAGE, METADATA_FILE = "verdicts", "metadata.json"
MAX_CACHED_OVERLAYS = 2  # for each version; a reader may still use the one before the latest
PROPOSAL_TABLES = ("repairs", "missing", "inferred")


def overlay_verdicts(manifest: Manifest) -> Manifest:
    """Return `manifest` with `scores` and `patterns` rescored, and `corrections` added.

    `corrections` and the PROPOSAL_TABLES have no triple that is judged false or outdated.
    """
    if VERDICT_STAGE in manifest.stages or not manifest.get_files("scores"):
        return manifest
    if not (entries := verdicts.list_entries(manifest.root)):
        return manifest
    # Two versions can have the same scores and different proposals.
    proposal_keys = [
        manifest.keys.get(manifest.find_writer_stage(table)) for table in PROPOSAL_TABLES
    ]
    key = hashlib.sha256(compute_digest(__version__, METADATA_FILE, proposal_keys).encode())
    for entry in entries:
        key.update(entry.read_bytes())
    name = f"{VERDICT_STAGE}-{key.hexdigest()[:16]}"
    build = partial(_write_overlay, manifest, entries)
    directory = get_or_build_cache(manifest, manifest.find_writer_stage("scores"), name, build)
    tables: dict[str, list[File]] = {}
    for file in sorted(set(directory.iterdir()) - {directory / METADATA_FILE}):
        table = file.stem.partition("-")[0]
        row_count = pq.read_metadata(file).num_rows if file.suffix == ".parquet" else 0
        tables.setdefault(table, []).append(CachedFile(str(file), file.stat().st_size, row_count))
    stage = Stage(directory.name, 0, tables, json.loads((directory / METADATA_FILE).read_text()))
    return manifest.with_stage(VERDICT_STAGE, stage)


def evict_old_overlays(manifest: Manifest) -> None:
    """Remove all but the latest overlays of a version, since each is as large as its scores."""
    if VERDICT_STAGE not in manifest.stages:
        return
    directory = Path(manifest.get_files("scores")[0].path).parent
    prefix = directory.name.partition(VERDICT_STAGE)[0] + VERDICT_STAGE
    markers = directory.parent.glob(f"{prefix}-*/{METADATA_FILE}")
    for marker in sorted(markers, key=lambda file: file.stat().st_mtime)[:-MAX_CACHED_OVERLAYS]:
        if marker.parent != directory:
            # The pattern also matches the cache entries that were derived from the overlay.
            for entry in directory.parent.glob(f"{marker.parent.name}*"):
                shutil.rmtree(entry, ignore_errors=True)


def _write_overlay(manifest: Manifest, entries: list[Location], directory: Path) -> None:
    from aeke.feedback.rescorer import Rescorer
    from aeke.workflows.curation import rejected
    from aeke.workflows.curation.group_members import get_group_members

    latest_verdicts = verdicts.get_latest_verdicts(manifest, entries)
    members = get_group_members(manifest, latest_verdicts)
    pattern_members = members.filter(pc.field("scope") == verdicts.PATTERN)
    rescorer = Rescorer(manifest, latest_verdicts, pattern_members)
    metadata = replace(rescorer.write(directory), verdict_count=len(latest_verdicts))
    rejected_triples = rejected.get_rejected_triples(manifest, latest_verdicts, members)
    corrections = rejected.filter_corrections(rescorer.build_corrections(), rejected_triples)
    pq.write_table(corrections, directory / "corrections-0.parquet")
    for table in PROPOSAL_TABLES if len(rejected_triples) else ():
        for index, shard in enumerate(rejected.filter_proposals(manifest, table, rejected_triples)):
            pq.write_table(shard, directory / f"{table}-{index:06d}.parquet")
    (directory / METADATA_FILE).write_text(json.dumps(encode_metadata(metadata)))
