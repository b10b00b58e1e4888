"""An audit of an extracted graph: its text, its placeholders, its duplicates and their verdicts."""

import csv
import json
import shutil

import pytest

import aeke
from aeke.errors import InputError
from tests.extracted.films import GENRES, create_extraction
from tests.graphs import get_named_triples

CONFIG = {"fusion": {"networks": 1, "steps": 30}}
ROWS, INVENTED = create_extraction(180)
CITY = next(row[2] for row in ROWS if row[1] == "filming_location" and row[2] != "city")
MARKUP = "<script>alert(1)</script> Nobody saw Quiet Returns."
ROWS += [
    ("Quiet Returns", "filming_location", CITY.upper(), f"Quiet Returns was shot in {CITY}."),
    ("Quiet Returns", "Genre", "western", "Quiet Returns is a western."),
    ("Quiet Returns", "director", "Ann Absent", MARKUP),
    *(
        (row[0], "released", "1 May 1990", f"{row[0]} came out on May 1, 1990.")
        for row in ROWS[:60]
        if row[1] == "genre"
    ),
    (CITY, "near", CITY.upper(), f"{CITY} is near {CITY}."),
]


def read_rows(file):
    with file.open(newline="") as stream:
        return [*map(tuple, csv.reader(stream, delimiter="," if file.suffix == ".csv" else "\t"))]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    directory = tmp_path_factory.mktemp("extracted")
    with (directory / "graph.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("head", "relation", "tail", "sentence"), *ROWS])
    return aeke.audit(directory / "graph.csv", directory / "work", config=CONFIG, epochs=0)


@pytest.fixture
def result(audited, tmp_path):
    """A copy of the audit, which may take verdicts."""
    return aeke.open(shutil.copytree(audited.manifest.root.path, tmp_path / "work"))


def get_flagged(result):
    scores = result.scores()
    return set(get_named_triples(scores.filter(scores["flagged"])))


def test_invented_tails_and_placeholders_are_flagged_and_stated_triples_are_not(audited):
    junk = {row[:3] for row in ROWS if {"city", "The film"} & {*row}}
    flagged = get_flagged(audited)
    assert junk | INVENTED <= flagged
    assert len(flagged - junk - INVENTED) <= 0.01 * len(ROWS)


def test_entity_findings_name_the_placeholders_and_not_the_genres(audited):
    kinds = {row["entity"]: row["kind"] for row in audited.patterns().to_pylist()[::-1]}
    assert (kinds["city"], kinds["The film"]) == ("placeholder", "unresolved_reference")
    assert not kinds.keys() & GENRES
    assert audited.patterns(relation="released")["kind"].to_pylist() == ["literal"]


def test_no_repair_proposes_a_placeholder(audited):
    repairs = audited.repairs()
    ends = {*repairs["new_head"].to_pylist(), *repairs["new_tail"].to_pylist()}
    assert len(ends) > 1
    assert not ends & {"city", "The film"}


def test_explain_shows_the_passage_with_its_mentions(audited, cli):
    head, relation, tail, _ = ROWS[0]
    assert audited.explain(head, relation, tail).passages == [
        [(head, "head"), (" is a film directed by ", None), (tail, "tail"), (".", None)]
    ]
    output = cli("explain", audited.manifest.root, "Quiet Returns", "director", "Ann Absent").out
    assert "kind: not_in_text" in output
    assert 'The source text does not mention the tail "Ann Absent"' in output
    assert "Nobody saw [Quiet Returns]." in output


def test_the_report_has_the_passage_as_text(audited, tmp_path):
    audited.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert json.dumps(["Quiet Returns", "head"], separators=(",", ":")) in page
    assert "<script>alert(1)" not in page


def test_a_verdict_on_an_entity_settles_its_triples_and_removes_it_from_repairs(result):
    entity = next(filter(None, result.repairs()["new_tail"].to_pylist()))
    verdicts = [("entity", "verdict"), (entity, "false")]
    assert (result.review(verdicts).added, result.review(verdicts).added) == (1, 0)
    scores = result.scores()
    judged = scores.filter(scores["judged"].is_valid())
    assert set(get_named_triples(judged)) == {row[:3] for row in ROWS if entity in row[:3]}
    assert set(judged["judged"].to_pylist()) == {"false"}
    assert entity not in result.repairs()["new_tail"].to_pylist()


def test_the_scope_entity_on_a_triple_means_its_placeholder(result):
    header = ("head", "relation", "tail", "verdict", "scope")
    triple = next(row[:3] for row in ROWS if row[2] == "city")
    result.review([header, (*triple, "true", "entity")])
    assert not any("city" in triple for triple in get_flagged(result))
    with pytest.raises(InputError, match="does not say which"):
        result.review([header, (*ROWS[0][:3], "false", "entity")])
    with pytest.raises(InputError, match="no entity 'Atlantis'"):
        result.review([("entity", "verdict"), ("Atlantis", "false")])


def test_nothing_is_merged_unasked(result, tmp_path):
    result.clean(tmp_path / "clean.csv")
    assert read_rows(tmp_path / "clean.csv")[1:] == ROWS
    assert not (tmp_path / "clean.mapping.tsv").exists()


def test_a_filled_in_export_confirms_and_rejects_pairs(result, tmp_path, cli):
    workspace, sheet = result.manifest.root, tmp_path / "pairs.csv"
    assert cli("export", workspace, sheet, "--what", "duplicates").code == 0
    header, *pairs = read_rows(sheet)
    assert header[:4] == ("entity", "duplicate_of", "probability", "reason")
    verdicts = {(CITY.upper(), CITY): "true", ("Genre", "genre"): "false"}
    with sheet.open("w", newline="") as stream:
        rows = ((*pair, verdicts.get(pair[:2], "")) for pair in pairs)
        csv.writer(stream).writerows([(*header, "verdict"), *rows])
    assert result.review(sheet).added == 2
    listed = {row["entity"]: row["probability"] for row in result.duplicates().to_pylist()}
    assert (listed[CITY.upper()], "Genre" in listed) == (1, False)

    copy = tmp_path / "clean.csv"
    assert cli("export", workspace, copy, "--what", "clean", "--merge-above", "0.9").code == 0
    assert read_rows(tmp_path / "clean.mapping.tsv")[1:] == [(CITY.upper(), CITY, "entity")]
    replaced = [row for row in ROWS if CITY.upper() in row]  # the last links the two duplicates
    renamed = [tuple(CITY if cell == CITY.upper() else cell for cell in row) for row in replaced]
    assert read_rows(copy)[1:] == [row for row in ROWS if row not in replaced] + renamed[:-1]
    assert read_rows(tmp_path / "clean.removed.csv")[1:] == replaced

    patch = tmp_path / "patch.csv"
    assert cli("export", workspace, patch, "--what", "patch", "--merge-above", "0.9").code == 0
    expected = {(*row[:3], "remove") for row in replaced} | {(*r[:3], "add") for r in renamed[:-1]}
    assert {row[:4] for row in read_rows(patch)[1:]} == expected
