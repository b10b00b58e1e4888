"""Read GraphML with expat, which streams, reports line numbers and keeps parallel edges."""

import sys
from collections.abc import Iterator
from xml.parsers import expat

from aeke.formats import records
from aeke.formats.column_names import ALIASES, normalize_name
from aeke.formats.config import MAX_COLUMNS, MAX_LINE_BYTES
from aeke.formats.job import Job, ReadTables
from aeke.formats.rdf_limits import MAX_DEPTH, LimitError, forbid_entities
from aeke.formats.records import Record

CHUNK_BYTES = 2**22
_END_KEYS = {"source": "head", "target": "tail"}
_TAIL_NAMES = {*ALIASES["tail"].split(), "head"}
_YED_LABELS = ("NodeLabel", "EdgeLabel")


def read_graphml(job: Job) -> Iterator[ReadTables]:
    job.notes["format"] = "GraphML"
    collector = _Collector()
    with job.open_utf8() as content:
        stream, is_final = job.limit_size(content, sys.maxsize), False
        while not is_final:
            is_final = not (chunk := stream.read(CHUNK_BYTES))
            try:
                collector.parse_chunk(chunk, is_final)
            except LimitError as error:
                raise job.build_error(error.msg, collector.parser.CurrentLineNumber) from None
            except expat.ExpatError as error:
                problem = f"not valid XML ({expat.ErrorString(error.code)})"
                raise job.build_error(problem, error.lineno) from None
            yield from records.read_nodes(job, collector.take_records("node"))
            edges = collector.take_records("edge")
            if numbers := job.cache.get("edge_numbers"):  # in place of lines, which edges may share
                edges = [(next(numbers), edge) for _, edge in edges]
            collector.edge_keys |= dict.fromkeys(records.list_keys(edges))
            yield from records.read_rows(job, edges, list(collector.edge_keys), are_edges=True)


class _Collector:
    """Turns each node and edge element into a record of its XML attributes and its data."""

    def __init__(self) -> None:
        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start_element
        self.parser.EndElementHandler = self._end_element
        forbid_entities(self.parser)
        self.edge_keys = dict.fromkeys(_END_KEYS.values())
        self._texts: list[str] = []  # since the last tag
        self.parser.CharacterDataHandler = self._texts.append
        self._names: dict[str, str] = {}  # by the id of a key
        self._defaults: dict[str, Record] = {"node": {}, "edge": {}}
        self._complete: dict[str, list[tuple[int, Record]]] = {"node": [], "edge": []}
        self._open_elements: list[tuple[str, dict[str, str]]] = []
        self._open_records: list[tuple[int, Record]] = []  # a node can hold a graph
        self._byte_count = self._last_tag_offset = 0

    def parse_chunk(self, chunk: bytes, is_final: bool) -> None:
        self.parser.Parse(chunk, is_final)
        self._byte_count += len(chunk)
        if self._byte_count - self._last_tag_offset > MAX_LINE_BYTES:
            raise LimitError(f"a tag or a text is longer than {MAX_LINE_BYTES >> 20} MiB.")

    def take_records(self, tag: str) -> list[tuple[int, Record]]:
        complete, self._complete[tag] = self._complete[tag], []
        return complete

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        self._last_tag_offset = self.parser.CurrentByteIndex
        parent = self._open_elements[-1][0] if self._open_elements else ""
        if parent == "label":  # yEd puts a label's text before its child elements
            self._set_value("label", "".join(self._texts).strip())
        self._texts.clear()
        if parent in ("data", "markup", "label"):
            tag = "label" if tag in _YED_LABELS else "markup"
        self._open_elements.append((tag, attributes))
        if len(self._open_elements) > MAX_DEPTH:
            raise LimitError(f"elements are nested over {MAX_DEPTH} levels deep.")
        if tag in ("node", "edge"):
            record = {_END_KEYS.get(key, key): value for key, value in attributes.items()}
            if record.get("labels", "").startswith(":"):  # as Neo4j writes a node's types
                record["labels"] = record["labels"][1:].replace(":", "|")
            self._open_records.append((self.parser.CurrentLineNumber, record))
        elif tag == "key":
            self._declare_key(attributes)
        elif tag == "hyperedge":
            raise LimitError("a hyperedge is not a triple. Replace it by a node and edges.")

    def _declare_key(self, attributes: dict[str, str]) -> None:
        name = attributes.get("attr.name") or attributes.get("id", "")
        is_edge_key = attributes.get("for", "all") in ("edge", "all")
        if name == "id" or (is_edge_key and normalize_name(name) in _TAIL_NAMES):
            name = f"data.{name}"  # it must not displace the element's own attribute
        self._names[attributes.get("id", "")] = name
        if is_edge_key and "attr.name" in attributes:
            self.edge_keys[name] = None
        if len(self._names) > MAX_COLUMNS:
            raise LimitError(f"it declares over {MAX_COLUMNS:,} keys.")

    def _end_element(self, _: str) -> None:
        tag, attributes = self._open_elements.pop()
        text = "".join(self._texts).strip()
        self._texts.clear()
        if tag in ("node", "edge"):
            line, record = self._open_records.pop()
            # Neo4j's and TinkerPop's own label takes precedence over a property named `type`.
            label = attributes.get("label") or record.get("labelE")
            if tag == "edge" and label and "type" in self.edge_keys:
                record.setdefault("relation", label)
            self._complete[tag].append((line, self._defaults[tag] | record))
        elif tag in ("data", "label"):
            self._set_value(attributes.get("key", "label"), text)
        elif tag == "default" and text and self._open_elements:
            declaration = self._open_elements[-1][1]
            for domain, defaults in self._defaults.items():
                if declaration.get("for", "all") in (domain, "all"):
                    defaults[self._names.get(declaration.get("id", ""), "")] = text

    def _set_value(self, key: str, text: str) -> None:
        if text and self._open_records:
            self._open_records[-1][1].setdefault(self._names.get(key, key), text)
