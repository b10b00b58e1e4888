"""The command that refines a graph with its ontology."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.findings import print_suspects
from aeke.cli.text import print_json

if TYPE_CHECKING:
    from aeke.workflows.result import Audit

MAX_PRINTED_SUSPECTS = 5
# What each export holds, and its stored table.
EXPORTS = {
    "inferred": ("new facts and types", "inferred"),
    "retypings": ("types that look wrong", "retypings"),
    "ontology": ("rules, to edit and pass back with --ontology", "rules"),
}


def refine(
    workspace: o.Dir,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="typee-complex (the default), typee-conve or psl. The baselines are complex, "
            "conve, conve+complex, and implicit- or alpha- before complex or conve.",
        ),
    ] = None,
    ontology: Annotated[
        list[str] | None, Option(metavar="PATH", help="Rules to use instead of the audit's.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="True and false triples to calibrate on.")
    ] = None,
    detector: Annotated[
        bool | None, Option(help="Take the audit's confidence as an extractor (the default).")
    ] = None,
    mine: Annotated[
        bool | None,
        Option(help="Mine missing rules. By default yes, but not for an exported ontology."),
    ] = None,
    rounds: Annotated[int | None, Option(metavar="N", help="At most; 6 by default.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Of TypeE, in each round.")] = None,
    config: o.ConfigFile = None,
    json: o.Json = False,
) -> None:
    """Flag ontology violations and infer missing triples: PSL-KGI and TypeE, in rounds."""
    options = o.select_api_arguments(locals())
    from aeke.workflows.refinement import run_refinement

    result = aeke.Audit(run_refinement(workspace, **options))
    if json:
        print_json(result.info())
    else:
        _print_refined(result, shlex.quote(workspace))


def _print_refined(result: "Audit", quoted_path: str) -> None:
    from aeke.workflows.curation.overlay import overlay_verdicts

    manifest, info = overlay_verdicts(result.manifest), result.info()
    top_rows = result.scores(top=MAX_PRINTED_SUSPECTS).to_pylist()
    suspects = [row for row in top_rows if row["flagged"]]
    print_suspects(suspects)
    print("\n" * bool(suspects) + f"Flagged: {info['flagged']:,} of {info['triples']:,} triples.")
    print(f"\nThe results are in {quoted_path}, as version {manifest.version}. Next:\n")
    print(f"  aeke export {quoted_path} scores.tsv")
    for what, (description, table) in EXPORTS.items():
        comment = f"{manifest.count_rows(table):,} {description}"
        print(f"  aeke export {quoted_path} {what}.tsv --what {what}  # {comment}")
