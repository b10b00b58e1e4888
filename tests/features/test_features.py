"""A feature must not reveal whether its triple is in the graph, or the network would learn that."""

import numpy as np
import pyarrow as pa
import pytest

from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.examples import ExampleBuilder
from aeke.features import entity_features
from aeke.features.adjacency import build_adjacency_index
from aeke.features.blocks import BLOCK_SIZE, TIES, build_blocks, list_blocks
from aeke.features.companions import Companions
from aeke.features.entity_features import build_entity_features
from aeke.features.extractor import FeatureExtractor, get_mirror_indices
from aeke.features.group import FeatureContext
from aeke.features.registry import FEATURE_GROUPS
from aeke.graph.corruptions import draw_errors
from aeke.graph.incidence import allocate_in_memory, build_incidence_in_memory
from aeke.graph.pool import SourcePool
from aeke.metrics.detection import compute_detection_metrics
from aeke.store.schemas import PREPARED
from tests.graphs import generate_random_ids, generate_world


def build_context(triples, entities, relations):
    graph = build_incidence_in_memory(np.array(triples), entities)

    def build_dictionary(size):
        return pa.table(
            {"name": [f"n {i % 40} {i}" for i in range(size)], "label": pa.nulls(size, "str")}
        )

    every = np.arange(entities)
    types = pa.table({"entity": every, "type": every % 5})
    values = {"entity": every, "attribute": every * 0, "value": every.astype(str)}
    side = build_entity_features(
        build_dictionary(entities),
        build_dictionary(relations),
        types,
        pa.table(values),
        allocate_in_memory,
    )
    index = build_adjacency_index(graph, relations, np.ones(len(triples), bool), allocate_in_memory)
    return graph, FeatureContext(graph.triples, index, side)


def test_cardinality_is_counted_without_the_triple_itself():
    triples = generate_random_ids(400, 60, 3)
    triples = triples[triples[:, 0] != triples[:, 2]]
    extractor = FeatureExtractor(build_context(triples, 60, 3)[1], ["cardinality"], {})
    features = dict(
        zip(extractor.names, extractor.compute_raw(triples, np.arange(len(triples))).T, strict=True)
    )
    for row, (head, relation, tail) in enumerate(triples):
        others = np.delete(triples, row, axis=0)
        assert features["head_degree"][row] == (others[:, ::2] == head).sum()
        assert features["tail_fills"][row] == (others[:, 1:] == [relation, tail]).all(axis=1).sum()


def compute_separation(first, second):
    """Return |AUC - 0.5| of each column, as a classifier of `first` against `second`."""
    is_first = np.arange(len(first) + len(second)) < len(first)
    columns = np.vstack([first, second]).T
    return np.array(
        [abs(compute_detection_metrics(c, is_first, is_first)["auc"] - 0.5) for c in columns]
    )


def test_features_separate_errors_from_true_triples_but_not_from_errors_outside_the_graph():
    names, ids = np.unique(generate_world(people=2400), return_inverse=True)
    rng, true = np.random.default_rng(0), ids.reshape(-1, 3)
    true[:, 1] = np.unique(true[:, 1], return_inverse=True)[1]
    clean = build_incidence_in_memory(true, len(names))
    errors = draw_errors(SourcePool.from_graph(clean, rng), clean, "slot", 1200, rng)[0]
    planted, fresh = errors[:600], errors[600:]
    graph, context = build_context(
        np.concatenate([true, planted]), len(names), true[:, 1].max() + 1
    )
    extractor = FeatureExtractor.fit(
        context, tuple(FEATURE_GROUPS), SourcePool.from_graph(graph, rng), graph, rng
    )
    assert set(extractor.groups) == FEATURE_GROUPS.keys() - {"ontology"}  # the graph has no rules
    true_rows = rng.choice(len(true), len(planted), replace=False)
    planted_features = extractor.compute_raw(planted, len(true) + np.arange(len(planted)))
    fresh_features = extractor.compute_raw(fresh, np.full(len(fresh), -1))
    true_features = extractor.compute_raw(true[true_rows], true_rows)

    feature_names = np.array(extractor.names)
    leakage = compute_separation(planted_features, fresh_features)
    assert feature_names[leakage > 0.07].tolist() == []
    # Constant features leak nothing either, so each group must also carry information.
    separation = compute_separation(planted_features, true_features)
    for group in extractor.groups:
        columns = np.isin(feature_names, FEATURE_GROUPS[group].names)
        if group in ("roles", "names"):  # a slot error keeps valid roles, and names are arbitrary
            assert np.ptp(planted_features[:, columns], axis=0).all(), group
        else:
            assert separation[columns].max() > 0.2, group


def test_the_typical_companion_is_the_reverse_or_a_parallel_link():
    pairs = [(a, a + 50) for a in range(40)]
    triples = [(a, 0, b) for a, b in pairs] + [(b, 0, a) for a, b in pairs[:30]]
    triples += [(a, r, a + 1) for a in range(20) for r in (1, 2)] + [(a, 3, 99) for a in range(20)]
    graph, context = build_context(triples, 100, 4)
    companions = Companions.fit(
        context.graph, SourcePool.from_graph(graph, np.random.default_rng(0))
    )
    expected = companions.get_expected(np.array([[7, 0, 8], [7, 1, 8], [7, 3, 8]]))
    assert expected[:2].tolist() == [[8, 0, 7], [7, 2, 8]]
    assert expected[2, 1] == -1
    assert companions.share.tolist() == pytest.approx([60 / 70, 1, 1, 0])


def get_tied_entities(index, entity, tie):
    """Return, for each far end of `entity`, itself and the far ends to which its entry is tied."""
    entries, ties, _ = build_blocks(index, *list_blocks(index, np.array([entity])))
    tied = {}
    for row, column in np.argwhere(entries >= 0):
        bits = ties[row, column, TIES.index(tie)] >> np.arange(BLOCK_SIZE) & 1
        assert not bits[column]
        far_end = int(index.other[entries[row, column]])
        tied[far_end] = {far_end, *index.other[entries[row, bits == 1]].tolist()}
    return tied


def test_copied_facts_are_tied_by_the_entity_that_they_came_from():
    """Entity 0 has six facts, and entity 1 has three of them beside four of its own."""
    triples = [(0, 0, far) for far in range(10, 16)]
    triples += [(1, 0, far) for far in (10, 11, 12, 20, 21, 22, 23)]
    tied = get_tied_entities(build_context(triples, 30, 1)[1].graph, 1, "twin")
    assert tied == {far: {10, 11, 12} for far in (10, 11, 12)} | {
        far: {far} for far in range(20, 24)
    }


def test_the_entries_of_a_large_entity_are_dealt_into_blocks():
    """130 entries make three blocks, each of every third entry."""
    index = build_context([(0, 0, far) for far in range(1, 131)], 131, 1)[1].graph
    expected = {far: {*range(1 + (far - 1) % 3, 131, 3)} for far in range(1, 131)}
    assert get_tied_entities(index, 0, "block") == expected


def test_blocks_that_share_a_row_are_not_tied():
    index = build_context(generate_random_ids(300, 80, 3), 80, 3)[1].graph
    entries, ties, _ = build_blocks(index, *list_blocks(index, np.arange(80)))
    assert sorted(entries[entries >= 0]) == list(range(len(index.row)))
    owners = np.searchsorted(index.start, entries, "right")
    is_tied = (np.bitwise_or.reduce(ties, axis=2)[..., None] >> np.arange(BLOCK_SIZE) & 1) == 1
    assert (owners[:, :, None] == owners[:, None])[is_tied].all()


def test_mirroring_exchanges_the_features_of_the_two_ends():
    names = [
        "head_degree",
        "relation_size",
        "rule_tail_clashes",
        "tail_degree",
        "rule_head_clashes",
    ]
    assert get_mirror_indices(names).tolist() == [3, 1, 4, 0, 2]


def test_a_class_of_error_that_the_graph_hardly_allows_gets_no_examples():
    triples = [(a, 0, a + 5000) for a in range(5000)]
    graph, context = build_context(triples, 10_000, 1)
    words = np.arange(10_000)[:, None]
    words[:20] = 0  # only these have namesakes
    pool, rng = SourcePool(graph, np.arange(5000), words), np.random.default_rng(0)
    assert len(draw_errors(pool, graph, "namesake", 30_000, rng, False)[0]) > 30
    classes = [CorruptionClass(kind, "graph", "added", 1) for kind in ("slot", "namesake")]
    extractor = FeatureExtractor(context, ["cardinality"], {})
    companions = Companions.fit(context.graph, pool)
    builder = ExampleBuilder(extractor, graph, {"graph": pool}, companions, classes)
    assert set(builder.build_single_examples(30_000, rng)["label"]) == {1}


def test_a_word_is_a_trait_only_if_enough_of_the_graph_has_it(monkeypatch):
    monkeypatch.setattr(entity_features, "MIN_WORD_SHARE", 0.01)
    names = [f"{'saint' * (i % 10 == 0)} w{i % 200}" for i in range(2000)]
    entities = pa.table({"name": names, "label": pa.nulls(2000, "str")})
    nothing = PREPARED["types"].empty_table(), PREPARED["attributes"].empty_table()
    side = build_entity_features(entities, entities[:1], *nothing, allocate_in_memory)
    assert (side.traits >= 0).sum(axis=1).tolist() == [i % 10 == 0 for i in range(2000)]
