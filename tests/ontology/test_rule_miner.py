import random
from dataclasses import replace

import numpy as np
import pytest

import aeke
from aeke.formats.extensions import RULES
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import bind_rules, normalize_rules
from aeke.ontology.induced_types import induce_types
from aeke.ontology.rule_miner import mine_rules
from aeke.ontology.statistics import RuleStatistics
from tests.graphs import generate_world


@pytest.fixture(scope="module")
def noisy_graph(tmp_path_factory):
    """A tenth of the triples have a random entity. Person1 is a duplicate of person1."""
    rng, true_triples = random.Random(0), generate_world(600)
    true_triples += [(h, "visits", t) for h, r, t in true_triples if r == "lives_in"]
    true_triples += [
        (h, "visits", f"city{rng.randrange(50)}") for h, r, _ in true_triples if r == "lives_in"
    ]
    true_triples += [(f"person{p}", "reports_to", f"person{p // 3}") for p in range(1, 600)]
    entities = sorted({entity for head, _, tail in true_triples for entity in (head, tail)})
    rows = [
        rng.choice([(rng.choice(entities), r, t), (h, r, rng.choice(entities))])
        if rng.random() < 0.1
        else (h, r, t)
        for h, r, t in true_triples
    ]
    rows += [("Person1", r, t) for h, r, t in rows if h == "person1"]
    types = [(entity, entity.rstrip("0123456789")) for entity in entities]
    types += [(entity, "place") for entity, kind in types if kind in ("city", "country")]
    return StoredGraph(
        aeke.prepare_graph(rows, tmp_path_factory.mktemp("noisy"), types=types).manifest
    )


def build_statistics(graph, with_types=True):
    types = graph.load_table("types").slice(0, None if with_types else 0)
    inputs = graph.incidence.triples, np.ones(graph.size), np.column_stack(types.columns)
    return RuleStatistics(*inputs, graph.entities, bind_rules(normalize_rules(), graph).ontology)


def get_rules(ontology, *kinds):
    return {ontology.get_rule_parts(rule) for rule in ontology.find_rule_rows(*kinds)}


def test_the_true_rules_of_a_noisy_graph_are_mined_and_no_others(noisy_graph):
    names = [name.lower() for name in noisy_graph.load_table("entities")["name"].to_pylist()]
    ontology = mine_rules(
        build_statistics(noisy_graph), np.unique(names, return_inverse=True)[1], RULES
    )
    assert ontology.rules.confidence.max() < 1
    assert {("range", "lives_in", "city"), ("domain", "based_in", "firm")} < get_rules(
        ontology, "domain", "range"
    )
    assert get_rules(ontology, "subclass") == {
        ("subclass", kind, "place") for kind in ("city", "country")
    }
    assert get_rules(ontology, "inverse") == {("inverse", "knows", "knows")}
    assert get_rules(ontology, "subproperty") == {("subproperty", "lives_in", "visits")}
    functional = {relation for _, relation in get_rules(ontology, "functional")}
    assert functional & {"lives_in", "citizen_of", "knows", "visits"} == {"lives_in", "citizen_of"}
    assert get_rules(ontology, "antisymmetric") & {
        ("antisymmetric", r) for r in ("knows", "reports_to")
    } == {("antisymmetric", "reports_to")}
    assert [{*rule[1:]} for rule in get_rules(ontology, "same_entity")] == [{"person1", "Person1"}]
    exclusive_pairs = [{*rule[1:]} for rule in get_rules(ontology, "exclusive_types")]
    assert {"person", "place"} in exclusive_pairs
    assert {"person", "city"} not in exclusive_pairs  # implied by the exclusion of their supertypes


def test_support_is_the_number_of_triples_that_satisfy_a_rule(noisy_graph):
    counts = build_statistics(noisy_graph)
    ontology = mine_rules(counts, np.arange(noisy_graph.entities), ("range",))
    rule = [ontology.get_rule_parts(n) for n in ontology.find_rule_rows("range")].index(
        ("range", "lives_in", "city")
    )
    names = noisy_graph.load_table("entities")["name"].to_pylist()
    triples = noisy_graph.incidence.triples
    tails = [names[t] for _, r, t in triples if r == ontology.rules.subject[rule]]
    expected = [sum(name.startswith("city") for name in tails), len(tails)]
    assert counts.count_all_support(ontology)[:, rule].tolist() == expected


def test_types_are_induced_from_relations_if_the_graph_has_none(noisy_graph):
    untyped = build_statistics(noisy_graph, with_types=False)
    ontology = mine_rules(replace(untyped, ontology=induce_types(untyped)), np.arange(1), RULES)
    assert get_rules(ontology, "inverse") == {("inverse", "knows", "knows")}
    induced_type = {rule[:2]: rule[2] for rule in get_rules(ontology, "domain", "range")}
    assert (
        induced_type["domain", "lives_in"]
        == induced_type["range", "knows"]
        != induced_type["range", "lives_in"]
    )
    exclusive_pairs = [{*rule[1:]} for rule in get_rules(ontology, "exclusive_types")]
    assert {
        induced_type["domain", "lives_in"],
        induced_type["range", "works_for"],
    } in exclusive_pairs
