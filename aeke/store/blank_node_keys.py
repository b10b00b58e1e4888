"""Keys by which a blank node of one version is found in another, whatever its id there."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.store.blank_node_hashing import (
    CONTENT_LABEL,
    Occurrences,
    compute_fingerprints,
    hash_texts,
    rank_within_groups,
)
from aeke.store.cache import get_or_build_cache
from aeke.store.legacy_ids import NUMBERED_LABEL, to_legacy_iris
from aeke.store.manifest import Manifest

KEYS = pa.schema({"name": pa.string(), "key": pa.string(), "has_twin": pa.bool_()})
KEYS_FILE = "keys.parquet"
# For each table of the read stage, the columns that can hold a blank node, and its other columns.
STATEMENT_COLUMNS = {
    "statements": (["head", "tail", "source"], ["relation"]),
    "attribute_statements": (["entity"], ["attribute", "value", "datatype"]),
    "name_statements": (["id"], ["label", "rank"]),
    "ontology": (["subject", "object"], ["rule"]),
}


def load_keys(manifest: Manifest) -> pa.Table:
    """Return the keys of a version's blank nodes, with the schema KEYS. They are cached.

    Every node has a fingerprint of its stored statements, which is how a verdict on a label finds
    it. A node with a content label has that as a key too, and there it comes first.
    """

    def write_keys(directory: Path) -> None:
        tables = [_compute_label_keys(manifest), _compute_statement_keys(manifest)]
        pq.write_table(pa.concat_tables(tables), directory / KEYS_FILE)

    return pq.read_table(
        get_or_build_cache(manifest, "prepare", "blank-nodes", write_keys) / KEYS_FILE
    )


def _compute_label_keys(manifest: Manifest) -> pa.Table:
    """Key each content label without its file's suffix, and number those that files share."""
    has_label = pc.field("present") & pc.match_substring_regex(pc.field("name"), CONTENT_LABEL)
    shards = [
        shard.filter(has_label) for shard in manifest.iter_shards("entities", ["name", "present"])
    ]
    names = pa.concat_tables(shards)["name"].combine_chunks().sort()
    labels = pc.replace_substring_regex(names, "@[0-9]+$", "")
    groups = labels.dictionary_encode().indices.to_numpy()
    counts = np.bincount(groups)[groups]
    ranks = rank_within_groups(groups)
    numbers = (pa.array(column).cast(pa.string()) for column in (ranks, counts))
    keys = pc.if_else(counts > 1, pc.binary_join_element_wise(labels, *numbers, "/"), labels)
    return pa.table([names, keys, counts > 1], schema=KEYS)


def _compute_statement_keys(manifest: Manifest) -> pa.Table:
    if not (batches := [batch for batch in _read_occurrences(manifest) if len(batch.labels)]):
        return KEYS.empty_table()
    fingerprints = compute_fingerprints(batches, f"{CONTENT_LABEL}|{NUMBERED_LABEL}")
    return fingerprints.rename_columns(KEYS.names).cast(KEYS)


def _read_occurrences(manifest: Manifest) -> Iterator[Occurrences]:
    read_stage = manifest.select_stages("read")
    roles = [report["role"] for report in read_stage.read_metadata.reports]
    for table, (node_columns, other_columns) in STATEMENT_COLUMNS.items():
        for part in read_stage.list_shards(table):
            if roles[int(part.name.split("-")[1])] == "triples":  # it is named TABLE-FILE-NUMBER
                rows = part.read_parquet([*node_columns, *other_columns])
                yield _find_occurrences(rows, node_columns)


def _find_occurrences(rows: pa.Table, node_columns: list[str]) -> Occurrences:
    masks = [pc.starts_with(rows[name], "_:").fill_null(False) for name in node_columns]
    is_blank = np.column_stack([mask.to_numpy() for mask in masks])
    has_blank = is_blank.any(axis=1)
    rows, is_blank = rows.filter(has_blank), is_blank[has_blank]
    texts = {
        name: rows[name].cast(pa.string()).fill_null("").combine_chunks()
        for name in rows.column_names
    }
    row_indices, column_indices = np.nonzero(is_blank)
    nodes = pa.concat_arrays([texts[name] for name in node_columns])
    for name, mask in zip(node_columns, is_blank.T, strict=True):
        texts[name] = pc.if_else(mask, "_:", to_legacy_iris(texts[name]))
    hashes = hash_texts(pc.binary_join_element_wise(*texts.values(), "\0"))
    return Occurrences(hashes, row_indices, nodes.take(column_indices * len(rows) + row_indices))
