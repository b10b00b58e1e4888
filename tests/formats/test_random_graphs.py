"""Random graphs, written by other programs in each format and read back."""

import csv
import json
import re
from unittest.mock import patch

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdflib
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from aeke.formats import columns, lines
from aeke.formats.writing import write_table
from aeke.store.location import Location

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
HEADER = ("subject", "predicate", "object")
TRAPS = ["007", "7.0", "nan", "NULL", "true", "1e5", "2024-01-01", "\ufeffa"]
any_id = st.sampled_from(TRAPS) | st.text("ab7 \t\n\r\"',;|\\#=-@é漢😀\u00a0\u2028", min_size=1)
trimmed_id = any_id.map(str.strip).filter(bool)
word = st.text("ab7é漢_", min_size=1, max_size=3)


def generate_graphs(ids):
    return st.lists(st.tuples(ids, ids, ids), min_size=1, max_size=8)


def is_ambiguous(graph, separator):
    """Whether each line of some multi-line row could be a row with a stray quote by itself."""
    row_lines = (re.split("\r\n?|\n", separator.join(row)) for row in graph)
    return any(
        len(texts) > 1 and all(text.count(separator) >= 2 for text in texts) for texts in row_lines
    )


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ["\t", ",", ";", " "])
@seeded
@given(graph=generate_graphs(trimmed_id), block_bytes=st.sampled_from([16, 2**22]))
def test_the_csv_module(tmp_path, links, separator, quoting, graph, block_bytes):
    assume(not is_ambiguous(graph, separator))
    graph = [("a", "r", "b"), *graph]
    expected = graph
    if separator in ",;":  # a CSV loses the formula guard's apostrophe
        expected = [
            tuple(re.sub(r"^'(?='*\s*[-+=@\t\r])", "", cell, flags=re.ASCII) for cell in row)
            for row in graph
        ]
    with (tmp_path / "g.txt").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator, quoting=quoting).writerows([HEADER, *graph])
    with patch.object(lines, "BLOCK_BYTES", block_bytes), patch.object(columns, "SAMPLE_ROWS", 2):
        assert links(tmp_path / "g.txt") == expected


@seeded
@given(graph=generate_graphs(trimmed_id.filter(lambda value: not set(value) & set("\t\r\n\ufeff"))))
def test_a_literal_tsv(save, links, graph):
    assert links(save("g.tsv", "\n".join(map("\t".join, graph)))) == graph


@seeded
@given(graph=generate_graphs(any_id), escaped=st.booleans())
def test_json_lines_and_parquet(save, tmp_path, links, graph, escaped):
    records = [dict(zip(HEADER, row, strict=True)) for row in graph]
    text = "\n".join(json.dumps(record, ensure_ascii=escaped) for record in records)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "g.parquet")
    assert links(save("g.jsonl", text)) == links(tmp_path / "g.parquet") == graph


@seeded
@given(
    graph=generate_graphs(trimmed_id.filter(lambda value: value[0] != "=" and "\r" not in value))
)
def test_a_workbook(tmp_path, links, graph):
    book = openpyxl.Workbook()
    for row in [HEADER, *graph]:
        book.active.append(row)
    book.save(tmp_path / "g.xlsx")
    assert links(tmp_path / "g.xlsx") == graph


@pytest.mark.parametrize("extension", ["tsv", "csv", "jsonl", "parquet", "xlsx"])
@seeded
@given(graph=generate_graphs(any_id))
def test_our_own_tables(tmp_path, links, extension, graph):
    assume(not any(is_ambiguous(graph, separator) for separator in "\t,"))
    table = pa.table(list(zip(*graph, strict=True)), ["head", "relation", "tail"])
    write_table(table.to_reader(), Location.of(tmp_path / f"g.{extension}"))
    assert links(tmp_path / f"g.{extension}") == graph


@pytest.mark.parametrize(
    ("extension", "syntax"),
    [("nt", "nt"), ("nq", "nt"), ("ttl", "turtle"), ("rdf", "xml"), ("jsonld", "json-ld")],
)
@seeded
@given(graph=generate_graphs(word.map("http://x/n{}".format)), values=st.lists(any_id, max_size=3))
def test_rdflib(save, read, extension, syntax, graph, values):
    literals = {(graph[0][0], "http://x/says", value) for value in values}
    rdf_graph = rdflib.Graph()
    for row in graph:
        rdf_graph.add(tuple(map(rdflib.URIRef, row)))
    for entity, attribute, value in literals:
        rdf_graph.add((rdflib.URIRef(entity), rdflib.URIRef(attribute), rdflib.Literal(value)))
    stored = read(save(f"g.{extension}", rdf_graph.serialize(format=syntax)))
    assert (set(stored.links), set(stored.attributes)) == (set(graph), literals)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("kgtk.tsv", "node1 label node2"),
        ("apoc.csv", "_start _type _end"),
        ("admin.csv", ":START_ID :TYPE :END_ID"),
        ("gremlin.csv", "~from ~label ~to"),
    ],
)
@seeded
@given(graph=generate_graphs(word.map("Q{}".format)), order=st.permutations(range(3)))
def test_exports_with_their_columns_in_any_order(save, links, name, header, graph, order):
    separator = "\t" if name.endswith("tsv") else ","
    rows = (separator.join(row[index] for index in order) for row in [header.split(), *graph])
    assert links(save(name, "\n".join(rows))) == graph
