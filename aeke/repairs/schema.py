"""The stored table of repairs."""

import pyarrow as pa

from aeke.store.schemas import ID, TEXT, TRIPLE_COLUMNS

# `triple` is the suspect's id. The three parts are the repaired triple's, and null for a deletion.
REPAIRS = pa.schema(
    {"triple": ID, "rank": pa.int32(), "action": TEXT, "chance": pa.float64()}
    | dict.fromkeys(TRIPLE_COLUMNS, ID)
)
