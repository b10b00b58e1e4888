"""Print an entity's triples."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from aeke.cli.findings import TRIPLE_PARTS
from aeke.cli.text import escape_text, print_json

if TYPE_CHECKING:
    from aeke.workflows.entities import EntityExplanation


def print_entity(entity: "EntityExplanation", as_json: bool) -> None:
    if as_json:
        print_json(asdict(entity))
        return
    print(escape_text(f"{entity.label} ({entity.entity})" if entity.label else entity.entity))
    print(f"Triples: {entity.triple_count:,}. The least trusted first, with their confidence:\n")
    for fact in entity.facts:
        triple = "  ".join(entity.labels.get(fact[part], fact[part]) for part in TRIPLE_PARTS)
        state = "flagged" * fact["flagged"]
        if fact["judged"]:
            state = " by ".join(filter(None, [f"judged {fact['judged']}", fact["reviewer"]]))
        print(escape_text(f"  {fact['confidence']:.4f}  {triple}{state and f'  [{state}]'}"))
        if fact["reason"] and fact["kind"]:
            print(f"{'':10}{escape_text(fact['reason'])}")
    if len(entity.facts) < entity.triple_count:
        print(f"\n--top {entity.triple_count} shows them all.")
