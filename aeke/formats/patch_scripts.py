"""Write a patch as SPARQL Update or as Cypher. Every name is escaped, in comments too."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.patch_table import ADD
from aeke.formats.property_graph import get_id_space
from aeke.formats.rdf_terms import BLANK_NODE, format_graphs, format_triples

# Both languages expand \uXXXX before parsing, so a backslash could end a comment.
_UNSAFE_IN_COMMENT = r"[\x00-\x1f\x7f-\x9f\x{2028}\x{2029}\\]"
_INT64 = r"^(0|-?[1-9]\d{0,17})$"  # Cypher refuses a leading zero and an overflow
_CYPHER_ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"}


def format_sparql(changes: pa.Table, input_format: str) -> pa.Array:
    """Return an operation for each row, or null if it has a blank node, which none can name."""
    graphs = format_graphs(changes, input_format)
    triples = format_triples(changes)
    quads = pc.coalesce(_join_strings("GRAPH ", graphs, " { ", triples, " }"), triples)
    verbs = pc.if_else(pc.equal(changes["change"], ADD), "INSERT", "DELETE")
    operations = _join_strings(_format_comments(changes, "#"), verbs, " DATA { ", quads, " } ;\n")
    terms = changes["head"], changes["tail"], graphs.fill_null("")
    head, tail, graph = (pc.match_substring_regex(term, BLANK_NODE) for term in terms)
    return pc.if_else(pc.or_(pc.or_(head, tail), graph), None, operations)


@dataclass(frozen=True)
class NodeKeys:
    """The node properties by which a Cypher statement matches an id."""

    id_property: str | None  # None for the database's own node id
    property_by_space: Mapping[str, str]  # of neo4j-admin's id spaces, which are taken as labels

    @classmethod
    def from_reports(cls, reports: Sequence[dict[str, Any]], id_property: str | None) -> "NodeKeys":
        """Use `id_property` if the user gave one, and otherwise the input's id column."""
        default, by_space = "id", dict[str, str]()
        for report in reports:
            if report.get("dialect") == "neo4j-admin":
                columns = report["columns"]
                for column in filter(None, map(columns.get, ("head", "tail", "entity"))):
                    name = column.partition(":")[0] if column == columns.get("entity") else ""
                    for space in get_id_space(column):
                        by_space[space] = id_property or name or by_space.get(space, "id")
                    default = name or default
        is_apoc = any(report.get("dialect") == "Neo4j APOC" for report in reports)
        return cls(id_property or (None if is_apoc else default), by_space)

    def format_match(self, variable: str, ids: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
        """Return each id's node pattern, and the condition on it."""
        key = (
            f"{variable}.{_quote_name(self.id_property)}" if self.id_property else f"id({variable})"
        )
        patterns, keys = pa.repeat(f"({variable})", len(ids)), pa.repeat(key, len(ids))
        values = ids
        for space, name in self.property_by_space.items():
            is_member = pc.starts_with(ids, f"{space}:")
            patterns = pc.if_else(is_member, f"({variable}:{_quote_name(space)})", patterns)
            keys = pc.if_else(is_member, f"{variable}.{_quote_name(name)}", keys)
            values = pc.if_else(is_member, pc.utf8_slice_codeunits(ids, len(space) + 1), values)
        for character, escape in _CYPHER_ESCAPES.items():
            values = pc.replace_substring(values, character, escape)
        as_string = _join_strings(keys, " = '", values, "'")
        # The database may store a number as either type. A cast of the key would bypass its index.
        as_either = _join_strings("(", keys, " = ", values, " OR ", as_string, ")")
        return patterns, pc.if_else(pc.match_substring_regex(values, _INT64), as_either, as_string)


def format_cypher(changes: pa.Table, keys: NodeKeys) -> pa.Array:
    """Return a statement for each row, or null if its relation cannot be quoted as a type."""
    (head, head_condition), (tail, tail_condition) = (
        keys.format_match(end[0], changes[end]) for end in ("head", "tail")
    )
    edge = _join_strings("-[r:`", pc.replace_substring(changes["relation"], "`", "``"), "`]->")
    where = _join_strings(" WHERE ", head_condition, " AND ", tail_condition)
    statements = pc.if_else(
        pc.equal(changes["change"], ADD),
        _join_strings("MATCH ", head, ", ", tail, where, " MERGE (h)", edge, "(t);\n"),
        _join_strings("MATCH ", head, edge, tail, where, " DELETE r;\n"),
    )
    is_unsafe = pc.match_substring_regex(changes["relation"], r"\\|[\x00-\x1f]")
    return pc.if_else(is_unsafe, None, _join_strings(_format_comments(changes, "//"), statements))


def _quote_name(name: str) -> str:
    return "`" + re.sub(r"[\\\x00-\x1f]", "", name).replace("`", "``") + "`"


def _format_comments(changes: pa.Table, marker: str) -> pa.Array:
    reviewers = _join_strings(" Reviewer: ", changes["change_reviewer"], ".").fill_null("")
    texts = _join_strings(changes["change_reason"], reviewers)
    # Some clients split a script at semicolons before they parse it.
    texts = pc.replace_substring(
        pc.replace_substring_regex(texts, _UNSAFE_IN_COMMENT, " "), ";", ","
    )
    return _join_strings(f"{marker} ", texts, "\n")


def _join_strings(*parts: pa.Array | pa.ChunkedArray | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
