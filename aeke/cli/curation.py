"""The commands that sample triples to judge, and store the verdicts."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.text import escape_text, print_json

if TYPE_CHECKING:
    from aeke.workflows.review import ReviewResult

MAX_PRINTED_CONFLICTS = 20


def sample(
    workspace: o.Dir,
    to: Annotated[str, Option(metavar="FILE", help="A sheet to fill in: .xlsx or .csv.")],
    size: Annotated[
        int | None, Option(metavar="N", help="By default 100, and 300 with --for accuracy.")
    ] = None,
    purpose: Annotated[
        Literal["teaching", "accuracy"],
        Option("--for", help="Active sampling, or a random sample to measure the accuracy."),
    ] = "teaching",
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same sample.")] = 0,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Write the most informative triples to judge, with an empty column for the verdicts."""
    sheet = aeke.open(workspace, version).sample(size, to=to, purpose=purpose, seed=seed)
    if json:
        print_json({"file": to, "rows": len(sheet), "for": purpose})
        return
    order = ", from the top down and skipping none" * (purpose == "accuracy")
    print(f"Wrote {len(sheet):,} triple{'s' * (len(sheet) != 1)} to {escape_text(to)}")
    print(f"Fill in `verdict` with true, false, outdated or unsure{order}. Then:\n")
    print(escape_text(f"  aeke review {shlex.join([workspace, '--verdicts', to])}"))


def review(
    workspace: o.Dir,
    verdicts: Annotated[
        list[str], Option(metavar="FILE", help="Rows of head, relation, tail and verdict.")
    ],
    new_names: Annotated[
        bool, Option("--new-names", help="Accept corrections with names that the graph lacks.")
    ] = False,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Store verdicts, fit the feedback model to them, and rescore without training."""
    result = aeke.open(workspace, version).review([*verdicts], new_names=new_names)
    if json:
        print_json(asdict(result))
        return
    print(f"Verdicts read: {result.read:,}, new: {result.added:,}, in all: {result.verdicts:,}.")
    if result.not_in_graph:
        print(f"Not in the graph, so they teach but leave its rate: {result.not_in_graph:,}.")
    _print_conflicts(result)
    if result.flagged_before is not None:
        print(f"Flagged: {result.flagged:,}, from {result.flagged_before:,}.")
    if result.anomaly_rate is not None:
        print(f"Anomaly rate: {result.anomaly_rate:.2%}, from {result.anomaly_rate_before:.2%}.")
    print(f"Accuracy: {format_accuracy(result.accuracy, workspace)}.")


def format_accuracy(accuracy: Mapping[str, Any] | None, workspace: str) -> str:
    if accuracy is None:
        command = shlex.join(
            ["aeke", "sample", workspace, "--for", "accuracy", "--to", "random.xlsx"]
        )
        return escape_text(f"unknown until a random sample is judged (`{command}`)")
    text = "{estimate:.1%} (95% interval {low:.1%} to {high:.1%}), from {judged:,} random verdicts"
    text += " and {model_labelled:,} model-labelled answers" * bool(accuracy["model_labelled"])
    text += "; triples added or removed since: {changed:,}" * bool(accuracy["changed"])
    return text.format(**accuracy)


def _print_conflicts(result: "ReviewResult") -> None:
    def format_verdict(verdict: Mapping[str, Any]) -> str:
        details = ", ".join(filter(None, [verdict["reviewer"], verdict["time"]]))
        changes = "".join(
            f", {part}: {name}" for part, name in verdict.get("correction", {}).items()
        )
        return f"{verdict['verdict']}{changes} ({details})"

    if result.conflicts:
        print(f"Conflicts, in which the later verdict stands: {len(result.conflicts):,}.")
    for conflict in result.conflicts[:MAX_PRINTED_CONFLICTS]:
        subject = "  ".join(filter(None, (conflict[part] for part in ("head", "relation", "tail"))))
        scope = "" if conflict["scope"] == "triple" else f"the {conflict['scope']} of "
        sides = f"{format_verdict(conflict['stands'])} over {format_verdict(conflict['overruled'])}"
        print(escape_text(f"  {scope}{subject}: {sides}"))
    if len(result.conflicts) > MAX_PRINTED_CONFLICTS:
        print("  --json lists them all.")
