"""The command that completes queries."""

from typing import Annotated

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.arguments import decode_id
from aeke.cli.text import escape_text, print_json, print_table


def predict(
    workspace: o.Dir,
    queries: Annotated[
        str | None,
        Option(metavar="FILE", help="Triples whose head or tail is empty or a question mark."),
    ] = None,
    head: Annotated[
        str | None, Option(metavar="ID", callback=decode_id, help="Ask for this head's tails.")
    ] = None,
    relation: Annotated[
        str | None, Option(metavar="ID", callback=decode_id, help="With --head or --tail.")
    ] = None,
    tail: Annotated[
        str | None, Option(metavar="ID", callback=decode_id, help="Ask for this tail's heads.")
    ] = None,
    top: Annotated[int, Option(metavar="K", help="Answers to each query.")] = 10,
    to: Annotated[str | None, Option(metavar="FILE", help="Write them, and print none.")] = None,
    columns: o.Columns = None,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Complete queries with the likeliest triples that the graph lacks."""
    from aeke.workflows import prediction

    manifest = aeke.open(workspace, version).require_embedding()
    predictions = prediction.predict_links(
        manifest, queries, (head, relation, tail), top, to, columns
    )
    unanswered = [
        {"query": query, "problem": problem} for query, problem in predictions.unanswered.items()
    ]
    summary = {"queries": predictions.queries, "unanswered": unanswered}
    if to is not None:
        rows = predictions.write(to)
        if json:
            print_json({"file": to, "rows": rows} | summary)
        else:
            counts = f"Queries: {predictions.queries:,}, not answered: {len(unanswered):,}."
            print(f"Wrote {rows:,} rows to {escape_text(to)}. {counts}")
        return
    answers = predictions.batches.read_all().to_pylist()
    if json:
        print_json(summary | {"predictions": answers})
    else:
        print_table([predictions.batches.schema.names, *(list(row.values()) for row in answers)])
