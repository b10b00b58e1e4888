from collections import Counter

import numpy as np
import pytest

import aeke
from aeke.cli.findings import print_findings
from tests.graphs import generate_world, get_named_triples
from tests.report.example_graph import FAST_CONFIG, WRONG_TYPES, build_statements


@pytest.fixture(scope="module")
def patterns(audited):
    rows = audited.patterns().to_pylist()
    return {
        row["entity"] or row["source"] or row["relation"] or row["kind"]: row
        for row in reversed(rows)
    }


@pytest.mark.parametrize(
    ("about", "kind", "planted"),
    [("Island", "unrelated_members", "island"), ("unknown", "catch_all", "unknown"),
     ("self_loop", "self_loop", "loops")],
)  # fmt: skip
def test_a_pattern_is_one_finding_that_lowers_its_members(
    graph, scores_by_triple, patterns, about, kind, planted
):
    pattern, members = patterns[about], graph.errors[planted]
    assert (pattern["kind"], pattern["size"]) == (kind, len(members))
    assert pattern["examples"].count("(") == 3
    assert {scores_by_triple[row]["pattern"] for row in members} == {pattern["pattern"]}
    typical = np.quantile(
        [scores_by_triple[row]["confidence"] for row in graph.true if row in scores_by_triple], 0.05
    )
    assert max(scores_by_triple[row]["confidence"] for row in members) < typical


def test_a_bad_batch_is_one_finding(tmp_path):
    batch = {(f"person{p}", "works_for", "firm3") for p in range(0, 800, 15) if p % 66 != 3}
    result = aeke.audit(
        [*generate_world(800), *batch], tmp_path, config={"repairs": False}, epochs=0
    )
    patterns = result.patterns().to_pylist()
    [finding] = [row for row in patterns if row["kind"] != "broken_constraint"]
    assert (finding["entity"], finding["kind"]) in {("firm3", "batch"), ("firm3", "confused")}
    scores = result.scores(relation="works_for")
    members = set(get_named_triples(scores.filter(scores["pattern"].is_valid())))
    assert len(members & batch) >= 0.7 * max(len(batch), len(members))


def test_an_unreliable_source_is_named(patterns):
    assert (patterns["scraper"]["kind"], patterns["scraper"]["size"]) == ("unreliable_source", 60)
    assert "registry" not in patterns


def test_large_true_groups_are_no_patterns(patterns):
    assert not [name for name in patterns if name.startswith("country")]


def test_a_relation_that_is_made_of_such_groups_is_unreliable(graph, patterns):
    assert (patterns["rdf:type"]["kind"], patterns["rdf:type"]["size"]) == (
        "unreliable_relation",
        480,
    )


def test_the_queue_holds_every_triple_and_starts_with_errors_of_many_kinds(graph, audited):
    queue = get_named_triples(audited.queue())
    assert sorted(queue) == graph.rows
    kind_by_triple = {row: name for name, rows in graph.errors.items() for row in rows}
    first = Counter(kind_by_triple.get(row) for row in queue[:40])
    assert first[None] <= 4
    assert {kind_by_triple.get(row) for row in queue[:100]} >= graph.errors.keys() - {
        "loops"
    }  # only 9
    by_rank = Counter(kind_by_triple.get(row) for row in get_named_triples(audited.scores(top=40)))
    assert max(first.values()) < max(by_rank.values())
    assert get_named_triples(audited.queue(top=40)) == queue[:40]


def test_the_summary_starts_with_the_patterns_and_they_export(cli, audited, tmp_path):
    root = audited.manifest.root
    assert cli("export", root, tmp_path / "p.csv", "--what", "patterns", "--top", 2).code == 0
    header, first, _ = (tmp_path / "p.csv").read_text().splitlines()
    assert ("kind" in header, "rdf:type" in first) == (True, True)
    print_findings(audited, str(root), False)
    output = cli("--version").out
    assert output.index("Island") < output.index("The most suspect triples")


def test_true_values_beside_wrong_ones_are_no_batch(tmp_path):
    """The heads of the true triples have a second value, as those of an added batch do."""
    statements = build_statements()
    scores = aeke.audit(statements, tmp_path, epochs=0, config=FAST_CONFIG).scores()
    flagged = set(get_named_triples(scores.filter(scores["flagged"])))
    assert flagged & set(WRONG_TYPES)
    assert not {triple for triple in flagged - set(WRONG_TYPES) if triple[1] == "citizen_of"}
