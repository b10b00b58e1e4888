import random

import numpy as np
import pytest

import aeke
from aeke.errors import InputError
from tests.graphs import generate_world, get_named_triples

FAST_CONFIG = {"fusion": {"networks": 1, "steps": 200}, "repairs": False}


@pytest.mark.parametrize("kind", ["second_country", "reversed", "other_friend"])
def test_planted_errors_are_flagged(graph, scores_by_triple, kind):
    assert np.mean([scores_by_triple[row]["flagged"] for row in graph.errors[kind]]) >= 0.5


def test_true_triples_are_seldom_flagged(graph, scores_by_triple):
    assert (
        np.mean([scores_by_triple[row]["flagged"] for row in graph.true if row in scores_by_triple])
        < 0.01
    )


def test_every_flagged_triple_has_a_kind_and_a_reason(scores_by_triple):
    flagged = [row for row in scores_by_triple.values() if row["flagged"]]
    assert len(flagged) > 80
    assert all(row["kind"] and len(row["reason"]) > 30 for row in flagged)


def test_a_trusted_triple_has_no_kind_of_error(scores_by_triple):
    kinds = {row["kind"] for row in scores_by_triple.values() if row["confidence"] > 0.95}
    assert kinds == {None, "missing_companion", "too_little_evidence"}


def test_the_prior_and_the_terms_add_up_to_the_error_logit(audited):
    scores = audited.scores()
    names = [name for name in scores.column_names if name.startswith(("prior_", "term_"))]
    assert {"prior_logit", "term_network", "term_provenance", "term_patterns"} <= {*names}
    logits = sum(scores[name].to_numpy().astype(float) for name in names)
    np.testing.assert_allclose(1 / (1 + np.exp(logits)), scores["confidence"], atol=1e-5)


def test_a_false_fact_is_not_saved_by_its_own_reverse(tmp_path):
    rng = random.Random(0)
    pairs = [(f"person{p}", f"person{p + rng.randrange(1, 50)}") for p in range(0, 550, 19)]
    false = {(a, "knows", b) for pair in pairs for a, b in (pair, pair[::-1])}
    result = aeke.audit(
        [*generate_world(600), *false], tmp_path, config={"repairs": False}, epochs=0
    )
    assert len(false & {*get_named_triples(result.scores(top=len(false)))}) >= 0.8 * len(false)


def test_a_reversed_triple_is_called_so(graph, scores_by_triple):
    assert {scores_by_triple[row]["kind"] for row in graph.errors["reversed"]} == {"reversed"}


def test_the_anomaly_rate_is_near_the_planted_one(graph, audited):
    info = audited.info()
    singles = sum(len(graph.errors[k]) for k in ("second_country", "reversed", "other_friend"))
    low, high = info["anomaly_rate_range"]
    assert 0.7 * singles < info["anomaly_rate"] * info["triples"] < len(graph.false)
    assert low < info["anomaly_rate"] < high


def test_a_conflict_names_both_values_and_blames_one(graph, scores_by_triple):
    conflicts = [
        row for row in graph.errors["second_country"] if scores_by_triple[row]["kind"] == "conflict"
    ]
    assert len(conflicts) >= 30
    for person, relation, wrong in conflicts:
        right = f"country{int(person.removeprefix('person')) % 25}"
        reason = scores_by_triple[person, relation, wrong]["reason"]
        assert reason.startswith(f"{person} has citizen_of {right} and {wrong}; 97% of")
        assert f"{wrong} fits worse than {right}" in reason
        assert not scores_by_triple[person, relation, right]["flagged"]


def test_a_missing_reverse_is_proposed_and_its_triple_is_no_suspect(
    graph, audited, scores_by_triple
):
    proposed = audited.missing()
    assert set(get_named_triples(proposed)) <= set(graph.missing)
    assert len(proposed) >= 15
    for row in proposed.to_pylist():
        kept = scores_by_triple[row["because_head"], row["because_relation"], row["because_tail"]]
        assert (kept["head"], kept["tail"]) == (row["tail"], row["head"])
        assert (kept["kind"], kept["flagged"]) == ("missing_companion", False)
        assert f"({row['head']}, knows, {row['tail']}) is missing" in kept["reason"]


def test_a_triple_with_too_little_evidence_is_not_flagged(graph, scores_by_triple):
    for row in graph.unjudged:
        assert (scores_by_triple[row]["kind"], scores_by_triple[row]["flagged"]) == (
            "too_little_evidence",
            False,
        )


def test_odd_values_are_listed(audited):
    [outlier] = audited.values().to_pylist()
    assert (outlier["entity"], outlier["value"], outlier["kind"]) == ("person0", "17800", "outlier")


def test_new_facts_are_judged_by_the_same_rules(audited):
    rows = [
        ("person5", "citizen_of", "country9"),
        ("person5", "likes", "city1"),
        ("x", "knows", "y"),
    ]
    scores = audited.score(rows, prior=0.5).to_pylist()
    assert [row["flagged"] for row in scores] == [True, False, False]
    assert [row["kind"] for row in scores[1:]] == ["unknown_relation", "unknown_entity"]
    own = audited.score(audited.scores()[::20].select(range(3)), prior=0.5).to_pylist()
    assert {row["kind"] for row in own if row["confidence"] > 0.99} <= {None, "missing_companion"}


def test_neither_the_order_of_rows_nor_training_changes_the_scores(tmp_path):
    rows = generate_world(people=220)
    first = aeke.audit(rows, tmp_path / "a", config=FAST_CONFIG, epochs=0).scores()
    random.Random(0).shuffle(rows)
    assert aeke.audit(rows, tmp_path / "b", config=FAST_CONFIG, epochs=1).scores().equals(first)


def test_a_small_graph_is_ranked_but_has_no_rate(tmp_path):
    wrong = ("country1", "lives_in", "firm2")
    result = aeke.audit([*generate_world(people=120), wrong], tmp_path, epochs=0)
    assert (result.info()["anomaly_rate"], result.info()["flagged"]) == (None, 0)
    assert wrong in get_named_triples(result.scores(top=10))


def test_the_papers_method_has_a_queue_but_no_patterns(tmp_path):
    result = aeke.audit(generate_world(people=40), tmp_path, method="aeke", epochs=1)
    assert sorted(get_named_triples(result.queue())) == generate_world(people=40)
    with pytest.raises(InputError, match="`method='aeke'`"):
        result.patterns()
