"""Commands that read a workspace."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

import aeke
from aeke import progress
from aeke.cli import options as o
from aeke.cli.arguments import decode_id
from aeke.cli.curation import format_accuracy
from aeke.cli.entities import print_entity
from aeke.cli.findings import format_anomaly_rate, print_explanation
from aeke.cli.text import escape_text, print_json, print_table
from aeke.errors import InputError, require
from aeke.workflows.export_names import What


def export(
    workspace: o.Dir,
    file: Annotated[
        str,
        Argument(metavar="FILE", help="Its extension sets the format. A directory gets shards."),
    ],
    what: Annotated[What, Option(help="Which table.")] = "scores",
    top: Annotated[int | None, Option(metavar="N", help="Only the first N findings.")] = None,
    relation: Annotated[
        str | None, Option(metavar="R", help="Only this relation.", callback=decode_id)
    ] = None,
    verdicts: Annotated[
        str | None, Option(metavar="FILE", help="For clean or patch: further verdicts.")
    ] = None,
    drop_flagged: Annotated[
        bool, Option("--drop-flagged", help="For clean or patch: remove the flagged triples too.")
    ] = False,
    below: Annotated[
        float | None, Option(metavar="P", help="For clean or patch: remove lower confidences too.")
    ] = None,
    corrections: Annotated[
        bool, Option(help="For clean or patch: add curators' corrections (the default).")
    ] = True,
    id_property: Annotated[
        str | None, Option(metavar="NAME", help="For a .cypher patch: the nodes' id property.")
    ] = None,
    merge_above: Annotated[
        float | None, Option(metavar="P", help="For clean or patch: merge such likely duplicates.")
    ] = None,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Write the scores, other findings, the clean graph, a patch or the embeddings to a file."""
    require(id_property is None or what == "patch", "--id-property goes with --what patch.")
    if what in ("clean", "patch"):
        require((top, relation) == (None, None), f"--top and --relation do not go with {what}.")
        options: dict[str, Any] = {"drop_flagged": drop_flagged, "below": below}
        options |= {"verdicts": verdicts, "corrections": corrections, "merge_above": merge_above}
        audit = aeke.open(workspace, version)
        write = audit.clean if what == "clean" else partial(audit.patch, id_property=id_property)
        _print_changes(asdict(write(file, **options)), drop_flagged or below is not None, json)
        return
    require(
        (verdicts, drop_flagged, below, corrections, merge_above)
        == (None, False, None, True, None),
        "--merge-above, --no-corrections, --verdicts, --drop-flagged and --below go with "
        "--what clean or patch.",
    )
    rows = aeke.open(workspace, version).export(file, what, top, relation)
    if json:
        print_json({"file": file, "rows": rows})
    else:
        print(f"Wrote {rows:,} row{'s' * (rows != 1)} to {escape_text(file)}")


def _print_changes(result: dict[str, Any], drops_suspects: bool, as_json: bool) -> None:
    if not drops_suspects:
        progress.log_message(
            "Only triples judged false (in a review, or by --verdicts FILE) are removed, since "
            f"many suspects are true. Flagged triples that were kept: {result['flagged_kept']:,}. "
            "To remove suspects too, give --drop-flagged or --below P."
        )
    if as_json:
        print_json(result)
        return
    print(f"Wrote {result['rows']:,} rows to {escape_text(result['file'])}")
    if removed_file := result.get("removed_file"):
        print(f"Wrote {result['removed_rows']:,} removed rows to {escape_text(removed_file)}")


def info(workspace: o.Dir, version: o.Version = None, json: o.Json = False) -> None:
    """Show a workspace's counts, version and stage times."""
    summary = aeke.open(workspace, version).info()
    if json:
        print_json(summary)
        return
    details = ("anomaly_rate_range", "prevalence", "stages", "inputs")
    plain = {name: value for name, value in summary.items() if name not in details}
    plain["anomaly_rate"] = format_anomaly_rate(summary)
    plain["accuracy"] = format_accuracy(summary["accuracy"], workspace)
    plain["refinement"] = (summary["refinement"] or {}).get("method")
    plain["model_labelled"] = (summary["model_labelled"] or {}).get("answers")
    plain["embedding"] = (summary.get("embedding") or {}).get("model")
    print_table([(name.replace("_", " "), value) for name, value in plain.items()])
    print()
    stages = summary["stages"].items()
    times = [(name, f"{s['seconds']:.1f}", s["triples_per_second"]) for name, s in stages]
    print_table([("stage", "seconds", "triples a second"), *times])


def explain(
    workspace: o.Dir,
    head: Annotated[str, Argument(metavar="ENTITY", callback=decode_id)],
    relation: Annotated[str | None, Argument(metavar="[RELATION]", callback=decode_id)] = None,
    tail: Annotated[str | None, Argument(metavar="[TAIL]", callback=decode_id)] = None,
    top: Annotated[
        int | None, Option(metavar="N", help="Of an entity's triples; 50 by default.")
    ] = None,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Show an entity's triples, or why one triple is trusted or not, and its repairs."""
    if relation is None:
        print_entity(aeke.open(workspace, version).explain_entity(head, top), json)
        return
    if tail is None or top is not None:
        raise InputError("Give an entity and perhaps --top, or a head, a relation and a tail.")
    explanation = aeke.open(workspace, version).explain(head, relation, tail)
    print_explanation(explanation, json)
    if explanation.repairs and not json:
        print("\nRepairs, each with its chance if the triple is false:")
        for repair in explanation.repairs:
            text = "  ".join(repair.triple or ["delete it"])
            named = f"  ({repair.action}: {repair.label})" if repair.label else ""
            print(f"  {repair.chance:4.0%}  {escape_text(text + named)}")
