"""Load a version's scorer, fitting the detector once if an earlier format stored it.

Such a version keeps its scores. The new detector judges new facts and writes explanations, and
stays in this machine's cache.
"""

import json
from pathlib import Path

from aeke import progress
from aeke.engines.runner import LocalRunner
from aeke.errors import require
from aeke.evidence.network.stage import run_screen_stage
from aeke.scoring.scorer import STATE_TABLE, Scorer, create_source_context
from aeke.scoring.stage import fit_sources
from aeke.store.cache import get_or_build_cache
from aeke.store.location import Location
from aeke.store.manifest import Manifest

TABLES_FILE = "tables.json"


def has_detector(manifest: Manifest) -> bool:
    return manifest.config["method"] == "fused" and "score" in manifest.stages


def load_scorer(manifest: Manifest) -> Scorer:
    require(
        has_detector(manifest),
        f"{manifest.root} has not been scored by the fused method. Run `aeke audit` on the "
        "graph with --method fused.",
    )
    return Scorer(manifest if manifest.get_files(STATE_TABLE) else _refit_detector(manifest))


def _refit_detector(manifest: Manifest) -> Manifest:
    prepared = manifest.select_stages("read", "prepare")

    def build(path: Path) -> None:
        progress.log_message(
            "An earlier release scored this version. Fitting the detector once, here."
        )
        directory = Location.of(path)
        config = create_source_context(prepared).config
        settings = config, manifest.config["seed"], float("inf")
        tables = run_screen_stage(prepared, directory, LocalRunner(), None, *settings).tables
        screened = prepared.with_running_stage("screen", directory, tables)
        tables |= fit_sources(screened, directory)[0]
        names = {
            name: [str(Path(f.path).relative_to(path)) for f in files]
            for name, files in tables.items()
        }
        (path / TABLES_FILE).write_text(json.dumps(names))

    path = get_or_build_cache(manifest, "prepare", f"detector-{manifest.keys['score']}", build)
    names = json.loads((path / TABLES_FILE).read_text())
    tables = {table: [Location.of(path / name) for name in files] for table, files in names.items()}
    return prepared.with_running_stage("screen", Location.of(path), tables)
