"""The reference stage: parse the reference's files once, whatever the graph is."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from aeke.engines.duckdb import DuckDbEngine
from aeke.errors import InputError
from aeke.evidence.reference.schema import (
    REFERENCE_PREFIX,
    REFERENCE_TABLES,
    SAME_AS_TABLE,
)
from aeke.formats.config import ReadConfig
from aeke.formats.input_expansion import resolve_inputs
from aeke.formats.inputs import Inputs, Source
from aeke.formats.reading import read_inputs
from aeke.formats.reports import describe_reports
from aeke.formats.writing import write_table
from aeke.progress import log_message
from aeke.store.location import Location
from aeke.store.schemas import READ, Scan

EQUIVALENCE = "(?i)same|exact|equiv|^=$"  # the relation in a file of links that has triples


def read_reference(
    sql: DuckDbEngine,
    inputs: Inputs,
    same_as: Sequence[Source],
    config: ReadConfig,
    directory: Location,
) -> dict[str, list[Location]]:
    """Return the stage's tables. `config.columns` describes the graph's files, and is ignored."""
    config = replace(config, columns=None)
    reading = read_inputs(inputs, config, directory)
    for line in describe_reports(reading.reports):
        log_message(line)
    tables = {REFERENCE_PREFIX + name: reading.tables[name] for name in REFERENCE_TABLES}
    if reading.direct:  # copied, so that a refresh does not depend on the user's files
        sql.load_parquet("direct", reading.direct, READ["statements"])
        write_table(sql.stream_batches("FROM direct"), file := directory / "direct.parquet")
        tables[REFERENCE_PREFIX + "statements"].append(file)
    tables[SAME_AS_TABLE] = []
    for index, source in enumerate(same_as):
        file = directory / f"same_as/{index:06d}.parquet"
        write_table(_read_pairs(sql, source, config, directory / f"parts-{index}"), file)
        (directory / f"parts-{index}").remove()
        tables[SAME_AS_TABLE].append(file)
    return tables


def _read_pairs(
    sql: DuckDbEngine, source: Source, config: ReadConfig, directory: Location
) -> pa.RecordBatchReader:
    """Read the ends of triples such as `a owl:sameAs b`, or else two columns."""

    def load_table(inputs: Inputs, name: str) -> None:
        reading = read_inputs(inputs, config, directory / name, partial=True)
        urls, columns = [file.url for file in reading.tables[name]], READ[name].names
        scans = [Scan(urls, dict(zip(columns, columns, strict=True)))] if urls else []
        sql.load_parquet("parsed", scans + reading.direct, READ[name])

    links = f"""SELECT head AS first, tail AS second FROM parsed
        WHERE regexp_matches(relation, '{EQUIVALENCE}')"""
    try:
        load_table(Inputs([source]), "statements")
        if sql.fetch_rows(f"{links} LIMIT 1"):
            return sql.stream_batches(links)
    except InputError:
        pass  # it has no triples. Any other error is raised again below.
    remedy = "--same-as takes two columns of ids, or owl:sameAs triples."
    try:
        load_table(Inputs(names=[source]), "name_statements")
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    if not sql.fetch_rows("FROM parsed LIMIT 1"):
        name = resolve_inputs(Inputs([source]))[0].name
        raise InputError(f"{name}: it has no pair of ids. {remedy}")
    return sql.stream_batches("SELECT id AS first, label AS second FROM parsed")
