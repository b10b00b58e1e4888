"""`aeke sample`: write a sheet of triples for a curator to judge."""

import os
from typing import Literal, get_args

import pyarrow as pa

from aeke.errors import require
from aeke.feedback.accuracy_interval import MIN_ANSWERS
from aeke.feedback.score_updates import JUDGED
from aeke.formats.verdict_columns import VERSION_KEY
from aeke.formats.verdicts import KEY, get_verdict_keys
from aeke.formats.writing import write_table
from aeke.store import verdicts
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.authored_versions import compute_version_key
from aeke.workflows.destinations import check_output_path
from aeke.workflows.publication import rewrite_report
from aeke.workflows.ranking import NAME_COLUMNS
from aeke.workflows.samples import draw_accuracy_sample, select_active_sample

Purpose = Literal["teaching", "accuracy"]
DEFAULT_SIZES = {"teaching": 100, "accuracy": 300}
MAX_SIZE = 20_000
EMPTY_COLUMNS = ("verdict", *verdicts.CORRECTION, "reviewer")


def create_sample_sheet(
    manifest: Manifest,
    size: int | None,
    purpose: Purpose,
    seed: int,
    to: str | os.PathLike[str] | None,
) -> pa.Table:
    """Return the sheet, and write it to `to`. One for accuracy has no scores, to avoid bias."""
    require(purpose in get_args(Purpose), f"A sample is for teaching or accuracy, not {purpose!r}.")
    size = DEFAULT_SIZES[purpose] if size is None else size
    min_size = MIN_ANSWERS if purpose == "accuracy" else 1
    require(
        min_size <= size <= MAX_SIZE,
        f"--size is from {min_size} to {MAX_SIZE:,} for {purpose}, got {size:,}.",
    )
    require(seed >= 0, f"--seed cannot be negative, got {seed}.")
    target = None if to is None else Location.of(to)
    if target:
        check_output_path(manifest.root, target)
    select_sample = draw_accuracy_sample if purpose == "accuracy" else select_active_sample
    scores = select_sample(manifest, size, seed)
    names = [name for name in NAME_COLUMNS if name in scores.column_names]
    if purpose == "accuracy":
        scores = scores.select([*TRIPLE_COLUMNS, *names])
    else:
        names.insert(0, "confidence")  # as in any score table
    leading_columns = {name: scores[name] for name in [*TRIPLE_COLUMNS, *names]}
    columns = leading_columns | dict.fromkeys(EMPTY_COLUMNS, pa.nulls(len(scores), TEXT))
    columns |= {
        name: scores[name] for name in scores.column_names if name not in (*leading_columns, JUDGED)
    }
    version_keys = pa.repeat(compute_version_key(manifest), len(scores))
    sheet = pa.table(columns | {KEY: get_verdict_keys(scores), VERSION_KEY: version_keys})
    if target:
        write_table(sheet.to_reader(), target)
    if purpose == "accuracy":  # the report lists the same triples
        rewrite_report(manifest)
    return sheet
