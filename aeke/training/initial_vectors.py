"""The entity table of a warm start: the previous rows, and an estimate of each new entity's."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from aeke.graph.changes import Changes
from aeke.graph.segments import concatenate_ranges
from aeke.graph.stored import StoredGraph
from aeke.training.checkpoints import State
from aeke.training.distributed import SINGLE_CPU
from aeke.training.stored_vectors import ENTITIES, load_blocks, load_entity_embeddings
from aeke.training.table import INITIAL_NORM, BlockLayout

MAX_HOPS = 3  # from a previous entity, within which a new one is estimated from its neighbours
SAMPLE_SIZE = 200_000  # previous entities from which a statistic is computed
CHUNK_SIZE = 1 << 16
# A new row gets this quantile of Adagrad's accumulators. With 0, one step would undo the estimate.
ACCUMULATOR_QUANTILE = 0.1

# From entity vectors and directed relation ids to the expected vectors of the other ends.
BuildQueries = Callable[[Tensor, Tensor], Tensor]


def iterate_initial_blocks(
    changes: Changes, table: str, build_queries: BuildQueries, seed: int
) -> Iterator[tuple[int, State]]:
    """Yield every block of the new entity table, from the previous version's model `table`."""
    previous, count = changes.before.manifest, changes.before.entities
    weights = load_entity_embeddings(previous, table)
    squares = load_blocks(previous, table, ENTITIES, "squares", count)
    new_weights = _estimate_vectors(changes.graph, weights, build_queries, seed)
    accumulator = np.quantile(squares[:: 1 + count // SAMPLE_SIZE], ACCUMULATOR_QUANTILE)
    new_squares = np.full(len(new_weights), accumulator, np.float32)
    parts = {"weights": (weights, new_weights), "squares": (squares, new_squares)}
    for block, rows in BlockLayout(changes.graph.entities).iterate_owned(SINGLE_CPU):
        old_rows = slice(rows.start, rows.stop)
        new_rows = slice(max(rows.start - count, 0), max(rows.stop - count, 0))
        state = {k: np.concatenate([a[old_rows], b[new_rows]]) for k, (a, b) in parts.items()}
        yield block, {key: torch.from_numpy(array) for key, array in state.items()}


@torch.no_grad()
def _estimate_vectors(
    stored: StoredGraph, previous: np.ndarray, build_queries: BuildQueries, seed: int
) -> np.ndarray:
    """Average one direction from each neighbour, and one from all of the entity's attributes."""
    graph, first_new = stored.incidence, len(previous)
    entries = np.arange(graph.start[first_new], graph.start[-1])
    owners = np.repeat(np.arange(stored.entities - first_new), np.diff(graph.start[first_new:]))
    neighbours = graph.other[entries].astype(np.int64)
    relations = graph.directed_relation[entries].astype(np.int64) ^ 1  # directed from the neighbour
    sums = _estimate_from_attributes(stored, previous)
    is_estimated, is_pending = np.zeros(len(sums), bool), np.ones(len(entries), bool)
    norm = np.median(np.linalg.norm(previous[:: 1 + first_new // SAMPLE_SIZE], axis=1))
    for _ in range(MAX_HOPS):
        estimates = norm * _normalise_vectors(sums)
        has_vector = (neighbours < first_new) | is_estimated[np.maximum(neighbours - first_new, 0)]
        ready = np.flatnonzero(is_pending & has_vector)
        for chunk in (ready[i : i + CHUNK_SIZE] for i in range(0, len(ready), CHUNK_SIZE)):
            ids = neighbours[chunk]
            vectors = previous.take(ids, axis=0, mode="clip")
            is_new = ids >= first_new
            vectors[is_new] = estimates[ids[is_new] - first_new]
            queries = build_queries(torch.from_numpy(vectors), torch.from_numpy(relations[chunk]))
            np.add.at(sums, owners[chunk], _normalise_vectors(queries.numpy()))
        is_estimated[:], is_pending[ready] = sums.any(axis=1), False
    noise = _normalise_vectors(np.random.default_rng(seed).standard_normal(sums.shape, np.float32))
    vectors = np.where(is_estimated[:, None], norm * _normalise_vectors(sums), INITIAL_NORM * noise)
    return vectors.astype(np.float32)


def _estimate_from_attributes(graph: StoredGraph, previous: np.ndarray) -> np.ndarray:
    """Return, for each new entity, the direction of previous ones with its attributes, or zeros."""
    first_new, new_count = len(previous), graph.entities - len(previous)
    if not graph.manifest.count_rows("attributes") or not new_count:
        return np.zeros((new_count, previous.shape[1]), np.float32)
    start, member = graph.attributes
    attributes, inverse = np.unique(member[start[first_new] :], return_inverse=True)
    sample = np.arange(0, first_new, 1 + first_new // SAMPLE_SIZE)
    sample_attributes = member[concatenate_ranges(start[sample], start[sample + 1])]
    is_relevant = np.isin(sample_attributes, attributes)
    entities = np.repeat(sample, start[sample + 1] - start[sample])[is_relevant]
    indices = attributes.searchsorted(sample_attributes[is_relevant])
    means = _sum_rows(previous, entities, indices, len(attributes))
    means /= np.maximum(np.bincount(indices, minlength=len(attributes)), 1)[:, None]
    owners = np.repeat(np.arange(new_count), np.diff(start[first_new:]))
    return _normalise_vectors(_sum_rows(means, inverse, owners, new_count))


def _sum_rows(vectors: np.ndarray, rows: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """Return (size, dim), with each vectors[rows[i]] added to row targets[i]."""
    sums = torch.zeros(size, vectors.shape[1])
    for chunk in (slice(i, i + CHUNK_SIZE) for i in range(0, len(rows), CHUNK_SIZE)):
        sums.index_add_(0, torch.from_numpy(targets[chunk]), torch.from_numpy(vectors[rows[chunk]]))
    return sums.numpy()


def _normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
