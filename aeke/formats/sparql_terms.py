"""Read tables of SPARQL results, whose cells are RDF terms. Only TSV marks each term's kind."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import NULL, replace_column
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import Layout
from aeke.formats.ntriples import parse_literals
from aeke.formats.vocabulary import PREFIXES, classify_literals
from aeke.store.schemas import TRIPLE_COLUMNS

TERMS, VALUES = DIALECTS = "SPARQL terms", "SPARQL values"
_WEB_IRI = r"(https?://|urn:)[^\s<>]*"
_NODE = r"^([a-zA-Z][a-zA-Z0-9+.-]*|_):\S+$"
_STRING = r'^"(?:[^"\\]|\\[tbnrf"\\]|\\u[0-9a-fA-F]{4})*"(?:@[\w-]+|\^\^\S+)?$'
# The datatypes that Turtle, and so TSV, writes without quotes.
_BARE_LITERALS = {
    "integer": r"[-+]?\d+",
    "decimal": r"[-+]?\d*\.\d+",
    "double": r"[-+]?[\d.]+[eE][-+]?\d+",
    "boolean": "true|false",
}


def detect_dialect(layout: Layout, sample: Sequence[Sequence[str]]) -> Layout:
    """Return `layout`, with a dialect if the rows in `sample` have IRIs as their predicates."""
    if layout.kind != "triples" or layout.is_canonical or layout.dialect:
        return layout
    has_variables = layout.names[0].startswith("?")
    if "relation" not in layout.fields:
        return replace(layout, detected_dialect=TERMS) if has_variables else layout
    head, relation = (layout.names.index(layout.fields[name]) for name in TRIPLE_COLUMNS[:2])
    rows = [row for row in sample if len(row) == len(layout.names) and any(row)]

    def is_mostly(index: int, pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, row[index])) for row in rows) > len(rows)

    term = f"<.*>|{_STRING}" if has_variables else f"<{_WEB_IRI}>"
    if is_mostly(relation, term) or (has_variables and is_mostly(head, term)):
        return replace(layout, detected_dialect=TERMS)
    if is_mostly(relation, _WEB_IRI) and is_mostly(head, rf"{_WEB_IRI}|_:\S+"):
        return replace(layout, detected_dialect=VALUES)
    return layout


def separate_literals(job: Job, layout: Layout, rows: pa.Table) -> tuple[pa.Table, ReadTables]:
    """Return the `rows` whose tail is a node, and the names and attributes that the rest state."""
    tails = rows["tail"]
    if layout.dialect == VALUES:
        # Some servers write a blank node as a bare label, which is also a subject.
        is_node = pc.or_(
            pc.match_substring_regex(tails, _NODE), pc.is_in(tails, rows["head"].unique())
        )
    else:
        # In a query that selects only labels, the literals are the ids.
        is_label_row = pc.starts_with(rows["head"], '"')
        is_node = pc.or_(pc.match_substring_regex(tails, "^(<|_:)"), is_label_row)
        for name in TRIPLE_COLUMNS:
            is_label = pc.starts_with(rows[name], '"')
            is_label = pc.and_(is_label, is_label_row) if name == "tail" else is_label
            if pc.any(is_label).as_py():
                labels = pc.if_else(is_label, _unquote_literals(rows[name]), rows[name])
                rows = replace_column(rows, name, labels)
        for name in {*TRIPLE_COLUMNS, "source"} & set(rows.column_names):
            rows = replace_column(
                rows, name, pc.replace_substring_regex(rows[name], "^<(.+)>$", r"\1")
            )
    is_node = pc.or_(is_node, pc.equal(tails, job.blank or ""))
    literals = rows.filter(pc.invert(is_node)).combine_chunks()
    job.counts["literals"] += len(literals)
    if not literals:
        return rows, {}
    heads, relations, values = (literals[name].chunk(0) for name in TRIPLE_COLUMNS)
    table = pa.table({"entity": heads, "attribute": relations, "value": values})
    tests = [
        pc.match_substring_regex(values, f"^({pattern})$") for pattern in _BARE_LITERALS.values()
    ]
    datatypes = (PREFIXES["xsd"] + name for name in _BARE_LITERALS)
    struct = pc.make_struct(*tests, field_names=list(_BARE_LITERALS))
    table = table.append_column("datatype", pc.case_when(struct, *datatypes, NULL))
    table = table.append_column("language", pa.nulls(len(table), pa.string()))
    if layout.dialect == TERMS:
        is_string = pc.match_substring_regex(values, _STRING)
        terms = pc.binary_join_element_wise(values.filter(is_string), " ", "")
        strings = parse_literals(heads.filter(is_string), relations.filter(is_string), terms)
        table = pa.concat_tables([table.filter(pc.invert(is_string)), strings])
    return rows.filter(is_node), classify_literals(table)


def _unquote_literals(terms: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.replace_substring_regex(terms, r'^"(.+)"(@[\w-]+|\^\^\S+)?$', r"\1")
    return pc.replace_substring_regex(texts, r'\\(["\\])', r"\1")
