"""A constraint over ids, and the result of checking it."""

from typing import NamedTuple

import numpy as np

MIN_SUPPORT = 50  # triples to which a mined constraint applies
MAX_EXCEPTION_RATE = 0.1  # of a mined constraint
MIN_LIFT = 5  # times fewer exceptions than the distribution of values alone would give
# The share of triples that are taken to be wrong. The rest of a constraint's exception rate is
# taken to be true exceptions, so the odds that an exception is an error are ERROR_RATE / rate.
ERROR_RATE = 0.01


class Constraint(NamedTuple):
    """A term is a role (2 * relation, plus 1 for its inverse), or `~attribute`.

    The first term is the role whose triples are checked. It leads from a subject to a value.
    """

    kind: str
    terms: tuple[int, ...]


class CheckResult(NamedTuple):
    """The arrays but the last have one item for each exception."""

    support: int  # triples to which the constraint applies
    rows: np.ndarray
    odds: np.ndarray  # that an error causes the exception
    witnesses: np.ndarray  # (exceptions, k): other rows that could be the error, padded with -1
    expected: np.ndarray  # the value that the constraint predicts, or -1
    confirmed: np.ndarray  # a row for each time that it takes part in a satisfied instance
    holds: bool  # whether the graph satisfies it well enough for it to be mined

    @classmethod
    def from_mask(
        cls, rows: np.ndarray, is_exception: np.ndarray, odds: np.ndarray | float, holds: bool
    ) -> "CheckResult":
        """For a constraint that applies to `rows`, and blames no other triple."""
        count = int(is_exception.sum())
        return cls(
            len(rows),
            rows[is_exception],
            np.broadcast_to(odds, len(rows))[is_exception],
            np.empty((count, 0), np.int64),
            np.full(count, -1),
            rows[:0],
            holds and len(rows) >= MIN_SUPPORT,
        )

    @classmethod
    def from_witnesses(
        cls,
        rows: np.ndarray,
        witnesses: np.ndarray,
        is_exception: np.ndarray,
        odds: float,
        holds: bool,
    ) -> "CheckResult":
        """For a constraint that compares each of `rows` with its (rows, k) `witnesses`."""
        confirmed = np.append(rows[~is_exception], witnesses[~is_exception])
        return cls.from_mask(rows, is_exception, odds, holds)._replace(
            witnesses=witnesses[is_exception], confirmed=confirmed[confirmed >= 0]
        )

    @classmethod
    def create_empty(cls) -> "CheckResult":
        return cls.from_mask(np.empty(0, np.int64), np.empty(0, bool), 0.0, holds=False)


def estimate_rate(exception_count: np.ndarray | int, support: np.ndarray | int) -> np.ndarray:
    """Return the exception rate plus one standard error."""
    return np.asarray((exception_count + np.sqrt(exception_count + 1)) / np.maximum(support, 1))
