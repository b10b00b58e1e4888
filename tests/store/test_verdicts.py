from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from aeke.store.location import Location
from aeke.store.verdicts import LOG, append_entry, read_history


def test_reviews_at_the_same_time_lose_nothing(tmp_path):
    root, heads = Location.of(tmp_path), [f"e{number:02}" for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda h: append_entry(root, pa.Table.from_pylist([{"head": h}], LOG)), heads)
        )
    assert sorted(read_history(root)["head"].to_pylist()) == heads
