"""The files of GraphRAG, LightRAG and LangChain are read as they are, and written back."""

import json

import networkx as nx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.engines.duckdb import duckdb_engine
from aeke.evidence.text.mentions import load_mentions
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import bind_rules, read_stored_rules
from aeke.store.location import Location
from aeke.workflows import clean_documents
from aeke.workflows.merging import Merges

# BOB. is a duplicate of BOB, and PERSON a placeholder.
EDGES = [("ANN", "BOB"), ("ANN", "BOB."), ("BOB.", "CY"), ("BOB", "BOB."), ("CY", "PERSON")]
NODES = ["ANN", "BOB", "BOB.", "CY", "PERSON"]
TEXTS = {"u0": "Ann met Bob.", "u1": "Bob, Ann and Cy met."}


@pytest.fixture
def clean(tmp_path, monkeypatch):
    """Prepare `source`, check that its text is found, and write its clean copy."""

    def write_copy(source, name, relation="related_to"):
        manifest = aeke.prepare_graph(source, tmp_path / "work").manifest
        counts = load_mentions(StoredGraph(manifest)).passage_counts
        assert counts.clip(max=1).sum(axis=0).tolist() == [5, 4]
        monkeypatch.setattr(clean_documents, "list_rejected_entities", lambda _: ["PERSON"])
        kept, removed = (Location.of(tmp_path / f"{prefix}{name}") for prefix in ("", "removed-"))
        file = None if source.is_dir() else kept
        copy = clean_documents.plan_document_copy(manifest, Merges({"BOB.": "BOB"}, {}), file)
        with duckdb_engine(manifest.root) as sql:
            row = {"head": ["CY"], "relation": [relation], "tail": ["PERSON"]}
            sql.connection.register("triples_to_remove", pa.table(row))
            assert copy.write_files(sql, kept, removed)[1] == 2
        return tmp_path / name

    (tmp_path / "input").mkdir()
    return write_copy


def test_graphrag(tmp_path, clean):
    tables = {
        "entities": [
            {"id": f"n{n}", "human_readable_id": n, "title": title, "type": "person"}
            | {"description": f"About {title}", "text_unit_ids": [f"u{n % 2}"], "degree": 9}
            for n, title in enumerate(NODES)
        ],
        "relationships": [
            {"id": f"e{n}", "human_readable_id": n, "source": head, "target": tail, "weight": 1.0}
            | {"description": f"Edge {n}", "combined_degree": 9, "text_unit_ids": [f"u{min(n, 1)}"]}
            for n, (head, tail) in enumerate(EDGES)
        ],
        "text_units": [
            {"id": key, "text": text, "n_tokens": 4, "entity_ids": ["n0", "n2", "n4"]}
            | {"relationship_ids": ["e1", "e2", "e4"]}
            for key, text in TEXTS.items()
        ],
        "communities": [{"community": 0, "level": 0}],
    }
    for name, rows in tables.items():
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "input" / f"{name}.parquet")
    output = clean(tmp_path / "input", "output")
    nodes, edges, units = (
        pq.read_table(output / f"{n}.parquet").to_pydict() for n in [*tables][:3]
    )
    assert (nodes["title"], nodes["degree"]) == (["ANN", "BOB", "CY"], [1, 2, 1])
    assert nodes["description"][1] == "About BOB\nAbout BOB."
    assert (edges["source"], edges["target"]) == (["ANN", "BOB"], ["BOB", "CY"])
    assert (edges["weight"], edges["combined_degree"]) == ([2, 1], [3, 3])
    assert edges["text_unit_ids"] == [["u0", "u1"], ["u1"]]
    assert (units["entity_ids"][0], units["relationship_ids"][0]) == (["n0", "n1"], ["e0", "e2"])


def test_lightrag(tmp_path, clean):
    graph = nx.Graph()
    for name in [
        "BOB",
        "ANN",
        *NODES[2:],
    ]:  # so that the two edges of ANN run in opposite directions
        graph.add_node(name, entity_id=name, entity_type="person", description=f"<{name}>")
    for n, edge in enumerate(EDGES):
        graph.add_edge(
            *edge, weight=1.5, description=f"Edge {n}", keywords="a", source_id=f"u{min(n, 1)}"
        )
    name = "graph_chunk_entity_relation.graphml"
    nx.write_graphml(graph, tmp_path / "input" / name, prettyprint=False)
    chunks = json.dumps({key: {"tokens": 4, "content": text} for key, text in TEXTS.items()})
    (tmp_path / "input" / "kv_store_text_chunks.json").write_text(chunks)
    (tmp_path / "input" / "vdb_entities.json").write_text('{"embedding_dim": 3}')
    output = clean(tmp_path / "input", "output")
    cleaned = nx.read_graphml(output / name)
    assert not cleaned.is_multigraph()
    assert set(map(frozenset, cleaned.edges)) == {frozenset(("BOB", end)) for end in ("ANN", "CY")}
    assert dict(cleaned.nodes("description")) == {
        "ANN": "<ANN>",
        "BOB": "<BOB><SEP><BOB.>",
        "CY": "<CY>",
    }
    assert [cleaned.edges["ANN", "BOB"][key] for key in ("weight", "source_id")] == [3, "u0<SEP>u1"]
    assert (output / "kv_store_text_chunks.json").read_text() == chunks


def test_langchain(tmp_path, clean):
    def create_node(name):
        return {"id": name, "type": "Name" if name == "BOB." else "Person", "properties": {}}

    def create_document(edges, text):
        relationships = [
            {"source": create_node(head), "target": create_node(tail), "type": "MET"}
            for head, tail in edges
        ]
        nodes = [*map(create_node, sorted({end for edge in edges for end in edge}))]
        source = {"page_content": text, "metadata": {}, "type": "Document"}
        return {"nodes": nodes, "relationships": relationships, "source": source}

    documents = [create_document(EDGES[1:2], TEXTS["u0"]), create_document(EDGES, TEXTS["u1"])]
    (file := tmp_path / "graph.json").write_text(json.dumps(documents))
    expected = [
        create_document([("ANN", "BOB")], TEXTS["u0"]),
        create_document([("ANN", "BOB"), ("BOB", "CY")], TEXTS["u1"]),
    ]
    assert json.loads(clean(file, "clean.json", "MET").read_text()) == expected


@pytest.mark.parametrize("keys", [None, ("sub", "rel", "obj")])
def test_json_lines_with_lists_of_triples(tmp_path, clean, keys):
    def create_line(edges, text):
        triples = [[head, "met", tail] for head, tail in edges]
        triples = [dict(zip(keys, one, strict=True)) for one in triples] if keys else triples
        return json.dumps({"id": 1, "sent": text, "triples": triples}) + "\n"

    lines = [create_line(EDGES[:1], TEXTS["u0"]), create_line([], "Nothing.")]
    (file := tmp_path / "graph.jsonl").write_text(
        "".join([*lines, create_line(EDGES[1:], TEXTS["u1"])])
    )
    last = create_line([("ANN", "BOB"), ("BOB", "CY")], TEXTS["u1"])
    assert clean(file, "clean.jsonl", "met").read_text() == "".join([*lines, last])


def test_an_array_that_is_no_triple_is_a_bad_row(tmp_path):
    record = {
        "text": "Ann met Bob.",
        "triples": [["Ann", "Bob", "met"], ["Ann", "Bob", "met", "x"]],
    }
    (file := tmp_path / "graph.jsonl").write_text(json.dumps(record))
    with pytest.raises(aeke.InputError, match=r"graph\.jsonl:1: the tail is empty"):
        aeke.prepare_graph(file, tmp_path / "work")
    result = aeke.prepare_graph(
        file, tmp_path / "work", on_bad_row="skip", columns="head,tail,relation"
    )
    assert result.manifest.read("relations")["name"].to_pylist() == ["met"]


@pytest.mark.parametrize(
    ("header", "relation"), [("weight", "follows"), ("description", "related_to")]
)
def test_edges_without_a_relation(tmp_path, header, relation):
    (file := tmp_path / "follows.csv").write_text(f"source,target,{header}\nAnn,Bob,1\n")
    manifest = aeke.prepare_graph(file, tmp_path / "work").manifest
    assert manifest.read("relations")["name"].to_pylist() == [relation]


def test_an_ontology_is_matched_by_its_labels(tmp_path):
    (ontology := tmp_path / "ontology.ttl").write_text(
        """@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        :P19 rdfs:label "place of birth" ; rdfs:range :Q515 . :Q515 rdfs:label "city" ."""
    )
    triples = [
        ("Ann", "placeOfBirth", "Oslo"),
        ("Bob", "Place_of_birth", "Ann"),
        ("Ann", "in", "city"),
    ]
    result = aeke.prepare_graph(
        triples, tmp_path / "work", types=[("Oslo", "City")], ontology=ontology
    )
    graph = StoredGraph(result.manifest)
    _, relations, types = bind_rules(read_stored_rules(graph.manifest), graph).ontology.get_pairs(
        "range"
    )
    names = graph.load_table("relations")["name"].take(relations).to_pylist()
    assert (sorted(names), types.tolist()) == (["Place_of_birth", "placeOfBirth"], [0, 0])


def test_a_correction_is_refused_unless_it_is_turned_off(tmp_path):
    graph, copy = nx.DiGraph(), tmp_path / "clean.graphml"
    graph.add_edges_from(EDGES, relation="met")
    nx.write_graphml(graph, file := tmp_path / "graph.graphml")
    result = aeke.audit(file, tmp_path / "work", method="aeke", epochs=1)
    verdict = {"head": "CY", "relation": "met", "tail": "PERSON", "verdict": "false"}
    verdicts = [verdict | {"correct_tail": "ANN"}]
    with pytest.raises(aeke.InputError, match=r"Rows to add: 1\. Give `corrections=False`"):
        result.clean(copy, verdicts=verdicts)
    assert not copy.exists()
    result.clean(copy, verdicts=verdicts, corrections=False)
    assert set(nx.read_graphml(copy).edges) == set(EDGES[:-1])
