"""Corrections, in the clean graph and in patches."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyoxigraph import RdfFormat, Store, parse, serialize

import aeke
from aeke.formats.patch_scripts import NodeKeys, format_cypher, format_sparql
from aeke.formats.reading import read_triples
from tests.graphs import get_named_triples

ROWS = [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "a")]
RELATION_VERDICT = {"verdict": "false", "scope": "relation", "reviewer": "Bob"}
EX = "http://e.org/"
QUADS = f"""<{EX}a> <{EX}r> <{EX}b> .
<{EX}b> <{EX}r> <{EX}c> <{EX}graph> .
<{EX}c> <{EX}r> <{EX}a> .
<{EX}a> <http://www.w3.org/2000/01/rdf-schema#label> "Łódź"@pl .
"""


def audit_graph(source, directory, **options):
    gates = {"gates": {"max_shrink": 1}}
    return aeke.audit(source, directory / "w", method="aeke", epochs=1, config=gates, **options)


def create_correction(triple, tail, reviewer="Ann"):
    row = dict(zip(("head", "relation", "tail"), triple, strict=True))
    return [row | {"verdict": "false", "correct_tail": tail, "reviewer": reviewer}]


def read_quads(path):
    return set(parse(path=path))


# A file's name, its text, and its text with (b, r, c) corrected to (b, r, a).
COPIES = [
    (
        "g.csv",
        "note;to;from;type\r\nx;c;b;r\r\ny;b;a;r",
        "note;to;from;type\r\ny;b;a;r\r\nx;a;b;r\r\n",
    ),
    (
        "g.jsonl",
        '{"w": 1.50, "s": "b", "p": "r", "o": "c"}\n{"w": 2.5, "s": "a", "p": "r", "o": "b"}\n',
        '{"w": 2.5, "s": "a", "p": "r", "o": "b"}\n{"w": 1.5, "s": "b", "p": "r", "o": "a"}\n',
    ),
    (
        "g.json",
        '{"nodes": [{"id": "a"}], "links": [{"source": "b", "target": "c", "type": "r"}, '
        '{"source": "a", "target": "b", "type": "r"}]}',
        '{"nodes": [{"id": "a"}], "links": [{"source": "a", "target": "b", "type": "r"}, '
        '{"source": "b", "target": "a", "type": "r"}]}',
    ),
]


@pytest.mark.parametrize(("name", "text", "expected"), COPIES, ids=[copy[0] for copy in COPIES])
def test_a_correction_is_added_in_the_layout_of_the_input(tmp_path, name, text, expected):
    (source := tmp_path / name).write_bytes(text.encode())
    audit, output = audit_graph(source, tmp_path), tmp_path / f"clean{source.suffix}"
    cleaned = audit.clean(output, verdicts=create_correction(ROWS[1], "A"))
    assert output.read_bytes().decode() == expected
    assert (cleaned.rows, cleaned.removed_rows, cleaned.corrected_triples) == (2, 1, 1)
    audit.clean(output, verdicts=create_correction(ROWS[1], "a"), corrections=False)
    assert get_named_triples(read_triples(output)) == ROWS[:1]


def test_a_correction_that_a_typed_column_cannot_hold_falls_back_to_a_table(tmp_path, capsys):
    table = pa.table({"from": [1, 2], "type": ["r", "r"], "to": [2, 3]})
    pq.write_table(table, tmp_path / "g.parquet")
    audit, output = audit_graph(tmp_path / "g.parquet", tmp_path), tmp_path / "clean.parquet"
    audit.review(create_correction(("2", "r", "3"), "1"))
    audit.clean(output)
    assert pq.read_table(output).to_pydict() == {"from": [1, 2], "type": ["r", "r"], "to": [2, 1]}
    audit.review(create_correction(("2", "r", "3"), "four"), new_names=True)
    audit.clean(output)
    assert get_named_triples(read_triples(output)) == [("1", "r", "2"), ("2", "r", "four")]
    assert "the links alone" in capsys.readouterr().err


@pytest.mark.parametrize("syntax", [RdfFormat.N_QUADS, RdfFormat.TRIG], ids=["nq", "trig"])
def test_a_sparql_patch_transforms_the_input_into_the_clean_graph(tmp_path, syntax):
    source = tmp_path / f"g.{syntax.file_extension}"
    serialize(parse(QUADS, RdfFormat.N_QUADS), source, syntax)
    audit, output = audit_graph(source, tmp_path), tmp_path / f"clean{source.suffix}"
    audit.review(create_correction([EX + part for part in "brc"], "ŁÓDŹ", "Ann\n} ; CLEAR ALL"))
    assert audit.patch(tmp_path / "patch.ru").rows == 2
    audit.clean(output)
    store = Store()
    store.load(path=source)
    store.update((tmp_path / "patch.ru").read_text())
    expected = QUADS.replace(f"<{EX}c> <{EX}graph>", f"<{EX}a> <{EX}graph>")
    assert set(store) == read_quads(output) == set(parse(expected, RdfFormat.N_QUADS))

    added = f'<{EX}d> <{EX}r> <{EX}a> .\n<{EX}d> <{EX}motto> "hi"@en .\n'
    (tmp_path / "added.nt").write_text(added)
    refreshed = audit.refresh(add=tmp_path / "added.nt", remove=[[EX + part for part in "cra"]])
    refreshed.clean(output)
    expected = expected.replace(f"<{EX}c> <{EX}r> <{EX}a> .\n", added)
    assert read_quads(output) == set(parse(expected, RdfFormat.N_QUADS))


def test_a_refresh_takes_a_patch_and_the_clean_copy_keeps_its_files(tmp_path, cli):
    (graph := tmp_path / "graph").mkdir()
    nodes = "id:ID(P),name\n1,Ann\n2,Bob\n3,Cy\n"
    header = ":END_ID(P),since,:START_ID(P),:TYPE\n"
    (graph / "nodes.csv").write_text(nodes)
    (graph / "edges.csv").write_text(f"{header}2,1999,1,knows\n3,2001,2,knows\n1,2005,3,knows\n")
    audit, patch = audit_graph(graph, tmp_path), tmp_path / "patch.csv"
    audit.review(create_correction(("P:2", "knows", "P:3"), "ann"))
    assert cli("export", tmp_path / "w", patch, "--what", "patch").code == 0
    assert patch.read_text().splitlines() == [
        "head,relation,tail,change,change_reason,change_reviewer,since",
        "P:2,knows,P:3,remove,It was judged false.,Ann,2001",
        'P:2,knows,P:1,add,"It corrects (P:2, knows, P:3).",Ann,2001',
    ]
    audit.patch(tmp_path / "patch.cypher")
    assert (tmp_path / "patch.cypher").read_text().splitlines()[1] == (
        "MATCH (h:`P`)-[r:`knows`]->(t:`P`) WHERE (h.`id` = 2 OR h.`id` = '2') AND "
        "(t.`id` = 3 OR t.`id` = '3') DELETE r;"
    )
    refusal = cli("refresh", tmp_path / "w", "--add", patch)
    assert (refusal.code, "--patch" in refusal.err) == (2, True)
    assert cli("refresh", tmp_path / "w", "--patch", patch).code == 0
    result = cli("export", tmp_path / "w", tmp_path / "clean", "--what", "clean", "--json")
    assert json.loads(result.out)["rows"] == 3
    assert {path.name: path.read_text() for path in (tmp_path / "clean").iterdir()} == {
        "nodes.csv": nodes,
        "edges.csv": f"{header}2,1999,1,knows\n1,2005,3,knows\n1,2001,2,knows\n",
    }
    assert aeke.open(tmp_path / "w").patch(patch).rows == 0


def test_corrections_are_resolved_queried_and_compared(tmp_path):
    names = [("a", "Paris"), ("b", "Twin"), ("c", "twin")]
    audit = audit_graph([*ROWS, ("d", "r", "a")], tmp_path, names=names)
    for text, remedy in [("Pariss", "The nearest is 'a' (named 'Paris')."), ("TWIN", "several")]:
        [query] = audit.review(create_correction(ROWS[1], text)).queries
        assert remedy in query["message"]
        assert audit.patch(tmp_path / "patch.tsv").corrected_triples == 0
    assert not audit.review(create_correction(ROWS[1], "paris")).conflicts
    assert audit.repairs()["new_tail"].to_pylist() == ["a"]
    [conflict] = audit.review(create_correction(ROWS[1], "d", "Bob")).conflicts
    sides = [conflict[side]["correction"] for side in ("stands", "overruled")]
    assert sides == [{"tail": "d"}, {"tail": "a"}]
    audit.review([("b", "r", "d", "false")])
    assert audit.patch(tmp_path / "patch.tsv").corrected_triples == 0


def test_a_patch_has_the_members_of_a_judged_relation_and_its_reviewer(tmp_path):
    audit, patch = audit_graph(ROWS, tmp_path), tmp_path / "patch.tsv"
    audit.review([{"relation": "r", "head": None, "tail": None} | RELATION_VERDICT])
    audit.patch(patch, verdicts=[(*ROWS[0], "true")])
    changes = read_triples(patch)
    assert get_named_triples(changes) == ROWS[1:]
    assert changes["change_reviewer"].to_pylist() == ["Bob", "Bob"]


def create_changes(head, relation):
    row = {"head": head, "relation": relation, "tail": "t", "change": "add"}
    return pa.Table.from_pylist([row | {"change_reason": "a\nb\\u000a;", "change_reviewer": "Ann"}])


def test_names_stay_text_in_sparql():
    store = Store()
    [update] = format_sparql(create_changes("x> } ; CLEAR ALL #", "100%"), "").to_pylist()
    store.update(update, base_iri=EX)
    [quad] = store
    assert quad.subject.value == f"{EX}x%3E%20%7D%20%3B%20CLEAR%20ALL%20#"
    assert format_sparql(create_changes("_:b1", "r"), "").to_pylist() == [None]


def test_names_stay_text_in_cypher():
    keys = NodeKeys.from_reports([], "key")
    assert format_cypher(create_changes("O'B\\", "a`]-"), keys).to_pylist() == [
        "// a b u000a, Reviewer: Ann.\nMATCH (h), (t) WHERE h.`key` = 'O\\'B\\\\' AND "
        "t.`key` = 't' MERGE (h)-[r:`a``]-`]->(t);\n"
    ]
    for digits in ("007", "9" * 20):  # neither is an integer literal
        [statement] = format_cypher(create_changes(digits, "r"), keys).to_pylist()
        assert f"WHERE h.`key` = '{digits}' AND" in statement
    assert format_cypher(create_changes("h", "\\u0060"), keys).to_pylist() == [None]


def test_a_true_triple_survives_its_merge_into_a_suspect(tmp_path):
    result = audit_graph([*ROWS, ("A", "r", "b")], tmp_path)
    result.review([("entity", "duplicate_of", "verdict"), ("A", "a", "true")])
    result.clean(tmp_path / "clean.tsv", below=1, verdicts=[("A", "r", "b", "true")])
    assert ("a", "r", "b") in get_named_triples(read_triples(tmp_path / "clean.tsv"))


def test_a_merge_of_a_true_triple_with_a_false_one_is_refused(tmp_path):
    result = audit_graph([*ROWS, ("A", "r", "b")], tmp_path)
    result.review([("entity", "duplicate_of", "verdict"), ("A", "a", "true")])
    verdicts = [("A", "r", "b", "true"), ("a", "r", "b", "false")]
    with pytest.raises(aeke.InputError, match="reject the pair"):
        result.clean(tmp_path / "clean.tsv", verdicts=verdicts)
    assert not (tmp_path / "clean.tsv").exists()
