import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdflib
import safetensors
from rdflib.compare import isomorphic

import aeke
from aeke.formats.reading import read_triples
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples, write_tsv

ROWS = [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "a")]
FALSE = [("b", "r", "c", "0")]


def audit_graph(source, directory, **options):
    return aeke.audit(source, directory / "w", method="aeke", epochs=1, **options)


# A name, and its lines: each kept (1), removed (0) or in both files (2).
TEXTS = {
    "g.tsv": [('"a"\tr\tb\r\n', 1), ("b\tr\tc\r\n", 0), ("\r\n", 1), (" b\tr\tc", 0)],
    "g.csv": [
        ("\ufeff", 2),
        ("A title\n", 1),
        ("note;to;from;type\n", 2),
        ('"two\nlines";c;b;r\n', 0),
        ('"é\n\nmore";b;a;r\n', 1),
        ("x;c;b;r\n", 0),
        ("y;a;c;r\n", 1),
    ],
    "g.jsonl": [
        ('{"s": "b", "p": "r", "o": "c", "w": 1.50}\n', 0),
        ('{"s":"a","p":"r","o":"b"}', 1),
    ],
    "g.kgtk": [
        ("node1\tlabel\tnode2\n", 2),
        ("# a comment\n", 1),
        ("b\tr\tc\n", 0),
        ("a\tr\tb\n", 1),
        ("a\tlabel\t'Ann'@en\n", 1),
    ],
}


@pytest.mark.parametrize(
    ("name", "encoding"), [*((name, "utf-8") for name in TEXTS), ("g.csv", "utf-16-le")]
)
def test_a_text_file_is_copied_byte_for_byte(tmp_path, name, encoding):
    def text(*fates):
        return "".join(line for line, fate in TEXTS[name] if fate in fates).encode(encoding)

    source = tmp_path / name
    source.write_bytes(text(0, 1, 2))
    cleaned = audit_graph(source, tmp_path).clean(tmp_path / f"c{source.suffix}.gz", verdicts=FALSE)
    assert gzip.decompress((tmp_path / f"c{source.suffix}.gz").read_bytes()) == text(1, 2)
    assert gzip.decompress((tmp_path / f"c.removed{source.suffix}.gz").read_bytes()) == text(0, 2)
    assert cleaned.removed_triples == 1
    assert cleaned.removed_rows == sum(fate == 0 for _, fate in TEXTS[name])


TURTLE = """@prefix : <http://e.org/> .
:a :r :b ; :age 7 ; :knows [ :r :c ] . :b :name "B"@en ; :r :c , <relative> ."""


@pytest.mark.parametrize(("name", "syntax"), [("g.ttl",) * 2, ("g.nt", "nt"), ("g.rdf", "xml")])
def test_rdf_keeps_its_literals_and_blank_nodes(tmp_path, name, syntax):
    def parse_graph(path):
        return rdflib.Graph().parse(path, publicID="http://base.org/")

    source, gone = tmp_path / name, tuple(f"http://e.org/{part}" for part in "brc")
    whole = rdflib.Graph().parse(data=TURTLE, publicID="http://base.org/")
    source.write_text(TURTLE if syntax == name else whole.serialize(format=syntax))
    audit_graph(source, tmp_path).clean(tmp_path / f"c{source.suffix}", verdicts=[(*gone, "no")])
    assert set(parse_graph(tmp_path / f"c.removed{source.suffix}")) == {
        tuple(map(rdflib.URIRef, gone))
    }
    whole.remove(tuple(map(rdflib.URIRef, gone)))
    assert isomorphic(parse_graph(tmp_path / f"c{source.suffix}"), whole)


def test_a_json_document_keeps_its_nodes(tmp_path):
    edges = [dict(zip(("subject", "predicate", "object"), row, strict=True)) for row in ROWS]
    document = {"nodes": [{"id": "a", "category": "x"}], "edges": edges}
    (tmp_path / "g.json").write_text(json.dumps(document))
    audit_graph(tmp_path / "g.json", tmp_path).clean(tmp_path / "c.json", verdicts=FALSE)
    assert json.loads((tmp_path / "c.json").read_text()) == document | {"edges": edges[::2]}
    assert json.loads((tmp_path / "c.removed.json").read_text()) == {"edges": [edges[1]]}


def test_a_directory_of_parquet_keeps_its_files_and_their_types(tmp_path):
    table = pa.table({"n": [1, 2], "from": ["a", "b"], "to": ["b", "c"]})
    for relation in "rs":
        (tmp_path / f"g/relation={relation}").mkdir(parents=True)
        pq.write_table(table, tmp_path / f"g/relation={relation}/0.parquet")
    result = audit_graph(tmp_path / "g", tmp_path)
    assert result.clean(tmp_path / "c", verdicts=FALSE).rows == 3
    expected = {"c/relation=r": table[:1], "c/relation=s": table, "c.removed/relation=r": table[1:]}
    for directory, rows in expected.items():
        assert pq.ParquetFile(tmp_path / directory / "0.parquet").read().equals(rows)
    with pytest.raises(aeke.InputError, match="holds something"):
        result.clean(tmp_path / "g")
    result.clean(tmp_path / "c.tsv", verdicts=FALSE)
    assert (tmp_path / "c.removed.tsv").read_text() == "from\trelation\tto\tn\nb\tr\tc\t2\n"


def test_parquet_that_was_never_converted_is_cleaned_too(tmp_path):
    pq.write_table(pa.table(list(zip(*ROWS, strict=True)), list("spo")), tmp_path / "g.parquet")
    result = audit_graph(tmp_path / "g.parquet", tmp_path)
    for name in ("c.parquet", "c.csv"):
        result.clean(tmp_path / name, verdicts=FALSE)
        assert get_named_triples(read_triples(tmp_path / name)) == ROWS[::2]


def test_a_changed_input_is_not_copied_and_an_input_is_never_replaced(tmp_path, capsys):
    source = write_tsv(tmp_path / "g.txt", ROWS)
    result = audit_graph(source, tmp_path)
    (tmp_path / "link.txt").symlink_to(source)
    for name in ("g.txt", "link.txt"):
        with pytest.raises(aeke.InputError, match="one of the inputs"):
            result.clean(tmp_path / name, verdicts=FALSE)
    result.clean(tmp_path / "c.txt")
    assert result.clean(tmp_path / "c.txt", verdicts=FALSE).rows == 2  # over an equal of the input
    write_tsv(source, ROWS[::-1])
    with pytest.raises(aeke.InputError, match="changed or gone"):
        result.clean(tmp_path / "c.txt")
    result.clean(tmp_path / "c.tsv", verdicts=FALSE)
    assert get_named_triples(read_triples(tmp_path / "c.tsv")) == ROWS[::2]
    assert "the links alone" in capsys.readouterr().err


def test_suspects_go_only_when_asked_and_a_verdict_stands_over_a_flag(tmp_path, cli):
    rows = get_named_triples(aeke.corrupt(generate_world(people=250), kind="uniform").triples)
    quick = build_local_config(200)
    result = aeke.audit(write_tsv(tmp_path / "g.tsv", rows), tmp_path / "w", config=quick, epochs=1)
    scores = result.scores()
    ranked = get_named_triples(scores)
    flagged = set(get_named_triples(scores.filter(scores["flagged"])))

    def removed(*options):
        ended = cli("export", tmp_path / "w", tmp_path / "c.tsv", "--what", "clean", *options)
        kept, gone = (
            [tuple(line.split("\t")) for line in (tmp_path / name).read_text().splitlines()]
            for name in ("c.tsv", "c.removed.tsv")
        )
        assert kept == [row for row in rows if row not in gone]
        return set(gone), ended.err

    gone, said = removed()
    assert not gone
    assert f"kept: {len(flagged)}." in said
    assert ranked[0] in flagged
    assert removed("--drop-flagged")[0] == flagged
    assert removed("--below", scores["confidence"][5])[0] == set(ranked[:5])
    verdicts = write_tsv(tmp_path / "v.tsv", [(*ranked[0], "1"), (*ranked[-1], "0")])
    expected = flagged - {ranked[0]} | {ranked[-1]}
    assert removed("--drop-flagged", "--verdicts", verdicts)[0] == expected
    assert cli("export", tmp_path / "w", tmp_path / "s.tsv", "--drop-flagged").code == 2
    assert cli("export", tmp_path / "w", "c.tsv", "--what", "clean", "--below", 50).code == 2


def test_safetensors_hold_the_ids_with_the_vectors(tmp_path):
    result = audit_graph([*ROWS, ('é"', "r", "a")], tmp_path)
    assert result.export(tmp_path / "e.safetensors", "embeddings") == 4
    with safetensors.safe_open(tmp_path / "e.safetensors", "numpy") as file:
        actual = {"id": json.loads(file.metadata()["ids"])}
        actual["embedding"] = file.get_tensor("embedding").tolist()
    assert actual == result.embeddings().to_pydict()


@pytest.mark.parametrize("refreshed", [False, True])
def test_an_input_that_was_edited_since_is_not_replaced(tmp_path, refreshed):
    source = write_tsv(tmp_path / "g.tsv", generate_world(people=20))
    result = aeke.audit(source, tmp_path / "w", config={"fusion": {"steps": 9}}, epochs=0)
    if refreshed:
        result = result.refresh(add=[("person1", "knows", "person2")])
        result.clean(tmp_path / "c.tsv")
        assert (tmp_path / "c.tsv").read_text().endswith("person1\tknows\tperson2\n")
    edited = write_tsv(source, ROWS).read_bytes()
    for write in (result.export, result.clean, lambda to: result.sample(to=to)):
        with pytest.raises(aeke.InputError, match="one of the inputs"):
            write(source)
    assert source.read_bytes() == edited


def test_json_numbers_keep_their_spelling(tmp_path):
    kept = '{"s": 1.10, "p": "r", "o": 1e3, "w": 0.12345678901234567890}'
    (source := tmp_path / "g.json").write_text(f'[{kept}, {{"s": "b", "p": "r", "o": "c"}}]')
    audit_graph(source, tmp_path).clean(tmp_path / "c.json", verdicts=FALSE)
    assert (tmp_path / "c.json").read_text() == f"[{kept}]"


def test_a_member_of_an_archive_is_copied(tmp_path):
    with zipfile.ZipFile(source := tmp_path / "g.zip", "w") as archive:
        archive.writestr("data/1.tsv", "a\tr\tb\nb\tr\tc\n")
        archive.writestr("data/2.tsv", "c\tr\ta\n")
    audit_graph(source, tmp_path).clean(tmp_path / "clean", verdicts=FALSE)
    copies = {path.name: path.read_text() for path in (tmp_path / "clean").iterdir()}
    assert copies == {"1.tsv": "a\tr\tb\n", "2.tsv": "c\tr\ta\n"}


def test_a_relation_that_is_the_file_name_survives_a_copy_with_another_name(tmp_path):
    (source := tmp_path / "r.csv").write_text("~from,~to\na,b\nb,c\n")
    audit_graph(source, tmp_path).clean(tmp_path / "clean.csv", verdicts=FALSE)
    assert (tmp_path / "clean.csv").read_text() == "head,relation,tail\na,r,b\n"


def test_a_line_with_kept_and_removed_triples_is_not_copied(tmp_path):
    row = {"head": "x", "relation": "r", "tail": "y"}  # which makes the file more than graphs
    lines = json.dumps({"triples": ROWS}), json.dumps(row)
    (source := tmp_path / "g.jsonl").write_text("\n".join(lines))
    audit = audit_graph(source, tmp_path)
    with pytest.raises(aeke.InputError, match="both kept and removed"):
        audit.clean(tmp_path / "clean.jsonl", verdicts=FALSE)
    assert audit.clean(tmp_path / "clean.tsv", verdicts=FALSE).rows == 3
