"""The page's contents, compared with the exports and with `explain`."""

import json
import re
import shutil
from collections import Counter, defaultdict
from html import escape
from pathlib import Path

import pytest

import aeke
from tests.graphs import get_named_triples
from tests.report.example_graph import (
    BAD_SOURCE,
    FAST_CONFIG,
    MARKUP,
    PATTERN,
    WRONG_TYPES,
    decode_triple,
    read_report_data,
)


def get_report_path(result, name="report.html"):
    return Path(result.manifest.root.path, name)


def test_a_suspect_matches_the_output_of_explain(audited):
    data = read_report_data(get_report_path(audited))
    for suspect in data["suspects"][:3]:
        explanation = audited.explain(*decode_triple(data, suspect["row"]))
        assert sorted(" ".join(suspect["reasons"]).split()) == sorted(
            " ".join(explanation.reasons).split()
        )
        assert [
            decode_triple(data, row) for row in suspect["against"]
        ] == explanation.triples_against[:6]
        assert [decode_triple(data, row) for row in suspect["for"]] == explanation.triples_for[:6]
        actions = [repair["action"] for repair in suspect.get("repairs", [])]
        assert actions == [repair.action for repair in explanation.repairs]
        assert suspect["terms"] == explanation.terms
        assert {"prior", "network"} <= suspect["terms"].keys() <= data["term_titles"].keys()


def test_every_number_matches_the_score_table(audited):
    data, scores = read_report_data(get_report_path(audited)), audited.scores()
    rows = dict(zip(get_named_triples(scores), scores.to_pylist(), strict=True))
    for row, (*_, confidence, flagged, pattern, _) in data["triples"].items():
        expected = rows[decode_triple(data, row)]
        assert confidence == pytest.approx(expected["confidence"], abs=1e-4)
        assert (flagged, pattern) == (expected["flagged"], expected["pattern"])
    suspects = {decode_triple(data, suspect["row"]) for suspect in data["suspects"]}
    assert suspects >= {triple for triple, row in rows.items() if row["flagged"]}

    error_probabilities = defaultdict(list)
    for row in rows.values():
        error_probabilities[row["relation"]].append(1 - row["confidence"])
    assert {
        summary["name"]: summary["error_rate"] for summary in data["relation_summaries"]
    } == pytest.approx(
        {name: sum(values) / len(values) for name, values in error_probabilities.items()}, abs=1e-5
    )
    for summary in data["relation_summaries"]:
        assert {decode_triple(data, row)[1] for row in summary["examples"]} == {summary["name"]}
    [island] = (summary for summary in data["patterns"] if summary["entity"] == "Island")
    assert len({decode_triple(data, row) for row in island["examples"]} & {*PATTERN}) == 8

    text = get_report_path(audited).read_text()
    bars = {
        round(20 * float(low)): int(size.replace(",", ""))
        for low, size in re.findall(r"<title>(\S+) to \S+: (\S+) triples", text)
    }
    assert bars == Counter(min(int(20 * row["confidence"]), 19) for row in rows.values())
    sources = re.findall(r"<bdi>(.*?)</bdi>", text.partition('id="sources"')[2])
    assert sources[:2] == [escape(BAD_SOURCE), "registry"]


def test_the_suspects_are_the_queue_and_include_the_active_sample(audited):
    data = read_report_data(get_report_path(audited))
    suspects = [
        (decode_triple(data, suspect["row"]), suspect["active_rank"])
        for suspect in data["suspects"]
    ]
    assert [triple for triple, _ in suspects[:100]] == get_named_triples(audited.queue(top=100))
    active_sample = sorted((rank, triple) for triple, rank in suspects if rank is not None)
    assert len(active_sample) >= 50
    assert [triple for _, triple in active_sample] == get_named_triples(
        audited.sample(len(active_sample))
    )


def test_the_command_writes_to_its_target_and_overwrites_no_other_file(audited, cli, tmp_path):
    root, to = audited.manifest.root, tmp_path / "few.html"
    outcome = cli("report", root, "--to", to, "--top", 5, "--json")
    assert json.loads(outcome.out) == {"file": str(to), "version": 1}
    assert len(read_report_data(to)["suspects"]) == 5
    (kept := tmp_path / "verdicts.csv").write_text("kept")
    for options, message in [
        (("--to", kept), "End the name with .html"),
        (("--to", root / "work/page.html"), "part of the workspace"),
        (("--top", 0), "from 1 to 20,000"),
        (("--top", 20_001), "from 1 to 20,000"),
    ]:
        outcome = cli("report", root, *options)
        assert (outcome.code, message in outcome.err) == (2, True)
    assert kept.read_text() == "kept"


def test_a_graph_without_scores_has_no_report(prepared, cli):
    outcome = cli("report", prepared.root)
    assert (outcome.code, "aeke score" in outcome.err) == (2, True)
    assert "not yet scored" in aeke.open(prepared.root)._repr_html_()


@pytest.fixture(scope="module")
def one_triple(tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    return aeke.audit([(MARKUP[0], "is", "$x$")], out, config=FAST_CONFIG, epochs=0)


def test_a_notebook_shows_names_as_text(one_triple):
    assert f"<bdi>{escape(MARKUP[0])}</bdi>" in one_triple._repr_html_()


def test_a_version_without_a_rate_explains_it_and_an_earlier_one_has_its_own_file(
    one_triple, tmp_path, cli
):
    assert "too few to count errors in" in get_report_path(one_triple).read_text()
    shutil.copytree(one_triple.manifest.root.path, tmp_path, dirs_exist_ok=True)
    second = aeke.audit(WRONG_TYPES, tmp_path, method="aeke", epochs=1)
    assert cli("report", tmp_path, "--version", 1).code == 0
    assert len(read_report_data(get_report_path(second, "report-1.html"))["suspects"]) == 1
    text = get_report_path(second).read_text()
    assert "only ranks the triples" in text
    assert re.findall(r'<tr><td>(\d)</td>.*?"numeric">(\d+)', text) == [("2", "15"), ("1", "1")]


def test_a_refined_version_has_its_own_scores_and_the_trend(audit_copy, cli):
    assert cli("refine", audit_copy.manifest.root, "--method", "psl").code == 0
    refined = aeke.open(audit_copy.manifest.root)
    data = read_report_data(get_report_path(audit_copy))
    first = data["suspects"][0]["row"]
    assert (data["page"]["version"], decode_triple(data, first)) == (
        2,
        *get_named_triples(refined.queue(top=1)),
    )
    confidence = refined.queue(top=1)["confidence"][0].as_py()
    assert data["triples"][str(first)][3] == pytest.approx(confidence, abs=1e-4)
    assert re.findall(r"<title>Version (\d)", get_report_path(audit_copy).read_text()) == ["1", "2"]


def test_a_notebook_shows_a_summary_and_a_table(audited):
    html, top_scores = audited._repr_html_(), audited.scores(top=10)
    percent = float(re.search(r"Anomaly rate: ([\d.]+)%", html)[1])
    assert percent == pytest.approx(100 * audited.info()["anomaly_rate"], abs=0.051)
    assert "Accuracy: unknown" in html
    assert html.count("<tr>") == 11
    [first] = top_scores[:1].to_pylist()
    assert f"<bdi>{first['tail_name'] or first['tail']}</bdi>" in html
