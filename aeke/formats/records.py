"""Read nodes and edges that are dictionaries, as in JSON and GraphML."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain
from typing import Any

import numpy as np
import pyarrow as pa

from aeke.formats import columns
from aeke.formats.cells import to_text, to_text_array
from aeke.formats.column_names import make_distinct
from aeke.formats.columns_option import suggest_columns
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import Layout, check_width
from aeke.formats.tables import interpret_rows

BATCH_ROWS = 2**16
ID_KEYS = ("id", "@id", "_id", "~id", "key", "name", "title")  # in order of preference

type Record = dict[str, Any]
type NumberedRecords = Sequence[tuple[int, Record]]  # each with its line


def list_keys(records: NumberedRecords) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(record for _, record in records)))


def get_id_key(keys: Sequence[str] | Record) -> str | None:
    return next((key for key in ID_KEYS if key in keys), None)


def read_nodes(job: Job, nodes: NumberedRecords) -> Iterator[ReadTables]:
    if not nodes:
        return
    keys = list_keys(nodes)
    check_width(len(keys), job)
    names = make_distinct(keys)
    if not (id_key := get_id_key(names)):
        raise job.build_error(f"the nodes have none of the keys {', '.join(ID_KEYS)}.", nodes[0][0])
    yield from _read_records(job, Layout("nodes", names, {"entity": id_key}), keys, nodes)


def read_rows(
    job: Job, records: NumberedRecords, keys: list[str], are_edges: bool = False
) -> Iterator[ReadTables]:
    """Read `records` as a table with the columns `keys`.

    If they `are_edges` and no column can be their relation, it is named after the file.
    """
    if not records:
        return
    sample = [[to_text(row.get(key)) for key in keys] for _, row in records[: columns.SAMPLE_ROWS]]
    names, layout = list(map(str, keys)), None
    if are_edges and not job.config.columns and not suggest_columns(keys, sample)["relation"]:
        untyped_job = Job(job.input, replace(job.config, columns="relation="))
        layout = columns.match_header(keys, untyped_job)
    yield from _read_records(
        job, layout or columns.infer_named_layout(names, job, sample), keys, records
    )


def _read_records(
    job: Job, layout: Layout, keys: list[str], records: NumberedRecords
) -> Iterator[ReadTables]:
    for batch in batched(records, BATCH_ROWS):
        values = {
            name: [row.get(key) for _, row in batch]
            for key, name in zip(keys, layout.names, strict=True)
        }
        is_valid = np.ones(len(batch), bool)
        for name in layout.ids:
            if {dict, list} & set(map(type, values[name])):
                values[name] = list(map(_get_id, values[name]))
                for index, value in enumerate(values[name]):
                    if isinstance(value, list | dict) and is_valid[index]:
                        line, record = batch[index]
                        job.reject_row(line, f"{name} holds several values", to_text(record))
                        is_valid[index] = False
        mask, lines = pa.array(is_valid), np.array([line for line, _ in batch], np.int64)
        cells = {name: to_text_array(column).filter(mask) for name, column in values.items()}
        yield interpret_rows(job, layout, lines[is_valid], cells)


def _get_id(value: Any) -> Any:
    """Return the id of a node that is written as an object, and any other `value` as it is."""
    return value[key] if isinstance(value, dict) and (key := get_id_key(value)) else value
