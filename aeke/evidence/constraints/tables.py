"""The tables of constraints and of exceptions, in the user's ids, as kept in the source's state."""

import numpy as np
import pyarrow as pa

from aeke.evidence.state import Arrays
from aeke.store.schemas import ID, TEXT, TRIPLE_COLUMNS

CONSTRAINTS = pa.schema(
    dict.fromkeys(("constraint", "status", "description", "kind", "relation"), TEXT)
    | {"support": ID, "exceptions": ID}
)
# An exception that is not a triple, such as an entity that lacks a value, has only a head.
EXCEPTIONS = pa.schema(dict.fromkeys(("constraint", *TRIPLE_COLUMNS, "expected"), TEXT))
SCHEMAS = {"constraints": CONSTRAINTS, "exceptions": EXCEPTIONS}


def serialize_table(table: pa.Table) -> np.ndarray:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return np.frombuffer(sink.getvalue(), np.uint8)


def load_table(state: Arrays, name: str) -> pa.Table:
    """Return an empty table if `state` lacks it."""
    if name not in state:
        return SCHEMAS[name].empty_table()
    return pa.ipc.open_stream(pa.py_buffer(state[name])).read_all()
