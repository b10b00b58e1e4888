import csv
import json
import random

import openpyxl
import pytest

from aeke.errors import InputError
from aeke.store.draws import load_draws
from aeke.store.verdicts import get_latest_verdicts
from aeke.workflows.curation.spreadsheet_ids import _is_spreadsheet_conversion
from tests.graphs import get_named_triples, write_tsv

PARTS = ("head", "relation", "tail")


def build_verdicts(triples, case):
    return [(*triple, triple not in case.false) for triple in triples]


def test_a_sample_covers_every_relation_finds_errors_and_asks_nothing_twice(result, case):
    sheet = result.sample(60)
    sampled = get_named_triples(sheet)
    assert (len({*sampled}), sheet["verdict"].null_count) == (60, 60)
    assert {relation for _, relation, _ in sampled} == {relation for _, relation, _ in case.rows}
    assert len(case.planted & {*sampled}) > 20  # a random 60 would hold two
    assert result.sample(60).equals(sheet)
    result.review(build_verdicts(sampled, case))
    assert not {*get_named_triples(result.sample(60))} & {*sampled}


def test_a_workbook_round_trips_and_is_not_replaced_once_it_is_judged(result, cli, tmp_path):
    file, workspace = tmp_path / "q.xlsx", tmp_path / "w"
    for _ in range(2):
        assert cli("sample", workspace, "--size", 12, "--to", file).code == 0
    book = openpyxl.load_workbook(file)
    column = [cell.value for cell in book.active[1]].index("verdict") + 1
    assert book.active.column_dimensions["A"].number_format == "@"  # so a typed 007 stays
    for row, verdict in enumerate([True, 0, " Outdated", "flase"], 2):
        book.active.cell(row, column, verdict)
    book.save(file)
    assert "holds verdicts" in cli("sample", workspace, "--to", file).err
    assert "q.xlsx:5: the verdict is not" in cli("review", workspace, "--verdicts", file).err
    book.active.cell(5, column).value = None
    book.save(file)
    assert cli("review", workspace, "--verdicts", file).code == 0
    assert get_latest_verdicts(result.manifest.root)["verdict"].to_pylist() == [
        "true",
        "false",
        "outdated",
    ]


def test_ids_that_a_spreadsheet_changed_are_restored_and_an_edit_is_refused(result, case, tmp_path):
    file = tmp_path / "q.csv"
    result.sample(len(case.rows), to=file)
    changed = {"007": "7", "1-2": "02-Jan", "-5": "-5", "MAR1": "01.03.2001"}
    with file.open(newline="") as lines:
        rows = [row for row in csv.DictReader(lines) if row["head"] in changed]

    def write_sheet(changes):
        with file.open("w", newline="", encoding="utf-8-sig") as lines:
            writer = csv.DictWriter(lines, rows[0], delimiter=";")
            writer.writeheader()
            for row in rows:
                ids = {part: changes.get(row[part], row[part]) for part in PARTS}
                writer.writerow(row | ids | {"verdict": "FALSCH"})
        return file

    with pytest.raises(InputError, match="the tail was 'person1' in the sample, and is 'person2'"):
        result.review(write_sheet({"person1": "person2"}))
    assert result.review(write_sheet(changed)).not_in_graph == 0
    assert sorted(get_named_triples(get_latest_verdicts(result.manifest.root))) == sorted(case.odd)


@pytest.mark.parametrize(
    ("original", "saved", "converted"),
    [
        ("SEPT2", "02. Sep", True),
        ("MAR1", "1-mars", True),
        ("1990-01-01", "1/1/1990", True),
        ("2020-01-01T10:00", "1/1/2020 10:00 AM", True),
        ("2310009E13", "2.31E+19", True),
        ("1.10", "1.1", True),
        ("=1+1", "2", True),
        ("-x", "#NAME?", True),
        ("/m/02b", "/m/03c", False),
        ("wd:Q42", "wd:Q64", False),
        ("GO:0008150", "GO:0003674", False),
        ("E12", "E130", False),
        ("1990-01-01", "1991-05-05", False),
        ("1.5", "1.7", False),
    ],
)
def test_an_edited_id_is_not_taken_for_a_converted_one(original, saved, converted):
    assert _is_spreadsheet_conversion(original, saved) == converted


def test_a_row_of_a_sample_may_judge_its_whole_relation(result):
    [row] = result.sample(1).to_pylist()
    result.review([row | {"head": None, "tail": None, "scope": "relation", "verdict": "yes"}])
    assert {*result.scores(relation=row["relation"])["judged"].to_pylist()} == {"true"}


def test_a_sorted_and_unfinished_random_sample_says_why_it_does_not_count(result, cli, tmp_path):
    rows = [
        (*triple, "1") for triple in sorted(get_named_triples(result.sample(purpose="accuracy")))
    ]
    completed = cli(
        "review", tmp_path / "w", "--verdicts", write_tsv(tmp_path / "v.tsv", rows[:150])
    )
    assert "has 150 of its 300 verdicts" in completed.err


def test_only_the_answered_start_of_a_random_sample_gives_the_accuracy(result, case, cli, tmp_path):
    truth = 1 - len(case.false) / len(case.rows)
    result.review(build_verdicts(random.Random(0).sample(case.rows, 100), case))
    sheet = result.sample(purpose="accuracy")
    assert "confidence" not in sheet.column_names
    assert result.sample(purpose="accuracy").equals(sheet)
    [draw] = load_draws(result.manifest.root)
    assert (1 / draw.triples["chance"].to_numpy()).sum() == pytest.approx(len(case.rows))
    assert "unknown until a random sample" in cli("info", tmp_path / "w").out

    drawn = get_named_triples(sheet)
    half = result.review(build_verdicts(drawn[:150], case)).accuracy
    assert half["low"] < truth < half["high"]
    others = case.false - {*drawn[:160]}  # some are further down the sample
    assert result.review(build_verdicts(sorted(others), case)).accuracy == half
    complete = result.review(build_verdicts(drawn, case)).accuracy
    assert half["low"] < complete["low"] < truth < complete["high"]
    assert json.loads(cli("info", tmp_path / "w", "--json").out)["accuracy"] == complete
    assert complete["judged"] == 300

    unsure = result.review([(*triple, "unsure") for triple in drawn[:20]]).accuracy
    assert unsure["low"] < complete["low"] - 0.02
    # With its known errors gone, the sample says less of the graph, and must not call it perfect.
    removed = sorted(case.false & {*drawn[20:]})[:30]
    later = result.refresh(remove=removed).info()["accuracy"]
    assert (later["changed"], later["estimate"]) == (30, unsure["estimate"])
    assert later["high"] > unsure["high"]


@pytest.mark.parametrize(
    "options", [("--size", 0), ("--size", 10**9), ("--for", "accuracy", "--size", 5)]
)
def test_a_size_out_of_range_is_refused(untouched, cli, tmp_path, options):
    completed = cli("sample", untouched.manifest.root, "--to", tmp_path / "q.csv", *options)
    assert (completed.code, "--size is from" in completed.err) == (2, True)
