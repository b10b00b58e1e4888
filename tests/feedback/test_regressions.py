import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from aeke.feedback import rank_features
from aeke.feedback.empirical_bayes import fit_block_regression
from aeke.graph.incidence import build_incidence_in_memory
from tests.graphs import generate_random_ids


def test_block_regression_finds_the_mode_and_widens_only_the_informative_prior():
    rng = np.random.default_rng(0)
    groups = {name: np.eye(20)[rng.integers(20, size=600)] for name in ("informative", "noise")}
    offset = rng.normal(size=600)
    labels = (rng.random(600) < expit(offset + groups["informative"] @ rng.normal(0, 2, 20))) * 1.0
    blocks = {"informative": sparse.csr_array(groups["informative"]), "noise": groups["noise"]}
    weights, prior_stds = fit_block_regression(
        blocks, dict.fromkeys(blocks, 0.7), offset, labels, np.ones(600)
    )
    assert prior_stds["noise"] < 0.5 < 1.3 < prior_stds["informative"]

    def compute_loss(w):
        logits = offset + np.hstack([*groups.values()]) @ w
        scaled = w / np.repeat([*prior_stds.values()], 20)
        return (np.logaddexp(0, logits) - labels * logits).sum() + scaled @ scaled / 2

    expected = minimize(compute_loss, np.zeros(40)).x
    assert np.concatenate([*weights.values()]) == pytest.approx(expected, abs=0.01)


def test_the_recommender_score_equals_ridge_regression_on_all_other_edges():
    triples = generate_random_ids(400, 30, 2)
    edges = np.zeros((30, 4, 30))
    edges[triples[:, 0], 2 * triples[:, 1], triples[:, 2]] = 1
    edges[triples[:, 2], 2 * triples[:, 1] + 1, triples[:, 0]] = 1
    training_rows, head = edges[edges[:, 0].any(axis=1)].reshape(-1, 120), 5
    tail = next(t for t in range(30) if not edges[head, 0, t])
    inputs = np.delete(training_rows, tail, axis=1)
    ridge = inputs.T @ inputs + rank_features.RIDGE_PENALTY * np.eye(119)
    score = np.delete(edges[head], tail) @ np.linalg.solve(ridge, inputs.T @ training_rows[:, tail])
    [features] = rank_features.compute_rank_features(
        build_incidence_in_memory(triples, 30), np.array([[head, 0, tail]])
    )
    log_score = 2 * features[1] + rank_features.FEATURE_CENTRES["score"]
    assert np.exp(log_score) - rank_features.SCORE_FLOOR == pytest.approx(score, abs=1e-4)
    assert score > 0.1
