"""PSL's candidate atoms: the input's triples and types, with their extractors' confidences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.formats.vocabulary import match_terms
from aeke.graph.segments import join_sorted
from aeke.graph.stored import StoredGraph
from aeke.refinement.config import RefineConfig
from aeke.refinement.grounding import TYPE_RELATION
from aeke.refinement.solver import Observations


@dataclass(frozen=True)
class Candidates:
    """The graph's triples come first, by row, followed by the types that no triple states."""

    graph: StoredGraph
    config: RefineConfig

    @cached_property
    def entity_types(self) -> np.ndarray:
        """(n, 2): each stated pair of an entity and a type."""
        offsets, type_ids = self.graph.types
        return np.column_stack([np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), type_ids])

    @cached_property
    def type_relations(self) -> np.ndarray:
        return np.flatnonzero(match_terms(self.graph.load_table("relations")["name"], "rdf:type"))

    @cached_property
    def _type_of_entity(self) -> np.ndarray:
        names = (self.graph.load_table(table)["name"] for table in ("entities", "type_names"))
        return pc.index_in(next(names), next(names).combine_chunks()).fill_null(-1).to_numpy()

    def convert_to_atoms(self, triples: np.ndarray) -> np.ndarray:
        """Return `triples` as atoms. An rdf:type triple becomes the type atom that it states."""
        atoms = triples.astype(np.int64)
        rows = np.flatnonzero(np.isin(atoms[:, 1], self.type_relations))
        if len(rows):
            rows = rows[self._type_of_entity[atoms[rows, 2]] >= 0]
            atoms[rows, 1], atoms[rows, 2] = TYPE_RELATION, self._type_of_entity[atoms[rows, 2]]
        return atoms

    @cached_property
    def atoms(self) -> np.ndarray:
        """(candidates, 3)."""
        triples = self.convert_to_atoms(self.graph.incidence.triples)
        stated_types = triples[triples[:, 1] == TYPE_RELATION, ::2]
        extra_types = self.entity_types[~is_among_type_pairs(self.entity_types, stated_types)]
        return np.vstack([triples, np.insert(extra_types, 1, TYPE_RELATION, axis=1)])

    @cached_property
    def statements(self) -> Observations:
        """One observation per triple and source, with that source's highest confidence, by row."""
        graph, weight = self.graph, self.config.weights.statement
        stated = graph.load_table("provenance").group_by(["triple", "source"], use_threads=False)
        stated = stated.aggregate([("confidence", "max")])
        multipliers = dict(self.config.sources)
        if unknown := multipliers.keys() - set(pc.unique(stated["source"]).to_pylist()):
            progress.log_message(f"No triple has these sources: {', '.join(sorted(unknown))}.")
        source_indices = pc.index_in(
            stated["source"], pa.array(multipliers, pa.string())
        ).fill_null(-1)
        rows = graph.get_rows(stated["triple"]) if len(stated) else np.empty(0, int)
        observations = Observations.concatenate(
            Observations.build(
                rows,
                stated["confidence_max"].fill_null(1).to_numpy(),
                weight * np.array([*multipliers.values(), 1])[source_indices.to_numpy()],
            ),
            Observations.build(np.delete(np.arange(graph.size), rows), 1.0, weight),
        )
        return observations.take(
            np.lexsort((observations.weight, observations.confidence, observations.target))
        )

    @cached_property
    def confidence(self) -> np.ndarray:
        """(triples,): the highest confidence that any source gives the triple."""
        highest = np.zeros(self.graph.size)
        np.maximum.at(highest, self.statements.target, self.statements.confidence)
        return highest

    def get_statements(self, rows: np.ndarray) -> Observations:
        """Return the statements of `rows`, whose targets are now indices into `rows`."""
        targets, indices = join_sorted(rows, self.statements.target)
        return self.statements.take(indices)._replace(target=targets)


def is_among_type_pairs(queries: np.ndarray, known_pairs: np.ndarray) -> np.ndarray:
    """Return a mask of the `queries` in `known_pairs`. Both are (n, 2): entity and type."""
    return np.isin(
        *(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1] for pairs in (queries, known_pairs))
    )
