import numpy as np
import pytest
import torch

import aeke
from aeke.graph.relation_groups import (
    MASKED_LOGIT,
    compute_logit_corrections,
    load_relation_index,
    sample_group_rows,
)
from aeke.graph.stored import StoredGraph
from aeke.models.config import ModelConfig
from aeke.training.links.config import MODELS, LinkConfig, build_audit_link_config
from aeke.training.links.job import create_link_trainer
from aeke.training.links.trainer import LinkTrainer
from aeke.training.links.validation import has_plateaued
from tests.graphs import generate_world, get_attribute_rows

pytestmark = [pytest.mark.timeout(300), pytest.mark.usefixtures("no_gpu")]

ROWS = generate_world(people=120)
HELD_OUT = [row for row in ROWS if row[1] in ("lives_in", "citizen_of")][::9]


def create_trainer(manifest, **settings):
    config = LinkConfig(**{"dim": 16, "group": 16, "negatives": 8} | settings)
    trainer = create_link_trainer(StoredGraph(manifest), config, ModelConfig(), 0)
    trainer.load_state(None)
    return trainer


def test_an_epoch_has_every_triple_and_a_group_has_one_relation(prepared):
    graph = StoredGraph(prepared)
    index, count = load_relation_index(graph), -(-graph.size // 16)
    first, second = (sample_group_rows(index, np.arange(count), count, 16, key) for key in (1, 2))
    assert set(first.ravel()) == set(range(graph.size))
    assert not np.array_equal(first, second)
    assert np.count_nonzero(np.diff(graph.incidence.triples[first, 1])) <= graph.relations + 1


def test_a_candidate_s_logit_is_corrected_by_its_expected_count(tmp_path):
    rows = [("a", "r", "x"), ("b", "r", "x"), ("c", "r", "y"), ("a", "s", "y")]
    graph = StoredGraph(aeke.prepare_graph(rows, tmp_path).manifest)
    ids = {
        name: i
        for table in ("entities", "relations")
        for i, name in enumerate(graph.load_table(table)["name"].to_pylist())
    }
    group = np.array([[[ids[part] for part in row] for row in rows[1:]]])
    corrections, segments = compute_logit_corrections(
        graph.incidence, load_relation_index(graph), group, np.array([ids["a"], ids["x"]])
    )
    assert segments.tolist() == [[0, 0, 1]]
    # Two draws from r's three tails, one from the graph's eight ends and one from five entities.
    x, y, a = (-np.log(2 * tail_count / 3 + 2 / 8 + 1 / 5) for tail_count in (2, 1, 0))
    np.testing.assert_allclose(corrections[0, 0], [x, y, MASKED_LOGIT, a, x], 1e-5)


@pytest.mark.parametrize("settings", [{}, {"relation_weight": 0, "penalty": 0, "negatives": 0}])
@pytest.mark.parametrize("name", ["complex", "transe"])
def test_the_cpu_kernels_give_autograd_s_gradients(prepared, name, settings):
    trainer = create_trainer(prepared, model=name, groups=20, **settings)
    batch, _ = trainer.sampler.sample_batch(0)
    batch = batch._replace(weights=torch.rand_like(batch.weights))
    shapes = (len(batch.entities), 16), (len(batch.relations), 32)
    inputs = [(torch.randn(shape) / 2).requires_grad_() for shape in shapes]
    actual, expected = (
        torch.autograd.grad(2 * trainer.model(*inputs, batch, use_cpu_kernels=enabled), inputs)
        for enabled in (True, False)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


def test_the_default_dimension_decreases_with_the_entity_count():
    dims = [LinkConfig().select_dim(count, 512) for count in (10, 10**6, 3 * 10**6, 10**9)]
    assert dims == [512, 512, 128, 64]


def test_an_audit_has_more_epochs_on_a_small_graph_and_fewer_dimensions_with_many_relations():
    default, small, free_text, explicit = (
        build_audit_link_config(triple_count, 15_000, relation_count, epochs, dim)
        for triple_count, relation_count, epochs, dim in [
            (300_000, 200, None, None),
            (3000, 200, None, None),
            (300_000, 50_000, None, None),
            (3000, 50_000, 2, 100),
        ]
    )
    assert (default.epochs, default.dim) == (6, 256)
    assert (small.epochs > 6, small.dim) == (True, 256)
    assert (free_text.epochs, free_text.dim) == (6, 64)
    assert (explicit.epochs, explicit.dim) == (2, 100)


def test_a_step_updates_only_a_sample_of_many_relations(tmp_path):
    rows = [(f"e{i % 50}", f"r{i}", f"e{i % 47}") for i in range(1000)]
    trainer = create_trainer(aeke.prepare_graph(rows, tmp_path).manifest, groups=1)
    initial = trainer.model.function.relations.clone()
    trainer.train_step(0)
    assert 256 <= (trainer.model.function.relations != initial).any(dim=1).sum() <= 256 + 16


@pytest.fixture(scope="module")
def incomplete(tmp_path_factory):
    rows = [row for row in ROWS if row not in HELD_OUT]
    return aeke.prepare_graph(
        rows, tmp_path_factory.mktemp("w"), attributes=get_attribute_rows(rows)
    )


@pytest.mark.parametrize(
    ("model", "views"), [*((model, False) for model in MODELS), ("complex", True)]
)
def test_every_function_predicts_held_out_tails(incomplete, model, views):
    trained = incomplete.train({"links": {"dim": 32}}, model=model, views=views, epochs=30)
    assert trained.evaluate(links=HELD_OUT)["tail_mrr"] > 0.8


def test_a_plateau_shortens_the_run_and_the_held_out_triples_are_then_trained_on(prepared):
    assert not has_plateaued([0.1, 0.2, 0.19, 0.18, 0.18, 0.18, 0.21])
    assert has_plateaued([0.1, 0.2, 0.19, 0.18, 0.18, 0.18, 0.201])
    trainer, step = create_trainer(prepared, held_out=20, epochs=200), 0
    is_holding_out = []
    while step < trainer.schedule.steps:
        steps = range(step, step + trainer.schedule.steps_per_epoch)
        weights = torch.cat([trainer.sampler.sample_batch(i)[0].weights for i in steps])
        is_holding_out.append(bool((weights == 0).sum() >= 20))
        for i in steps:
            trainer.train_step(i)
        trainer.end_epoch()
        step = steps.stop
    third = len(trainer.history)
    assert third < 60
    assert is_holding_out == [True] * third + [False] * 2 * third
    assert trainer.get_rate_scale(step - 1) < 0.01


@pytest.mark.parametrize("is_late", [False, True])
def test_a_resumed_run_gives_the_uninterrupted_result(tmp_path, monkeypatch, capsys, is_late):
    settings = {
        "links": {"dim": 8, "held_out": 20, "epochs": 100},
        "run": {"checkpoint_seconds": 0},
    }
    uninterrupted, interrupted = (aeke.prepare_graph(ROWS, tmp_path / name) for name in "ab")
    expected = uninterrupted.train(settings | {"run": {}}, model="complex")
    train_step = LinkTrainer.train_step

    def interrupt_step(self, step):
        if step == (self.schedule.steps - 2 if is_late else 17):
            raise KeyboardInterrupt
        train_step(self, step)

    with monkeypatch.context() as patch:
        patch.setattr(LinkTrainer, "train_step", interrupt_step)
        with pytest.raises(KeyboardInterrupt):
            interrupted.train(settings, model="complex")
    resumed = interrupted.train(settings, model="complex")
    assert "Resuming" in capsys.readouterr().err
    assert resumed.info()["embedding"]["epochs"] < 100
    assert resumed.embeddings().equals(expected.embeddings())
