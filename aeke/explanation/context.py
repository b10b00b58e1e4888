"""The context of one triple to explain: its features and its lookups in the graph."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aeke.evidence.wording import Names
from aeke.features.adjacency import AdjacencyIndex, find_role_range
from aeke.features.entity_features import EntityFeatures
from aeke.features.extractor import FeatureExtractor
from aeke.features.group import SIDES

MAX_LISTED = 256  # entries of one role that a reason reads
MAX_CITED_ROWS = 3
MIN_SUPPORT = 10  # the minimum count for a reason to cite a share
RARE_SHARE, TYPICAL_SHARE = 0.1, 0.75
MAX_COMMON_ROLES = 512  # the most frequent roles, which are searched for a missing one


class Reason(NamedTuple):
    text: str
    rows: tuple[int, ...] = ()  # the cited triples
    is_specific: bool = True
    lists_conflicts: bool = False  # the other values that the entity has in the role


class FeatureRow(NamedTuple):
    columns: dict[str, int]
    values: np.ndarray

    def get(self, name: str) -> float:
        """Return 0 for a feature whose group is disabled."""
        return float(self.values[self.columns[name]]) if name in self.columns else 0.0


@dataclass(frozen=True)
class ExplanationContext:
    extractor: FeatureExtractor
    names: Names
    relation_cache: dict[Any, Any]  # results that are the same for all of a relation's triples
    head: int
    relation: int
    tail: int
    row: int  # -1 if it is not in the graph
    features: FeatureRow
    typical: FeatureRow  # the median features of the relation's likelier triples

    @property
    def graph(self) -> AdjacencyIndex:
        return self.extractor.context.graph

    @property
    def entities(self) -> EntityFeatures:
        return self.extractor.context.entities

    def get_end(self, side: int) -> int:
        return self.tail if side else self.head

    def get_role(self, side: int) -> int:
        return 2 * self.relation + side

    def format_end(self, side: int) -> str:
        return self.names.format_entity(self.get_end(side))

    def list_entries(self, entity: int, role: int) -> tuple[np.ndarray, int]:
        """Return the first of an entity's other entries in a role, and their total number."""
        low, high = find_role_range(self.graph.start, self.graph.role, entity, role)
        is_own_role = role // 2 == self.relation and entity == self.get_end(role % 2)
        has_own = self._is_indexed and is_own_role
        entries = np.arange(low, min(high, low + MAX_LISTED))
        return entries[self.graph.row[entries] != self.row], high - low - has_own

    def get_degree(self, side: int) -> int:
        """Return the number of an end's other triples."""
        entity = self.get_end(side)
        return int(self.graph.start[entity + 1] - self.graph.start[entity]) - self._is_indexed

    def list_roles(self, side: int) -> list[int]:
        """Return the roles that an end has in its other triples."""
        entity, own_role = self.get_end(side), self.get_role(side)
        low, high = self.graph.role_start[entity : entity + 2]
        roles = self.graph.distinct_role[low : min(high, low + MAX_LISTED)].tolist()
        has_siblings = self.list_entries(entity, own_role)[1] > 0
        return [role for role in roles if has_siblings or role != own_role]

    def list_peers(self, side: int) -> tuple[np.ndarray, int, str]:
        """Return the far end's entries for the peers of an end, their number, and a phrase."""
        far_end, role = self.get_end(1 - side), self.get_role(1 - side)
        entries, count = self.list_entries(far_end, role)
        template = self.names.format_template(far_end, role)
        phrase = f"the {count:,} other {SIDES[side]}{'s' * (count != 1)} in {template}"
        return entries, count, phrase

    def cite_rows(self, entries: np.ndarray) -> tuple[int, ...]:
        return tuple(self.graph.row[entries[:MAX_CITED_ROWS]].tolist())

    def get_totals(self, table: str, key: int) -> tuple[float, float]:
        """Return zeros for the table of a feature group that is disabled."""
        tables = self.extractor.tables
        return tables[table].get_totals(key) if table in tables else (0.0, 0.0)

    @property
    def _is_indexed(self) -> bool:
        return self.row >= 0 and self.head != self.tail
