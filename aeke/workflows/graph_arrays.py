"""A version's graph as arrays: the one source of `to_dgl`, `to_pyg` and `export --what dgl`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from aeke.graph.stored import StoredGraph
from aeke.store.manifest import Manifest
from aeke.training.stored_vectors import load_entity_embeddings
from aeke.workflows.curation.overlay import overlay_verdicts


@dataclass(frozen=True)
class GraphArrays:
    """Node i is entity i, and edge j is row j of `triples`. The arrays are memory-mapped."""

    triples: np.ndarray  # (edges, 3): the indices of the head, the relation and the tail
    confidences: np.ndarray  # (edges,) float32
    embeddings: np.ndarray | None  # (nodes, dim) float32, or None if no model is trained
    entity_names: pa.ChunkedArray  # the user's ids, by index
    relation_names: pa.ChunkedArray

    @property
    def node_count(self) -> int:
        return len(self.entity_names)


def load_graph_arrays(manifest: Manifest) -> GraphArrays:
    graph = StoredGraph(manifest)
    return GraphArrays(
        graph.incidence.triples,
        load_confidences(manifest),
        load_entity_embeddings(manifest) if manifest.get_files("embedding") else None,
        graph.load_table("entities")["name"],
        graph.load_table("relations")["name"],
    )


def load_confidences(manifest: Manifest) -> np.ndarray:
    """Return each row's confidence with verdicts applied, or 1 if the graph is not scored yet."""
    graph = StoredGraph(overlay_verdicts(manifest))
    confidences = graph.load_confidences("scores")
    return np.broadcast_to(np.float32(1), graph.size) if confidences is None else confidences
