import pyoxigraph
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aeke.errors import InputError
from aeke.formats import ntriples
from aeke.formats.lines import Block

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
XSD = "http://www.w3.org/2001/XMLSchema#"
PREFIXES = f"""@prefix : <x:> . @prefix xsd: <{XSD}> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
"""
GRAPH = f"""{PREFIXES}
:ann a :Person ; :bornIn :oslo ; rdfs:label "Ann"@en ; :age 007 ; :says "a \\"b\\" .\\n\\\\é" .
:Person rdfs:subClassOf :Agent . :bornIn rdfs:domain :Person .
"""


@pytest.mark.parametrize("extension", ["nt", "nq", "ttl", "trig", "rdf", "jsonld"])
def test_each_kind_of_statement_goes_to_its_table(save, read, extension):
    quads = pyoxigraph.parse(GRAPH, pyoxigraph.RdfFormat.TURTLE)
    text = pyoxigraph.serialize(quads, format=pyoxigraph.RdfFormat.from_extension(extension))
    stored = read(
        save(
            f"g.{extension}",
            b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") if extension != "rdf" else text,
        )
    )
    assert stored.links == [("x:ann", RDF + "type", "x:Person"), ("x:ann", "x:bornIn", "x:oslo")]
    assert stored.types == [("x:ann", "x:Person")]
    assert stored.names == [("x:ann", "Ann")]
    assert stored.read_rows("attribute_statements", "attribute", "value", "datatype") == [
        ("x:age", "007", XSD + "integer"),
        ("x:says", 'a "b" .\n\\é', XSD + "string"),
    ]
    assert stored.rules == [("domain", "x:bornIn", "x:Person"), ("subclass", "x:Person", "x:Agent")]
    assert (stored.report["rows"], stored.report["literals"]) == (7, 3)


def test_a_named_graph_is_the_source(save, links):
    text = "# a comment\n<x:a> <x:r> <x:b> <x:g> .\n\n<x:\\u00e9>\t<x:r> _:n.1. # another\n"
    assert links(save("g.nq", text), "source", "line") == [
        ("x:a", "x:r", "x:b", "x:g", 2),
        ("x:é", "x:r", "_:n.1", None, 4),
    ]


def test_english_labels_rank_first(save, read):
    text = PREFIXES + ':a :r :b ; rdfs:label "de"@de, "gb"@en-GB, "none", "en"@EN .'
    stored = read(save("g.ttl", text), names=[("x:a", "given")])
    ranked = sorted(stored.read_rows("name_statements", "rank", "label"))
    assert [label for _, label in ranked] == ["given", "en", "none", "gb", "de"]


def test_blank_nodes_belong_to_their_file_and_are_the_same_in_every_run(save, read):
    files = save("a.nt", "_:b <x:r> <x:a> .\n"), save("b.ttl", "_:b <x:r> [ <x:r> <#me> ] .\n")
    anonymous = (
        "_:anon-ba0fd495516af8a4-1@2"  # stored verdicts contain such ids: it must not change
    )
    assert sorted(read(*files).links) == [
        (anonymous, "x:r", "#me"),
        ("_:b", "x:r", "x:a"),
        ("_:b@2", "x:r", anonymous),
    ]


@pytest.mark.parametrize(
    ("written", "expected"),
    [(iri, iri) for iri in ("a", "../a", "../../a/", "/a", "//host/a", "#a", "?a", "./", "./a:b")]
    + [("", "<>"), ("./a", "a"), ("b/../../a", "../a"), ("../" * 16 + "a", "../" * 16 + "a")],
)
def test_a_relative_iri_stays_relative(save, read, written, expected):
    stored = read(save("g.ttl", f'<{written}> <x:r> <x:b> ; <x:q> "1"^^<../unit> .'))
    assert stored.links == [(expected, "x:r", "x:b")]
    assert stored.read_rows("attribute_statements", "datatype") == [("../unit",)]


def test_a_quoted_triple_is_not_a_fact(save, read):
    stored = read(save("g.ttl", PREFIXES + "<< :moon :madeOf :cheese >> :saidBy :ann . :a :r :b ."))
    assert stored.links == [("x:a", "x:r", "x:b")]
    assert stored.report["quoted"] == 1


def test_an_owl_file_gives_rules_and_no_triples(save, read):
    text = """:r a owl:FunctionalProperty, owl:AsymmetricProperty ; owl:inverseOf :q ;
    rdfs:range :C ; rdfs:subPropertyOf :s ; owl:propertyDisjointWith :t .
    :C owl:disjointWith :D . :a owl:sameAs :b ."""
    stored = read([("a", "r", "b")], ontology=save("o.owl", PREFIXES + text))
    assert stored.links == [("a", "r", "b")]
    assert stored.rules == [
        ("antisymmetric", "x:r", None),
        ("exclusive_relations", "x:r", "x:t"),
        ("exclusive_types", "x:C", "x:D"),
        ("functional", "x:r", None),
        ("inverse", "x:r", "x:q"),
        ("range", "x:r", "x:C"),
        ("same_entity", "x:a", "x:b"),
        ("subproperty", "x:r", "x:s"),
    ]


def test_an_open_literal_costs_only_its_own_line(save, read):
    text = '<x:a> <x:r> "open .\n<x:a>  <x:r> <x:b> .\n<x:a> <x:r> .\n<x:c>  <x:r> "v" .\n'
    stored = read(save("g.nt", text), on_bad_row="skip")
    assert stored.links == [("x:a", "x:r", "x:b")]
    assert stored.attributes == [("x:c", "x:r", "v")]
    assert stored.bad_rows == [(1, '<x:a> <x:r> "open .'), (3, "<x:a> <x:r> .")]


XML = f'<rdf:RDF xmlns:rdf="{RDF}">\n<rdf:Description rdf:about="x:a">\n<rdf:value>1</rdf:value>'
LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.nt", "<x:a>  <x:r> <x:b> .\n\n<x:a> <x:r> <b> .\n", ":3: not valid N-Triples"),
        ("g.nt", "<x:a> <x:r> <x:b> <x:g> .\n", ":1: not valid N-Triples"),
        ("g.nt", '<x:a> <x:r> "only a literal" .\n', ": there are no links between entities"),
        ("g.ttl", "<x:a> <x:r> <x:b> .\n<x:a> no:prefix <x:b> .", ":2: not valid Turtle"),
        ("g.rdf", XML, ":3: not valid RDF/XML"),
        ("g.rdf", f'<!DOCTYPE r [<!ENTITY e0 "ha">{LAUGHS}]>{XML}', ".*entit"),
        ("g.jsonld", '{"@context": "http://127.0.0.1:9/", "@id": "x:a"}', ": .* never fetched"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_rdf_is_refused_with_its_cause(save, read, name, text, message):
    with pytest.raises(InputError, match=name + message):
        read(save(name, text))


PIECES = ["<x:a>", "_:b", " ", " ", '"', "\\", "u00e9", "ud800", "n", "@en", "-", "^^", ".", "\t"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(["{}", '"{}"', '"v"{}']))
def test_the_lines_that_skip_the_parser_are_ones_that_it_accepts(pieces, term):
    line = f"<x:s> <x:p> {term.format(''.join(pieces))} .\n".encode()
    if Block.from_text(1, line).match_lines(ntriples.CANONICAL_QUAD)[0]:
        assert len(list(pyoxigraph.parse(line, pyoxigraph.RdfFormat.N_QUADS))) == 1
