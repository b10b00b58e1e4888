"""Divide each exception's odds among the triples that take part in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aeke.evidence.constraints.checked import CheckedConstraint
from aeke.evidence.constraints.constraint import ERROR_RATE, Constraint
from aeke.evidence.constraints.mining import count_confirmations
from aeke.evidence.constraints.view import GraphView
from aeke.graph.segments import find_run_starts

LOGIT_RANGE = -9, 3  # beyond which the network's logits are not calibrated
NETWORK_WEIGHT = 0.5  # below 1, because the network has seen some of the same paths
MIN_ODDS = 0.005


class Suspects(NamedTuple):
    """Each blamed triple, with the exception that gives it the highest odds."""

    rows: np.ndarray  # sorted
    odds: np.ndarray
    constraint: np.ndarray  # an index into the results
    exception_rows: np.ndarray  # the checked triple, which is another row for a witness
    expected: np.ndarray  # the value that the constraint predicts for that triple, or -1
    is_top_suspect: np.ndarray  # of the triples of that exception

    def take(self, indices: np.ndarray) -> "Suspects":
        return Suspects(*(array[indices] for array in self))


def attribute_exceptions(
    view: GraphView, checked: Sequence[CheckedConstraint], network_logits: np.ndarray
) -> Suspects:
    """A triple's share rises with its exceptions, and falls with the instances that it satisfies.

    `network_logits` are the error logits of all rows.
    """
    empty, results = np.empty(0, np.int64), [one.result for one in checked]
    # The exceptions of a subtree have the same witnesses, and count against them once.
    involved = np.concatenate(
        [empty, *(np.append(r.rows, np.unique(r.witnesses, axis=0)) for r in results)]
    )
    rows, violated = np.unique_counts(involved[involved >= 0])
    enabled = [one.constraint for one in checked if one.status != "off"]
    satisfied = count_confirmations(view, enabled, rows)
    logits = np.clip(np.nan_to_num(network_logits[rows], nan=-np.inf), *LOGIT_RANGE)
    weights = (violated / (satisfied + 1)) ** 2 * np.exp(NETWORK_WEIGHT * logits)
    parts = [Suspects(empty, np.empty(0), empty, empty, empty, np.empty(0, bool))]
    for index, result in enumerate(results):
        members = np.column_stack([result.rows, result.witnesses])
        shares = np.where(members >= 0, weights[np.searchsorted(rows, members)], 0)
        shares /= shares.sum(axis=1, keepdims=True)
        # A share is of the probability, so that a sure exception does not condemn all its triples.
        probability = shares * (result.odds / (1 + result.odds))[:, None]
        odds = probability / (1 - probability)
        exception, column = np.nonzero(odds >= MIN_ODDS)
        parts.append(
            Suspects(
                members[exception, column],
                odds[exception, column],
                np.full(len(exception), index),
                result.rows[exception],
                result.expected[exception],
                column == shares.argmax(axis=1)[exception],
            )
        )
    suspects = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
    suspects = suspects.take(np.lexsort((-suspects.odds, suspects.rows)))
    starts = find_run_starts(suspects.rows)
    factors = _compute_corroboration(suspects, starts, [one.constraint for one in checked])
    return suspects.take(starts)._replace(odds=suspects.odds[starts] * factors)


def _compute_corroboration(
    suspects: Suspects, starts: np.ndarray, constraints: list[Constraint]
) -> np.ndarray:
    """Return a factor for each row, from a second constraint that makes the same objection.

    It must start from another relation or attribute. The two are still correlated, so the factor
    is the square root of the second's likelihood ratio. `suspects` are sorted by row and by odds.
    """
    steps = np.array([terms[1] if len(terms) > 1 else 0 for _, terms in constraints], int)
    step = np.where(steps < 0, steps, steps // 2)[suspects.constraint]
    first = np.repeat(starts, np.diff(starts, append=len(step)))
    is_shared = np.array([kind == "shared" for kind, _ in constraints], bool)[suspects.constraint]
    agrees = (suspects.expected == suspects.expected[first]) & (suspects.expected >= 0)
    agrees |= is_shared & is_shared[first]
    second_odds = np.maximum.reduceat(suspects.odds * (agrees & (step != step[first])), starts)
    return np.sqrt(np.maximum(second_odds / ERROR_RATE, 1))
