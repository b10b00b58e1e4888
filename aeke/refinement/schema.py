"""Schemas of the tables that refinement adds to a version, and its `kind` values."""

import pyarrow as pa

from aeke.store.schemas import ID, TEXT, TRIPLE_COLUMNS

BROKEN_RULE, REFINED, WRONG_TYPE = "broken_rule", "refined", "wrong_type"
NUMBER = pa.float64()

INFERRED = pa.schema(
    dict.fromkeys(TRIPLE_COLUMNS, TEXT)
    | {"confidence": NUMBER, "kind": TEXT, "rule": TEXT, "reason": TEXT}
)
RETYPINGS = pa.schema(
    dict.fromkeys(("entity", "type", "new_type"), TEXT)
    | {"triples": ID, "confidence": NUMBER, "rule": TEXT, "reason": TEXT}
)
ONTOLOGY = pa.schema(
    dict.fromkeys(("rule", "subject", "object"), TEXT)
    | {"confidence": NUMBER, "origin": TEXT, "support": ID, "cases": ID}
)
