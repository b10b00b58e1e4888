"""KGTK, KGX and property graphs. The fixtures follow each format's documentation."""

import json

import pytest

from aeke.errors import InputError
from aeke.formats.reports import describe_report


def test_kgtk_literals_become_attributes_and_deprecated_claims_are_not_facts(save, read):
    rows = [
        "id node1 label node2 rank",
        "e1 Q1 P31 Q5 normal",
        "e2 Q5 P279 Q9 preferred",
        "e3 Q1 P19 Q2 deprecated",
        "e4 Q1 label 'D\\'Arcy'@en normal",
        'e5 Q1 P1 "007" normal',
        "e6 Q1 P569 ^1952-03-11T00:00:00Z/11 normal",
        "e7 Q1 P2048 +1.96Q11573 normal",
        "e8 Q2 P625 @52.2/0.12 normal",
        "e9 Q2 P1082 -12.5e3 normal",
        "#comment",
    ]
    stored = read(save("g.tsv", "\n".join(rows).replace(" ", "\t")))
    assert stored.links == [("Q1", "P31", "Q5"), ("Q5", "P279", "Q9")]
    assert stored.types == [("Q1", "Q5")]
    assert stored.rules == [("subclass", "Q5", "Q9")]
    assert stored.names == [("Q1", "D'Arcy")]
    assert stored.attributes == [
        ("Q1", "P1", "007"),
        ("Q1", "P2048", "+1.96Q11573"),
        ("Q1", "P569", "1952-03-11T00:00:00Z/11"),
        ("Q2", "P1082", "-12.5e3"),
        ("Q2", "P625", "52.2/0.12"),
    ]
    assert "9 rows, 2 links, 6 literals" in describe_report(stored.report)
    assert "1 deprecated row left out" in describe_report(stored.report)


def test_numbers_are_ids_in_a_plain_table_with_kgtk_column_names(save, links):
    assert links(save("g.tsv", "node1\tlabel\tnode2\n007\tr\t7\n")) == [("007", "r", "7")]
    assert links(save("g.csv", "node1,label,node2\na,r,7\n")) == [("a", "r", "7")]


KGX_EDGES = """subject\tobject\tpredicate\trelation\tnegated\tprimary_knowledge_source
G:1\tD:1\tbiolink:causes\tRO:1\t\tinfores:a
G:1\tD:2\tbiolink:causes\tRO:1\tTrue\tinfores:b
"""
KGX_NODES = """id\tname\tcategory\ttaxon
G:1\tSHH\tbiolink:Gene|biolink:Entity\tT:9606
D:1\tflu\tbiolink:Disease
"""


@pytest.mark.parametrize("way", ["edges first", "nodes first", "folder", "side files", "json"])
def test_kgx_edges_come_with_their_nodes(save, read, way):
    edges, nodes = save("kgx/edges.tsv", KGX_EDGES), save("kgx/nodes.tsv", KGX_NODES)
    if way == "side files":
        stored = read(edges, names=nodes, types=nodes, attributes=nodes)
    elif way == "json":
        document = {}
        for key, text in {"nodes": KGX_NODES, "edges": KGX_EDGES}.items():
            header, *rows = (line.split("\t") for line in text.splitlines())
            document[key] = [dict(zip(header, row, strict=False)) for row in rows]
        for node in document["nodes"]:
            node["category"] = node["category"].split("|")
        stored = read(save("kgx.json", json.dumps(document, indent=1)))
    else:
        ways = {"edges first": [edges, nodes], "nodes first": [nodes, edges]}
        stored = read(*ways.get(way, [edges.parent]))
    assert stored.links == [("G:1", "biolink:causes", "D:1")]
    assert stored.read_rows("statements", "source", "extra_0") == [("infores:a", "RO:1")]
    assert stored.reading.extra_columns == ["input_relation", "negated"]
    assert stored.names == [("D:1", "flu"), ("G:1", "SHH")]
    assert stored.types == [
        ("D:1", "biolink:Disease"),
        ("G:1", "biolink:Entity"),
        ("G:1", "biolink:Gene"),
    ]
    assert stored.attributes == [("G:1", "taxon", "T:9606")]
    assert sum(report["negated"] for report in stored.reading.reports) == 1


def test_nodes_alone_have_no_links(save, read):
    with pytest.raises(InputError, match="no links between entities"):
        read(save("nodes.tsv", KGX_NODES))


@pytest.mark.parametrize("key", ["_id", "_ID"])
def test_an_apoc_export_holds_nodes_and_edges_in_one_file(save, read, key):
    text = """"_id","_labels","from","name","title","_start","_end","_type","roles"
"1",":Person:Actor","Oslo","Ann","Dr",,,,
"2",":Movie","","","Up",,,,
,,,,,"1","2","ACTED_IN","[""Neo""]"
"""
    stored = read(save("all.csv", text.replace("_id", key)))
    assert stored.links == [("1", "ACTED_IN", "2")]
    assert stored.names == [("1", "Ann"), ("2", "Up")]
    assert stored.types == [("1", "Actor"), ("1", "Person"), ("2", "Movie")]
    assert stored.attributes == [("1", "from", "Oslo"), ("1", "title", "Dr")]
    assert stored.reading.extra_columns == ["roles"]


@pytest.mark.parametrize("headers_apart", [False, True])
def test_neo4j_admin_ids_are_kept_apart_by_their_spaces(save, read, tmp_path, headers_apart):
    files = {
        "movies": ("movieId:ID(Movie),title,year:int,x:IGNORE,:LABEL", "1,Up,2009,z,Movie;Hit"),
        "people": (":ID(Person),name,speaks:string[]", '1,"Lee, Ann",en;no'),
        "roles": (":START_ID(Person),type,:END_ID(Movie),:TYPE,confidence:float", "1,x,1,IN,0.5"),
    }
    for name, (header, row) in files.items():
        if headers_apart:
            save(f"import/{name}_header.csv", header + "\n")
        save(f"import/{name}.csv", row if headers_apart else f"{header}\n{row}\n")
    stored = read(tmp_path / "import")
    assert stored.links == [("Person:1", "IN", "Movie:1")]
    assert stored.read_rows("statements", "confidence") == [(0.5,)]
    assert stored.names == [("Movie:1", "Up"), ("Person:1", "Lee, Ann")]
    assert stored.types == [("Movie:1", "Hit"), ("Movie:1", "Movie")]
    assert stored.attributes == [
        ("Movie:1", "year", "2009"),
        ("Person:1", "speaks", "en"),
        ("Person:1", "speaks", "no"),
    ]


def test_gremlin_edges_come_with_their_vertices(save, read):
    edges = save("e.csv", "~id, ~from, ~to, ~label, weight:Double\ne1, v1, v2, created, 0.4\n")
    vertices = (
        '~id, name:String, age:Int(single), ~label\nv1, "marko", 29, person;coder\nv2,lop,,app'
    )
    stored = read(edges, save("v.csv", vertices))
    assert stored.links == [("v1", "created", "v2")]
    assert stored.reading.extra_columns == ["~id", "weight:Double"]
    assert stored.names == [("v1", "marko"), ("v2", "lop")]
    assert stored.types == [("v1", "coder"), ("v1", "person"), ("v2", "app")]
    assert stored.read_rows("attribute_statements", "attribute", "value", "datatype") == [
        ("age", "29", "int")
    ]
