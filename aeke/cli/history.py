"""Commands about a workspace's versions."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import aeke
from aeke.cli import options as o
from aeke.cli.findings import TRIPLE_PARTS
from aeke.cli.text import escape_text, print_json, print_table
from aeke.errors import require

if TYPE_CHECKING:
    from aeke.store.manifest import Manifest
    from aeke.workflows.nightly.diff import Diff


def versions(workspace: o.Dir, json: o.Json = False) -> None:
    """List the versions, and any candidate that a gate holds back."""
    from aeke.workflows.nightly import history

    rows = history.list_versions(workspace)
    if json:
        current = next((row["version"] for row in rows if row["state"] == "current"), None)
        print_json({"current": current, "versions": rows})
        return
    for row in rows:
        if restored_version := row.pop("of"):
            row["action"] += f" to {restored_version}"
        row["anomaly_rate"] = _format_rate(row["anomaly_rate"])
    titles = ["version", "state", "time", "action", "triples", "flagged", "anomaly rate"]
    print_table([titles, *([*row.values()] for row in rows)])


def diff(
    workspace: o.Dir,
    since: Annotated[
        int | None, Argument(metavar="[OLD]", help="By default, the version before NEW.")
    ] = None,
    until: Annotated[
        int | None, Argument(metavar="[NEW]", help="By default, the current version.")
    ] = None,
    version: Annotated[int | None, Option(metavar="N", help="NEW, as an option.")] = None,
    to: Annotated[str | None, Option(metavar="FILE", help="Write every change here.")] = None,
    top: Annotated[int, Option(metavar="N", help="The rows shown of each list.")] = 10,
    json: o.Json = False,
) -> None:
    """Show the triples that were flagged, cleared, added and removed between two versions."""
    from aeke.workflows.nightly.diff import compare_versions

    require(until is None or version is None, "Give NEW or --version, but not both.")
    comparison = compare_versions(workspace, since, version if until is None else until, top, to)
    if json:
        print_json(comparison.summary())
        return
    _print_diff(comparison, top)
    if to:
        print(f"\nWrote every change to {escape_text(to)}")


def _print_diff(comparison: "Diff", top: int) -> None:
    summary = comparison.summary()
    print(f"From version {summary['since']} to version {summary['version']}:\n")
    counts = [[name.replace("_", " "), count] for name, count in comparison.counts.items()]
    rates = (
        f"{_format_rate(summary['anomaly_rate_before'])} to {_format_rate(summary['anomaly_rate'])}"
    )
    print_table(
        [*counts[:-1], ["new patterns", len(comparison.new_patterns)], ["anomaly rate", rates]]
    )
    if refitted := comparison.counts["refitted"]:
        print(f"\nFlags that differ only because the detector was fitted again: {refitted:,}.")
    if summary["suspects"]:
        print("\nNewly suspect, with their confidence:\n")
    for row in summary["suspects"]:
        previous = (
            "added" if row["flagged_before"] is None else f"was {row['confidence_before']:.4f}"
        )
        triple = escape_text("  ".join(row[part] for part in TRIPLE_PARTS))
        print(f"  {row['confidence']:.4f}  {triple}  ({previous})")
        if row["reason"]:
            print(f"{'':10}{escape_text(row['reason'])}")
    if summary["new_patterns"]:
        print("\nNew patterns:\n")
    for row in summary["new_patterns"][:top]:
        print(f"{row['pattern']:>4}. {row['kind']}: {escape_text(row['reason'])}")
    for group in ("relation", "source"):
        rows = [list(row.values()) for row in summary[f"by_{group}"][:top]]
        if rows:
            print()
            titles = [group, "triples before", "now", "anomaly rate before", "now"]
            print_table([titles, *([*row[:3], *map(_format_rate, row[3:])] for row in rows)])


def accept(workspace: o.Dir, json: o.Json = False) -> None:
    """Publish the candidate that a gate held back."""
    from aeke.workflows.nightly import history

    _print_current(history.accept_candidate(workspace), json)


def rollback(
    workspace: o.Dir,
    to: Annotated[
        int | None, Argument(metavar="[VERSION]", help="By default, the one before the current.")
    ] = None,
    version: Annotated[int | None, Option(metavar="N", help="VERSION, as an option.")] = None,
    json: o.Json = False,
) -> None:
    """Make an earlier version current again, as a new version."""
    from aeke.workflows.nightly import history

    require(to is None or version is None, "Give VERSION or --version, but not both.")
    _print_current(history.roll_back_version(workspace, version if to is None else to), json)


def prune(
    workspace: o.Dir,
    keep: Annotated[int, Option(metavar="N", help="Keep the last N versions.")] = 7,
    dry_run: Annotated[bool, Option("--dry-run", help="Only report what to remove.")] = False,
    json: o.Json = False,
) -> None:
    """Remove the files that only old versions and abandoned runs use."""
    from aeke.workflows.nightly import history

    pruned = history.prune_versions(workspace, keep, dry_run)
    if json:
        print_json(asdict(pruned) | {"dry_run": dry_run})
        return
    print(
        f"{'Would remove' if dry_run else 'Removed'} versions: {len(pruned.versions):,}, "
        f"files: {pruned.files:,}, {pruned.bytes / 2**20:,.1f} MiB."
    )


def _print_current(manifest: "Manifest", as_json: bool) -> None:
    info = aeke.Audit(manifest).info()
    if as_json:
        print_json(info)
    else:
        print(f"Version {info['version']} is current, with {info['triples']:,} triples.")


def _format_rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2%}"
