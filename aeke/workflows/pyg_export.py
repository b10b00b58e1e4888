"""Convert a version to a PyTorch Geometric graph."""

from types import ModuleType
from typing import TYPE_CHECKING
from unittest.mock import patch

import torch

from aeke.errors import InputError
from aeke.store.manifest import Manifest
from aeke.workflows.graph_arrays import load_graph_arrays

if TYPE_CHECKING:
    from torch_geometric.data import Data


def import_pyg() -> ModuleType:
    # torch_geometric 2.8.1 passes two classes through torch.jit.script when it is imported, and
    # torch 2.16 has no such function. Both classes work without compilation.
    script = getattr(torch.jit, "script", lambda python_class: python_class)
    try:
        with patch.object(torch.jit, "script", script, create=True):
            import torch_geometric
    except ImportError as error:
        raise InputError(
            f"to_pyg() cannot import torch_geometric: {error}. Run: pip install torch_geometric"
        ) from error
    return torch_geometric


def build_pyg_graph(manifest: Manifest) -> "Data":
    pyg, arrays = import_pyg(), load_graph_arrays(manifest)
    triples = torch.tensor(arrays.triples, dtype=torch.int64).T
    return pyg.data.Data(
        x=None if arrays.embeddings is None else torch.tensor(arrays.embeddings),
        edge_index=triples[::2].contiguous(),
        edge_type=triples[1].contiguous(),
        edge_confidence=torch.tensor(arrays.confidences),
        num_nodes=arrays.node_count,
        entity_names=arrays.entity_names,
        relation_names=arrays.relation_names,
    )
