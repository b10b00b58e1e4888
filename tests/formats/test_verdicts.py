from datetime import UTC, datetime

import pytest

from aeke.errors import InputError
from aeke.formats.verdicts import has_verdicts, read_labels, read_true_links, read_verdicts

HEADER = "head,relation,tail,verdict,scope,time\n"


def test_a_sheet_as_excel_saves_it(save):
    text = (
        "\ufeffHead;Relation;Tail;Verdict;Correct tail;Reviewed by;note\r\n"
        "'=a;r;b;WAHR;;Ann;x\r\n;;;;;;\r\nb;r;c; Outdated ;d;;\r\nc;r;d;;;Bo;\r\nd;r;e;?;;;\r\n"
    )
    verdicts = read_verdicts(save("v.csv", text))
    assert verdicts.select(["head", "verdict", "correct_tail", "reviewer"]).to_pydict() == {
        "head": ["=a", "b", "d"],
        "verdict": ["true", "outdated", "unsure"],
        "correct_tail": [None, "d", None],
        "reviewer": ["Ann", None, None],
    }
    assert read_labels(save("l.csv", text))["verdict"].to_pylist() == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-14T15:05",
        "2025/3/14 15:05",
        "14.03.2025 15:05:00",
        "3/14/2025 3:05 PM",
        "14/03/2025 15:05",
    ],
)
def test_a_time_that_can_be_read_in_one_way(save, text):
    [time] = read_verdicts(save("v.csv", f"{HEADER}a,r,b,1,,{text}\n"))["time"].to_pylist()
    assert time == datetime(2025, 3, 14, 15, 5).astimezone(UTC)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,r,b,1,,3/4/2025", "day and month could be either way round"),
        ("a,r,b,1,,soon", "the time is not a date"),
        ("a,r,b,1,all,", "the scope is not"),
        (",r,b,1,,", "the head is empty"),
        (",,,1,relation,", "the relation is empty"),
    ],
)
def test_a_slip_is_named_with_its_line(save, row, message):
    with pytest.raises(InputError, match=rf"v\.csv:3: .*{message}"):
        read_verdicts(save("v.csv", f"{HEADER},r,,1,relation,\n{row}\n"))


def test_labels_cannot_be_on_a_whole_relation(save):
    with pytest.raises(InputError, match="only for `aeke review`"):
        read_labels(save("v.csv", f"{HEADER},r,,0,relation,\n"))


@pytest.mark.parametrize(
    "text",
    [
        "head,relation,tail,label\na,r,b,Positive\nc,r,d,negative\n",
        "a,r,b,positive\nc,r,d,negative\n",
        "subject,predicate,object,is_valid\na,r,b,True\nc,r,d,False\n",
    ],
)
def test_other_spellings_of_verdicts_are_read_and_protected(save, text):
    file = save("v.csv", text)
    assert read_labels(file)["verdict"].to_pylist() == [True, False]
    assert read_true_links(file)["head"].to_pylist() == ["a"]
    assert has_verdicts(file)


@pytest.mark.parametrize(
    ("name", "columns", "heads"),
    [("verdict", None, "a"), ("label", None, "ac"), ("label", "verdict=label", "a")],
)
def test_a_negative_row_leaves_a_graph_only_if_it_is_a_verdict(save, read, name, columns, heads):
    file = save("g.csv", f"head,relation,tail,{name}\na,r,b,positive\nc,r,d,negative\n")
    assert [head for head, _, _ in read(file, columns=columns).links] == [*heads]


def test_a_bad_row_of_verdicts_suggests_no_option_that_a_review_lacks(save):
    with pytest.raises(InputError, match=r"v\.csv:3: 1 column.*Correct it\.$"):
        read_verdicts(save("v.csv", f"{HEADER}a,r,b,1,,\nstray\n"))
