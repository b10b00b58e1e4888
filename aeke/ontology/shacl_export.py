"""Write constraints as SHACL shapes in Turtle."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import pyoxigraph

from aeke.ontology.constraints import INVERSE, parse_constraint

ID_NAMESPACE = "urn:aeke:"  # of the ids that are not IRIs
VOCABULARY = "urn:aeke-vocabulary:"
# The pattern of an exception `$this {0} ?value`, for each kind that SHACL can express.
# {others} is the path of the terms after the first.
PATTERNS = {
    "path": "FILTER EXISTS {{ $this {others} ?any }} FILTER NOT EXISTS {{ $this {others} ?value }}",
    "shared": "FILTER EXISTS {{ $this {others} ?first . ?value {others} ?second }} "
    "FILTER NOT EXISTS {{ $this {others} ?same . ?value {others} ?same }}",
    "acyclic": "FILTER EXISTS {{ ?value ({0})* $this }}",
    "irredundant": "$this {0} ?other . FILTER (?other != ?value) "
    "FILTER EXISTS {{ ?other ({0})+ ?value }}",
    "disjoint": "$this {others} ?value .",
}


def to_iri(name: str) -> str:
    is_iri = re.fullmatch(r'[a-zA-Z][a-zA-Z0-9+.-]*:[^\x00-\x20<>"{}|^`\\]*', name)
    return name if is_iri else ID_NAMESPACE + quote(name, safe="/")


def format_shapes(constraints: Iterable[Mapping[str, Any]]) -> str:
    """Format `constraints`: rows of the table of constraints, without users' shapes or queries.

    A kind that SHACL cannot express gets a shape with no target, so that it can be passed back.
    """
    prefixes = f"@prefix sh: <http://www.w3.org/ns/shacl#> .\n@prefix aeke: <{VOCABULARY}> .\n"
    shapes = (" ;\n    ".join(_list_statements(row)) for row in constraints)
    return prefixes + "".join(f"\n[] {shape} .\n" for shape in shapes)


def _list_statements(row: Mapping[str, Any]) -> Iterator[str]:
    kind, terms = parse_constraint(row["constraint"])
    yield "a sh:NodeShape"
    yield f"sh:description {pyoxigraph.Literal(row['description'])}"
    yield f"aeke:constraint {pyoxigraph.Literal(row['constraint'])}"
    yield f"aeke:status {pyoxigraph.Literal(row['status'])}"
    if row["status"] == "off":
        yield "sh:deactivated true"
    if kind in PATTERNS:
        first, *others = (f"{prefix}<{to_iri(name)}>" for prefix, name in terms)
        pattern = PATTERNS[kind].format(first, others="/".join(others))
        query = f"SELECT DISTINCT $this ?value WHERE {{ $this {first} ?value . {pattern} }}"
        target = "Objects" if first.startswith(INVERSE) else "Subjects"
        yield f"sh:target{target}Of {first.removeprefix(INVERSE)}"
        yield f"sh:sparql [ sh:select {pyoxigraph.Literal(query)} ]"
