"""The commands that write the HTML report, and serve it."""

import sys
from typing import Annotated

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.text import escape_text, print_json


def report(
    workspace: o.Dir,
    to: Annotated[
        str | None, Option(metavar="FILE", help="By default, report.html in the workspace.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", help="Suspects to show; 2,000 by default.")
    ] = None,
    version: o.Version = None,
    json: o.Json = False,
) -> None:
    """Write a web page in which to read the findings and judge the suspects."""
    result = aeke.open(workspace, version)
    file = result.report(to, top)
    if json:
        print_json({"file": file, "version": result.manifest.version})
    else:
        print(f"Wrote {escape_text(file)}. Open it in a browser.")


def serve(
    workspace: o.Dir,
    port: Annotated[int, Option(metavar="N", help="On 127.0.0.1. 0 takes any free one.")] = 8765,
    json: o.Json = False,
) -> None:
    """Serve the report on this machine, with entity search and immediate storage of verdicts."""
    with aeke.open(workspace).serve(port) as server:
        if json:
            print_json({"url": server.url})
        else:
            print(f"Open {server.url}\nThe address gives full access. Ctrl-C stops the server.")
        sys.stdout.flush()
        server.wait_until_closed()
