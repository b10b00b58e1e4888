import bz2
import gzip

import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.formats import lines
from aeke.formats.config import MAX_LINE_BYTES
from aeke.formats.reading import read_triples
from aeke.formats.reports import describe_report

CLEAN = [("Ann", "born_in", "Oslo"), ("Zoë", "knows", "Ann")]


def format_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "rows",
    [
        [("nan", "knows", "NA"), ("null", "knows", "None"), ("true", "knows", "1e5")],
        [("007", "r", "7"), ("7.0", "r", "7")],
        [('"Big" Ann', "sang", "Song A"), ('12" single', "format_of", "Song A")],
        [('"female_illusionist"', "r", "a"), ('"open', "r", "b"), ("c", "r", 'close"')],
        [("Head", "part_of", "Body"), ("Tail", "part_of", "Body")],
        [("knows", "knows", "a"), ("a", "knows", "a")],
        [("h", "r", "t")],
        [("a", "r", "b"), ("h", "r", "t"), ("x", "q", "y")],
        [("#1", "r", "a,b;c"), ("'=x", "r", "back\\slash")],
        [("x", "says", "go from type to")],
    ],
)
def test_a_tsv_with_no_header_is_literal(save, links, rows):
    assert links(save("g.tsv", format_tsv(rows))) == rows


@pytest.mark.parametrize("text", ["s,p,o", "s,p,o\r\n\r\n", '"s","p","o"\n', "s\tp\to\n"])
def test_an_empty_query_result_has_no_triple(save, links, text):
    assert links(save("g.csv", text)) == []


def test_stray_quotes_stay_under_a_header_too(save, links):
    rows = [('"Big" Ann', "sang", "Song A"), ('12" single', "format_of", '"female_illusionist"')]
    rows += [("a", "r", '"open'), ("b", "r", 'close"')]
    assert links(save("g.tsv", "subject\tpredicate\tobject\n" + format_tsv(rows))) == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.tsv", "Head\tRelation\tTail\nAnn\tborn_in\tOslo\nZoë\tknows\tAnn"),
        ("g.tsv", "\ufeffAnn\tborn_in\tOslo\r\nZoë\tknows\tAnn\r\n"),
        ("g.tsv", "Ann\tborn_in\tOslo\rZoë\tknows\tAnn\r"),
        ("g.tsv", "\n\nAnn\tborn_in\tOslo\n\n\t\t\n  \nZoë\tknows\tAnn\n\n"),
        ("g.tsv", "\n" * 3000 + format_tsv(CLEAN)),
        ("g.tsv", " Ann \t born_in\tOslo\u00a0\nZoë\tknows \t Ann\n"),
        ("g.tsv", "Ann\tborn_in\tOslo\t\t\nZoë\tknows\tAnn\t\t\n"),
        ("g.tsv", "Ann\tborn_in\tOslo\nZoë\tknows\tAnn\t\n"),
        ("g.tsv", '"head"\t"relation"\t"tail"\n"Ann"\t"born_in"\t"Oslo"\n"Zoë"\t"knows"\t"Ann"\n'),
        ("g.tsv", "?s\t?p\t?o\n" + format_tsv(CLEAN)),
        (
            "g.tsv",
            "head\trelation\ttail\n".join(["", format_tsv(CLEAN[:1]), format_tsv(CLEAN[1:])]),
        ),
        ("g.txt", ("subject\tpredicate\tobject\r\n" + format_tsv(CLEAN)).encode("utf-16")),
        ("g.txt", "Ann born_in Oslo\nZoë   knows  Ann \n"),
        ("g", "from to type\nAnn Oslo born_in\nZoë Ann knows\n"),
        ("g.csv", "Ann,born_in,Oslo\nZoë,knows,Ann\n"),
        ("g.csv", format_tsv(CLEAN)),
        ("g.csv", ",Ann,born_in,Oslo\n,Zoë,knows,Ann\n"),
        ("g.csv", 'Ann, "born_in" , Oslo\n"Zoë",knows," Ann "\n'),
        ("g.csv", "sep=;\nOBJECT;Subject;Predicate\nOslo;Ann;born_in\n;;\nAnn;Zoë;knows\n"),
        ("g.csv", "People, 2024\n,,\nsource,target,label\nAnn,Oslo,born_in\nZoë,Ann,knows\n"),
        ("g.csv", "node2,label,node1\nOslo,born_in,Ann\nAnn,knows,Zoë\n"),
        ("g.psv", "Ann|born_in|Oslo\nZoë|knows|Ann\n"),
        (
            "g.TSV.GZ",
            gzip.compress(format_tsv(CLEAN[:1]).encode())
            + gzip.compress(format_tsv(CLEAN[1:]).encode()),
        ),
        ("g.tsv.bz2", bz2.compress(format_tsv(CLEAN).encode())),
        ("g.tsv.zst", pa.compress(format_tsv(CLEAN).encode(), "zstd", asbytes=True)),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_file_as_people_save_it_gives_the_clean_result(save, read, name, content):
    stored = read(save(name, content))
    assert stored.links == CLEAN
    assert stored.reading.extra_columns == []


def test_a_quoted_comma_is_part_of_the_cell(save, links):
    assert links(save("g.csv", '"Lee, Ann",born_in,Oslo\n')) == [("Lee, Ann", "born_in", "Oslo")]


def test_a_title_is_skipped_and_reported(save, read):
    stored = read(save("g.csv", "My graph\n\n# by Ann\nsubject,predicate,object\na,r,b\n"))
    assert stored.read_rows("statements", "head", "line") == [("a", 5)]
    assert "2 lines above the header skipped" in describe_report(stored.report)
    assert "CSV; head=subject, relation=predicate, tail=object" in describe_report(stored.report)


@pytest.mark.parametrize("block_bytes", [1, 7, 2**22])
def test_lines_are_counted_through_quoted_newlines_and_blank_lines(
    save, links, monkeypatch, block_bytes
):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr("aeke.formats.columns.SAMPLE_ROWS", 2)
    text = 'from,type,to\r\na,r,b\r\n\r\n"two\r\nx,y,z\r\nlines",r,c\r\nd,r,e\r\n'
    expected = [("a", "r", "b", 2), ("two\r\nx,y,z\r\nlines", "r", "c", 4), ("d", "r", "e", 7)]
    assert links(save("g.csv", text), "line") == expected
    with pytest.raises(InputError, match=r"g\.csv:8: 2 columns"):
        links(save("g.csv", text + "f,g\r\n"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.tsv", "a\tr\tb\nb\tr\tc\nc r d\n", ":3: 1 column, expected head, relation and tail"),
        ("g.tsv", "a\tr\nb\tr\tc\n", ":1: 2 columns"),
        ("g.tsv", "a\tb\nb\tc\n", ":1: 2 columns"),
        ("g.tsv", "a\tr\tb\nb\tr\tc\td\nc\tr\td\n", ":2: 4 columns"),
        ("g.tsv", "a\tr\tb\n\tr\tc\nc\tr\n", ":2: the head is empty"),
        ("g.tsv", "My graph\na\tr\tb\n", ":1: 1 column"),
        ("g.tsv", b"a\tr\tb\nZo\xeb\tr\tb\n", ":2: the text is not UTF-8"),
        ("g.tsv", "a\tr\tb\n".encode("utf-16-le"), ":1: the text is not UTF-8"),
        ("g.csv", "a,r,b\nLee, Ann,born_in,Oslo\nc,r,d\n", ":2: 4 columns"),
        ("g.csv", 'a,r,b\n"Big" Ann,sang,x\n', ":2: a quoted cell is not closed"),
        ("g.csv", 'a,r,b\nc,r,"cut sho', ":2: a quoted cell is not closed"),
        ("g.csv", 'a,r,"open\nb,r,c\nd,r,12"\n', ":1: a quoted cell is not closed"),
        ("g.csv", "head,relation,tail,note\na,b,no relation\n", ":2: 3 columns, expected 4"),
        ("g.csv", "head,relation,tail,confidence\na,r,b,90\n", ":2: the confidence is not"),
        ("g.csv", "head,relation,tail,confidence\na,r,b,high\n", ":2: the confidence is not"),
        ("g.csv", "head,verb,tail\na,r,b\n", ": cannot tell the head, relation and tail"),
        ("g.csv", "a,r,b\nc,r,d\nhead,relation,tail\n", ": the row .* looks like a header"),
        ("g.csv", "x,predicate,y\na,r,b\n", ": cannot tell the head, relation and tail"),
        ("g.txt", "New York in USA\n", ":1: 4 columns"),
        ("g.txt", "a,b,c;d;e\n", ": either ',' or ';'"),
        ("g.tsv", "", ": it is empty"),
        ("g.tsv", "head\trelation\ttail\n", ": there are no links between entities"),
        ("g.tsv.gz", gzip.compress(b"a\tr\tb\n" * 99)[:-9], ": cannot be read: Truncated"),
        ("g.tsv.gz", "a\tr\tb\n", ": cannot be read"),
        ("g.bin", b"\x01\x02\x03\x04\x00\x00\xff\xfe", ": this is not a text file"),
        ("g.tsv", "\t".join("x" * 1001), ": 1,001 columns, where the limit is 1,000"),
        ("g.tsv", "a\tr\tb\n" + "x" * (MAX_LINE_BYTES + 1), ":2: the line is longer than 16 MiB"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_input_is_named_by_file_and_line(save, read, name, content, message):
    with pytest.raises(InputError, match=name + message):
        read(save(name, content))


def test_skipped_rows_are_kept_and_take_no_good_row_with_them(save, read):
    text = b'head,relation,tail\na,r,b\n"open,r,c\nd,r\ne,,f\n\xff,r,g\n' + b'"h",r,i\n' * 3
    file = save("g.csv", text)
    stored = read(file, on_bad_row="skip")
    assert stored.links == [("a", "r", "b"), *[("h", "r", "i")] * 3]
    assert stored.bad_rows == [
        (3, '"open,r,c'),
        (4, "d,r"),
        (5, "e\t\tf"),
        (6, "\\xff,r,g"),
    ]
    assert "4 rows, 4 bad rows set aside" in describe_report(stored.report)


def test_a_header_that_cannot_be_decoded_is_not_set_aside(save, read):
    file = save("g.csv", "object,subject,predicate,Größe\nb,a,r,1\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"g\.csv:1: the text is not UTF-8"):
        read(file, on_bad_row="skip")


def test_a_confidence_may_have_a_decimal_comma_or_a_percent_sign(save, links):
    text = "head;relation;tail;Confidence\na;r;b;0,9\nb;r;c;25 %\nc;r;d;NA\nd;r;e;1e-2\n"
    assert [row[3] for row in links(save("g.csv", text), "confidence")] == [0.9, 0.25, None, 0.01]
    assert links(save("h.csv", "a;r;b;0,9\n"), "confidence") == [("a", "r", "b", 0.9)]


@pytest.mark.parametrize(
    ("values", "column"),
    [(["0.43", "1"], "confidence"), (["0", "1"], "column_4"), (["0.5", "1999"], "column_4")],
)
def test_a_fourth_column_is_a_confidence_only_if_it_holds_fractions(save, values, column):
    table = read_triples(save("g.tsv", format_tsv(("a", "r", "b", value) for value in values)))
    assert table.column_names == ["head", "relation", "tail", "line", column]


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ("head,tail,relation", "a,b,r\n"),
        ("head=1,relation=3,tail=2", "a,b,r\n"),
        ("1,3,2", "a,b,r\n"),
        ("note,object,subject,predicate", "x,b,a,r\n"),
        ("head=who,relation=Verb,tail=whom", "Title\nwhom,who,verb\nb,a,r\n"),
        ("who,verb,whom", "whom,who,verb\nb,a,r\n"),
        ("relation=verb", "head,verb,tail\na,r,b\n"),
        ("head=tail,tail=head", "head,relation,tail\nb,r,a\n"),
        ("head,tail,relation", "subject,predicate,object\na,r,b\n"),
        ("confidence=", "head,relation,tail,confidence\na,r,b,high\n"),
    ],
)
def test_columns_can_be_chosen(save, links, columns, text):
    assert links(save("g.csv", text), columns=columns) == [("a", "r", "b")]


@pytest.mark.parametrize("columns", ["head=hed", "a,b", "haed=1", "head=1,tail=1", "x,y,z"])
def test_columns_that_do_not_fit_are_refused(save, links, columns):
    with pytest.raises(InputError, match="--columns"):
        links(save("g.csv", "head,relation,tail\na,r,b\n"), columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        "subject_id,predicate_id,object_id,source\na,r,b,wiki\n",
        "source,entity1,relation,entity2\nwiki,a,r,b\n",
        "source,relation,target,start,end\na,r,b,1990,2000\n",
        "src,rel,dst,from,to\na,r,b,1990,2000\n",
        "from,type,to,source\na,r,b,wiki\n",
        "head,relation,target,source\na,r,b,wiki\n",
        "from,to,type,subject\na,b,r,Hello\n",
        "source,subj,relation,object,start\nwiki,a,r,b,1990\n",
    ],
)
def test_a_source_or_a_time_span_is_not_taken_for_the_ends(save, links, text):
    assert links(save("g.csv", text)) == [("a", "r", "b")]


@pytest.mark.parametrize("first", [0, 1])
def test_a_triple_with_a_header_s_words_is_data_where_they_recur(save, links, first):
    rows = [(f"e{n}", "rel", f"e{n + 1}") for n in range(first, 4)]
    assert links(save("g.tsv", format_tsv(rows))) == links(rows) == rows


def test_a_header_whose_words_recur_in_another_order_must_be_resolved(save, links):
    file = save("g.csv", "source,target,type\ntarget,goal,type\n")
    with pytest.raises(InputError, match="looks like a header, but other rows"):
        links(file)
    assert links(file, columns="head=source,tail=target") == [("target", "type", "goal")]
    assert len(links(file, columns="head,relation,tail")) == 2


def test_files_joined_with_their_marks_and_headers_give_their_rows(save, links):
    text = "\ufeffhead,relation,tail\na,r,b\n\ufeffhead,relation,tail\nc,r,d\n"
    assert links(save("g.csv", text)) == [("a", "r", "b"), ("c", "r", "d")]


@pytest.mark.parametrize(
    ("name", "text"), [("g.csv", "|\n"), ("g.tsv", "\xa0\t\xa0\n"), ("g.jsonl", "[null]\n")]
)
def test_a_file_of_empty_cells_is_bad_input(save, links, name, text):
    with pytest.raises(InputError, match="only empty cells"):
        links(save(name, text))
