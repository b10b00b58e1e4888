"""The training loop. It is plain torch.distributed: a launcher only starts and restarts it."""

import time
from contextlib import nullcontext
from typing import Protocol

import torch

from aeke import progress
from aeke.store.location import Location
from aeke.training.checkpoints import Checkpoint
from aeke.training.distributed import DistributedContext

# The workers' clocks differ, so they agree by an all-reduce on whether a checkpoint is due.
CHECKPOINT_POLL_STEPS = 16
MAX_CHECKPOINT_TIME_FRACTION = 0.05  # of the training time, which matters for a large table


class StepCounts(Protocol):
    @property
    def steps(self) -> int: ...

    @property
    def steps_per_epoch(self) -> int: ...


class Trainable(Protocol):
    """What the loop needs of a trainer."""

    @property
    def context(self) -> DistributedContext: ...

    @property
    def schedule(self) -> StepCounts:
        """`end_epoch` may reduce its `steps`."""

    def load_state(self, checkpoint: Checkpoint | None) -> None:
        """Restore the state from `checkpoint`, or initialise it if there is none."""

    def train_step(self, step: int) -> None:
        """Train on this worker's part of a batch that only the seed and `step` decide."""

    def end_epoch(self) -> None: ...

    def save_state(self, checkpoint: Checkpoint) -> None: ...


def run_training_loop(trainer: Trainable, directory: Location, checkpoint_seconds: float) -> None:
    """Resume from the last checkpoint in `directory`, and leave the final one there.

    Every worker must call it. Checkpoints are at least `checkpoint_seconds` apart.
    """
    context = trainer.context
    checkpoint = Checkpoint.find_latest(directory)
    trainer.load_state(checkpoint)
    step = checkpoint.step if checkpoint else 0
    step_count = trainer.schedule.steps
    task = progress.track_task("Training", step_count, step)
    progress_per_step = 1.0
    if step and context.rank == 0:
        progress.log_message(f"Resuming training at step {step:,} of {step_count:,}")
    deadline = time.monotonic() + checkpoint_seconds
    with task if context.rank == 0 else nullcontext(lambda amount: None) as advance:
        while step < step_count:
            trainer.train_step(step)
            advance(progress_per_step)
            step += 1
            if step % trainer.schedule.steps_per_epoch == 0:
                trainer.end_epoch()
            if trainer.schedule.steps != step_count:
                progress_per_step *= (step_count - step) / (trainer.schedule.steps - step)
                step_count = trainer.schedule.steps
            is_polling = step % CHECKPOINT_POLL_STEPS == 0
            if step == step_count or (is_polling and _has_expired(deadline, context)):
                start_time = time.monotonic()
                trainer.save_state(Checkpoint(directory, step))
                interval = (time.monotonic() - start_time) / MAX_CHECKPOINT_TIME_FRACTION
                deadline = time.monotonic() + max(checkpoint_seconds, interval)


def _has_expired(deadline: float, context: DistributedContext) -> bool:
    """Return whether `deadline` has passed on any worker."""
    return bool(context.all_reduce_max(torch.tensor([float(time.monotonic() >= deadline)])))
