import json
import random
import shutil

import numpy as np
import pytest

import aeke
from aeke.errors import InputError
from aeke.store.verdicts import read_history
from tests.graphs import get_named_triples, write_tsv


def index_by_triple(result):
    scores = result.scores()
    return dict(zip(get_named_triples(scores), scores.to_pylist(), strict=True))


def compute_mean_confidence(scores, triples):
    return np.mean([scores[triple]["confidence"] for triple in triples])


def compute_auc(scores, false, true):
    low, high = (np.array([scores[t]["confidence"] for t in triples]) for triples in (false, true))
    return (low[:, None] < high).mean()


def build_verdict(triple, verdict, **columns):
    names = ("head", "relation", "tail")
    empty = dict.fromkeys(("scope", "correct_tail", "reviewer", "time"))
    return dict(zip(names, triple, strict=True)) | {"verdict": verdict} | empty | columns


def test_a_verdict_applies_to_every_table(result, case, tmp_path):
    suspect, unsure = get_named_triples(result.scores(top=2))
    trusted = min(case.stale)
    assert result.explain(*suspect).flagged
    assert suspect in get_named_triples(result.repairs())
    outdated = build_verdict(trusted, "outdated", correct_tail="a new firm")
    review = result.review(
        [build_verdict(suspect, "yes"), outdated, build_verdict(unsure, "unsure")], new_names=True
    )
    assert (review.read, review.added, review.conflicts) == (3, 3, [])

    scores, shown = index_by_triple(result), ("confidence", "flagged", "judged")
    assert [scores[suspect][n] for n in (*shown, "reason", "repairs")] == [
        1,
        False,
        "true",
        None,
        None,
    ]
    assert [scores[trusted][name] for name in (*shown, "rank")] == [0, True, "outdated", 1]
    assert scores[unsure]["flagged"]
    assert {*get_named_triples(result.queue())[-3:]} == {suspect, trusted, unsure}
    assert result.info()["flagged"] == sum(row["flagged"] for row in scores.values())
    assert suspect not in get_named_triples(result.repairs())
    explained = result.explain(*trusted)
    assert (explained.confidence, explained.judged) == (0, "outdated")
    assert [(r.action, r.triple) for r in explained.repairs] == [
        ("tail", (*trusted[:2], "a new firm"))
    ]
    assert result.explain(*unsure).confidence == scores[unsure]["confidence"]
    for prior in None, 0.5:
        checked = result.score([suspect, trusted], prior=prior)
        assert checked["confidence"].to_pylist() == [1, 0]
    assert result.evaluate(labels=[(*suspect, 1), (*trusted, 0)])["auc"] == 1

    assert result.clean(tmp_path / "c.tsv").removed_triples == 1
    assert "\t".join(trusted) in (tmp_path / "c.removed.tsv").read_text()
    result.clean(tmp_path / "d.tsv", drop_flagged=True)
    assert "\t".join(suspect) + "\n" in (tmp_path / "d.tsv").read_text()
    for _ in range(2):  # an export is not taken for a file of verdicts
        result.export(tmp_path / "scores.tsv")


def test_verdicts_reach_stale_facts_that_the_detector_cannot_see(result, case):
    before, judged_triples = index_by_triple(result), random.Random(0).sample(case.rows, 600)
    result.review([(*triple, triple not in case.false) for triple in judged_triples])
    after, rest = index_by_triple(result), {*case.rows} - {*judged_triples}
    jobs = {triple for triple in rest - case.false if triple[1] == "works_for"}
    assert (
        compute_auc(before, case.stale & rest, jobs)
        < 0.7
        < 0.85
        < compute_auc(after, case.stale & rest, jobs)
    )
    reasons = [after[t]["reason"] or "" for t in case.stale & rest]
    assert any(reason.startswith("Judged false: ") for reason in reasons)

    def compute_brier_score(scores):
        return np.mean([(scores[t]["confidence"] - (t not in case.false)) ** 2 for t in rest])

    assert compute_brier_score(after) < compute_brier_score(before) / 2
    assert result.info()["anomaly_rate"] == pytest.approx(
        len(case.false) / len(case.rows), abs=0.02
    )


@pytest.mark.parametrize("picked", ["at random", "errors", "against the detector"])
def test_a_few_verdicts_degrade_neither_the_ranking_nor_the_rate(result, case, picked):
    before, rate = index_by_triple(result), result.info()["anomaly_rate"]
    missed = random.Random(0).sample(case.true, 4)  # as far as the detector can tell
    # Verdicts on a pattern's members would speak for all of it.
    alarms = [(*t, True) for t in get_named_triples(result.scores()) if t not in case.batch][:3]
    verdicts = {
        "at random": [(*t, t not in case.false) for t in random.Random(1).sample(case.rows, 8)],
        "errors": [(*triple, False) for triple in missed],
        "against the detector": [(*triple, False) for triple in missed] + alarms,
    }[picked]
    review, rest = result.review(verdicts), {*case.rows} - {row[:3] for row in verdicts}
    sides = case.planted & rest, rest - case.false
    assert compute_auc(index_by_triple(result), *sides) > compute_auc(before, *sides) - 0.003
    max_rate = len(case.false) / len(case.rows) if picked == "at random" else rate + 0.015
    assert rate - 0.015 < review.anomaly_rate < max_rate


def test_mostly_false_verdicts_that_single_out_no_triple_flag_few_true_ones(result, case):
    rng = random.Random(0)
    result.review([(*triple, rng.random() < 0.3) for triple in rng.sample(case.rows, 100)])
    scores = index_by_triple(result)
    assert compute_mean_confidence(scores, case.true) < 0.6
    assert np.mean([scores[t]["flagged"] for t in case.true if not scores[t]["judged"]]) < 0.02


def test_a_triple_that_verdicts_make_trusted_loses_its_kind(result, case):
    members, before = sorted(case.batch), index_by_triple(result)
    result.review([(*triple, True) for triple in members[:100]])
    after = index_by_triple(result)
    assert all(before[triple]["kind"] for triple in members[100:])
    assert {after[triple]["kind"] for triple in members[100:]} == {None}


def test_verdicts_on_new_facts_train_the_model_and_do_not_change_the_rate(result, case):
    """A source's guesses at employers in the next city are all false, and its friendships true."""
    before, stored = result.info()["anomaly_rate"], index_by_triple(result)
    false = [(f"person{p}", "works_for", f"firm{(p + 1) % 40}") for p in range(120)]
    true = [(f"person{p}", "knows", f"person{p + 41}") for p in range(120)]
    review = result.review([(*t, "no") for t in false[:80]] + [(*t, "yes") for t in true[:80]])
    assert (review.not_in_graph, review.anomaly_rate) == (160, before)
    scores = index_by_triple(result)
    assert compute_mean_confidence(scores, case.rows) == pytest.approx(
        compute_mean_confidence(stored, case.rows), abs=1e-4
    )
    checked = result.score(false[80:] + true[80:], prior=0.5)
    assert checked["flagged"].to_pylist() == [True] * 40 + [False] * 40
    rarer = result.score(false[80:], prior=0.01)["confidence"].to_numpy()
    assert (rarer > checked["confidence"].to_numpy()[:40]).all()


def test_the_narrowest_scope_takes_precedence(result, case):
    members = [
        t for t, row in index_by_triple(result).items() if t in case.batch and row["pattern"]
    ]
    located = [triple for triple in case.rows if triple[1] == "located_in"]
    assert len(members) > 100
    verdicts = [
        build_verdict(members[0], "false", scope="Pattern"),
        build_verdict(members[1], "true"),
    ]
    result.review([*verdicts, build_verdict((None, "located_in", None), "true", scope="relation")])
    scores = index_by_triple(result)
    assert {scores[t]["judged"] for t in members[2:]} == {"false"}
    assert all(scores[t]["flagged"] and scores[t]["confidence"] <= 0.05 for t in members[2:])
    assert scores[members[1]]["confidence"] == 1
    assert all(not scores[t]["flagged"] and scores[t]["confidence"] >= 0.95 for t in located)
    result.review([build_verdict(members[5], "unsure", scope="pattern")])
    assert index_by_triple(result)[members[2]]["judged"] is None


@pytest.mark.parametrize("prior", [None, 0.5])
def test_a_checked_triple_has_the_row_that_its_verdict_gave_it(result, case, prior):
    own, member = case.true[-1], next(row for row in case.true if row[1] == "located_in")
    result.review(
        [
            build_verdict(own, "no"),
            build_verdict((None, "located_in", None), "no", scope="relation"),
        ]
    )
    scores, new = index_by_triple(result), ("person1", "knows", "person2")
    checked = result.score([member, new, own], prior=prior).to_pylist()
    for name in ("confidence", "flagged", "reason", "judged"):
        assert [row[name] for row in checked[::2]] == [scores[t][name] for t in (member, own)]
    assert checked[1]["judged"] is None


def test_a_verdict_on_a_rolled_back_batch_does_not_cover_the_next(result):
    bad, good = ([(f"person{p}", "born_in", f"{k}{p}") for p in range(9)] for k in ("firm", "city"))
    corrupted = result.refresh(add=bad)
    drawn = [
        build_verdict(triple, "true")
        for triple in get_named_triples(corrupted.sample(30, purpose="accuracy"))
    ]
    corrupted.review([*drawn, build_verdict((None, "born_in", None), "false", scope="relation")])
    corrected = corrupted.rollback(1).refresh(add=good)
    assert corrected.manifest.prepare_metadata.changes.added == 9
    assert corrected.scores(relation="born_in")["judged"].null_count == 9
    assert corrected.info()["accuracy"]["changed"] == 18


def test_a_triple_judged_true_is_not_newly_suspect(result):
    odd = [("person3", "located_in", "person9"), ("person4", "located_in", "firm30")]
    later = result.refresh(add=odd)
    assert {*odd} <= {*get_named_triples(later.diff().newly_suspect)}
    later.review([build_verdict(odd[0], "true")])
    assert {*odd} & {*get_named_triples(later.diff().newly_suspect)} == {odd[1]}


def test_a_few_true_members_lower_their_pattern_s_strength(result, case):
    [number] = {
        row["pattern"] for t, row in index_by_triple(result).items() if t == min(case.batch)
    }
    before = result.patterns()["strength"][number - 1].as_py()
    result.review([(*triple, True) for triple in sorted(case.batch)[:12]])
    assert result.patterns()["strength"][number - 1].as_py() < before / 2


def test_the_later_verdict_wins_and_conflicts_are_reported(result, case, cli, tmp_path):
    triple = case.rows[100]
    first = [build_verdict(triple, "false", reviewer="Ann", time="2020-05-02T10:00Z")]
    result.review(first)
    review = result.review(
        [build_verdict(triple, "true", reviewer="Bo", time="2020-05-02T11:00+02:00")]
    )
    [conflict] = review.conflicts
    assert (conflict["stands"]["reviewer"], conflict["overruled"]["reviewer"]) == ("Ann", "Bo")
    assert result.explain(*triple).judged == "false"
    assert result.review(first).added == 0

    result.review([build_verdict(triple, "outdated", time="2999-01-01")])
    file = write_tsv(tmp_path / "v.tsv", [(*triple, "0"), (*triple, "1")])
    completed = cli("review", tmp_path / "w", "--verdicts", file)
    assert (completed.code, f"{'  '.join(triple)}: true (" in completed.out) == (0, True)
    assert result.explain(*triple).judged == "true"
    again = json.loads(cli("review", tmp_path / "w", "--verdicts", file, "--json").out)
    assert (again["added"], again["conflicts"], again["verdicts"]) == (0, [], 1)


def test_one_invalid_verdict_rejects_the_whole_file(result, case):
    good = (*case.rows[0], "1")
    for rows, message in [
        ([good, (*case.rows[1], "ture")], "2: the verdict is not true or false"),
        ([("Ann", "likes", "Bo", "1")], "does not know"),
        ([build_verdict(case.rows[0], None)], "No row has a verdict"),
    ]:
        with pytest.raises(InputError, match=message):
            result.review(rows)
    assert not len(read_history(result.manifest.root))


def test_verdicts_outlive_the_cache_a_refresh_a_refinement_and_a_rollback(result, case, tmp_path):
    judged_triples = random.Random(0).sample(case.rows, 400)
    suspect = next(t for t in get_named_triples(result.scores(top=20)) if t not in judged_triples)
    verdicts = [build_verdict(triple, str(triple not in case.stale)) for triple in judged_triples]
    verdicts += [
        build_verdict(suspect, "true"),
        build_verdict((None, "based_in", None), "true", scope="relation"),
    ]
    result.review(verdicts)
    first, unjudged = result.scores(), case.stale - {*judged_triples}
    learned_confidence = compute_mean_confidence(index_by_triple(result), unjudged)

    added = ("firm1", "based_in", "person3")
    later = result.refresh(add=[added], remove=sorted(case.stale & {*judged_triples}))
    scores = index_by_triple(later)
    assert (later.manifest.version, scores[suspect]["confidence"]) == (2, 1)
    assert scores[added]["judged"] is None
    # The false ones are removed, and still train the model.
    assert compute_mean_confidence(scores, unjudged) < (1 + learned_confidence) / 2 < 0.95
    refined = later.refine(method="psl", detector=False)
    assert (
        refined.explain(*suspect).confidence == index_by_triple(refined)[suspect]["confidence"] == 1
    )
    shutil.rmtree(tmp_path / "w/cache")
    assert refined.rollback(1).scores().equals(first)


@pytest.mark.usefixtures("real_report")
def test_audit_takes_verdicts_and_the_method_aeke_keeps_them(cli, tmp_path):
    rows = [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "a")]
    graph, out = write_tsv(tmp_path / "g.tsv", rows), tmp_path / "w"
    command = ("audit", graph, "--out", out, "--method", "aeke", "--epochs", 1, "--verdicts")
    assert cli(*command, write_tsv(tmp_path / "bad.tsv", [(*rows[1], "maybe")])).code == 2
    assert not out.exists()
    verdicts = write_tsv(tmp_path / "v.tsv", [(*rows[1], "no"), ("a", "r", "c", "yes")])
    assert cli(*command, verdicts).code == 0
    result = aeke.open(out)
    assert result.scores()["flagged"].to_pylist() == [True, False, False]
    assert get_named_triples(result.scores(top=1)) == [rows[1]]
    assert sorted(get_named_triples(result.sample(10))) == [rows[0], rows[2]]
    result.review(
        [(*triple, "yes") for triple in get_named_triples(result.sample(purpose="accuracy"))]
    )
    assert [result.info()["accuracy"][end] for end in ("low", "estimate", "high")] == [1, 1, 1]
    assert "100.0%" in (out / "report.html").read_text()


def test_grading_on_the_verdicts_themselves_says_so(result, case, capsys):
    true = [row for row in case.rows if row not in case.false][:3]
    labels = [(*row, "true") for row in true] + [(*sorted(case.planted)[0], "false")]
    result.review(labels)
    assert result.evaluate(labels=labels)["auc"] == 1
    assert "inflates these figures: 4." in capsys.readouterr().err


def test_a_group_that_several_sources_find_is_one_finding(untouched, case):
    [finding] = untouched.patterns(relation="rdf:type").to_pylist()
    assert (finding["entity"], finding["size"]) == ("Island", len(case.batch))
