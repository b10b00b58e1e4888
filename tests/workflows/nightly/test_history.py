"""Gates, diff, and the commands about versions."""

import csv
import json
from collections import Counter

import pytest

import aeke
from aeke.store.workspace import Workspace
from aeke.workflows.config import GateConfig
from aeke.workflows.nightly import history
from aeke.workflows.nightly.diff import compare_versions
from aeke.workflows.nightly.gates import list_gate_failures
from aeke.workflows.nightly.refresh import run_refresh
from tests.graphs import get_named_triples, write_tsv
from tests.workflows.nightly.snapshots import (
    ADDED,
    NEW_ERRORS,
    PLAIN,
    REMOVED,
    SECOND,
    SMALL,
    index_by_triple,
    read_stored_files,
)


def list_states(work):
    return [(row["version"], row["state"], row["action"]) for row in history.list_versions(work)]


def test_half_a_snapshot_is_held_back_and_can_be_accepted(small, cli, tmp_path):
    half = write_tsv(tmp_path / "half.tsv", SMALL[::2])
    for _ in range(2):
        result = cli("refresh", small, half)
        assert result.code == 1
        assert "The graph shrank by 50.0%" in result.err
    assert len(aeke.open(small).scores()) == len(SMALL)
    assert list_states(small) == [(1, "current", "publish"), (2, "held", None)]
    assert (
        json.loads(cli("diff", small, "--version", 2, "--json").out)["removed"] == len(SMALL) // 2
    )
    assert cli("prune", small, "--keep", 1).code == 0
    assert [cli("accept", small).code for _ in range(2)] == [0, 0]
    assert list_states(small) == [(1, "kept", "publish"), (2, "current", "accept")]
    assert sorted(get_named_triples(aeke.open(small).scores())) == SMALL[::2]
    assert cli("refresh", small, half).code == 0


def test_a_later_version_discards_the_candidate_with_a_note(small, cli, tmp_path):
    assert run_refresh(small, remove=SMALL[::2]).status == "held"
    result = cli("refresh", small, "--remove", write_tsv(tmp_path / "one.tsv", SMALL[:1]))
    assert "held back are dropped" in result.err
    assert "has no candidate" in cli("accept", small).err


def test_half_a_side_file_is_held_back(small):
    types = [(f"person{n}", "Person") for n in range(120)]
    run_refresh(small, types=types).raise_if_held()
    assert (
        run_refresh(small, types=types[:60])
        .gate_failures[0]
        .startswith("The types shrank from 120 to 60")
    )


def test_inf_disables_a_gate(small, tmp_path):
    (tmp_path / "open.toml").write_text("[gates]\nmax_shrink = inf")
    assert run_refresh(small, SMALL[::2], config=tmp_path / "open.toml").status == "published"


@pytest.mark.parametrize("command", ["refresh", "audit"])
def test_new_gates_on_an_unchanged_graph_are_stored_once(small, command):
    first, config = aeke.open(small), {"gates": {"max_shrink": 0.001}}
    for _ in range(2):
        if command == "audit":
            aeke.audit(SMALL, small, config=config)
        else:
            assert run_refresh(small, SMALL, config=config).status == "unchanged"
    assert list_states(small) == [(1, "kept", "publish"), (2, "current", "settings")]
    assert aeke.open(small).scores() == first.scores()
    assert "max_shrink is 0.001" in run_refresh(small, SMALL[1:]).gate_failures[0]
    assert first.rollback().manifest.config["gates"]["max_shrink"] == 0.3


def test_a_relation_s_size_and_spread_are_gated(small):
    batch = [(f"new{n}", "lives_in", "city3") for n in range(60)]
    gates = {"max_relation_shift": 0.4, "max_spread_shift": 0.25}
    held = run_refresh(small, add=batch, config={"gates": gates})
    assert held.gate_failures == [
        "lives_in went from 120 triples to 180, and max_relation_shift is 0.4.",
        "city3 was the tail of 10.0% of lives_in, and is now of 40.0%, and "
        "max_spread_shift is 0.25.",
    ]
    for looser in (
        {"max_relation_shift": 0.5, "max_spread_shift": 0.31},
        gates | {"least_relation": 121},
    ):
        assert not list_gate_failures(
            aeke.open(small).manifest, held.manifest, GateConfig(**looser), None
        )


def test_a_rise_in_the_anomaly_rate_is_gated(work):
    noise = [(f"person{n}", "lives_in", f"firm{7 * n % 80}") for n in range(100, 200)]
    held = run_refresh(work, add=noise, config={"gates": {"max_anomaly_rise": 0.01}})
    assert [text.startswith("The anomaly rate rose") for text in held.gate_failures] == [True]
    assert compare_versions(work, version=2).by_relation["relation"][0].as_py() == "lives_in"


def test_diff_lists_what_two_exports_differ_in(refreshed, cli, tmp_path):
    result = cli("diff", refreshed, "--to", tmp_path / "changes.csv")
    with (tmp_path / "changes.csv").open() as file:
        actual = {(r["change"], r["head"], r["relation"], r["tail"]) for r in csv.DictReader(file)}
    old, new = (index_by_triple(aeke.open(refreshed, version).scores()) for version in (1, 2))
    old_flagged, new_flagged = (
        {t for t in scores if scores[t]["flagged"]} for scores in (old, new)
    )
    expected = {"added": ADDED, "removed": REMOVED, "newly_suspect": new_flagged - old_flagged}
    expected["cleared"] = (old_flagged - new_flagged) & new.keys()
    assert actual == {
        (change, *triple) for change, triples in expected.items() for triple in triples
    }
    assert "  ".join(NEW_ERRORS[0]) in result.out
    backwards = compare_versions(refreshed, 2, 1)
    assert (backwards.counts["added"], backwards.counts["removed"]) == (len(REMOVED), len(ADDED))
    sizes = {row["relation"]: row["triples_before"] for row in backwards.by_relation.to_pylist()}
    assert sizes == Counter(relation for _, relation, _ in SECOND)


def test_another_fit_of_the_same_graph_makes_nothing_newly_suspect(work):
    run_refresh(
        work, full=True, config=PLAIN | {"seed": 1, "gates": {"max_anomaly_rise": 1.0}}
    ).raise_if_held()
    counts = compare_versions(work).counts
    assert counts.pop("refitted") > 0
    assert not any(counts.values())


def test_each_rollback_restores_one_earlier_version_and_a_refresh_continues_from_it(small, cli):
    first = aeke.open(small).scores()
    for name in "ab":
        run_refresh(small, add=[(name, "knows", "person1")])
    assert [cli("rollback", small).code for _ in range(3)] == [0, 0, 2]
    assert aeke.open(small).scores() == first
    assert "rollback to 1" in cli("versions", small).out
    assert run_refresh(small, add=[("c", "knows", "person1")]).manifest.version == 6
    changes = compare_versions(small, 3).changes()
    actual = zip(changes["change"].to_pylist(), changes["head"].to_pylist(), strict=True)
    assert sorted(actual) == [("added", "c"), ("removed", "a"), ("removed", "b")]


def test_prune_leaves_exactly_what_the_kept_versions_use(second):
    (second / "verdicts").mkdir()
    (second / "verdicts/mine").write_text("x")
    audit = aeke.open(second)
    scores, before = audit.scores(), read_stored_files(second)
    planned = history.prune_versions(second, 1, dry_run=True)
    assert read_stored_files(second) == before
    assert history.prune_versions(second, 1) == planned
    remaining = {name for name in read_stored_files(second) if name.startswith("work/")}
    assert {n for n in remaining if not n.endswith("stage.json")} == {
        f.path for f in audit.manifest.all_files
    }
    assert (second / "verdicts/mine").exists()
    assert aeke.open(second).scores() == scores
    assert list_states(second) == [(1, "pruned", "publish"), (2, "current", "refresh")]
    for operation in (lambda: aeke.open(second, 1)), (lambda: history.roll_back_version(second)):
        with pytest.raises(aeke.InputError, match="Version 1 was pruned"):
            operation()


def test_a_pruned_stage_reruns_without_modifying_its_shared_files(small):
    kept = run_refresh(small, add=[("a", "knows", "person1")]).manifest
    history.prune_versions(small, 1)
    modification_times = {file: (small / file.path).stat().st_mtime_ns for file in kept.all_files}
    assert len(aeke.audit(SMALL, small, config=PLAIN).scores()) == len(SMALL)
    assert modification_times == {
        file: (small / file.path).stat().st_mtime_ns for file in kept.all_files
    }


@pytest.mark.parametrize("command", [["refresh", "--full"], ["accept"], ["rollback"], ["prune"]])
def test_a_second_writer_exits_75_and_a_reader_succeeds(small, cli, command):
    with Workspace.open(small).hold_lease():
        assert cli(command[0], small, *command[1:]).code == 75
        assert cli("versions", small).code == 0


def test_the_report_follows_the_current_version(small):
    run_refresh(small, SMALL[1:])
    assert (small / "report.html").read_text() == "2"
    history.roll_back_version(small)
    assert (small / "report.html").read_text() == "3"


def test_replacing_half_the_triples_is_held_back(small):
    renamed = [(f"x:{head}", relation, tail) for head, relation, tail in SMALL[1::2]]
    [gate] = run_refresh(small, SMALL[::2] + renamed).gate_failures
    assert gate.startswith("The graph lost 312 of its 624 triples")


def test_an_unchanged_snapshot_discards_the_candidate(small):
    assert [run_refresh(small, graph).status for graph in (SMALL[::2], SMALL)] == [
        "held",
        "unchanged",
    ]
    assert list_states(small) == [(1, "current", "publish")]


def test_a_damaged_version_can_be_rolled_back_and_refreshed_again(small):
    refreshed_manifest = run_refresh(small, SMALL[1:]).manifest
    refreshed_manifest.list_shards("triples")[0].remove()
    with pytest.raises(aeke.AekeError, match="is missing"):
        history.prune_versions(small, 1)
    history.roll_back_version(small)
    assert run_refresh(small, SMALL[1:]).status == "published"
    assert sorted(get_named_triples(aeke.open(small).scores())) == SMALL[1:]


@pytest.mark.parametrize("name", ["candidate.json", "pruned.json", "locks/000099.json"])
def test_a_damaged_record_is_named(small, name):
    (small / name).touch()
    with pytest.raises(aeke.AekeError, match=f"{name} is damaged"):
        history.prune_versions(small)
