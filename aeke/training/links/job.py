"""Train an embedding on a stored graph, and load it back from a version."""

from dataclasses import asdict, replace

import msgspec
import numpy as np
import torch

from aeke.engines.runner import Runner
from aeke.graph.changes import Changes
from aeke.graph.relation_groups import load_relation_index
from aeke.graph.stored import StoredGraph
from aeke.models.aeke import Aeke
from aeke.models.batch import Collator
from aeke.models.config import ModelConfig
from aeke.models.embedding import Embedding
from aeke.models.links import LinkModel
from aeke.models.scoring.function import ScoringFunction
from aeke.models.scoring.table import FUNCTIONS
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import EmbeddingMetadata, TrainMetadata
from aeke.training.checkpoints import EPOCHS_KEY, Checkpoint, State
from aeke.training.distributed import SINGLE_CPU, DistributedContext, select_device
from aeke.training.initial_vectors import iterate_initial_blocks
from aeke.training.job import TrainingJob
from aeke.training.links.config import LinkConfig
from aeke.training.links.sampler import TrainingGraph, ViewSource
from aeke.training.links.trainer import HISTORY_KEY, LinkTrainer
from aeke.training.loop import run_training_loop
from aeke.training.paper.trainer import create_paper_model
from aeke.training.stored_model import read_dense_state, seed_torch, select_prefix
from aeke.training.stored_vectors import ENTITIES, get_link_metadata, load_entity_embeddings
from aeke.training.warm_start import extend_dense_state

# The learning rates decayed to zero in the previous run, so a warm start restores a part of them.
WARM_START_EPOCHS, WARM_START_ENTITY_SCALE, WARM_START_DENSE_SCALE = 6, 0.3, 0.05


class LinkTrainingJob(TrainingJob[LinkConfig]):
    """With a `warm_start`, `config` must have the previous model's settings and its `dim`."""

    def run(self, runner: Runner) -> Output:
        self._create_function()  # validates `dim` before any launch
        return super().run(runner)

    def __call__(self) -> None:
        config = _get_warm_start_config(self.config) if self.warm_start else self.config
        graph, rows = StoredGraph(self.manifest), self.select_rows()
        trainer = create_link_trainer(graph, config, self.model_config, self.seed, rows)
        run_training_loop(trainer, self.directory, self.checkpoint_seconds)

    def create_output(self, files: list[Location], metadata: TrainMetadata, state: State) -> Output:
        previous = get_link_metadata(self.warm_start.previous) if self.warm_start else None
        embedding = previous or EmbeddingMetadata(
            model=self.config.model,
            dim=self._create_function().dim,
            epochs=int(state[EPOCHS_KEY]),
            held_out_mrr=[round(mrr, 4) for mrr in state[HISTORY_KEY].tolist()],
            seed=self.seed,
            settings=asdict(self.config),
        )
        return Output({"embedding": files}, msgspec.structs.replace(metadata, embedding=embedding))

    def write_initial_checkpoint(self, changes: Changes) -> None:
        function = self._create_function()
        views = None
        if self.config.views:
            views = _create_view_model(changes.graph, self.model_config, function.dim, self.seed)
        previous = read_dense_state(changes.before.manifest, "embedding")
        state = extend_dense_state(previous, LinkModel(function, 0, 0, views))
        state |= {HISTORY_KEY: torch.empty(0), EPOCHS_KEY: torch.tensor(WARM_START_EPOCHS)}
        function.load_state_dict(select_prefix(state, "model/function."))
        blocks = iterate_initial_blocks(changes, "embedding", function.build_queries, self.seed)
        Checkpoint(self.directory, 0).save(state, {ENTITIES: blocks}, SINGLE_CPU)

    def _create_function(self) -> ScoringFunction:
        return _create_function(StoredGraph(self.manifest), self.config, self.seed)


def create_link_trainer(
    graph: StoredGraph,
    config: LinkConfig,
    view_config: ModelConfig,
    seed: int,
    rows: np.ndarray | None = None,
) -> LinkTrainer:
    """Weight the triples by the version's "weights" table, or else by the screen's confidences."""
    function = _create_function(graph, config, seed)
    weights = None
    views = None
    if config.weights:
        table = "weights" if graph.manifest.get_files("weights") else "screen"
        weights = graph.load_confidences(table)
    if config.views:
        model = _create_view_model(graph, view_config, function.dim, seed)
        confidence = np.broadcast_to(np.float32(1), graph.size) if weights is None else weights
        attributes = graph.attributes if model.attributes else None
        views = ViewSource(model, Collator(confidence, attributes, view_config.max_attributes))
    training_graph = TrainingGraph(graph.incidence, load_relation_index(graph), weights, rows)
    context = DistributedContext.get_current()
    return LinkTrainer(training_graph, function, config, seed, context, views)


def load_embedding(manifest: Manifest) -> Embedding:
    """Return the version's embedding: the embedding trainer's, or the paper's model's TransE."""
    graph = StoredGraph(manifest)
    state = read_dense_state(manifest, "embedding")
    vectors = load_entity_embeddings(manifest)
    if metadata := get_link_metadata(manifest):
        name = metadata.model
        parameters = select_prefix(state, "model/function.")
    else:
        forward = state["model/relations"]
        name = "transe"
        parameters = {"relations": torch.hstack([forward, -forward])}
    function = _create_function(graph, LinkConfig(name, dim=vectors.shape[1]), 0)
    function.load_state_dict(parameters)
    return Embedding(function.to(select_device()), vectors, graph.incidence)


def _create_function(graph: StoredGraph, config: LinkConfig, seed: int) -> ScoringFunction:
    function_type = FUNCTIONS[config.model]
    dim = config.select_dim(graph.entities, function_type.default_dim)
    with seed_torch(seed):
        return function_type(graph.relations, dim)


def _create_view_model(graph: StoredGraph, config: ModelConfig, dim: int, seed: int) -> Aeke:
    config = replace(config, dim=dim, losses=("local_global", "structure_attribute"))
    return create_paper_model(graph, config, seed)


def _get_warm_start_config(config: LinkConfig) -> LinkConfig:
    rate = config.learning_rate or FUNCTIONS[config.model].default_learning_rate
    return replace(
        config,
        epochs=WARM_START_EPOCHS,
        held_out=0,
        learning_rate=WARM_START_ENTITY_SCALE * rate,
        relation_learning_rate=WARM_START_DENSE_SCALE * config.relation_learning_rate,
        layer_learning_rate=WARM_START_DENSE_SCALE * config.layer_learning_rate,
    )
