"""The whole command, on a graph that is large enough for calibration and embeddings."""

import shutil

import pytest

import aeke
from aeke.errors import InputError
from aeke.refinement.config import METHODS
from aeke.refinement.loop import RefinementLoop
from tests.graphs import generate_world
from tests.refinement.conftest import FAST_CONFIG, RULES, get_flagged_triples, index_by_triple

SMALL_CONFIG = {"refine": {"folds": 2, "dim": 16, "epochs": 2, "rounds": 1}}


def compute_f1(predicted, errors):
    return 2 * len(predicted & errors) / (len(predicted) + len(errors))


@pytest.fixture
def refined_copy(refined, tmp_path):
    return aeke.open(shutil.copytree(refined.manifest.root.path, tmp_path / "copy"))


def test_an_audit_gives_broken_rules_as_reasons(dataset, audited):
    scores = index_by_triple(audited.scores())
    for triple in dataset.errors["wrong_domain"]:
        assert scores[triple]["flagged"]
        expected_reason = (
            f"domain(works_for, Person): {triple[0]} has the type City, which excludes Person"
        )
        assert expected_reason in scores[triple]["reason"]
    for triple in dataset.errors["second_home"]:
        assert "It breaks functional(lives_in), given" in scores[triple]["reason"]
    [new] = audited.score([("country0", "knows", "person5")]).to_pylist()
    assert "domain(knows, Person)" in new["reason"]
    with pytest.raises(InputError, match="aeke refine"):
        audited.inferred()


def test_refining_publishes_a_version_that_is_no_worse_than_the_audit(dataset, audited, refined):
    assert refined.info()["version"] == 2
    assert set(audited.scores().column_names) < set(refined.scores().column_names)
    assert {*dataset.errors["wrong_domain"], *dataset.errors["second_home"]} <= get_flagged_triples(
        refined
    )
    scores = index_by_triple(refined.scores())
    trusted = (row for row in scores.values() if row["confidence"] > 0.95 and not row["flagged"])
    assert {row["kind"] for row in trusted} <= {None, "missing_companion", "too_little_evidence"}
    reasons = [scores[triple]["reason"] for triple in dataset.errors["second_home"]]
    assert max(reason.count("It breaks functional") for reason in reasons) == 1
    assert compute_f1(get_flagged_triples(refined), dataset.false_triples) >= compute_f1(
        get_flagged_triples(audited), dataset.false_triples
    )
    assert len(get_flagged_triples(refined) - dataset.false_triples) <= 2
    assert refined.info()["flagged"] == len(get_flagged_triples(refined))
    assert "functional(lives_in)" in refined.explain(*dataset.errors["second_home"][0]).reasons[0]


def test_a_wrong_type_is_retyped_and_its_triples_are_not_flagged(refined):
    assert [row["entity"] for row in refined.retypings().to_pylist()] == ["person0"]
    assert not [triple for triple in get_flagged_triples(refined) if "person0" in triple]
    assert "wrong_type" in refined.patterns()["kind"].to_pylist()


def test_inferred_triples_are_new_and_follow_from_no_flagged_triple(dataset, refined):
    inferred, flagged = set(index_by_triple(refined.inferred())), get_flagged_triples(refined)
    assert not inferred & {*dataset.rows}
    assert {("person1", "rdf:type", "Person"), ("city3", "rdf:type", "Place")} <= inferred
    employments = {(t, "employs", h) for h, r, t in {*dataset.rows} - flagged if r == "works_for"}
    employments |= {(t, "employs", h) for h, r, t in inferred if r == "works_for"}
    assert {triple for triple in inferred if triple[1] == "employs"} == employments


def test_an_edited_ontology_export_round_trips(refined, refined_copy, tmp_path):
    refined_copy.export(tmp_path / "rules.tsv", "ontology")
    lines = (tmp_path / "rules.tsv").read_text().splitlines()
    [removed_line] = [line for line in lines if line.startswith("range\tcitizen_of\tCountry\t0.99")]
    assert removed_line.split("\t")[4] == "mined"
    (tmp_path / "rules.tsv").write_text("\n".join(line for line in lines if line != removed_line))
    second = refined_copy.refine(method="psl", ontology=tmp_path / "rules.tsv").ontology()
    before = refined.ontology().select(range(4)).to_pylist()
    assert [row for row in before if row not in second.select(range(4)).to_pylist()] == [
        dict(
            zip(
                second.column_names,
                [*removed_line.split("\t")[:3], float(removed_line.split("\t")[3])],
                strict=False,
            )
        )
    ]
    assert set(second["origin"].to_pylist()) == {"given"}


def test_an_interrupted_run_resumes_from_its_last_round(refined, tmp_path, monkeypatch):
    workspace = shutil.copytree(refined.manifest.root.path, tmp_path / "copy")
    options, run_round, numbers = {"rounds": 2, "epochs": 2}, RefinementLoop._run_round, []

    def fail_round_two(self, number, previous):
        numbers.append(number)
        if numbers == [0, 1, 2]:
            raise OSError("No space left on device")
        return run_round(self, number, previous)

    assert aeke.open(workspace).refine(**options).info()["version"] == 2
    (workspace / "log/000002.json").unlink()
    shutil.rmtree(workspace / "work" / refined.manifest.stages["refine"].key)
    monkeypatch.setattr(RefinementLoop, "_run_round", fail_round_two)
    with pytest.raises(OSError, match="No space"):
        aeke.open(workspace).refine(**options)
    assert aeke.open(workspace).info()["version"] == 1
    second = aeke.open(workspace).refine(**options)
    assert numbers == [0, 1, 2, 2]
    assert second.scores().equals(refined.scores())


@pytest.mark.parametrize("method", sorted({*METHODS} - {"conve", "implicit-conve", "alpha-conve"}))
def test_each_method_ranks_errors_low_without_the_detector(dataset, refined_copy, method):
    result = refined_copy.refine(SMALL_CONFIG, method=method, detector=False)
    assert result.evaluate(errors=sorted(dataset.false_triples))["auc"] > 0.65


def test_labels_set_the_threshold(dataset, refined_copy):
    """Labelling the 200 least trusted triples false moves the threshold to about there."""
    suspects = refined_copy.scores(top=400).select(range(3)).to_pylist()
    labels = [(*row.values(), int(rank >= 200)) for rank, row in enumerate(suspects)]
    labels.append(("city1", "knows", "person7", 0))
    result = refined_copy.refine(SMALL_CONFIG, labels=labels)
    assert result.info()["refinement"]["tuned_on"] == "labels"
    assert 150 < result.info()["flagged"] < 600


def test_refitting_on_a_very_noisy_graph_beats_every_threshold_on_the_audit_s_scores(tmp_path):
    planted = aeke.corrupt(
        generate_world(480), kind="uniform+slot", rate=0.25, replace=True, seed=1
    )
    prepared = aeke.prepare_graph(
        planted.triples, tmp_path, config=FAST_CONFIG | {"train": {"epochs": 0}}
    )
    result = prepared.refine({"refine": SMALL_CONFIG["refine"] | {"growth": 0.002}})
    audit = aeke.Audit(result.manifest.select_stages("read", "prepare", "screen", "score"))
    before, after = (version.evaluate(errors=planted.errors) for version in (audit, result))
    # Without the refit the ranking is the audit's, so no threshold passes its best F1.
    assert after["flagged_f1"] > before["best_f1"] > 0.9
    assert result.info()["refinement"]["rounds"][-1]["guesses"] <= 0.002 * len(planted.triples)


def test_a_conflict_with_an_injected_corruption_flags_no_triple(dataset, refined_copy):
    settings = {"refine": {"rules": ["functional"], "mine": False}}
    actual = get_flagged_triples(refined_copy.refine(settings, method="psl", detector=False))
    assert {head for head, _, _ in actual} == {head for head, _, _ in dataset.errors["second_home"]}


def test_a_retyping_does_not_clear_a_triple_whose_other_entity_is_wrong(dataset, tmp_path):
    wrong = ("person0", "citizen_of", "firm3")
    files = {"types": dataset.types, "ontology": RULES, "epochs": 0, "config": FAST_CONFIG}
    result = aeke.audit([*dataset.rows, wrong], tmp_path, **files).refine(method="psl")
    assert result.retypings()["entity"].to_pylist() == ["person0"]
    assert [triple for triple in get_flagged_triples(result) if "person0" in triple] == [wrong]


def test_mined_rules_alone_find_a_few_errors_and_no_rules_give_no_rate(tmp_path):
    wrong = {(f"city{c}", "works_for", f"firm{c}") for c in range(5)}
    wrong |= {(f"person{p}", "lives_in", f"city{(p + 5) % 20}") for p in range(10, 20)}
    result = aeke.prepare_graph(sorted({*generate_world(240), *wrong}), tmp_path).refine(
        detector=False, method="psl"
    )
    assert (
        {triple for triple in wrong if triple[1] == "works_for"}
        <= get_flagged_triples(result)
        <= wrong
    )
    assert wrong <= set(
        index_by_triple(result.scores(top=30))
    )  # each second home ties with the first
    info = result.refine(detector=False, method="psl", mine=False).info()
    assert (info["flagged"], info["anomaly_rate"]) == (0, None)
