"""The partitions over which the network's global view runs."""

import numpy as np
import pytest

from aeke.evidence.network import collection
from aeke.evidence.state import read_arrays
from aeke.store.location import Location


def test_a_partition_is_judged_without_listing_the_blocks_of_others(audited, tmp_path, monkeypatch):
    monkeypatch.setattr(collection, "PARTITION_ENTRIES", 4096)
    judge = collection.BlockJudge(audited.manifest, Location.of(tmp_path), None)
    partitions = judge.list_partitions()
    assert len(partitions) > 2
    monkeypatch.setattr(collection, "list_blocks", pytest.fail)
    outputs = [read_arrays(judge(partition)) for partition in partitions]
    rows, sides, local = (
        np.concatenate([part[name] for part in outputs]) for name in ("row", "side", "local")
    )
    expected = audited.manifest.read("screen")["local_logit"].to_numpy()
    triples = audited.manifest.read("triples")
    is_loop = triples["head"].to_numpy() == triples["tail"].to_numpy()  # in no block
    assert np.array_equal(np.sort(2 * rows + sides), np.flatnonzero(~is_loop.repeat(2)))
    assert local[:, 0] == pytest.approx(expected[rows], abs=0.05)
