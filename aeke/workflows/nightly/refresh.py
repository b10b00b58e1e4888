"""`aeke refresh` runs the stage list on a changed graph, in three steps that can be three jobs."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from aeke import progress
from aeke.errors import HeldBackError, InputError, require
from aeke.formats.inputs import Inputs, Source, pop_inputs, to_source_list
from aeke.formats.patch_table import apply_patch_option
from aeke.refinement.config import RefineConfig
from aeke.store.manifest import Manifest
from aeke.store.workspace import CANDIDATE, REFRESHING, Workspace
from aeke.training.links.config import LinkConfig
from aeke.workflows import drift
from aeke.workflows.config import ConfigSource, list_changed_sections, make_config
from aeke.workflows.detector_stages import can_refresh_incrementally
from aeke.workflows.input_index import (
    InputRecord,
    check_skipped_inputs,
    list_config_records,
    list_input_records,
    record_inputs,
)
from aeke.workflows.nightly.gates import list_gate_failures
from aeke.workflows.publication import publish_run
from aeke.workflows.read_stage import has_new_inputs
from aeke.workflows.reference_stages import add_reference, create_reference_request
from aeke.workflows.refine_stage import load_refine_request
from aeke.workflows.run import ReadRequest, Run, WorkspacePath
from aeke.workflows.stages import check_pending_resources, check_user_constraints, run_stages

Sources = Source | list[Source] | None
Step = Literal["prepare", "score", "publish"]
# A change to one of these needs --full.
FULL_RUN_SECTIONS = ("method", "seed", "prepare", "model", "train", "fusion", "constraints")


@dataclass(frozen=True)
class Outcome:
    """`manifest` is the current version, the candidate that a gate held back, or a step's draft."""

    status: Literal["published", "unchanged", "held", "unfinished"]
    manifest: Manifest
    gate_failures: list[str] = field(default_factory=list)
    held_triple_count: int | None = None  # of `hold_back`, after the prepare step alone

    def raise_if_held(self) -> Manifest:
        if self.gate_failures:
            root, version = self.manifest.root, self.manifest.version
            raise HeldBackError(
                "\n".join([*self.gate_failures, f"So version {version - 1} is still current. See"])
                + f" what changed with `aeke diff {root} --version {version}`, and publish it "
                f"all the same with `aeke accept {root}`."
            )
        return self.manifest


def run_refresh(
    workspace: WorkspacePath,
    triples: Sources = None,
    *,
    add: Sources = None,
    remove: Sources = None,
    reference: Sources = None,
    reference_names: Sources = None,
    reference_attributes: Sources = None,
    same_as: Sources = None,
    patch: Source | None = None,
    hold_back: WorkspacePath | None = None,
    full: bool = False,
    step: Step | None = None,
    config: ConfigSource = None,
    **options: Any,
) -> Outcome:
    """Run `step`, or all three. A failed gate raises nothing: see `Outcome.raise_if_held`.

    `options` are the side files and the settings.
    """
    add, remove = apply_patch_option(patch, triples, add, remove)
    request = _create_request(triples, add, remove, options)
    reference_request = create_reference_request(
        reference, reference_names, reference_attributes, same_as
    )
    require(not (reference_request and step), "--reference does not go with --step.")
    require(not hold_back or step in (None, "prepare"), "--hold-back goes with --step prepare.")
    store = Workspace.open(workspace)
    _check_request(request, full or bool(reference_request), step)
    with store.hold_lease(), ExitStack() as exit_stack:
        run, previous = _start_run(store, request, step, config, options, exit_stack)
        changed_sections = list_changed_sections(run.manifest, previous, FULL_RUN_SECTIONS)
        require(
            full or not changed_sections or step == "publish",
            f"Version {previous.version} was made with other {' and '.join(changed_sections)} "
            "settings. Add --full to change them.",
        )
        _record_request(store, request, list_config_records(config, options))
        require(
            not reference_request or "score" in previous.stages,
            "--reference needs a version that has been scored. Give it to `aeke audit`.",
        )
        full |= add_reference(run, reference_request)
        if step in (None, "prepare"):
            _run_prepare_step(
                run, previous, request, bool({"seed", "prepare"} & {*changed_sections})
            )
        held_count = None
        if hold_back:
            from aeke.workflows.hold_back import hold_back_additions

            held_count = hold_back_additions(run, previous, hold_back)
        if step in (None, "score"):
            _run_score_step(run, previous, full)
        if step in (None, "publish"):
            return _run_publish_step(run, previous)
        store.save_draft(run.manifest, REFRESHING)
        return Outcome("unfinished", run.manifest, held_triple_count=held_count)


def _run_prepare_step(run: Run, previous: Manifest, request: ReadRequest, force: bool) -> None:
    """Read and prepare. Unless `force`, an unchanged graph keeps the stages of `previous`."""
    is_changed = force or has_new_inputs(run, request, previous)
    if is_changed:
        run.read_request = request
        run_stages(run, last="prepare")
        changes = run.manifest.prepare_metadata.changes
        if (count := run.manifest.read_metadata.removal_count - changes.removed) > 0:
            progress.log_message(
                f"Triples to remove that the graph lacks, or gets again: {count:,}."
            )
        is_changed = force or changes.total > 0
    if not is_changed:
        run.reuse_stages(previous.select_stages("read", "prepare"))
    if request.is_edit or not request.inputs.triples:  # only a snapshot's layout is inherited
        config = run.manifest.config | {"read": previous.config["read"]}
        run.manifest = replace(run.manifest, config=config)


def _run_score_step(run: Run, previous: Manifest, full: bool) -> None:
    """Run the stages after prepare that `previous` has."""
    if not full and run.manifest.keys["prepare"] == previous.keys["prepare"]:
        run.reuse_stages(previous)
        return
    is_audited = "score" in previous.stages
    run.is_incremental = not (full or (is_audited and _needs_full_run(run, previous)))
    if refinement := previous.refine_metadata.refinement:
        run.config = replace(run.config, refine=msgspec.convert(refinement.settings, RefineConfig))
        run.refine_request = load_refine_request(previous)
    if embedding := previous.links_metadata.embedding:
        run.link_config = msgspec.convert(embedding.settings, LinkConfig)
    if is_audited and not run.is_incremental:
        check_user_constraints(run)
        check_pending_resources(run)
    run_stages(run, first="" if is_audited else "refine")


def _run_publish_step(run: Run, previous: Manifest) -> Outcome:
    workspace, manifest = run.workspace, run.manifest
    held = workspace.get_draft(CANDIDATE)
    if held and held.read_metadata.is_edited and held.keys["read"] != manifest.keys["read"]:
        progress.log_message(
            "The changes that a gate held back are dropped. Give them again to keep them."
        )
    if manifest.keys == previous.keys:
        workspace.discard_draft(REFRESHING)
        workspace.discard_draft(CANDIDATE)
        return Outcome("unchanged", publish_run(run))
    gates = make_config(None, {}, manifest.config).gates  # as stored, a disabled gate is None
    if failures := list_gate_failures(previous, manifest, gates, run.config.run.memory_limit):
        workspace.save_draft(manifest, CANDIDATE)
        workspace.discard_draft(REFRESHING)
        return Outcome("held", replace(manifest, version=previous.version + 1), failures)
    return Outcome("published", publish_run(run, "refresh"))


def _needs_full_run(run: Run, previous: Manifest) -> bool:
    reasons, config = [], run.config.refresh
    if not can_refresh_incrementally(previous):
        reasons = [f"The detector of version {previous.version} is from an earlier release."]
    elif config.full_on_drift:
        metadata = drift.create_refresh_metadata(previous, run.manifest)
        rate = previous.score_metadata.anomaly_rate
        reasons = drift.list_drift_reasons(metadata, run.manifest, rate, config)
    if reasons:
        progress.log_message(" ".join([*reasons, "So this is a full run."]))
    return bool(reasons)


def _create_request(
    triples: Sources, add: Sources, remove: Sources, options: dict[str, Any]
) -> ReadRequest:
    """Return the files to read. The side files are removed from `options`."""
    is_edit = add is not None or remove is not None
    snapshot = to_source_list(triples)
    require(
        not (is_edit and snapshot), "Give a whole snapshot, or --add and --remove, but not both."
    )
    require(triples is None or bool(snapshot), "No triples were given.")
    inputs = pop_inputs(snapshot or add, options)
    return ReadRequest(inputs, is_refresh=True, is_edit=is_edit, removals=to_source_list(remove))


def _check_request(request: ReadRequest, full: bool, step: Step | None) -> None:
    has_files = any([request.fingerprints, request.removal_fingerprints, request.is_edit])
    if step in (None, "prepare"):
        require(
            has_files or full, "Give a new snapshot, --add or --remove, a side file, or --full."
        )
    else:
        require(not has_files, "Files go with --step prepare. The later steps take only DIR.")


def _start_run(
    workspace: Workspace,
    request: ReadRequest,
    step: Step | None,
    source: ConfigSource,
    options: dict[str, Any],
    exit_stack: ExitStack,
) -> tuple[Run, Manifest]:
    """Return a run with the stages of the steps before `step`, and the current version."""
    if (previous := workspace.get_current()) is None:
        raise InputError(
            f"{workspace.root} has no version to refresh. "
            f"Run `aeke audit TRIPLES --out {workspace.root}` first."
        )
    previous.check_files()
    if not request.is_edit:
        check_skipped_inputs(previous, request.inputs)
    draft = _load_draft(workspace, step)
    config = make_config(source, options, (draft or previous).config)
    config.run.check_requirements(workspace.root, sql=not draft, runner=step in (None, "score"))
    run = Run(workspace, config, exit_stack)
    if draft:
        run.reuse_stages(draft)
    if step is None:
        run.connect_to_cluster()
    return run, previous


def _load_draft(workspace: Workspace, step: Step | None) -> Manifest | None:
    """Return the stages that the steps before `step` stored, or None for the first step."""
    if step in (None, "prepare"):
        return None
    required_step, table = ("score", "scores") if step == "publish" else ("prepare", "triples")
    draft = workspace.get_draft(REFRESHING)
    if draft is None or not draft.get_files(table):
        raise InputError(f"Run `aeke refresh {workspace.root} --step {required_step}` first.")
    return draft if step == "publish" else draft.select_stages("read", "prepare")


def _record_request(
    workspace: Workspace, request: ReadRequest, settings: list[InputRecord]
) -> None:
    records = list_input_records(request.inputs, request.fingerprints)
    records += list_input_records(Inputs(request.removals), request.removal_fingerprints)
    record_inputs(workspace, records + settings)
