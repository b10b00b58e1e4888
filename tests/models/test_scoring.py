"""The contract that every scoring function satisfies, and the ranks from its scores."""

from functools import partial

import numpy as np
import pytest
import torch

from aeke.graph.incidence import build_incidence_in_memory
from aeke.metrics.ranks import compute_rank_metrics
from aeke.models import answers, embedding
from aeke.models.embedding import Embedding
from aeke.models.scoring.table import FUNCTIONS
from aeke.training.links.config import MODELS
from tests.graphs import generate_random_ids


def create_function(name, relations=3, dim=8):
    torch.manual_seed(0)
    function = FUNCTIONS[name](relations, dim)
    torch.nn.init.normal_(function.relations)
    return function


def test_the_settings_name_every_function():
    assert set(MODELS) == set(FUNCTIONS)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_score_depends_on_its_query_and_answer_and_on_nothing_else(name):
    function, directed_relations = create_function(name), torch.tensor([[0, 1, 5], [2, 2, 3]])
    entities, answers = (torch.randn(2, n, 8, requires_grad=True) for n in (3, 4))
    scores = function.score_all(function.build_queries(entities, directed_relations), answers)
    assert scores.shape == (2, 3, 4)
    for group, i, j in np.ndindex(2, 3, 4):
        query = function.build_queries(entities[group, i, None], directed_relations[group, i, None])
        torch.testing.assert_close(
            function.score_pairs(query, answers[group, j])[0], scores[group, i, j]
        )
    (scores.sum() + function.compute_n3(entities).sum()).backward()
    assert all(t.grad.abs().sum() > 0 for t in (entities, answers, *function.parameters()))
    assert function.relations.grad.view(6, -1).any(1).tolist() == [1, 1, 1, 1, 0, 1]
    assert function.build_queries(entities[:0], directed_relations[:0]).shape == (
        0,
        3,
        8,
    )  # a worker with no group


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("transe", -((1**2 + 0**2) ** 0.5)),
        ("distmult", 1 * 3 * 5 + 2 * 4 * 6),
        ("complex", ((1 + 2j) * (3 + 4j) * (5 - 6j)).real),
        ("simple", 1 * 3 * 6 + 2 * 4 * 5),
    ],
)
def test_scores_follow_the_papers(name, expected):
    function = FUNCTIONS[name](1, 2)
    function.relations.data[0, :2] = torch.tensor([3.0, 4.0])
    query = function.build_queries(torch.tensor([[1.0, 2.0]]), torch.tensor([0]))
    assert function.score_pairs(query, torch.tensor([[5.0, 6.0]])).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["complex", "distmult", "simple"])
def test_a_relation_scores_as_the_mean_of_its_two_directions(name):
    function, vectors = create_function(name), torch.randn(2, 8)
    triples = np.array([[0, relation, 1] for relation in range(3)])
    expected = Embedding(
        function, vectors.numpy(), build_incidence_in_memory(triples, 2)
    ).score_triples(triples)
    actual = function.score_relations(vectors[:1], vectors[1:], function.relations)
    np.testing.assert_allclose(actual.detach()[0], expected, rtol=1e-4)


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (answers, embedding):
        monkeypatch.setattr(module, "QUERY_BLOCK", 7)
        monkeypatch.setattr(module, "ENTITY_BLOCK", 11)


def score_by_brute_force(model, entity, directed_relation, known):
    """Return every entity's score, and the entities with a triple that are no known answer."""
    vectors = torch.from_numpy(model.vectors)
    query = model.function.build_queries(vectors[[entity]], torch.tensor([directed_relation]))
    scores = dict(enumerate(model.function.score_pairs(query, vectors).tolist()))
    answers = {
        (t, h)[directed_relation % 2]
        for h, r, t in known
        if ((h, t)[directed_relation % 2], r) == (entity, directed_relation // 2)
    }
    return scores, set(model.graph.triples[:, ::2].ravel().tolist()) - answers


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", ["complex", "transe"])
def test_ranks_and_top_answers_agree_with_brute_force(name):
    rng = np.random.default_rng(0)
    triples = rng.permutation(generate_random_ids(400, 40, 3))
    train, valid, test = np.split(triples, [200, 260])
    function = create_function(name)
    function.relations.data.round_()
    vectors = rng.integers(-1, 2, (60, 8)).astype(np.float32)  # whole numbers, so many scores tie
    model = Embedding(function, vectors, build_incidence_in_memory(train, 60))
    ranks = model.compute_ranks(test, valid)
    for side, index in np.ndindex(ranks.shape):
        entity, relation, answer = test[index, ::-1] if side else test[index]
        scores, candidates = score_by_brute_force(
            model, entity, 2 * relation + side, triples.tolist()
        )
        higher, equal = (
            sum(np.sign(scores[e] - scores[answer]) == s for e in candidates) for s in (1, 0)
        )
        assert ranks[side, index] == 1 + higher + equal / 2
    assert (ranks % 1).any()

    queries = embedding.build_directed_triples(test[:10])[:, :2]
    directed_relations = function.relations.detach().numpy().reshape(-1, 8)
    scorers = model.create_scorer, partial(answers.NUMPY_SCORERS[name], vectors, directed_relations)
    runs = [
        run
        for scorer in scorers
        for run in answers.find_top_answers(scorer, model.graph, queries, 5)
    ]
    (ids, best), queries = map(np.concatenate, zip(*runs, strict=True)), np.tile(queries, (2, 1))
    for (entity, directed_relation), answer_ids, actual in zip(queries, ids, best, strict=True):
        scores, candidates = score_by_brute_force(model, entity, directed_relation, train.tolist())
        expected = sorted((scores[e] for e in candidates - {entity}), reverse=True)[:5]
        assert actual.tolist() == pytest.approx(expected) == [scores[e] for e in answer_ids]
        assert len(set(answer_ids) & candidates - {entity}) == 5


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("value", "rank"), [(0.3, 50.5), (np.nan, 101)])
def test_a_model_with_equal_scores_gets_the_middle_or_last_rank(name, value, rank):
    ring = np.array([[e, 0, (e + 1) % 100] for e in range(100)])
    vectors = np.tile(value * np.random.default_rng(0).normal(size=64).astype(np.float32), (100, 1))
    model = Embedding(create_function(name, dim=64), vectors, build_incidence_in_memory(ring, 100))
    assert model.compute_ranks(np.array([[3, 1, 7]])).tolist() == [[rank], [rank]]


def test_rank_metrics_match_a_hand_calculation():
    actual = compute_rank_metrics(np.array([1, 1.5, 10, np.inf]))
    expected = {"mrr": (1 + 2 / 3 + 0.1) / 4, "hits@1": 0.25, "hits@3": 0.5, "hits@10": 0.75}
    assert actual == pytest.approx(expected)
