"""Score a file of new facts against a version, in the format of any other score table."""

import os
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import HeldBackError, require
from aeke.formats.config import ReadConfig
from aeke.formats.extra_columns import rename_extra_columns
from aeke.formats.input_expansion import attach_headers, expand_source
from aeke.formats.inputs import Inputs, Source
from aeke.formats.reading import create_jobs, read_job_links, read_triples
from aeke.formats.writing import write_table
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows
from aeke.graph.stored import StoredGraph
from aeke.scoring.loader import has_detector
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.workflows.additions import open_batch
from aeke.workflows.curation.new_facts import check_prior, score_with_verdicts
from aeke.workflows.destinations import check_output_path
from aeke.workflows.ranking import OPTIONAL_COLUMNS


def check_candidates(
    manifest: Manifest,
    inputs: Inputs,
    to: str | os.PathLike[str] | None,
    prior: float | None,
    config: ReadConfig,
    separately: bool = False,
) -> pa.Table:
    """Return the links in input order, with their other columns and their `rank` among them.

    They are judged on the graph with all of `inputs` added or, `separately`, on the graph as it is.
    """
    check_prior(prior)
    side_files = [*inputs.attributes, *inputs.types, *inputs.names]
    require(not (separately and side_files), "Triples judged separately take no side files.")
    target = None if to is None else Location.of(to)
    if target:
        check_output_path(manifest.root, target, sources=[*inputs.triples, *side_files])
    candidates = _read_candidates(inputs.triples or [[]], config)
    graph = StoredGraph(manifest)
    ids = encode_triples(graph, candidates)
    # One addition between known names leaves the rest of the graph as it is.
    addition_count = np.count_nonzero(lookup_rows(graph, ids) < 0)
    is_batch = bool(side_files or (ids < 0).any() or addition_count > 1)
    is_batch = is_batch and has_detector(manifest) and not separately
    with open_batch(manifest, inputs, config) if is_batch else nullcontext() as batch:
        scores = score_with_verdicts(manifest, candidates, prior, batch)
    rank = pc.rank(scores["confidence"], tiebreaker="first").cast(pa.int64())
    scores = scores.add_column(4, "rank", pc.if_else(scores["confidence"].is_valid(), rank, None))
    extra_columns = candidates.drop_columns([*TRIPLE_COLUMNS, "line"])
    names = rename_extra_columns(
        extra_columns.column_names, [*scores.column_names, *OPTIONAL_COLUMNS]
    )
    for name, column in zip(names, extra_columns.columns, strict=True):
        scores = scores.append_column(name, column)
    if target:
        write_table(scores.to_reader(), target)
    return scores


def check_flagged_count(scores: pa.Table, max_flagged: int | None) -> None:
    """Raise HeldBackError if more than `max_flagged` rows of `scores` are flagged."""
    count = np.count_nonzero(scores["flagged"].to_numpy())
    if max_flagged is not None and count > max_flagged:
        raise HeldBackError(
            f"Flagged rows: {count:,} of {len(scores):,}, and the limit is {max_flagged:,}."
        )


def _read_candidates(sources: Sequence[Source], config: ReadConfig) -> pa.Table:
    """Return the links of `sources`. Raise if they have rows and none is a link."""
    tables = [read_triples(source, config) for source in sources]
    for source in () if any(map(len, tables)) else sources:
        files = attach_headers(expand_source(source, "triples", report_skipped=False))
        for job in create_jobs(files, config):
            if not list(read_job_links(job)) and job.counts["rows"]:
                raise job.build_error(
                    f"none of its {job.counts['rows']:,} rows is a link between entities. Give a"
                    " file with a head, a relation and a tail in each row."
                )
    return pa.concat_tables(tables, promote_options="default")
