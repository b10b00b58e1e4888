import numpy as np
import pytest
import torch

import aeke
from aeke.graph.stored import StoredGraph
from aeke.models.config import ModelConfig
from aeke.training.config import TrainConfig
from aeke.training.paper.trainer import PaperTrainer
from tests.graphs import generate_world, get_attribute_rows, get_named_triples

ROWS = generate_world(people=200)


def run_audit(out, rows=ROWS, **options):
    options = {"attributes": get_attribute_rows(rows), "epochs": 3} | options
    return aeke.audit(rows, out, method="aeke", **options)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return run_audit(tmp_path_factory.mktemp("uninterrupted"))


@pytest.fixture
def trainer(prepared, tmp_path):
    trainer = PaperTrainer(StoredGraph(prepared), ModelConfig(), TrainConfig(), 0, tmp_path)
    trainer.load_state(None)
    return trainer


def test_training_reads_the_prepared_negatives(prepared, trainer):
    stored = prepared.read("negatives").to_pylist()
    used = []
    for step in range(trainer.schedule.steps_per_epoch):
        rows, batch, _ = trainer.host_sampler.sample_batch(step)
        ids = torch.cat([batch.entities, batch.relations])
        for anchor, draw in (batch.replacements >= 0).nonzero().tolist():
            used.append((rows[anchor], draw, ids[batch.replacements[anchor, draw]].item()))
    assert sorted(used) == [tuple(row.values()) for row in stored]


def test_the_first_epoch_uses_confidence_1_and_the_next_uses_its_results(trainer):
    assert (trainer.host_sampler.sample_batch(0).batch.confidence == 1).all()
    for step in range(trainer.schedule.steps_per_epoch):
        trainer.train_step(step)
    confidences = trainer.confidences.current.clone()
    trainer.end_epoch()
    rows, batch, _ = trainer.host_sampler.sample_batch(trainer.schedule.steps_per_epoch)
    assert ((confidences > 0) & (confidences < 1)).all()
    assert batch.confidence[: len(rows)].tolist() == confidences[rows].tolist()


def test_the_same_seed_gives_the_same_result_and_another_does_not(uninterrupted, tmp_path):
    assert run_audit(tmp_path / "same", ROWS[::-1]).scores().equals(uninterrupted.scores())
    assert not run_audit(tmp_path / "other", seed=1).scores().equals(uninterrupted.scores())


def test_a_run_resumed_mid_epoch_gives_the_uninterrupted_result(
    uninterrupted, tmp_path, monkeypatch
):
    step, steps = PaperTrainer.train_step, []

    def interrupt_step(self, index):
        steps.append(index)
        if len(steps) == 14:
            raise KeyboardInterrupt
        step(self, index)

    monkeypatch.setattr("aeke.training.loop.CHECKPOINT_POLL_STEPS", 13)
    monkeypatch.setattr(PaperTrainer, "train_step", interrupt_step)
    config = {"run": {"checkpoint_seconds": 0}}
    with pytest.raises(KeyboardInterrupt):
        run_audit(tmp_path, config=config)
    resumed = run_audit(tmp_path, config=config)
    assert len(steps) == resumed.manifest.train_metadata.steps + 1
    assert resumed.scores().equals(uninterrupted.scores())
    assert resumed.embeddings().equals(uninterrupted.embeddings())


@pytest.mark.parametrize(
    "ablation",
    [
        {"attributes": False},
        {"encoder": "lstm"},
        {"encoder": "concat"},
        {"aggregation": "mean"},
        {"losses": ["embedding"]},
        {"losses": ["local_global"]},
        {"losses": ["structure_attribute"]},
    ],
    ids=str,
)
def test_each_ablation_is_a_setting_that_changes_the_model(uninterrupted, tmp_path, ablation):
    result = run_audit(tmp_path, config={"model": ablation})
    assert np.isfinite(result.scores()["confidence"]).all()
    assert not result.embeddings().equals(uninterrupted.embeddings())


@pytest.mark.parametrize("attributes", [None, [("city0", "area", "3")]], ids=["none", "one"])
def test_uniform_errors_are_found_with_no_attributes_or_few(tmp_path, attributes):
    planted = aeke.corrupt(generate_world(people=600), kind="uniform")
    result = aeke.audit(planted.triples, tmp_path, attributes=attributes, method="aeke")
    assert result.evaluate(errors=planted.errors)["auc"] > 0.85


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "r", "b")],
        [("a", "a", "a")],
        [("a", "r", "b"), ("c", "r", "d")],
        [(a, "r", b) for a in "xyz" for b in "xyz"],
    ],
    ids=["one triple", "one self-loop", "no neighbours", "no possible negative"],
)
@pytest.mark.parametrize("options", [{"method": "aeke"}, {}], ids=["aeke", "default"])
def test_the_smallest_graphs_are_ranked(tmp_path, rows, options):
    scores = aeke.audit(rows, tmp_path, **options).scores()
    assert sorted(get_named_triples(scores)) == rows
    assert all(0 <= value <= 1 for value in scores["confidence"].to_pylist())


def test_the_schedule_grows_with_the_graph():
    small, medium, huge = (TrainConfig().build_schedule(size) for size in (10**3, 3 * 10**5, 10**9))
    assert small.epochs > medium.epochs == huge.epochs
    assert small.micro_batch < medium.micro_batch
    assert huge.micro_batches >= 64 > medium.micro_batches > small.micro_batches
    assert TrainConfig().get_learning_rate(medium) > TrainConfig().get_learning_rate(small)
