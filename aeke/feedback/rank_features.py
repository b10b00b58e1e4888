"""Features of a new fact's rank among the other values that its head or tail could have.

New facts often come from a link predictor, and do not resemble the detector's corruptions, so the
relation between rank and truth is learned from verdicts. The recommender is EASE (Steck, 2019): a
ridge regression of a relation's values on all other edges of an entity.
"""

import numpy as np
from scipy import linalg, sparse

from aeke.feedback.keys import NO_KEY, find_key_indices, hash_ids
from aeke.graph.incidence import Incidence
from aeke.metrics.blas import limit_blas_threads

MAX_TRAINING_ENTITIES, MAX_VALUES, MAX_EDGES = 1200, 2000, 256
RIDGE_PENALTY = 20.0
SCORE_FLOOR = 0.02  # added to a predicted score before its logarithm is taken
BATCH_SIZE = 2048
# Each feature is a logarithm, centred on about its typical value.
FEATURE_CENTRES = {"rank": 2.0, "score": -2.5, "share": -2.5, "best": -1.5, "popularity_rank": 2.5}


def compute_rank_features(graph: Incidence, triples: np.ndarray) -> np.ndarray:
    """Return (triples, 2 * FEATURE_CENTRES): for the tail given the head, then the reverse."""
    features = np.zeros((len(triples), 2, len(FEATURE_CENTRES)), np.float32)
    relation_triples = graph.triples[np.isin(graph.triples[:, 1], triples[:, 1])]
    relation_triples = relation_triples[np.argsort(relation_triples[:, 1], kind="stable")]
    with limit_blas_threads():
        for relation in np.intersect1d(triples[:, 1], relation_triples[:, 1]):
            indices = np.flatnonzero(triples[:, 1] == relation)
            start, stop = np.searchsorted(relation_triples[:, 1], [relation, relation + 1])
            pairs = relation_triples[start:stop, ::2]
            for side, step in enumerate((1, -1)):
                recommender = _EaseRecommender(graph, 2 * relation + side, pairs[:, ::step])
                for batch in np.array_split(indices, -(-len(indices) // BATCH_SIZE)):
                    features[batch, side] = recommender.compute_features(
                        *triples[batch, ::2][:, ::step].T
                    )
                    features[batch, side] -= [*FEATURE_CENTRES.values()]
    return features.reshape(len(triples), -1) / 2


class _EaseRecommender:
    def __init__(self, graph: Incidence, directed_relation_id: int, pairs: np.ndarray) -> None:
        """Fit on `pairs` (n, 2): an entity with this directed relation, and one of its values."""
        self.graph, self.directed_relation_id = graph, directed_relation_id
        entities = np.unique(pairs[:, 0])
        training_entities = entities[np.argsort(hash_ids(entities))[:MAX_TRAINING_ENTITIES]]
        values, counts = np.unique(pairs[:, 1], return_counts=True)
        most_frequent = np.argsort(-counts, kind="stable")[:MAX_VALUES]
        self.values = values[most_frequent]
        self.counts = np.append(counts[most_frequent], 0)
        keys = self._compute_edge_keys(training_entities)
        self.keys = np.unique(keys[keys != NO_KEY])
        self.training_inputs = _encode_multi_hot(keys, self.keys)
        targets = self._encode_known_values(training_entities)
        kernel = (self.training_inputs @ self.training_inputs.T).toarray()
        kernel += RIDGE_PENALTY * np.eye(len(training_entities), dtype=np.float32)
        weights = linalg.solve(kernel, targets.toarray(), assume_a="pos")
        # EASE's zero-diagonal constraint: a value must not predict itself.
        self.weights = weights / (1 - targets.multiply(weights).sum(axis=0))

    def _sample_edges(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the directed relation (NO_KEY pads) and the neighbour of each sampled edge.

        Both are (entities, at most MAX_EDGES).
        """
        graph, positions = self.graph, np.arange(MAX_EDGES)
        starts = graph.start[entities, None]
        degrees = np.diff(graph.start[entities[:, None] + [0, 1]])
        positions = positions[: degrees.max()]
        entries = starts + positions * degrees.clip(MAX_EDGES) // MAX_EDGES
        entries = entries.clip(max=len(graph.other) - 1)
        relations = np.where(positions < degrees, graph.directed_relation[entries], NO_KEY)
        return relations, graph.other[entries]

    def _compute_edge_keys(self, entities: np.ndarray) -> np.ndarray:
        return hash_ids(*self._sample_edges(entities))

    def _encode_known_values(self, entities: np.ndarray) -> sparse.csr_array:
        directed_relation_ids, neighbours = self._sample_edges(entities)
        values = np.where(directed_relation_ids == self.directed_relation_id, neighbours, NO_KEY)
        return _encode_multi_hot(values.astype(np.int64), self.values)

    def compute_features(self, entities: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return (entities, FEATURE_CENTRES): each value's rank among its entity's candidates."""
        inputs = _encode_multi_hot(self._compute_edge_keys(entities), self.keys)
        kernel = (inputs @ self.training_inputs.T).toarray()
        scores = kernel @ self.weights
        query_indices = np.arange(len(entities))
        value_indices = find_key_indices(values.astype(np.int64), self.values)
        is_candidate = self._encode_known_values(entities).toarray() == 0
        own_scores = np.pad(scores, ((0, 0), (0, 1)))[query_indices, value_indices]
        candidate_scores = scores.clip(0) * is_candidate
        totals = candidate_scores.sum(axis=1) + 2.5 * SCORE_FLOOR
        is_more_frequent = self.counts[:-1] > self.counts[value_indices, None]
        return np.column_stack(
            [
                np.log1p(((scores > own_scores[:, None]) & is_candidate).sum(axis=1)),
                np.log(own_scores.clip(0) + SCORE_FLOOR),
                np.log((own_scores.clip(0) + SCORE_FLOOR / 2) / totals),
                np.log(candidate_scores.max(axis=1) + SCORE_FLOOR),
                np.log1p((is_more_frequent & is_candidate).sum(axis=1)),
            ]
        )


def _encode_multi_hot(keys: np.ndarray, known_keys: np.ndarray) -> sparse.csr_array:
    """Return (rows of `keys`, known_keys), with 1 where the row contains the key."""
    indices = find_key_indices(keys, known_keys)
    matches = np.nonzero(indices < len(known_keys))
    entries = np.ones(len(matches[0]), np.float32), (matches[0], indices[matches])
    return sparse.csr_array(entries, (len(keys), len(known_keys))).sign()
