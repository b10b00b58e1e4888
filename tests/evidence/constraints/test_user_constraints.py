import random

import pyshacl
import pytest
from rdflib import SH, Graph, URIRef

from aeke.errors import InputError
from aeke.ontology.constraints import format_constraint, parse_constraint
from aeke.ontology.shacl_export import format_shapes
from aeke.workflows.constraint_files import read_constraint_files
from tests.evidence.constraints.graphs import (
    audit_constraints,
    build_geography,
    build_view,
    replace_tail,
)

PREFIXES = "@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix : <urn:aeke:> .\n"
PEOPLE = [("ann", "born in", "paris"), ("ann", "born in", "rome"), ("bob", "born in", "ann")]
PEOPLE += [("cy", "knows", "bob")]
PATH = "path(<in_country>, <in_region>, <part_of>)"


@pytest.fixture
def read_file(tmp_path):
    def read_text(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_constraint_files(tmp_path / name)

    return read_text


@pytest.fixture
def people():
    types = [(p, "Person") for p in ("ann", "bob", "cy")] + [("paris", "City"), ("rome", "City")]
    ages = [("ann", "age", 30), ("bob", "age", -4)]
    return build_view(PEOPLE, ages, types)


def test_pyshacl_reports_the_same_exceptions_from_the_exported_shapes(read_file):
    rng = random.Random(0)
    triples = {
        (f"e{rng.randrange(14)}", r, f"e{rng.randrange(14)}") for r in "rst" for _ in range(18)
    }
    texts = ["path(<r>, <s>, ^<t>)", "path(^<r>, <s>)", "acyclic(<r>)", "irredundant(^<s>)"]
    texts += ["disjoint(<r>, ^<t>)", "shared(<r>, ^<s>)"]
    data = Graph()
    for triple in triples:
        data.add(tuple(URIRef(f"urn:aeke:{name}") for name in triple))
    for text in texts:
        shapes = format_shapes([{"constraint": text, "status": "hard", "description": 'a "b"\n'}])
        report = pyshacl.validate(data, shacl_graph=Graph().parse(data=shapes, format="turtle"))[1]
        pairs = {
            tuple(
                report.value(result, p).removeprefix("urn:aeke:") for p in (SH.focusNode, SH.value)
            )
            for result in report.objects(None, SH.result)
        }
        exceptions = audit_constraints(build_view(triples), read_file("a.ttl", shapes)).exceptions
        is_inverse = "(^" in text
        assert pairs == {(t, h) if is_inverse else (h, t) for h, _, t in exceptions[text]} != set()


def test_a_name_with_any_characters_survives_the_text_of_a_constraint():
    terms = [("^", "a <b>, 100%\t)"), ("@", "%3E")]
    assert parse_constraint(format_constraint("dependency", terms)) == ("dependency", terms)


def test_shapes_report_triples_values_and_entities(people, read_file):
    shapes = """:Shape sh:targetClass :Person ;
        sh:property [ sh:path <urn:aeke:born%20in> ; sh:minCount 1 ; sh:maxCount 1 ],
            [ sh:path <urn:aeke:born%20in> ; sh:class :City ],
            [ sh:path :age ; sh:minInclusive 0 ] ."""
    given = read_file("people.ttl", PREFIXES + shapes)
    result = audit_constraints(people, given, logits={PEOPLE[1]: 0})
    assert result.exceptions == {
        "shacl(people.ttl: age sh:minInclusive)": {("bob", "age", "-4")},
        "shacl(people.ttl: born%20in sh:class)": {PEOPLE[2]},
        "shacl(people.ttl: born%20in sh:maxCount)": {*PEOPLE[:2]},
        "shacl(people.ttl: born%20in sh:minCount)": {("cy", None, None)},
    }
    assert {triple for triple, odds in result.odds.items() if odds > 1} == {*PEOPLE[1:3]}


def test_a_query_reports_triples_or_entities(people, read_file):
    query = """-- A birthplace is a city
        SELECT * FROM triples WHERE relation = 'born in'
        AND tail NOT IN (SELECT entity FROM types WHERE type = 'City'); -- a comment"""
    given = read_file("a.sql", query) + read_file("b.sql", "FROM attributes WHERE value::INT < 0")
    result = audit_constraints(people, given + read_file("c.sql", "FROM triples WHERE false"))
    assert result.exceptions.pop("sql(c.sql)") == set()
    assert result.exceptions == {"sql(a.sql)": {PEOPLE[2]}, "sql(b.sql)": {("bob", None, None)}}
    assert [f.reason for f in result.findings] == ["A birthplace is a city, with 1 exception."]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT content AS entity FROM read_text('{directory}/private.txt')", "disabled"),
        ("COPY triples TO '{directory}/copy.csv'", "exactly one SELECT"),
        ("SET enable_external_access = true; FROM triples", "exactly one SELECT"),
        ("SELECT head FROM triples", "Select head, relation and tail"),
        ("SELEC 1", "a.sql: Parser Error"),
    ],
)
def test_a_query_can_only_select_from_the_graph(read_file, tmp_path, query, message):
    (tmp_path / "private.txt").write_text("text")
    with pytest.raises(InputError, match=message):
        read_file("a.sql", query.format(directory=tmp_path))
    assert not (tmp_path / "copy.csv").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ttl", PREFIXES + ":S sh:targetNode :a ; sh:sparql [] .", "not in SHACL Core"),
        ("a.ttl", PREFIXES + ":S sh:targetNode", "not valid Turtle"),
        ("a.ttl", PREFIXES + ":S a sh:NodeShape .", "no shape with a target"),
        ("a.tsv", "rule\nacyclic(<r>)", "no column `constraint`"),
        ("a.tsv", "constraint\n\ncyclic(<r>)", "row 3: .* unknown kind"),
        ("a.tsv", "constraint\nacyclic(@<r>)", "wrong terms"),
        ("a.tsv", "constraint\nacyclic(r)", "is not a constraint"),
        ("a.csv", "constraint,status\nacyclic(<r>),no", "got 'no'"),
        ("a.xlsx", "text", "cannot be read"),
        ("a.txt", "", "cannot tell the format"),
    ],
)
def test_an_invalid_file_is_refused(read_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_file(name, text)


def test_the_status_switches_a_constraint_off_or_makes_it_hard(read_file):
    triples = build_geography()
    wrong = {replace_tail(triples, f"city{c}", "in_country", "country5") for c in range(0, 600, 42)}
    view, logits = build_view(triples), dict.fromkeys(wrong, 0)

    def audit_with_status(status):
        table = f'Status;Constraint\r\n{status};"{PATH}"\r\n'
        return audit_constraints(view, read_file("a.csv", table, "utf-16"), logits=logits)

    assert audit_with_status("off").exceptions[PATH] == set()
    mined, hard = (audit_with_status(status).odds for status in ("mined", "Hard"))
    assert max(mined[triple] for triple in wrong) < 3 < min(hard[triple] for triple in wrong)
    with pytest.raises(InputError, match=r"a\.tsv: .* that the graph lacks"):
        audit_constraints(view, read_file("a.tsv", "constraint\nacyclic(<prat_of>)"))
