"""Formats that a file's name does not give, encodings, and files of the wrong format."""

import pytest

from aeke.errors import InputError
from aeke.formats.config import ReadConfig

LINK = ("x:a", "x:r", "x:b")
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
XML = f'<rdf:RDF xmlns:rdf="{RDF}" xmlns="x:"><rdf:Description rdf:about="x:a">'
XML += '<r rdf:resource="x:b"/><n>é</n></rdf:Description></rdf:RDF>'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("dump", '# é\n<x:a>\t<x:n>\t"é"@fr\t.\n<x:a>\t<x:r>\t<x:b>\t.\n'),
        ("dump.tsv", '<x:a> <x:n> "é" <x:g> .\n<x:a> <x:r> <x:b> <x:g> .\n'),
        ("dump.txt", '<x:a> <x:r> <x:b> .\n@prefix : <x:> .\n:a :n "é" .\n'),
        ("dump.txt", 'PREFIX : <x:>\n:a :r :b ; :n "é" .'),
        ("dump.txt", 'PREFIX : <x:>\n:g { :a :r :b ; :n "é" }'),
        ("dump.txt", '{"@id": "x:a", "x:r": {"@id": "x:b"}, "x:n": "é"}'),
        ("g.nt", 'VERSION "1.2"\n<x:a> <x:r> <x:b> .\n<x:a> <x:n> "é" .\n'),
        ("g.ttl", XML),
        ("g.rdf", f"<?xml version='1.0' encoding='ISO-8859-1'?>{XML}".encode("latin-1")),
    ],
)
def test_rdf_is_known_by_its_content(save, read, name, content):
    stored = read(save(name, content))
    assert (stored.links, stored.attributes) == ([LINK], [("x:a", "x:n", "é")])


def test_blank_nodes_of_files_without_an_extension_stay_apart(save, read):
    files = (save(name, "_:b <x:r> <x:b> .\n") for name in ("one", "two.nt", "three"))
    assert len(set(read(*files).links)) == 3


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("g.owl", "Prefix(:=<x:>)\nOntology(<x:o>)", "OWL functional syntax. Convert"),
        ("g.owl", '<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML. Convert"),
        ("g.omn", "Prefix: : <x:>\nOntology: <x:o>", "Manchester"),
        ("g.gexf", '<?xml version="1.0"?>\n<gexf version="1.3">\n', "GEXF"),
        ("g.txt", '<rows>\n<row a="1" b="2"/>\n</rows>', "XML, but not"),
        ("g.gml", "graph [\n  node [\n id 0 ]", "GML"),
        ("g.dot", "digraph G {\na -> b\n}", "DOT"),
        ("g.cypher", "CREATE (a:Pet {n: 1})\n", "Cypher"),
        ("g.csv", "<!DOCTYPE html>\n<html>", "HTML"),
        ("g.tsv", b"\x1f\x8b\x08\x00\xff", "gzip"),
    ],
)
def test_a_format_without_a_reader_is_named_despite_skip(save, read, name, content, expected):
    with pytest.raises(InputError, match=f"because it is .*{expected}"):
        read(save(name, content), on_bad_row="skip")


@pytest.mark.parametrize("head", ["<Ann>", "<html>", "graph [", "[Term]s", "CREATE (x)", "{a}"])
def test_an_id_that_resembles_another_format_is_data(save, links, head):
    assert links(save("g.tsv", f"{head}\t<r>\t</b>\n")) == [(head, "<r>", "</b>")]


@pytest.mark.parametrize("on_bad_row", ["stop", "skip"])
def test_a_file_of_mostly_bad_rows_stops_the_run(save, read, on_bad_row):
    file = save("g.tsv", "a\tr\tb\n" + "prose\n" * 20)
    with pytest.raises(InputError, match=r"g\.tsv:2: .*Most rows are bad") as error:
        read([LINK] * 50, file, on_bad_row=on_bad_row)
    assert "skip" not in str(error.value).partition("prose")[2]


def test_a_bad_line_of_line_shaped_turtle_is_set_aside(save, read, remove_triples):
    lines = ["@prefix : <x:> .", ":a :r :b .", ':a :n "\\q" .', "@prefix : <y:> .", ":a a <c> ."]
    source = save("g.ttl", "\n".join([*lines, ""]))
    stored = read(source, on_bad_row="skip")
    assert stored.links == [LINK, ("y:a", f"{RDF}type", "c")]
    assert stored.bad_rows == [(3, lines[2])]
    kept, removed = remove_triples(source, LINK, on_bad_row="skip")
    assert kept.read_text().splitlines() == [lines[0], *lines[2:]]
    assert read(removed).links == [LINK]


def test_other_name_properties_rank_below_a_label_in_english(save, read):
    text = """@prefix s: <http://www.w3.org/2004/02/skos/core#> . <x:a> <x:r> <x:b> ;
        <http://www.w3.org/2000/01/rdf-schema#label> "4"@af, "1"@mul ; s:prefLabel "2"@en ;
        <https://schema.org/name> "3" ; <http://xmlns.com/foaf/0.1/name> "5"@de ."""
    ranked = sorted(read(save("g.ttl", text)).read_rows("name_statements", "rank", "label"))
    assert [label for _, label in ranked] == list("12345")


@pytest.mark.parametrize(
    ("name", "template"),
    [("g.csv", "{0},r,b\nc,r,d\n"), ("g.json", '[["{0}", "r", "b"], ["c", "r", "d"]]')],
)
@pytest.mark.parametrize(("encoding", "head"), [("cp1252", "Zoë"), ("shift_jis", "表")])
def test_another_encoding_needs_its_option(
    save, read, remove_triples, name, template, encoding, head
):
    source = save(name, template.format(head).encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(source)
    kept, _ = remove_triples(source, ("c", "r", "d"), encoding=encoding)
    assert read(kept, encoding=encoding).links == [(head, "r", "b")]


@pytest.mark.parametrize("encoding", ["klingon", "zlib", ""])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(InputError, match="is unknown"):
        ReadConfig(encoding=encoding)
