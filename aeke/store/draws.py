"""The random samples that were drawn to estimate accuracy, stored beside the verdicts."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.verdicts import VERDICTS_DIRECTORY, append_entry, list_entries

DRAWS_DIRECTORY = f"{VERDICTS_DIRECTORY}/draws"
ID_RANGES_KEY = b"runs"


@dataclass(frozen=True)
class StoredDraw:
    triples: pa.Table  # head, relation, tail, stratum, and `chance`, the inclusion probability
    id_ranges: np.ndarray  # the triple ids of the population: start, stop, start, stop, ...

    def count_changes(self, manifest: Manifest) -> tuple[int, int]:
        """Return the numbers of triples added and removed between the draw and `manifest`."""
        shards = (shard["id"].to_numpy() for shard in manifest.iter_shards("triples", ["id"]))
        kept_count = sum(
            int((np.searchsorted(self.id_ranges, ids, "right") % 2).sum()) for ids in shards
        )
        population_size = int(np.diff(self.id_ranges)[::2].sum())
        return manifest.count_rows("triples") - kept_count, population_size - kept_count


def load_draws(root: Location) -> list[StoredDraw]:
    tables = (entry.read_parquet() for entry in list_entries(root, DRAWS_DIRECTORY))
    return [StoredDraw(t, np.frombuffer(t.schema.metadata[ID_RANGES_KEY], "<i8")) for t in tables]


def store_draw(root: Location, triples: pa.Table, ids: np.ndarray) -> None:
    """Store `triples`, drawn from the sorted `ids`, unless the same draw is stored already."""
    breaks = np.flatnonzero(np.diff(ids) > 1)
    id_ranges = np.column_stack([ids[np.append(0, breaks + 1)], ids[np.append(breaks, -1)] + 1])
    table = triples.replace_schema_metadata({ID_RANGES_KEY: id_ranges.astype("<i8").tobytes()})
    same_population = (
        old for old in load_draws(root) if np.array_equal(old.id_ranges, id_ranges.ravel())
    )
    if not any(old.triples.equals(table) for old in same_population):
        append_entry(root, table, DRAWS_DIRECTORY)
