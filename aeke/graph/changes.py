"""The difference between a prepared graph and the version that it was refreshed from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from aeke.graph.incidence import find_entry_ranges
from aeke.graph.segments import concatenate_ranges
from aeke.graph.stored import StoredGraph
from aeke.store.cache import create_mapped_array, get_or_build_cache, load_array
from aeke.store.schemas import TRIPLE_COLUMNS

MIN_CHANGED_SHARE = 0.2  # of its triples, added or removed, for an entity to be treated as new
MIN_GROUP_SIZE = 5


@dataclass(frozen=True)
class Changes:
    graph: StoredGraph
    before: StoredGraph

    @cached_property
    def added(self) -> np.ndarray:
        """The rows of the added triples. They are the last, because ids are appended."""
        return np.arange(self.first_added, self.graph.size)

    @property
    def first_added(self) -> int:
        return self.graph.size - self.graph.manifest.prepare_metadata.changes.added

    @cached_property
    def removed(self) -> np.ndarray:
        """The (n, 3) removed triples."""
        table = self.graph.manifest.read("removed")
        return np.column_stack([table[part].to_numpy() for part in TRIPLE_COLUMNS])

    @cached_property
    def triples(self) -> np.ndarray:
        """The (n, 3) added and removed triples."""
        return np.concatenate([self.graph.incidence.triples[self.first_added :], self.removed])

    @cached_property
    def renewed(self) -> np.ndarray:
        """The entities that are new, much changed, or have other attributes, types or labels."""
        entities, changes = np.unique(self.triples[:, ::2], return_counts=True)
        start = self.graph.incidence.start
        is_changed = changes >= MIN_CHANGED_SHARE * (start[entities + 1] - start[entities])
        described = self.graph.manifest.read("redescribed")["entity"].to_numpy()
        return np.union1d(entities[is_changed], described)

    @cached_property
    def regrouped(self) -> np.ndarray:
        """The entities that are renewed, or have gained enough triples to hold a new group."""
        added_ends = self.graph.incidence.triples[self.first_added :, ::2]
        entities, counts = np.unique(added_ends, return_counts=True)
        return np.union1d(self.renewed, entities[counts >= MIN_GROUP_SIZE])

    @cached_property
    def touched(self) -> np.ndarray:
        """A mask of the rows that a change affects directly.

        The triple shares an entity and its role, or both ends, with an added or removed triple; or
        an end is renewed; or it has other sources; or the ontology has changed.
        """

        def build_cache(directory: Path) -> None:
            graph = self.graph
            touched = create_mapped_array(directory, "touched", (graph.size,), bool)
            touched[:] = graph.manifest.prepare_metadata.changes.rules > 0
            index, (head, relation, tail) = graph.incidence, self.triples.T
            for side, entity in enumerate((head, tail)):
                roles = np.unique(np.column_stack([entity, 2 * relation + side]), axis=0)
                touched[index.row[concatenate_ranges(*find_entry_ranges(index, *roles.T))]] = True
            touched[self.get_incident_rows(self.renewed)] = True
            touched[graph.get_rows(graph.manifest.read("restated")["triple"])] = True
            degree = np.diff(index.start)
            smaller = np.where(degree[head] <= degree[tail], head, tail)
            ends = np.unique(smaller)
            entries = concatenate_ranges(index.start[ends], index.start[ends + 1])
            # A pair of entities is encoded as one complex number, so that np.isin can match it.
            pairs = np.repeat(ends, degree[ends]) + 1j * index.other[entries]
            changed_pairs = smaller + 1j * (head + tail - smaller)
            touched[index.row[entries[np.isin(pairs, changed_pairs)]]] = True

        return load_array(
            get_or_build_cache(self.graph.manifest, "prepare", "touched", build_cache), "touched"
        )

    def get_incident_rows(self, entities: np.ndarray) -> np.ndarray:
        index = self.graph.incidence
        return np.unique(
            index.row[concatenate_ranges(index.start[entities], index.start[entities + 1])]
        )

    def get_previous_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the previous version's row of each of `rows`, none of which was added."""
        return np.searchsorted(self.before.triple_ids, self.graph.triple_ids[rows])
