"""The steps of a single GPU, run on the CPU. See cuda_emulation for what a capture checks."""

from collections import Counter

import numpy as np
import pytest
import torch

import aeke
from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.graph.stored import StoredGraph
from aeke.models import attributes, operators
from aeke.models.batch import Collator
from aeke.models.config import ModelConfig
from aeke.training.config import Schedule, TrainConfig
from aeke.training.cuda_graph import CudaGraphStep
from aeke.training.device_sampling import EpochShuffler
from aeke.training.distributed import DistributedContext
from aeke.training.links.config import MODELS, LinkConfig
from aeke.training.links.job import create_link_trainer
from aeke.training.paper.device_sampler import DeviceSampler
from aeke.training.paper.scorer import PaperScorer
from aeke.training.paper.trainer import PaperTrainer, create_paper_model
from tests.graphs import generate_world, get_attribute_rows
from tests.training.cuda_emulation import emulate_cuda_graphs

ROWS = generate_world(people=120)
HELD_OUT = [row for row in ROWS if row[1] in ("lives_in", "citizen_of")][::9]
SAMPLED_SOFTMAX = "aeke.training.links.device_sampler.MAX_LOGITS", 0


@pytest.fixture(autouse=True)
def device_path(monkeypatch, no_gpu):
    """Sample in torch, without embedding_bag, under bfloat16 autocast."""

    def autocast_bfloat16(device, enabled=True):
        return torch.autocast("cpu", torch.bfloat16, enabled=enabled, cache_enabled=False)

    monkeypatch.setattr(DistributedContext, "can_sample_on_device", lambda self, size: True)
    for module in (attributes, operators):
        monkeypatch.setattr(module, "supports_embedding_bag", lambda values: False)
    for module in ("links.trainer", "paper.trainer", "paper.scorer"):
        monkeypatch.setattr(f"aeke.training.{module}.autocast_bfloat16", autocast_bfloat16)


def assert_replay_matches_eager(create_trainer, monkeypatch):
    """Train for two short epochs, so that the rows, keys, weights and learning rate all change."""
    trainers = [create_trainer()]
    emulate_cuda_graphs(monkeypatch)
    trainers.append(create_trainer())
    for trainer in trainers:
        trainer.load_state(None)
        for step in range(2 * trainer.schedule.steps_per_epoch):
            trainer.train_step(step)
            if step == trainer.schedule.steps_per_epoch - 1:
                trainer.end_epoch()
    assert trainers[0].schedule.steps_per_epoch > 4  # the capture is in the first epoch
    assert [trainer.device_step.is_captured for trainer in trainers] == [False, True]
    torch.testing.assert_close(*(trainer.model.state_dict() for trainer in trainers))


@pytest.mark.parametrize(
    ("model", "is_sampled"), [*((model, False) for model in MODELS), ("complex", True)]
)
def test_the_embedding_step_is_static_and_never_reads_back(
    prepared, monkeypatch, model, is_sampled
):
    if is_sampled:
        monkeypatch.setattr(*SAMPLED_SOFTMAX)
    graph, config = StoredGraph(prepared), LinkConfig(model, dim=8, epochs=3, held_out=20)
    assert_replay_matches_eager(
        lambda: create_link_trainer(graph, config, ModelConfig(), 0), monkeypatch
    )


def test_the_paper_s_step_is_static_and_never_reads_back(prepared, monkeypatch, tmp_path):
    settings = ModelConfig(dim=8, width=4), TrainConfig(), 0, tmp_path
    assert_replay_matches_eager(lambda: PaperTrainer(StoredGraph(prepared), *settings), monkeypatch)


@pytest.mark.parametrize("is_sampled", [False, True], ids=["all entities", "sampled softmax"])
def test_the_device_step_predicts_held_out_tails(tmp_path, monkeypatch, is_sampled):
    if is_sampled:
        monkeypatch.setattr(*SAMPLED_SOFTMAX)
        monkeypatch.setattr("aeke.training.links.device_sampler.NEGATIVE_COUNT", 64)
    result = aeke.prepare_graph([row for row in ROWS if row not in HELD_OUT], tmp_path)
    result = result.train({"links": {"dim": 16}}, model="complex", epochs=15)
    assert result.evaluate(links=HELD_OUT)["tail_mrr"] > 0.8


def test_the_paper_s_model_detects_errors_and_scores_as_on_the_host(tmp_path, monkeypatch):
    planted = aeke.corrupt(generate_world(people=300), kind="uniform")
    options = {"attributes": get_attribute_rows(ROWS), "config": {"model": {"width": 4}}}
    result = aeke.audit(planted.triples, tmp_path, method="aeke", epochs=6, **options)
    assert result.evaluate(errors=planted.errors)["auc"] > 0.85

    scorer = PaperScorer(result.manifest)
    inputs = scorer.graph.incidence.triples, np.arange(scorer.graph.size)
    steps = []
    emulate_cuda_graphs(monkeypatch)
    monkeypatch.setattr("aeke.training.paper.scorer.BATCH_SIZE", 200)
    monkeypatch.setattr(
        "aeke.training.paper.scorer.CudaGraphStep",
        lambda *arguments: steps.append(CudaGraphStep(*arguments)) or steps[0],
    )
    replayed = scorer(*inputs)
    assert steps[0].is_captured
    stored = result.manifest.read("scores")["confidence"].to_numpy()
    np.testing.assert_allclose(replayed["confidence"], stored, atol=1e-3)
    monkeypatch.setattr(DistributedContext, "can_sample_on_device", lambda self, size: False)
    on_host = scorer(*inputs)
    np.testing.assert_allclose(replayed["lt"], on_host["lt"], atol=1e-6)
    assert np.corrcoef(replayed["confidence"], on_host["confidence"])[0, 1] > 0.9


@pytest.mark.parametrize("anchor_count", [1, 12], ids=["a pair per item", "all pairs"])
def test_with_a_full_fanout_the_device_batch_has_the_host_batch_s_loss(tmp_path, anchor_count):
    rows = [(f"e{i}", f"r{i % 7}", f"e{i + 1}") for i in range(14)] + [("e3", "r0", "e9")]
    sides = [(f"e{i}", f"a{i + j}") for i in range(15) for j in range(i % 3)] + [("e0", "a0")]
    sides += [("e14", f"b{i}") for i in range(80)]  # more than max_attributes
    graph = StoredGraph(aeke.prepare_graph(rows, tmp_path, attributes=sides).manifest)
    torch.manual_seed(0)
    model = create_paper_model(graph, ModelConfig(dim=8, width=4), 0)
    table, confidence = torch.randn(graph.entities, 8), torch.rand(graph.size)
    rows, fanout = np.arange(anchor_count), (4, 4)
    anchors = graph.incidence.triples[rows].astype(int)
    negatives = graph.negatives[rows].astype(int)
    negatives[0, 2] = -1

    sample = sample_neighbourhood(graph.incidence, anchors, rows, 0 * rows, fanout)
    host_batch = Collator(confidence.numpy(), graph.attributes, 2)(sample, negatives)
    inputs = *map(torch.from_numpy, (anchors, rows, negatives)), fanout, torch.tensor(5)
    device_batch = DeviceSampler(graph, confidence, 2).sample_batch(*inputs)
    members = torch.from_numpy(rows[None])
    torch.testing.assert_close(
        *(model(table[batch.entities], batch, members) for batch in (device_batch, host_batch)),
        rtol=1e-4,
        atol=1e-5,
    )


def test_a_hub_s_other_triples_are_sampled_about_equally_often(tmp_path):
    rows = [("hub", "r", f"leaf{i}") for i in range(11)]
    graph = StoredGraph(aeke.prepare_graph(rows, tmp_path).manifest)
    sampler, row = DeviceSampler(graph, torch.arange(11.0), None), torch.tensor([0])
    counts = Counter()
    for key in torch.arange(1000):
        batch = sampler.sample_batch(sampler.triples[row], row, row[:0][None], (4, 2), key)
        neighbours = batch.confidence[batch.first[batch.first >= 0]].tolist()  # their rows
        assert len(set(neighbours)) == 2
        counts.update(neighbours)
    assert set(counts) == set(range(1, 11))
    # 182 are expected, standard deviation 12. The spare draw adds 91 to each of two rows.
    assert all(140 < count < 330 for count in counts.values())


def test_an_epoch_has_every_row_in_a_new_order():
    rows = torch.arange(100, 200)
    shuffler = EpochShuffler(rows, Schedule(2, 7, 4, 4), 0)
    first, second = (
        torch.cat([shuffler.get_batch_rows(step) for step in range(start, start + 7)])
        for start in (0, 7)
    )
    assert set(first.tolist()) == set(second.tolist()) == set(rows.tolist())
    assert abs(np.corrcoef(first[:100].argsort(), second[:100].argsort())[0, 1]) < 0.3
