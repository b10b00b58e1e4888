"""Rules that a subject has the value of similar subjects: in its category, or nearest to it.

The last term may be a hierarchy, along which a subject inherits a missing determinant. The entity
that holds the determinant has one vote, and none on its own descendants.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from aeke.engines.threads import split_range
from aeke.evidence.constraints.constraint import MIN_SUPPORT, Constraint
from aeke.evidence.constraints.predictions import Predictions
from aeke.evidence.constraints.view import Edges, GraphView
from aeke.graph.segments import find_run_starts, match_sorted

MIN_VOTERS, MAX_NEIGHBOURS = 5, 40
MIN_CONSENSUS = 0.5  # of the voters, for a value to be predicted
MIN_VOTE_RATIO = 2  # an exception's value has this many times fewer votes than the predicted one
SAMPLED_SUBJECTS = 2000
BATCH_SIZE = 1 << 15


def propose_dependencies(
    view: GraphView, role: int, hierarchy: tuple[int, ...]
) -> Iterator[Constraint]:
    """`hierarchy` is empty, or has the role along which the values of `role` are inherited."""
    columns = view.attributes
    edges = view.get_edges(role).sample(SAMPLED_SUBJECTS)
    if _get_typical_group_size(edges.values) <= MIN_VOTERS:
        return
    subjects = np.unique(edges.subjects)
    roles, counts = np.unique_counts(view.list_functional_edges(subjects)[1])
    attributes = {
        attribute
        for attribute in columns.common
        if len(match_sorted(columns.get_column(attribute).entity, subjects)[0]) >= MIN_SUPPORT
    }
    for term in [*roles[counts >= MIN_SUPPORT].tolist(), *(~a for a in sorted(attributes))]:
        if term // 2 != role // 2:
            yield Constraint("dependency", (role, term, *hierarchy))
    pairs = [pair for pair in columns.coordinates if pair[0] in attributes]
    singles = attributes.intersection(columns.numeric).difference(*pairs)
    for terms in [*pairs, *zip(sorted(singles), strict=True)]:
        yield Constraint("nearest", (role, *(~attribute for attribute in terms), *hierarchy))


def predict_by_category(view: GraphView, edges: Edges, terms: tuple[int, ...]) -> Predictions:
    determinant = terms[1]
    edges, holders = _find_holders(view, edges, determinant, terms[2:])
    if determinant < 0:
        category = view.attributes.get_codes(~determinant, holders)
        witnesses = np.full(len(holders), -1)
    else:
        witnesses, _, category = view.get_only_values(holders, determinant)
    is_known = category >= 0
    edges, holders, witnesses = edges.take(is_known), holders[is_known], witnesses[is_known]
    _, group = np.unique_inverse(category[is_known])
    _, cell = np.unique_inverse(group * view.graph.entities + edges.values)
    voters = _count_other_holders(view, group, holders)
    votes = _count_other_holders(view, cell, holders)
    order = np.lexsort((-votes, group))
    winner = order[find_run_starts(group[order])][group]
    # A winner's count leaves out its own vote, which counts for any other value.
    winner_votes = votes[winner] + (cell[winner] != cell)
    return _summarize_votes(
        edges, holders, witnesses, voters, votes, edges.values[winner], winner_votes
    )


def predict_by_neighbours(view: GraphView, edges: Edges, terms: tuple[int, ...]) -> Predictions:
    attributes = [~term for term in terms if term < 0]
    edges, holders = _find_holders(view, edges, terms[1], terms[1 + len(attributes) :])
    points = (
        view.attributes.get_positions(attributes[0], attributes[1], holders)
        if len(attributes) == 2
        else view.attributes.get_numbers(attributes[0], holders)[:, None]
    )
    is_known = np.isfinite(points).all(axis=1)
    edges, holders, points = edges.take(is_known), holders[is_known], points[is_known]
    _, first, voter, _ = np.unique_all(holders)
    values, value = np.unique_inverse(edges.values)
    ballots = scipy.sparse.csr_array(
        (np.ones(len(voter)), (voter, value)), (len(first), len(values))
    )
    ballots.data[:] = 1
    # As many neighbours as a typical value's region allows, since errors come in local groups.
    count = int(np.clip(_get_typical_group_size(value[first]) // 8, MIN_VOTERS, MAX_NEIGHBOURS))
    votes, expected, winner_votes = np.zeros((3, len(voter)), np.int64)
    tree = scipy.spatial.KDTree(points[first])
    for span in split_range(len(voter) if len(first) > count else 0, BATCH_SIZE):
        own, index = np.unique_inverse(voter[span])
        neighbours = tree.query(points[first[own]], count + 1)[1]
        is_other = neighbours != own[:, None]
        is_other[is_other.all(axis=1), -1] = False
        indptr = np.arange(len(own) + 1) * count
        adjacency = np.ones(indptr[-1]), neighbours[is_other], indptr
        vote_counts = scipy.sparse.csr_array(adjacency, (len(own), len(first))) @ ballots
        votes[span] = vote_counts[index, value[span]]
        expected[span] = values[vote_counts.argmax(axis=1)][index]
        winner_votes[span] = vote_counts.max(axis=1).toarray()[index]
    no_witnesses, voters = np.full(len(voter), -1), np.full(len(voter), count)
    return _summarize_votes(edges, holders, no_witnesses, voters, votes, expected, winner_votes)


def _find_holders(
    view: GraphView, edges: Edges, determinant: int, hierarchy: tuple[int, ...]
) -> tuple[Edges, np.ndarray]:
    """Return the edges whose subject has or inherits `determinant`, and the entity that has it."""
    if not hierarchy:
        return edges, edges.subjects
    candidates = (
        view.attributes.get_column(~determinant).entity
        if determinant < 0
        else view.get_edges(determinant).subjects
    )
    holders = view.find_holders(edges.subjects, candidates, hierarchy[0])
    return edges.take(holders >= 0), holders[holders >= 0]


def _count_other_holders(view: GraphView, keys: np.ndarray, holders: np.ndarray) -> np.ndarray:
    """Return, for each item, the number of other distinct holders with its key."""
    entity_count = view.graph.entities
    return np.bincount(np.unique(keys * entity_count + holders) // entity_count)[keys] - 1


def _get_typical_group_size(values: np.ndarray) -> int:
    """Return the median, over `values`, of the number of equal ones."""
    counts = np.unique_counts(values).counts
    return int(np.median(np.repeat(counts, counts))) if len(values) else 0


def _summarize_votes(
    edges: Edges,
    holders: np.ndarray,
    witnesses: np.ndarray,
    voters: np.ndarray,
    votes: np.ndarray,
    expected: np.ndarray,
    winner_votes: np.ndarray,
) -> Predictions:
    consensus = winner_votes / (voters + 1)
    indices = np.flatnonzero((voters >= MIN_VOTERS) & (consensus >= MIN_CONSENSUS))
    is_exception = MIN_VOTE_RATIO * votes < winner_votes
    arrays = is_exception, expected, witnesses[:, None], holders, consensus
    return Predictions(edges.take(indices), *(array[indices] for array in arrays))
