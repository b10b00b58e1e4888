import json
import shutil

import numpy as np
import pytest

import aeke
from aeke.evidence.state import load_state
from aeke.workflows.nightly.diff import compare_versions
from aeke.workflows.nightly.refresh import run_refresh
from tests.graphs import get_named_triples, write_tsv
from tests.store.test_formats import ARCHIVE_DIRECTORY, ROWS
from tests.workflows.nightly.snapshots import (
    ADDED,
    FIRST,
    NEW_ERRORS,
    NEWCOMERS,
    PLAIN,
    REMOVED,
    SECOND,
    SMALL,
    index_by_triple,
    read_sorted_triples,
    read_stored_files,
)


def read_vectors(audit):
    table = audit.embeddings()
    return dict(zip(table["id"].to_pylist(), np.array(table["embedding"].to_pylist()), strict=True))


def compute_cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def list_slots(triples):
    return {slot for h, r, t in triples for slot in ((h, r, "head"), (t, r, "tail"))}


def test_the_added_errors_and_nothing_else_become_suspect(refreshed):
    assert sorted(get_named_triples(aeke.open(refreshed).scores())) == sorted(SECOND)
    assert sorted(get_named_triples(compare_versions(refreshed).newly_suspect)) == sorted(
        NEW_ERRORS
    )
    assert aeke.open(refreshed).explain(*NEW_ERRORS[1]).reasons


def test_what_shares_a_changed_slot_is_scored_again_and_most_scores_stay(refreshed):
    old, new = (index_by_triple(aeke.open(refreshed, version).scores()) for version in (1, 2))
    changed, rescored = list_slots(ADDED + REMOVED), {t for t in new if new[t]["scored_in"] == 2}
    assert {triple for triple in new if list_slots([triple]) & changed} <= rescored
    assert (
        len(rescored)
        == aeke.open(refreshed).manifest.score_metadata.refresh.rescored
        < len(new) / 2
    )
    for triple in new.keys() - rescored:
        assert (new[triple]["confidence"], new[triple]["scored_in"]) == (
            old[triple]["confidence"],
            1,
        )


def test_explain_gives_the_score_that_was_kept(refreshed):
    audit = aeke.open(refreshed)
    triple, row = next(
        item for item in index_by_triple(audit.scores()).items() if item[1]["scored_in"] == 1
    )
    assert audit.explain(*triple).confidence == row["confidence"]


def test_every_flagged_triple_has_repairs_and_none_proposes_a_stated_triple(refreshed):
    manifest = aeke.open(refreshed).manifest
    scores, repairs = manifest.read("scores"), manifest.read("repairs")
    assert {*repairs["triple"].to_pylist()} == {
        *scores.filter(scores["flagged"])["triple"].to_pylist()
    }
    assert not {*get_named_triples(repairs)} & {*get_named_triples(manifest.read("triples"))}


def test_old_entities_keep_their_ids_and_vectors_and_new_ones_are_near_similar_ones(refreshed):
    first, second = (aeke.open(refreshed, version) for version in (1, 2))
    names = [audit.manifest.read("entities")["name"].to_pylist() for audit in (first, second)]
    assert names[1][: len(names[0])] == names[0]
    old, new = read_vectors(first), read_vectors(second)
    assert np.mean([compute_cosine(old[name], new[name]) for name in old]) > 0.95
    for name in NEWCOMERS:
        number = int(name.removeprefix("person"))
        similar, dissimilar = (
            np.mean(
                [compute_cosine(new[name], new[f"person{n}"]) for n in range(start % 40, 440, 40)]
            )
            for start in (number, number + 1)
        )
        assert similar > dissimilar


def test_the_signals_of_an_added_triple_are_those_that_it_had_as_a_candidate(refreshed):
    """The count tables exclude it, as they exclude corruptions and old triples of their fold."""
    first, second = (aeke.open(refreshed, version).manifest for version in (1, 2))
    tables = [load_state(manifest, "network_state") for manifest in (first, second)]
    for name in ("counts.roles", "counts.paths", "counts.siblings"):
        assert np.array_equal(tables[0][name]["values"], tables[1][name]["values"])


def test_a_snapshot_and_its_changes_give_equal_scores(work, refreshed):
    assert run_refresh(work, SECOND[::-1]).status == "published"
    assert aeke.open(work).scores() == aeke.open(refreshed).scores()


def test_the_same_input_twice_changes_nothing(second, cli, tmp_path):
    before = read_stored_files(second)
    assert run_refresh(second, add=ADDED, remove=REMOVED).status == "unchanged"
    assert read_stored_files(second) == before
    result = cli("refresh", second, write_tsv(tmp_path / "same.tsv", SECOND), "--json")
    summary = json.loads(result.out)
    assert (result.code, summary["status"], summary["version"]) == (0, "unchanged", 2)


def test_empty_change_files_publish_nothing(small, tmp_path):
    (tmp_path / "none.tsv").touch()
    assert (
        run_refresh(small, add=tmp_path / "none.tsv", remove=tmp_path / "none.tsv").status
        == "unchanged"
    )


def test_versions_share_what_did_not_change(refreshed):
    first, second = (aeke.open(refreshed, version).manifest for version in (1, 2))
    shared = {
        table: {*first.get_files(table)} & {*second.get_files(table)}
        for table in second.stages["prepare"].tables
    }
    assert shared["relations"] == {*second.get_files("relations")}
    sizes = {file: file.size for file in second.get_files("network_state")}
    assert (
        sum(sizes[f] for f in first.get_files("network_state") if f in sizes)
        > sum(sizes.values()) / 2
    )
    listed = {file.path for manifest in (first, second) for file in manifest.all_files}
    stored = {str(file.relative_to(refreshed)) for file in refreshed.glob("work/*/*/*.parquet")}
    assert stored <= listed


def test_a_new_relation_is_learned_and_its_exception_found(work):
    born = [(f"person{n}", "born_in", f"city{n % 40}") for n in range(300)]
    wrong = ("person301", "born_in", "firm7")
    run_refresh(work, add=[*born, wrong]).raise_if_held()
    scores = aeke.open(work).scores(relation="born_in")
    assert get_named_triples(scores)[0] == wrong
    assert sum(scores["flagged"].to_pylist()) <= 3
    assert len(aeke.open(work).predict(head="person400", relation="born_in", top=3)) == 3


def test_a_bad_batch_is_a_new_pattern(work):
    batch = [(f"person{n}", "lives_in", "city7") for n in range(100, 470, 6) if n % 40 != 7]
    run_refresh(work, add=batch).raise_if_held()
    patterns = compare_versions(work).new_patterns.to_pylist()
    assert ("lives_in", "city7") in [(row["relation"], row["entity"]) for row in patterns]
    assert len(
        {*get_named_triples(aeke.open(work).scores(top=2 * len(batch)))} & {*batch}
    ) > 0.9 * len(batch)


def test_rescoring_every_triple_flips_no_flag_without_new_evidence(work):
    far = [(f"island{n}", "knows", f"island{(n + 1) % 30}") for n in range(30)]
    refresh = run_refresh(
        work, add=far, config={"refresh": {"rotation": 1}}
    ).manifest.score_metadata.refresh
    assert refresh.rescored > 0.99 * len(FIRST)
    changes = compare_versions(work).changes()
    assert {*get_named_triples(changes)} == {*far}


def test_every_triple_is_rescored_within_one_rotation(small):
    for refresh in range(2):
        run_refresh(small, add=[(f"a{refresh}", "knows", "b")], config={"refresh": {"rotation": 2}})
    assert {*aeke.open(small).scores()["scored_in"].to_pylist()} == {2, 3}


def test_drift_calls_for_a_full_run_and_full_does_one(small, cli, tmp_path):
    more = [(f"newcomer{n}", "lives_in", f"city{n % 10}") for n in range(200)]
    result = cli("refresh", small, "--add", write_tsv(tmp_path / "more.tsv", more))
    assert "A full run is due. 32% of the graph has changed" in result.out
    full = run_refresh(small, full=True)
    assert (full.manifest.version, full.manifest.score_metadata.refresh) == (3, None)
    assert read_sorted_triples(full.manifest) == sorted(SMALL + more)
    assert run_refresh(small, full=True).status == "unchanged"
    assert (
        run_refresh(
            small, remove=more, config={"refresh": {"full_on_drift": True, "drift": 0.1}}
        ).manifest.score_metadata.refresh
        is None
    )


def test_full_refits_after_an_incremental_refresh_and_a_score_command(small, cli):
    refresh = run_refresh(small, SMALL[1:]).manifest
    assert cli("score", small).code == 0
    assert run_refresh(small, full=True).manifest.keys["screen"] != refresh.keys["screen"]


def test_settings_of_the_fit_change_only_in_a_full_run(small):
    with pytest.raises(aeke.InputError, match=r"other seed settings\. Add --full"):
        run_refresh(small, SMALL[1:], config={"seed": 5})
    assert run_refresh(small, full=True, config={"seed": 5}).manifest.config["seed"] == 5


def test_the_aeke_method_and_a_link_model_are_refreshed_incrementally(tmp_path):
    config = {"method": "aeke", "train": {"epochs": 1}, "model": {"dim": 8, "width": 4}}
    first = aeke.audit(SMALL, tmp_path, config=config)
    old = read_vectors(first.train(model="complex", epochs=12, config={"links": {"dim": 16}}))
    new = [("ann", "lives_in", "city3"), ("ann", "works_for", "firm3"), ("ann", "likes", "city3")]
    run_refresh(
        tmp_path, add=new, remove=SMALL[:2], attributes=[("ann", "born", "1990")]
    ).raise_if_held()
    audit = aeke.open(tmp_path)
    assert sorted(get_named_triples(audit.scores())) == sorted(SMALL[2:] + new)
    assert audit.info()["embedding"]["model"] == "complex"
    now = read_vectors(audit)
    assert np.mean([compute_cosine(old[name], now[name]) for name in old]) > 0.95
    assert audit.predict(head="ann", relation="citizen_of", top=1)["tail"].to_pylist() == [
        "country1"
    ]


def test_a_stored_workspace_of_format_1_is_refreshed(tmp_path):
    shutil.unpack_archive(ARCHIVE_DIRECTORY / "1.tar.xz", tmp_path, filter="data")
    new = ("person5", "lives_in", "firm3")
    run_refresh(tmp_path / "workspace", add=[new]).raise_if_held()
    assert sorted(get_named_triples(aeke.open(tmp_path / "workspace").scores())) == sorted(
        [*ROWS, new]
    )
    assert new in get_named_triples(aeke.open(tmp_path / "workspace").scores(top=5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a new snapshot"),
        ({"triples": SMALL, "add": SMALL}, "but not both"),
        ({"remove": SMALL}, "every triple"),
        ({"add": "missing.tsv"}, "no such file"),
        ({"step": "publish"}, "--step score` first"),
        ({"add": SMALL, "config": {"gates": {"max_shrink": 30}}}, "is a fraction"),
    ],
)
def test_invalid_arguments_are_refused(small, arguments, message):
    with pytest.raises(aeke.InputError, match=message):
        run_refresh(small, **arguments)
    assert aeke.open(small).manifest.version == 1


def test_a_workspace_with_no_version_is_to_be_audited_first(tmp_path):
    aeke.prepare_graph(SMALL, tmp_path, config=PLAIN)
    with pytest.raises(aeke.InputError, match="no version to refresh"):
        run_refresh(tmp_path, SMALL)


def test_a_row_marked_false_is_not_added_but_can_be_removed(small, tmp_path):
    header = ("head", "relation", "tail", "correct")
    true = ("ann", "lives_in", "city3")
    false = ("ann", "lives_in", "city4")
    added = write_tsv(tmp_path / "added.tsv", [header, (*true, "yes"), (*false, "no")])
    removed = write_tsv(tmp_path / "removed.tsv", [header, (*SMALL[0], "no")])
    manifest = run_refresh(small, add=added, remove=removed).manifest
    assert read_sorted_triples(manifest) == sorted([*SMALL[1:], true])
