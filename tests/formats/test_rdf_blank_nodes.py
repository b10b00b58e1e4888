"""The id of a node without a label depends on its statements, and not on its position."""

import json
import random

import pytest
from pyoxigraph import BlankNode, CanonicalizationAlgorithm, Dataset, NamedNode, Quad

from aeke.formats import rdf

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"


def join_xml(records):
    return f'<rdf:RDF xmlns:rdf="{RDF}" xmlns="x:" rdf:version="1.2">{"".join(records)}</rdf:RDF>'


def join_json(records):
    return f'{{"@graph": [{",".join(records)}]}}'


def create_xml_record(content):
    return f'<rdf:Description rdf:about="x:OWNER">{content}</rdf:Description>'


def create_json_record(value):
    return json.dumps({"@id": "x:OWNER", "x:p": value})


XML_CITY = '<city rdf:resource="x:paris"/>'
JSON_CITY = {"x:city": {"@id": "x:paris"}}
# The file's name, the function that joins records, and a record in which OWNER is replaced.
RECORDS = {
    "brackets": ("g.ttl", "".join, "<x:OWNER> <x:p> [ <x:city> <x:paris> ] ."),
    "nested": ("g.ttl", "".join, f"<x:OWNER> <x:p> {'[ <x:p> ' * 12}<x:paris>{']' * 12} ."),
    "collection": ("g.ttl", "".join, f"<x:OWNER> <x:p> ({' <x:paris>' * 30}) ."),
    "literal": ("g.ttl", "".join, '[ <x:name> "OWNER _:a \\" _:b" ; <x:city> <x:paris> ] .'),
    "annotation": ("g.ttl", "".join, "<x:OWNER> <x:p> [] {| <x:city> <x:paris> |} ."),
    "cycle": ("g.ttl", "".join, "_:OWNER <x:p> [ <x:p> [ <x:p> _:OWNER ] ] ; <x:q> <x:OWNER> ."),
    "graph": ("g.trig", "".join, "<x:OWNER> { [] <x:city> <x:paris> }"),
    "json": ("g.jsonld", join_json, create_json_record(JSON_CITY)),
    "json list": ("g.jsonld", join_json, create_json_record({"@list": [JSON_CITY] * 2})),
    "xml": ("g.rdf", join_xml, create_xml_record(f"<p><Address>{XML_CITY}</Address></p>")),
    "xml resource": (
        "g.rdf",
        join_xml,
        create_xml_record(f'<p rdf:parseType="Resource">{XML_CITY}</p>'),
    ),
}


def list_anonymous_nodes(links):
    return {term for link in links for term in link if term.startswith("_:anon-")}


@pytest.mark.parametrize(("name", "join", "record"), RECORDS.values(), ids=RECORDS)
def test_a_node_keeps_its_id_when_others_come_before_it(save, links, name, join, record):
    def read_owners(*owners):
        return set(links(save(name, join([record.replace("OWNER", owner) for owner in owners]))))

    ann, bob = read_owners("ann"), read_owners("bob")
    assert list_anonymous_nodes(ann)
    assert list_anonymous_nodes(ann).isdisjoint(list_anonymous_nodes(bob))
    assert read_owners("bob", "ann") == read_owners("ann", "bob") == ann | bob


def test_neither_syntax_nor_statement_order_changes_an_id(save, links):
    turtle = "<x:a> <x:p> [ <x:q> [ <x:r> <x:b> ], [ <x:r> <x:c> ] ; <x:n> 1 ] ."
    inner = [{"x:r": {"@id": "x:c"}}, {"x:r": {"@id": "x:b"}}]
    document = json.dumps({"x:p": {"x:n": 1, "x:q": inner}, "@id": "x:a"})
    assert set(links(save("g.ttl", turtle))) == set(links(save("g.jsonld", document)))


def test_batch_boundaries_change_no_id_and_no_line(save, links, monkeypatch):
    text = "<x:a> <x:p> <x:b>, <x:c>, _:n, <x:d>, <x:e>, <x:f> . _:n <x:p> ([] <x:b> []), <x:g> ."
    expected = links(save("g.ttl", text), "line")
    monkeypatch.setattr(rdf, "BATCH_STATEMENTS", 2)
    assert links(save("g.ttl", text), "line") == expected


def test_twins_are_distinct_and_none_inherits_the_id_of_a_removed_one(save, links):
    twin = "<x:a> <x:p> [ <x:city> <x:paris> ] ."
    nodes = [list_anonymous_nodes(links(save("g.ttl", twin * count))) for count in (1, 2, 3)]
    assert [len(ids) for ids in nodes] == [1, 2, 3]
    assert len(set.union(*nodes)) == 6


def test_collections_that_differ_only_far_from_their_ends_share_no_id(save, links):
    def read_cells(before, after):
        text = f"<x:a> <x:p> ({' <x:b>' * before} <x:c>{' <x:b>' * after}) ."
        return list_anonymous_nodes(links(save("g.ttl", text)))

    assert len(read_cells(40, 60)) == 101
    assert read_cells(40, 60).isdisjoint(read_cells(60, 40))


def test_a_new_node_is_not_merged_with_one_that_a_clean_copy_labelled(save, links):
    record = "<x:a> <x:p> [ <x:city> <x:paris> ] ."
    [label] = list_anonymous_nodes(links(save("g.ttl", record)))
    both = links(save("g.ttl", f"{record} <x:a> <x:p> {label} ."))
    assert len(list_anonymous_nodes(both)) == 2
    assert both[-1] == ("x:a", "x:p", label)


def test_nodes_with_the_same_id_in_two_random_graphs_are_interchangeable(save, links):
    """The oracle is pyoxigraph's canonical form of a graph in which the node is marked."""

    def canonicalize(edges, node):
        quads = [Quad(BlankNode(a[2:]), NamedNode(p), BlankNode(b[2:])) for a, p, b in edges]
        dataset = Dataset([*quads, Quad(BlankNode(node[2:]), NamedNode("x:is"), NamedNode("x:it"))])
        dataset.canonicalize(CanonicalizationAlgorithm.RDFC_1_0)
        return frozenset(map(str, dataset))

    rng, forms, repeat_count = random.Random(1), {}, 0
    for _ in range(150):
        # A connected graph in which every node has the same degrees, so that no colours differ.
        size = rng.randint(3, 5)
        labels = [f"_:{rng.getrandbits(100):032x}" for _ in range(size)]
        shuffled = rng.sample(labels, size)
        lines = [f"{labels[i - 1]} <x:p> {labels[i]} ." for i in range(size)]
        lines += [f"{a} <x:q> {b} ." for a, b in zip(labels, shuffled, strict=True)]
        edges = links(save("g.ttl", "\n".join(rng.sample(lines, len(lines)))))
        nodes = list_anonymous_nodes(edges)
        assert len(nodes) == size
        for node in nodes:
            repeat_count += node in forms
            form = canonicalize(edges, node)
            assert forms.setdefault(node, form) == form
    assert repeat_count > 50
