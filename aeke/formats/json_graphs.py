"""Read the JSON layouts of a graph: lists of nodes and edges, or mixed records of both kinds."""

from collections.abc import Iterator
from typing import Any

from aeke.formats import records
from aeke.formats.column_names import ALIASES, get_default_name, normalize_name
from aeke.formats.columns_option import get_array_fields
from aeke.formats.extracted import TEXT_NAMES, find_name, get_source_text
from aeke.formats.job import Job, ReadTables
from aeke.formats.records import NumberedRecords, Record

NODE_LISTS = ("nodes", "vertices", "entities")
EDGE_LISTS = ("edges", "links", "relationships", "rels", "relations", "triples", "triplets")
CONTAINERS = ("graphs", "graph", "elements")  # of OBO Graphs, JSON Graph Format and Cytoscape
PROPERTY_KEYS = ("properties", "attributes", "data")
NODE_KINDS = ("node", "entity", "vertex")  # under `type`, in a file that mixes nodes and edges
_TAIL_NAMES, _RELATION_NAMES = (set(ALIASES[field].split()) for field in ("tail", "relation"))


def find_graphs(value: Any) -> list[tuple[Any, list[Any]]]:
    """Return the nodes and the list of edges of each graph in `value`, without copying them."""
    if isinstance(value, list):
        # Only the first item is inspected, so that a long list of rows is not searched.
        first = find_graphs(value[0]) if value and isinstance(value[0], dict) else []
        return first and [*first, *(graph for item in value[1:] for graph in _require_graphs(item))]
    if not isinstance(value, dict):
        return []
    edge_lists = [value[key] for key in EDGE_LISTS if isinstance(value.get(key), list)]
    # A list of strings beside the edges is the vocabulary of relations.
    edge_lists = [e for e in edge_lists if not (e and isinstance(e[0], str))] or edge_lists
    if edge_lists and not _has_tail(value):
        nodes: Any = next(
            (value[key] for key in NODE_LISTS if isinstance(value.get(key), list | dict)), []
        )
        return [(nodes, edge_lists[0]), *(([], edges) for edges in edge_lists[1:])]
    if _has_tail(value):
        return []
    return [graph for key in CONTAINERS for graph in find_graphs(value.get(key))]


def _require_graphs(item: Any) -> list[tuple[Any, list[Any]]]:
    """Return the graphs in `item`. Anything else becomes an edge, so that it is reported."""
    has_only_nodes = isinstance(item, dict) and "nodes" in item
    return find_graphs(item) or [(item["nodes"], []) if has_only_nodes else ([], [item])]


def _has_tail(record: Record) -> bool:
    return not _TAIL_NAMES.isdisjoint(map(normalize_name, record))


def is_node(record: Record) -> bool:
    return record.get("type") in NODE_KINDS and not _has_tail(record)


def has_graph_shape(record: Record) -> bool:
    """Return whether `record` is anything but a flat row of a table."""
    has_nested_end = any(
        isinstance(v, dict) and normalize_name(k) in _TAIL_NAMES for k, v in record.items()
    )
    return has_nested_end or is_node(record) or bool(find_graphs(record))


def read_graph(job: Job, nodes: NumberedRecords, edges: NumberedRecords) -> Iterator[ReadTables]:
    """Read `nodes` and `edges`, whose properties may be in an inner object."""
    yield from records.read_nodes(job, [(line, _flatten_record(node)) for line, node in nodes])
    edges = [(line, _flatten_record(edge)) for line, edge in edges]
    known_keys = job.cache.setdefault("edge_keys", {})  # any batch may add a key
    known_keys |= dict.fromkeys(records.list_keys(edges))
    yield from records.read_rows(job, edges, list(known_keys), are_edges=True)


def read_mixed_records(job: Job, rows: NumberedRecords) -> Iterator[ReadTables]:
    """Read `rows`, each of which is a node, an edge or a whole graph."""
    nodes, edges = [], []
    for line, row in rows:
        if is_node(row):
            nodes.append((line, _drop_record_kind(row)))
            job.notes["json_layout"] = "rows"
        elif not any(map(row.__contains__, (*EDGE_LISTS, *CONTAINERS))) or not find_graphs(row):
            edges.append((line, row))
            job.notes["json_layout"] = "rows"
        else:
            graph_nodes, graph_edges = list_graph_records(job, row)
            nodes += [(line, node) for node in graph_nodes]
            edges += [(line, edge) for edge in graph_edges]
            job.notes.setdefault("json_layout", "graphs")
    return read_graph(job, nodes, edges)


def list_graph_records(job: Job, value: Any) -> tuple[list[Record], list[Record]]:
    """Return the nodes and the edges of all graphs in `value`. An edge gets its graph's text."""
    nodes, edges, fields = [], [], get_array_fields(job)
    for item in value if isinstance(value, list) else [value]:
        text = get_source_text(item)
        for listed_nodes, listed_edges in _require_graphs(item):
            named_edges = [_name_items(edge, fields) for edge in listed_edges]
            graph_nodes, graph_edges = normalize_graph(job, listed_nodes, named_edges)
            nodes += graph_nodes
            edges += [_add_text(edge, text) for edge in graph_edges] if text else graph_edges
    return nodes, edges


def _name_items(edge: Any, fields: list[str]) -> Any:
    """Convert an array to a record. One of the wrong length gets no tail, and so is rejected."""
    if not isinstance(edge, list):
        return edge
    record = dict.fromkeys(fields) | dict(zip(fields, edge, strict=False))
    return record if len(edge) == len(fields) else record | {"tail": None}


def _add_text(edge: Record, text: str) -> Record:
    return edge if find_name(list(edge), TEXT_NAMES) else edge | {"text": text}


def normalize_graph(job: Job, nodes: Any, edges: list[Any]) -> tuple[list[Record], list[Record]]:
    """Return `nodes` and `edges` as records, in which each edge names its ends by their ids."""
    if isinstance(nodes, dict):  # keyed by id
        nodes = [
            {"id": key} | (node if isinstance(node, dict) else {}) for key, node in nodes.items()
        ]
    nodes = [_drop_record_kind(node) if isinstance(node, dict) else {"id": node} for node in nodes]
    if edges and all(isinstance(edge, list) and len(edge) == 3 for edge in edges):
        edges = [{get_default_name(i): cell for i, cell in enumerate(edge)} for edge in edges]
    for edge in (edge for edge in edges if not isinstance(edge, dict)):
        raise job.build_error(f"an edge must be an object, got {repr(edge)[:80]}.")
    # D3 refers to a node by its index, where the ids are not numbers.
    ids = [node.get(records.get_id_key(node) or "", index) for index, node in enumerate(nodes)]
    ends = (edge.get(end) for edge in edges for end in ("source", "target"))
    has_named_nodes = all(isinstance(id_, str) for id_ in ids) and not all(map(str.isdigit, ids))
    if has_named_nodes and all(type(end) is int and 0 <= end < len(ids) for end in ends):
        edges = [edge | {end: ids[edge[end]] for end in ("source", "target")} for edge in edges]
    return nodes, edges


def _drop_record_kind(node: Record) -> Record:
    """Return `node` without a `type` that only says that it is a node."""
    return {key: value for key, value in node.items() if key != "type"} if is_node(node) else node


def _flatten_record(record: Record) -> Record:
    """Return `record` with its nested properties at the top level, prefixed if they collide."""
    for key in PROPERTY_KEYS:
        if isinstance(properties := record.get(key), dict):
            record = {name: value for name, value in record.items() if name != key}
            names = set(map(normalize_name, record))
            groups = (group for group in (_TAIL_NAMES, _RELATION_NAMES) if names & group)
            reserved = names.union(*groups) if _has_tail(record) else names
            for name, value in properties.items():
                record[f"{key}.{name}" if normalize_name(name) in reserved else name] = value
    return record
