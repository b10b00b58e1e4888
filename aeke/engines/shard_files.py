"""Write a sorted stream of rows as a Parquet file for each shard."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aeke.store.location import Location

ROW_GROUP_SIZE = 1 << 17


def write_by_shard(batches: Iterable[pa.RecordBatch], directory: Location) -> list[Location]:
    """Return the files written. `batches` must be sorted by `shard`, which the files omit."""
    files = []
    for shard, runs in groupby(_split_by_shard(batches), itemgetter(0)):
        row_groups = _build_row_groups(rows for _, rows in runs)
        first_group = next(row_groups)
        string_columns = [
            field.name for field in first_group.schema if pa.types.is_string(field.type)
        ]
        files.append(directory / f"{shard:06d}.parquet")
        with (
            files[-1].open_for_writing() as stream,
            pq.ParquetWriter(
                stream, first_group.schema, compression="zstd", use_dictionary=string_columns
            ) as writer,
        ):
            writer.write_table(first_group)
            for row_group in row_groups:
                writer.write_table(row_group)
    return files


def _split_by_shard(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        shard, rows = batch["shard"].to_numpy(), batch.drop_columns("shard")
        starts = np.flatnonzero(np.diff(shard, prepend=-1)).tolist()
        yield from (
            (shard[start], rows[start:stop]) for start, stop in pairwise([*starts, len(rows)])
        )


def _build_row_groups(runs: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Ignore batch boundaries, because versions share a file only if its bytes are equal."""
    remainder: list[pa.RecordBatch] = []
    for run in runs:
        rows = pa.Table.from_batches([*remainder, run])
        while len(rows) >= ROW_GROUP_SIZE:
            yield rows[:ROW_GROUP_SIZE].combine_chunks()
            rows = rows[ROW_GROUP_SIZE:]
        remainder = rows.to_batches() if len(rows) else []
    if remainder:
        yield pa.Table.from_batches(remainder).combine_chunks()
