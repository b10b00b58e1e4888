"""Which triples a refresh scores again, and when a new score replaces the old one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from aeke.graph.changes import Changes
from aeke.graph.stored import StoredGraph
from aeke.store.manifest import Manifest


@dataclass(frozen=True)
class RefreshContext:
    previous: Manifest
    number: int  # from 1, since the last full run
    rotation: int  # the number of refreshes in which every triple is scored again once

    def get_changes(self, manifest: Manifest) -> Changes:
        return Changes(StoredGraph(manifest), StoredGraph(self.previous))

    def is_in_rotation(self, triple_ids: np.ndarray) -> np.ndarray:
        return (triple_ids + self.number) % self.rotation == 0


@dataclass(frozen=True)
class ShardUpdate:
    """One shard of a table with a row for each triple. A full run has no previous rows."""

    graph: StoredGraph
    refresh: RefreshContext | None
    table: str
    index: int

    @cached_property
    def rows(self) -> np.ndarray:
        return np.asarray(self.graph.shard_rows[self.index])

    @cached_property
    def changes(self) -> Changes | None:
        return self.refresh.get_changes(self.graph.manifest) if self.refresh else None

    @cached_property
    def previous(self) -> pa.Table | None:
        """The previous version's rows for the first of `rows`. The added triples come last."""
        if not (changes := self.changes):
            return None
        kept = self.rows[self.rows < changes.first_added]
        return changes.before.take(self.table, changes.get_previous_rows(kept))

    @cached_property
    def is_added(self) -> np.ndarray:
        return self.rows >= (self.changes.first_added if self.changes else 0)

    @cached_property
    def is_touched(self) -> np.ndarray:
        """A mask of the rows that a change affects directly."""
        return self.is_added | (self.changes.touched[self.rows] if self.changes else True)

    @cached_property
    def is_stale(self) -> np.ndarray:
        ids = self.graph.triple_ids[self.rows]
        return self.is_touched | (self.refresh.is_in_rotation(ids) if self.refresh else True)

    def get_previous(self, column: str, default: float | bool) -> np.ndarray:
        """Return a copy of a column for all `rows`, with `default` where it has no value."""
        if self.previous is None or column not in self.previous.column_names:
            return np.full(len(self.rows), default)
        values = self.previous[column].fill_null(default).to_numpy()
        return np.append(values, np.full(len(self.rows) - len(values), default))
