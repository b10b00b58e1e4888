"""Statements about statements, and ontologies as the graph to audit."""

import pyoxigraph
import pytest
import rdflib

from aeke.errors import InputError
from aeke.formats import lines

PREFIXES = f"""@prefix : <x:> . @prefix owl: <{rdflib.OWL}> .
@prefix rdf: <{rdflib.RDF}> . @prefix rdfs: <{rdflib.RDFS}> .
"""
SUBCLASS = str(rdflib.RDFS.subClassOf)
ANNOTATED = {
    "annotation": ":a :r :b {| :source :wiki ; :confidence 0.25 ; :by [ :in :lab ] |} .",
    "reifier": ":n :confidence 0.25 ; :source :wiki . :a :r :b ~ :n . :ann :doubts :n .",
    "reification": """:a :r :b . :n a rdf:Statement ; rdf:subject :a ; rdf:predicate :r ;
        rdf:object :b ; :source :wiki ; :confidence "0.25" .""",
}


def parse_statements(path):
    return sorted(map(str, pyoxigraph.parse(path=path)))


@pytest.mark.parametrize("extension", ["ttl", "nt"])
@pytest.mark.parametrize("kind", ANNOTATED)
def test_an_annotation_follows_its_triple(save, read, remove_triples, kind, extension):
    text = f"{PREFIXES} {ANNOTATED[kind]} :b :r :c .".encode()
    if extension == "nt":
        quads = pyoxigraph.parse(
            text.replace(b"[ :in :lab ]", b":lab"), pyoxigraph.RdfFormat.TURTLE
        )
        text = pyoxigraph.serialize(quads, format=pyoxigraph.RdfFormat.N_TRIPLES)
    source = save(f"g.{extension}", text)
    assert read(source).read_rows("statements", "head", "tail", "source", "confidence") == [
        ("x:a", "x:b", "x:wiki", 0.25),
        ("x:b", "x:c", None, None),
    ]
    kept, removed = remove_triples(source, ("x:a", "x:r", "x:b"))
    assert parse_statements(kept) == ["<x:b> <x:r> <x:c>"]
    assert len(parse_statements(removed)) == len(parse_statements(source)) - 1


def test_a_shared_reifier_stays_while_one_of_its_triples_does(save, remove_triples):
    source = save("g.ttl", PREFIXES + ":a :r :b ~ :n . :b :r :c ~ :n . :n :source :wiki .")
    kept = parse_statements(remove_triples(source, ("x:a", "x:r", "x:b"))[0])
    assert len(kept) == 3
    assert "<x:n> <x:source> <x:wiki>" in kept
    assert "<x:a>" not in "".join(kept)


def test_a_kgtk_qualifier_follows_its_edge(save, read, remove_triples):
    rows = ["id node1 label node2", "q1 e1 P248 Q9", "e1 Q1 P19 Q2", "e2 Q2 P17 Q3"]
    rows += ["q2 e1 confidence 0.5", "q3 Q7-P31-Q5-ab12-0 P580 Q4"]
    rows = [row.replace(" ", "\t") + "\n" for row in rows]
    stored = read(source := save("g.tsv", "".join(rows)))
    assert stored.read_rows("statements", "head", "source", "confidence") == [
        ("Q1", "Q9", 0.5),
        ("Q2", None, None),
    ]
    assert (stored.attributes, stored.report["annotations"]) == ([], 3)
    kept, _ = remove_triples(source, ("Q1", "P19", "Q2"))
    assert kept.read_text() == rows[0] + rows[3] + rows[5]


RESTRICTION = "[ a owl:Restriction ; owl:onProperty :partOf ; owl:someValuesFrom :Arm ]"
ONTOLOGY = f"""{PREFIXES} :o a owl:Ontology ; :license :cc0 . :partOf a owl:ObjectProperty .
:subset a owl:AnnotationProperty . :Arm a owl:Class ; rdfs:subClassOf :Limb ; :subset :slim .
:Limb rdfs:subClassOf owl:Thing, [ owl:onProperty :partOf ; owl:allValuesFrom :Body ] .
"""
HAND = f""":Hand rdfs:subClassOf {RESTRICTION} . [ a owl:Axiom ; owl:annotatedSource :Hand ;
owl:annotatedProperty rdfs:subClassOf ; owl:annotatedTarget {RESTRICTION} ; :source "atlas" ] ."""


def test_an_ontology_is_audited_by_its_axioms(save, read, remove_triples):
    source = save("o.owl", ONTOLOGY + HAND)
    assert read(source).read_rows("statements", "head", "relation", "tail", "source") == [
        ("x:Arm", SUBCLASS, "x:Limb", None),
        ("x:Hand", "x:partOf", "x:Arm", "atlas"),
    ]
    kept, _ = remove_triples(source, ("x:Hand", "x:partOf", "x:Arm"))
    graphs = (rdflib.Graph().parse(data=text) for text in (kept.read_text(), ONTOLOGY))
    assert next(graphs).isomorphic(next(graphs))


def test_instance_data_keeps_its_taxonomy_as_rules(save, read):
    stored = read(save("g.ttl", PREFIXES + ":C rdfs:subClassOf :D . :a a :C ; :r :b ."))
    assert [head for head, _, _ in stored.links] == ["x:a", "x:a"]


OBO = r"""format-version: 1.4
! A comment

[Term]
id: Z:1
name: left \"hand\" ! a comment
namespace: anatomy
def: "Not an is_a: Z:9 ! line." []
is_a: Z:2 {source="atlas"} ! limb part
relationship: part_of Z:3 ! arm
relationship: part_of Z:4 {gci_relation="in_taxon", gci_filler="T:1"}

[Term]
is_a: Z:2
id: Z:3

[Typedef]
id: part_of
is_a: overlaps
is_asymmetric: true
"""


@pytest.mark.parametrize("block_bytes", [40, 2**22])
def test_obo_gives_edges_names_and_rules(save, read, monkeypatch, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    stored = read(save("z.obo", OBO))
    assert stored.read_rows("statements", "head", "relation", "tail", "source", "line") == [
        ("Z:1", "is_a", "Z:2", "atlas", 9),
        ("Z:1", "part_of", "Z:3", None, 10),
        ("Z:3", "is_a", "Z:2", None, 14),
    ]
    assert (stored.names, stored.types) == ([("Z:1", 'left "hand"')], [("Z:1", "anatomy")])
    assert stored.rules == [
        ("antisymmetric", "part_of", None),
        ("subclass", "Z:1", "Z:2"),
        ("subclass", "Z:3", "Z:2"),
        ("subproperty", "part_of", "overlaps"),
    ]


def test_a_clean_obo_copy_lacks_only_the_removed_lines(save, remove_triples):
    kept, removed = remove_triples(save("z.obo", OBO), ("Z:1", "part_of", "Z:3"))
    line = "relationship: part_of Z:3 ! arm\n"
    assert kept.read_text() == OBO.replace(line, "")
    assert removed.read_text() == f"[Term]\nid: Z:1\n{line}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id: Z:1\nrelationship: Z:2\n", ":3: expected a relation and one id"),
        ("id: Z:1\nis_a Z:2\n", ":3: expected `tag: value`"),
        ("is_a: Z:2\n", ":2: its stanza has no id"),
        ("id: Z:1\nid: Z:2\n", ":3: a second id"),
    ],
)
def test_a_bad_obo_line_is_named(save, read, text, message):
    with pytest.raises(InputError, match=message):
        read(save("z.obo", f"[Term]\n{text}"))
