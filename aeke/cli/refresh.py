"""Commands that update a workspace from a changed graph."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import aeke
from aeke import progress
from aeke.cli import options as o
from aeke.cli.findings import format_anomaly_rate
from aeke.cli.text import escape_text, print_json

if TYPE_CHECKING:
    from aeke.workflows.nightly.refresh import Outcome

Snapshot = Annotated[
    list[str] | None, Argument(metavar="[TRIPLES...]", help="A new snapshot of the whole graph.")
]
Add = Annotated[list[str] | None, Option(metavar="FILE", help="Triples to add.")]
Remove = Annotated[list[str] | None, Option(metavar="FILE", help="Triples to remove.")]
Patch = Annotated[str | None, Option(metavar="FILE", help="A table from `export --what patch`.")]
HoldBack = Annotated[
    str | None, Option(metavar="FILE", help="Put the flagged additions here; publish the rest.")
]
Full = Annotated[bool, Option("--full", help="Fit, train and score everything from scratch.")]
Step = Annotated[
    Literal["prepare", "score", "publish"] | None, Option(help="Run one step, as a job of its own.")
]


@o.add_options(o.SIDE_FILES, o.REFERENCE, o.READING, o.PREPARING, o.CLUSTER)
def refresh(
    workspace: o.Dir,
    triples: Snapshot = None,
    add: Add = None,
    remove: Remove = None,
    patch: Patch = None,
    hold_back: HoldBack = None,
    constraints: o.Constraints = None,
    full: Full = False,
    step: Step = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Read a changed graph, score what changed, and publish it if it passes the gates."""
    options = o.select_api_arguments(locals())
    from aeke.workflows.nightly.refresh import run_refresh

    outcome = run_refresh(workspace, **options)
    if json:
        status = {"status": outcome.status, "gates": outcome.gate_failures}
        print_json(aeke.Audit(outcome.manifest).info() | status)
    elif outcome.status == "published":
        _print_published(outcome, escape_text(shlex.quote(workspace)))
    elif outcome.status == "unchanged":
        print(f"Version {outcome.manifest.version} is up to date.")
    outcome.raise_if_held()


def _print_published(outcome: "Outcome", quoted_path: str) -> None:
    info = aeke.Audit(outcome.manifest).info()
    last_refresh = info["refresh"]
    print(f"Published version {info['version']}, with {info['triples']:,} triples.")
    if last_refresh:
        counts = "Added: {added:,}, removed: {removed:,}, scored: {rescored:,}."
        print(counts.format_map(last_refresh))
    if rate := format_anomaly_rate(info):
        print(f"Flagged: {info['flagged']:,}. Anomaly rate: {rate}.")
    elif info["flagged"]:
        print(f"Flagged: {info['flagged']:,}.")
    if last_refresh and last_refresh["drift"]:
        print("\nA full run is due.", *last_refresh["drift"])
    print(f"\nNext:\n\n  aeke diff {quoted_path}")
    if last_refresh and last_refresh["drift"]:
        print(f"  aeke refresh {quoted_path} --full")


@o.add_options(o.SIDE_FILES, o.READING, o.PREPARING)
def nightly(
    workspace: o.Dir,
    triples: Snapshot = None,
    add: Add = None,
    remove: Remove = None,
    patch: Patch = None,
    hold_back: HoldBack = None,
    full: Full = False,
    keep: Annotated[int | None, Option(metavar="N", help="Then prune to N versions.")] = None,
    status: Annotated[str | None, Option(metavar="FILE", help="Default: DIR/status.json.")] = None,
    metrics: Annotated[
        str | None, Option(metavar="FILE", help="Default: DIR/metrics.prom.")
    ] = None,
    workers: o.Workers = None,
    **options: Any,
) -> None:
    """Refresh for a scheduler: score in a Ray job, log JSON lines, write a status and metrics."""
    options = o.select_api_arguments(locals())
    from aeke.workflows.nightly import chain, monitoring

    progress.set_reporter(monitoring.JsonLinesReporter())
    chain.run_nightly(workspace, **options)
