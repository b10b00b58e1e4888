"""Turn a constraint's predicted values into exceptions, each with the odds that it is an error."""

from typing import NamedTuple

import numpy as np

from aeke.evidence.constraints.constraint import (
    ERROR_RATE,
    MAX_EXCEPTION_RATE,
    MIN_LIFT,
    MIN_SUPPORT,
    CheckResult,
    estimate_rate,
)
from aeke.evidence.constraints.view import Edges, GraphView

PRIOR_WEIGHT = 10  # pseudo-observations with which a value's exception rate is smoothed
CONSENSUS_BINS = (0.6, 0.7, 0.8, 0.9, 0.95)
# Related values are often both true, as England and the United Kingdom are.
RELATED_VALUE_DISCOUNT = 0.1


class Predictions(NamedTuple):
    """One item for each edge to which a constraint applies."""

    edges: Edges
    is_exception: np.ndarray
    expected: np.ndarray
    witnesses: np.ndarray  # (edges, k): the rows that the prediction rests on, padded with -1
    unit: np.ndarray  # edges that share it and their value are one observation
    consensus: np.ndarray  # the share of the votes for `expected`


def evaluate_predictions(view: GraphView, role: int, predictions: Predictions) -> CheckResult:
    edges, is_exception = predictions.edges, predictions.is_exception
    _, first, observation = np.unique(
        predictions.unit * view.graph.entities + edges.values,
        return_index=True,
        return_inverse=True,
    )
    values, is_violated = edges.values[first], is_exception[first]
    rate = estimate_rate(int(is_violated.sum()), len(first))
    baseline_rate = 1 - np.unique_counts(values).counts.max(initial=0) / max(len(first), 1)
    holds = len(first) >= MIN_SUPPORT and rate <= min(MAX_EXCEPTION_RATE, baseline_rate / MIN_LIFT)
    indices = np.flatnonzero(is_exception)
    rates = _estimate_local_rates(values, is_violated, predictions.consensus[first])
    exceptions, expected = edges.take(indices), predictions.expected[indices]
    # Where subjects often have several values, one beside the expected is no more than unconfirmed.
    is_additional = view.find_edge_rows(exceptions.subjects, role, expected) >= 0
    multiple_share = (np.unique_counts(edges.subjects).counts > 1).sum() / max(len(first), 1)
    odds = ERROR_RATE / np.maximum(rates[observation[indices]], is_additional * multiple_share)
    odds[_are_related(view, exceptions.values, expected)] *= RELATED_VALUE_DISCOUNT
    confirmed = np.append(edges.rows[~is_exception], predictions.witnesses[~is_exception])
    return CheckResult(
        len(edges.rows),
        exceptions.rows,
        odds,
        predictions.witnesses[indices],
        expected,
        confirmed[confirmed >= 0],
        bool(holds),
    )


def _estimate_local_rates(
    values: np.ndarray, is_exception: np.ndarray, consensus: np.ndarray
) -> np.ndarray:
    """Return the greater of the exception rates at this consensus, and for this value.

    A constraint says little against a value that it seldom predicts, such as a rare one.
    """

    def get_stratum_rates(strata: np.ndarray) -> np.ndarray:
        counts = np.bincount(strata[is_exception], minlength=strata.max(initial=0) + 1)
        return estimate_rate(counts[strata], np.bincount(strata)[strata])

    _, _, value, sizes = np.unique_all(values)
    other_exceptions = np.bincount(value, is_exception)[value] - is_exception
    prior = get_stratum_rates(np.log2(sizes[value]).astype(np.int64) // 2)
    value_rates = (other_exceptions + PRIOR_WEIGHT * prior) / (sizes[value] - 1 + PRIOR_WEIGHT)
    return np.maximum(value_rates, get_stratum_rates(np.digitize(consensus, CONSENSUS_BINS)))


def _are_related(view: GraphView, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether a functional edge leads from either entity of a pair to the other."""
    is_related = np.zeros(len(first), bool)
    for source, target in ((first, second), (second, first)):
        indices, _, neighbours = view.list_functional_edges(source)
        is_related[indices[neighbours == target[indices]]] = True
    return is_related
