"""Load the files of GraphRAG, LightRAG and LangChain as editable records, and write them back.

Each is held in memory, as the tool that wrote it holds it.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import IO, Any
from xml.dom import minidom

import pyarrow as pa
import pyarrow.parquet as pq

from aeke.formats import json_graphs
from aeke.formats.columns_option import get_array_fields
from aeke.formats.extracted import LIST_SEPARATOR
from aeke.formats.graph_edit import SUMMED_KEYS, RecordGraph, Triple
from aeke.formats.job import Job
from aeke.formats.json_lines import DECODER
from aeke.formats.reading import read_job_links
from aeke.formats.records import Record
from aeke.store.schemas import TRIPLE_COLUMNS

_ELEMENT = object()  # the key under which a record keeps its XML element


class GraphDocument:
    """An input whose `graphs` and `text_units` may be edited before it is written."""

    def __init__(self, job: Job, report: dict[str, Any]) -> None:
        self.job, self.report = job, report
        self.graphs: list[RecordGraph] = []
        self.text_units: list[Record] = []
        self._load_records()

    def _load_records(self) -> None:
        pass

    def write_files(self, kept: IO[bytes], removed: IO[bytes]) -> None:
        with self.job.open_stream() as stream:
            kept.write(stream.read())

    @property
    def _edge_keys(self) -> list[str]:
        return [self.report["columns"].get(part, "") for part in TRIPLE_COLUMNS]


class ParquetDocument(GraphDocument):
    """A table of edges, of nodes or of text units."""

    def _load_records(self) -> None:
        with self.job.open_seekable() as stream:
            table = pq.read_table(stream)
        self._schema, self._rows = table.schema, table.to_pylist()
        if self.report["links"]:
            triples = _list_triples(read_job_links(self.job), len(table))
            self.graphs = [RecordGraph([], self._rows, triples, self._edge_keys)]
        elif self.report["nodes"]:
            self.graphs = [RecordGraph(self._rows, [], [], (), self.report["columns"]["entity"])]
        else:
            self.text_units = self._rows

    def write_files(self, kept: IO[bytes], removed: IO[bytes]) -> None:
        removed_rows = [row for g in self.graphs for row in (*g.removed_nodes, *g.removed_edges)]
        for rows, stream in (self._rows, kept), (removed_rows, removed):
            pq.write_table(pa.Table.from_pylist(rows, self._schema), stream, compression="zstd")


class JsonDocument(GraphDocument):
    """A document, or a value on each line, with lists of nodes and edges in it."""

    def _load_records(self) -> None:
        with self.job.open_utf8() as stream:
            texts = [*stream] if self.report["format"] == "JSON Lines" else [stream.read()]
        # Unchanged texts are copied verbatim, including the lines that were skipped as invalid.
        self._parts = [(text, _decode_json(text)) for text in texts]
        self._graphs_by_part, edges = [], []
        for _, value in self._parts:
            graphs = [self._create_graph(*pair) for pair in json_graphs.find_graphs(value)]
            edges += json_graphs.list_graph_records(self.job, value)[1] if graphs else []
            self._graphs_by_part.append(graphs)
            self.graphs += graphs
        tables = json_graphs.read_graph(self.job, [], [*enumerate(edges, 1)])
        links = (one["statements"] for one in tables if "statements" in one)
        triples = iter(_list_triples(links, len(edges)))
        for graph in self.graphs:
            graph.triples = [*islice(triples, len(graph.edges))]

    def _create_graph(self, nodes: Any, edges: list[Any]) -> RecordGraph:
        keys: list[Any] = self._edge_keys
        if edges and isinstance(edges[0], list):
            fields = get_array_fields(self.job)
            keys = [fields.index(key) for key in keys]
        return RecordGraph(nodes if isinstance(nodes, list) else [], edges, [], keys)

    def write_files(self, kept: IO[bytes], removed: IO[bytes]) -> None:
        is_lines = self.report["format"] == "JSON Lines"
        for (text, value), graphs in zip(self._parts, self._graphs_by_part, strict=True):
            kept.write(text if value == _decode_json(text) else _encode_json(value))
            edges = [edge for graph in graphs for edge in graph.removed_edges]
            nodes = [node for graph in graphs for node in graph.removed_nodes]
            if edges or nodes or not is_lines:
                removed.write(_encode_json({"nodes": nodes, "edges": edges}))


class GraphmlDocument(GraphDocument):
    def _load_records(self) -> None:
        with self.job.open_utf8() as stream:  # the reader has refused any entity declaration
            self._document = minidom.parse(stream)
        self._key_ids: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        for key in self._document.getElementsByTagNameNS("*", "key"):
            for tag, ids in self._key_ids.items():
                if key.getAttribute("for") in (tag, "all", ""):
                    key_id = key.getAttribute("id")
                    ids[key_id] = key.getAttribute("attr.name") or key_id
        nodes, edges = (self._list_records(tag) for tag in ("node", "edge"))
        self.job.cache["edge_numbers"] = count(1)
        triples = _list_triples(read_job_links(self.job), len(edges))
        graph = self._document.getElementsByTagNameNS("*", "graph")[0]
        is_directed = graph.getAttribute("edgedefault") != "undirected"
        keys = "source", self._edge_keys[1], "target"
        self.graphs = [RecordGraph(nodes, edges, triples, keys, "id", is_directed, LIST_SEPARATOR)]

    def _list_records(self, tag: str) -> list[dict[Any, Any]]:
        return [
            self._read_data(element) | dict(element.attributes.items()) | {_ELEMENT: element}
            for element in self._document.getElementsByTagNameNS("*", tag)
        ]

    def _read_data(self, element: Any) -> Record:
        names = self._key_ids[element.localName]
        record = dict[str, Any]()
        for child in element.childNodes:
            is_text = [node.nodeType for node in child.childNodes] == [child.TEXT_NODE]
            if child.localName == "data" and is_text:
                name = names.get(child.getAttribute("key"), "")
                text = child.firstChild.data
                number = _decode_json(text.encode()) if name in SUMMED_KEYS else None
                record[name] = text if number is None else number
        return record

    def _write_record(self, record: dict[Any, Any]) -> None:
        element = record[_ELEMENT]
        old = self._read_data(element)
        attributes = dict(element.attributes.items())
        for name in attributes:
            element.setAttribute(name, record[name])
        for key, name in self._key_ids[element.localName].items():
            if name in record and name not in attributes and record[name] != old.get(name):
                data = element.ownerDocument.createElementNS(
                    element.namespaceURI, element.tagName.removesuffix(element.localName) + "data"
                )
                data.setAttribute("key", key)
                data.appendChild(self._document.createTextNode(str(record[name])))
                children = (c for c in element.childNodes if c.localName == "data")
                existing = next((c for c in children if c.getAttribute("key") == key), None)
                if existing:
                    element.replaceChild(data, existing)
                else:
                    element.appendChild(data)

    def write_files(self, kept: IO[bytes], removed: IO[bytes]) -> None:
        [graph] = self.graphs
        for record in *graph.nodes, *graph.edges:
            self._write_record(record)
        containers = self._document.getElementsByTagNameNS("*", "graph")
        children = [[*container.childNodes] for container in containers]
        selections = (*graph.nodes, *graph.edges), (*graph.removed_nodes, *graph.removed_edges)
        for records, stream in zip(selections, (kept, removed), strict=True):
            selected = {record[_ELEMENT] for record in records}
            for container, nodes in zip(containers, children, strict=True):
                container.childNodes[:] = _select_children(nodes, selected)
            stream.write(self._document.toxml("utf-8"))


def _select_children(children: list[Any], selected: set[Any]) -> Iterator[Any]:
    """Omit each node or edge that is not `selected`, and the indentation before it."""
    is_dropped = [c.localName in ("node", "edge") and c not in selected for c in children]
    for child, drops, drops_next in zip(
        children, is_dropped, [*is_dropped[1:], False], strict=False
    ):
        if not drops and not (drops_next and child.nodeType == child.TEXT_NODE):
            yield child


def _list_triples(links: Iterable[pa.Table], edge_count: int) -> list[Triple | None]:
    """Return the triple of each edge, from `links` whose `line` is the edge's number."""
    triples: list[Triple | None] = [None] * edge_count
    for rows in links:
        columns = (rows[name].to_pylist() for name in ("line", *TRIPLE_COLUMNS))
        for number, head, relation, tail in zip(*columns, strict=True):
            triples[number - 1] = head, relation, tail
    return triples


def _decode_json(text: bytes) -> Any:
    try:
        return DECODER.decode(text.decode())
    except (ValueError, RecursionError):
        return None


def _encode_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


DOCUMENT_BY_FORMAT: dict[str, type[GraphDocument]] = {
    "Parquet": ParquetDocument,
    "JSON": JsonDocument,
    "JSON Lines": JsonDocument,
    "GraphML": GraphmlDocument,
}
