"""Writes that run out of space. RLIMIT_FSIZE stands in for a full disk, in a subprocess."""

import errno
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pyarrow as pa
import pytest

from aeke.errors import AekeError
from aeke.formats.writing import WRITERS, write_tables
from aeke.store.location import Location

TABLES = [f"table{extension}" for extension in (*WRITERS, ".csv.gz", ".tsv.bz2", ".jsonl.zst")]
COPIES = ["copy.tsv", "copy.tsv.gz", "copy.parquet", "copy.ttl"]
WRITE_FILES = """
import gc, json, resource, sys, uuid
import numpy as np, pyarrow as pa
from aeke.errors import AekeError
from aeke.formats.config import ReadConfig
from aeke.formats.input_expansion import expand_source
from aeke.formats.reading import create_jobs, read_job_links
from aeke.formats.splitting import split_input
from aeke.formats.writing import write_table
from aeke.store.location import Location

ids = [f"urn:x:{uuid.uuid4()}" for _ in range(2000)]
table = pa.table({"head": ids, "relation": ids, "tail": ids})
for name in "g.tsv", "g.parquet":
    write_table(table.to_reader(), Location.of(name))
Location.of("g.ttl").write_bytes("".join(f"<{i}> <{i}> <{i}> .\\n" for i in ids).encode())
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
messages = {}
for name in sys.argv[1:]:
    target = Location.of(f"output/{name}")
    try:
        if name.startswith("copy"):
            [job] = create_jobs(expand_source(f"g.{name.split('.')[1]}", "triples"), ReadConfig())
            list(read_job_links(job))
            split_input(job, np.array([2]), target, Location.of(f"output/removed.{name}"))
        else:
            write_table(table.slice(0, 1 if name == "small.xlsx" else None).to_reader(), target)
    except AekeError as error:
        messages[name] = str(error)
    gc.collect()
print(json.dumps(messages))
"""


def test_every_format_reports_the_error_and_keeps_the_earlier_file(tmp_path):
    names = [*TABLES, *COPIES, "small.xlsx"]  # the last fails only when the workbook is closed
    output_directory, temporary_directory = tmp_path / "output", tmp_path / "temporary"
    output_directory.mkdir()
    temporary_directory.mkdir()
    for name in names:
        (output_directory / name).write_text("earlier")
    process = subprocess.run(
        [sys.executable, "-B", "-c", WRITE_FILES, *names],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        timeout=300,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.stderr == ""
    messages = json.loads(process.stdout)
    for name in names:
        is_spooled = name.endswith((".xlsx", ".ttl"))
        location = temporary_directory if is_spooled else output_directory / name
        assert str(location) in messages[name]
        assert os.strerror(errno.EFBIG) in messages[name]
    contents = {path.name: path.read_text() for path in output_directory.iterdir()}
    assert contents == dict.fromkeys(names, "earlier")
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize("name", ["kept.tsv", "kept.xlsx"])
def test_no_file_of_a_pair_is_replaced_if_one_disk_is_full(save, monkeypatch, name):
    open_target = Location.open_for_writing

    @contextmanager
    def open_full_device(location):
        with open_target(location) as stream, open("/dev/full", "wb") as device:  # noqa: PTH123
            yield device if location.name == name else stream

    paths = [save(name, "earlier"), save("removed.tsv", "earlier")]
    monkeypatch.setattr(Location, "open_for_writing", open_full_device)
    tables = [pa.table({"head": ["a"]}).to_reader() for _ in paths]
    with pytest.raises(AekeError, match=f"{name} cannot be written: No space left"):
        write_tables(tables, list(map(Location.of, paths)))
    assert [path.read_text() for path in paths] == ["earlier"] * 2
