"""Two gloo workers against a single process."""

import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

import aeke
from aeke.graph.stored import StoredGraph
from aeke.models.config import ModelConfig
from aeke.store.location import Location
from aeke.training.checkpoints import Checkpoint
from aeke.training.config import TrainConfig
from aeke.training.links.config import MODELS, LinkConfig
from aeke.training.links.job import create_link_trainer
from aeke.training.paper.trainer import PaperTrainer
from tests.graphs import generate_world, get_attribute_rows

pytestmark = [pytest.mark.timeout(300), pytest.mark.usefixtures("no_gpu")]

# Three micro-batches or groups divide unevenly between two workers, and one leaves a worker idle.
PAPER_CASES = {f"paper-{count}": count for count in (3, 1)}
LINK_CASES = {f"{model}-views": {"model": model, "groups": 3, "views": True} for model in MODELS}
LINK_CASES |= {model: {"model": model, "groups": 1} for model in ("complex", "conve")}


def scatter_shard(table, indices, gradients):
    """Return the gradient of the whole table that this worker's shard holds."""
    ids = torch.tensor([i for _, rows in table.layout.iterate_owned(table.context) for i in rows])
    zeros = torch.zeros(table.layout.row_count, gradients.shape[1])
    return zeros.index_copy(0, ids[indices], gradients)


def create_paper_trainer(manifest, directory, **settings):
    scratch_directory, config = Path(tempfile.mkdtemp(dir=directory)), TrainConfig(**settings)
    return PaperTrainer(StoredGraph(manifest), ModelConfig(), config, 0, scratch_directory)


def compute_gradients(manifest, case, directory):
    """Return the first step's gradients. Those under "entities" are only this worker's part."""
    if case in PAPER_CASES:
        trainer = create_paper_trainer(manifest, directory, micro_batches=PAPER_CASES[case])
        trainer.load_state(None)
        entities = scatter_shard(trainer.table, *trainer.compute_gradients(0))
        dense = {name: parameter.grad for name, parameter in trainer.model.named_parameters()}
        return dense | {"entities": entities}
    config = LinkConfig(dim=16, group=16, negatives=8, held_out=20, **LINK_CASES[case])
    trainer = create_link_trainer(StoredGraph(manifest), config, ModelConfig(), 0)
    trainer.load_state(None)
    gradients = trainer.compute_gradients(0)
    mrr = trainer.validation.compute_mrr(trainer.model.function, trainer.entities)
    return {name: values.contiguous() for name, (_, values) in gradients.items()} | {
        "entities": scatter_shard(trainer.entities, *gradients["entities"]),
        "mrr": torch.tensor(mrr),
    }


def train_until(manifest, checkpoint, end_step, directory):
    trainer = create_paper_trainer(manifest, directory)
    trainer.load_state(checkpoint)
    for step in range(checkpoint.step if checkpoint else 0, end_step):
        trainer.train_step(step)
    return trainer


def get_state(trainer):
    trainer.confidences.merge_workers()
    table = trainer.table
    return table.weights, table.squares, trainer.model.state_dict(), trainer.confidences.current


def run_worker(rank, manifest, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    rendezvous = f"file://{directory}/rendezvous"
    dist.init_process_group("gloo", rendezvous, timedelta(minutes=2), rank=rank, world_size=2)
    for case in PAPER_CASES | LINK_CASES:
        gradients = compute_gradients(manifest, case, directory)
        safetensors.torch.save_file(gradients, directory / f"{rank}-{case}.safetensors")
    checkpoint = Checkpoint(Location.of(directory / "model"), 2)
    train_until(manifest, None, 2, directory).save_state(checkpoint)
    states = [get_state(train_until(manifest, start, 4, directory)) for start in (checkpoint, None)]
    torch.save(states, directory / f"{rank}-states.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("workers"), generate_world(people=1500)
    manifest = aeke.prepare_graph(
        rows, directory / "w", attributes=get_attribute_rows(rows)
    ).manifest
    torch.multiprocessing.spawn(run_worker, (manifest, directory), nprocs=2, daemon=True)
    return manifest, directory


def test_one_process_resumes_from_two_workers_checkpoint(two_workers, tmp_path):
    manifest, directory = two_workers
    checkpoint = Checkpoint.find_latest(Location.of(directory / "model"))
    assert checkpoint.step == 2
    resumed, expected = (
        get_state(train_until(manifest, start, 4, tmp_path)) for start in (checkpoint, None)
    )
    torch.testing.assert_close(resumed, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rank", [0, 1])
def test_two_workers_resume_exactly_from_their_checkpoint(two_workers, rank):
    resumed, expected = torch.load(two_workers[1] / f"{rank}-states.pt")
    torch.testing.assert_close(resumed, expected, rtol=0, atol=0)


@pytest.mark.parametrize("case", PAPER_CASES | LINK_CASES)
def test_two_workers_give_one_process_s_gradients(two_workers, case, tmp_path):
    manifest, directory = two_workers
    expected = compute_gradients(manifest, case, tmp_path)
    first, second = (
        safetensors.torch.load_file(directory / f"{rank}-{case}.safetensors") for rank in (0, 1)
    )
    shards = first.pop("entities"), second.pop("entities")
    assert all(shard.abs().sum() > 0 for shard in shards)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    rtol, atol = (1e-4, 1e-6) if case in PAPER_CASES else (1e-3, 1e-4)
    torch.testing.assert_close(first | {"entities": sum(shards)}, expected, rtol=rtol, atol=atol)
