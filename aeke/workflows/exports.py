"""Write a version's tables to a file, or as Parquet shards to a directory."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import get_args

import pyarrow as pa

from aeke.errors import require
from aeke.formats import tensors
from aeke.formats.writing import write_table
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.workflows.constraints import SHAPES_EXTENSION, stream_constraint_table, write_shapes
from aeke.workflows.destinations import check_output_path, is_directory_path, write_shards
from aeke.workflows.embeddings import flatten_embeddings, stream_embeddings
from aeke.workflows.export_names import What
from aeke.workflows.findings import FINDINGS, stream_ranked_findings
from aeke.workflows.ranking import stream_ranked_scores
from aeke.workflows.repairs import stream_ranked_repairs

RANKED_TABLES: dict[str, Callable[..., AbstractContextManager[pa.RecordBatchReader]]] = {
    "scores": stream_ranked_scores,
    "queue": partial(stream_ranked_scores, queue=True),
    "repairs": stream_ranked_repairs,
    **{what: partial(stream_ranked_findings, what) for what in FINDINGS},
    **{what: partial(stream_constraint_table, what) for what in ("constraints", "exceptions")},
}


def export_table(
    manifest: Manifest,
    to: str | os.PathLike[str],
    what: What,
    top: int | None,
    relation: str | None,
) -> int:
    """Return the number of rows written. The clean graph and the DGL dataset are not tables."""
    require(
        what in get_args(What), f"There is no export {what!r}: try {', '.join(get_args(What))}."
    )
    target, sharded = Location.of(to), is_directory_path(to)
    if what == "constraints" and target.name.endswith(SHAPES_EXTENSION):
        check_output_path(manifest.root, target, table=False)
        return write_shapes(manifest, target, top, relation)
    as_tensor = what.endswith("embeddings") and target.name.endswith(tensors.EXTENSION)
    check_output_path(manifest.root, target, sharded=sharded, table=not as_tensor)
    has_lists = sharded or as_tensor or target.name.endswith(".parquet")
    with _stream_table(manifest, what, top, relation, has_lists) as table:
        if sharded:
            return write_shards(table, target, what)
        return (tensors.write_vectors if as_tensor else write_table)(table, target)


@contextmanager
def _stream_table(
    manifest: Manifest, what: What, top: int | None, relation: str | None, has_lists: bool
) -> Iterator[pa.RecordBatchReader]:
    if what in RANKED_TABLES:
        with RANKED_TABLES[what](manifest, top, relation=relation) as batches:
            yield batches
        return
    require(top is None and relation is None, "`top` and `relation` choose scores, not embeddings.")
    batches = stream_embeddings(manifest, "entities" if what == "embeddings" else "relations")
    yield batches if has_lists else flatten_embeddings(batches)
