"""The answers stage, which adds the answers that `aeke judge` stored to a version."""

import numpy as np
import pyarrow as pa

from aeke.evidence.judge.answers import ANSWERS_DIRECTORY, read_answers
from aeke.store import verdicts
from aeke.store.location import Location
from aeke.store.manifest import Output, compute_digest
from aeke.workflows.run import Run, StagePlan


def has_answers(run: Run) -> bool:
    config = run.config
    is_enabled = config.method == "fused" and config.fusion.is_source_enabled("model_labelled")
    return is_enabled and bool(verdicts.list_entries(run.workspace.root, ANSWERS_DIRECTORY))


def plan_answers_stage(run: Run) -> StagePlan:
    from aeke.workflows.curation.accuracy import lookup_labels

    manifest, answers = run.manifest, read_answers(run.workspace.root)
    labels = lookup_labels(answers, verdicts.get_latest_verdicts(manifest))[0]
    answers = answers.append_column("is_false", pa.array(labels == 1, mask=np.isnan(labels)))

    def execute_stage(output_directory: Location) -> Output:
        from aeke.evidence.judge.stage import run_answers_stage

        return run_answers_stage(manifest, answers, output_directory)

    contents = answers.select(["model", "purpose", "triple", "score", "is_false"]).to_pydict()
    # The key covers every earlier stage, because the score stage's key chains from it alone.
    return StagePlan(compute_digest("answers", manifest.keys, contents), execute_stage)
