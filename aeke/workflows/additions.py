"""Run a refresh's stages on a batch of additions, in a scratch directory, and publish nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import pyarrow.parquet as pq

from aeke import progress
from aeke.engines.duckdb import duckdb_engine
from aeke.engines.runner import LocalRunner
from aeke.evidence.network.stage import run_screen_stage
from aeke.evidence.reference.stage import align_reference
from aeke.evidence.refresh import RefreshContext
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.prepare.shards import prepare_shards
from aeke.scoring.additions import AdditionScorer
from aeke.scoring.loader import load_scorer
from aeke.scoring.stage import fit_sources
from aeke.store.cache import create_scratch_directory, resolve_cache_directory
from aeke.store.location import Location
from aeke.store.manifest import CachedFile, File, Manifest, Output, Stage
from aeke.store.metadata import encode_metadata
from aeke.workflows.config import make_config
from aeke.workflows.run import ReadRequest
from aeke.workflows.statement_merge import merge_statements

NO_ROTATION = 1 << 62  # a rotation period so long that no unchanged triple is rescored


@contextmanager
def open_batch(
    manifest: Manifest, inputs: Inputs, read_config: ReadConfig
) -> Iterator[AdditionScorer]:
    """Yield the scorer of `manifest`'s graph with `inputs` added. It needs no lease."""
    fitted = _get_fitted(manifest)
    config = make_config(None, {}, manifest.config)
    with _open_scratch_root(manifest.root) as root:
        request = ReadRequest(inputs, is_refresh=True, is_edit=True, keeps_false_rows=True)
        tables, metadata = merge_statements(manifest, request, read_config, root / "read")
        output = Output(tables, msgspec.structs.replace(metadata, merge_key="batch"))
        draft = _add_stage(Manifest(root, manifest.config), "read", output)
        settings = replace(config.prepare, negatives=1), config.seed
        first_id = manifest.prepare_metadata.next_triple_id
        with duckdb_engine(root) as sql:
            output = prepare_shards(sql, draft, manifest, root / "prepare", *settings, first_id)
        yield _fit_scorer(_add_stage(draft, "prepare", output), fitted)


@contextmanager
def open_prepared_batch(prepared: Manifest, previous: Manifest) -> Iterator[AdditionScorer]:
    """Yield the scorer of the triples that a refresh's `prepared` graph adds to `previous`."""
    with _open_scratch_root(prepared.root) as root:
        draft = Manifest(root, previous.config)
        for name in ("read", "prepare"):
            draft = _share_stage(draft, name, prepared)
        yield _fit_scorer(draft, _get_fitted(previous))


def _get_fitted(manifest: Manifest) -> Manifest:
    """Return the manifest with the detector's state, which a version of 0.2.0 has in the cache."""
    if manifest.score_summary.abstention:
        progress.log_message(
            "The graph's audit could not count its errors, so flags on additions are less reliable."
        )
    return load_scorer(manifest).context.graph.manifest


def _fit_scorer(draft: Manifest, fitted: Manifest) -> AdditionScorer:
    config = make_config(None, {}, draft.config)
    refresh = RefreshContext(fitted, 1, NO_ROTATION)
    settings = config.fusion, config.seed, config.run.checkpoint_seconds
    screen = run_screen_stage(draft, draft.root / "screen", LocalRunner(), refresh, *settings)
    draft = _add_stage(draft, "screen", screen)
    if "reference" in fitted.stages:
        draft = _share_stage(draft, "reference", fitted)
        with duckdb_engine(draft.root) as sql:
            alignments = Output(align_reference(sql, draft, draft.root / "align"))
        draft = _add_stage(draft, "align", alignments)
    tables, _ = fit_sources(draft, draft.root / "score", fitted)
    return AdditionScorer(_add_stage(draft, "score", Output(tables)))


@contextmanager
def _open_scratch_root(workspace_root: Location) -> Iterator[Location]:
    """Yield a root with a cache of its own, which a concurrent publication cannot evict."""
    with create_scratch_directory(workspace_root) as directory:
        root = Location.of(directory)
        try:
            yield root
        finally:
            shutil.rmtree(resolve_cache_directory(root), ignore_errors=True)


def _share_stage(draft: Manifest, name: str, owner: Manifest) -> Manifest:
    """Return `draft` with the stage `name` of `owner`, whose files get absolute paths."""
    stage = owner.stages[name]
    tables: dict[str, list[File]] = {
        table: [CachedFile((owner.root / f.path).url, f.size, f.rows) for f in files]
        for table, files in stage.tables.items()
    }
    return draft.with_stage(name, replace(stage, tables=tables))


def _add_stage(draft: Manifest, name: str, output: Output) -> Manifest:
    """Return `draft` with `output` as a stage. Paths are absolute, since files may be shared."""

    def describe_file(file: Location) -> File:
        if not file.name.endswith(".parquet"):
            return CachedFile(file.url, file.get_size(), 0)
        with file.open() as stream:
            return CachedFile(file.url, file.get_size(), pq.read_metadata(stream).num_rows)

    tables = {table: [*map(describe_file, files)] for table, files in output.tables.items()}
    metadata = encode_metadata(output.metadata) if output.metadata else {}
    return draft.with_stage(name, Stage(f"batch-{name}", 0, tables, metadata))
