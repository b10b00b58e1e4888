"""Parse and format constraints, such as `path(<citizen_of>, <lives_in>, <located_in>)`.

A term is `<relation>`, `^<relation>` for its inverse, or `@<attribute>`. In a name, `%`, `<`, `>`
and control characters are percent-encoded.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from aeke.errors import InputError, require

INVERSE, ATTRIBUTE = "^", "@"
# The terms that each kind takes, as a pattern: r is a relation, and a is an attribute.
SIGNATURES = {
    "path": "rrr?",
    "shared": "rr",
    "inherited": "rr",
    "dependency": "r[ra]r?",
    "nearest": "raa?r?",
    "acyclic": "r",
    "irredundant": "r",
    "disjoint": "rr",
    "at_least": "r[ra]",
    "at_most": "r[ra]",
    "first_word": "r",
    "last_word": "r",
}
_TERM = r"([\^@]?)<([^<>]+)>"

Status = Literal["mined", "hard", "off"]
type Term = tuple[str, str]  # the prefix and the name


@dataclass(frozen=True)
class UserConstraint:
    """A constraint from a user's file. It is stored with the settings, so the file may move."""

    language: Literal["aeke", "shacl", "sql"]
    text: str  # a constraint's text, shapes as Turtle, or a query
    file_name: str
    status: Status = "hard"


class Violations(NamedTuple):
    """The violations that a user's query or shape reports."""

    key: str
    description: str
    # head, relation, tail and group. A group's rows are adjacent, and only some need be wrong.
    table: pa.Table


def format_constraint(kind: str, terms: Iterable[Term]) -> str:
    def escape_name(name: str) -> str:
        return re.sub(r"[%<>\x00-\x1f]", lambda match: quote(match[0]), name)

    return f"{kind}({', '.join(f'{prefix}<{escape_name(name)}>' for prefix, name in terms)})"


def parse_constraint(text: str) -> tuple[str, list[Term]]:
    match = re.fullmatch(rf"\s*(\w+)\s*\((\s*{_TERM}(?:\s*,\s*{_TERM})*\s*)\)\s*", text)
    if not match:
        raise InputError(
            f"{text!r} is not a constraint. Write one such as "
            "path(<citizen_of>, <lives_in>, <located_in>)."
        )
    kind = match[1]
    terms = [(p, unquote(name)) for p, name in re.findall(_TERM, match[2])]
    require(kind in SIGNATURES, f"{text!r} has an unknown kind. Use {', '.join(SIGNATURES)}.")
    signature = "".join("a" if prefix == ATTRIBUTE else "r" for prefix, _ in terms)
    require(
        bool(re.fullmatch(SIGNATURES[kind], signature)),
        f"{text!r} has the wrong terms for {kind}. See docs/constraints.md.",
    )
    return kind, terms
