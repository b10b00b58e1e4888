"""The `train` stage of `--method aeke`."""

from pathlib import Path

import torch

from aeke.graph.changes import Changes
from aeke.graph.stored import StoredGraph
from aeke.store.cache import create_scratch_directory
from aeke.store.location import Location
from aeke.store.manifest import Output
from aeke.store.metadata import TrainMetadata
from aeke.training.checkpoints import Checkpoint, State
from aeke.training.config import TrainConfig
from aeke.training.distributed import SINGLE_CPU
from aeke.training.initial_vectors import iterate_initial_blocks
from aeke.training.job import TrainingJob
from aeke.training.loop import run_training_loop
from aeke.training.paper.confidences import iterate_initial_confidences
from aeke.training.paper.trainer import PaperTrainer, create_paper_model
from aeke.training.stored_model import read_dense_state
from aeke.training.stored_vectors import CONFIDENCES, ENTITIES
from aeke.training.warm_start import extend_dense_state


class PaperTrainingJob(TrainingJob[TrainConfig]):
    def __call__(self) -> None:
        graph = StoredGraph(self.manifest)
        settings = (self.model_config, self.config, self.seed)
        with create_scratch_directory(self.manifest.root) as scratch_directory:
            trainer = PaperTrainer(graph, *settings, Path(scratch_directory), self.select_rows())
            run_training_loop(trainer, self.directory, self.checkpoint_seconds)

    def create_output(self, files: list[Location], metadata: TrainMetadata, state: State) -> Output:
        return Output({"detector": files, "embedding": files}, metadata)

    def write_initial_checkpoint(self, changes: Changes) -> None:
        model = create_paper_model(changes.graph, self.model_config, self.seed)
        dense = extend_dense_state(read_dense_state(changes.before.manifest, "detector"), model)
        forward = dense["model/relations"]
        translations = torch.stack([forward, -forward], 1).flatten(0, 1)
        blocks = {
            ENTITIES: iterate_initial_blocks(
                changes, "detector", lambda vectors, ids: vectors + translations[ids], self.seed
            ),
            CONFIDENCES: iterate_initial_confidences(changes),
        }
        Checkpoint(self.directory, 0).save(dense, blocks, SINGLE_CPU)
