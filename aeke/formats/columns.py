"""Find a table's header, and infer its layout from the column names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from aeke.formats.column_names import (
    FIELDS,
    make_distinct,
    match_fields,
    match_markers,
    normalize_name,
)
from aeke.formats.columns_option import (
    create_layout_error,
    get_requested_columns,
    get_requested_positions,
    resolve_requested_columns,
)
from aeke.formats.config import MAX_COLUMNS
from aeke.formats.extracted import NON_RELATION_NAMES
from aeke.formats.job import Job
from aeke.formats.layout import (
    Layout,
    check_width,
    get_modal_width,
    get_table_kind,
    is_data,
    is_numeric,
)
from aeke.formats.positional_layout import infer_positional_layout
from aeke.formats.verdict_columns import DUPLICATE_SCOPE, ENTITY_SCOPE, find_extra_columns
from aeke.store.schemas import TRIPLE_COLUMNS

MAX_TITLE_LINES = 50
SAMPLE_ROWS = 1000
SPARQL_VARIABLES = ["s", "p", "o"]  # a file with only this row is a query result with no rows
# Names of the id column of a wide table, which has a column for each attribute.
_WIDE_KEYS = ("entity", "id", "entityid", "node", "nodeid", "item", "name", "uri", "iri", "qid")

# The column names that pandas, Polars, DuckDB and Spark generate for a file without a header.
NUMBERED = re.compile(r"(column_?|_c|f)?\d+")


def match_header(cells: Sequence[str], job: Job) -> Layout | None:
    """Return the layout that `cells` describe, or None if they are not a header."""
    kind = get_table_kind(job)
    names = make_distinct(cells)
    marked = match_markers(names)
    describes_nodes = kind in ("triples", "attributes", "types", "names")
    # An edge's own `:ID` or `~id` is an extra column.
    has_edges = {"head", "tail"} & set(marked) or tuple(names[:3]) == TRIPLE_COLUMNS
    if describes_nodes and "entity" in marked and not has_edges:
        return Layout("nodes", names, {"entity": marked["entity"]})
    chosen = resolve_requested_columns(names, job)
    # KGX gives a node several categories in one cell.
    if chosen is not None and not (kind in ("types", "names") and {"id", "category"} <= set(names)):
        kinds = [kind]
        if kind in ("attributes", "types", "names"):  # a graph may serve as a side file
            kinds.insert(0 if "node1" in names else 1, "triples")
        if kind == "triples" and {"id", "text", "n_tokens"} <= set(names):
            kinds.append("documents")  # GraphRAG's text units
        extra_names: set[str] = set()
        if kind == "labels":
            extra_names = find_extra_columns(names, FIELDS[kind][1], job.graph_columns)
            if layout := _match_entity_verdicts(names):
                return layout
        for candidate in kinds:
            fields = match_fields(
                [name for name in names if name not in extra_names], candidate, chosen
            )
            # Edges that have no relation column take the relation from their file's name.
            other_names = {normalize_name(name) for name in names if name not in fields.values()}
            is_untyped = candidate == "triples" and (
                "head" in marked
                or "relation" in chosen
                or (kind == "triples" and other_names <= NON_RELATION_NAMES)
            )
            if set(FIELDS[candidate][0]) - set(fields) <= ({"relation"} if is_untyped else set()):
                return Layout(candidate, names, fields)
    if describes_nodes and (key := _find_node_key(names, kind)):
        return Layout("nodes", names, {"entity": key})
    return None


def _match_entity_verdicts(names: list[str]) -> Layout | None:
    """Return the layout if `names` are those of verdicts on entities, or on pairs of duplicates."""
    known = {normalize_name(name): name for name in reversed(names)}
    fields = match_fields(names, "labels", {})
    if "entity" not in known or "verdict" not in fields or {"head", "tail"} <= fields.keys():
        return None
    ends = {"head": known["entity"]}
    if "duplicateof" in known:
        ends |= {"tail": known["duplicateof"]} | (
            {"relation": known["kind"]} if "kind" in known else {}
        )
    elif "relation" in fields and "scope" not in fields:
        return None  # a table of patterns, whose entity is only a part of the finding
    others = {field: name for field, name in fields.items() if field not in TRIPLE_COLUMNS}
    scope = DUPLICATE_SCOPE if "tail" in ends else ENTITY_SCOPE
    return Layout("labels", names, ends | others, detected_dialect=scope)


def infer_named_layout(
    names: Sequence[str], job: Job, sample: Sequence[Sequence[str]] = ()
) -> Layout:
    """Return the layout for the column `names` of a format that always has them."""
    check_width(len(names), job)
    if layout := match_header(names, job):
        return layout
    if job.input.role == "attributes" and (key := _find_wide_key(make_distinct(names))):
        return Layout("nodes", make_distinct(names), {"entity": key})
    if names and (all(map(NUMBERED.fullmatch, names)) or get_requested_positions(job)):
        layout = infer_positional_layout(sample or [["?"] * len(names)], job)
        if len(layout.names) == len(names):
            return layout
    raise create_layout_error(names, sample, job)


def find_header(sample: Sequence[Sequence[str]], job: Job) -> Layout | None:
    """Return the layout of the first header among the rows of `sample`, if there is one."""
    for index, row in enumerate(sample[: MAX_TITLE_LINES + 1]):
        layout = match_header(row, job) if len(row) <= MAX_COLUMNS else None
        if layout is None:
            continue
        full_above = sum(
            _count_filled_cells(above) >= max(_count_filled_cells(row), 2)
            for above in sample[:index]
        )
        has_letters = all(len(name) == 1 for name in layout.fields.values())
        is_empty_result = len(sample) == 1 and job.input.location and [*row] == SPARQL_VARIABLES
        is_ambiguous = has_letters and not (get_requested_columns(job) or is_empty_result)
        if is_ambiguous and (full_above or is_data(row, sample[index + 1 :])):
            continue
        if not get_requested_columns(job) and _resembles_data_row(layout, row, sample, job):
            if (
                layout.kind == "nodes"
                or (layout.is_in_default_order and len(row) == 3)
                or get_requested_positions(job)
            ):
                continue
            raise job.build_error(
                f"the row {', '.join(row)!r} looks like a header, but other rows have its cells as"
                " ids. If it is one, name its columns, as in --columns head=from,tail=to. If it is"
                " data, give --columns head,relation,tail."
            )
        if full_above and (
            layout.kind not in ("triples", "labels") or get_requested_positions(job)
        ):
            continue
        if full_above > 1:
            raise job.build_error(
                f"the row {', '.join(row)!r} looks like a header, but the rows above it look like"
                " data. Move it to the top or, if it is data, give --columns head,relation,tail."
            )
        return replace(layout, header=index)
    return _find_wide_header(sample) if job.input.role == "attributes" else None


def _find_wide_key(names: list[str]) -> str | None:
    """Return the id column, in any position, of a table with a column for each attribute."""
    known = {normalize_name(name): name for name in reversed(names)}
    keys = (known[key] for key in _WIDE_KEYS if key in known)
    return None if {"attribute", "value"} & known.keys() else next(keys, None)


def _find_wide_header(sample: Sequence[Sequence[str]]) -> Layout | None:
    """Return the layout if the first row names attributes, and not just one of an entity."""
    if len(sample) < 2 or not 1 < len(sample[0]) == get_modal_width(sample, 1) <= MAX_COLUMNS:
        return None
    names = make_distinct(sample[0])
    rows = [row for row in sample[1:] if len(row) > 1]
    if is_data(sample[0], rows):
        return None
    key = _find_wide_key(names)
    # In a table of entity, attribute and value, the second column is not numeric.
    is_wide = is_numeric([row[1] for row in rows]) and not is_numeric(names[1:2])
    if is_wide or len(names) > 4 or (key and not any(is_numeric([name]) for name in names)):
        return Layout("nodes", names, {"entity": key or names[0]}, header=0)
    return None


def _find_node_key(names: list[str], kind: str) -> str | None:
    """Return the id column, if `names` are the header of a table of nodes."""
    normalized = list(map(normalize_name, names))
    if "tail" in match_fields(names, "triples", {}) or {"attribute", "value"} & set(normalized):
        return None
    if kind == "attributes" and len(names) > 1 and normalized[0] in _WIDE_KEYS:
        return names[0]
    if "humanreadableid" in normalized and (title := {"title", "name"} & set(names)):
        return max(title)  # by which GraphRAG's relationships refer to an entity
    if {"nodeindex", "nodename"} <= set(normalized):
        return names[normalized.index("nodeindex")]
    if "id" in normalized and {"category", "name", "label", "labels"} & set(normalized):
        return names[normalized.index("id")]
    return None


def _count_filled_cells(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _resembles_data_row(
    layout: Layout, row: Sequence[str], sample: Sequence[Sequence[str]], job: Job
) -> bool:
    """Return whether the cells of the header-like `row`, such as e1, rel, e2, recur in `sample`."""
    words = list(map(normalize_name, row))

    def recurs_in(cell: int, *indices: int) -> bool:
        same = (
            other
            for other in sample
            if any(row[cell] in other[index : index + 1] for index in indices)
        )
        return any(list(map(normalize_name, other)) != words for other in same)

    if layout.kind == "nodes":  # the attribute of `item, colour, red`
        return job.input.role == "attributes" and len(row) in (2, 3) and recurs_in(1, 1)
    if job.input.role != "triples" or "relation" not in layout.fields:
        return False
    head, relation, tail = (layout.names.index(layout.fields[name]) for name in TRIPLE_COLUMNS)
    return recurs_in(relation, relation) and (
        recurs_in(head, head, tail) or recurs_in(tail, head, tail)
    )
