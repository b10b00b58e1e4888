"""The detector's stages. Their imports are deferred, because they load numba and torch."""

from typing import TYPE_CHECKING

from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.workflows import drift
from aeke.workflows.run import Run

if TYPE_CHECKING:
    from aeke.evidence.refresh import RefreshContext


def can_refresh_incrementally(previous: Manifest) -> bool:
    """Return whether `previous` has a detector state that a refresh can continue from."""
    return previous.config["method"] != "fused" or bool(previous.get_files("source_state"))


def execute_screen_stage(run: Run, directory: Location) -> Output:
    from aeke.evidence.network.stage import run_screen_stage

    config, refresh = run.config, _create_refresh_context(run)
    settings = config.fusion, config.seed, config.run.checkpoint_seconds
    return run_screen_stage(run.manifest, directory, run.runner, refresh, *settings)


def execute_score_stage(run: Run, directory: Location) -> Output:
    from aeke.scoring.paper_stage import run_paper_score_stage
    from aeke.scoring.stage import run_score_stage

    run_stage = run_score_stage if run.config.method == "fused" else run_paper_score_stage
    output = run_stage(run.manifest, directory, run.runner, _create_refresh_context(run))
    if run.baseline:
        return drift.add_refresh_metadata(output, run.baseline, run.manifest, run.config.refresh)
    return output


def execute_repairs_stage(run: Run, directory: Location) -> Output:
    from aeke.repairs.stage import run_repairs_stage

    return run_repairs_stage(run.manifest, directory, run.runner, _create_refresh_context(run))


def _create_refresh_context(run: Run) -> "RefreshContext | None":
    from aeke.evidence.refresh import RefreshContext

    if not run.baseline:
        return None
    number = drift.get_next_refresh_number(run.baseline)
    return RefreshContext(run.baseline, number, run.config.refresh.rotation)
