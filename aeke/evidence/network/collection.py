"""Run both views of the network over a stored graph, and write the table `screen`.

The global view needs all the triples of a block, so it runs over partitions of the entities. A
second map joins its outputs to the shards of the triples.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from aeke.evidence.kinds import GROUP_KINDS
from aeke.evidence.network.fitted import FittedNetwork, load_network
from aeke.evidence.network.screen_table import ScreenRows
from aeke.evidence.refresh import RefreshContext, ShardUpdate
from aeke.evidence.state import Arrays, read_arrays, write_arrays
from aeke.features.blocks import BLOCK_SIZE, build_blocks, get_entity_folds, list_blocks
from aeke.features.context import load_feature_context
from aeke.graph.segments import find_run_starts, match_sorted
from aeke.graph.shards import iterate_batches
from aeke.graph.stored import StoredGraph
from aeke.models.detector import FOLD_COUNT
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array
from aeke.store.location import Location
from aeke.store.manifest import Manifest

PARTITION_ENTRIES = 1 << 19  # whose features are held at once
BLOCK_TABLE, REAL_EXAMPLES_TABLE = "block_outputs", "real_examples"


def judge_locally(
    network: FittedNetwork, graph: StoredGraph, triples: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Return (triples, 3): the error logit, whether only a companion is missing, and the doubt."""
    ratios = network.compute_ratios(features, triples[:, 1])
    count = len(network.error_prevalence)
    # It is likelier a true triple without a companion than an error, at equal priors.
    weights = network.error_prevalence / network.error_prevalence.sum()
    as_error = np.logaddexp.reduce(ratios[:, :count] + np.log(weights), axis=1)
    is_incomplete = (ratios[:, count:] > as_error[:, None]).any(axis=1)
    is_incomplete &= network.companions.is_missing(graph.incidence, triples)
    logit = network.compute_graph_logits(ratios, triples[:, 1], is_incomplete)
    return np.column_stack([logit, is_incomplete, network.compute_doubt(ratios)])


class BlockPartition(NamedTuple):
    number: int
    entities: np.ndarray  # (blocks,): each block's entity
    indices: np.ndarray  # (blocks,): each block's index within its entity


@dataclass(frozen=True)
class BlockJudge:
    """Judge the blocks of one partition: those of a few entities, or a part of a hub's."""

    manifest: Manifest
    directory: Location
    refresh: RefreshContext | None

    def list_partitions(self) -> list[BlockPartition]:
        """List all blocks once, so that a worker's time depends only on its own partition."""
        graph = StoredGraph(self.manifest)
        entities = (
            self.refresh.get_changes(self.manifest).regrouped
            if self.refresh
            else np.arange(graph.entities)
        )
        adjacency = load_feature_context(graph).graph
        entities, indices = list_blocks(adjacency, entities)
        sizes = np.minimum(adjacency.start[entities + 1] - adjacency.start[entities], BLOCK_SIZE)
        bounds = [*find_run_starts(np.cumsum(sizes) // PARTITION_ENTRIES), len(entities)]
        return [
            BlockPartition(number, entities[start:stop], indices[start:stop])
            for number, (start, stop) in enumerate(pairwise(bounds))
        ]

    def __call__(self, partition: BlockPartition) -> Location:
        graph = StoredGraph(self.manifest)
        network = load_network(self.manifest, load_feature_context(graph))
        adjacency, (number, entities, indices) = network.extractor.context.graph, partition
        folds = get_entity_folds(entities)
        parts = [
            build_blocks(adjacency, entities[folds == f], indices[folds == f])
            for f in range(FOLD_COUNT)
        ]
        rows = np.unique(np.concatenate([adjacency.row[part.entries].ravel() for part in parts]))
        features = self._get_features(network, rows)
        local = judge_locally(network, graph, graph.incidence.triples[rows], features)
        results: list[Arrays] = []
        for fold, (entries, ties, statistics) in enumerate(parts):
            index, role, is_entry = (
                rows.searchsorted(adjacency.row[entries]),
                adjacency.role[entries],
                entries >= 0,
            )
            inputs = {
                "features": features[index],
                "role": role,
                "ties": ties,
                "statistics": statistics,
            }
            outputs = np.stack(
                [
                    network.compute_block_outputs(kind, fold, inputs, local[index, 2])
                    for kind in GROUP_KINDS
                ],
                axis=2,
            )
            index = index[is_entry]
            results.append(
                {
                    "row": rows[index],
                    "side": role[is_entry] % 2,
                    "local": local[index, :2],
                    "outputs": outputs[is_entry],
                }
            )
        file = self.directory / f"{BLOCK_TABLE}/{number:06d}.safetensors"
        write_arrays(
            file, {name: np.concatenate([r[name] for r in results]) for name in results[0]}
        )
        return file

    def _get_features(self, network: FittedNetwork, rows: np.ndarray) -> np.ndarray:
        """Reuse the features of the real training examples, if the manifest has them."""
        features, is_missing = (
            np.empty((len(rows), len(network.extractor.names)), np.float16),
            np.ones(len(rows), bool),
        )
        for examples in map(read_arrays, self.manifest.list_shards(REAL_EXAMPLES_TABLE)):
            indices, known = match_sorted(examples["row"], rows)
            features[indices], is_missing[indices] = examples["features"][known], False
        triples = network.extractor.context.triples[rows[is_missing]]
        features[is_missing] = network.extractor.compute(triples, rows[is_missing])
        return features


def load_block_outputs(graph: StoredGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, 2) local and (rows, sides, groups) global outputs, NaN if not judged."""

    def build(directory: Path) -> None:
        local = create_mapped_array(directory, "local", (graph.size, 2), np.float32)
        outputs = create_mapped_array(
            directory, "outputs", (graph.size, 2, len(GROUP_KINDS)), np.float32
        )
        local[:], outputs[:] = np.nan, np.nan
        for part in map(read_arrays, graph.manifest.list_shards(BLOCK_TABLE)):
            local[part["row"]], outputs[part["row"], part["side"]] = part["local"], part["outputs"]

    directory = get_or_build_cache(graph.manifest, "screen", BLOCK_TABLE, build)
    return load_array(directory, "local"), load_array(directory, "outputs")


@dataclass(frozen=True)
class ScreenWriter:
    """Write one shard of `screen`. A refresh keeps the outputs that no change bears on."""

    manifest: Manifest
    directory: Location
    refresh: RefreshContext | None
    outgrown: np.ndarray  # the relations whose count tables a refresh has fitted again

    def __call__(self, index: int) -> Location:
        graph = StoredGraph(self.manifest)
        network = load_network(self.manifest, load_feature_context(graph))
        shard = ShardUpdate(graph, self.refresh, "screen", index)
        local, outputs = (array[shard.rows] for array in load_block_outputs(graph))
        is_stale = shard.is_stale | np.isin(graph.incidence.triples[shard.rows, 1], self.outgrown)
        remaining = np.flatnonzero(is_stale & np.isnan(local[:, 0]))
        for batch in iterate_batches(len(remaining)):
            rows = shard.rows[remaining[batch]]
            features = network.extractor.compute(graph.incidence.triples[rows], rows)
            local[remaining[batch]] = judge_locally(
                network, graph, graph.incidence.triples[rows], features
            )[:, :2]
        fresh = ScreenRows(
            local[:, 0], local[:, 1], network.calibrate_group_ratios(outputs)
        ).to_columns()
        columns = {
            name: np.where(np.isnan(values), shard.get_previous(name, np.nan), values).astype(
                np.float32
            )
            for name, values in fresh.items()
        }
        logit = ScreenRows.from_columns(columns).compute_logit()
        keys = {
            "triple": graph.triple_ids[shard.rows],
            "confidence": expit(-logit),
            "is_rescored": ~np.isnan(local[:, 0]),
        }
        file = self.directory / f"screen/{index:06d}.parquet"
        file.write_parquet(pa.table(keys | columns))
        return file
