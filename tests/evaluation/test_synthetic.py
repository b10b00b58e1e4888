from collections import Counter, defaultdict

import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.evaluation import synthetic
from aeke.evaluation.synthetic import GraphShape, SyntheticGraph


def collect_rows(batches):
    return list(zip(*pa.Table.from_batches(batches).to_pydict().values(), strict=True))


def generate_triples(**shape):
    return collect_rows(SyntheticGraph(GraphShape(**shape)).stream_triples())


def count_degrees(triples):
    return Counter(entity for head, _, tail in triples for entity in (head, tail))


def test_the_seed_determines_the_graph():
    assert generate_triples(triples=3000) == generate_triples(triples=3000)
    assert generate_triples(triples=3000) != generate_triples(triples=3000, seed=1)


@pytest.mark.parametrize("block_size", [synthetic.BLOCK_SIZE, 1000])
def test_the_graph_has_the_requested_size_and_no_duplicates_or_self_loops(block_size, monkeypatch):
    monkeypatch.setattr(synthetic, "BLOCK_SIZE", block_size)
    triples = generate_triples(triples=30_000, entities=9000, relations=120)
    assert len(set(triples)) == len(triples) == pytest.approx(30_000, rel=0.02)
    assert len(count_degrees(triples)) == 9000
    assert len({relation for _, relation, _ in triples}) == 120
    assert all(head != tail for head, _, tail in triples)


def test_degrees_have_a_heavy_tail():
    counts = sorted(count_degrees(generate_triples(triples=50_000)).values())
    assert counts[-1] > 50 * counts[len(counts) // 2]


def test_relations_satisfy_their_types_and_rules():
    graph = SyntheticGraph(GraphShape(30_000, relations=60))
    type_of, pairs = dict(collect_rows(graph.stream_types())), defaultdict(set)
    for head, relation, tail in collect_rows(graph.stream_triples()):
        pairs[relation].add((head, tail))
    seen = set()
    for relation, stated in pairs.items():
        assert len({(type_of[head], type_of[tail]) for head, tail in stated}) == 1
        base, rule, home = [*relation.split("_"), "", ""][:3]
        if rule == "then":
            homes = dict(pairs[home])
            assert stated <= {(head, homes[tail]) for head, tail in pairs[base]}
        elif rule == "parallel":
            assert stated <= pairs[base]
        elif rule == "inverse":
            assert {pair[::-1] for pair in stated} <= pairs[base]
        elif rule == "mutual":
            assert len({pair[::-1] for pair in stated} & stated) > 0.8 * len(stated)
        seen.add(rule)
    assert seen == {"", *synthetic.RULES}


def test_a_hub_may_have_more_triples_than_there_are_entities():
    triples = generate_triples(triples=10_000, entities=2000, hub=5000)
    assert len(set(triples)) == len(triples)
    assert 5000 <= max(count_degrees(triples).values()) < 5500


def test_the_end_attribute_exceeds_the_start_attribute():
    values = defaultdict(dict)
    for entity, attribute, value in collect_rows(
        SyntheticGraph(GraphShape(3000)).stream_attributes()
    ):
        values[attribute][entity] = float(value)
    both = values["start"].keys() & values["end"].keys()
    assert both
    assert all(values["start"][entity] < values["end"][entity] for entity in both)


def test_more_entities_than_triples_are_rejected():
    with pytest.raises(InputError, match="more triples than entities"):
        GraphShape(1000, entities=2000)
