from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aeke.graph.anchors import sample_anchor_rows
from aeke.graph.hashing import permute_index
from aeke.graph.incidence import build_incidence_in_memory, find_rows
from aeke.graph.neighbourhoods import sample_neighbourhood
from tests.graphs import generate_random_ids

seeds = st.integers(0, 10**6)


def list_adjacent_rows(triples):
    """Each triple's neighbours: the others that share an entity with it."""
    ends = [{head, tail} for head, _, tail in triples.tolist()]
    return [
        {j for j, other_ends in enumerate(ends) if j != i and own_ends & other_ends}
        for i, own_ends in enumerate(ends)
    ]


def list_sampled_rows(sample, hop):
    """Each node's row, with its neighbours' rows."""
    return [(sample.rows[i], sample.rows[n[n >= 0]].tolist()) for i, n in enumerate(hop)]


def sample_from(triples, rows, key, fanout):
    graph = build_incidence_in_memory(triples, triples.max() + 1)
    return sample_neighbourhood(graph, triples[rows], rows, [key] * len(rows), fanout)


@given(seeds)
def test_a_wide_fanout_gives_exactly_the_two_hop_triple_level_graph(seed):
    triples = generate_random_ids(40, 40, 3, seed)
    adjacent = list_adjacent_rows(triples)
    sample = sample_from(triples, [3, 17, 30], seed, (80, 80))
    for row, neighbours in list_sampled_rows(sample, sample.first) + list_sampled_rows(
        sample, sample.second
    ):
        assert sorted(neighbours) == sorted(adjacent[row])
    one_hop = {3, 17, 30}.union(*(adjacent[row] for row in (3, 17, 30)))
    assert sorted(sample.rows[: len(sample.second)]) == sorted(one_hop)
    assert sorted(sample.rows) == sorted(one_hop.union(*(adjacent[row] for row in one_hop)))
    assert (sample.triples == triples[sample.rows]).all()


@given(seeds)
def test_a_narrow_fanout_gives_distinct_true_neighbours_and_encodes_each_triple_once(seed):
    triples = generate_random_ids(150, 30, 3, seed)
    adjacent = list_adjacent_rows(triples)
    sample = sample_from(triples, np.arange(20), seed, (4, 2))
    for hop, half in ((sample.first, 2), (sample.second, 1)):
        for row, neighbours in list_sampled_rows(sample, hop):
            assert set(neighbours) <= adjacent[row]
            assert len(set(neighbours)) == len(neighbours) >= min(half, len(adjacent[row]))
    assert len(set(sample.rows)) == len(sample.rows)


def test_a_hub_s_triples_are_drawn_equally_often():
    star = np.array([[0, 0, leaf] for leaf in range(1, 12)])
    graph = build_incidence_in_memory(star, 12)
    sample = sample_neighbourhood(graph, star[[0] * 5000], [0] * 5000, range(5000), (4, 2))
    counts = Counter(
        row for _, neighbours in list_sampled_rows(sample, sample.first) for row in neighbours
    )
    assert set(counts) == set(range(1, 11))
    assert all(
        850 < count < 1150 for count in counts.values()
    )  # 1,000 expected, standard deviation 28


def test_a_neighbourhood_does_not_depend_on_the_rest_of_the_batch():
    triples = generate_random_ids(300, 30, 3)
    alone, in_batch = (sample_from(triples, rows, 5, (4, 2)) for rows in ([7], [7, 1, 2, 90]))
    assert (
        list_sampled_rows(alone, alone.first)[0] == list_sampled_rows(in_batch, in_batch.first)[0]
    )
    assert (
        dict(list_sampled_rows(alone, alone.second)).items()
        <= dict(list_sampled_rows(in_batch, in_batch.second)).items()
    )


@given(seeds, st.integers(1, 9), st.integers(1, 40))
def test_an_epoch_has_every_triple_once(seed, group, batches):
    triples = generate_random_ids(200, 60, 3, seed)
    graph = build_incidence_in_memory(triples, 60)
    rows = np.concatenate(
        [sample_anchor_rows(graph, group, i, batches, seed) for i in range(batches)]
    )
    assert sorted(rows) == list(range(len(triples)))


@given(st.integers(1, 300), seeds)
def test_permute_is_a_permutation(size, key):
    assert sorted(permute_index(index, size, key) for index in range(size)) == list(range(size))


def test_triples_are_found_by_their_parts():
    triples, queries = generate_random_ids(300, 12, 3), generate_random_ids(300, 12, 3, seed=1)
    known = {tuple(triple): row for row, triple in enumerate(triples)}
    expected = [known.get(tuple(triple), -1) for triple in queries]
    assert find_rows(build_incidence_in_memory(triples, 12), queries).tolist() == expected
