"""A table's columns get their meaning, or the error names the option that gives it."""

import pytest

import aeke
from aeke.errors import InputError
from tests.graphs import get_named_triples, write_tsv

GRAPH = [(f"pet{n}", "lives_in", f"barn{n % 5}") for n in range(9)]
GRAPH += [(f"pet{n}", "chases", f"pet{(n + 4) % 9}") for n in range(9)]
GRAPH += [(f"barn{n}", "stands_on", f"farm{n % 2}") for n in range(5)]


def format_rows(template, header=None, rows=GRAPH):
    lines = [template.format(h=h, r=r, t=t, i=i) for i, (h, r, t) in enumerate(rows)]
    return "\n".join([header, *lines] if header else lines) + "\n"


@pytest.mark.parametrize(
    ("header", "template", "cause"),
    [
        (None, "{h},{t},{r}", "column 2 has 16 values and column 3 only 3"),
        (None, "{r},{h},{t}", "column 2 has 14 values and column 1 only 3"),
        (None, "{i},{h},{r},{t}", "column 1 is unique"),
        (None, "e{i},{r},{h},{t},0.5", "column 1 is unique"),
        (None, "e{i},{h},{t},{r}", "column 1 is unique"),
        ("0,1,2", "{h},{t},{r}", "column 3 only 3"),
        ("Tier,Bezug,Ziel", "{h},{r},{t}", "as with a header"),
        ("wer,wen,wie", "{h},{t},{r}", "as with a header"),
        ("nr,wer,wie,wen", "{i},{h},{r},{t}", "as with a header"),
        ("id,who,whom,predicate", "e{i},{h},{t},{r}", "cannot tell"),
    ],
)
def test_doubtful_columns_are_refused_with_an_option_that_works(
    save, read_as_advised, header, template, cause
):
    assert read_as_advised(save("g.csv", format_rows(template, header)), cause).links == GRAPH


@pytest.mark.parametrize(
    "rows",
    [
        [(f"a{n}", f"r{n % 3}", f"b{n}", "wiki") for n in range(30)],
        [(f"a{n}", f"r{n % 3}", f"b{n % 7}", f"http://x/{n}") for n in range(30)],
        [(str(n), str(n % 3), str(n * 7 % 30), "2020") for n in range(30)],
        [("a", f"r{n}", f"b{n}") for n in range(30)],
        [(f"a{n}", f"phrase {n}", f"b{n}") for n in range(30)],
    ],
)
def test_unique_heads_or_many_relations_alone_are_not_suspect(save, read, rows):
    stored = read(save("g.tsv", "\n".join(map("\t".join, rows))))
    assert stored.links == [row[:3] for row in rows]


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("0,1,2", "{h},{r},{t}"),
        (",0,1,2", "{i},{h},{r},{t}"),
        ('"V1"\t"V2"\t"V3"', '"{h}"\t"{r}"\t"{t}"'),
        ("head_id:token\trelation_id:token\ttail_id:token", "{h}\t{r}\t{t}"),
        ("item,property,value", "{h},{r},{t}"),
        ("Objekt;Subjekt;Prädikat", "{t};{h};{r}"),
        ("source\tmetaedge\ttarget", "{h}\t{r}\t{t}"),
        ("relation,x_index,y_index", "{r},{h},{t}"),
        ("Source,Target,Type,Label", "{h},{t},Undirected,{r}"),
        ("n.id,type(e),m.id", '"""{h}""","""{r}""","""{t}"""'),
        (None, "{h} {r} {t} ."),
        (None, "{h}\t{r}\t{t}\t."),
    ],
)
def test_known_layouts_need_no_option(save, read, header, template):
    assert read(save("g.txt", format_rows(template, header))).links == GRAPH


def test_a_numbered_header_above_numbers_is_ambiguous(save, read_as_advised):
    stored = read_as_advised(save("g.csv", "0,1,2\n5,0,6\n"), "a header or data")
    assert stored.links == [("5", "0", "6")]


def test_qualifier_pairs_after_a_triple_are_counted(save, read):
    lines = [",".join([*row, *["year", "Y1"] * (i % 3)]) for i, row in enumerate(GRAPH[:12])]
    stored = read(save("g.txt", "\n".join(lines)))
    assert (stored.links, stored.report["annotations"]) == (GRAPH[:12], 12)


@pytest.mark.parametrize(
    ("text", "count_name"),
    [
        ("a,r,b,1\nc,r,d,-1\n", "false"),
        ("head,relation,tail,label\na,r,b,1\nc,r,d,0\n", "false"),
        ("head,relation,tail,is_true\na,r,b,\nc,r,d,False\n", "false"),
        ("head,relation,tail,qualifier\na,r,b,notable\nc,r,d,NOT|enables\n", "negated"),
    ],
)
def test_a_row_marked_false_is_not_a_fact(save, read, text, count_name):
    stored = read(save("g.csv", text))
    assert (stored.links, stored.report[count_name]) == ([("a", "r", "b")], 1)


def test_an_unnamed_column_of_0_and_1_needs_an_option(save, read, read_as_advised, links):
    file = save("g.csv", "a,r,b,1\nc,r,d,0\n")
    assert read_as_advised(file, "only 0 and 1").links == [("a", "r", "b")]
    assert len(read(file, columns="verdict=").links) == len(links(file)) == 2
    with pytest.raises(InputError, match="no input has that column"):
        read(file, columns="verdict=truth")


def test_a_directory_is_read_without_its_negatives(save, read, tmp_path):
    save("g/train.txt", "a\tr\tb\n")
    save("g/valid_negatives.txt", "b\tr\ta\n")
    stored = read(tmp_path / "g")
    assert stored.links == [("a", "r", "b")]
    assert stored.report["passed_over"] == ["valid_negatives.txt"]


def test_ids_that_are_numbered_within_types_are_not_merged(save, read, read_as_advised):
    file = save("g.csv", "head,head_type,relation,tail,tail_type\n0,drug,treats,0,disease\n")
    assert read_as_advised(file, "has the types").links == [("drug:0", "treats", "disease:0")]
    assert read(file, columns="head_type=").links == [("0", "treats", "0")]


def test_composite_ids_keep_nodes_apart(save, read):
    nodes = save("n.csv", "a:ID(P),b:ID(P),name\n1,12,Ann\n11,3,Bo\n")
    edges = save("e.csv", ":START_ID(P),:START_ID(P),:TYPE,:END_ID(P),:END_ID(P)\n1,12,r,11,2\n")
    stored = read(edges, nodes)
    assert stored.links == [("P:1:12", "r", "P:11:2")]
    assert {("P:1:12", "Ann"), ("P:112", "Ann")} < set(stored.names)


@pytest.mark.parametrize(
    ("header", "columns"),
    [(":START_ID,:END_ID", None), ("~from,~to", None), ("source,target", "relation=")],
)
def test_edges_without_a_relation_take_their_file_name(save, read, header, columns):
    stored = read(save("knows-part01.csv", f"{header}\na,b\n"), columns=columns)
    assert stored.links == [("a", "knows", "b")]


def test_kgx_qualifiers_keep_triples_apart(save, read):
    text = "subject,predicate,object,object_direction_qualifier\n"
    stored = read(save("g.csv", text + "a,affects,b,up\na,affects,b,down\na,affects,c,\n"))
    assert [relation for _, relation, _ in stored.links] == [
        "affects[object_direction_qualifier=up]",
        "affects[object_direction_qualifier=down]",
        "affects",
    ]


@pytest.mark.parametrize(
    ("name", "text", "attributes"),
    [
        ("n.tsv", "id\tlabel\tsize\na\t'Ane'@da|'Ann'@en\t\"S\"|\"M\"\n", ["M", "S"]),
        ("n.tsv", "id\tname\tcategory\tsize\na\tAnn|Annie\tPerson\tS|M\n", ["M", "S"]),
        ("n.csv", ":ID;name;size:string[]\na;'Ann';'S|M'\n", ["M", "S"]),
        ("n.csv", "id,human_readable_id,title,name\nx,,a,Ann\n", ["x"]),
    ],
)
def test_lists_and_quotes_in_a_nodes_file_are_decoded(save, read, name, text, attributes):
    stored = read([("a", "r", "b")], save(name, text))
    assert min(stored.read_rows("name_statements", "rank", "id", "label"))[1:] == ("a", "Ann")
    assert [value for _, _, value in stored.attributes] == attributes


@pytest.mark.parametrize("text", ["age,Entity,hue\n7,a,red\n", "pet,age,hue\na,7,red\n"])
def test_a_wide_table_of_attributes_needs_no_entity_column_first(save, read, text):
    stored = read([("a", "r", "b")], attributes=save("a.csv", text))
    assert stored.attributes == [("a", "age", "7"), ("a", "hue", "red")]


def test_corrupt_leaves_out_rows_marked_false(tmp_path):
    rows = [("head", "relation", "tail", "correct"), ("pet1", "owns", "farm1", "no")]
    file = write_tsv(tmp_path / "graph.tsv", rows + [(*triple, "yes") for triple in GRAPH])
    planted = aeke.corrupt(file, kind="uniform", rate=0.1)
    assert {*get_named_triples(planted.triples)} - {*get_named_triples(planted.errors)} == {*GRAPH}
