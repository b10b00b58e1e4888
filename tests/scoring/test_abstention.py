"""Graphs without errors or without evidence, on which nothing may be made up."""

import random

import pytest

import aeke
from aeke.errors import InputError
from tests.graphs import generate_world, get_named_triples

FAST_CONFIG = {"fusion": {"networks": 1, "steps": 200}, "repairs": False}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return aeke.audit(generate_world(people=220), tmp_path_factory.mktemp("clean"), epochs=0)


def test_a_clean_graph_has_no_unreliable_relation(clean):
    assert (clean.info()["flagged"], clean.info()["patterns"]) == (0, 0)


def test_a_relation_with_many_errors_in_a_clean_graph_is_unreliable(tmp_path):
    rng, true = random.Random(5), generate_world(people=400)
    false = {(f"person{p}", "works_for", f"firm{rng.randrange(66)}") for p in range(0, 400, 4)}
    result, false = aeke.audit([*true, *false], tmp_path, epochs=0), false - set(true)
    patterns = result.patterns()
    assert patterns["kind"][0].as_py() == "unreliable_relation"
    assert set(patterns["relation"].to_pylist()) == {"works_for"}
    flagged = set(get_named_triples(result.scores(top=result.info()["flagged"])))
    assert len(flagged & false) >= 0.9 * max(len(flagged), len(false))


def test_a_self_loop_does_not_lack_itself(clean):
    scores_by_triple = clean.explain("person1", "knows", "person1")
    assert scores_by_triple.kind != "missing_companion"
    assert "(person1, knows, person1)" not in " ".join(scores_by_triple.reasons)


@pytest.mark.parametrize("what", ["patterns", "missing"])
def test_findings_of_a_misspelt_relation_are_refused(clean, what):
    assert len(getattr(clean, what)(relation="knows")) == 0
    with pytest.raises(InputError, match="The nearest is 'knows'"):
        getattr(clean, what)(relation="knowz")


def test_values_with_like_names_are_not_all_taken_for_namesakes(tmp_path):
    rng, values = random.Random(0), {"city": 60, "employer": 100, "job": 25, "gender": 2}
    rows = [
        (f"p{person}", relation, f"{relation}_{int(count * rng.random() ** 2)}")
        for person in range(700)
        for relation, count in values.items()
    ]
    assert aeke.audit(rows, tmp_path, epochs=0).info()["flagged"] < 0.01 * len(rows)


def test_no_reason_says_that_the_graph_lacks_the_triple_itself(tmp_path):
    rng = random.Random(0)
    rows = [(f"e{rng.randrange(300)}", "r", f"e{rng.randrange(300)}") for _ in range(1200)]
    scores = aeke.audit(rows, tmp_path, config=FAST_CONFIG, epochs=0).scores(top=100).to_pylist()
    assert not [r for r in scores if f"lacks ({r['head']}, r, {r['tail']})" in r["reason"]]


def test_there_is_no_rate_where_no_triple_can_be_judged(tmp_path):
    rows = [(f"a{n}", f"r{n % 3}", f"b{n}") for n in range(1200)]
    assert aeke.audit(rows, tmp_path, config=FAST_CONFIG, epochs=0).info()["anomaly_rate"] is None


def test_a_graph_whose_truth_looks_like_corruptions_is_ranked_and_says_why(cli, tmp_path):
    rng = random.Random(3)
    likes = [(f"u{rng.randrange(150)}", "likes", f"m{rng.randrange(60)}") for _ in range(2500)]
    result = aeke.audit(likes, tmp_path, epochs=0)
    info = result.info()
    assert (info["flagged"], info["anomaly_rate"], len(result.queue(top=5))) == (0, None, 5)
    assert "errors cannot be told from rare truths" in info["abstention"]
    assert "cannot be told" in " ".join(cli("info", tmp_path).out.split())


def test_a_relation_that_nothing_predicts_is_not_flagged(tmp_path):
    rng, weights = random.Random(2), [1 / (n + 1) for n in range(40)]
    hobbies = [
        (f"person{person}", "has_hobby", f"hobby{hobby}")
        for person in range(400)
        for hobby in rng.choices(range(40), weights, k=rng.randint(1, 4))
    ]
    assert aeke.audit(generate_world(400) + hobbies, tmp_path, epochs=0).info()["flagged"] < 30
