"""Resolve the names in curators' corrections to the graph's ids."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import replace_column
from aeke.graph.stored import StoredGraph
from aeke.store.schemas import DICTIONARIES, TEXT, TRIPLE_COLUMNS
from aeke.store.verdicts import CORRECTION
from aeke.workflows.name_lookup import describe_nearest_names, format_entries, match_names

MAX_DESCRIBED_QUERIES = 20  # each scans a dictionary


def resolve_corrections(
    graph: StoredGraph, verdicts: pa.Table, new_names: Collection[str] | bool = False
) -> tuple[pa.Table, list[dict[str, Any]]]:
    """Return `verdicts` with ids in their corrections, and a query for each row that has none.

    A queried row keeps its verdict and loses its correction. `new_names` are those that need not
    be in the graph, or True for all.
    """
    columns = dict[str, pa.ChunkedArray]()
    queries = dict[int, dict[str, Any]]()
    for part, column, dictionary in zip(TRIPLE_COLUMNS, CORRECTION, DICTIONARIES, strict=True):
        typed = pc.if_else(pc.equal(verdicts[column], verdicts[part]), None, verdicts[column])
        texts = pc.unique(typed.drop_null()).to_pylist()
        matches = match_names(graph, dictionary, texts)
        ids = list[str | None]()
        for text in texts:
            is_new = not matches[text] and (new_names is True or text in (new_names or ()))
            ids.append(text if is_new else matches[text][0][0] if len(matches[text]) == 1 else None)
        resolved = pa.array(ids, TEXT).take(pc.index_in(typed, pa.array(texts, TEXT)))
        columns[column] = pc.coalesce(resolved, verdicts[column])
        for index in pc.indices_nonzero(pc.and_(typed.is_valid(), resolved.is_null())).to_pylist():
            row = verdicts.slice(index, 1).to_pylist()[0]
            text = typed[index].as_py()
            problem = f"names several {dictionary}: {format_entries(matches[text])}. Give its id."
            if not matches[text]:
                is_described = len(queries) < MAX_DESCRIBED_QUERIES
                nearest = describe_nearest_names(graph, dictionary, text) if is_described else ""
                problem = f"is not in the graph. {nearest}".strip()
            message = (
                f"{row['location']}: the correction is left out: the {part} {text!r} {problem}"
            )
            subject = {name: row[name] for name in TRIPLE_COLUMNS}
            queries[index] = subject | {"column": column, "text": text, "message": message}
    is_queried = pc.is_in(pa.arange(0, len(verdicts)), pa.array(queries, pa.int64()))
    for name, values in columns.items():
        verdicts = replace_column(verdicts, name, pc.if_else(is_queried, None, values))
    return verdicts, [queries[index] for index in sorted(queries)]
