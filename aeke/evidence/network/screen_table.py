"""The network's outputs for each triple of a graph, as the table `screen` stores them."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aeke.evidence.kinds import GROUP_KINDS
from aeke.features.group import SIDES
from aeke.graph.stored import StoredGraph
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array


class ScreenRows(NamedTuple):
    """The global view's outputs are NaN where it has not judged a triple, such as a self-loop."""

    local_logit: np.ndarray  # (n,)
    is_incomplete: np.ndarray  # (n,): 1 if it looks true and only lacks its companion
    group_logits: np.ndarray  # (n, sides, group kinds): of being a false member of that end's group

    @classmethod
    def from_columns(cls, columns: Mapping[str, np.ndarray]) -> "ScreenRows":
        logits = np.array([[columns[f"{side}_{kind}"] for kind in GROUP_KINDS] for side in SIDES])
        return cls(columns["local_logit"], columns["is_incomplete"], logits.transpose(2, 0, 1))

    def to_columns(self) -> dict[str, np.ndarray]:
        columns = {"local_logit": self.local_logit, "is_incomplete": self.is_incomplete}
        pairs = product(enumerate(SIDES), enumerate(GROUP_KINDS))
        return columns | {
            f"{side}_{kind}": self.group_logits[:, s, k] for (s, side), (k, kind) in pairs
        }

    def take(self, indices: np.ndarray | slice) -> "ScreenRows":
        return ScreenRows(*(array[indices] for array in self))

    def get_group_logits(self) -> np.ndarray:
        return np.where(np.isnan(self.group_logits), -np.inf, self.group_logits)

    def compute_logit(self) -> np.ndarray:
        return np.logaddexp(self.local_logit, self.get_group_logits().max(axis=(1, 2)))


def load_screen_rows(graph: StoredGraph) -> ScreenRows:
    """Return memory-mapped arrays with one item for each row of `graph`."""

    def build(directory: Path) -> None:
        arrays: list[np.ndarray] = []
        for rows, shard in zip(graph.shard_rows, graph.manifest.iter_shards("screen"), strict=True):
            part = ScreenRows.from_columns({n: shard[n].to_numpy() for n in shard.column_names})
            arrays = arrays or [
                create_mapped_array(directory, name, (graph.size, *array.shape[1:]), np.float32)
                for name, array in part._asdict().items()
            ]
            for array, values in zip(arrays, part, strict=True):
                array[rows.start : rows.stop] = values

    stage = graph.manifest.find_writer_stage("screen")
    directory = get_or_build_cache(graph.manifest, stage, "screen-rows", build)
    return ScreenRows(*(load_array(directory, name) for name in ScreenRows._fields))
