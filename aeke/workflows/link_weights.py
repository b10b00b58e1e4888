"""The loss weights of `train --model`: the confidences, with verdicts applied."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.workflows.curation.overlay import VERDICT_STAGE, overlay_verdicts

# A missing companion triple lowers a triple's confidence. If the triple is true, it is the best
# evidence for that missing link, so its weight is its confidence times this factor, up to 1.
MISSING_COMPANION_FACTOR = 4


def get_verdicts_key(manifest: Manifest) -> str | None:
    return overlay_verdicts(manifest).keys.get(VERDICT_STAGE)


@contextmanager
def add_weights_table(manifest: Manifest, directory: Location, enabled: bool) -> Iterator[Manifest]:
    """Yield `manifest` with a temporary "weights" table in `directory`, for the workers to read."""
    if not enabled or not manifest.get_files("scores"):
        yield manifest
        return
    files: list[Location] = []
    for shard in _iterate_weights(manifest):
        files.append(directory / f"weights/{len(files):06d}.parquet")
        files[-1].write_parquet(shard)
    yield manifest.with_running_stage("links", directory, {"weights": files})
    (directory / "weights").remove()


def _iterate_weights(manifest: Manifest) -> Iterator[pa.Table]:
    from aeke.evidence.state import load_state
    from aeke.features.companions import Companions
    from aeke.graph.stored import StoredGraph

    graph = StoredGraph(manifest)
    companions = load_state(manifest, "network_state").get("companions")
    for shard in overlay_verdicts(manifest).iter_shards("scores", ["triple", "confidence"]):
        weights = shard["confidence"].to_numpy()
        if companions:
            triples = graph.incidence.triples[graph.get_rows(shard["triple"])]
            lacks_companion = Companions(**companions).is_missing(graph.incidence, triples)
            weights = np.where(
                lacks_companion, np.minimum(MISSING_COMPANION_FACTOR * weights, 1), weights
            )
        yield pa.table({"triple": shard["triple"], "confidence": weights})
