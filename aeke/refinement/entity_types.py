"""The entity types that PSL passes to TypeE."""

import numpy as np

from aeke.models.typed import ExplicitTypes
from aeke.ontology.rules import TYPE
from aeke.refinement.fold_embeddings import assign_folds
from aeke.refinement.grounding import TYPE_RELATION
from aeke.refinement.problem import PslProblem
from aeke.refinement.rule_chains import TRUTH_THRESHOLD, derive_atoms


def assign_fold_types(
    problem: PslProblem, truth: np.ndarray | None, is_kept: np.ndarray, fold_count: int
) -> list[ExplicitTypes]:
    """For each fold, return each entity's best true type that follows from the other folds.

    Types that are a domain or a range come first, then deeper ones, then more frequent ones. With
    `truth` None, every entity is untyped.
    """
    graph, ontology = problem.candidates.graph, problem.ontology
    required_types = np.zeros(2 * graph.relations, np.int64)
    if truth is None:
        return [ExplicitTypes(np.zeros(graph.entities, np.int64), required_types)] * fold_count
    _, directed_relation_ids, type_ids = ontology.required_types
    in_graph = directed_relation_ids < len(required_types)
    required_types[directed_relation_ids[in_graph]] = 1 + type_ids[in_graph]
    entity, relation, type_ = problem.psl.grounding.atoms.T
    type_atoms = np.flatnonzero((relation == TYPE_RELATION) & (truth >= TRUTH_THRESHOLD))
    type_sizes = np.bincount(type_[type_atoms], minlength=ontology.count_names(TYPE))
    sort_keys = (
        type_sizes,
        np.diff(ontology.supertypes.indptr),
        np.isin(np.arange(len(type_sizes)), type_ids),
    )
    # The preferred type is last, so its write wins.
    type_atoms = type_atoms[np.lexsort([key[type_[type_atoms]] for key in sort_keys])]
    fold_ids, typings = assign_folds(problem.triples, fold_count), []
    for held_out in range(fold_count):
        is_source = problem.is_present.copy()
        is_source[: len(is_kept)] &= is_kept & (fold_ids != held_out)
        seeds = np.zeros(len(truth))
        seeds[problem.atom_ids[is_source]] = 1
        confidence = derive_atoms(problem.psl, seeds, truth < TRUTH_THRESHOLD).confidence
        derived_atoms = type_atoms[confidence[type_atoms] > 0]
        typings.append(ExplicitTypes(np.zeros(graph.entities, np.int64), required_types))
        typings[-1].by_entity[entity[derived_atoms]] = 1 + type_[derived_atoms]
    return typings
