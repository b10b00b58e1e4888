"""Large groups with one value, whose members have nothing else in common."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import pdtrc

from aeke.evidence.relations import UNRELIABLE_RELATION, list_relation_rows
from aeke.evidence.source import Finding, SourceContext, select_largest, spread_indices
from aeke.evidence.wording import format_percent
from aeke.features.adjacency import AdjacencyIndex, find_role_range
from aeke.features.entity_features import TYPE, WORD
from aeke.features.group import FeatureContext
from aeke.graph.segments import expand_segments

MIN_SIZE, MAX_GROUPS = 30, 600
MAX_MEMBERS, MAX_FACTS = 200, 32  # that are read: of a group, and of one member
MIN_STRENGTH = 0.66
SIGNIFICANCE = 1e-3  # below which so many members do not share a fact by chance
MIN_GROUPS, RELATION_STRENGTH = 3, 0.6  # of a relation that consists mostly of such groups


def find_unrelated_groups(context: SourceContext) -> Iterator[Finding]:
    graph = context.features.graph
    names = context.names
    base_rates = _TagBaseRates(context.features)
    for index in select_largest(graph.role_degree, MIN_SIZE, MAX_GROUPS).tolist():
        value = int(np.searchsorted(graph.role_start, index, "right")) - 1
        role = int(graph.distinct_role[index])
        low, high = find_role_range(graph.start, graph.role, value, role)
        members = graph.other[low + spread_indices(high - low, MAX_MEMBERS)].astype(np.int64)
        member, entries = _sample_other_entries(graph, members, value, role)
        connected = np.unique(member)
        share = (high - low) / graph.role_size[role]
        isolated = 1 - len(connected) / len(members)
        cohesion = [0.0, 0.0, 0.0]
        if len(connected):
            masks = _is_shared_fact(graph, entries), _leads_to_value(graph, entries, value, role)
            cohesion = [len(np.unique(member[mask])) / len(connected) for mask in masks]
            cohesion.append(
                base_rates.get_max_excess(members[connected], member, graph.role[entries])
            )
        # Members that are in no other triple are suspect only if they dominate the relation.
        strength = isolated * share + (1 - isolated) * np.prod(1 - np.array(cohesion))
        if strength < MIN_STRENGTH:
            continue
        reason = f"{high - low:,} triples, {format_percent(share)} of their relation, are "
        reason += f"{names.format_template(value, role)}. "
        if isolated > 0.5:
            reason += f"Of the entities there, {format_percent(isolated)} are in no other triple."
        else:
            reason += (
                f"The entities there have little else in common: {format_percent(cohesion[0])} "
                f"share a fact with others beyond chance, {format_percent(cohesion[1])} have "
                f"another path to {names.format_entity(value)}, and their commonest role or type "
                f"is {100 * cohesion[2]:.0f} points commoner than in the whole graph."
            )
        rows = graph.row[low:high]
        examples = rows[spread_indices(len(rows))]
        yield Finding(
            "unrelated_members", float(strength), reason, rows, examples, value, role // 2
        )


def find_degenerate_relations(context: SourceContext, groups: list[Finding]) -> Iterator[Finding]:
    """Yield the relations most of whose triples are in `groups`."""
    by_relation = defaultdict(list)
    for group in groups:
        by_relation[group.relation].append(group)
    for relation, own in by_relation.items():
        size = context.features.graph.role_size[2 * relation]
        if len(own) >= MIN_GROUPS and (count := sum(len(one.members) for one in own)) > size / 2:
            reason = (
                f"{count:,} of the {size:,} triples of {context.names.format_relation(relation)} "
                f"are in {len(own)} groups whose members have nothing else in common."
            )
            strength = RELATION_STRENGTH * min(count / size, 1)
            rows = list_relation_rows(context, relation)
            examples = np.array([one.examples[0] for one in own[:MIN_GROUPS]])
            yield Finding(UNRELIABLE_RELATION, strength, reason, rows, examples, relation=relation)


def _sample_other_entries(
    graph: AdjacencyIndex, members: np.ndarray, value: int, role: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the member index and the entry of a sample of the facts outside the group."""
    degree = graph.start[members + 1] - graph.start[members]
    counts = np.minimum(degree, MAX_FACTS)
    member, offset = expand_segments(counts)
    entries = graph.start[members[member]] + offset * degree[member] // counts[member]
    is_outside = (graph.other[entries] != value) | (graph.role[entries] != role ^ 1)
    return member[is_outside], entries[is_outside]


def _is_shared_fact(graph: AdjacencyIndex, entries: np.ndarray) -> np.ndarray:
    """Return whether more of `entries` have each one's fact than its popularity explains."""
    role = graph.role[entries].astype(np.int64)
    keys = role * len(graph.start) + graph.other[entries]
    _, fact, counts = np.unique(keys, return_inverse=True, return_counts=True)
    expected = np.bincount(role)[role] * graph.group_size[entries] / graph.role_size[role]
    is_shared = counts[fact] >= np.maximum(3, 2 * expected)
    is_shared[is_shared] = pdtrc(counts[fact][is_shared] - 1, expected[is_shared]) < SIGNIFICANCE
    return is_shared


def _leads_to_value(
    graph: AdjacencyIndex, entries: np.ndarray, value: int, role: int
) -> np.ndarray:
    """Return whether each entry reaches `value`, or a neighbour of it from outside the group."""
    span = slice(graph.start[value], graph.start[value + 1])
    neighbours, other = graph.neighbour[span], graph.other[entries]
    low, high = neighbours.searchsorted(other), neighbours.searchsorted(other, "right")
    is_outside = graph.neighbour_role[span].take(low, mode="clip") != role
    return (other == value) | (high - low > 1) | ((high > low) & is_outside)


class _TagBaseRates:
    """The share of all entities that have each role, type and attribute."""

    def __init__(self, features: FeatureContext) -> None:
        self.traits = features.entities.traits
        self.role_rates = features.graph.filler_counts[:, 0] / len(self.traits)
        self.sample = self.traits[spread_indices(len(self.traits), 20_000)]
        self.sorted_traits = np.sort(self.sample, axis=None)
        # Where types are triples, they are facts like any other, and may be the group itself.
        self.skipped = [WORD, *[TYPE] * bool(features.entities.states_types.any())]

    def get_max_excess(self, members: np.ndarray, member: np.ndarray, role: np.ndarray) -> float:
        """Return the largest excess of a tag among `members`, as a share of the possible."""
        roles = np.unique(member * len(self.role_rates) + role) % len(self.role_rates)
        roles, fillers = np.unique(roles, return_counts=True)
        traits = self.traits[members]
        traits = traits[(traits >= 0) & ~np.isin(traits % 3, self.skipped)]
        traits, holders = np.unique(traits, return_counts=True)
        low, high = (self.sorted_traits.searchsorted(traits, side) for side in ("left", "right"))
        counts = high - low
        expected = np.concatenate([self.role_rates[roles], counts / len(self.sample)])
        observed = np.concatenate([fillers, holders]) / len(members)
        return float(np.max((observed - expected) / np.maximum(1 - expected, 0.3), initial=0))
