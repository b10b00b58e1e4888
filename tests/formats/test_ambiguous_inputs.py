"""Inputs that resemble another layout are read as they are meant, or refused."""

import json

import pytest

from aeke.errors import InputError
from aeke.formats.reading import read_triples

CHAIN = [(f"n{n}", f"r{n % 2}", f"n{n + 1}") for n in range(60)]


def format_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


READABLE = {
    "labels.tsv": (
        '?s\t?p\t?o\n"Ann"@en\t"knows"@en\t"Bo \\"B\\""@en\n',
        [("Ann", "knows", 'Bo "B"')],
    ),
    "literal_predicate.tsv": (
        '?s\t?p\t?o\n<http://e/a>\t"knows"\t<http://e/b>\n',
        [("http://e/a", "knows", "http://e/b")],
    ),
    "decimal_labels.csv": ("head,relation,tail,label\na,r,b,1.0\nc,r,d,-1.0\n", [("a", "r", "b")]),
    "typed_edge.graphml": (
        '<graphml><key id="type" for="edge" attr.name="type"/><graph><node id="a"/><node id="b"/>'
        '<edge source="a" target="b" label="ACTED_IN"><data key="type">lead</data></edge>'
        "</graph></graphml>",
        [("a", "ACTED_IN", "b")],
    ),
    "d3.json": (
        json.dumps(
            {
                "nodes": [{"name": "1984"}, {"name": "Orwell"}],
                "links": [{"source": 1, "target": 0, "type": "wrote"}],
            }
        ),
        [("Orwell", "wrote", "1984")],
    ),
    "vocabulary.json": (
        json.dumps({"entities": ["a", "b"], "edges": ["r"], "relations": [["a", "r", "b"]]}),
        [("a", "r", "b")],
    ),
    "cardinality.obo": (
        'format-version: 1.2\n\n[Term]\nid: A:1\nrelationship: has_part A:2 {minCardinality="0"}\n'
        'relationship: has_part A:3 {cardinality="0"}\n',
        [("A:1", "has_part", "A:2")],
    ),
    "keyword.csv": ("BEGIN,follows,END\n", [("BEGIN", "follows", "END")]),
}
VALID_TABLES = {
    "two described entities": [(h, f"property{n}", f"{h}{n}") for h in "ab" for n in range(15)],
    "a first head named entity": [("entity", "depth", "none"), ("thing", "depth", 1)],
    "an isolated first row": [("-5", "admires", "MAR1"), *CHAIN],
    "a numbered tree with a source": [(n, "is_a", n // 3, "wiki") for n in range(1, 40)],
}
AMBIGUOUS = {
    "mixed_labels.csv": (
        "head,relation,tail,label\na,r,b,1\nc,r,d,0\ne,r,f,NA\n",
        "mixes truth values",
    ),
    "weights.csv": (format_csv((h, t, 0.5 + n) for n, (h, _, t) in enumerate(CHAIN)), "weights"),
    "bipartite.csv": (
        format_csv((f"person{n}", f"city{n % 7}", f"r{n % 2}") for n in range(32)),
        "as a relation has",
    ),
    "relation_last.json": (
        json.dumps({"nodes": ["n0"], "edges": [(h, t, r) for h, r, t in CHAIN]}),
        "as a relation has",
    ),
    "signed.csv": (
        format_csv((h, r, t, 1 if r == "r0" else -1) for h, r, t in CHAIN),
        "only -1 and 1",
    ),
    "gephi.csv": ("Source,Target,Type,Label\na,b,Directed,\n", "only a kind of edge"),
    "typed_ids.csv": (
        "head,relation,tail,source_type,target_type\n0,treats,0,drug,disease\n",
        "has the types",
    ),
}


@pytest.mark.parametrize("name", READABLE)
def test_the_file_gives_its_triples(save, read, name):
    text, expected = READABLE[name]
    assert read(save(name, text)).links == expected


@pytest.mark.parametrize("name", VALID_TABLES)
def test_a_valid_table_is_not_refused(save, read, name):
    rows = VALID_TABLES[name]
    assert read(save("g.csv", format_csv(rows))).links == [tuple(map(str, r[:3])) for r in rows]


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_file_is_refused_with_its_cause(save, read, name):
    text, cause = AMBIGUOUS[name]
    with pytest.raises(InputError, match=cause):
        read(save(name, text))


def test_a_table_of_attributes_is_refused_as_triples_and_read_as_attributes(save, read):
    file = save("airports.csv", "entity,latitude,longitude\nn0,51.5,-0.45\n")
    with pytest.raises(InputError, match=r"names an entity's attributes.* as --attributes"):
        read_triples(file)
    expected = [("n0", "latitude", "51.5"), ("n0", "longitude", "-0.45")]
    assert read(CHAIN, attributes=file).attributes == expected


def test_the_first_tuple_of_a_list_is_not_an_unknown_header(read):
    rows = [("Ann", "admires", "Bo"), *CHAIN]
    assert read(rows).links == rows


def test_the_kind_of_a_node_record_is_not_a_type(save, read):
    nodes = [{"type": "node", "id": name, "labels": ["Person"]} for name in "ab"]
    edges = [{"type": "relationship", "label": "KNOWS", "start": {"id": "a"}, "end": {"id": "b"}}]
    stored = read(save("g.json", json.dumps({"nodes": nodes, "rels": edges})))
    assert stored.types == [("a", "Person"), ("b", "Person")]


def test_a_gephi_table_without_labels_takes_its_relation_from_its_name(save, read_as_advised):
    file = save("follows.csv", "Source,Target,Type\na,b,Directed\n")
    assert read_as_advised(file, "only a kind of edge").links == [("a", "follows", "b")]
