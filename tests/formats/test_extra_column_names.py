import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.formats.column_names import ALIASES, LETTER_HEADERS
from aeke.formats.extra_columns import rename_extra_columns
from aeke.formats.reading import read_triples
from aeke.formats.verdicts import has_verdicts, read_true_links, read_verdicts

TRIPLE = {"head": ["a"], "relation": ["r"], "tail": ["b"]}
MARKERS = [":START_ID", ":END_ID(P)", "x:TYPE", ":ID", "_start", "_end", "~from", "~to", "~id"]
ALL_ALIASES = sorted(set(" ".join([*ALIASES.values(), *LETTER_HEADERS]).split()))
SCORE_HEADER = "head,relation,tail,confidence,rank,flagged,kind,reason"
SCORE_ROW = "a,r,b,0.5,1,true,k,why"


@pytest.mark.parametrize("spell", [str, str.upper, "_{}-".format, "{}:String".format])
def test_no_alias_of_any_reader_is_interpreted_after_renaming(spell):
    names = rename_extra_columns([*map(spell, ALL_ALIASES), *MARKERS], TRIPLE)
    table = pa.table(TRIPLE | {name: ["0"] for name in names})
    assert len(table.column_names) == 3 + len(ALL_ALIASES) + len(MARKERS)
    links = read_triples(table)
    assert links.select(list(TRIPLE)).to_pydict() == TRIPLE
    assert "confidence" not in links.column_names
    assert len(read_true_links(table)) == 1
    with pytest.raises(InputError, match="Name them head, relation, tail and verdict"):
        read_verdicts(table)
    [row] = read_verdicts(table.append_column("verdict", [["true"]])).drop("location").to_pylist()
    expected = {"head": "a", "relation": "r", "tail": "b", "verdict": "true", "scope": "triple"}
    assert {name: value for name, value in row.items() if value} == expected


def test_only_reserved_names_are_prefixed():
    names = ["note", "id", "start", "source", "Graph", "valid", "input_valid", "Rank", "NOTE"]
    assert rename_extra_columns(names, ["rank"]) == [
        *("note", "id", "start", "source", "input_Graph", "input_input_valid", "input_valid"),
        *("input_Rank", "input_NOTE"),
    ]


def test_an_unprefixed_column_of_a_sample_sheet_is_ignored(save):
    header = "head,relation,tail,verdict,reviewer,reason,timestamp,Corrected tail,Triple-Key"
    text = f"{header},triple_key,reviewed_at\na,r,b,true,Ann,why,1500000000,c,x,k1,2025-03-04T00Z\n"
    [row] = read_verdicts(save("sheet.csv", text)).to_pylist()
    assert (row["reviewer"], row["correct_tail"], row["triple_key"]) == ("Ann", None, "k1")
    assert row["time"].year == 2025


@pytest.mark.parametrize(
    ("header", "row", "year"),
    [
        (f"{SCORE_HEADER},time,verdict", f"{SCORE_ROW},2019-06-01,true", None),
        (f"{SCORE_HEADER},input_time,verdict,time", f"{SCORE_ROW},x,true,2025-06-01", 2025),
        ("subject,predicate,object,time,Verdict", "a,r,b,2019-06-01,true", None),
        ("head,relation,tail,verdict,time", "a,r,b,true,2019-06-01", None),
        ("head,relation,tail,verdict,time,version_key", "a,r,b,true,2025-06-01,v1", 2025),
    ],
)
def test_a_time_from_the_graph_is_not_the_time_of_a_verdict(save, header, row, year):
    [time] = read_verdicts(save("v.csv", f"{header}\n{row}\n"), ["time"])["time"].to_pylist()
    assert (time and time.year) == year


def test_an_extra_boolean_holds_no_verdicts_but_a_label_file_does(save):
    with pytest.raises(InputError, match="Name them head, relation, tail and verdict"):
        read_verdicts(save("s.csv", f"{SCORE_HEADER},valid\n{SCORE_ROW},true\n"), ["valid"])
    assert has_verdicts(save("l.csv", "head,relation,tail,valid\na,r,b,true\n"), ["valid"])


def test_a_copy_of_the_graph_is_refused_as_verdicts(save):
    copy = save("c.csv", "subject,predicate,object,timestamp,valid\na,r,b,2019-01-01,true\n")
    with pytest.raises(InputError, match="Name them head, relation, tail and verdict"):
        read_verdicts(copy, ["timestamp", "valid"])
    for graph_columns in ([], ["valid", "note"]):
        assert read_verdicts(copy, graph_columns)["verdict"].to_pylist() == ["true"]
