"""Values of the `kind` column."""

SINGLE_KINDS = (
    *("uniform", "slot", "popular", "relation", "reversed"),
    *("near", "namesake", "predicted"),
)
GROUP_KINDS = BATCH, CONFUSED = "batch", "confused"
# The corruptions that put an entity of the wrong type at an end.
TYPE_ERROR_KINDS = ("uniform", "relation", "reversed")

# The kinds of finding for a node that does not denote an entity.
ENTITY_KINDS = PLACEHOLDER, UNRESOLVED_REFERENCE, LITERAL = (
    "placeholder",
    "unresolved_reference",
    "literal",
)
NOT_IN_TEXT = "not_in_text"
CONFLICT = "conflict"
MISSING_COMPANION = "missing_companion"
TOO_LITTLE_EVIDENCE = "too_little_evidence"
UNKNOWN_ENTITY, UNKNOWN_RELATION = "unknown_entity", "unknown_relation"

# What each kind of corruption means, in a curator's terms.
DESCRIPTIONS = {
    "uniform": "An end looks like the wrong type of entity.",
    "slot": "An end looks like the wrong entity of the right type.",
    "popular": "An end looks like a common value that does not apply here.",
    "relation": "The relation looks wrong.",
    "reversed": "The head and the tail look swapped.",
    "near": "An end looks mistaken for a closely related entity.",
    "namesake": "An end looks mistaken for an entity with a similar name.",
    "predicted": "It looks like a plausible guess with no support.",
    BATCH: "It looks like one wrong value given to many entities.",
    CONFUSED: "It looks like a fact about another entity.",
    NOT_IN_TEXT: "Its source text does not state it.",
    PLACEHOLDER: "An end looks like a placeholder, not a particular thing.",
    UNRESOLVED_REFERENCE: "An end looks like a reference that was not resolved to a name.",
    LITERAL: "An end looks like a number or a date in place of an entity.",
    CONFLICT: "It contradicts another value.",
}
