"""The columns of the table `duplicates`."""

import pyarrow as pa

from aeke.store.schemas import TEXT

ENTITY, RELATION = "entity", "relation"  # the values of `kind`
DUPLICATES = pa.schema(
    {"entity": TEXT, "duplicate_of": TEXT, "probability": pa.float64(), "reason": TEXT}
    | dict.fromkeys(("kind", "entity_name", "duplicate_of_name"), TEXT)
)
