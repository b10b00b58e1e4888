"""The append-only log of verdicts and random samples, which all versions share."""

import io
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.store.bindings import LAPSED_ID, LegacyBinder, Resolver, bind_blank_nodes
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import ID, TEXT, TRIPLE_COLUMNS

VERDICTS_DIRECTORY = "verdicts"
TRUE, FALSE, OUTDATED, UNSURE = "true", "false", "outdated", "unsure"
WRONG = (FALSE, OUTDATED)
TRIPLE, PATTERN, RELATION = SCOPES = "triple", "pattern", "relation"
CORRECTION = tuple(f"correct_{part}" for part in TRIPLE_COLUMNS)

# The columns that a curator supplies.
VERDICTS = pa.schema(
    dict.fromkeys((*TRIPLE_COLUMNS, "verdict", "scope", *CORRECTION, "reviewer"), TEXT)
    | {"time": pa.timestamp("us", "UTC")}
)
# `pattern` identifies a pattern by its text, which is stable across versions. `in_graph` and
# `newest` (the last triple id) are as of the review. So removing the false triples does not leave
# only true verdicts in the graph, and a verdict on a group does not cover triples that are added
# later.
LOG = pa.schema([*VERDICTS, ("pattern", TEXT), ("in_graph", pa.bool_()), ("newest", ID)])


def list_entries(root: Location, directory: str = VERDICTS_DIRECTORY) -> list[Location]:
    files = (root / directory).list_children()
    return [file for file in files if file.name.removesuffix(".parquet").isdecimal()]


def append_entry(
    version: Manifest | Location, table: pa.Table, directory: str = VERDICTS_DIRECTORY
) -> None:
    """Write `table` under the next free number. No lease is needed.

    `version` is the manifest whose ids `table` uses. Given the root alone, no blank node is bound.
    """
    root = _get_root(version)
    if isinstance(version, Manifest):
        table = bind_blank_nodes(version, table)
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd")
    last = max(
        (int(file.name.partition(".")[0]) for file in list_entries(root, directory)), default=0
    )
    for number in count(last + 1):
        with suppress(FileExistsError):
            (root / directory / f"{number:06d}.parquet").write_bytes(buffer.getvalue(), True)
            return


def read_entries(version: Manifest | Location, files: list[Location]) -> list[pa.Table]:
    """Read `files` with the ids that their nodes have in `version`, or as stored given the root."""
    read = Resolver(version).read_entry if isinstance(version, Manifest) else Location.read_parquet
    return list(map(read, files))


def read_history(version: Manifest | Location, files: list[Location] | None = None) -> pa.Table:
    """Return every verdict in log order, with the number of its file as `review`."""
    tables = [LOG.empty_table(), *read_entries(version, files or list_entries(_get_root(version)))]
    return pa.concat_tables(
        table.append_column("review", pa.repeat(number, len(table)))
        for number, table in enumerate(tables)
    )


def get_latest_verdicts(
    version: Manifest | Location, files: list[Location] | None = None
) -> pa.Table:
    """Return the latest verdict on each triple, pattern and relation."""
    log = read_history(version, files)
    return log.take(np.unique(find_latest_rows(log)))


def count_lapsed(previous: Manifest, current: Manifest) -> int:
    """Count the latest verdicts of `previous` that name a blank node that `current` lacks."""

    def is_lapsed(log: pa.Table) -> np.ndarray:
        masks = (pc.match_substring_regex(log[end], LAPSED_ID) for end in ("head", "tail"))
        return pc.and_(pc.equal(log["scope"], TRIPLE), pc.or_(*masks)).fill_null(False).to_numpy()

    files = list_entries(current.root)
    if not files or not (lapsed := is_lapsed(read_history(current, files))).any():
        return 0
    before = read_history(previous, files)
    return int((lapsed & ~is_lapsed(before))[np.unique(find_latest_rows(before))].sum())


def store_legacy_bindings(root: Location) -> None:
    """Store the blank nodes' keys for the verdicts of 0.2.0, before their versions are pruned."""
    binder = LegacyBinder(root)
    for entry in list_entries(root):
        binder.store_binding(entry)


def _get_root(version: Manifest | Location) -> Location:
    return version.root if isinstance(version, Manifest) else version


def find_latest_rows(log: pa.Table) -> np.ndarray:
    """Return, for each row, the index of the latest row on its subject: by time, then index."""
    subjects = encode_subjects(log)
    order = pc.sort_indices(log["time"]).to_numpy().astype(np.int64)
    last = np.zeros(len(log), np.int64)
    np.maximum.at(last, subjects[order], np.arange(len(log)))
    return order[last[subjects]]


def encode_subjects(log: pa.Table) -> np.ndarray:
    """Return an integer for each row, equal for rows on one triple, pattern or relation."""
    is_triple = pc.equal(log["scope"], TRIPLE)
    parts = [pc.if_else(is_triple, log[end], "") for end in ("head", "tail")]
    parts += [log["scope"], pc.coalesce(log["pattern"], log["relation"])]
    return encode_rows(parts)


def encode_rows(columns: list[pa.Array | pa.ChunkedArray]) -> np.ndarray:
    """Return an integer below the row count for each row, equal where all `columns` are."""
    code = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        combined = pa.array(code * len(code) + pc.index_in(column, pc.unique(column)).to_numpy())
        code = combined.dictionary_encode().indices.to_numpy().astype(np.int64)
    return code
