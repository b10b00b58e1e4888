"""Write ids as RDF terms, for N-Quads and SPARQL."""

from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
from pyoxigraph import RdfFormat

from aeke.store.schemas import TRIPLE_COLUMNS

# The formats in which a statement's source is its named graph.
DATASET_FORMATS = (RdfFormat.N_QUADS.name, RdfFormat.TRIG.name, RdfFormat.JSON_LD.name)
BLANK_NODE = r"^_:[\pL\pN_][\pL\pN_.@~-]*$"
_NOT_IN_IRI = r'[\x00-\x20\x7f<>"{}|^`\\]|%($|[^[:xdigit:]]|.$|.[^[:xdigit:]])'


def format_terms(ids: pa.Array) -> pa.Array:
    """Return each id as a blank node or an IRI. One that is no valid IRI is percent-encoded."""
    iris = pc.replace_substring_regex(ids, r"^<([^<>]*)>$", r"\1")
    is_invalid = pc.match_substring_regex(iris, _NOT_IN_IRI).fill_null(False)
    encoded = [quote(text, safe=":/#") for text in iris.filter(is_invalid).to_pylist()]
    iris = pc.replace_with_mask(iris, is_invalid, pa.array(encoded, pa.string()))
    is_blank = pc.match_substring_regex(ids, BLANK_NODE)
    return pc.if_else(is_blank, ids, pc.binary_join_element_wise("<", iris, ">", ""))


def format_triples(rows: pa.Table) -> pa.Array:
    """Return the three terms of each of `rows`, separated by spaces."""
    terms = (format_terms(rows[part].combine_chunks()) for part in TRIPLE_COLUMNS)
    return pc.binary_join_element_wise(*terms, " ")


def format_graphs(rows: pa.Table, input_format: str) -> pa.Array:
    """Return the term of each row's named graph, or null for the default graph."""
    if input_format not in DATASET_FORMATS or "source" not in rows.column_names:
        return pa.nulls(len(rows), pa.string())
    return format_terms(rows["source"].combine_chunks())
