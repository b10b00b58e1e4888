"""PSL-KGI (Pujara et al., 2013): weigh extractors' observations against an ontology's rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aeke.ontology.rules import Ontology
from aeke.refinement.config import Weights
from aeke.refinement.grounding import TYPE_RELATION, Grounding
from aeke.refinement.solver import HingeProgram, Hinges, Observations, solve_map


@dataclass(frozen=True)
class PslModel:
    """Observations target the grounding's candidates. Each inference warm-starts from the last."""

    ontology: Ontology
    grounding: Grounding
    weights: Weights

    @cached_property
    def hinges(self) -> Hinges:
        """One hinge per ground rule. A rule with confidence c has a slack of 1 - c."""
        implications, exclusions, members = self.grounding[3:]
        group_starts = np.flatnonzero(np.diff(members[:, 0], prepend=-1))
        binary_count = len(implications) + len(exclusions)
        offsets = np.concatenate(
            [2 * np.arange(binary_count), 2 * binary_count + np.append(group_starts, len(members))]
        )
        atoms = np.concatenate(
            [implications[:, :2].ravel(), exclusions[:, :2].ravel(), members[:, 1]]
        )
        signs = np.ones(len(atoms), np.float32)
        signs[1 : 2 * len(implications) : 2] = -1
        shape = len(offsets) - 1, len(self.grounding.atoms)
        first_atoms = atoms[offsets[:-1]]
        terms = sparse.csr_array((signs, atoms, offsets.astype(np.int32)), shape)
        terms.sum_duplicates()
        rule = np.concatenate([implications[:, 2], exclusions[:, 2], members[group_starts, 2]])
        bound = (1 - self.ontology.rules.confidence).astype(np.float32)[rule]
        # An exclusion allows a total truth of 1, except where a self-loop excludes itself.
        bound[len(implications) :] += np.append(
            exclusions[:, 0] != exclusions[:, 1], np.ones(len(group_starts))
        )
        weight = np.full(len(self.ontology.rules.kind), self.weights.rule, np.float32)
        weight[self.ontology.find_rule_rows("same_entity")] = self.weights.same_entity
        # The solver converges fastest if the rules on one pair of entities are adjacent.
        head, relation, tail = self.grounding.atoms.T
        tail = np.where(relation == TYPE_RELATION, head, tail)
        pair_keys = np.minimum(head, tail).astype(np.int64) << 32 | np.maximum(head, tail)
        order = np.argsort(pair_keys[first_atoms], kind="stable")
        return Hinges(terms[order], bound[order], weight[rule[order]])

    @cached_property
    def _dual_variables(self) -> np.ndarray:
        return np.zeros(len(self.hinges.bound))

    def reset_warm_start(self) -> None:
        """Make the next solution independent of the earlier ones."""
        self._dual_variables.fill(0)

    def build_program(self, observations: Observations) -> HingeProgram:
        observations = observations._replace(
            target=self.grounding.candidate_atoms[observations.target]
        )
        return HingeProgram(
            self.hinges, observations, self.weights.false_prior, self.weights.true_prior
        )

    def infer_without_rules(self, observations: Observations) -> np.ndarray:
        """Return each atom's truth value from `observations` and the priors alone."""
        no_hinges = Hinges._make(part[:0] for part in self.hinges)
        return solve_map(self.build_program(observations)._replace(hinges=no_hinges))

    def infer_truth(self, observations: Observations) -> np.ndarray:
        """Return each atom's truth value. Guesses are solved last, so they affect no other atom."""
        program = self.build_program(observations)
        is_stated = np.arange(len(self.grounding.atoms)) < self.grounding.stated_atom_count
        truth = solve_map(program, np.where(is_stated, np.nan, 0), self._dual_variables)
        if is_stated.all():
            return truth
        return solve_map(program, np.where(is_stated, truth, np.nan), self._dual_variables.copy())
