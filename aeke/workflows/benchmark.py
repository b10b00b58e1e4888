"""Plant errors in a user's graph, and grade a workspace against errors or labels."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import InputError, require
from aeke.evaluation.grader import KEYS, grade_scores
from aeke.evaluation.planted_errors import CorruptedGraph, plant_errors
from aeke.formats.config import ReadConfig
from aeke.formats.input_expansion import resolve_inputs
from aeke.formats.inputs import Inputs, Source
from aeke.formats.outputs import mark_clean_copy
from aeke.formats.reading import read_triples
from aeke.formats.verdicts import read_labels
from aeke.formats.writing import write_table
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.verdicts import UNSURE
from aeke.workflows.ranking import stream_ranked_scores


def corrupt_graph(
    sources: list[Source],
    out: str | os.PathLike[str] | None,
    kind: str,
    rate: float,
    replace: bool,
    seed: int,
    config: ReadConfig,
) -> CorruptedGraph:
    """Plant errors in `sources`. With `out`, write triples.tsv, errors.tsv and sources.tsv."""
    directory = None if out is None else Location.of(out)
    if directory:
        is_empty = not directory.list_children() and not directory.fs.isfile(directory.path)
        require(
            is_empty, f"{directory} holds something already. Give --out a new or empty directory."
        )
    graph = pa.concat_tables(
        read_triples(source, config, keeps_false_rows=False).select(KEYS) for source in sources
    )
    planted = plant_errors(graph, kind.split("+"), rate, replace, seed)
    if directory:
        for name, table in planted._asdict().items():
            write_table(table.to_reader(), directory / f"{name}.tsv")
        # The graph with planted errors is a whole graph, as a clean copy is.
        companions = {directory / name: "planted errors" for name in ("errors.tsv", "sources.tsv")}
        urls = [str(file.location) for file in resolve_inputs(Inputs(sources)) if file.location]
        mark_clean_copy(directory / "triples.tsv", companions, urls)
    return planted


def evaluate_scores(
    manifest: Manifest, errors: Source | None, labels: Source | None
) -> dict[str, float]:
    """Grade the scores against `errors`, with all other triples true, or against `labels`."""
    if labels is not None and errors is None:
        label_table = read_labels(labels)
    elif errors is not None and labels is None:
        label_table = read_triples(errors).select(KEYS)
        label_table = label_table.append_column("verdict", pa.repeat(False, len(label_table)))
    else:
        raise InputError("Give either --errors or --labels.")
    with stream_ranked_scores(manifest) as batches:
        column_names = [
            n for n in (*KEYS, "confidence", "flagged", "judged") if n in batches.schema.names
        ]
        scores = pa.Table.from_batches(batch.select(column_names) for batch in batches)
    if "judged" in column_names:
        graded = scores if labels is None else scores.join(label_table, KEYS, join_type="left semi")
        if count := len(graded.filter(pc.field("judged") != UNSURE)):
            progress.log_message(
                f"Triples that have a verdict, which inflates these figures: {count:,}."
            )
    return grade_scores(
        scores, label_table.select([*KEYS, "verdict"]), rest_are_true=labels is None
    )
