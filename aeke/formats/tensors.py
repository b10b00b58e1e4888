"""Write vectors as safetensors. It has no string tensors, so the ids are JSON in its metadata."""

import json

import numpy as np
import pyarrow as pa
import safetensors.numpy

from aeke.errors import require
from aeke.store.location import Location

EXTENSION = ".safetensors"
MAX_HEADER_BYTES = 99_000_000  # readers refuse a header of more than 100 MB


def write_vectors(batches: pa.RecordBatchReader, to: Location) -> int:
    """Write the `id` and `embedding` of `batches` as the metadata `ids` and a tensor."""
    ids, vectors, size = [], [], 0
    for batch in batches:
        ids += batch["id"].to_pylist()
        size += len(json.dumps(json.dumps(ids[len(ids) - len(batch) :])))
        require(size < MAX_HEADER_BYTES, f"{to}: its header cannot hold so many ids. Use .parquet.")
        vectors.append(batch["embedding"].flatten().to_numpy())
    tensors = {"embedding": np.concatenate(vectors).reshape(len(ids), -1)}
    to.write_bytes(safetensors.numpy.save(tensors, {"ids": json.dumps(ids)}))
    return len(ids)
