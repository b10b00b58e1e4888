"""Find errors that gather in one relation.

They do not raise the graph's prevalence, because other relations' corruptions have no real
counterpart, and the network learns them as a part of what the relation is like. What remains is a
relation with both well-supported and unsupported triples. The latter may be true, so they are only
ranked higher. Only a gap between the two parts flags them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.prevalence import (
    GAP_WIDTH,
    WeightedScores,
    apply_soft_ceiling,
    find_gap,
)

MIN_PLANTED = 20  # held-out corruptions of a class in a relation
SUPPORTED_RATIO = -5.0  # a triple with a lower log likelihood ratio is well supported
PSEUDO_TRIPLES = 3  # added to a relation's size, so that a few triples show no rate
MAX_RANKING_LOGIT = -2.0
# Of a gap, among so many tests. Below that score a gap may only part first values from second ones.
MIN_CONTRAST, MIN_GAP_TOP = 4, 1.5
MIN_RATE_RATIO = 2  # to the graph's rate, which already accounts for a lower one


class RelationRates(NamedTuple):
    """Arrays of shape (relation embeddings, scores): each error class, and then their mixture."""

    prior_logit: np.ndarray  # of the errors beyond the graph's rate, or -inf
    gap_centre: np.ndarray  # a log likelihood ratio, or inf where there is no gap
    gap_logit: np.ndarray  # of the triples far above the gap

    @classmethod
    def create_empty(cls, shape: tuple[int, int]) -> "RelationRates":
        return cls(*(np.full(shape, value, np.float32) for value in (-np.inf, np.inf, 0)))

    def compute_logits(self, ratios: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """Return an error logit, or -inf, from (triples, scores) log likelihood ratios."""
        prior_logit, centre, gap_logit = (array[embeddings] for array in self)
        ranked = apply_soft_ceiling((ratios + prior_logit).max(axis=1), MAX_RANKING_LOGIT)
        isolated = apply_soft_ceiling(GAP_WIDTH * (ratios - centre), gap_logit)
        return np.maximum(ranked, np.where(ratios > centre, isolated, -np.inf).max(axis=1))


def fit_relation_rates(
    ratios: np.ndarray,
    labels: np.ndarray,
    embeddings: np.ndarray,
    responsibility: np.ndarray,
    classes: Sequence[CorruptionClass],
    embedding_count: int,
    graph_rate: float,
) -> RelationRates:
    """Fit on held-out examples, of which the real ones come first.

    Args:
        ratios: (examples, scores) log likelihood ratios.
        labels: 0 for a real triple, or 1 + its class.
        embeddings: the index of each example's relation embedding.
        responsibility: (real triples, error classes), the probability that it is wrong and not a
            conflicting value. Two that look equally wrong are likelier both true, and make no gap.
        classes: the error classes. The subtle ones are not tested.
        graph_rate: the estimated prevalence of single errors in the whole graph.
    """
    rates = RelationRates.create_empty((embedding_count, ratios.shape[1]))
    tested = [index for index, one in enumerate(classes) if not one.is_subtle]
    order, min_rate = np.argsort(embeddings, kind="stable"), MIN_RATE_RATIO * graph_rate
    for embedding, group in enumerate(np.split(order, np.cumsum(np.bincount(embeddings))[:-1])):
        members = group[labels[group] == 0]
        for index in tested:
            planted = WeightedScores.from_scores(ratios[group[labels[group] == 1 + index], index])
            if len(planted.scores) < MIN_PLANTED or not len(members):
                continue
            real = WeightedScores.from_scores(ratios[members, index])
            excess = _estimate_rate(real.scores) - graph_rate
            if excess > 0 and not classes[index].is_in_place:
                rates.prior_logit[embedding, index] = logit(excess)
            gap = find_gap(
                real._replace(weights=responsibility[members, index]),
                planted,
                MIN_CONTRAST,
                MIN_GAP_TOP,
            )
            if gap and gap.prevalence.low > min_rate:
                rates.gap_centre[embedding, index] = gap.centre
                rates.gap_logit[embedding, index] = gap.max_logit
    return rates


def _estimate_rate(ratios: np.ndarray) -> float:
    """Return the share of a relation's triples that are unsupported and false.

    An unsupported triple is likelier a corruption than true. It is taken to be false with a
    probability equal to the share that is well supported, so not in an unpredictable relation.
    """
    size = len(ratios) + PSEUDO_TRIPLES
    return np.count_nonzero(ratios > 0) * np.count_nonzero(ratios < SUPPORTED_RATIO) / size**2
