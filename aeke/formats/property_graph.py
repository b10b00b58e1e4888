"""Read tables with a row for each node, as KGX, Neo4j and Gremlin write them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats import kgtk
from aeke.formats.cells import NULL, matches_all, nullify_empty, replace_column
from aeke.formats.column_names import MARKER_PATTERNS
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import Layout
from aeke.formats.node_labels import choose_label_column
from aeke.formats.vocabulary import rank_labels

# The columns that hold a node's types, and a pattern for what separates several.
TYPE_COLUMNS = {
    "Neo4j APOC": {"_labels": ":"},
    "neo4j-admin": {":label": "[;|]"},
    "Gremlin": {"~label": ";"},
    "": dict.fromkeys(
        ["category", "type", "labels", "kind", "entity_type", "entitytype", "node_type", "labelv"],
        r"\|",
    ),
}
NAME_COLUMNS = ("name", "title", "label", "lbl", "node_name")  # in order of preference
# The quotes that BioCypher and the Neo4j Browser put around every string, inside CSV's own.
STRING_QUOTES = {"neo4j-admin": "'", "Neo4j Browser": '"'}

_TYPES = "int|long|float|double|bool|boolean|byte|short|char|string|point|date|time|datetime"
_TYPED = re.compile(
    rf"(?P<name>.+):(?P<type>{_TYPES}|local(date)?time|duration)(\(\w+\))?(?P<list>\[\])?(\{{.*\}})?",
    re.IGNORECASE,
)


def interpret_node_rows(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    """Return the types, names and attributes of the nodes in `rows`."""
    key = layout.fields["entity"]
    ids, is_kgx = rows[key], key == "id" and "category" in layout.names
    types, attributes, literals, labels = [], [], [], {}
    for column in rows.column_names:
        marker = column.lower()
        if layout.dialect == "neo4j-admin":  # these may have a name before the colon
            marker = ":" + marker.rpartition(":")[2]
        if column == key or marker == ":ignore":
            continue
        if separator := TYPE_COLUMNS.get(layout.dialect, {}).get(marker):
            types.append(
                explode_cells(ids, rows[column], separator).rename_columns(["entity", "type"])
            )
            continue
        typed = _TYPED.fullmatch(column)
        name = typed["name"] if typed else column
        if layout.tabs and matches_all(rows[column], kgtk.STRING_LIST):
            literals.append(kgtk.parse_literals(ids, pa.repeat(name, len(ids)), rows[column]))
            continue
        if name.lower() in NAME_COLUMNS:
            cells = rows[column]  # a merge of KGX graphs lists each name
            labels[name.lower()] = (
                pc.replace_substring_regex(cells, r"\|.*", "") if is_kgx else cells
            )
            continue
        separator = r"\|" if is_kgx and name != "description" else None
        values = explode_cells(ids, rows[column], "[;|]" if typed and typed["list"] else separator)
        datatype = typed["type"].lower() if typed else NULL
        values = values.append_column("attribute", pa.repeat(name, len(values)))
        attributes.append(values.append_column("datatype", pa.repeat(datatype, len(values))))

    name_tables = [parsed["name_statements"] for parsed in literals]
    label_columns = [labels[name] for name in NAME_COLUMNS if name in labels]
    if chosen := choose_label_column(job, key, rows, any(map(len, [*labels, *name_tables]))):
        label_columns.insert(0, rows[chosen])
        job.notes["columns"] = layout.fields | {"name": chosen}
    if label_columns:
        label = pc.coalesce(*label_columns)
        name_tables.append(rank_labels(ids, label, pa.nulls(len(ids), pa.string())))
        for name, cells in labels.items():  # a name column that was not chosen is an attribute
            values = explode_cells(ids, pc.if_else(pc.equal(cells, label), NULL, cells), None)
            values = values.append_column("attribute", pa.repeat(name, len(values)))
            attributes.append(values.append_column("datatype", pa.repeat(NULL, len(values))))
    attributes += [parsed["attribute_statements"] for parsed in literals]
    job.counts["literals"] += sum(map(len, [*attributes, *name_tables]))
    tables = {"name": name_tables, "type": types, "attribute": attributes}
    return {
        f"{kind}_statements": pa.concat_tables(parts, promote_options="default")
        for kind, parts in tables.items()
        if parts
    }


def interpret_end_columns(rows: pa.Table) -> ReadTables:
    """Return the names and types that a PrimeKG table repeats beside each end of its `rows`."""
    expected = [[f"{end}_{part}" for part in ("index", "name", "type")] for end in "xy"]
    if not {*expected[0], *expected[1]} <= set(rows.column_names):
        return {}
    keys = ["entity", "label", "type"]
    nodes = pa.concat_tables(rows.select(end).rename_columns(keys) for end in expected)
    nodes = nodes.group_by(keys, use_threads=False).aggregate([])
    return {
        "name_statements": rank_labels(
            nodes["entity"], nodes["label"], pa.nulls(len(nodes), pa.string())
        ),
        "type_statements": nodes.drop_columns("label").drop_null(),
    }


def normalize_cells(layout: Layout, rows: pa.Table) -> pa.Table:
    """Return `rows` without Neo4j's string quotes, and with each neo4j-admin id in one column.

    Under `:ID(Person)`, node 1 is Person:1. The parts of a composite id are joined by colons.
    """
    if quote := STRING_QUOTES.get(layout.dialect):
        for name in layout.names:
            if matches_all(rows[name], f"(?s)^{quote}.*{quote}$"):
                unquoted = pc.utf8_slice_codeunits(rows[name], 1, -1)
                rows = replace_column(rows, name, nullify_empty(unquoted))
    if layout.dialect != "neo4j-admin":
        return rows
    for field in layout.fields.keys() & {"head", "tail", "entity"}:
        key = layout.fields[field]
        marked = filter(MARKER_PATTERNS[field].fullmatch, layout.names)
        parts = [name for name in marked if get_id_space(name) == get_id_space(key)]
        parts = parts if key in parts else [key]
        cells = [rows[name] for name in parts]
        spellings = [cells]
        if field == "entity" and len(parts) > 1:  # an edge may concatenate them in one column
            spellings.append([pc.binary_join_element_wise(*cells, "")])
        ids = (pc.binary_join_element_wise(*get_id_space(key), *cells, ":") for cells in spellings)
        rows = pa.concat_tables(replace_column(rows, key, column) for column in ids)
        rows = rows.drop_columns([name for name in parts if name != key])
    return rows


def get_id_space(column: str) -> list[str]:
    """Return the id space in the name `column`, as a list of one or none."""
    return re.findall(r"ID\((.+)\)", column, re.IGNORECASE)


def explode_cells(ids: pa.ChunkedArray, cells: pa.ChunkedArray, separator: str | None) -> pa.Table:
    """Return a row for each value in `cells`. `separator` is a pattern."""
    if separator:
        # JSON and Parquet hold lists, which arrive as JSON text.
        listed = pc.match_substring_regex(cells, r'^\[(".*")?\]$')
        items = pc.replace_substring(pc.utf8_trim(cells, '[]"'), '", "', "\0")
        items = pc.if_else(listed, items, pc.replace_substring_regex(cells, separator, "\0"))
        lists = pc.split_pattern(items.combine_chunks(), "\0")
        ids = ids.take(pc.list_parent_indices(lists))
        cells = pc.utf8_trim_whitespace(lists.flatten())
    return pa.table({"entity": ids, "value": cells}).filter(pc.not_equal(cells, ""))
