"""A copy of an RDF file and its removed statements together read back as the file."""

import io
import json
import random
from collections import Counter

import numpy as np
import pytest
from pyoxigraph import CanonicalizationAlgorithm, Dataset, RdfFormat, parse

from aeke.formats.config import ReadConfig
from aeke.formats.input_expansion import expand_source
from aeke.formats.rdf_copy import split_document
from aeke.formats.reading import create_jobs, read_job_links
from aeke.formats.splitting import split_input
from aeke.store.location import Location

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
BASE = "https://example.org/one/two/three/graph?version=1"
ABSOLUTE_IRIS = ["http://x/a", "http://x/b#c", "http://x/12", "x:é", "http://x/a?b=c&d"]
RELATIVE_IRIS = ["a", "../a", "../../b", "/a", "//host/a", "#a", "?q=1", "", "./", "./a:b"]
PREDICATES = ["http://x/p", "http://x/q", RDF + "type"]
TEXTS = ["", " a  b ", 'say "hi"\\', "a\r\nb\t", "<b>&amp;</b>", "_:b0 <<", "aeke-base://file/é"]


class GraphWriter:
    """Writes random statements in each syntax by hand, so that no serialiser restricts them."""

    def __init__(self, seed, iris):
        self.rng, self.iris = random.Random(seed), iris

    def choose_iri(self):
        return self.rng.choice(self.iris)

    def write_node(self):
        return self.rng.choice([f"<{self.choose_iri()}>", f"<{self.choose_iri()}>", "_:b0", "_:b1"])

    def write_object(self, is_turtle, depth=0):
        text = json.dumps(self.rng.choice(TEXTS), ensure_ascii=False)
        choices = [self.write_node()] * 4 + [text, f"{text}@en", f"{text}^^<{self.choose_iri()}>"]
        if depth < 2:
            inner = self.write_object(is_turtle, depth + 1)
            choices.append(f"<<( {self.write_node()} <http://x/p> {self.write_node()} )>>")
            if is_turtle:
                choices += [f"[ x:p {inner} ]", f"[ rel:p {inner} ]", f"( {inner} 007 [] )"]
                choices.append(f"<< {self.write_node()} x:p [] >>")
        return self.rng.choice(choices)

    def write_statement(self, is_turtle):
        predicate = self.rng.choice(PREDICATES + ["../p"] * is_turtle)
        return f"{self.write_node()} <{predicate}> {self.write_object(is_turtle)}"

    def write_nt(self):
        return "".join(f"{self.write_statement(False)} .\n" for _ in range(20))

    def write_nq(self):
        return "".join(f"{self.write_statement(False)} {self.write_node()} .\n" for _ in range(20))

    def write_ttl(self, template="{statement} .\n"):
        records = [
            template.format(statement=self.write_statement(True), graph=self.write_node())
            for _ in range(20)
        ]
        records.insert(15, self.rng.choice(["@base <sub/> .", "@prefix x: <http://y/> .", ""]))
        return "@prefix x: <http://x/> . @prefix rel: <#> .\n" + "".join(records)

    def write_trig(self):
        return self.write_ttl("{graph} {{ {statement} }}\n")

    def write_rdf(self):
        def escape(text):
            return text.replace("&", "&amp;").replace("<", "&lt;").replace("\r", "&#13;")

        def write_property(depth):
            iri, text = escape(self.choose_iri()), escape(self.rng.choice(TEXTS))
            choices = [f'<{name} rdf:resource="{iri}"/>' for name in ("p", "q", "rdf:type")] * 2
            choices += ['<p rdf:nodeID="b0"/>', f'<p xml:lang="en">{text}</p>']
            choices += [f'<p rdf:datatype="{iri}">x{text}</p>', f"<rdf:li>{text}</rdf:li>"]
            choices.append('<p rdf:parseType="Literal"><b>a &amp; b</b></p>')
            if depth < 2:
                node = f"<Thing>{write_property(depth + 1)}</Thing>"
                choices += [f"<p>{node}</p>", f'<p rdf:parseType="Collection">{node * 2}</p>']
            return self.rng.choice(choices)

        nodes = (
            f'<rdf:Description rdf:about="{escape(self.choose_iri())}">'
            f"{write_property(0)}{write_property(0)}</rdf:Description>"
            for _ in range(12)
        )
        return f'<rdf:RDF xmlns:rdf="{RDF}" xmlns="http://x/">{"".join(nodes)}</rdf:RDF>'

    def write_jsonld(self):
        def create_value(depth):
            text = self.rng.choice(TEXTS)
            choices = [{"@id": self.choose_iri()}, {"@id": "_:b0"}] * 2
            choices += [text, 1.5, {"@value": text, "@language": "en"}]
            choices += [{"@value": {"a": [1]}, "@type": "@json"}, {"@value": text, "@type": "unit"}]
            if depth < 2:
                choices += [create_node(depth + 1), {"@list": [create_node(depth + 1), 1]}]
                choices.append({"@graph": [create_node(depth + 1)]})
            return self.rng.choice(choices)

        def create_node(depth):
            node = {self.rng.choice(["p", "q", "x:p"]): create_value(depth) for _ in range(2)}
            return node | self.rng.choice([{}, {"@id": self.choose_iri()}, {"@type": "Thing"}])

        context = {"@vocab": self.rng.choice(["http://x/", "#", "../terms/"]), "x": "http://x/"}
        return json.dumps({"@context": context, "@graph": [create_node(0) for _ in range(10)]})


def canonicalize_dataset(syntax, *contents):
    dataset = Dataset(q for content in contents for q in parse(content, syntax, base_iri=BASE))
    dataset.canonicalize(CanonicalizationAlgorithm.RDFC_1_0)
    return sorted(map(str, dataset))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("extension", ["nt", "nq", "ttl", "trig", "rdf", "jsonld"])
def test_a_copy_lacks_exactly_the_removed_links(save, links, extension, seed):
    iris = ABSOLUTE_IRIS + RELATIVE_IRIS * (extension not in ("nt", "nq"))
    source = save(f"g.{extension}", getattr(GraphWriter(seed, iris), f"write_{extension}")())
    kept, removed = source.with_stem("kept"), source.with_stem("removed")
    [job] = create_jobs(expand_source(source, "triples"), ReadConfig())
    rows = [tuple(row.values()) for batch in read_job_links(job) for row in batch.to_pylist()]
    removed_rows = sorted(random.Random(seed).sample(rows, len(rows) // 3 + 1), key=lambda r: r[3])

    split_input(
        job, np.array([row[3] for row in removed_rows]), Location.of(kept), Location.of(removed)
    )

    assert Counter(links(removed)) == Counter(row[:3] for row in removed_rows)
    assert Counter(links(kept)) == Counter(row[:3] for row in rows if row not in removed_rows)
    # At any real base, the two files have the input's statements, with literals and graphs.
    syntax = RdfFormat.from_extension(extension)
    copied = canonicalize_dataset(syntax, kept.read_bytes(), removed.read_bytes())
    assert copied == canonicalize_dataset(syntax, source.read_bytes())


def test_turtle_keeps_its_prefixes_and_the_spelling_of_relative_iris(save):
    statements = "<../a> x:p </b> .\n<//host/c> x:p <> .\n<d> x:p <?q=1> .\n"
    text = f"@prefix x: <http://x/> .\n{statements}"
    [job] = create_jobs(
        expand_source(save("g.ttl", f"{text}<e> x:p <#f> ."), "triples"), ReadConfig()
    )
    kept, removed = io.BytesIO(), io.BytesIO()
    split_document(RdfFormat.TURTLE, job, np.array([4]), kept, removed)
    assert kept.getvalue().decode() == text
    assert removed.getvalue().decode() == "@prefix x: <http://x/> .\n<e> x:p <#f> .\n"
