"""The command that sends triples to a language model."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.text import escape_text, print_json


def judge(
    workspace: o.Dir,
    endpoint: Annotated[
        str, Option(metavar="URL", help="An OpenAI-compatible server, as http://localhost:8080/v1.")
    ],
    model: Annotated[str, Option(metavar="NAME", help="The server's name for the model.")],
    top: Annotated[int, Option(metavar="N", help="Ask about the queue's first N triples.")] = 0,
    random: Annotated[int, Option(metavar="N", help="Ask about N random triples.")] = 0,
    neighbours: Annotated[
        int, Option(metavar="N", help="Other triples of each end to put in a prompt.")
    ] = 4,
    budget: Annotated[
        int | None, Option(metavar="TOKENS", help="Send no request that would exceed this.")
    ] = None,
    concurrency: Annotated[
        int | None, Option(metavar="N", help="Requests at a time; 4 by default.")
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For each attempt; 60 by default.")
    ] = None,
    retries: Annotated[int | None, Option(metavar="N", help="3 by default.")] = None,
    api_key_env: Annotated[
        str | None,
        Option(metavar="NAME", help="The variable that holds the key; AEKE_API_KEY by default."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show the prompts and their size. Sends nothing.")
    ] = False,
    json: o.Json = False,
) -> None:
    """Send triples to a language model, weigh its answers as evidence, and score again."""
    options = o.select_api_arguments(locals())
    result = aeke.open(workspace).judge(**options)
    if json:
        print_json(asdict(result))
        return
    counts = f"Requests: {result.requests:,}, cached answers: {result.cached:,}"
    if result.prompts is not None:
        print(f"Instructions, sent with each prompt: {result.instructions}\n")
        print(*map(escape_text, result.prompts), sep="\n")
        print(f"\n{counts}, tokens: about {result.tokens:,}. Nothing was sent.")
        return
    replies = "".join(f", {status}: {count:,}" for status, count in result.replies.items())
    print(f"{counts}{replies}, tokens: {result.tokens:,}.")
    if result.unsent:
        print(f"Not sent, for lack of budget: {result.unsent:,}. The same command continues.")
    if result.weight:
        print(
            f'A "no" of {escape_text(model)} adds up to {result.weight} more to the log odds of an '
            f'error than a "yes". Version {result.version} has these model-labelled terms.'
        )
    else:
        print(
            f"{escape_text(model)} has not been shown to tell corrupted triples from trusted ones, "
            "so its model-labelled answers change no confidence."
        )
