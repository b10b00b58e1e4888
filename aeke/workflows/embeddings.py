"""A version's embeddings as a table, always with their ids."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from aeke.errors import require
from aeke.store.manifest import Manifest
from aeke.training.stored_vectors import load_entity_embeddings, load_relation_embeddings

Embedded = Literal["entities", "relations"]
BATCH_SIZE = 1 << 16


def stream_embeddings(manifest: Manifest, of: Embedded) -> pa.RecordBatchReader:
    """Stream the columns `id` and `embedding`, for the version's entities or relations."""
    loaders = {"entities": load_entity_embeddings, "relations": load_relation_embeddings}
    require(of in loaders, f"Embeddings are of 'entities' or 'relations', got {of!r}.")
    vectors = loaders[of](manifest)
    schema = pa.schema({"id": pa.string(), "embedding": pa.list_(pa.float32(), vectors.shape[1])})

    def iterate_batches() -> Iterator[pa.RecordBatch]:
        for shard in manifest.iter_shards(of):
            for names in shard.filter(shard["present"]).to_batches(BATCH_SIZE):
                values = vectors[names["id"].to_numpy()].ravel()
                embedding = pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])
                yield pa.record_batch([names["name"], embedding], schema)

    return pa.RecordBatchReader.from_batches(schema, iterate_batches())


def flatten_embeddings(batches: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Split the vectors into the columns d0, d1, ..., for formats that have no lists."""
    dim = batches.schema.field("embedding").type.list_size
    schema = pa.schema({"id": pa.string()} | {f"d{index}": pa.float32() for index in range(dim)})

    def flatten_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
        values = batch["embedding"].flatten().to_numpy().reshape(-1, dim)
        return pa.record_batch([batch["id"], *np.ascontiguousarray(values.T)], schema)

    return pa.RecordBatchReader.from_batches(schema, map(flatten_batch, batches))
