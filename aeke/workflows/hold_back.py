"""Leave the flagged additions out of a refresh, and write them to a file for review."""

import hashlib
import os

import msgspec
import pyarrow as pa

from aeke import progress
from aeke.evidence.wording import Names
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.formats.writing import write_table
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output, compute_digest
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.additions import open_prepared_batch
from aeke.workflows.curation.new_facts import score_with_verdicts
from aeke.workflows.destinations import check_output_path
from aeke.workflows.run import ReadRequest, Run
from aeke.workflows.stages import run_stages
from aeke.workflows.statement_merge import merge_statements

HELD_COLUMNS = [*TRIPLE_COLUMNS, "confidence", "flagged", "kind", "reason"]


def hold_back_additions(run: Run, previous: Manifest, to: str | os.PathLike[str]) -> int:
    """Prepare `run`'s graph again without its flagged additions. Return their count."""
    prepared, target = run.manifest, Location.of(to)
    check_output_path(prepared.root, target)
    held = _select_flagged(prepared, previous)
    _write_held_rows(held, target)
    progress.log_message(f"Additions that were flagged and held back: {len(held):,}, in {target}.")
    if not len(held):
        return 0
    request = ReadRequest(Inputs(), True, is_edit=True, removals=[held.select(TRIPLE_COLUMNS)])
    key = compute_digest(prepared.keys, request.removal_fingerprints)

    def execute_stage(output_directory: Location) -> Output:
        tables, metadata = merge_statements(prepared, request, ReadConfig(), output_directory)
        return Output(tables, msgspec.structs.replace(metadata, merge_key=key))

    stage = run.workspace.run_stage(key, execute_stage, earlier=previous)
    run.manifest = prepared.select_stages().with_stage("read", stage)
    run_stages(run, "prepare", "prepare")
    if not run.manifest.prepare_metadata.changes.total:
        run.reuse_stages(previous.select_stages("read", "prepare"))
    return len(held)


def _write_held_rows(held: pa.Table, target: Location) -> None:
    """Keep a file that `target` replaces, because its rows and verdicts may exist nowhere else."""
    if not target.is_file():
        write_table(held.to_reader(), target)
        return
    previous_bytes = target.read_bytes()
    stem, dot, suffix = target.name.partition(".")
    backup = target.with_name(
        f"{stem}-{hashlib.sha256(previous_bytes).hexdigest()[:8]}{dot}{suffix}"
    )
    backup.write_bytes(previous_bytes)
    write_table(held.to_reader(), target)
    if target.read_bytes() == previous_bytes:
        backup.remove()
    else:
        progress.log_message(f"The previous {target.name} is now {backup}.")


def _select_flagged(prepared: Manifest, previous: Manifest) -> pa.Table:
    """Return HELD_COLUMNS of the flagged additions, and an empty `verdict`."""
    has_additions = prepared.keys["prepare"] != previous.keys["prepare"]
    if not (has_additions and prepared.prepare_metadata.changes.added):
        return pa.schema(dict.fromkeys([*HELD_COLUMNS, "verdict"], TEXT)).empty_table()
    with open_prepared_batch(prepared, previous) as batch:
        ids = batch.graph.incidence.triples[batch.first_added :]
        added = pa.table(Names(batch.graph).decode_columns(ids), TRIPLE_COLUMNS)
        scores = score_with_verdicts(previous, added, batch=batch)
    held = scores.filter(scores["flagged"]).select(HELD_COLUMNS).sort_by("confidence")
    return held.append_column("verdict", pa.nulls(len(held), TEXT))
