"""Print the resource estimate of `audit --dry-run`."""

from datetime import timedelta
from typing import TYPE_CHECKING

from aeke.cli.text import print_json, print_table
from aeke.errors import require

if TYPE_CHECKING:
    from aeke.workflows.estimate import Estimate


def print_estimate(estimate: "Estimate", as_json: bool) -> None:
    """Print `estimate`, and raise the audit's InputError if it does not fit."""
    from aeke.workflows.estimate import format_bytes

    if as_json:
        print_json(estimate.to_json())
    else:
        size = estimate.size
        counts = f"{size.triples:,} triples, {size.entities:,} entities"
        print(f"About {counts} and {size.relations:,} relations.\n")
        rows = [
            (name, round(c.cpu_seconds), format_bytes(c.memory), format_bytes(c.stored + c.cached))
            for name, c in estimate.stages.items()
        ]
        print_table([("stage", "CPU-seconds", "memory", "disk"), *rows])
        print(
            f"\nOn this machine alone (cores: {estimate.cores}): about "
            f"{timedelta(seconds=round(estimate.seconds))}, {format_bytes(estimate.memory)} of "
            f"{format_bytes(estimate.available_memory)} of memory, and "
            f"{format_bytes(estimate.disk)} of disk. "
            "The time may be half or twice that, by the processor and the graph's shape."
        )
    require(not estimate.problems, "\n".join(estimate.problems))
