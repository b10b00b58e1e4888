"""One PSL inference problem: the graph, with any injected triples and guesses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from aeke.ontology.rules import Ontology
from aeke.refinement.candidates import Candidates
from aeke.refinement.grounding import TYPE_RELATION, ground_ontology
from aeke.refinement.psl import PslModel
from aeke.refinement.solver import Observations

EFFECT_SCALE = 0.01  # of truth values: about the effect of one more atom's prior


@dataclass(frozen=True)
class PslProblem:
    """Its candidates are, in order: the graph's rows, injected triples, other types, guesses."""

    candidates: Candidates
    ontology: Ontology
    is_dropped: np.ndarray  # for each stated candidate: it is a type that a retyping replaces
    injected: np.ndarray  # (n, 3)
    replaced_rows: np.ndarray  # the row that each injected triple replaces, or -1
    provenance_rows: np.ndarray  # the row whose sources and confidences each one copies
    guesses: np.ndarray
    guess_probabilities: np.ndarray

    @classmethod
    def create(
        cls, candidates: Candidates, ontology: Ontology, is_dropped: np.ndarray
    ) -> "PslProblem":
        """Return a problem without injected triples or guesses."""
        triples, rows = np.empty((0, 3), int), np.empty(0, int)
        return cls(candidates, ontology, is_dropped, triples, rows, rows, triples, np.empty(0))

    @cached_property
    def triples(self) -> np.ndarray:
        return np.vstack([self.candidates.graph.incidence.triples, self.injected])

    @cached_property
    def masked_rows(self) -> np.ndarray:
        """For each triple, the row to mask from the evidence when it is scored, or -1."""
        return np.concatenate([np.arange(self.candidates.graph.size), self.replaced_rows])

    @cached_property
    def psl(self) -> PslModel:
        candidates, size = self.candidates, self.candidates.graph.size
        injected_atoms = candidates.convert_to_atoms(self.injected)
        atoms = np.insert(candidates.atoms, size, injected_atoms, axis=0)
        guesses = candidates.convert_to_atoms(self.guesses) if len(self.guesses) else None
        grounding = ground_ontology(self.ontology, atoms, guesses)
        return PslModel(self.ontology, grounding, candidates.config.weights)

    @property
    def atom_ids(self) -> np.ndarray:
        """The atom id of each candidate."""
        return self.psl.grounding.candidate_atoms

    @cached_property
    def is_present(self) -> np.ndarray:
        """For each candidate, whether it is neither dropped nor replaced."""
        size = self.candidates.graph.size
        guess_count = len(self.guesses)
        mask = np.insert(~self.is_dropped, size, np.ones(len(self.injected), bool))
        mask[self.replaced_rows[self.replaced_rows >= 0]] = False
        return np.append(mask, np.ones(guess_count, bool))

    @cached_property
    def _statements(self) -> Observations:
        return self.candidates.get_statements(
            np.append(np.arange(self.candidates.graph.size), self.provenance_rows)
        )

    def compute_stated_logits(self) -> np.ndarray:
        """Return each triple's error logit by its sources' confidences, minus the median."""
        target, confidence, weight, _ = self._statements
        priors = self.candidates.config.weights
        total_weight = np.bincount(target, weight) + priors.true_prior + priors.false_prior
        truth = (np.bincount(target, weight * confidence) + priors.true_prior) / total_weight
        logits = -logit(truth.clip(1e-3, 0.98))
        return logits - np.median(logits)

    def build_observations(self, detector_logits: np.ndarray, feedback: np.ndarray) -> Observations:
        """Return the observations of all present candidates.

        `detector_logits` and TypeE's `feedback` (1, 0 or -1) are each (triples,), or empty.
        """
        weights = self.candidates.config.weights
        triples, stated_count = np.arange(len(self.triples)), len(self.atom_ids) - len(self.guesses)
        parts = [self._statements]
        type_weight = weights.statement
        if len(detector_logits):
            parts.append(
                Observations.build(triples, expit(-detector_logits), weights.detector, (1, -1))
            )
            type_weight += weights.detector
        for sign in (1, -1):
            indices = np.flatnonzero(feedback == sign)
            parts.append(Observations.build(indices, float(sign > 0), weights.feedback, (sign,)))
        parts.append(Observations.build(np.arange(len(triples), stated_count), 1.0, type_weight))
        guesses = np.arange(stated_count, len(self.atom_ids))
        parts.append(Observations.build(guesses, self.guess_probabilities, weights.feedback))
        observations = Observations.concatenate(*parts)
        is_type = self.psl.grounding.atoms[self.atom_ids[observations.target], 1] == TYPE_RELATION
        observations = observations._replace(
            weight=observations.weight * np.where(is_type, weights.type, 1)
        )
        return observations.take(self.is_present[observations.target])

    def compute_rule_effects(self, observations: Observations, truth: np.ndarray) -> np.ndarray:
        """Return the rules' change to each triple's truth, relative to its relation's median."""
        atom_ids = self.atom_ids[: len(self.triples)]
        relation = self.triples[:, 1]
        atom_changes = truth - self.psl.infer_without_rules(observations)
        changes = atom_changes[atom_ids] * self.is_present[: len(atom_ids)]
        order = np.lexsort((changes, relation))
        sizes = np.bincount(relation)
        median_indices = (np.cumsum(sizes) - sizes + sizes // 2).clip(max=len(atom_ids) - 1)
        return np.arcsinh((changes - changes[order[median_indices]][relation]) / EFFECT_SCALE)
