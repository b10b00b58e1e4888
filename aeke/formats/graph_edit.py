"""Remove edges and merge nodes in a graph that is held as records, and keep the two consistent."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from aeke.formats.cells import to_text
from aeke.formats.extracted import DESCRIPTION, LIST_SEPARATOR
from aeke.formats.records import Record, get_id_key

type Triple = tuple[str, str, str]

# How the properties of merged records combine. Of any other, the first value is kept.
SUMMED_KEYS = ("weight", "frequency")
JOINED_KEYS = (DESCRIPTION, "source_id", "file_path")
# GraphRAG's text units list the ids of the nodes and the edges that were extracted from them.
REFERENCE_KEYS = ("entity_ids", "relationship_ids")


class LayoutError(Exception):
    """An id cannot be replaced, because its record does not have it under the expected key."""


@dataclass
class RecordGraph:
    """Edited in place. An edge is a record or a list."""

    nodes: list[Any]
    edges: list[Any]
    triples: list[Triple | None]  # of each edge; None if it states none
    edge_keys: Sequence[str | int] = ()  # under which an edge has its head, relation and tail
    node_key: str | None = None  # by default, one of `records.ID_KEYS`
    is_directed: bool = True
    separator: str = "\n"  # between joined texts
    removed_nodes: list[Any] = field(default_factory=list)
    removed_edges: list[Any] = field(default_factory=list)

    def get_node_id(self, node: Any) -> str:
        key = self.node_key or get_id_key(node) if isinstance(node, dict) else None
        return to_text(node[key] if key else node)


@dataclass
class GraphEdit:
    removed: Set[Triple]
    entities: Mapping[str, str]  # the id that each duplicate is merged into
    relations: Mapping[str, str]
    placeholders: Set[str]  # their nodes are removed if they lose all their edges
    # The `id` of each dropped record, and that of the record that it was merged into, if any.
    _record_ids: dict[Any, Any] = field(default_factory=dict)
    _types: dict[str, Any] = field(default_factory=dict)  # by the id of a node

    def edit_graphs(self, graphs: Sequence[RecordGraph], text_units: Iterable[Record] = ()) -> None:
        """Edit `graphs`, which are the parts of one graph."""
        self._types = {
            graph.get_node_id(node): node["type"]
            for graph in graphs
            for node in graph.nodes
            if isinstance(node, dict) and "type" in node
        }
        linked = {end for graph in graphs for t in graph.triples if t for end in t[::2]}
        for graph in graphs:
            self._edit_edges(graph)
        pairs = {frozenset(triple[::2]) for graph in graphs for triple in graph.triples if triple}
        degrees = Counter(end for pair in pairs for end in pair)
        orphans = (self.placeholders & linked) - degrees.keys()
        for graph in graphs:
            self._edit_nodes(graph, orphans)
            _update_degrees(graph, degrees)
        for unit in text_units:
            for key in (key for key in REFERENCE_KEYS if unit.get(key)):
                ids = (self._record_ids.get(old, old) for old in unit[key])
                unit[key] = [*dict.fromkeys(new for new in ids if new is not None)]

    def _rename_triple(self, triple: Triple) -> Triple:
        head, relation, tail = triple
        get_entity = self.entities.get
        return (
            get_entity(head, head),
            self.relations.get(relation, relation),
            get_entity(tail, tail),
        )

    def _edit_edges(self, graph: RecordGraph) -> None:
        def get_key(triple: Triple) -> Any:
            return triple if graph.is_directed else (frozenset(triple[::2]), triple[1])

        renamed = [triple and self._rename_triple(triple) for triple in graph.triples]
        by_key = {
            get_key(old): edge
            for edge, old, new in zip(graph.edges, graph.triples, renamed, strict=True)
            if old and old == new and old not in self.removed
        }
        kept = []
        for edge, old, new in zip(graph.edges, graph.triples, renamed, strict=True):
            is_removed = old in self.removed or new in self.removed
            if old and new and (is_removed or (new[0] == new[2] and old[0] != old[2])):
                graph.removed_edges.append(edge)
                self._replace_record(edge, None)
            elif old and new and old != new and get_key(new) in by_key:
                _combine_records(by_key[get_key(new)], edge, graph.separator)
                self._replace_record(edge, by_key[get_key(new)])
            else:
                if old and new and old != new:
                    for key, old_id, new_id in zip(graph.edge_keys, old, new, strict=True):
                        _replace_id(edge, key, old_id, new_id, self._types)
                    by_key[get_key(new)] = edge
                kept.append((edge, new))
        graph.edges[:] = [edge for edge, _ in kept]
        graph.triples = [triple for _, triple in kept]

    def _edit_nodes(self, graph: RecordGraph, orphans: Set[str]) -> None:
        ids = [*map(graph.get_node_id, graph.nodes)]
        by_id, kept = dict(zip(ids, graph.nodes, strict=True)), []
        for node, old_id in zip(graph.nodes, ids, strict=True):
            new_id = self.entities.get(old_id, old_id)
            if new_id in orphans or (new_id != old_id and new_id in by_id):
                graph.removed_nodes.append(node)
                target = None if new_id in orphans else by_id[new_id]
                _combine_records(target, node, graph.separator)
                self._replace_record(node, target)
                continue
            if new_id != old_id and isinstance(node, dict):
                _replace_id(node, graph.node_key or get_id_key(node) or "", old_id, new_id, {})
                node |= {"type": self._types[new_id]} if new_id in self._types else {}
            by_id[new_id] = node if isinstance(node, dict) or new_id == old_id else new_id
            kept.append(by_id[new_id])
        graph.nodes[:] = kept

    def _replace_record(self, record: Any, target: Any) -> None:
        if isinstance(record, dict) and isinstance(record.get("id"), str):
            self._record_ids[record["id"]] = target and target.get("id")


def _replace_id(record: Any, key: Any, old: str, new: str, types: Mapping[str, Any]) -> None:
    if old == new:
        return
    value = record[key] if isinstance(record, list) else record.get(key)
    if isinstance(value, dict) and (id_key := get_id_key(value)):
        # LangChain identifies a node by its id and its type.
        value |= {"type": types[new]} if "type" in value and new in types else {}
        record, key, value = value, id_key, value[id_key]
    if to_text(value) != old:
        raise LayoutError(f"{old!r} is not the value of {key!r} in its record")
    record[key] = int(new) if isinstance(value, int) and new.isdecimal() else new


def _combine_records(target: Any, other: Any, separator: str) -> None:
    """Add the properties of `other` to `target`."""
    if not (isinstance(target, dict) and isinstance(other, dict)):
        return
    for key, value in other.items():
        own = target.get(key)
        if own is None or value is None:
            target[key] = value if own is None else own
        elif isinstance(own, list) and isinstance(value, list):
            target[key] = own + [item for item in value if item not in own]
        elif key in JOINED_KEYS and isinstance(own, str) and isinstance(value, str):
            joiner = LIST_SEPARATOR if LIST_SEPARATOR in own + value else separator
            target[key] = joiner.join(dict.fromkeys([*own.split(joiner), *value.split(joiner)]))
        elif key in SUMMED_KEYS and isinstance(own, int | float) and isinstance(value, int | float):
            target[key] = own + value
        else:
            _combine_records(own, value, separator)


def _update_degrees(graph: RecordGraph, degrees: Counter[str]) -> None:
    """Recompute GraphRAG's counts of distinct neighbours."""
    for node in graph.nodes:
        if isinstance(node, dict) and "degree" in node and "human_readable_id" in node:
            node["degree"] = degrees[graph.get_node_id(node)]
    for edge, triple in zip(graph.edges, graph.triples, strict=True):
        if triple and isinstance(edge, dict) and "combined_degree" in edge:
            edge["combined_degree"] = degrees[triple[0]] + degrees[triple[2]]
