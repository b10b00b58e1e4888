"""The screen stage: prepare examples, train the network on them, and judge every triple."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aeke import progress
from aeke.engines.runner import Runner
from aeke.errors import require
from aeke.evidence.config import FusionConfig
from aeke.evidence.kinds import BATCH, CONFUSED
from aeke.evidence.network.calibration import calibrate_classes
from aeke.evidence.network.classes import select_classes
from aeke.evidence.network.collection import (
    BLOCK_TABLE,
    REAL_EXAMPLES_TABLE,
    BlockJudge,
    ScreenWriter,
    load_block_outputs,
)
from aeke.evidence.network.examples import ExampleBuilder, concatenate_examples
from aeke.evidence.network.fitted import (
    STATE_TABLE,
    FittedNetwork,
    get_count_tables,
    get_feature_state,
)
from aeke.evidence.network.group_calibration import calibrate_groups
from aeke.evidence.network.prevalence import MIN_TRIPLES
from aeke.evidence.network.training_set import TrainingSet
from aeke.evidence.network.update import update_network
from aeke.evidence.refresh import RefreshContext
from aeke.evidence.source import spread_indices
from aeke.evidence.state import load_state, read_arrays, save_state, write_arrays
from aeke.features.companions import Companions
from aeke.features.context import load_feature_context
from aeke.features.extractor import FeatureExtractor
from aeke.graph.domains import label_domains
from aeke.graph.pool import SourcePool
from aeke.graph.shards import map_shards
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import find_rule_problems
from aeke.store.cache import get_or_build_cache, load_array
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.training.checkpoints import Checkpoint
from aeke.training.loop import run_training_loop
from aeke.training.stored_model import select_prefix

LOCAL_PARTS = ("real", "single", "paired")
BLOCK_SHARES = {BATCH: 0.5, CONFUSED: 1.0}  # of `sample`: the entries of blocks of each kind
CORRUPTIONS_PER_TRIPLE, MIN_CORRUPTIONS = 4, 1000


def run_screen_stage(
    manifest: Manifest,
    directory: Location,
    runner: Runner,
    refresh: RefreshContext | None,
    config: FusionConfig,
    seed: int,
    checkpoint_seconds: float,
) -> Output:
    """Write the tables `network_state` and `screen`. A refresh keeps the previous network."""
    temporary, tables = directory / "temporary", dict[str, list[Location]]()
    if refresh:
        network, outgrown = update_network(manifest, refresh, seed)
        existing = refresh.previous.list_shards(STATE_TABLE)
    else:
        for problem in find_rule_problems(StoredGraph(manifest)):
            progress.log_message(str(problem))
        fit, existing = _NetworkFit(
            manifest, temporary, config, seed, checkpoint_seconds
        ).fit_features(directory)
        training_set, network = fit.train(runner)
        if manifest.count_rows("triples") <= 2 * config.sample:
            tables[REAL_EXAMPLES_TABLE] = [fit.get_example_file("real")]
        outgrown = np.empty(0, np.int64)

    tables[STATE_TABLE] = save_state(directory, network.to_state(), existing)
    judge = BlockJudge(manifest.with_running_stage("screen", directory, tables), temporary, refresh)
    partitions = judge.list_partitions()
    with progress.track_task("Judging", len(partitions)) as advance:
        tables[BLOCK_TABLE] = []
        for file in runner.map(judge, partitions):
            tables[BLOCK_TABLE].append(file)
            advance(1)
    if not refresh:
        outputs = load_block_outputs(
            StoredGraph(manifest.with_running_stage("screen", directory, tables))
        )
        network = calibrate_groups(network, training_set, outputs[1])
        uncalibrated, tables[STATE_TABLE] = (
            tables[STATE_TABLE],
            save_state(directory, network.to_state(), tables[STATE_TABLE]),
        )
        for file in set(uncalibrated) - set(tables[STATE_TABLE]):
            file.remove()
    writer = ScreenWriter(
        manifest.with_running_stage("screen", directory, tables), directory, refresh, outgrown
    )
    screen = map_shards("Screening", manifest, runner, writer)
    temporary.remove()
    return Output({STATE_TABLE: tables[STATE_TABLE], "screen": screen})


@dataclass(frozen=True)
class _NetworkFit:
    """It is sent to the workers, and finds its data through `manifest` and `directory`."""

    manifest: Manifest
    directory: Location
    config: FusionConfig
    seed: int
    checkpoint_seconds: float

    @property
    def group_kinds(self) -> list[str]:
        """A very small graph has too few true groups to tell from the planted ones."""
        is_large = self.manifest.count_rows("triples") >= MIN_TRIPLES
        return [kind for kind in BLOCK_SHARES if is_large and kind in self.config.probes]

    def fit_features(self, stage_directory: Location) -> tuple["_NetworkFit", list[Location]]:
        """Fit and store the count tables. Return a fit whose manifest has them, and their files."""
        progress.log_message("Counting the graph's patterns")
        graph, rng = StoredGraph(self.manifest), np.random.default_rng([self.seed, 0])
        context, pools = load_feature_context(graph), self._build_pools()
        extractor = FeatureExtractor.fit(
            context, self.config.feature_groups, pools["domain"], graph.incidence, rng
        )
        state = get_feature_state(extractor, Companions.fit(context.graph, pools["graph"]))
        files = save_state(stage_directory, state)
        return replace(
            self,
            manifest=self.manifest.with_running_stage(
                "screen", stage_directory, {STATE_TABLE: files}
            ),
        ), files

    def train(self, runner: Runner) -> tuple[TrainingSet, FittedNetwork]:
        progress.log_message("Planting errors to learn from")
        runner.start_training_workers()
        list(runner.map(self.write_examples, [*LOCAL_PARTS, *self.group_kinds]))
        runner.launch(self.run_worker)
        checkpoint, training_set = Checkpoint.find_latest(self.directory), self.load_training_set()
        assert checkpoint is not None
        state = select_prefix(checkpoint.read_dense(), "model/")
        require(
            all(tensor.isfinite().all() for tensor in state.values()),
            "The detector's training diverged: a parameter is not finite. Try another seed.",
        )
        network = training_set.create_network(state)
        return training_set, calibrate_classes(network, training_set)

    def get_example_file(self, name: str) -> Location:
        return self.directory / f"examples/{name}.safetensors"

    def write_examples(self, part: str) -> None:
        if self.get_example_file(part).exists():  # from an interrupted run
            return
        builder, size = self._create_builder(), self.manifest.count_rows("triples")
        rng = np.random.default_rng([self.seed, 1, [*LOCAL_PARTS, *BLOCK_SHARES].index(part)])
        count = min(self.config.sample, CORRUPTIONS_PER_TRIPLE * size + MIN_CORRUPTIONS)
        if part == "real":
            # All of a graph that is not much larger than the sample, since judging needs them too.
            limit = self.config.sample * (2 if size <= 2 * self.config.sample else 1)
            examples = builder.build_real_examples(spread_indices(size, limit))
        elif part == "single":
            examples = builder.build_single_examples(count, rng)
        elif part == "paired":
            examples = builder.build_pair_examples(count, rng)
        else:
            examples = builder.build_block_examples(part, int(BLOCK_SHARES[part] * count), rng)
        write_arrays(self.get_example_file(part), examples)

    def run_worker(self) -> None:
        trainer = self.load_training_set().create_trainer(self.config.steps, self.seed)
        run_training_loop(trainer, self.directory, self.checkpoint_seconds)

    def load_training_set(self) -> TrainingSet:
        real, *corruptions = (read_arrays(self.get_example_file(part)) for part in LOCAL_PARTS)
        blocks = {kind: read_arrays(self.get_example_file(kind)) for kind in self.group_kinds}
        builder = self._create_builder()
        examples = real, concatenate_examples(corruptions), blocks
        return TrainingSet.assemble(
            builder.extractor, builder.companions, builder.classes, self.config, *examples
        )

    def _create_builder(self) -> ExampleBuilder:
        graph, state, pools = (
            StoredGraph(self.manifest),
            load_state(self.manifest, STATE_TABLE),
            self._build_pools(),
        )
        context = load_feature_context(graph)
        groups = FeatureExtractor.select_groups(context, self.config.feature_groups)
        extractor = FeatureExtractor(context, groups, get_count_tables(state))
        classes = select_classes(self.config.probes, pools)
        return ExampleBuilder(
            extractor,
            graph.incidence,
            pools,
            Companions(**state["companions"]),
            classes,
        )

    def _build_pools(self) -> dict[str, SourcePool]:
        context = load_feature_context(StoredGraph(self.manifest))
        incidence = context.graph.to_incidence(context.triples)

        def build(directory: Path) -> None:
            np.save(
                directory / "labels.npy", label_domains(incidence, np.random.default_rng(self.seed))
            )

        directory = get_or_build_cache(self.manifest, "prepare", f"domains-{self.seed}", build)
        pool = SourcePool.from_graph(
            incidence, np.random.default_rng([self.seed, 2]), context.entities.words
        )
        return {"graph": pool, "domain": pool.restrict_to_domains(load_array(directory, "labels"))}
