from collections import Counter

import numpy as np
import pytest

import aeke
from aeke.graph.incidence import build_incidence_in_memory
from aeke.graph.stored import StoredGraph
from tests.graphs import (
    generate_random_ids,
    generate_world,
    get_attribute_rows,
    get_named_triples,
    write_tsv,
)

SMALL_SHARDS = {"prepare": {"shard_rows": 64}}


def read_names(manifest, dictionary):
    table = manifest.read(dictionary)
    return dict(zip(table["id"].to_pylist(), table["name"].to_pylist(), strict=True))


def read_triple_ids(manifest):
    entity = read_names(manifest, "entities")
    relation = read_names(manifest, "relations")
    table = manifest.read("triples")
    text = [(entity[h], relation[r], entity[t]) for h, r, t in get_named_triples(table)]
    return dict(zip(text, table["id"].to_pylist(), strict=True))


def format_triples(ids):
    return [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids]


@pytest.fixture(scope="module")
def dense_manifest(tmp_path_factory):
    """A graph so dense that many first attempts at a negative produce a known triple."""
    rows = format_triples(generate_random_ids(900, 25, 4))
    return aeke.prepare_graph(rows, tmp_path_factory.mktemp("dense"), config=SMALL_SHARDS).manifest


def test_ids_are_text_and_duplicates_are_one_triple(tmp_path):
    rows = [("007", "r", "7"), ("7.0", "r", "7"), ("nan", "NULL", "NULL"), ("é'", "r", "é'")]
    manifest = aeke.prepare_graph(write_tsv(tmp_path / "g.tsv", rows * 2), tmp_path / "w").manifest
    assert set(read_triple_ids(manifest)) == set(rows)
    assert sorted(read_triple_ids(manifest).values()) == [0, 1, 2, 3]
    assert (manifest.prepare_metadata.entity_count, manifest.prepare_metadata.duplicate_count) == (
        6,
        4,
    )


def test_no_negative_is_a_known_triple_and_each_part_is_replaced(dense_manifest):
    graph = StoredGraph(dense_manifest)
    triples, known = graph.incidence.triples, set(get_named_triples(dense_manifest.read("triples")))
    for draw in range(3):
        corrupted, drawn = triples.copy(), graph.negatives[:, draw] >= 0
        corrupted[:, draw] = graph.negatives[:, draw]
        assert not known & set(map(tuple, corrupted[drawn].tolist()))
        choices = range(4 if draw == 1 else 25)
        assert set(corrupted[drawn, draw]) == set(choices)
        for triple in triples[~drawn].tolist():  # only where most replacements are true
            known_count = sum(
                (*triple[:draw], choice, *triple[draw + 1 :]) in known for choice in choices
            )
            assert known_count > len(choices) / 2


def test_replacements_are_uniform(tmp_path):
    ring = [(f"e{i}", f"r{i % 7}", f"e{(i + 1) % 7000}") for i in range(7000)]
    negatives = StoredGraph(aeke.prepare_graph(ring, tmp_path).manifest).negatives
    assert (abs(np.bincount(negatives[:, 1]) - 1000) < 130).all()
    assert (abs(np.bincount(negatives[:, 0] % 10) - 700) < 110).all()
    assert abs(np.corrcoef(negatives[:, 0], negatives[:, 2])[0, 1]) < 0.05


def test_incidence_has_both_ends_of_every_triple_in_sorted_shards(dense_manifest):
    triples = dense_manifest.read("triples").to_pylist()
    expected = [
        (t[end], t["id"], side) for t in triples for side, end in enumerate(("head", "tail"))
    ]
    shards = [
        [tuple(row.values()) for row in s.to_pylist()]
        for s in dense_manifest.iter_shards("incidence")
    ]
    assert Counter(row for shard in shards for row in shard) == Counter(expected)
    assert all(shard == sorted(shard) for shard in shards)


def test_the_cached_arrays_equal_those_built_in_memory(dense_manifest):
    in_memory = build_incidence_in_memory(
        np.array(get_named_triples(dense_manifest.read("triples"))), 25
    )
    for actual, expected in zip(StoredGraph(dense_manifest).incidence, in_memory, strict=True):
        assert (actual == expected).all()


def test_a_hub_is_split_over_shards(tmp_path):
    star = [("hub", "r", f"leaf{i}") for i in range(2000)]
    manifest = aeke.prepare_graph(star, tmp_path, config=SMALL_SHARDS).manifest
    assert max(file.rows for file in manifest.get_files("incidence")) <= 3 * 64


def test_the_order_of_rows_changes_no_table(tmp_path):
    rows = generate_world(60)
    a, b = (
        aeke.prepare_graph(r, tmp_path / n).manifest for n, r in (("a", rows), ("b", rows[::-1]))
    )
    for table in ("entities", "relations", "triples", "incidence", "negatives"):
        assert a.read(table).equals(b.read(table))


def test_ids_only_append_and_are_never_reused(tmp_path):
    def audit_version(rows):
        return aeke.audit(rows, tmp_path, method="aeke", epochs=1, config=SMALL_SHARDS)

    rows = generate_world(60)
    removed = [row for row in rows if "person7" in row]
    changed = [row for row in rows if row not in removed] + [
        ("aardvark", "a_new_relation", "city0")
    ]
    first, second, third = audit_version(rows), audit_version(changed), audit_version(rows)
    a, b, c = (read_triple_ids(result.manifest) for result in (first, second, third))
    assert b == {row: a[row] for row in changed[:-1]} | {changed[-1]: len(rows)}
    assert all(c[row] > len(rows) for row in removed)
    entities = read_names(first.manifest, "entities")
    assert read_names(second.manifest, "entities") == entities | {len(entities): "aardvark"}
    assert "person7" not in second.embeddings()["id"].to_pylist()
    assert sorted(get_named_triples(second.scores())) == sorted(changed)
    assert sorted(get_named_triples(aeke.open(tmp_path, version=1).scores())) == rows


def test_attributes_are_kept_for_the_graph_s_entities(tmp_path):
    rows = generate_world(60)
    given = [
        *get_attribute_rows(rows),
        ("person1", "born", "again"),
        ("unknown_entity", "colour", "red"),
    ]
    manifest = aeke.prepare_graph(rows, tmp_path, attributes=given, config=SMALL_SHARDS).manifest
    sets, attribute = StoredGraph(manifest).attributes, read_names(manifest, "attribute_names")
    actual_pairs = [
        (name, attribute[member])
        for entity, name in read_names(manifest, "entities").items()
        for member in sets.member[sets.start[entity] : sets.start[entity + 1]]
    ]
    assert sorted(actual_pairs) == sorted({row[:2] for row in given[:-1]})
    assert list(manifest.prepare_metadata.unmatched_ids.values()) == [1]


def test_a_side_file_about_another_graph_is_rejected_with_an_example_id_of_each(tmp_path):
    side = write_tsv(tmp_path / "types.tsv", [(f"wd:Q{i}", "Person") for i in range(50)])
    with pytest.raises(aeke.InputError, match=r"types.tsv: only 0 of its 50 .*'wd:Q0'.*'city0'"):
        aeke.prepare_graph(generate_world(60), tmp_path / "w", types=side)


def test_train_and_test_files_share_ids_and_the_unknown_entities_are_counted(tmp_path, capsys):
    train = write_tsv(tmp_path / "train.tsv", [("a", "r", "b"), ("b", "r", "c")])
    test = write_tsv(tmp_path / "test.tsv", [("c", "r", "d"), ("e", "r", "a")])
    assert aeke.prepare_graph([train, test], tmp_path / "w").info()["entities"] == 5
    assert "not in the first file of triples: 2" in capsys.readouterr().err


def test_too_many_relations_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("aeke.prepare.shards.MAX_RELATIONS", 3)
    with pytest.raises(aeke.InputError, match="6 relations, and the limit is 3"):
        aeke.prepare_graph(generate_world(60), tmp_path)


def test_a_node_file_that_matches_no_edge_is_rejected(tmp_path):
    edges = write_tsv(
        tmp_path / "edges.tsv", [("subject", "predicate", "object"), ("A:1", "r", "A:2")]
    )
    nodes = write_tsv(tmp_path / "nodes.tsv", [("id", "name", "category"), ("B:1", "one", "Gene")])
    with pytest.raises(aeke.InputError, match=r"nodes.tsv: only 0 of its 1 .*'B:1'.*'A:1'"):
        aeke.prepare_graph([edges, nodes], tmp_path / "w")
