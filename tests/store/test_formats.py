"""A stored workspace of each released format returns the results that it was created with.

To add the archive of the current format, which must never change afterwards: python -m
tests.store.test_formats
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.store.migrations import FORMAT_VERSION
from tests.graphs import generate_world, get_attribute_rows, get_named_triples

ARCHIVE_DIRECTORY = Path(__file__).with_name("formats")
WRONG, NEW = ("person0", "citizen_of", "city3"), ("person1", "lives_in", "firm2")
ROWS = [*generate_world(people=240), WRONG]


def read_results(audit):
    return {"scores": audit.scores(), "embeddings": audit.embeddings(), "new": audit.score([NEW])}


@pytest.mark.parametrize(
    "version", sorted(path.name[0] for path in ARCHIVE_DIRECTORY.glob("?.tar.xz"))
)
def test_a_stored_workspace_returns_its_original_results(tmp_path, version, capsys):
    shutil.unpack_archive(ARCHIVE_DIRECTORY / f"{version}.tar.xz", tmp_path, filter="data")
    audit = aeke.open(tmp_path / "workspace")
    actual = read_results(audit)
    expected = {name: pq.read_table(tmp_path / f"{name}.parquet") for name in actual}
    assert actual["scores"].select(expected["scores"].column_names).equals(expected["scores"])
    assert actual["embeddings"].to_pylist() == expected["embeddings"].to_pylist()
    assert sorted(get_named_triples(audit.queue())) == sorted(ROWS)
    assert audit.explain(*WRONG).reasons
    # Format 1 stored another detector. Its replacement is fitted once, and judges the new facts.
    is_refitted = version == "1"
    assert capsys.readouterr().err.count("Fitting the detector once") == is_refitted
    [confidence] = actual["new"]["confidence"].to_pylist()
    if is_refitted:
        assert confidence < np.quantile(actual["scores"]["confidence"].to_numpy(), 0.01)
    else:
        assert confidence == pytest.approx(expected["new"]["confidence"][0].as_py(), abs=0.01)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        config = {"model": {"dim": 8, "width": 4}, "fusion": {"networks": 1}}
        out = Path(directory, "workspace")
        audit = aeke.audit(ROWS, out, attributes=get_attribute_rows(ROWS), epochs=1, config=config)
        for name, table in read_results(audit).items():
            pq.write_table(table, Path(directory, f"{name}.parquet"))
        shutil.rmtree(out / "cache")
        shutil.make_archive(str(ARCHIVE_DIRECTORY / str(FORMAT_VERSION)), "xztar", directory)
