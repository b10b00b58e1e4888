"""Graphs in JSON, GraphML and SPARQL results. NetworkX and rdflib write what they can."""

import gzip
import json

import networkx as nx
import pytest
import rdflib

from aeke.errors import InputError

LINKS = [("a", "feeds", "b"), ("a", "walks", "b"), ("b", "feeds", "c")]
NODES = [{"id": node, "name": node.upper()} for node in "abc"]
NAMES = [("a", "A"), ("b", "B"), ("c", "C")]


def build_graph(attribute="relation"):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((node, {"name": name}) for node, name in NAMES)
    graph.add_edges_from((h, t, {attribute: r, "weight": 0.5}) for h, r, t in LINKS)
    return graph


APOC_RECORDS = [
    {"type": "node", "id": node, "properties": {"name": name, "id": 7}} for node, name in NAMES
] + [
    {"type": "relationship", "label": r, "start": {"id": h}, "end": {"id": t}}
    | {"properties": {"relation": "x", "from": "1990", "to": "2000"}}
    for h, r, t in LINKS
]
DOCUMENTS = {
    "NetworkX": nx.node_link_data(build_graph(), edges="links"),
    "Cytoscape": nx.cytoscape_data(build_graph()),
    "APOC": APOC_RECORDS,
    "OBO Graphs": {
        "graphs": [
            {"nodes": [{"id": node, "lbl": name} for node, name in NAMES], "edges": []},
            {"edges": [{"sub": h, "pred": r, "obj": t} for h, r, t in LINKS]},
        ]
    },
    "LangChain": [
        {"nodes": [node], "relationships": [{"source": {"id": h}, "target": {"id": t}, "type": r}]}
        for node, (h, r, t) in zip(NODES, LINKS, strict=True)
    ],
    "D3": {
        "nodes": NODES,
        "links": [
            {"source": "abc".index(h), "target": "abc".index(t), "type": r} for h, r, t in LINKS
        ],
    },
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_json_graph_is_read_and_copied(save, read, remove_triples, kind):
    text = json.dumps(DOCUMENTS[kind], indent=1)
    stored = read(save("g.json.gz", gzip.compress(text.encode())))
    assert (stored.links, stored.names) == (LINKS, NAMES)
    kept, removed = remove_triples(save("g.json", text), LINKS[1])
    assert (read(kept).links, read(kept).names) == (LINKS[::2], NAMES)
    assert read(removed).links == [LINKS[1]]


@pytest.mark.parametrize("kind", ["APOC", "LangChain"])
def test_json_lines_may_hold_nodes_edges_and_graphs(save, read, kind):
    stored = read(save("g.json", "\n".join(map(json.dumps, DOCUMENTS[kind]))))
    assert (stored.links, stored.names) == (LINKS, NAMES)


@pytest.mark.parametrize(("name", "encoding"), [("g.graphml", "utf-8"), ("g.xml", "utf-16")])
def test_graphml_keeps_parallel_edges(read, tmp_path, name, encoding):
    nx.write_graphml_xml(build_graph(), tmp_path / name, encoding=encoding)
    stored = read(tmp_path / name)
    assert (stored.links, stored.names) == (LINKS, NAMES)


def test_graphml_names_the_attribute_that_may_be_the_relation(read, read_as_advised, tmp_path):
    nx.write_graphml_xml(build_graph("verb"), tmp_path / "g.graphml")
    assert read_as_advised(tmp_path / "g.graphml", "cannot tell").links == LINKS
    nx.write_graphml_xml(nx.DiGraph([("a", "b")]), tmp_path / "cites.graphml")
    assert read(tmp_path / "cites.graphml").links == [("a", "cites", "b")]


def test_graphml_has_defaults_nested_graphs_and_yed_labels(save, read):
    text = """<graphml xmlns:y="y">\
    <key id="k" for="edge" attr.name="rel"><default>r</default></key>
    <graph><node id="a"><data><y:S><y:NodeLabel>Ann<y:Model/></y:NodeLabel></y:S></data>
    <graph><node id="b" labels=":Pet:Cat"/></graph></node>
    <edge source="a" target="b"/><edge source="b" target="a"><data key="k">q</data></edge>
    <edge source="a"/></graph></graphml>"""
    stored = read(save("g.graphml", text), on_bad_row="skip")
    assert stored.links == [("a", "r", "b"), ("b", "q", "a")]
    assert (stored.names, stored.types) == ([("a", "Ann")], [("b", "Cat"), ("b", "Pet")])
    assert [line for line, _ in stored.bad_rows] == [5]
    with pytest.raises(InputError, match=r"g\.graphml:5: not valid XML"):
        read(save("g.graphml", text[:-12]), on_bad_row="skip")


@pytest.mark.parametrize("syntax", ["json", "xml", "csv", "tsv"])
def test_sparql_results_give_links_and_literals(save, read, syntax):
    text = f'@base <http://x/> . <a> <r> <b> ; <age> 7 ; <{rdflib.RDFS.label}> "A, \\"Z\\""@en .'
    result = rdflib.Graph().parse(data=text).query("SELECT ?s ?p ?o { ?s ?p ?o }")
    if syntax == "tsv":
        content = "\n".join(
            ["?s\t?p\t?o", *("\t".join(term.n3() for term in row) for row in result)]
        )
    else:
        content = result.serialize(format=syntax)
    stored = read(save(f"query.{syntax}", content))
    assert stored.links == [("http://x/a", "http://x/r", "http://x/b")]
    assert stored.attributes == [("http://x/a", "http://x/age", "7")]
    assert stored.names == [("http://x/a", 'A, "Z"')]


@pytest.mark.parametrize(
    "text",
    [
        "?x\t?y\t?z\n<http://x/a>\t<http://x/r>\t<http://x/b>\n",
        "x,y,z\nhttp://x/a,http://x/r,http://x/b\n",
    ],
)
def test_unknown_sparql_variables_are_not_a_triple(save, read_as_advised, text):
    stored = read_as_advised(save("query.txt", text), "cannot tell")
    assert stored.links == [("http://x/a", "http://x/r", "http://x/b")]
