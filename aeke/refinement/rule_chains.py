"""Follow ground rules: backwards from a conflict to its causes, and forwards to consequences."""

from typing import NamedTuple

import numpy as np

from aeke.refinement.psl import PslModel

TIE_TOLERANCE = 0.01  # closer truth values are a tie, in which both sides lose
TRUTH_THRESHOLD = 0.5


class Violations(NamedTuple):
    """One entry per atom; -1 if it neither loses a conflict nor implies an atom that does."""

    first_rule: np.ndarray  # the rule that applies to the atom itself
    last_rule: np.ndarray  # the exclusion at the end of the chain
    opposing_atom: np.ndarray  # the winner of the conflict
    is_hard: np.ndarray  # every rule of the chain has confidence 1

    @property
    def is_violated(self) -> np.ndarray:
        return self.opposing_atom >= 0


def find_violations(psl: PslModel, truth: np.ndarray) -> Violations:
    """Find the conflict that each atom loses under `truth`, preferring hard and short chains."""
    grounding, confidence = psl.grounding, psl.ontology.rules.confidence
    conflicts = [grounding.exclusions, grounding.exclusions[:, [1, 0, 2]]]
    loser, winner, rule = np.concatenate(
        [*conflicts, _pair_functional_values(grounding.functional_groups, truth)]
    ).T
    loser_truth, winner_truth = truth[loser], truth[winner]
    is_saturated = np.zeros(len(truth), bool)
    group, member, _ = grounding.functional_groups.T
    is_saturated[member] = np.bincount(group, truth[member])[group] >= 1 - TIE_TOLERANCE
    is_active = (
        (winner_truth >= TRUTH_THRESHOLD - TIE_TOLERANCE)
        | (loser_truth + winner_truth >= 1 - TIE_TOLERANCE)
        | is_saturated[loser]
        | (loser == winner)
    )
    loses = is_active & (loser_truth <= winner_truth + TIE_TOLERANCE)
    # A guess cannot win against a stated atom.
    loses &= (winner < grounding.stated_atom_count) | (loser >= grounding.stated_atom_count)
    # The strongest opposing atom is last, so its write wins.
    order = np.flatnonzero(loses)[np.argsort(winner_truth[loses], kind="stable")]
    violations = Violations._make(
        (*np.full((3, len(truth)), -1, np.int32), np.zeros(len(truth), bool))
    )
    for min_confidence in (1, 0):
        is_open = ~violations.is_violated[loser[order]]
        indices = order[is_open & (confidence[rule[order]] >= min_confidence)]
        violations.first_rule[loser[indices]] = violations.last_rule[loser[indices]] = rule[indices]
        violations.opposing_atom[loser[indices]] = winner[indices]
        is_usable = confidence[grounding.implications[:, 2]] >= min_confidence
        source, implied, implying_rule = grounding.implications[is_usable].T
        while (
            propagates := violations.is_violated[implied] & ~violations.is_violated[source]
        ).any():
            cause, effect = source[propagates], implied[propagates]
            violations.first_rule[cause] = implying_rule[propagates]
            violations.last_rule[cause] = violations.last_rule[effect]
            violations.opposing_atom[cause] = violations.opposing_atom[effect]
        violations.is_hard[:] |= violations.is_violated & bool(min_confidence)
    return violations


def _pair_functional_values(functional_groups: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return (n, 3): each value of a functional relation, the best other value, and the rule."""
    order = np.lexsort((-truth[functional_groups[:, 1]], functional_groups[:, 0]))
    group, atom, rule = functional_groups[order].T
    best = np.searchsorted(group, group)
    return np.column_stack([atom, atom[best + (best == np.arange(len(group)))], rule])


class Derivations(NamedTuple):
    """One entry per atom."""

    confidence: np.ndarray
    source: np.ndarray  # the atom that it follows from, or -1
    rule: np.ndarray


def derive_atoms(psl: PslModel, seeds: np.ndarray, is_blocked: np.ndarray) -> Derivations:
    """Propagate the confidences `seeds` (atoms,) along implications into unblocked atoms.

    Each step subtracts its rule's slack, and each atom keeps its most confident chain.
    """
    implications, slack = psl.grounding.implications, 1 - psl.ontology.rules.confidence
    source, implied, rule = implications[~is_blocked[implications[:, 1]]].T
    derivations = Derivations(seeds.astype(float), *np.full((2, len(seeds)), -1, np.int32))
    is_updated = seeds > 0
    while len(indices := np.flatnonzero(is_updated[source])):
        proposed = derivations.confidence[source[indices]] - slack[rule[indices]]
        improves = proposed > derivations.confidence[implied[indices]] + 1e-3
        indices, proposed = indices[improves], proposed[improves]
        np.maximum.at(derivations.confidence, implied[indices], proposed)
        indices = indices[proposed == derivations.confidence[implied[indices]]]
        derivations.source[implied[indices]] = source[indices]
        derivations.rule[implied[indices]] = rule[indices]
        is_updated = np.zeros(len(seeds), bool)
        is_updated[implied[indices]] = True
    return derivations
