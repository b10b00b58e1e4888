"""Detect Parquet files of triples that the SQL engines can scan without conversion."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aeke.formats import columns
from aeke.formats.config import MARKER_FIELDS
from aeke.formats.job import Job, ReadTables
from aeke.formats.vocabulary import RULE_OF_RELATION, derive_types_and_rules, match_terms
from aeke.store.schemas import TRIPLE_COLUMNS

# Spark reads other characters in a path as a pattern, and skips a name that starts with _ or a dot.
PLAIN_URL = re.compile(r"(s3://|/)([\w=.+/-]*/)?[a-zA-Z0-9][\w=.+-]*", re.ASCII)


def find_direct_columns(job: Job) -> dict[str, str] | None:
    """Return the head, relation and tail columns, if the engines can scan the file as it is."""
    file = job.input
    if file.role != "triples" or file.family != "parquet" or file.compression or file.partition:
        return None
    if file.archive or file.dictionaries or job.config.chosen_columns.keys() & MARKER_FIELDS:
        return None
    if not (file.location and PLAIN_URL.fullmatch(file.location.url)):
        return None
    with job.open_seekable() as stream:
        footer = pq.read_metadata(stream)
    names = footer.schema.to_arrow_schema().names
    if names != footer.schema.names or len({name.lower() for name in names}) != len(names):
        return None
    if len(names) != 3 or not all(re.fullmatch(r"\w+", name, re.ASCII) for name in names):
        return None
    layout = columns.match_header(names, job)
    if layout is None or layout.kind != "triples" or layout.dialect or not footer.num_rows:
        return None
    if "relation" not in layout.fields:
        return None
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for statistics in (group.column(index).statistics for index in range(3)):
            if not (
                statistics and statistics.logical_type.type == "STRING" and statistics.has_min_max
            ):
                return None
            if not statistics.has_null_count or statistics.null_count or not statistics.min_raw:
                return None
    return layout.fields


def read_types_and_rules(job: Job, names: dict[str, str]) -> Iterator[ReadTables]:
    """Yield the types and rules in the columns `names`. Skip row groups that have none."""
    with job.open_seekable() as stream:
        parquet_file = pq.ParquetFile(stream, read_dictionary=[names["relation"]])
        job.notes.update(format="Parquet", columns=names, direct=True)
        job.counts.update(rows=parquet_file.metadata.num_rows, links=parquet_file.metadata.num_rows)
        for group in range(parquet_file.num_row_groups):
            relations = parquet_file.read_row_group(group, [names["relation"]]).column(0)
            known = (chunk.dictionary for chunk in relations.chunks)
            if any(
                pc.any(match_terms(values, "rdf:type", *RULE_OF_RELATION)).as_py()
                for values in known
            ):
                for batch in parquet_file.iter_batches(row_groups=[group]):
                    links = {
                        field: batch[names[field]].cast(pa.string()) for field in TRIPLE_COLUMNS
                    }
                    yield derive_types_and_rules(pa.table(links))
