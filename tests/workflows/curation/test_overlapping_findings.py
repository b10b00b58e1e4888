"""Verdicts on the findings and exceptions of a user's constraints, in a small graph."""

import shutil

import pyarrow.compute as pc
import pytest

import aeke
from aeke.errors import HeldBackError
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples
from tests.report.example_graph import decode_triple, read_report_data

PLACEHOLDER_TRIPLES = [(f"person{n}", "works_for", "???") for n in range(8)]
PLACEHOLDER_TRIPLES += [(f"firm{n}", "based_in", "???") for n in range(4)]
# The exceptions of narrow.sql, two of which have the placeholder.
SHARED, UNSHARED = PLACEHOLDER_TRIPLES[:2], [("person0", "works_for", f"firm{n}") for n in (5, 6)]
QUERIES = {
    "narrow.sql": """FROM triples WHERE relation = 'works_for' AND (
        head IN ('person0', 'person1') AND tail = '???'
        OR head = 'person0' AND tail IN ('firm5', 'firm6'))""",
    "entities.sql": "SELECT head AS entity FROM triples WHERE head LIKE 'visitor%'",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("overlapping")
    for name, text in QUERIES.items():
        (directory / name).write_text(text)
    triples = sorted({*generate_world(60), *PLACEHOLDER_TRIPLES, *UNSHARED})
    assert len(triples) < 1000
    constraints, config = (
        [directory / name for name in QUERIES],
        build_local_config(50, repairs=False),
    )
    aeke.audit(triples, directory / "work", constraints=constraints, epochs=0, config=config)
    return directory / "work"


@pytest.fixture
def audit(source, tmp_path):
    return aeke.open(shutil.copytree(source, tmp_path / "work"))


def review_pattern(audit, triple, verdict):
    row = dict(zip(("head", "relation", "tail"), triple, strict=True))
    audit.review([row | {"verdict": verdict, "scope": "pattern"}])


def list_judged(audit, verdict):
    return set(get_named_triples(audit.scores().filter(pc.field("judged") == verdict)))


def get_strength(audit, kind):
    return audit.patterns().filter(pc.field("kind") == kind)["strength"][0].as_py()


def test_a_users_constraint_has_a_finding_in_a_graph_of_any_size(audit):
    findings = {(row["kind"], row["source"], row["size"]) for row in audit.patterns().to_pylist()}
    assert findings == {("broken_constraint", "sql(narrow.sql)", 4), ("placeholder", None, 12)}


def test_a_verdict_covers_the_members_of_smaller_findings_until_a_later_one_does(audit):
    review_pattern(audit, PLACEHOLDER_TRIPLES[-1], "false")
    assert list_judged(audit, "false") == {*PLACEHOLDER_TRIPLES}
    strength = get_strength(audit, "placeholder")
    review_pattern(audit, UNSHARED[0], "true")
    assert list_judged(audit, "true") == {*SHARED, *UNSHARED}
    assert list_judged(audit, "false") == {*PLACEHOLDER_TRIPLES} - {*SHARED}
    assert get_strength(audit, "placeholder") < strength


def test_a_verdict_on_a_larger_finding_accepts_the_exceptions_in_it(audit):
    review_pattern(audit, PLACEHOLDER_TRIPLES[-1], "true")
    assert set(get_named_triples(audit.exceptions().filter(pc.field("accepted")))) == {*SHARED}


def test_the_report_counts_all_members_and_identifies_a_finding_by_its_own(audit, tmp_path):
    data = read_report_data(audit.report(tmp_path / "page.html"))
    [summary] = (summary for summary in data["patterns"] if summary["kind"] == "placeholder")
    assert (summary["member_count"], len({*summary["examples"]})) == (12, 8)
    assert decode_triple(data, summary["examples"][0]) in {*PLACEHOLDER_TRIPLES} - {*SHARED}


def test_a_true_entity_accepts_its_exceptions_that_are_not_triples(audit):
    added = [(f"visitor{n}", "lives_in", "city0") for n in range(2)]
    refreshed = audit.refresh(add=added)
    refreshed.review([{"entity": "visitor0", "verdict": "true"}])
    exceptions = refreshed.exceptions().filter(pc.field("constraint") == "sql(entities.sql)")
    accepted = {row["head"]: row["accepted"] for row in exceptions.to_pylist()}
    assert accepted == {"visitor0": True, "visitor1": False}
    refreshed = refreshed.refresh(remove=added)
    with pytest.raises(HeldBackError, match=r"new exceptions: 1, .* \(visitor1\)"):
        refreshed.refresh(add=added, config={"gates": {"max_new_exceptions": 0}})
