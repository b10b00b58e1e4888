"""Check the readers against the W3C's syntax tests, and real exports against independent counts.

    python benchmarks/conformance.py --w3c FOLDER --exports FOLDER

The first folder holds rdf-n-triples/ and rdf-n-quads/ from github.com/w3c/rdf-tests. The second
holds RDF, KGTK, KGX and Neo4j APOC files, which are counted again with rdflib and the csv module.
"""

import argparse
import csv
import gzip
import sys
import tempfile
from collections import Counter
from pathlib import Path

import rdflib
from rdflib.namespace import FOAF, OWL, RDF, RDFS, SDO, SKOS
from rdflib.plugins.stores.memory import Memory

from aeke.errors import InputError
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.formats.reading import read_inputs
from aeke.store.location import Location

MANIFEST = rdflib.Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#")
SYNTAXES = {".nt": "nt", ".nq": "nquads", ".ttl": "turtle"}
SCHEMA = {RDFS.domain, RDFS.range, RDFS.subClassOf, RDFS.subPropertyOf}
SCHEMA |= {OWL.inverseOf, OWL.disjointWith, OWL.propertyDisjointWith}
NAME_PROPERTIES = {RDFS.label, SKOS.prefLabel, FOAF.name, SDO.name}
NAME_PROPERTIES.add(rdflib.URIRef("http://schema.org/name"))
COMPARED = ("rows", "links", "literals", "types", "names")


def count_with_aeke(file: Path) -> Counter[str]:
    """What was stored. A link of our own goes in first, as a file by itself may have none."""
    with tempfile.TemporaryDirectory() as directory:
        inputs = Inputs([[("a", "b", "c")], file])
        reading = read_inputs(inputs, ReadConfig(), Location.of(directory))
        stored = sum(len(part.read_parquet()) for part in reading.tables["statements"]) - 1
    return Counter({name: reading.reports[1][name] for name in COMPARED} | {"links": stored})


def open_text(file: Path):
    return (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8", newline="")


def count_rdf(file: Path, syntax: str) -> Counter[str]:
    statements = []

    class Recorder(Memory):  # a graph would drop the duplicates
        def add(self, triple, context, quoted=False):
            statements.append(triple)

    with open_text(file) as stream:
        rdflib.Graph(Recorder()).parse(data=stream.read(), format=syntax)
    counts = Counter(rows=len(statements))
    for _, predicate, term in statements:
        if isinstance(term, rdflib.Literal):
            counts.update(literals=1, names=int(predicate in NAME_PROPERTIES))
        elif predicate not in SCHEMA:
            counts.update(links=1, types=int(predicate == RDF.type))
    return counts


def count_table(file: Path) -> Counter[str]:
    options = {} if ".csv" in file.suffixes else {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
    counts: Counter[str] = Counter()
    with open_text(file) as stream:
        for row in csv.DictReader(stream, **options):
            counts["rows"] += 1
            if row.get("node1") or row.get("subject") or row.get("_start"):
                counts.update(links=1, types=int(row.get("label") == "P31"))
                continue
            types = row.pop("category", "").split("|") + row.pop("_labels", "").split(":")
            counts["types"] += sum(map(bool, types))
            counts["names"] += bool(row.get("name") or row.get("title"))
            counts["literals"] += sum(map(bool, row.values())) - 1  # all but the id
    return counts


def check_w3c(directory: Path) -> int:
    failed = total = 0
    for manifest in sorted(directory.glob("*/manifest.ttl")):
        tests = rdflib.Graph().parse(manifest)
        for test, action in sorted(tests.subject_objects(MANIFEST.action)):
            file = manifest.with_name(str(action).rpartition("/")[2])
            try:
                accepted = count_with_aeke(file) is not None
            except InputError:
                accepted = False
            total += 1
            if accepted != ("Positive" in str(tests.value(test, RDF.type))):
                failed += 1
                print(f"FAILED {file.name}: {'accepted' if accepted else 'refused'}")
    print(f"W3C syntax tests: {total - failed} of {total} give their expected result")
    return failed if total else 1


def check_exports(directory: Path) -> int:
    failed = 0
    print(f"| file | {' | '.join(COMPARED)} | independent count |\n|{' --- |' * 7}")
    for file in sorted(path for path in directory.iterdir() if path.suffix != ".md"):
        syntax = next((SYNTAXES[end] for end in file.suffixes if end in SYNTAXES), None)
        actual = count_with_aeke(file)
        expected = count_rdf(file, syntax) if syntax else count_table(file)
        failed += actual != expected
        verdict = "the same" if actual == expected else f"DIFFERS: {dict(expected)}"
        print(
            f"| {file.name} | {' | '.join(f'{actual[name]:,}' for name in COMPARED)} | {verdict} |"
        )
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--w3c", type=Path, required=True)
    parser.add_argument("--exports", type=Path, required=True)
    arguments = parser.parse_args()
    sys.exit(bool(check_w3c(arguments.w3c) + check_exports(arguments.exports)))
