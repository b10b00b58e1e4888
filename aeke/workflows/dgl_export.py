"""Convert a version to a DGL graph, or to sampled DGL blocks."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from aeke.errors import require
from aeke.graph.anchors import sample_anchor_rows
from aeke.graph.dgl_blocks import build_dgl_blocks, import_dgl
from aeke.graph.hashing import mix_hash
from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.graph.stored import StoredGraph
from aeke.models.config import Fanout, ModelConfig
from aeke.store.manifest import Manifest
from aeke.workflows.graph_arrays import load_confidences, load_graph_arrays

if TYPE_CHECKING:
    from dgl import DGLGraph

MAX_GROUP_SIZE = 16  # of triples around one entity, which share their neighbours


def build_dgl_graph(manifest: Manifest) -> "DGLGraph":
    dgl, arrays = import_dgl(), load_graph_arrays(manifest)
    heads, relations, tails = (torch.tensor(ids, dtype=torch.int64) for ids in arrays.triples.T)
    graph = dgl.graph((heads, tails), num_nodes=arrays.node_count)
    graph.edata["relation"] = relations
    graph.edata["confidence"] = torch.tensor(arrays.confidences)
    if arrays.embeddings is not None:
        graph.ndata["embedding"] = torch.tensor(arrays.embeddings)
    graph.entity_names, graph.relation_names = arrays.entity_names, arrays.relation_names
    return graph


def sample_dgl_blocks(
    manifest: Manifest, batch_size: int, fanout: Fanout, seed: int
) -> Iterator[list["DGLGraph"]]:
    import_dgl()
    require(batch_size >= 1, f"batch_size must be at least 1, got {batch_size}")
    require(len(fanout) == 2, f"fanout must be two numbers, one for each hop, got {fanout}")
    fanout = ModelConfig(fanout=fanout).fanout
    stored = StoredGraph(manifest)
    graph, confidence = stored.incidence, load_confidences(manifest)
    batches = math.ceil(stored.size / batch_size)
    key = mix_hash(seed, 0) >> 1
    group = min(MAX_GROUP_SIZE, max(1, batch_size // MAX_GROUP_SIZE))

    def generate_epoch() -> Iterator[list["DGLGraph"]]:
        for index in range(batches):
            if len(rows := sample_anchor_rows(graph, group, index, batches, key)):
                keys = np.full(len(rows), mix_hash(key, index))
                sample = sample_neighbourhood(graph, graph.triples[rows], rows, keys, fanout)
                yield build_dgl_blocks(sample, confidence)

    return generate_epoch()
