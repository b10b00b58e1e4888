import numpy as np
import torch

from aeke.models.detector import DetectorShape, GlobalViewShape
from aeke.store.location import Location
from aeke.training.checkpoints import Checkpoint
from aeke.training.detector import (
    MIN_LARGE_BATCH_SIZE,
    BlockExamples,
    DetectorSchedule,
    DetectorTrainer,
    LocalExamples,
    compute_mixture_losses,
    create_detector,
)
from aeke.training.muon import orthogonalize
from tests.training.cuda_emulation import emulate_cuda_graphs

GLOBAL_VIEWS = {"batch": GlobalViewShape(1, -2.0), "confused": GlobalViewShape(2, 30.0)}
SHAPE = DetectorShape(6, 4, 2, 2, 2, 3, 2, 8, 8, GLOBAL_VIEWS)
SCHEDULE = DetectorSchedule(
    steps=8, batch_size=MIN_LARGE_BATCH_SIZE, block_rows={"batch": 1, "confused": 2}
)


def create_trainer():
    generator = torch.Generator().manual_seed(0)

    def draw_integers(high, *shape):
        return torch.randint(high, shape, generator=generator)

    def draw_floats(*shape):
        return torch.randn(shape, generator=generator).half()

    local = LocalExamples(draw_floats(90, 6), draw_integers(2, 90), draw_integers(3, 90))
    ties = draw_integers(256, 9, 8, 2)
    inputs = draw_floats(9, 8, 6), draw_integers(4, 9, 8), ties, draw_floats(9, 8, 3)
    blocks = {
        kind: BlockExamples(
            *map(torch.clone, inputs),
            draw_integers(3, 9, 8) - 1,
            torch.arange(9) % 3,
            torch.arange(9) % 2,
        )
        for kind in GLOBAL_VIEWS
    }
    detector = create_detector(SHAPE, local, torch.arange(6).flip(0), torch.arange(4), 2, seed=0)
    return DetectorTrainer(local, blocks, detector, SCHEDULE, seed=0)


def train(trainer, steps):
    for step in steps:
        trainer.train_step(step)
    return trainer.objective.state_dict()


def test_the_loss_treats_real_triples_as_a_mixture():
    """With odds 1/4 and a ratio of 6, real triples are (1 + 6/4) / (1 + 1/4) = 2 times as dense."""
    ratios, prior_logits = torch.tensor([[6.0], [6.0]]).log(), torch.tensor([0.25]).log()
    losses = compute_mixture_losses(ratios, torch.tensor([0, 1]), torch.zeros(2), prior_logits)
    np.testing.assert_allclose(losses, -np.log([2 / 8, 6 / 8]), rtol=1e-6)


def test_orthogonalization_keeps_singular_vectors_and_evens_out_singular_values():
    left, _, right = torch.linalg.svd(torch.randn(2, 5, 3), full_matrices=False)
    result = left.mT @ orthogonalize(left * torch.tensor([1, 0.3, 0.05]) @ right) @ right.mT
    torch.testing.assert_close(result, torch.eye(3).expand(2, 3, 3), rtol=0.35, atol=1e-3)


def test_a_step_has_static_shapes_and_reads_no_value_back(monkeypatch):
    expected = train(create_trainer(), range(SCHEDULE.steps))
    emulate_cuda_graphs(monkeypatch)
    trainer = create_trainer()
    torch.testing.assert_close(train(trainer, range(SCHEDULE.steps)), expected)
    assert trainer.device_step.is_captured


def test_resumed_training_equals_uninterrupted_training(tmp_path):
    first = create_trainer()
    resumed = create_trainer()
    checkpoint = Checkpoint(Location.of(tmp_path), 3)
    train(first, range(3))
    first.save_state(checkpoint)
    resumed.load_state(checkpoint)
    steps = range(3, SCHEDULE.steps)
    torch.testing.assert_close(train(resumed, steps), train(first, steps), rtol=0, atol=0)
