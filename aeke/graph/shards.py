"""Map a function over the shards of a graph."""

from collections.abc import Callable, Iterator

import numpy as np

from aeke import progress
from aeke.engines.runner import Runner
from aeke.store.manifest import Manifest

BATCH_SIZE = 1 << 16  # triples whose features are held at once


def iterate_batches(count: int) -> Iterator[np.ndarray]:
    """Yield the indices of `count` items, a batch at a time."""
    return (np.arange(i, min(i + BATCH_SIZE, count)) for i in range(0, count, BATCH_SIZE))


def map_shards[Result](
    title: str, manifest: Manifest, runner: Runner, function: Callable[[int], Result]
) -> list[Result]:
    """Call `function` with the index of each shard of triples, and show the progress."""
    shards, results = manifest.get_files("triples"), []
    with progress.track_task(title, manifest.count_rows("triples")) as advance:
        for shard, result in zip(shards, runner.map(function, range(len(shards))), strict=True):
            results.append(result)
            advance(shard.rows)
    return results
