from collections import Counter

import numpy as np
import pytest

from aeke.errors import InputError
from aeke.graph.corruptions import CORRUPTIONS, corrupt
from aeke.graph.incidence import build_incidence_in_memory


@pytest.fixture(scope="module")
def graph():
    """Relation 0 has one very common tail, 1 is symmetric, and entities from 900 are unused."""
    rng = np.random.default_rng(0)
    skewed = [(h, 0, 800 if h % 10 else 801 + h // 10 % 4) for h in range(800)]
    pairs = [(a, 1, b) for a, b in rng.integers(400, size=(300, 2)) if a != b]
    others = [(a, 2, b) for a, b in rng.integers(400, 900, size=(600, 2))]
    triples = skewed + pairs + [(b, r, a) for a, r, b in pairs] + others
    return build_incidence_in_memory(np.unique(triples, axis=0), 1000)


WORDS = np.arange(1000)[:, None] // 10  # ten entities in a row share a word of their names


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_errors_are_distinct_new_and_one_step_from_their_source(graph, kind):
    corruptions, rows = corrupt(graph, kind, 300, 1, WORDS)
    errors = set(map(tuple, corruptions))
    assert len(errors) == len(corruptions) == 300
    assert not errors & set(map(tuple, graph.triples))
    assert (corruptions[:, 0] != corruptions[:, 2]).all()
    assert np.isin(corruptions[:, ::2], graph.triples[:, ::2]).all()
    changed = corruptions != graph.triples[rows]
    if kind == "reversed":
        assert (corruptions[:, ::-1] == graph.triples[rows]).all()
        assert 1 not in corruptions[:, 1]
    else:
        assert (changed.sum(axis=1) == 1).all()
        assert changed[:, 1].all() if kind == "relation" else not changed[:, 1].any()


@pytest.mark.parametrize("kind", ["slot", "popular", "near", "namesake", "predicted", "batch"])
def test_a_replacement_has_been_seen_in_its_slot(graph, kind):
    errors, _ = corrupt(graph, kind, 500, 2, WORDS)
    assert len(errors) == 500
    for position in ([0, 1], [1, 2]):
        assert set(map(tuple, errors[:, position])) <= set(map(tuple, graph.triples[:, position]))


def test_slot_ignores_how_common_a_filler_is_and_popular_follows_it(graph):
    def share_of_common_tail(kind):
        errors, rows = corrupt(graph, kind, 400, seed=3)
        could = (errors[:, 1] == 0) & (graph.triples[rows, 2] != 800)
        new_tail = errors[:, 2] != graph.triples[rows, 2]
        tails = Counter(errors[could & new_tail, 2])
        return tails[800] / tails.total()

    assert share_of_common_tail("slot") < 0.6 < 0.8 < share_of_common_tail("popular")


def draw_swaps(graph, kind, count=300):
    """(errors, 2): the right entity, and the one in its place."""
    errors, rows = corrupt(graph, kind, count, 4, WORDS)
    changed = errors != graph.triples[rows]
    return np.column_stack([graph.triples[rows][changed], errors[changed]])


def test_a_namesake_shares_a_word_with_the_right_entity(graph):
    right, wrong = draw_swaps(graph, "namesake").T
    assert (right // 10 == wrong // 10).all()


def test_a_near_miss_shares_a_neighbour_with_the_right_entity(graph):
    def get_neighbours(entity):
        return set(graph.other[graph.start[entity] : graph.start[entity + 1]])

    assert all(
        get_neighbours(right) & get_neighbours(wrong) for right, wrong in draw_swaps(graph, "near")
    )


def test_a_batch_repeats_one_value_and_a_confusion_one_pair(graph):
    assert len(np.unique(draw_swaps(graph, "batch")[:, 1])) < 300 / 8
    assert len(np.unique(draw_swaps(graph, "confused"), axis=0)) < 300 / 2


def test_the_seed_decides_the_errors(graph):
    first, again, other = (corrupt(graph, "slot", 50, seed)[0] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_a_graph_gives_only_the_errors_that_it_holds():
    graph = build_incidence_in_memory(np.array([[0, 0, 1], [2, 0, 3]]), 4)
    assert sorted(corrupt(graph, "slot", 10, 0)[0].tolist()) == [[0, 0, 3], [2, 0, 1]]
    assert len(corrupt(graph, "relation", 10, 0)[0]) == 0


def test_an_unknown_kind_is_named(graph):
    with pytest.raises(InputError, match="'typo'"):
        corrupt(graph, "typo", 1, 0)
