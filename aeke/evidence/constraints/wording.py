"""Convert a constraint to its text and back, and describe it in words."""

import pyarrow.compute as pc

from aeke.evidence.constraints.constraint import Constraint
from aeke.evidence.wording import Names
from aeke.graph.stored import StoredGraph
from aeke.ontology.constraints import ATTRIBUTE, INVERSE, format_constraint, parse_constraint

# {0} is the first term, and {1} the second. {others} are the terms after the first.
DESCRIPTIONS = {
    "path": "An entity's {0} is the {others}",
    "shared": "An entity and its {0} have the same {1}",
    "inherited": "An entity has the {0} of its nearest ancestor by {1}",
    "dependency": "An entity's {1} decides its {0}",
    "nearest": "An entity has the {0} of the entities nearest to it in {attributes}",
    "acyclic": "No chain of {0} returns to its start",
    "irredundant": "No {0} is implied by a longer chain of it",
    "disjoint": "An entity's {0} is not also its {1}",
    "at_least": "An entity's {1} is at least that of its {0}",
    "at_most": "An entity's {1} is at most that of its {0}",
    "first_word": "Certain first words of a name are shared by an entity and its {0}",
    "last_word": "Certain last words of a name are shared by an entity and its {0}",
}


def format_term(names: Names, term: int) -> str:
    if term < 0:
        return names.format_attribute(~term)
    return "inverse " * (term % 2) + names.format_relation(term // 2)


def describe_constraint(names: Names, constraint: Constraint) -> str:
    kind, terms = constraint
    labels = [format_term(names, term) for term in terms]
    text = DESCRIPTIONS[kind].format(
        *labels,
        others=" of its ".join(labels[:0:-1]),
        attributes=" and ".join(label for label, t in zip(labels, terms, strict=True) if t < 0),
    )
    inherits = kind in ("dependency", "nearest") and len(terms) > 2 and terms[-1] >= 0
    return f"{text} (inherited by {labels[-1]} where missing)" if inherits else text


def decode_constraint(names: Names, constraint: Constraint) -> str:
    terms = (
        (ATTRIBUTE, names.decode_id("attribute_names", ~term))
        if term < 0
        else (INVERSE * (term % 2), names.decode_id("relations", term // 2))
        for term in constraint.terms
    )
    return format_constraint(constraint.kind, terms)


def encode_constraint(graph: StoredGraph, text: str) -> Constraint | None:
    """Return None if no version of the graph has had one of the names in `text`."""
    kind, terms = parse_constraint(text)
    encoded = []
    for prefix, name in terms:
        dictionary = graph.load_table("attribute_names" if prefix == ATTRIBUTE else "relations")
        if (index := pc.index(dictionary["name"], name).as_py()) < 0:
            return None
        encoded.append(~index if prefix == ATTRIBUTE else 2 * index + (prefix == INVERSE))
    return Constraint(kind, tuple(encoded))
