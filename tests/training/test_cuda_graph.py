import itertools

import pytest
import torch

from aeke.training.cuda_graph import CudaGraphStep
from aeke.training.distributed import SINGLE_CPU
from tests.training.cuda_emulation import emulate_cuda_graphs


def run_accumulation(get_increment):
    """Add `get_increment([n, n])` to a total for n from 1 to 8. Return the step and the totals."""
    total = torch.zeros(2)

    def accumulate(values):
        return [total.add_(get_increment(values)).sum()]

    step = CudaGraphStep(accumulate, SINGLE_CPU, lambda: [total])
    return step, [step(torch.full((2,), float(n)))[0].item() for n in range(1, 9)]


EXPECTED_TOTALS = [n * (n + 1) for n in range(1, 9)]


def test_a_step_runs_eagerly_on_a_cpu():
    step, totals = run_accumulation(lambda values: values[0].item())
    assert (step.is_captured, totals) == (False, EXPECTED_TOTALS)


def test_each_call_runs_the_step_once_through_warmup_capture_and_replay(monkeypatch):
    emulate_cuda_graphs(monkeypatch)
    step, totals = run_accumulation(lambda values: values)
    assert (step.is_captured, totals) == (True, EXPECTED_TOTALS)
    with pytest.raises(ValueError, match="Expected an input of shape"):
        step(torch.ones(1))


@pytest.mark.parametrize(
    "get_increment",
    [lambda v: v[0].item(), lambda v: v[v >= 0], lambda v: v.unique(), lambda v: v.tolist()[0]],
    ids=["item", "mask", "unique", "tolist"],
)
def test_a_step_that_synchronises_stays_eager(monkeypatch, capsys, get_increment):
    emulate_cuda_graphs(monkeypatch)
    step, totals = run_accumulation(get_increment)
    assert (step.is_captured, totals) == (False, EXPECTED_TOTALS)
    assert "the capture failed" in capsys.readouterr().err


def test_a_step_whose_replay_differs_stays_eager(monkeypatch, capsys):
    emulate_cuda_graphs(monkeypatch)
    increments = itertools.chain([1, 2, 3, 4], [99], itertools.count(5))  # the capture takes 99
    step, totals = run_accumulation(lambda values: next(increments))
    assert (step.is_captured, totals) == (False, EXPECTED_TOTALS)
    assert "differed from the eager step" in capsys.readouterr().err
