"""The base of the embedding jobs: the warm start, the launch and the final checkpoint."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from aeke.engines.runner import Runner
from aeke.errors import AekeError, require
from aeke.graph.changes import Changes
from aeke.models.config import ModelConfig
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import TrainMetadata
from aeke.training.checkpoints import EPOCHS_KEY, Checkpoint, State
from aeke.training.config import Schedule
from aeke.training.warm_start import WarmStart


class ScheduleConfig(Protocol):
    def build_schedule(self, triple_count: int, epoch_size: int | None = None) -> Schedule: ...


@dataclass(frozen=True)
class TrainingJob[Config: ScheduleConfig]:
    """`run` calls it in every worker. It resumes from the last checkpoint in `directory`."""

    manifest: Manifest
    directory: Location
    config: Config
    model_config: ModelConfig
    seed: int
    checkpoint_seconds: float
    warm_start: WarmStart | None = None

    def run(self, runner: Runner) -> Output:
        if self.warm_start and Checkpoint.find_latest(self.directory) is None:
            self.write_initial_checkpoint(self.warm_start.get_changes(self.manifest))
        runner.launch(self)
        size = self.manifest.count_rows("triples")
        rows = self.select_rows()
        schedule = self.config.build_schedule(size, None if rows is None else len(rows))
        checkpoint = Checkpoint.find_latest(self.directory)
        state = checkpoint.read_dense() if checkpoint else {}
        epochs = int(state.get(EPOCHS_KEY, schedule.epochs))
        if checkpoint is None or checkpoint.step != epochs * schedule.steps_per_epoch:
            raise AekeError(f"Training ended without a final checkpoint in {self.directory}.")
        require(
            all(tensor.isfinite().all() for tensor in state.values()),
            "Training diverged: a parameter is not finite. Lower the learning_rate setting.",
        )
        metadata = TrainMetadata(epochs=epochs, steps=checkpoint.step)
        return self.create_output(checkpoint.list_model_files(), metadata, state)

    def select_rows(self) -> np.ndarray | None:
        """Return the rows that a warm start trains on, or None for all."""
        if self.warm_start is None:
            return None
        batch_size = self.config.build_schedule(self.manifest.count_rows("triples")).batch_size
        return self.warm_start.select_rows(self.manifest, batch_size, self.seed)

    def __call__(self) -> None:
        raise NotImplementedError

    def write_initial_checkpoint(self, changes: Changes) -> None:
        """Write step 0 of a warm start, from the model of `changes.before`."""
        raise NotImplementedError

    def create_output(self, files: list[Location], metadata: TrainMetadata, state: State) -> Output:
        """Return the stage's output, from the final checkpoint's `files` and dense `state`."""
        raise NotImplementedError
