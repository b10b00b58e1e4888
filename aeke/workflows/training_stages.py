"""The two stages that train embeddings. They import torch only when they run.

Each writes checkpoints to `output_directory`, and resumes from them when it is run again.
"""

from dataclasses import replace

from aeke import progress
from aeke.engines.runner import Runner
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.training.links.config import LinkConfig, build_audit_link_config
from aeke.training.stored_vectors import get_link_metadata
from aeke.workflows.config import Config
from aeke.workflows.link_weights import add_weights_table


def run_train_stage(
    manifest: Manifest,
    output_directory: Location,
    config: Config,
    runner: Runner,
    previous: Manifest | None = None,
) -> Output:
    """Train the paper's model if the scores use it, and otherwise ComplEx, weighted by the screen.

    A refresh passes the version to continue from as `previous`.
    """
    from aeke.training.paper.job import PaperTrainingJob
    from aeke.training.warm_start import WarmStart

    if previous is not None:
        previous = previous.without_stages("links")
    if config.uses_paper_model:
        settings = config.train, config.model, config.seed, config.run.checkpoint_seconds
        warm_start = WarmStart(previous, config.refresh.replay) if previous else None
        return PaperTrainingJob(manifest, output_directory, *settings, warm_start).run(runner)
    if previous is not None and get_link_metadata(previous) is None:
        progress.log_message(
            "The previous version's embedding is the TransE of release 0.2.0. This refresh trains "
            "ComplEx on the whole graph, once. Its vectors are not comparable with the old ones."
        )
        previous = None
    counts = (
        manifest.count_rows("triples"),
        manifest.count_rows("entities"),
        manifest.count_rows("relations"),
    )
    links = build_audit_link_config(*counts, config.train.epochs, config.model.dim)
    return _train_embedding(manifest, output_directory, config, runner, links, previous)


def run_links_stage(
    manifest: Manifest,
    output_directory: Location,
    config: Config,
    runner: Runner,
    links: LinkConfig,
    previous: Manifest | None = None,
) -> Output:
    """Train the model of `train --model` with the settings `links`, weighted by the scores.

    A refresh passes the version to continue from as `previous`, and that version's settings.
    """
    with add_weights_table(manifest, output_directory, links.weights) as weighted:
        return _train_embedding(weighted, output_directory, config, runner, links, previous)


def _train_embedding(
    manifest: Manifest,
    output_directory: Location,
    config: Config,
    runner: Runner,
    links: LinkConfig,
    previous: Manifest | None,
) -> Output:
    from aeke.training.links.job import LinkTrainingJob
    from aeke.training.warm_start import WarmStart

    warm_start = None
    if previous is not None and (metadata := get_link_metadata(previous)):
        links = replace(links, dim=metadata.dim)
        warm_start = WarmStart(previous, config.refresh.replay)
    settings = links, config.model, config.seed, config.run.checkpoint_seconds
    return LinkTrainingJob(manifest, output_directory, *settings, warm_start).run(runner)
