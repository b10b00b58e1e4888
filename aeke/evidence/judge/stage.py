"""The answers stage: the stored answers on one version's triples, and their weight."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.evidence.judge.answers import CORRUPTED, RANDOM, TOP, TRUSTED, select_latest
from aeke.evidence.judge.source import ANSWERS_TABLE
from aeke.evidence.judge.weight import estimate_weight
from aeke.graph.segments import match_sorted
from aeke.graph.stored import StoredGraph
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import AnswersMetadata


def run_answers_stage(manifest: Manifest, answers: pa.Table, directory: Location) -> Output:
    """`answers` has the column `is_false`: a person's verdict on the triple, or null."""

    def select_scored(*purposes: str) -> pa.Table:
        return select_latest(answers, *purposes).filter(pc.field("score").is_valid())

    asked = select_scored(TOP, RANDOM)
    trusted = select_scored(TRUSTED)
    corrupted = select_scored(CORRUPTED)
    judged = asked.filter(pc.field("is_false").is_valid())
    groups = np.repeat(range(3), [len(trusted), len(corrupted), len(judged)])
    examples = pa.concat_tables([trusted, corrupted, judged])
    is_false = np.where(groups == 2, examples["is_false"].fill_null(False), groups == 1)
    weight = estimate_weight(examples["score"].to_numpy(), is_false, groups == 2)
    is_denied = weight.compute_terms(examples["score"].to_numpy()) > 0
    denial_counts, counts = (np.bincount(is_false, mask, 2) for mask in (is_denied, None))

    present = match_sorted(StoredGraph(manifest).triple_ids, asked["triple"].to_numpy())[0]
    file = directory / "answers.parquet"
    file.write_parquet(asked.select(["triple", "score"]).take(present))
    metadata = AnswersMetadata(
        model=answers["model"][-1].as_py(),
        answers=len(present),
        controls=len(trusted) + len(corrupted),
        verdicts=len(judged),
        intercept=weight.intercept,
        slope=weight.slope,
        denial_rates=((denial_counts + 1) / (counts + 2)).tolist() if weight.slope else [0, 0],
    )
    return Output({ANSWERS_TABLE: [file]}, metadata)
