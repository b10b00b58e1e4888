"""The stored form of given findings."""

import numpy as np
import pytest

from aeke.detection.findings import tabulate_findings
from aeke.evidence.source import Finding
from aeke.scoring.scorer import create_source_context


@pytest.fixture(scope="module")
def context(audited):
    return create_source_context(audited.manifest)


def build_finding(kind, rows, strength, reason="A reason.", **key):
    return Finding(kind, strength, reason, np.array(rows), np.array(rows[:3]), **key)


def test_a_triple_is_a_member_of_each_of_its_findings(context):
    wide = build_finding("unreliable_relation", [5, 4, 3, 2, 1, 0], 0.5, relation=0)
    narrow = build_finding("confused", [2, 7, 7], 0.9, entity=1)
    _, members, membership = tabulate_findings(context, [narrow, wide])
    rows = context.graph.get_rows(members["triple"]).tolist()
    expected = [(0, 1), (1, 1), (2, 2), (2, 1), (3, 1), (4, 1), (5, 1), (7, 2)]
    assert list(zip(rows, members["pattern"].to_pylist(), strict=True)) == expected
    assert membership.get_numbers(np.array([1, 2, 6])).tolist() == [1, 2, 0]


def test_a_batch_of_heads_and_a_batch_of_tails_with_one_key_are_merged(context):
    heads = build_finding("batch", range(6), 0.9, "Heads.", entity=1, relation=0)
    tails = build_finding("batch", range(6, 10), 0.4, "Tails.", entity=1, relation=0)
    patterns, members, _ = tabulate_findings(context, [tails, heads])
    [row] = patterns.to_pylist()
    assert (row["size"], row["strength"], row["reason"]) == (10, 0.7, "Heads. Tails.")
    assert context.graph.get_rows(members["triple"]).tolist() == list(range(10))


def test_of_two_findings_with_one_key_and_the_same_members_the_stronger_is_kept(context):
    findings = [
        build_finding("unreliable_relation", range(6), strength, reason, relation=0)
        for strength, reason in ((0.9, "Stronger."), (0.4, "Weaker."))
    ]
    [row] = tabulate_findings(context, findings).patterns.to_pylist()
    assert (row["size"], row["strength"], row["reason"]) == (6, 0.9, "Stronger.")


def test_a_finding_within_a_larger_one_about_the_same_value_is_left_out(context):
    key = {"entity": 1, "relation": 0}
    findings = [
        build_finding("unrelated_members", range(10), 0.9, **key),
        build_finding("batch", range(6), 0.9, **key),
        build_finding("wrong_value_group", range(4), 0.9, source="expected other", **key),
    ]
    kinds = tabulate_findings(context, findings).patterns["kind"].to_pylist()
    assert kinds == ["unrelated_members", "wrong_value_group"]
