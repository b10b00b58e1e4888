"""Convert canonical N-Quads lines to links, types, names, attributes and rules."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import NULL, nullify_empty
from aeke.formats.job import Job, ReadTables
from aeke.formats.vocabulary import (
    PREFIXES,
    RULE_OF_EQUIVALENCE,
    RULE_OF_RELATION,
    classify_literals,
    derive_types_and_rules,
    match_terms,
)

# The canonical form of a statement: a strict subset of the grammar, with only JSON's escapes.
_IRI = r'<[a-zA-Z][a-zA-Z0-9+.-]*:[^\x00-\x20<>"{}|^`\\]*>'
_NODE = rf"(?:{_IRI}|_:[a-zA-Z0-9]+)"
_STRING = r'"(?:[^"\\\r\n]|\\[tbnrf"\\]|\\u[0-9a-cefA-CEF][0-9a-fA-F]{3})*"'
_TERMS = rf"^{_NODE} {_IRI} (?:{_NODE}|{_STRING}(?:@[a-z]{{2,3}}(?:-[a-zA-Z]{{2}})?|\^\^{_IRI})?)"
CANONICAL_TRIPLE = rf"{_TERMS} \.[\r\n]*$"
CANONICAL_QUAD = rf"{_TERMS}(?: {_NODE})? \.[\r\n]*$"

# Taxonomy statements are only rules. Equivalences are also links, since they can be false.
SCHEMA_RELATIONS = [
    term
    for term, rule in RULE_OF_RELATION.items()
    if rule not in ("same_entity", *RULE_OF_EQUIVALENCE)
]


class Terms:
    """Converts the RDF terms of one file to ids."""

    def __init__(self, job: Job) -> None:
        # Blank node labels are scoped to their file. A valid label cannot contain "@".
        self._scope = f"@{job.blank_node_scope + 1}" if job.blank_node_scope else ""

    def to_ids(self, terms: pa.Array) -> pa.Array:
        ids = pc.ascii_trim(terms, "<>")
        blank = pc.starts_with(terms, "_:")
        if self._scope and blank.true_count:
            return pc.if_else(blank, pc.binary_join_element_wise(ids, self._scope, ""), ids)
        return ids


def interpret_statements(
    job: Job,
    terms: Terms,
    lines: np.ndarray,
    statements: pa.Array,
    extras: Mapping[str, pa.Array] | None = None,
) -> ReadTables:
    """Return the tables of `statements`. `extras` has `source`, `confidence` and `is_edge`."""
    job.counts["rows"] += len(statements)
    subjects, predicates, rest = _split_columns(statements, " ", 3)
    rows = pa.record_batch(
        {"head": terms.to_ids(subjects), "relation": terms.to_ids(predicates), "line": lines}
        | {"rest": pc.ascii_rtrim(rest, ".\r\n")}  # it now ends in a space
        | dict(extras or {})
    )
    is_literal = pc.starts_with(rest, '"')
    is_quoted = pc.starts_with(rest, "<<")  # RDF 1.2 names a triple this way, and asserts nothing
    job.counts.update(literals=is_literal.true_count, quoted=is_quoted.true_count)
    tables = _interpret_links(job, terms, rows.filter(pc.invert(pc.or_(is_literal, is_quoted))))
    literals = rows.filter(is_literal)
    table = parse_literals(literals["head"], literals["relation"], literals["rest"])
    return tables | classify_literals(table)


def _interpret_links(job: Job, terms: Terms, rows: pa.RecordBatch) -> ReadTables:
    objects, graphs = _split_columns(rows["rest"], " ", 2)
    columns = {"head": rows["head"], "relation": rows["relation"], "tail": terms.to_ids(objects)}
    columns["line"] = rows["line"]
    graphs = nullify_empty(pc.ascii_rtrim(graphs, " "))
    sources = terms.to_ids(graphs) if graphs.null_count < len(graphs) else graphs
    is_edge = pc.invert(match_terms(rows["relation"], *SCHEMA_RELATIONS))
    if "is_edge" in rows.schema.names:
        job.counts["declarations"] += pc.and_not(is_edge, rows["is_edge"]).true_count
        is_edge = pc.coalesce(rows["is_edge"], is_edge)
        sources = pc.coalesce(rows["source"], sources)
        if rows["confidence"].null_count < len(rows):
            columns["confidence"] = rows["confidence"]
    links = pa.table(columns | ({"source": sources} if sources.null_count < len(rows) else {}))
    return derive_types_and_rules(links) | {
        "statements": links.filter(is_edge) if is_edge.false_count else links
    }


def parse_literals(entities: pa.Array, attributes: pa.Array, terms: pa.Array) -> pa.Table:
    """Return entity, attribute, value, datatype and language. Each of `terms` ends in a space."""
    quoted, rest = _split_columns(terms, '"', 2, reverse=True)
    values = pc.utf8_slice_codeunits(quoted, 1)
    escaped = pc.match_substring(values, "\\")
    if escaped.true_count:
        listed = '","'.join(values.filter(escaped).to_pylist())
        unescaped = pa.array(json.loads(f'["{listed}"]', strict=False), pa.string())
        values = pc.replace_with_mask(values, escaped, unescaped)
    suffixes = _split_columns(rest, " ", 2)[0]
    tagged = pc.starts_with(suffixes, "@")
    datatypes = nullify_empty(pc.ascii_trim(suffixes, "^<>")).fill_null(PREFIXES["xsd"] + "string")
    return pa.table(
        {"entity": entities, "attribute": attributes, "value": values}
        | {"datatype": pc.if_else(tagged, PREFIXES["rdf"] + "langString", datatypes)}
        | {"language": pc.if_else(tagged, pc.ascii_ltrim(suffixes, "@"), NULL)}
    )


def _split_columns(
    texts: pa.Array, separator: str, parts: int, reverse: bool = False
) -> list[pa.Array]:
    lists = pc.split_pattern(texts, separator, max_splits=parts - 1, reverse=reverse)
    return [lists.values.take(np.arange(part, len(lists) * parts, parts)) for part in range(parts)]
