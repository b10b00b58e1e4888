"""A triple that is judged false or outdated is proposed nowhere, until it is judged true."""

import shutil
from collections import Counter
from pathlib import Path

import pyarrow.compute as pc
import pytest

import aeke
from aeke.store.verdicts import get_latest_verdicts
from aeke.workflows.curation.group_members import MEMBERS_DIRECTORY
from aeke.workflows.curation.rejected import get_rejected_triples
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples
from tests.report.example_graph import read_report_data

CONFIG = build_local_config(200)
RULES = [("inverse", "works_for", "employs")]
PATTERN_MEMBERS = [(f"thing{index}", "is_a", "Island") for index in range(40)]


@pytest.fixture(scope="module")
def source_workspace(tmp_path_factory):
    corrupted = aeke.corrupt(generate_world(300), kind="slot", rate=0.04, replace=True).triples
    triples = sorted({*get_named_triples(corrupted), *PATTERN_MEMBERS})
    workspace_path = tmp_path_factory.mktemp("rejected")
    aeke.audit(triples, workspace_path, epochs=1, config=CONFIG)
    return workspace_path


@pytest.fixture
def audit(source_workspace, tmp_path):
    return aeke.open(shutil.copytree(source_workspace, tmp_path / "work"))


def submit_verdicts(audit, triples, verdict, **columns):
    rows = [dict(zip(("head", "relation", "tail"), triple, strict=True)) for triple in triples]
    path = Path(audit.manifest.root.path).with_name("verdicts.tsv")
    rows = [row | {"verdict": verdict} | columns for row in rows]
    path.write_text("".join("\t".join(line) + "\n" for line in [rows[0], *map(dict.values, rows)]))
    audit.review(path, new_names=True)


def list_rejected(audit):
    return set(
        get_named_triples(get_rejected_triples(audit.manifest, get_latest_verdicts(audit.manifest)))
    )


def list_repairs(audit, suspect):
    """Return (repair number, new triple) for each exported repair of `suspect`."""
    repairs = audit.repairs()
    return [
        (row["repair"], (row["new_head"], row["new_relation"], row["new_tail"]))
        for triple, row in zip(get_named_triples(repairs), repairs.to_pylist(), strict=True)
        if triple == suspect
    ]


def list_report_repairs(audit, suspect, path):
    data = read_report_data(audit.report(path, top=2000))
    dictionaries = data["entities"], data["relations"], data["entities"]

    def decode_ids(ids):
        return tuple(names[str(i)][0] for names, i in zip(dictionaries, ids, strict=False))

    [entry] = (e for e in data["suspects"] if decode_ids(data["triples"][str(e["row"])]) == suspect)
    return [decode_ids(repair["parts"]) for repair in entry.get("repairs", [])]


def find_suspect_with_three_repairs(audit):
    repairs = audit.repairs().filter(pc.field("action") != "delete")
    counts = Counter(get_named_triples(repairs))
    return next(suspect for suspect, count in counts.items() if count == 3)


def test_a_rejected_repair_is_in_no_output_until_it_is_judged_true(audit, tmp_path):
    suspect = find_suspect_with_three_repairs(audit)
    rejected, *expected = (triple for _, triple in list_repairs(audit, suspect))
    submit_verdicts(audit, [suspect], "false")
    scores = audit.scores()
    text_before = scores["repairs"][get_named_triples(scores).index(suspect)].as_py()

    submit_verdicts(audit, [rejected], "outdated")
    assert list_repairs(audit, suspect) == [(1, expected[0]), (2, expected[1])]
    assert [repair.triple for repair in audit.explain(*suspect).repairs] == expected
    assert list_report_repairs(audit, suspect, tmp_path / "page.html") == expected
    for table in (audit.scores(), audit.queue()):
        text = table["repairs"][get_named_triples(table).index(suspect)].as_py()
        assert text == text_before.partition("; ")[2]

    submit_verdicts(audit, [rejected], "true")
    assert [triple for _, triple in list_repairs(audit, suspect)] == [rejected, *expected]


def test_top_counts_only_the_suspects_that_have_a_repair(audit):
    suspect = find_suspect_with_three_repairs(audit)
    submit_verdicts(audit, [suspect, *(t for _, t in list_repairs(audit, suspect))], "false")
    assert get_named_triples(audit.scores(top=1)) == [suspect]
    suspects = set(get_named_triples(audit.repairs(top=2)))
    assert len(suspects) == 2
    assert suspect not in suspects


def test_a_rejected_correction_is_replaced_by_the_proposed_repairs(audit):
    suspect = find_suspect_with_three_repairs(audit)
    expected, correction = list_repairs(audit, suspect), (*suspect[:2], "Atlantis")
    submit_verdicts(audit, [suspect], "false", correct_tail="Atlantis")
    assert list_repairs(audit, suspect) == [(1, correction)]
    submit_verdicts(audit, [correction, suspect], "false", correct_tail="Atlantis")
    assert list_repairs(audit, suspect) == expected


def test_missing_omits_rejected_triples_and_their_companions(audit):
    missing = audit.missing()
    first, second, *expected = get_named_triples(missing)
    second_cause = [missing[f"because_{part}"][1].as_py() for part in ("head", "relation", "tail")]
    submit_verdicts(audit, [first, second_cause], "false")
    assert get_named_triples(audit.missing()) == expected
    assert get_named_triples(audit.missing(top=2)) == expected[:2]
    assert audit.info()["missing"] == len(expected) > 2
    submit_verdicts(audit, [first, second_cause], "true")
    assert get_named_triples(audit.missing(top=2)) == [first, second]


def test_inferred_omits_rejected_triples_even_of_a_relation_that_the_graph_lacks(tmp_path):
    triples = [(f"person{index}", "works_for", "firm") for index in range(4)]
    prepared = aeke.prepare_graph(triples, tmp_path / "work", ontology=RULES)
    refined = prepared.refine(method="psl", detector=False, mine=False)
    expected = [("firm", "employs", f"person{index}") for index in range(4)]
    assert get_named_triples(refined.inferred()) == expected
    submit_verdicts(refined, expected[:1], "false")
    assert get_named_triples(refined.inferred(top=2)) == expected[1:3]
    submit_verdicts(refined, expected[:1], "true")
    assert get_named_triples(refined.inferred()) == expected


@pytest.mark.parametrize("query", [{"head": "person1"}, {"tail": "city1"}])
def test_predict_fills_top_with_the_next_answers(audit, query):
    def predict_triples(top):
        return get_named_triples(audit.predict(relation="lives_in", top=top, **query))

    answers = predict_triples(6)
    submit_verdicts(audit, [answers[0], answers[2]], "false")
    assert predict_triples(4) == [answers[1], *answers[3:]]
    submit_verdicts(audit, [answers[0]], "true")
    assert predict_triples(3) == [*answers[:2], answers[3]]


def test_the_narrowest_verdict_decides_whether_a_triple_is_rejected(audit):
    submit_verdicts(audit, [("", "is_a", "")], "outdated", scope="relation")
    assert list_rejected(audit) == {*PATTERN_MEMBERS}
    submit_verdicts(audit, PATTERN_MEMBERS[:1], "true", scope="pattern")
    submit_verdicts(audit, PATTERN_MEMBERS[1:2], "false")
    assert list_rejected(audit) == {PATTERN_MEMBERS[1]}
    submit_verdicts(audit, PATTERN_MEMBERS[:1], "unsure", scope="pattern")
    submit_verdicts(audit, PATTERN_MEMBERS[2:3], "true")
    assert list_rejected(audit) == {*PATTERN_MEMBERS} - {PATTERN_MEMBERS[2]}


def test_pattern_members_stay_rejected_after_they_are_removed_and_pruned(audit):
    removed, query = PATTERN_MEMBERS[:30], {"relation": "is_a", "tail": "Island", "top": 1000}
    submit_verdicts(audit, PATTERN_MEMBERS[:1], "false", scope="pattern")
    # These keep the heads in the graph, where `predict` would otherwise find them.
    added = [(head, "based_in", "city0") for head, *_ in removed] + [("new", "is_a", "Island")]
    refreshed = audit.refresh(add=added, remove=removed)
    assert not {*removed} & {*get_named_triples(refreshed.predict(**query))}

    # 0.2.0 stored no members: they are recovered from version 1, and stored before it is pruned.
    shutil.rmtree(Path(audit.manifest.root.path, MEMBERS_DIRECTORY))
    assert list_rejected(refreshed) == {*PATTERN_MEMBERS}
    refreshed.prune(keep=1)
    assert list_rejected(refreshed) == {*PATTERN_MEMBERS}

    submit_verdicts(refreshed, removed[:1], "true")
    assert {*removed} & {*get_named_triples(refreshed.predict(**query))} == {removed[0]}
