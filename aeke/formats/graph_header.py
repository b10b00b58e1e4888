"""Choose the header for a graph's links when they are converted to a table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from aeke.errors import InputError
from aeke.formats import columns, sparql_terms
from aeke.formats.config import ReadConfig
from aeke.formats.extra_columns import GRAPH_KINDS, join_header_lines, rename_extra_columns
from aeke.formats.inputs import Input
from aeke.formats.job import Job
from aeke.formats.layout import Layout

# Reading these dialects changes the ids or the rows, which must not happen a second time.
TRANSFORMING_DIALECTS = (
    "KGTK",
    "neo4j-admin",
    "Neo4j Browser",
    "KGX with qualifiers",
    *sparql_terms.DIALECTS,
)


def choose_header(
    fields: Mapping[str, str],
    extra_names: Sequence[str],
    sample: Sequence[Sequence[str]] | None,
    config: ReadConfig,
) -> list[str]:
    """Return the input's names if the reader maps them back to `fields`, else the canonical ones.

    `fields` maps each canonical name to the input's. `sample` holds the first rows, for a format
    whose header is detected, and is None for one that names its columns, such as Parquet.
    """
    header = join_header_lines([*fields.values(), *extra_names])
    if len({name.lower() for name in header}) == len(header):
        for read_config in config, ReadConfig():
            layout = _detect_layout(header, sample, Job(Input("triples", ""), read_config))
            is_same = layout and layout.kind == "triples" and layout.fields == fields
            if layout and is_same and layout.dialect not in TRANSFORMING_DIALECTS:
                return header
    return [*fields, *rename_extra_columns(extra_names, list(fields), GRAPH_KINDS)]


def _detect_layout(
    header: list[str], sample: Sequence[Sequence[str]] | None, job: Job
) -> Layout | None:
    with suppress(InputError):  # the header is ambiguous
        if sample is None:
            return columns.match_header(header, job)
        layout = columns.find_header([header, *sample], job)
        if layout and layout.header == 0:
            return sparql_terms.detect_dialect(replace(layout, tabs=True), sample)
    return None
