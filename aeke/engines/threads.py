"""Run independent calls that release the GIL on a thread pool."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, on as many threads as Arrow uses."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, items))


def split_range(size: int, step: int) -> list[slice]:
    """Split `range(size)` into consecutive slices of at most `step` elements."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
