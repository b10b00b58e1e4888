"""The columns of every stored table."""

from dataclasses import dataclass

import pyarrow as pa

TEXT, ID = pa.string(), pa.int64()
FILE = {"file": pa.int32()}  # the index of the row's input among the read reports
TRIPLE_COLUMNS = ("head", "relation", "tail")
DICTIONARIES = ("entities", "relations", "entities")  # the table that names the ids of each


def extra_column(index: int) -> str:
    """Return the stored name of a user's own column. Its real name is only in the manifest."""
    return f"extra_{index}"


# What the readers write, in the user's own ids. Statements also have the extra columns, as text.
READ = {
    "statements": pa.schema(
        {"head": TEXT, "relation": TEXT, "tail": TEXT, "source": TEXT}
        | {"confidence": pa.float64(), **FILE, "line": pa.int64()}
    ),
    "attribute_statements": pa.schema(
        {"entity": TEXT, "attribute": TEXT, "value": TEXT, "datatype": TEXT, **FILE}
    ),
    "type_statements": pa.schema({"entity": TEXT, "type": TEXT, **FILE}),
    # Of an id's labels, the one with the lowest rank (a single digit) is shown.
    "name_statements": pa.schema({"id": TEXT, "label": TEXT, "rank": pa.int32(), **FILE}),
    "ontology": pa.schema({"rule": TEXT, "subject": TEXT, "object": TEXT}),
    "documents": pa.schema({"document": TEXT, "text": TEXT}),
}

# A name never changes its id. `present` is whether this version uses it.
DICTIONARY = pa.schema({"id": ID, "name": TEXT, "label": TEXT, "present": pa.bool_()})

# What preparation writes. Provenance also has the extra columns.
PREPARED = {
    "entities": DICTIONARY,
    "relations": DICTIONARY,
    "attribute_names": DICTIONARY,
    "type_names": DICTIONARY,
    "triples": pa.schema({"id": ID, "head": ID, "relation": ID, "tail": ID}),
    "incidence": pa.schema({"entity": ID, "triple": ID, "side": pa.int32()}),
    "negatives": pa.schema({"triple": ID, "draw": pa.int32(), "replacement": ID}),
    "attributes": pa.schema({"entity": ID, "attribute": ID, "value": TEXT, "datatype": TEXT}),
    "types": pa.schema({"entity": ID, "type": ID}),
    "provenance": pa.schema({"triple": ID, "source": TEXT, "confidence": pa.float64()}),
    # What a refresh changed. The triples that it added are those with new ids.
    "removed": pa.schema({"id": ID, "head": ID, "relation": ID, "tail": ID}),
    "restated": pa.schema({"triple": ID}),
    "redescribed": pa.schema({"entity": ID}),
}

# The leading columns of every scores table. The others are features.
SCORES = pa.schema(
    {"triple": ID, "confidence": pa.float64(), "flagged": pa.bool_(), "kind": TEXT, "reason": TEXT}
)

# The error logit is the sum of the prior and of a term for each evidence source.
PRIOR_COLUMN, TERM_PREFIX = "prior_logit", "term_"
SCORED_IN = "scored_in"  # a refresh's last column: the version that gave each score

# The fused method's other findings, in the user's own ids.
PATTERNS = pa.schema(
    {"pattern": ID, "kind": TEXT, "size": ID, "strength": pa.float64()}
    | dict.fromkeys(("relation", "entity", "entity_name", "source", "reason", "examples"), TEXT)
)
PATTERN_MEMBERS = pa.schema({"triple": ID, "pattern": ID})  # sorted by triple
ATTRIBUTE_FINDINGS = pa.schema(
    dict.fromkeys(("entity", "attribute", "value", "entity_name", "kind"), TEXT)
    | {"suspicion": pa.float64(), "reason": TEXT}
    | dict.fromkeys(TRIPLE_COLUMNS, TEXT)  # of an edge's property, which has no entity
)
MISSING = pa.schema(
    dict.fromkeys(TRIPLE_COLUMNS, TEXT)
    | {"confidence": pa.float64()}
    | {f"because_{name}": TEXT for name in TRIPLE_COLUMNS}
)


@dataclass(frozen=True)
class Scan:
    """Parquet files of one layout that an engine reads as one table.

    `columns` maps the table's column names to those in the files. An unmapped column reads as null.
    """

    urls: list[str]
    columns: dict[str, str]
    file: int | None = None  # the value of the `file` column, if the files have none
