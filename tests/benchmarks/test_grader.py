from collections import Counter

import numpy as np
import pytest

from benchmarks.grader import datasets, metrics
from benchmarks.harness import Cases
from tests.graphs import generate_world

TRIPLES = set(generate_world(people=400))
ERROR_KINDS = [
    "uniform",
    "slot",
    "popular",
    "relation",
    "reversed",
    "mixed",
    "near",
    "confused",
    "batch",
]


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "world").mkdir()
    datasets.write_rows(tmp_path / "world/triples.tsv.gz", sorted(TRIPLES))
    return Cases(tmp_path, tmp_path / "work", seed=1)


def read_case(case, names=("triples", "errors", "sources")):
    return [datasets.read_triples(case / f"{name}.tsv") for name in names]


@pytest.mark.parametrize("kind", ERROR_KINDS)
def test_errors_are_new_triples_at_the_requested_rate(cases, kind):
    triples, errors, sources = read_case(cases.create_case("world", f"{kind} --rate 0.1"))
    assert len(set(triples)) == len(triples)
    assert set(triples) - TRIPLES == set(errors)
    assert TRIPLES - set(triples) <= set(sources) <= TRIPLES
    # A batch has at least 20 errors, so the last one may overshoot.
    assert len(errors) == pytest.approx(0.1 * len(triples), abs=20 if kind == "batch" else 1)


def test_slot_errors_change_one_end_to_an_entity_of_that_slot(cases):
    triples, errors, sources = read_case(cases.create_case("world", "slot --replace"))
    slots = {(triple[1], side, triple[side]) for triple in TRIPLES for side in (0, 2)}
    changed_sides = Counter()
    for error, source in zip(errors, sources, strict=True):
        [side] = [index for index in range(3) if error[index] != source[index]]
        assert (error[1], side, error[side]) in slots
        changed_sides[side] += 1
    assert changed_sides.keys() == {0, 2}
    assert set(triples) == TRIPLES - set(sources) | set(errors)


def test_no_held_out_triple_is_planted_in_the_training_split(cases):
    case = cases.create_case("world", "slot --part train --rate 0.3")
    triples, errors, valid, test = map(set, read_case(case, ("triples", "errors", "valid", "test")))
    assert min(len(valid), len(test)) > 0.03 * len(TRIPLES)
    assert triples - errors == TRIPLES - valid - test
    assert not errors & TRIPLES


@pytest.mark.parametrize("kind", ["near2", "confused2", "batch2"])
def test_independent_errors_follow_their_rule_and_the_seed(cases, kind):
    case, same, other = (
        read_case(Cases(cases.data, cases.work / name, seed).create_case("world", kind))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert case == same != other
    triples, errors, sources = case
    assert set(triples) - TRIPLES == set(errors)
    assert TRIPLES - set(triples) <= set(sources) <= TRIPLES
    assert len(set(sources)) == len(errors) == pytest.approx(0.05 * len(triples), abs=1)
    replacements = []
    for error, source in zip(errors, sources, strict=True):
        (side,) = (index for index in range(3) if error[index] != source[index])
        replacements.append((source[side], error[side]))
    if kind == "near2":
        for pair in replacements:
            first, second = ({e for t in TRIPLES if end in t for e in t[::2]} for end in pair)
            assert first & second  # at most two steps apart
    elif kind == "confused2":
        assert len(errors) > 2 * len(set(replacements))
    else:
        assert len(errors) > 8 * len({value for _, value in replacements})


def test_the_seed_determines_the_case(cases):
    first, same, other = (
        read_case(Cases(cases.data, cases.work / name, seed).create_case("world", "mixed"))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == same != other


def test_ranking_metrics_equal_a_hand_calculation():
    confidence = np.array([0.1, 0.2, 0.2, 0.4, *[0.9] * 96])
    is_error = np.isin(np.arange(100), [0, 1, 3])
    result = metrics.compute_ranking_metrics(confidence, is_error)
    assert [result[f"p@{k}%"] for k in (1, 2, 3, 4, 5)] == [1, 1 / 2, 2 / 3, 3 / 4, 3 / 5]
    assert result["auc"] == pytest.approx((97 + 96.5 + 96) / (3 * 97))
    assert result["best_f1"] == pytest.approx(6 / 7)
    assert result["ece"] == pytest.approx((0.1 + 0.8 + 0.2 + 0.4 + 6 * 0.1) / 10)


def test_flag_metrics_equal_a_hand_calculation():
    flagged, is_error = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 1, 0]], dtype=bool)
    expected = {
        "flagged_share": 0.4,
        "flagged_f1": 0.4,
        "flagged_recall": 1 / 3,
        "flagged_precision": 0.5,
    }
    assert metrics.compute_flag_metrics(flagged, is_error) == pytest.approx(expected)


def test_labels_are_graded_within_relations_that_have_a_false_label():
    triples = [("a", "r", "b"), ("a", "s", "b"), ("a", "r", "c"), ("a", "r", "d"), ("a", "r", "e")]
    labels = {triples[0]: True, triples[1]: True, triples[2]: False, triples[4]: True}
    queue = metrics.Scores(triples, np.linspace(0, 1, 5), np.zeros(5, dtype=bool))
    assert metrics.grade_labels(labels, queue) == {
        "auc": 0.5,
        "queue_errors": 1,
        "flagged_share": 0,
    }


def test_scores_that_omit_a_triple_are_refused(cases, tmp_path):
    case = cases.create_case("world", "uniform")
    triples, errors, _ = read_case(case)
    rows = [(*triple, int(triple not in errors)) for triple in triples]
    path, header = tmp_path / "scores.tsv", ("head", "relation", "tail", "confidence")
    datasets.write_rows(path, [header, *rows])
    assert metrics.grade_case(case, metrics.read_scores(path))["auc"] == 1
    datasets.write_rows(path, [header, *rows[1:]])
    with pytest.raises(SystemExit, match="differ in 1 triples"):
        metrics.grade_case(case, metrics.read_scores(path))
