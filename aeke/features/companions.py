"""Relations whose triples usually have another between the same ends, such as their reverse."""

from typing import NamedTuple

import numpy as np

from aeke.features.adjacency import AdjacencyIndex
from aeke.graph.incidence import Incidence, find_lower_bound, find_rows
from aeke.graph.kernel import kernel
from aeke.graph.pool import SourcePool

MAX_PARALLEL_LINKS = 6  # read between one pair of entities
MIN_SHARE, MIN_SUPPORT = 0.6, 10


class Companions(NamedTuple):
    """Arrays by relation."""

    role: np.ndarray  # the head's role in the usual companion, or -1
    share: np.ndarray  # of the relation's triples that have it

    @classmethod
    def fit(cls, graph: AdjacencyIndex, pool: SourcePool) -> "Companions":
        role_count, relation = len(graph.role_size), pool.triples[:, 1]
        links = find_parallel_links(graph, pool.triples, pool.rows)[0]
        pairs = (relation[:, None] * role_count + links)[links >= 0]
        pairs, counts = np.unique(pairs, return_counts=True)
        relations, roles = np.divmod(pairs, role_count)
        shares = counts / np.bincount(relation, minlength=1)[relations]
        frequent = np.flatnonzero((shares >= MIN_SHARE) & (counts >= MIN_SUPPORT))
        frequent = frequent[np.argsort(shares[frequent], kind="stable")]  # the last write stays
        companions = cls(np.full(role_count // 2, -1), np.zeros(role_count // 2))
        companions.role[relations[frequent]] = roles[frequent]
        companions.share[relations[frequent]] = shares[frequent]
        return companions

    def get_expected(self, triples: np.ndarray) -> np.ndarray:
        """Return each triple's usual companion, with relation -1 where there is none."""
        role = self.role[triples[:, 1]]
        companions = np.where(role[:, None] % 2, triples[:, ::-1], triples).astype(np.int64)
        companions[:, 1] = role // 2
        return companions

    def is_missing(self, graph: Incidence, triples: np.ndarray) -> np.ndarray:
        """Return a mask of the triples that lack their companion. A self-loop is its own."""
        expected = self.get_expected(triples)
        is_expected = (expected[:, 1] >= 0) & (triples[:, 0] != triples[:, 2])
        return is_expected & (find_rows(graph, expected) < 0)


def find_parallel_links(graph: AdjacencyIndex, triples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return (2, triples, MAX_PARALLEL_LINKS): the head's role in each other link, and its row."""
    links = np.full((2, len(triples), MAX_PARALLEL_LINKS), -1, np.int64)
    _list_links(graph, np.array(triples, np.int64), np.array(rows, np.int64), links)
    return links


@kernel
def _list_links(
    graph: AdjacencyIndex, triples: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        head, tail, count = triples[i, 0], triples[i, 2], 0
        end = graph.start[head + 1]
        entry = find_lower_bound(graph.neighbour, graph.start[head], end, tail)
        while entry < end and graph.neighbour[entry] == tail and count < MAX_PARALLEL_LINKS:
            if graph.neighbour_row[entry] != rows[i]:
                out[0, i, count] = graph.neighbour_role[entry]
                out[1, i, count] = graph.neighbour_row[entry]
                count += 1
            entry += 1
