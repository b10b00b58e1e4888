"""Read JSON Lines, and .json files: JSON Lines, a list of rows, a graph document, or JSON-LD."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from pyoxigraph import RdfFormat

from aeke.formats import columnar, columns, json_graphs, rdf, records
from aeke.formats.cells import cast_to_text, to_text
from aeke.formats.config import MAX_LINE_BYTES
from aeke.formats.extracted import get_source_text, list_keyed_documents
from aeke.formats.grid import read_rows
from aeke.formats.job import Job, ReadTables
from aeke.formats.lines import Block, read_line_blocks
from aeke.formats.positional_layout import infer_positional_layout
from aeke.formats.rdf_limits import MAX_DEPTH, exceeds_json_depth
from aeke.formats.tables import interpret_rows

SAMPLE_LINES = 100
TOO_DEEP = f"the JSON is nested over the limit of {MAX_DEPTH} levels"


class SpelledFloat(float):
    """A float that keeps its source text: as ids, 7.0 and 7 differ."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


DECODER = json.JSONDecoder(parse_float=SpelledFloat)
ARROW_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), SpelledFloat: pa.float64()}


def read_json(job: Job) -> Iterator[ReadTables]:
    with job.open_utf8() as stream:
        start = stream.read(2**16).lstrip()
        if job.input.extension in (".jsonl", ".ndjson") and not re.match(rb"\[\s*\{", start):
            return _read_lines(job)
        line, _, rest = start.partition(b"\n")
        if not rest:
            line += stream.readline(MAX_LINE_BYTES)
            rest = stream.read(2**16)
    if _is_json_ld(line + b"\n" + rest, job):
        return rdf.read_rdf(job, RdfFormat.JSON_LD)
    first = _try_decode(line.decode(errors="replace"))
    is_row = isinstance(first, dict) and not (
        json_graphs.find_graphs(first) or _list_documents(job, first)
    )
    has_more_values = first is not None and rest.strip()
    return _read_lines(job) if is_row or has_more_values or not start else _read_document(job)


def _is_json_ld(start: bytes, job: Job) -> bool:
    """Return whether the file has JSON-LD keywords, other than as a table's columns or values."""
    if not any(keyword in start for keyword in (b'"@context"', b'"@graph"', b'"@id"')):
        return False
    try:
        first = DECODER.raw_decode(start.decode(errors="replace").lstrip("[ \t\r\n"))[0]
    except (ValueError, RecursionError):  # the first object extends past `start`
        return True
    if not isinstance(first, dict):
        return False
    layout = columns.match_header(list(first), job)
    is_table = json_graphs.find_graphs(first) or (layout is not None and "head" in layout.fields)
    return "@context" in first or "@graph" in first or not is_table


def _list_documents(job: Job, value: Any) -> list[tuple[str, str]]:
    """Return the id and the text of each document, if `value` maps one to the other."""
    is_expected = job.input.role == "documents" and not get_source_text(value)
    return list_keyed_documents(value, allows_strings=is_expected)


def _read_document(job: Job) -> Iterator[ReadTables]:
    job.notes["format"] = "JSON"
    content = job.read_document()
    if exceeds_json_depth(content):
        raise job.build_error(f"{TOO_DEEP}. Flatten it.")
    text = content.decode()
    del content
    try:
        document = DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise job.build_error(f"not valid JSON ({error})", getattr(error, "lineno", None)) from None
    del text
    graphs = json_graphs.find_graphs(document)
    has_text = get_source_text(document[0] if isinstance(document, list) and graphs else document)
    if not graphs and (documents := _list_documents(job, document)):
        job.counts["rows"] += len(documents)
        yield {"documents": pa.table([*zip(*documents, strict=True)], ["document", "text"])}
    elif len(graphs) == 1 and set(map(type, graphs[0][1])) == {list} and not has_text:
        # Rows, perhaps with a header.
        nodes, _ = json_graphs.normalize_graph(job, graphs[0][0], [])
        yield from json_graphs.read_graph(job, list(enumerate(nodes, 1)), [])
        yield from columnar.read_list(job, graphs[0][1])
    elif graphs:
        nodes, edges = json_graphs.list_graph_records(job, document)
        job.notes["json_layout"] = "graphs" if has_text else "graph"
        yield from json_graphs.read_graph(job, list(enumerate(nodes, 1)), list(enumerate(edges, 1)))
    elif not isinstance(document, list):
        raise job.build_error(
            "expected a list of rows, or a list of edges under one of the keys"
            f" {', '.join(json_graphs.EDGE_LISTS)}."
        )
    elif set(map(type, document)) == {dict} and _has_graph_shape(document[:SAMPLE_LINES]):
        yield from json_graphs.read_mixed_records(job, list(enumerate(document, 1)))
    else:
        yield from columnar.read_list(job, document)


def _has_graph_shape(rows: Iterable[Any]) -> bool:
    return any(isinstance(row, dict) and json_graphs.has_graph_shape(row) for row in rows)


def _read_lines(job: Job) -> Iterator[ReadTables]:
    keys: dict[str, None] = {}  # any line may add a key
    positional, is_graph = None, False
    for block in read_line_blocks(job):
        nonblank = np.flatnonzero(~block.match_lines(r"^\s*$"))
        if not len(nonblank):
            continue
        job.notes["format"] = "JSON Lines"
        sample = [_try_decode(block.get_line(index).decode()) for index in nonblank[:SAMPLE_LINES]]
        if not keys and not is_graph and (positional or isinstance(sample[0], list)):
            lists = _decode_lines(job, block, nonblank, list)
            rows = [(line, list(map(to_text, row))) for line, row in lists]
            if positional is None:
                positional = infer_positional_layout([row for _, row in rows], job)
                if positional.header is not None:
                    job.header_line = rows.pop(0)[0]
            yield from read_rows(job, positional, iter(rows))
            continue
        sample = [record for record in sample if isinstance(record, dict)]
        is_graph = is_graph or _has_graph_shape(sample)
        if not is_graph:
            job.notes["json_layout"] = "rows"
            keys |= dict.fromkeys(chain.from_iterable(sample))
            tables = _read_uniform(job, block, nonblank, list(keys), sample) if keys else None
            if tables is not None:
                yield tables
                continue
        objects = _decode_lines(job, block, nonblank, dict)
        if is_graph := is_graph or any(json_graphs.is_node(row) for _, row in objects):
            yield from json_graphs.read_mixed_records(job, objects)
        else:
            keys |= dict.fromkeys(records.list_keys(objects))
            yield from records.read_rows(job, objects, list(keys))


def _read_uniform(
    job: Job, block: Block, nonblank: np.ndarray, keys: list[str], sample: list[dict[str, Any]]
) -> ReadTables | None:
    """Parse `block` with pyarrow. Return None unless it has only the keys and types of `sample`."""
    layout = columns.infer_named_layout(
        keys, job, [[to_text(row.get(key)) for key in keys] for row in sample]
    )
    types = {}
    for key, name in zip(keys, layout.names, strict=True):
        seen = {type(record[key]) for record in sample if record.get(key) is not None} or {str}
        if seen == {int, SpelledFloat}:
            seen = {SpelledFloat}
        kind = seen.pop() if len(seen) == 1 else None
        if kind not in ARROW_TYPES or (kind is SpelledFloat and name in layout.ids):
            return None
        types[key] = ARROW_TYPES[kind]
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block.text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.text) + 1),
            pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    if len(table) != len(nonblank):
        return None
    cells = [cast_to_text(column.combine_chunks()) for column in table.columns]
    return interpret_rows(
        job, layout, nonblank + block.first, dict(zip(layout.names, cells, strict=True))
    )


def _decode_lines(
    job: Job, block: Block, nonblank: np.ndarray, kind: type
) -> list[tuple[int, Any]]:
    """Return the number and the value of each of the lines `nonblank`. Reject any not of `kind`."""
    values = []
    texts = block.lines.take(nonblank).to_pylist()
    for line, text in zip((nonblank + block.first).tolist(), texts, strict=True):
        record = _try_decode(text)
        if isinstance(record, kind):
            values.append((line, record))
        else:
            noun = "object" if kind is dict else "array"
            problem = TOO_DEEP if _is_too_deep(text) else f"not one whole JSON {noun}"
            job.reject_row(line, problem, text.rstrip("\r\n"))
    return values


def _is_too_deep(text: str) -> bool:
    return text.count("[") + text.count("{") > MAX_DEPTH and exceeds_json_depth(text.encode())


def _try_decode(text: str) -> Any:
    try:
        return None if _is_too_deep(text) else DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
