"""Rules on the edges of a hierarchy. The first term leads from a child to a parent."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.evidence.constraints.constraint import (
    ERROR_RATE,
    MAX_EXCEPTION_RATE,
    MIN_SUPPORT,
    CheckResult,
    Constraint,
    estimate_rate,
)
from aeke.evidence.constraints.view import MAX_CYCLIC_SHARE, MAX_DEPTH, GraphView
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.segments import find_run_starts

REDUNDANT_ODDS = 0.01  # such an edge is true unless the longer chain is wrong
MAX_OVERLAP_RATE = 0.01  # of two disjoint hierarchies
MAX_ORDER_EXCEPTION_RATE, MIN_ORDER_LIFT = 0.02, 10  # strict satisfactions for each exception
MAX_WORD_EXCEPTION_RATE = 0.25  # of the children with one word, and of the parents with one
MIN_ORDINAL_SHARE = 0.9  # of a relation's values, whose names differ only in a number


def propose_hierarchy_rules(view: GraphView, role: int) -> Iterator[Constraint]:
    for kind in ("acyclic", "irredundant", "first_word", "last_word"):
        yield Constraint(kind, (role,))
    roles = np.unique(view.list_functional_edges(view.get_edges(role).subjects)[1]).tolist()
    ordinals = [r for r in roles if r not in view.hierarchies and _is_ordinal(view, r)]
    for term in [*ordinals, *(~attribute for attribute in view.attributes.numeric)]:
        yield from (Constraint(kind, (role, term)) for kind in ("at_least", "at_most"))
    for other in view.hierarchies[view.hierarchies.index(role) + 1 :]:
        yield from (Constraint("disjoint", (role, term)) for term in (other, other ^ 1))


def check_acyclic(view: GraphView, terms: tuple[int, ...]) -> CheckResult:
    """One edge of a cycle is wrong, so its edges share the odds."""
    rows, sizes = view.get_edges(terms[0]).rows, view.get_cycle_sizes(terms[0])
    is_cyclic = sizes > 0
    rate = float(estimate_rate(int(is_cyclic.sum()), len(rows)))
    odds = min(ERROR_RATE / rate, 1) / np.maximum(sizes, 1)
    return CheckResult.from_mask(rows, is_cyclic, odds, bool(is_cyclic.mean() <= MAX_CYCLIC_SHARE))


def check_irredundant(view: GraphView, terms: tuple[int, ...]) -> CheckResult:
    """An edge is redundant if its parent is an ancestor of another parent of its child.

    The search stops after MAX_DEPTH steps. Without that limit, its time would be cubic in the
    length of a deep hierarchy, such as a revision history.
    """
    (role,), entity_count = terms, view.graph.entities
    edges = view.get_edges(role)
    edge, step = view.follow_role(edges.subjects, role)
    is_other_parent = step.values != edges.values[edge]
    edge, ancestors = edge[is_other_parent], step.values[is_other_parent]
    is_redundant = np.zeros(len(edges.rows), bool)
    for _ in range(MAX_DEPTH):
        if not len(edge):
            break
        indices, step = view.follow_role(ancestors, role)
        frontier = np.unique(edge[indices] * entity_count + step.values)
        edge, ancestors = np.divmod(frontier, entity_count)
        is_redundant[edge[ancestors == edges.values[edge]]] = True
    holds = estimate_rate(int(is_redundant.sum()), len(edges.rows)) <= MAX_EXCEPTION_RATE
    return CheckResult.from_mask(edges.rows, is_redundant, REDUNDANT_ODDS, bool(holds))


def check_disjoint(view: GraphView, terms: tuple[int, ...]) -> CheckResult:
    """It applies to the edges whose child also has the other role."""
    edges = view.get_edges(terms[0])
    edges = edges.take(np.isin(edges.subjects, view.get_edges(terms[1]).subjects))
    other_rows = view.find_edge_rows(edges.subjects, terms[1], edges.values)
    is_shared = other_rows >= 0
    rate = float(estimate_rate(int(is_shared.sum()), len(edges.rows)))
    odds, holds = min(ERROR_RATE / rate, 1), rate <= MAX_OVERLAP_RATE
    result = CheckResult.from_mask(edges.rows, is_shared, odds, holds)
    return result._replace(witnesses=other_rows[is_shared, None])


def check_order(view: GraphView, terms: tuple[int, ...], sign: int) -> CheckResult:
    """A child's number is at least its parent's, or with a `sign` of -1 at most."""
    edges = view.get_edges(terms[0])
    (child, child_rows), (parent, parent_rows) = (
        _get_numbers(view, e, terms[1]) for e in edges[1:]
    )
    applies = np.isfinite(child + parent)
    difference = sign * (child - parent)[applies]
    rows, is_exception = edges.rows[applies], difference < 0
    rate = float(estimate_rate(int(is_exception.sum()), len(rows)))
    holds = rate <= MAX_ORDER_EXCEPTION_RATE and (difference > 0).mean() >= MIN_ORDER_LIFT * rate
    witnesses = np.column_stack([child_rows, parent_rows])[applies]
    odds = min(ERROR_RATE / rate, 1)
    return CheckResult.from_witnesses(rows, witnesses, is_exception, odds, bool(holds))


def check_names(view: GraphView, terms: tuple[int, ...], position: int) -> CheckResult:
    """Compare the word at `position`, 0 or -1, of a child's name and of its parent's.

    It applies where the children with the first word, and the parents with the second, both
    nearly always share theirs. So "vein" under "artery" is an exception, and under "vessel" not.
    """
    edges = view.get_edges(terms[0])
    entities, ends = np.unique_inverse(np.stack(edges[1:]))
    # What follows a comma or a bracket is a synonym or a qualifier.
    names = pc.replace_substring_regex(_read_names(view, entities), r"\s*[,(].*", "")
    letters = pc.utf8_trim_whitespace(pc.replace_substring_regex(names, r"\PL+", " "))
    lists = pc.split_pattern(pc.utf8_lower(letters), " ")
    words = lists.flatten().dictionary_encode().indices.to_numpy().astype(np.int64)
    offsets, owners = lists.offsets.to_numpy(), pc.list_parent_indices(lists).to_numpy()
    child, parent = words[offsets[1:] - 1 if position else offsets[:-1]][ends]
    is_in_other_name = np.isin(ends * len(words) + [parent, child], owners * len(words) + words)
    differs = ~is_in_other_name.any(axis=0)
    # A child is consistent if any of its parents shares its word.
    starts = find_run_starts(edges.subjects)
    is_unmatched = np.repeat(
        np.logical_and.reduceat(differs, starts), np.diff(starts, append=len(child))
    )
    rates = [
        estimate_rate(np.bincount(word, mask)[word] - mask, np.bincount(word)[word] - 1)
        for word, mask in ((child, is_unmatched), (parent, differs))
    ]
    applies = np.maximum(*rates) <= MAX_WORD_EXCEPTION_RATE
    _, _, pair, pair_counts = np.unique_all(child * len(words) + parent)
    odds = ERROR_RATE / (rates[0] * rates[1] * pair_counts[pair])
    is_exception = (differs & is_unmatched)[applies]
    holds = applies.sum() >= MIN_SUPPORT and len(np.unique(child[applies])) > 1
    return CheckResult.from_mask(edges.rows[applies], is_exception, odds[applies], bool(holds))


def _read_names(view: GraphView, entities: np.ndarray) -> pa.Array:
    entries = take_dictionary_entries(view.graph.load_table("entities"), entities)
    local_names = pc.replace_substring_regex(entries["name"], r"^[a-z]+://.*[/#]", "")
    return pc.coalesce(entries["label"], local_names).combine_chunks()


def _parse_ordinals(view: GraphView, entities: np.ndarray) -> np.ndarray:
    """Return the number in each name, as in "stage 12", if it has the commonest prefix."""
    parts = pc.extract_regex(_read_names(view, entities), r"^(?P<prefix>\D*)(?P<number>\d{1,9})$")
    prefix, number = (pc.struct_field(parts, name) for name in ("prefix", "number"))
    codes = prefix.dictionary_encode().indices.fill_null(-1).to_numpy()
    commonest = np.bincount(codes[codes >= 0], minlength=1).argmax()
    return np.where(codes == commonest, number.cast(pa.float64()).fill_null(0).to_numpy(), np.nan)


def _is_ordinal(view: GraphView, role: int) -> bool:
    """Opaque ids also end in a number, but few subjects share each."""
    values = view.get_edges(role).values
    distinct = np.unique(values)
    is_shared = len(values) >= MIN_ORDER_LIFT * len(distinct)
    return is_shared and bool(
        np.isfinite(_parse_ordinals(view, distinct)).mean() >= MIN_ORDINAL_SHARE
    )


def _get_numbers(view: GraphView, entities: np.ndarray, term: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each entity's number or NaN, and the row that states it or -1."""
    if term < 0:
        return view.attributes.get_numbers(~term, entities), np.full(len(entities), -1)
    rows, _, values = view.get_only_values(entities, term)
    distinct, inverse = np.unique_inverse(values[rows >= 0])
    numbers = np.full(len(entities), np.nan)
    numbers[rows >= 0] = _parse_ordinals(view, distinct)[inverse]
    return numbers, rows
