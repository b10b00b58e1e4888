"""A trained model's vectors as arrays. This module does not import torch, which is slow.

`table` names a model's files in the manifest: "detector" for the paper's model, and "embedding"
for the version's embedding, from the last stage that trained one.
"""

from pathlib import Path

import numpy as np
import safetensors.numpy

from aeke.errors import require
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.metadata import EmbeddingMetadata, LinksMetadata

DENSE = "dense.safetensors"
ENTITIES, CONFIDENCES = "entities", "confidences"


def get_link_metadata(manifest: Manifest, table: str = "embedding") -> EmbeddingMetadata | None:
    """Return the embedding trainer's metadata, or None if it did not write `table`."""
    return manifest.get_metadata(manifest.find_writer_stage(table), LinksMetadata).embedding


def locate_dense_file(manifest: Manifest, table: str) -> Location:
    files = [file for file in manifest.get_files(table) if file.path.endswith(DENSE)]
    require(bool(files), f"{manifest.root} has no trained model. Run `aeke train {manifest.root}`.")
    return manifest.locate_file(files[0])


def load_relation_embeddings(manifest: Manifest, table: str = "embedding") -> np.ndarray:
    """Return one row per relation id: both directions' vectors, or the paper's single vector."""
    state = safetensors.numpy.load(locate_dense_file(manifest, table).read_bytes())
    is_link_model = get_link_metadata(manifest, table) is not None
    return state["model/function.relations" if is_link_model else "model/relations"]


def load_entity_embeddings(manifest: Manifest, table: str = "embedding") -> np.ndarray:
    """Return (entities, dim) by id, memory-mapped."""
    return load_blocks(manifest, table, ENTITIES, "weights", manifest.count_rows("entities"))


def load_blocks(manifest: Manifest, table: str, name: str, key: str, row_count: int) -> np.ndarray:
    """Return tensor `key` of all the blocks of `name`, concatenated and memory-mapped."""

    def build(directory: Path) -> None:
        array, offset = None, 0
        for file in manifest.list_shards(table):
            if file.name.startswith(name):
                block = safetensors.numpy.load(file.read_bytes())[key]
                if array is None:
                    shape = row_count, *block.shape[1:]
                    array = create_mapped_array(directory, name, shape, np.float32)
                array[offset : offset + len(block)] = block
                offset += len(block)

    locate_dense_file(manifest, table)  # raises if there is no model
    stage = manifest.find_writer_stage(table)
    return load_array(get_or_build_cache(manifest, stage, f"{name}-{key}", build), name)
