"""Commands that measure a detector."""

from typing import Annotated

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.text import print_json, print_table


def corrupt(
    triples: o.Triples,
    out: Annotated[str, Option(metavar="DIR", help="A new or empty directory.")],
    kind: Annotated[
        str,
        Option(
            help="uniform, slot, popular, relation, reversed, or mixed for those five; "
            "near, namesake, predicted, batch, confused; or a+b."
        ),
    ] = "slot",
    rate: Annotated[float, Option(help="The fraction of errors in the result.")] = 0.05,
    replace: Annotated[bool, Option("--replace", help="Drop each error's true source.")] = False,
    seed: Annotated[int, Option(metavar="N", help="The same seed plants the same errors.")] = 0,
    columns: o.Columns = None,
    encoding: o.Encoding = None,
    json: o.Json = False,
) -> None:
    """Plant errors in a graph: write triples.tsv, errors.tsv and sources.tsv."""
    planted = aeke.corrupt(
        list(triples),
        out,
        kind=kind,
        rate=rate,
        replace=replace,
        seed=seed,
        columns=columns,
        encoding=encoding,
    )
    error_count, triple_count = len(planted.errors), len(planted.triples)
    if json:
        print_json({"out": out, "kind": kind, "triples": triple_count, "errors": error_count})
    else:
        planted_text = f"{error_count:,} of them planted errors ({kind})"
        print(f"Wrote {triple_count:,} triples to {out}, {planted_text}.")


def evaluate(
    workspace: o.Dir,
    errors: Annotated[
        str | None, Option(metavar="FILE", help="The false triples. All others count as true.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="Triples with a verdict. Only these are graded.")
    ] = None,
    links: Annotated[
        str | None, Option(metavar="FILE", help="True triples for the embedding to predict.")
    ] = None,
    known: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="With --links: more triples to filter, such as validation's."),
    ] = None,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Grade a workspace's confidences against errors or labels, or its embedding on links."""
    metrics = aeke.open(workspace, version).evaluate(errors, labels, links=links, known=known)
    if json:
        print_json(metrics)
    else:
        print_table(list(metrics.items()))
