"""Rules that a subject's value is also reached by another path, or is that of its ancestors."""

from collections.abc import Iterator

import numpy as np

from aeke.evidence.constraints.constraint import MAX_EXCEPTION_RATE, MIN_SUPPORT, Constraint
from aeke.evidence.constraints.predictions import Predictions
from aeke.evidence.constraints.view import MAX_DEPTH, Edges, GraphView
from aeke.graph.segments import find_run_starts, match_sorted

SAMPLED_SUBJECTS = 1000
MAX_PATHS_PER_ROLE = 8
MIN_DIRECT_CHILDREN = MIN_SUPPORT // 2  # the rest of the support may come through longer chains


def propose_paths(view: GraphView, role: int) -> Iterator[Constraint]:
    """Count every path of one or two functional steps, from a sample of the role's subjects."""
    no_step = len(view.is_functional)
    edges = view.get_edges(role).sample(SAMPLED_SUBJECTS)
    edge, first, middle = view.list_functional_edges(edges.subjects)
    edge, first, middle = (array[first != role] for array in (edge, first, middle))
    step, second, end = view.list_functional_edges(middle)
    path = np.append(first * (no_step + 1) + no_step, first[step] * (no_step + 1) + second)
    edge, end = np.append(edge, edge[step]), np.append(middle, end)
    instances = path * len(edges.rows) + edge
    agreed = np.unique_counts(np.unique(instances[end == edges.values[edge]]) // len(edges.rows))
    paths, agreements = (array[agreed.counts >= MIN_SUPPORT // 2] for array in agreed)
    applied = np.unique(instances[np.isin(path, paths)]) // len(edges.rows)
    shares = agreements / np.unique_counts(applied).counts
    order = np.argsort(-agreements, kind="stable")
    for code in paths[order][shares[order] >= 1 - MAX_EXCEPTION_RATE][:MAX_PATHS_PER_ROLE]:
        steps = tuple(s for s in divmod(int(code), no_step + 1) if s != no_step)
        is_inherited = steps[1:] == (role,) and {steps[0], steps[0] ^ 1} & {*view.hierarchies}
        # The exceptions to symmetry are missing companions, which the network reports.
        if not is_inherited and steps != (role ^ 1,):
            yield Constraint("path", (role, *steps))


def predict_by_path(view: GraphView, edges: Edges, terms: tuple[int, ...]) -> Predictions:
    edge, ends = np.arange(len(edges.rows)), edges.subjects
    witnesses = np.empty((len(edge), 0), np.int64)
    for role in terms[1:]:
        indices, step = view.follow_role(ends, role)
        edge, ends = edge[indices], step.values
        witnesses = np.column_stack([witnesses[indices], step.rows])
    disagrees = ends != edges.values[edge]
    order = np.lexsort((disagrees, edge))
    best = order[find_run_starts(edge[order])]
    edges = edges.take(edge[best])
    # Subjects that disagree through the same last step share one cause.
    unit = np.where(disagrees[best], view.graph.entities + witnesses[best, -1], edges.subjects)
    return Predictions(
        edges, disagrees[best], ends[best], witnesses[best], unit, np.ones(len(best))
    )


def propose_inheritance(view: GraphView, role: int) -> Iterator[Constraint]:
    """Propose each hierarchy in which enough subjects of `role` have another as their parent."""
    subjects = view.get_edges(role).subjects
    _, roles, parents = view.list_functional_edges(subjects)
    roles, counts = np.unique_counts(roles[match_sorted(np.unique(subjects), parents)[0]])
    for hierarchy in sorted({*roles[counts >= MIN_DIRECT_CHILDREN].tolist()} & {*view.hierarchies}):
        if hierarchy // 2 != role // 2:
            yield Constraint("inherited", (role, hierarchy))


def predict_by_ancestor(view: GraphView, edges: Edges, terms: tuple[int, ...]) -> Predictions:
    """Predict the value of the nearest ancestor that has any.

    The descendants that repeat an exception's value are exceptions too, in the same unit.
    """
    role, hierarchy = terms
    parents = view.get_only_values(edges.subjects, hierarchy)
    holders = view.get_edges(role).subjects
    ancestors = view.find_holders(parents.values, holders, hierarchy)
    applies = ancestors >= 0
    edges, parent_rows, ancestors = edges.take(applies), parents.rows[applies], ancestors[applies]
    same_rows = view.find_edge_rows(ancestors, role, edges.values)
    first_edges = view.get_edges(role).take(np.searchsorted(holders, ancestors))
    is_exception = same_rows < 0

    order = np.argsort(edges.rows)
    source = order[np.searchsorted(edges.rows, same_rows, sorter=order).clip(max=len(order) - 1)]
    top = np.where(edges.rows[source] == same_rows, source, np.arange(len(source)))
    for _ in range(MAX_DEPTH.bit_length()):
        top = top[top]
    top = np.where(is_exception[top], top, np.arange(len(top)))
    witnesses = np.column_stack([parent_rows, np.where(is_exception, first_edges.rows, same_rows)])
    return Predictions(
        edges,
        is_exception[top],
        first_edges.values[top],
        witnesses[top],
        edges.subjects[top],
        np.ones(len(top)),
    )
