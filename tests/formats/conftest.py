import csv
import io
import itertools
import shlex

import numpy as np
import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.formats.config import ReadConfig
from aeke.formats.input_expansion import expand_source
from aeke.formats.inputs import Inputs
from aeke.formats.reading import create_jobs, read_inputs, read_job_links, read_triples
from aeke.formats.splitting import split_input
from aeke.store.location import Location


class Stored:
    """What a reading wrote, as lists of tuples."""

    def __init__(self, reading):
        self.reading = reading
        self.report = reading.reports[0]

    def read_rows(self, table, *columns):
        parts = [part.read_parquet() for part in self.reading.tables.get(table, [])]
        rows = pa.concat_tables(parts).select(columns).to_pylist() if parts else []
        return [tuple(row.values()) for row in rows]

    @property
    def bad_rows(self):
        [file] = self.reading.tables["bad_rows"]
        rows = csv.DictReader(io.StringIO(file.read_bytes().decode()))
        return [(int(row["line"]), row["text"]) for row in rows]

    @property
    def links(self):
        return self.read_rows("statements", "head", "relation", "tail")

    @property
    def attributes(self):
        return sorted(self.read_rows("attribute_statements", "entity", "attribute", "value"))

    @property
    def types(self):
        return sorted(self.read_rows("type_statements", "entity", "type"))

    @property
    def names(self):
        return sorted(self.read_rows("name_statements", "id", "label"))

    @property
    def rules(self):
        return sorted(self.read_rows("ontology", "rule", "subject", "object"))


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save


@pytest.fixture
def read(tmp_path_factory):
    directory, counter = tmp_path_factory.mktemp("read"), itertools.count()

    def read(*triples, columns=None, on_bad_row="stop", encoding=None, **side_files):
        inputs = Inputs(triples, **{role: [source] for role, source in side_files.items()})
        out = Location.of(directory / str(next(counter)))
        return Stored(read_inputs(inputs, ReadConfig(columns, on_bad_row, encoding), out))

    return read


@pytest.fixture(scope="session")
def links():
    def links(source, *more, **options):
        table = read_triples(source, ReadConfig(**options))
        rows = table.select(["head", "relation", "tail", *more]).to_pylist()
        return [tuple(row.values()) for row in rows]

    return links


@pytest.fixture
def read_as_advised(read):
    def read_as_advised(source, cause):
        """Expect an error that matches `cause`, and read with the first `--columns` in it."""
        with pytest.raises(InputError, match=cause) as error:
            read(source)
        option = shlex.split(str(error.value).partition("--columns ")[2])[0]
        return read(source, columns=option.removesuffix("."))

    return read_as_advised


@pytest.fixture
def remove_triples():
    def remove_triples(source, *triples, **options):
        """Return the paths of a copy of `source` without `triples`, and of the removed rows."""
        [job] = create_jobs(expand_source(source, "triples"), ReadConfig(**options))
        rows = [tuple(row.values()) for batch in read_job_links(job) for row in batch.to_pylist()]
        paths = source.with_stem("kept"), source.with_stem("removed")
        split_input(
            job, np.array([row[3] for row in rows if row[:3] in triples]), *map(Location.of, paths)
        )
        return paths

    return remove_triples
