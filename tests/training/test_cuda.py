"""CUDA against the CPU. The tolerances allow for bfloat16, and for other sampled neighbours."""

import numpy as np
import pytest
import torch

import aeke
from tests.graphs import generate_world, get_attribute_rows

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.timeout(600),
]

ROWS = generate_world(people=1500)
HELD_OUT = [row for row in ROWS if row[1] == "lives_in"][:50]
CONFIG = {"method": "aeke", "train": {"epochs": 1, "micro_batch": 256}}
MEMORY_FRACTION = "aeke.training.distributed.MAX_GPU_MEMORY_FRACTION"


def compute_confidences(output_directory, **options):
    options |= {"attributes": get_attribute_rows(ROWS), "config": CONFIG}
    scores = aeke.audit(ROWS, output_directory, **options).manifest.read("scores")
    return scores["confidence"].to_numpy()


def compute_cpu_confidences(output_directory, samples_on_device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setattr(
            "aeke.training.distributed.DistributedContext.can_sample_on_device",
            lambda self, size: samples_on_device,
        )
        return compute_confidences(output_directory)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=0.01)
    assert np.corrcoef(actual, expected)[0, 1] > 0.98


@pytest.mark.parametrize("fits", [True, False], ids=["on the GPU", "in host memory"])
def test_a_gpu_gives_the_cpu_s_confidences(fits, tmp_path, monkeypatch, capsys):
    expected = compute_cpu_confidences(tmp_path / "cpu", fits)
    monkeypatch.setattr(MEMORY_FRACTION, 0.5 if fits else 0.0)
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    assert_close(compute_confidences(tmp_path / "cuda"), expected)
    assert torch.cuda.max_memory_allocated() > initial_bytes
    assert "without a CUDA graph" not in capsys.readouterr().err


@pytest.mark.parametrize("fits", [True, False], ids=["on the GPU", "in host memory"])
@pytest.mark.parametrize("model", ["complex", "transe", "conve"])
def test_a_gpu_s_embedding_predicts_held_out_tails(model, fits, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(MEMORY_FRACTION, 0.5 if fits else 0.0)
    prepared = aeke.prepare_graph(sorted({*ROWS} - {*HELD_OUT}), tmp_path)
    assert prepared.train(model=model).evaluate(links=HELD_OUT)["tail_mrr"] > 0.8
    assert "without a CUDA graph" not in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_on_nccl_give_the_cpu_s_confidences(tmp_path):
    expected = compute_cpu_confidences(tmp_path / "cpu", False)
    assert_close(compute_confidences(tmp_path / "cuda", workers=2), expected)
