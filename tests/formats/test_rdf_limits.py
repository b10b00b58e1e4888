"""Deeply nested or highly compressed input is read or refused, under a memory and time cap."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile

import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.formats import rdf_limits
from aeke.formats.rdf_limits import MAX_DEPTH, MAX_XML_DEPTH

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
LINK = "<x:a> <x:p> <x:b> .\n"
DEEP = 50_000
# Reads each file in a worker thread, as an audit does, and prints its link count or its error.
SCRIPT = """
import resource, sys, tempfile
from aeke.errors import InputError
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.formats.reading import read_inputs
from aeke.store.location import Location
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
for path in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as directory:
        try:
            reading = read_inputs(Inputs([path]), ReadConfig(), Location.of(directory))
            print(reading.reports[0]["links"], "links", flush=True)
        except InputError as error:
            print(error, flush=True)
"""


def nest_text(opening, middle, closing, depth):
    return opening * depth + middle + closing * depth


def nest_turtle(opening, closing, depth):
    return f"{LINK}<x:a> <x:p> {nest_text(opening, '<x:b>', closing, depth)} .\n"


def nest_triple_terms(depth):
    return nest_turtle("<<( <x:a> <x:p> ", " )>>", depth)


def nest_json_ld(depth):
    return nest_text('{"x:p":', '{"@id": "x:b"}', "}", depth - 1)


def chain_terms(count):
    context = {f"t{index}": f"t{index + 1}" for index in range(1, count)} | {f"t{count}": "x:p"}
    return json.dumps({"@context": context, "@id": "x:a", "t1": {"@id": "x:b"}})


def nest_xml(depth, attributes=""):
    opening = f'<rdf:Description rdf:about="x:a"><p {attributes}>'
    innermost = '<rdf:Description rdf:about="x:a"><p rdf:resource="x:b"/></rdf:Description>'
    nodes = innermost + nest_text(opening, innermost, "</p></rdf:Description>", (depth - 3) // 2)
    return f'<rdf:RDF xmlns:rdf="{RDF}" xmlns="x:" rdf:version="1.2">{nodes}</rdf:RDF>'


TRIPLE_TERMS = "triple terms are nested over 256 levels"
JSON_VALUES = "objects and arrays are nested over 256 levels"
ELEMENTS = "elements are nested over 2,000 levels"
CASES = {
    "terms.ttl": (nest_triple_terms(DEEP), TRIPLE_TERMS),
    "terms.nt": (nest_triple_terms(DEEP), f":2: {TRIPLE_TERMS}"),
    "terms.nq": (nest_triple_terms(DEEP), f":2: {TRIPLE_TERMS}"),
    "terms.trig": (f"<x:g> {{ {nest_triple_terms(DEEP)} }}", TRIPLE_TERMS),
    "terms-unclosed.ttl": (nest_turtle("<<(\n<x:a> <x:p> # >>\n", "", DEEP), TRIPLE_TERMS),
    "terms-over-limit.ttl": (nest_triple_terms(MAX_DEPTH + 1), TRIPLE_TERMS),
    "terms-at-limit.ttl": (nest_triple_terms(MAX_DEPTH) * 2, "2 links"),
    "terms-at-limit.nt": (nest_triple_terms(MAX_DEPTH) * 2, "2 links"),
    "reified.ttl": (nest_turtle("<< <x:a> <x:p> ", " >>", DEEP), TRIPLE_TERMS),
    "brackets.ttl": (nest_turtle("[ <x:p> ", " ]", DEEP), f"{DEEP + 2} links"),
    "collections.ttl": (nest_turtle("( ", " )", DEEP), f"{2 * DEEP + 2} links"),
    "annotations.ttl": (
        f"<x:a> <x:p> <x:b> {nest_text('{| <x:p> <x:b> ', '', ' |}', DEEP)} .",
        "1 links",
    ),
    "objects.jsonld": (nest_json_ld(DEEP), JSON_VALUES),
    "objects.json": ('{"@id": "x:a", "x:p": ' + nest_json_ld(DEEP) + "}", JSON_VALUES),
    "objects-over-limit.jsonld": (nest_json_ld(MAX_DEPTH + 1), JSON_VALUES),
    "objects-at-limit.jsonld": (nest_json_ld(MAX_DEPTH), f"{MAX_DEPTH - 1} links"),
    "arrays.jsonld": (nest_text("[", "", "]", DEEP), JSON_VALUES),
    "definitions.jsonld": (chain_terms(DEEP), "a chain of over 256 terms"),
    "definitions-at-limit.jsonld": (chain_terms(MAX_DEPTH), "1 links"),
    "elements.rdf": (nest_xml(DEEP), f":1: {ELEMENTS}"),
    "elements-at-limit.rdf": (nest_xml(MAX_XML_DEPTH), "1000 links"),
    "terms-at-limit.rdf": (nest_xml(MAX_XML_DEPTH, 'rdf:parseType="Triple"'), "1 links"),
}


def compress_padded(text):
    """Return `text`, then 96 MiB of blank lines, as a Zstandard file of a few kilobytes."""
    padding = pa.compress((b" " * 2**16 + b"\n") * 2**4, "zstd", asbytes=True)
    return pa.compress(text, "zstd", asbytes=True) + padding * 96


def build_zip(names, declared_size=0):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
        archive.filelist[0].file_size = declared_size
    return content.getvalue()


def build_tar_header(kind):
    member = tarfile.TarInfo("g.tsv")
    member.type, member.size = kind, 2**32
    return member.tobuf()


ENTITIES = '<!DOCTYPE g [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>'
EXPANSION = "its content is over the limit"
CASES |= {
    "elements.graphml": (f"<graphml>{nest_text('<node><graph>', '', '', DEEP)}", "over 256 levels"),
    "entities.graphml": (f"{ENTITIES}<graphml>&b;</graphml>", "declares the entity a"),
    "text.graphml.zst": (compress_padded(b"<graphml>"), "longer than 16 MiB"),
    "elements.srx": (f"<sparql>{nest_text('<triple>', '', '', DEEP)}", "over 256 levels"),
    "entities.srx": (f"{ENTITIES}<sparql>&b;</sparql>", "declares the entity a"),
    "objects.srj": ('{"head": {"vars": []}, "x": ' + "[" * DEEP, "over 256 levels"),
    "padded.json.zst": (compress_padded(b'{\n"edges": ['), EXPANSION),
    "stanza.obo.zst": (compress_padded(b"[Term]\n"), "longer than 16 MiB"),
    "quotes.txt": ("<x:a> <x:p> " + '"a' * 30_000, "1 links"),
    "large.zip": (build_zip(["g.tsv"], 2**30), "expands past its limit"),
    "members.zip": (build_zip(f"{n}/" for n in range(10_001)), "over 10,000 members"),
    "parent.zip": (build_zip(["../g.tsv"]), "leaves the archive"),
    "nested.zip": (build_zip(["g.zip"]), "an archive in an archive"),
    "large.tar": (build_tar_header(tarfile.REGTYPE), "expands past its limit"),
    "link.tar": (build_tar_header(tarfile.SYMTYPE), "is a link"),
    "header.tar.zst": (
        compress_padded(build_tar_header(tarfile.XHDTYPE)),
        "expands past its limit",
    ),
}


def test_extreme_input_gives_the_result_or_names_the_limit(save):
    paths = [save(name, text) for name, (text, _) in CASES.items()]
    command = [sys.executable, "-c", SCRIPT, *paths]
    process = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    for (name, (_, expected)), line in zip(CASES.items(), process.stdout.splitlines(), strict=True):
        assert line == expected if expected.endswith("links") else expected in line, name


@pytest.mark.parametrize("scan_bytes", [7, 2**22])
@pytest.mark.parametrize(
    "template",
    ['"\\"{0}"', "'{0}'", '"""a""\n{0}"""', "'''\"\n{0}'''", '"" # {0}\n', "<x:#'> , '{0}'"],
)
def test_brackets_in_turtle_text_do_not_count(save, links, monkeypatch, template, scan_bytes):
    monkeypatch.setattr(rdf_limits, "SCAN_BYTES", scan_bytes)
    opened, closed = (f"<x:a> <x:q> {template.format(b * 300)} .\n" for b in ("<<(", ")>>"))
    assert ("x:a", "x:p", "x:b") in links(save("g.ttl", opened + nest_triple_terms(MAX_DEPTH)))
    with pytest.raises(InputError, match=TRIPLE_TERMS):
        links(save("g.ttl", closed + nest_triple_terms(MAX_DEPTH + 1)))


@pytest.mark.parametrize("scan_bytes", [7, 2**22])
def test_brackets_in_json_strings_do_not_count(save, links, monkeypatch, scan_bytes):
    monkeypatch.setattr(rdf_limits, "SCAN_BYTES", scan_bytes)
    node = {"@id": "x:a", "x:p": {"@id": "x:b"}, "x:q": ["\\", '"' + "[{" * 300]}
    assert links(save("g.jsonld", json.dumps(node))) == [("x:a", "x:p", "x:b")]
    with pytest.raises(InputError, match=JSON_VALUES):
        links(save("g.jsonld", f'[{{"x:q": "{"]}" * 300}"}}, {nest_json_ld(MAX_DEPTH)}]'))


def test_a_large_context_of_independent_terms_is_read(save, links):
    context = {"x": "http://x/"} | {f"t{index}": {"@id": f"x:t{index}"} for index in range(3000)}
    document = {"@context": context, "@id": "x:a", "t7": {"@id": "x:b"}}
    expected = ("http://x/a", "http://x/t7", "http://x/b")
    assert links(save("g.jsonld", json.dumps(document))) == [expected]


def test_a_line_with_deep_triple_terms_can_be_set_aside(save, read):
    stored = read(save("g.nt", nest_triple_terms(MAX_DEPTH + 1) + LINK), on_bad_row="skip")
    assert [line for line, _ in stored.bad_rows] == [2]
    assert len(stored.links) == 2


@pytest.mark.parametrize("key", [r"\u0040context", r"@c\u006Fnte\u0078t"])
def test_a_term_chain_under_an_escaped_context_key_is_refused(key):
    document = chain_terms(MAX_DEPTH + 2).replace("@context", key)
    with pytest.raises(rdf_limits.LimitError, match="a chain of over"):
        rdf_limits.check_json_ld(document.encode())
