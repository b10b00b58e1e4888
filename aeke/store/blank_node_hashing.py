"""Fingerprints of RDF blank nodes that depend on their statements, and not on labels or order.

A component is a set of blank nodes that statements connect. Colour refinement orders the nodes of
each component, and the component is then hashed with each node replaced by its rank. Equal hashes
therefore imply isomorphic components, whether or not the refinement has converged. Where it leaves
a tie between nodes that are not symmetric, reordering the input changes their fingerprints, but
never exchanges them.

Ids and stored verdicts contain these hashes, so the functions' results must not change.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

REFINEMENT_ROUNDS = 8  # a constant, so that a long collection takes no more time for each cell
# The label of a node that had none in its file: this prefix and the node's fingerprint.
CONTENT_LABEL_PREFIX = "_:anon-"
CONTENT_LABEL = rf"^{CONTENT_LABEL_PREFIX}[0-9a-f]{{16}}-[0-9]+"


@dataclass(frozen=True)
class Occurrences:
    """The occurrences of blank nodes in statements, sorted by statement and then by position."""

    statement_hashes: np.ndarray  # of each statement's text, with its blank nodes masked
    statement_indices: np.ndarray  # for each occurrence, an index into `statement_hashes`
    labels: pa.Array  # for each occurrence


def hash_texts(texts: pa.Array) -> np.ndarray:
    """Return a uint64 hash of each string. Each distinct string is hashed once."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in distinct)
    return np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]


def compute_fingerprints(
    batches: list[Occurrences], generated_label: str, salt: str = ""
) -> pa.Table:
    """Return each node's `label`, its distinct `fingerprint`, and `has_twin`.

    Twins are the corresponding nodes of isomorphic components. Their number is hashed too, so that
    the removal of one does not give its fingerprint to another. Ties are broken by label or, for
    labels that match the regular expression `generated_label`, by first occurrence.
    """
    offsets = np.cumsum([0, *(len(batch.statement_hashes) for batch in batches)])
    statements = [b.statement_indices + start for b, start in zip(batches, offsets, strict=False)]
    encoded = pa.concat_arrays([b.labels.cast("large_string") for b in batches]).dictionary_encode()
    is_generated = pc.match_substring_regex(encoded.dictionary, generated_label)
    order = pc.sort_indices(pc.if_else(is_generated, None, encoded.dictionary)).to_numpy()
    graph = _Hypergraph(
        np.concatenate([batch.statement_hashes for batch in batches]),
        np.concatenate(statements),
        np.argsort(order)[encoded.indices.to_numpy()],
    )
    components = graph.find_components()
    hashes = graph.hash_components(components, ranks := graph.rank_nodes(components))
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    twin_counts = counts[inverse]
    hashes = _hash_pairs(hashes + hash_texts(pa.array([salt])), twin_counts)[components]
    indices = rank_within_groups(hashes, components, ranks)
    digits = pa.array(np.frombuffer(hashes.astype(">u8").tobytes().hex().encode(), "S16"))
    parts = digits.cast(pa.string()), pa.array(indices).cast(pa.string())
    return pa.table(
        {
            "label": encoded.dictionary.take(order).cast(pa.string()),
            "fingerprint": pc.binary_join_element_wise(*parts, "-"),
            "has_twin": twin_counts[components] > 1,
        }
    )


class _Hypergraph:
    """Statements as hyperedges. `statements` and `nodes` have an element for each occurrence."""

    def __init__(self, hashes: np.ndarray, statements: np.ndarray, nodes: np.ndarray) -> None:
        self._hashes, self._statements, self._nodes = hashes, statements, nodes
        self._node_count = int(nodes.max()) + 1
        self._first_occurrences = np.searchsorted(statements, statements)
        self._positions = np.arange(len(statements)) - self._first_occurrences

    def find_components(self) -> np.ndarray:
        """Return each node's component. Components are numbered in the order of their nodes."""
        from scipy.sparse import coo_array, csgraph

        edges = np.ones(len(self._nodes), bool), (self._nodes, self._nodes[self._first_occurrences])
        adjacency = coo_array(edges, shape=(self._node_count, self._node_count))
        return csgraph.connected_components(adjacency, directed=False)[1]

    def rank_nodes(self, components: np.ndarray) -> np.ndarray:
        """Return each node's rank in its component, by colour and then by index."""
        colors = np.zeros(self._node_count, np.uint64)
        for _ in range(REFINEMENT_ROUNDS):
            messages = _hash_pairs(self._hash_statements(colors), self._positions)
            colors = _sum_by_group(messages, self._nodes, self._node_count)
        return rank_within_groups(components, colors)

    def hash_components(self, components: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return a hash of each component's statements, in any order, with ranks for labels."""
        hashes = self._hash_statements(ranks)
        return _sum_by_group(hashes, components[self._nodes], int(components.max()) + 1)

    def _hash_statements(self, node_values: np.ndarray) -> np.ndarray:
        """Return, for each occurrence, the hash of its statement with `node_values` for labels."""
        terms = _hash_pairs(node_values[self._nodes], self._positions)
        sums = _sum_by_group(terms, self._statements, len(self._hashes))
        return _hash_pairs(self._hashes, sums)[self._statements]


def _hash_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a hash of each pair of integers, by SplitMix64's finaliser."""
    x = first.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + second.astype(np.uint64) + 1
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def _sum_by_group(values: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    sums = np.zeros(group_count, np.uint64)
    np.add.at(sums, groups, values)
    return sums


def rank_within_groups(groups: np.ndarray, *sort_keys: np.ndarray) -> np.ndarray:
    """Return each element's rank among those of its group, by `sort_keys` and then by index."""
    order = np.lexsort([*reversed(sort_keys), groups])
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
