"""`aeke audit` runs the stage list. `prepare`, `train` and `score` each run a part of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from aeke.errors import InputError, require
from aeke.formats.input_expansion import resolve_inputs
from aeke.formats.inputs import Inputs
from aeke.store.manifest import Manifest
from aeke.store.workspace import Workspace, resolve_workspace_root
from aeke.workflows.config import AUDIT_SECTIONS, ConfigSource, list_changed_sections, make_config
from aeke.workflows.estimate import Estimate, estimate_resources
from aeke.workflows.estimate_size import estimate_input_size
from aeke.workflows.inheritance import Drop, add_inherited_rows, inherit_config, parse_drop
from aeke.workflows.input_index import (
    check_skipped_inputs,
    list_config_records,
    list_input_records,
    record_inputs,
)
from aeke.workflows.publication import publish_run
from aeke.workflows.reference_stages import add_reference
from aeke.workflows.run import ReadRequest, ReferenceRequest, Run, WorkspacePath, open_run
from aeke.workflows.stages import (
    check_pending_resources,
    check_user_constraints,
    list_pending_stages,
    run_stages,
)


def run_audit(
    inputs: Inputs,
    out: WorkspacePath,
    config: ConfigSource = None,
    drop: Drop = None,
    reference: ReferenceRequest | None = None,
    **options: Any,
) -> Manifest:
    with _start_run(inputs, out, config, options, drop, needs_runner=True) as run:
        run_stages(run, last="read")
        add_reference(run, reference)
        check_pending_resources(run)
        run_stages(run, last="prepare")
        check_user_constraints(run)
        run.save_draft()
        check_pending_resources(run)  # again, now that the entities are counted
        run_stages(run, last="train")
        run.save_draft()
        run_stages(run)
        return publish_run(run)


def run_prepare(
    inputs: Inputs,
    out: WorkspacePath,
    config: ConfigSource = None,
    drop: Drop = None,
    **options: Any,
) -> Manifest:
    with _start_run(inputs, out, config, options, drop, needs_runner=False) as run:
        run_stages(run, last="read")
        check_pending_resources(run, last="prepare")
        run_stages(run, last="prepare")
        return run.save_draft()


def run_train(path: WorkspacePath, config: ConfigSource = None, **options: Any) -> Manifest:
    with continue_run(path, config, options) as (run, earlier):
        reuse_prepared_graph(run, earlier)
        check_pending_resources(run, last="train")
        run_stages(run, last="train")
        return run.save_draft()


def run_score(path: WorkspacePath, config: ConfigSource = None, **options: Any) -> Manifest:
    with continue_run(path, config, options) as (run, earlier):
        _reuse_stages(run, earlier, "train", AUDIT_SECTIONS, "aeke train")
        check_user_constraints(run)
        check_pending_resources(run)
        run_stages(run)
        return publish_run(run)


def run_link_training(
    path: WorkspacePath,
    model: str,
    config: ConfigSource = None,
    weights: bool | None = None,
    views: bool | None = None,
    epochs: int | None = None,
    **options: Any,
) -> Manifest:
    """Replace the link-prediction embedding. The next command does not inherit these settings."""
    require(options.get("method") is None, "--method is for an audit, and not for --model.")
    arguments = {"model": model.lower(), "weights": weights, "views": views, "epochs": epochs}
    overrides: Any = {name: value for name, value in arguments.items() if value is not None}
    with continue_run(path, config, options) as (run, earlier):
        require(
            earlier.version > 0 or earlier.parent == 0,
            f"{earlier.root} has newer work that is not finished. "
            f"Run `aeke score {earlier.root}` first.",
        )
        run.extend_manifest(earlier.without_stages("links"))
        run.link_config = replace(run.config.links, **overrides)
        run_stages(run, first="links")
        return publish_run(run) if earlier.version else run.save_draft()


def estimate_audit(
    inputs: Inputs,
    out: WorkspacePath,
    source: ConfigSource = None,
    drop: Drop = None,
    **options: Any,
) -> Estimate:
    root, dropped = resolve_workspace_root(out), parse_drop(drop)
    config = inherit_config(root, source, options, dropped)
    resolve_inputs(inputs, report_skipped=True)
    size = add_inherited_rows(estimate_input_size(inputs, config.read), root, inputs, dropped)
    return estimate_resources(size, config, root)


@contextmanager
def continue_run(
    path: WorkspacePath, source: ConfigSource, options: dict[str, Any]
) -> Iterator[tuple[Run, Manifest]]:
    """Yield a run and the workspace's latest manifest, whose settings are the run's defaults."""
    workspace = Workspace.open(path)
    config = make_config(source, options, workspace.get_latest_work().config)
    config.run.check_requirements(workspace.root, sql=False, runner=True)
    with open_run(workspace, config) as run:
        record_inputs(workspace, list_config_records(source, options))
        yield run, workspace.get_latest_work()


def reuse_prepared_graph(run: Run, earlier: Manifest) -> None:
    _reuse_stages(run, earlier, "prepare", ("read", "prepare"), "aeke prepare TRIPLES --out")


def _reuse_stages(
    run: Run, earlier: Manifest, last: str, sections: tuple[str, ...], command: str
) -> None:
    """Reuse the stages up to `last` of `earlier`, which `command` ran with these `sections`."""
    names = ["read", *(stage.name for stage in list_pending_stages(run, last=last))]
    remedy = f"Run `{command} {earlier.root}` first."
    if missing := [name for name in names if name not in earlier.stages]:
        raise InputError(f"The {missing[-1]} stage has not been run. {remedy}")
    if changed := list_changed_sections(run.manifest, earlier, sections):
        raise InputError(
            f"The {names[-1]} stage was run with other {changed[0]} settings. {remedy}"
        )
    run.reuse_stages(earlier.select_stages(*names))


@contextmanager
def _start_run(
    inputs: Inputs,
    out: WorkspacePath,
    source: ConfigSource,
    options: dict[str, Any],
    drop: Drop,
    needs_runner: bool,
) -> Iterator[Run]:
    """Yield a run that reads `inputs`. Bad settings or files fail before `out` is created."""
    root, dropped = resolve_workspace_root(out), parse_drop(drop)
    config = inherit_config(root, source, options, dropped)
    config.run.check_requirements(root, sql=True, runner=needs_runner)
    request = ReadRequest(inputs, dropped_roles=tuple(dropped))
    fingerprints = request.fingerprints
    with open_run(Workspace.create(out), config) as run:
        if needs_runner:
            run.connect_to_cluster()
        check_skipped_inputs(run.previous, inputs)
        records = list_input_records(inputs, fingerprints) + list_config_records(source, options)
        record_inputs(run.workspace, records)
        run.read_request = request
        yield run
