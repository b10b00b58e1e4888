"""Write a version as a directory that `dgl.data.CSVDataset` loads. Needs neither DGL nor torch.

The CSV files hold only numbers, because pandas would read an id such as 007 or NA as a number or as
missing. The user's ids are in JSON Lines files beside them.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import require
from aeke.formats.outputs import DGL_HEADER
from aeke.formats.writing import write_table
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.workflows.destinations import check_output_path
from aeke.workflows.graph_arrays import GraphArrays, load_graph_arrays

BATCH_ROWS = 1 << 13
META_FILE = "meta.yaml"
META_HEADER = f"{DGL_HEADER} Another export replaces these files.\n"
META_TEMPLATE = """\
dataset_name: {dataset_name}
node_data:
  - {{file_name: nodes.csv, ntype: _N}}
edge_data:
  - {{file_name: edges.csv, etype: [_N, _E, _N]}}
"""
INCOMPLETE_META = "error: the export did not finish\n"
DATASET_NAME_PATTERN = r"aeke_[0-9a-f]{16}"


def export_dgl_dataset(manifest: Manifest, output_directory: str | os.PathLike[str]) -> int:
    """Write the dataset, and return its number of edges."""
    directory = Location.of(output_directory)
    arrays = load_graph_arrays(manifest)
    edge_count = len(arrays.triples)
    require(
        min(edge_count, arrays.node_count) >= 2,
        "dgl.data.CSVDataset cannot load fewer than 2 edges or 2 nodes, and the graph has "
        f"{edge_count} and {arrays.node_count}. Use to_dgl() for it.",
    )
    tables = {
        "nodes.csv": _generate_node_batches(arrays),
        "edges.csv": _generate_edge_batches(arrays),
        "entities.jsonl": _generate_name_batches("node_id", arrays.entity_names),
        "relations.jsonl": _generate_name_batches("relation", arrays.relation_names),
    }
    _check_output_files(manifest, directory, [META_FILE, *tables])

    # Until every table is written, meta.yaml marks the files as an export's and does not load.
    meta_file = directory / META_FILE
    dataset_name = _compute_dataset_name(arrays)
    meta_file.write_bytes((META_HEADER + INCOMPLETE_META).encode())
    for file_name, batches in tables.items():
        first = next(batches)
        reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
        write_table(reader, directory / file_name)
    _remove_dgl_caches(directory)
    meta_file.write_bytes((META_HEADER + META_TEMPLATE.format(dataset_name=dataset_name)).encode())
    return edge_count


def _check_output_files(manifest: Manifest, directory: Location, file_names: list[str]) -> None:
    """Refuse to replace any file but those of an earlier DGL export."""
    meta_file = directory / META_FILE
    header = META_HEADER.rstrip().encode()
    has_meta_file = meta_file.fs.isfile(meta_file.path)
    is_earlier_export = has_meta_file and meta_file.read_bytes().startswith(header)
    for file in (directory / name for name in file_names):
        require(
            is_earlier_export or not file.exists(),
            f"{file} exists and is not from `aeke export --what dgl`. Export to another directory.",
        )
        check_output_path(manifest.root, file, table=False)


def _compute_dataset_name(arrays: GraphArrays) -> str:
    """CSVDataset caches a graph under its dataset's name, so the name depends on the content."""
    digest = hashlib.sha256(str(arrays.node_count).encode())
    for array in (arrays.triples, arrays.confidences, arrays.embeddings):
        if array is not None:
            for rows in _split_rows(len(array)):
                digest.update(array[rows].tobytes())
    return f"aeke_{digest.hexdigest()[:16]}"


def _remove_dgl_caches(directory: Location) -> None:
    """Remove the NAME/NAME.bin that CSVDataset saved for earlier exports: each is a whole graph."""
    for child in directory.list_children():
        is_dataset_name = re.fullmatch(DATASET_NAME_PATTERN, child.name)
        if is_dataset_name and child.list_children() == [child / f"{child.name}.bin"]:
            child.remove()


def _split_rows(row_count: int) -> Iterator[slice]:
    for start in range(0, row_count, BATCH_ROWS):
        yield slice(start, min(start + BATCH_ROWS, row_count))


def _generate_node_batches(arrays: GraphArrays) -> Iterator[pa.RecordBatch]:
    for rows in _split_rows(arrays.node_count):
        columns = {"node_id": np.arange(rows.start, rows.stop)}
        if arrays.embeddings is not None:
            columns["embedding"] = _format_vectors(arrays.embeddings[rows])
        yield pa.record_batch(columns)


def _generate_edge_batches(arrays: GraphArrays) -> Iterator[pa.RecordBatch]:
    for rows in _split_rows(len(arrays.triples)):
        heads, relations, tails = arrays.triples[rows].T
        confidences = _format_floats(arrays.confidences[rows])
        yield pa.record_batch(
            {"src_id": heads, "dst_id": tails, "relation": relations, "confidence": confidences}
        )


def _generate_name_batches(index_column: str, names: pa.ChunkedArray) -> Iterator[pa.RecordBatch]:
    for rows in _split_rows(len(names)):
        indices = np.arange(rows.start, rows.stop)
        yield pa.record_batch({index_column: indices, "id": names[rows].combine_chunks()})


def _format_floats(values: np.ndarray) -> pa.Array:
    """Write 1 as 1.0: CSVDataset would load a column of whole numbers as integers."""
    texts = pa.array(values.ravel()).cast(pa.string())
    return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")


def _format_vectors(vectors: np.ndarray) -> pa.Array:
    """Return each row as a Python list literal, which is what CSVDataset parses."""
    offsets = np.arange(0, vectors.size + 1, vectors.shape[1], dtype=np.int32)
    elements = pc.binary_join(pa.ListArray.from_arrays(offsets, _format_floats(vectors)), ",")
    return pc.binary_join_element_wise("[", elements, "]", "")
