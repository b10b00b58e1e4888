"""The list of stages that every workflow runs. To add a stage, add one entry to STAGES.

A stage imports torch, numba and the SQL engines only when it executes, so a Spark driver needs no
torch, and a command that finds its stages stored is quick.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from aeke import progress
from aeke.store.location import Location
from aeke.store.manifest import Output, compute_digest
from aeke.workflows.answers_stage import has_answers, plan_answers_stage
from aeke.workflows.detector_stages import (
    execute_repairs_stage,
    execute_score_stage,
    execute_screen_stage,
)
from aeke.workflows.estimate import check_resources
from aeke.workflows.estimate_size import Size
from aeke.workflows.link_weights import get_verdicts_key
from aeke.workflows.prepare_stage import plan_prepare_stage
from aeke.workflows.read_stage import plan_read_stage
from aeke.workflows.reference_stages import has_reference, plan_align_stage, plan_reference_stage
from aeke.workflows.refine_stage import plan_refine_stage
from aeke.workflows.run import Run, StagePlan
from aeke.workflows.training_stages import run_links_stage, run_train_stage


@dataclass(frozen=True)
class StageDefinition:
    name: str
    plan: Callable[[Run], StagePlan]
    is_enabled: Callable[[Run], bool] = lambda _: True
    resumes: bool = False  # from the checkpoints that an interrupted execution left


def _plan_detector_stage(
    name: str, execute: Callable[[Run, Location], Output], run: Run
) -> StagePlan:
    sections = ("method", "fusion", "seed", *["constraints"] * (name == "score"))
    return StagePlan(run.compute_chained_key(name, *sections), partial(execute, run))


def _plan_train_stage(run: Run) -> StagePlan:
    def execute_stage(output_directory: Location) -> Output:
        return run_train_stage(run.manifest, output_directory, run.config, run.runner, run.baseline)

    return StagePlan(run.compute_chained_key("train", "model", "train", "seed"), execute_stage)


def _plan_links_stage(run: Run) -> StagePlan:
    manifest, config, links = run.manifest, run.config, run.link_config
    assert links is not None
    previous = run.previous if run.is_incremental else None

    def execute_stage(output_directory: Location) -> Output:
        return run_links_stage(manifest, output_directory, config, run.runner, links, previous)

    if links.weights and not any(map(manifest.get_files, ("screen", "scores"))):
        progress.log_message("The graph has not been audited, so every triple has the same weight.")
    views = asdict(config.model) if links.views else None
    verdicts = get_verdicts_key(manifest) if links.weights else None
    dependencies = asdict(links), views, config.seed, verdicts
    return StagePlan(compute_digest(run.compute_chained_key("links"), *dependencies), execute_stage)


def _is_fused(run: Run) -> bool:
    return run.config.method == "fused"


def _proposes_repairs(run: Run) -> bool:
    return _is_fused(run) and run.config.repairs


STAGES = (
    StageDefinition("read", plan_read_stage, lambda run: bool(run.read_request)),
    StageDefinition("prepare", plan_prepare_stage),
    StageDefinition(
        "screen",
        partial(_plan_detector_stage, "screen", execute_screen_stage),
        _is_fused,
        resumes=True,
    ),
    StageDefinition("train", _plan_train_stage, lambda r: r.config.train.epochs != 0, resumes=True),
    StageDefinition("reference", plan_reference_stage, has_reference),
    StageDefinition("align", plan_align_stage, has_reference),
    StageDefinition("answers", plan_answers_stage, has_answers),
    StageDefinition("score", partial(_plan_detector_stage, "score", execute_score_stage)),
    StageDefinition(
        "repairs",
        partial(_plan_detector_stage, "repairs", execute_repairs_stage),
        _proposes_repairs,
    ),
    StageDefinition("refine", plan_refine_stage, lambda r: bool(r.refine_request), resumes=True),
    StageDefinition("links", _plan_links_stage, lambda run: bool(run.link_config), resumes=True),
)


def list_pending_stages(run: Run, first: str = "", last: str = "") -> list[StageDefinition]:
    """Return the enabled stages that `run.manifest` lacks, from `first` to `last` inclusive."""
    names = [stage.name for stage in STAGES]
    selected = STAGES[names.index(first or names[0]) : names.index(last or names[-1]) + 1]
    return [s for s in selected if s.is_enabled(run) and s.name not in run.manifest.stages]


def run_stages(run: Run, first: str = "", last: str = "") -> None:
    """Add the pending stages from `first` to `last`, by default all, to `run.manifest`."""
    for definition in list_pending_stages(run, first, last):
        plan = definition.plan(run)
        stage = run.workspace.run_stage(plan.key, plan.execute, definition.resumes, run.previous)
        run.manifest = run.manifest.with_stage(definition.name, stage)
        for note in plan.list_notes(run.manifest):
            progress.log_message(note)


def check_user_constraints(run: Run) -> None:
    """Refuse constraints that fail on the prepared graph, before the detector's stages run."""
    if run.config.constraints and _is_fused(run):
        from aeke.evidence.constraints.checked import validate_user_constraints
        from aeke.graph.stored import StoredGraph

        validate_user_constraints(StoredGraph(run.manifest), run.config.constraints)


def check_pending_resources(run: Run, last: str = "") -> None:
    """Raise if the pending stages up to `last` are estimated to exceed the memory or the disk."""
    names = [stage.name for stage in list_pending_stages(run, last=last)]
    check_resources(Size.from_manifest(run.manifest), run.config, run.workspace.root, names)
