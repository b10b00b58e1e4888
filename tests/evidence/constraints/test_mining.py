import math
import random

import networkx as nx
import numpy as np
import pytest

from aeke.evidence.constraints.source import discount_odds
from aeke.evidence.constraints.view import MAX_DEPTH
from aeke.ontology.constraints import UserConstraint
from tests.evidence.constraints.graphs import (
    PicklingRunner,
    audit_constraints,
    build_geography,
    build_tree,
    build_view,
    replace_tail,
)

PATH = "path(<in_country>, <in_region>, <part_of>)"


def get_likely_errors(result):
    return {triple for triple, odds in result.odds.items() if odds > 0.2}


def test_a_wrong_value_is_blamed_and_not_the_path_that_contradicts_it():
    triples = build_geography()
    wrong = replace_tail(triples, "city7", "in_country", "country3")
    result = audit_constraints(build_view(triples), logits={wrong: -3})
    assert result.exceptions[PATH] == get_likely_errors(result) == {wrong}
    [finding] = [one for one in result.findings if one.strength > 0.5]
    assert finding.reason.endswith("with 1 exception in 600 triples.")


def test_one_wrong_step_is_blamed_for_all_the_exceptions_that_it_causes():
    triples = build_geography()
    wrong = replace_tail(triples, "region7", "part_of", "country3")
    result = audit_constraints(build_view(triples))
    assert result.exceptions[PATH] == {
        (f"city{c}", "in_country", "country1") for c in range(7, 600, 60)
    }
    assert get_likely_errors(result) == {wrong}


def test_the_network_decides_between_triples_that_are_otherwise_equally_suspect():
    triples = build_geography()
    wrong = replace_tail(triples, "city7", "in_region", "region8")
    result = audit_constraints(build_view(triples), logits={wrong: 1})
    assert get_likely_errors(result) == {wrong}


def test_an_edge_whose_ends_do_not_share_a_value_is_blamed():
    roads = {(f"city{c}", "road", f"city{(c + 60) % 600}") for c in range(600)}
    wrong = ("city1", "road", "city2")
    result = audit_constraints(build_view(build_geography() | roads | {wrong}))
    assert result.exceptions["shared(<road>, <in_region>)"] == get_likely_errors(result) == {wrong}


def test_nothing_is_mined_from_random_values_or_from_one_dominant_value():
    rng = random.Random(0)
    triples = [(f"e{e}", r, f"{r}{rng.randrange(6)}") for e in range(600) for r in "ab"]
    triples += [(f"e{e}", "currency", "usd" if e % 50 else "gbp") for e in range(600)]
    attributes = [(f"e{e}", "size", rng.random()) for e in range(600)]
    assert audit_constraints(build_view(triples, attributes)).exceptions == {}


def test_a_wrong_subtree_is_one_finding():
    tree = build_tree(1093)
    graph = nx.DiGraph((parent, child) for child, _, parent in tree)
    areas = {n: f"area{top}" for top in range(4, 13) for n in nx.dfs_tree(graph, f"n{top}")}
    subtree = set(nx.dfs_tree(graph, "n40"))  # under n4
    triples = tree | {(n, "area", "area9" if n in subtree else a) for n, a in areas.items()}
    result = audit_constraints(build_view(triples), logits=dict.fromkeys(tree, -9))
    expected = {(node, "area", "area9") for node in subtree}
    assert result.exceptions["inherited(<area>, <is_a>)"] == expected <= get_likely_errors(result)
    [group] = [finding for finding in result.findings if finding.kind == "wrong_value_group"]
    assert group.reason.startswith(
        "13 entities, 13 of them under n40, have area area9, where area4 is expected."
    )


def test_a_category_decides_a_value():
    triples = {(f"e{e}", "continent", f"continent{e % 30 % 5}") for e in range(900)}
    wrong = replace_tail(triples, "e1", "continent", "continent4")
    result = audit_constraints(
        build_view(triples, [(f"e{e}", "code", f"C{e % 30}") for e in range(900)])
    )
    assert result.exceptions == {"dependency(<continent>, @<code>)": {wrong}}
    assert get_likely_errors(result) == {wrong}


def test_neighbours_are_found_across_the_date_line():
    rng, triples, attributes = random.Random(0), set(), []
    # Zone 0 has all its members but one west of the date line. Zone 1 is 20 degrees east of it.
    for zone, longitude in enumerate([178.5, -160.5, 10.5, 90.5]):
        for index in range(200):
            name, is_east = f"e{zone}-{index}", zone == index == 0
            triples.add((name, "zone", f"zone{zone}"))
            attributes += [
                (name, "y", rng.random()),
                (name, "x", -179.9 if is_east else longitude + rng.random()),
            ]
    wrong = replace_tail(triples, "e2-5", "zone", "zone3")
    result = audit_constraints(build_view(triples, attributes))
    assert result.exceptions == {"nearest(<zone>, @<y>, @<x>)": {wrong}}


def test_a_number_decides_a_value():
    triples = {(f"e{e}", "era", f"era{e // 200}") for e in range(800)}
    wrong = replace_tail(triples, "e100", "era", "era3")
    years = [(f"e{e}", "year", e + 100 * (e // 200)) for e in range(800)]
    assert audit_constraints(build_view(triples, years)).exceptions == {
        "nearest(<era>, @<year>)": {wrong}
    }


def test_cycles_redundant_edges_and_shared_pairs_are_exceptions():
    cycle = {("a", "is_a", "b"), ("b", "is_a", "c"), ("c", "is_a", "a")}
    parts = {(f"n{n}", "part_of", f"n{n // 2}") for n in range(10, 1000)}
    shared, redundant = ("n500", "is_a", "n166"), ("n40", "is_a", "n1")
    triples = build_tree() | cycle | parts | {redundant, ("n500", "part_of", "n166")}
    result = audit_constraints(build_view(triples))
    assert result.exceptions["acyclic(<is_a>)"] == cycle
    assert result.exceptions["irredundant(<is_a>)"] == {redundant}
    assert result.exceptions["disjoint(<is_a>, <part_of>)"] == {shared}
    assert result.odds[redundant] < 0.05


def test_the_search_for_redundant_edges_stops_at_the_maximum_depth():
    chain = {(f"n{n}", "parent", f"n{n + 1}") for n in range(4 * MAX_DEPTH)}
    chain |= {(f"leaf{n}", "parent", "n0") for n in range(2)}  # a hierarchy must branch
    # The chain from the other parent, n1 or n101, has MAX_DEPTH steps, or one more.
    within_limit = "n0", "parent", f"n{1 + MAX_DEPTH}"
    beyond_limit = "n100", "parent", f"n{102 + MAX_DEPTH}"
    view = build_view(chain | {within_limit, beyond_limit})
    assert audit_constraints(view).exceptions["irredundant(<parent>)"] == {within_limit}


@pytest.mark.parametrize("term", ["@<start>", "<start>"])
def test_an_interval_outside_its_parents_is_an_exception(term):
    starts = {f"n{n}": len(str(n)) for n in range(1000)} | {"n999": 1}
    rows = [(node, "start", start) for node, start in starts.items()]
    stages = {(node, "start", f"stage {start}") for node, _, start in rows}
    view = build_view(build_tree(), rows) if "@" in term else build_view(build_tree() | stages)
    exceptions = audit_constraints(view).exceptions
    assert exceptions[f"at_least(<is_a>, {term})"] == {("n999", "is_a", "n332")}
    assert f"at_most(<is_a>, {term})" not in exceptions


def test_a_name_that_contradicts_its_parents_is_an_exception():
    triples = {
        (f"{child} {kind}", "is_a", f"{parent} {kind}")
        for child, _, parent in build_tree(100)
        for kind in ("vein", "artery")
    }
    triples |= {(f"n0 {kind}", "is_a", "vessel") for kind in ("vein", "artery")}
    triples |= {(f"{kind} of ear", "is_a", f"n3 {kind}") for kind in ("vein", "artery")}
    wrong = replace_tail(triples, "n90 vein", "is_a", "n7 artery")
    assert audit_constraints(build_view(triples)).exceptions["last_word(<is_a>)"] == {wrong}


def test_a_previous_constraint_is_kept_when_errors_flood_it():
    triples = build_geography()
    wrong = {replace_tail(triples, f"city{c}", "in_country", "nowhere") for c in range(200)}
    assert PATH not in audit_constraints(build_view(triples)).exceptions
    assert audit_constraints(build_view(triples), previous=[PATH]).exceptions[PATH] == wrong


@pytest.mark.parametrize(
    "text",
    [
        *("path(<r>, <s>, ^<s>)", "inherited(<s>, <r>)", "dependency(<r>, @<a>, <s>)"),
        *("dependency(^<r>, <s>)", "nearest(<s>, @<a>, @<a>, <r>)", "nearest(<r>, @<a>)"),
        *("acyclic(<s>)", "irredundant(<s>)", "disjoint(<r>, <s>)", "at_most(<r>, @<a>)"),
        *("at_least(<r>, <s>)", "first_word(<r>)", "shared(<r>, <s>)"),
    ],
)
def test_a_given_constraint_that_applies_to_nothing_has_no_exceptions(text):
    view = build_view([("1", "r", "2"), ("3", "s", "4")], [("4", "a", "text")])
    result = audit_constraints(view, [UserConstraint("aeke", text, "rules.tsv")])
    assert result.exceptions == {text: set()}


def test_the_result_is_the_same_for_any_number_of_partitions():
    triples = build_geography() | build_tree() | {("n40", "is_a", "n1")}
    wrong = replace_tail(triples, "region7", "part_of", "country3")
    expected = audit_constraints(build_view(triples), previous=["acyclic(<in_region>)"])
    assert get_likely_errors(expected) == {wrong}
    for partition_count in (2, 5, 100):
        runner = PicklingRunner()
        view = build_view(triples, runner=runner, partition_count=partition_count)
        assert len(runner.result_sizes) == min(partition_count, 8)  # four relations, two roles each
        result = audit_constraints(view, previous=["acyclic(<in_region>)"])
        assert (result.exceptions, result.odds) == (expected.exceptions, expected.odds)


def test_what_workers_return_does_not_grow_with_the_satisfied_triples():
    def measure_result_bytes(city_count):
        triples, runner = build_geography(city_count), PicklingRunner()
        wrong = replace_tail(triples, "city7", "in_country", "country3")
        assert audit_constraints(build_view(triples, runner=runner)).exceptions[PATH] == {wrong}
        return sum(runner.result_sizes)

    assert measure_result_bytes(6000) < 1.1 * measure_result_bytes(600)


@pytest.mark.parametrize(
    ("odds", "other_odds", "expected"),
    [(5, 1e-6, 5), (0.1, 1e-6, 0.001), (0.1, 0.05, 0.05), (0.1, 30, 0.1)],
)
def test_a_constraint_with_true_exceptions_needs_other_evidence(odds, other_odds, expected):
    assert discount_odds(np.array(odds), np.log(other_odds)) == pytest.approx(math.log(expected))
