"""Active sampling: select triples that are probably false, and whose groups have few verdicts."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from aeke.feedback.groupings import GROUPINGS
from aeke.feedback.keys import NO_KEY
from aeke.feedback.triple_features import TripleFeatures
from aeke.graph.stored import StoredGraph

# The n-th triple selected from one group has its priority divided by n ** exponent.
DIVERSITY_EXPONENTS = {
    "relation": 0.04,
    "tail_slot": 0.3,
    "entity": 0.1,
    "pair": 0.5,
    "pattern": 0.6,
}
EXPLORED_GROUPINGS = ("relation", "tail_slot", "pattern")  # whose groups are large
EXPLORATION_STDS = 1.8  # posterior standard deviations added to each logit
VERDICT_PRECISION = 0.15  # the Fisher information of one verdict about a logit
# The fraction drawn uniformly falls linearly over the first WARMUP_VERDICTS verdicts.
INITIAL_RANDOM_FRACTION, FINAL_RANDOM_FRACTION, WARMUP_VERDICTS = 0.5, 0.06, 50


class CandidatePool(NamedTuple):
    """The triples to select from. Each array has one entry per triple."""

    features: TripleFeatures
    logits: np.ndarray  # error logits, corrected by the verdicts so far
    is_judged: np.ndarray
    random_rank: np.ndarray  # position in a random permutation of the graph


def select_triples_to_review(graph: StoredGraph, pool: CandidatePool, size: int) -> np.ndarray:
    """Return the indices in `pool` of up to `size` unjudged triples, selected greedily.

    The priority is an upper confidence bound of the error probability. Each relation without a
    verdict gets one triple, or half of the sample covers as many of them as it can.
    """
    keys = {
        name: GROUPINGS[name].compute_keys(graph, pool.features) for name in DIVERSITY_EXPONENTS
    }
    groups = {name: _GroupIndex(group_keys, pool.is_judged) for name, group_keys in keys.items()}
    variance = sum(
        group.estimate_variance(GROUPINGS[name].prior_std)
        for name, group in groups.items()
        if name in EXPLORED_GROUPINGS
    )
    priority = np.where(
        pool.is_judged, -np.inf, np.log(expit(pool.logits + EXPLORATION_STDS * np.sqrt(variance)))
    )
    size = min(size, int((~pool.is_judged).sum()))
    relation = pool.features.triples[:, 1]
    is_uncovered = ~np.isin(relation, relation[pool.is_judged])
    uncovered_count = len(np.unique(relation[is_uncovered]))
    uncovered_count = uncovered_count if uncovered_count <= size else size // 2
    random_fraction = np.interp(
        pool.is_judged.sum(), [0, WARMUP_VERDICTS], [INITIAL_RANDOM_FRACTION, FINAL_RANDOM_FRACTION]
    )
    selected, random_count = [], 0
    for step in range(size):
        if size - step <= uncovered_count:
            index = np.argmax(np.where(is_uncovered, priority, -np.inf))
        elif random_count + 1 <= random_fraction * (step + 1):
            index = np.argmin(np.where(priority > -np.inf, pool.random_rank, np.inf))
            random_count += 1
        else:
            index = np.argmax(priority)
        if is_uncovered[index]:
            is_uncovered &= relation != relation[index]
            uncovered_count -= 1
        for name, group in groups.items():
            group.discount_groups(priority, int(index), DIVERSITY_EXPONENTS[name])
        priority[index] = -np.inf
        selected.append(index)
    return np.array(selected, np.int64)


class _GroupIndex:
    """The pool's triples by group, for the `keys` (triples, keys per triple) of one grouping."""

    def __init__(self, keys: np.ndarray, is_judged: np.ndarray) -> None:
        self.has_key = keys != NO_KEY
        self.group_ids = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
        self.members = np.argsort(self.group_ids, axis=None, kind="stable") // keys.shape[1]
        self.offsets = np.append(0, np.cumsum(np.bincount(self.group_ids.ravel())))
        self.verdict_counts = np.bincount(
            self.group_ids[is_judged].ravel(), minlength=len(self.offsets)
        )
        self.selected_counts = np.zeros(len(self.offsets))

    def estimate_variance(self, prior_std: float) -> np.ndarray:
        """Return the approximate posterior variance of each triple's group effect."""
        precisions = prior_std**-2 + VERDICT_PRECISION * self.verdict_counts[self.group_ids]
        return (self.has_key / precisions).mean(axis=1)

    def discount_groups(self, priority: np.ndarray, index: int, exponent: float) -> None:
        """Lower, in place, the `priority` of the triples that share a group with triple `index`."""
        for group_id in self.group_ids[index, self.has_key[index]]:
            self.selected_counts[group_id] += 1
            members = self.members[self.offsets[group_id] : self.offsets[group_id + 1]]
            priority[members] -= exponent * np.log1p(1 / self.selected_counts[group_id])
