"""`aeke judge`: send triples to a language model, store its answers, and rescore."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.errors import require
from aeke.evidence.judge.answers import ANSWERS, read_answers, store_answers
from aeke.evidence.judge.client import ANSWER_TOKENS, ClientConfig, JudgeClient
from aeke.evidence.judge.prompts import INSTRUCTIONS, Prompt
from aeke.evidence.judge.source import ANSWERS_STAGE
from aeke.evidence.judge.weight import Weight
from aeke.graph.stored import StoredGraph
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.metadata import AnswersMetadata
from aeke.store.workspace import Workspace
from aeke.workflows.answers_stage import has_answers
from aeke.workflows.audit import continue_run
from aeke.workflows.config import make_config
from aeke.workflows.judge_questions import select_questions
from aeke.workflows.publication import publish_run
from aeke.workflows.run import WorkspacePath
from aeke.workflows.stages import run_stages

STORE_INTERVAL = 500  # answers between writes, which bounds the loss from a crash
MAX_NEIGHBOURS = 50


@dataclass(frozen=True)
class JudgeResult:
    """The result of one `aeke judge`. The answers are model-labelled, and none is a verdict."""

    model: str
    cached: int  # questions that needed no request
    requests: int  # that were planned, including the controls
    tokens: int  # used; in a dry run, estimated
    replies: dict[str, int] = field(default_factory=dict)  # by status
    unsent: int = 0  # for lack of budget
    weight: float | None = None  # the log odds between a certain "no" and a certain "yes"
    version: int | None = None
    instructions: str | None = None  # these two only in a dry run
    prompts: list[str] | None = None


def run_judge(
    path: WorkspacePath,
    endpoint: str,
    model: str,
    top: int = 0,
    random: int = 0,
    neighbours: int = 4,
    dry_run: bool = False,
    **options: Any,
) -> JudgeResult:
    """Run the command. `options` are the other fields of `ClientConfig`; None means the default."""
    config = ClientConfig(endpoint, model, **{k: v for k, v in options.items() if v is not None})
    require(
        min(top, random) >= 0 and top + random > 0,
        f"Give a positive --top, --random or both, got {top} and {random}.",
    )
    require(
        0 <= neighbours <= MAX_NEIGHBOURS,
        f"--neighbours must be from 0 to {MAX_NEIGHBOURS}, got {neighbours}.",
    )
    if dry_run:
        manifest = _check_version(Workspace.open(path).get_latest_work())
        questions, cached = _plan_questions(manifest, model, top, random, neighbours)
        prompts = _list_prompts(questions)
        tokens = sum(prompt.token_estimate + ANSWER_TOKENS for prompt in prompts)
        result = JudgeResult(model, len(cached), len(prompts), tokens, instructions=INSTRUCTIONS)
        return replace(result, prompts=[prompt.text for prompt in prompts])

    client = JudgeClient(config)
    with continue_run(path, None, {}) as (run, earlier):
        questions, cached = _plan_questions(_check_version(earlier), model, top, random, neighbours)
        _store_reused_answers(earlier.root, cached)
        replies, tokens = _ask_questions(client, questions, earlier.root)
        request_count = len(_list_prompts(questions))
        unsent = request_count - replies.total()
        result = JudgeResult(model, len(cached), request_count, tokens, dict(replies), unsent)
        if not has_answers(run):
            return result
        later_stages = (ANSWERS_STAGE, "score", "repairs", "refine", "links")
        run.extend_manifest(earlier.without_stages(*later_stages))
        run_stages(run, first=ANSWERS_STAGE, last=ANSWERS_STAGE)
        if run.manifest.keys[ANSWERS_STAGE] == earlier.keys.get(ANSWERS_STAGE):
            run.reuse_stages(earlier)
        else:
            run_stages(run, first="score")
            run.manifest = _inherit_unchanged_results(run.manifest, earlier)
        published = publish_run(run)
    metadata = published.get_metadata(ANSWERS_STAGE, AnswersMetadata)
    weight = Weight(metadata.intercept, metadata.slope).compute_range()
    return replace(result, weight=round(weight, 2), version=published.version)


def _check_version(manifest: Manifest) -> Manifest:
    root = manifest.root
    require(manifest.version > 0, f"{root} has unfinished work. Run `aeke score {root}` first.")
    require(
        bool(manifest.get_files("source_state")),
        f"{root} was scored with --method aeke or by an earlier release, so a model's answers "
        f"cannot be added. Run `aeke refresh {root} --full --method fused`.",
    )
    require(
        make_config(None, {}, manifest.config).fusion.is_source_enabled("model_labelled"),
        f"{root} has model_labelled in fusion.disabled_sources. Audit again without it.",
    )
    return manifest


def _plan_questions(
    manifest: Manifest, model: str, top: int, random: int, neighbours: int
) -> tuple[pa.Table, pa.Table]:
    """Return the questions that need a request, and the others with their stored `score`."""
    answers = read_answers(manifest.root, model)
    questions = select_questions(StoredGraph(manifest), answers, top, random, neighbours)
    questions = questions.append_column("model", pa.repeat(model, len(questions)))
    positions = pc.index_in(questions["key"], answers["key"].combine_chunks())
    cached = questions.append_column("score", answers["score"].take(positions))
    return questions.filter(positions.is_null()), cached.filter(positions.is_valid())


def _list_prompts(questions: pa.Table) -> list[Prompt]:
    """Return the distinct prompts. A triple that is asked about for two purposes has one."""
    texts = dict(zip(questions["key"].to_pylist(), questions["prompt"].to_pylist(), strict=True))
    return [*map(Prompt._make, texts.items())]


def _store_reused_answers(root: Location, cached: pa.Table) -> None:
    """Log the `cached` answers that have no log row for their model, purpose and triple id."""
    columns = ["model", "purpose", "triple", "key"]
    reused = cached.join(read_answers(root).select(columns), columns, join_type="left anti")
    if len(reused):
        store_answers(root, reused.sort_by([(name, "ascending") for name in columns]))


def _ask_questions(
    client: JudgeClient, questions: pa.Table, root: Location
) -> tuple[Counter[str], int]:
    """Return the replies' counts by status, and the tokens used. A failed one is not stored."""
    prompts = _list_prompts(questions)
    statuses = Counter[str]()
    tokens = 0
    scores: dict[str, float | None] = {}

    def store_scores() -> None:
        positions = pc.index_in(questions["key"], pa.array(scores.keys(), pa.string()))
        column = pa.array(scores.values(), ANSWERS.field("score").type).take(positions)
        if scores:
            store_answers(
                root, questions.append_column("score", column).filter(positions.is_valid())
            )
        scores.clear()

    try:
        with progress.track_task("Judging", len(prompts)) as advance:
            for index, reply in client.ask_all(prompts):
                if reply.status != "failed":
                    scores[prompts[index].key] = reply.score
                elif not statuses["failed"]:
                    progress.log_message(f"A request failed, and a rerun repeats it: {reply.error}")
                statuses[reply.status] += 1
                tokens += reply.tokens
                advance(1)
                if len(scores) >= STORE_INTERVAL:
                    store_scores()
    finally:
        store_scores()
    return statuses, tokens


def _inherit_unchanged_results(manifest: Manifest, earlier: Manifest) -> Manifest:
    """Return `manifest` with the link embedding and the drift of `earlier`, the same graph."""
    score = manifest.stages["score"]
    metadata = score.metadata | {"refresh": earlier.stages["score"].metadata.get("refresh")}
    manifest = manifest.with_stage("score", replace(score, metadata=metadata))
    links = earlier.stages.get("links")
    return manifest.with_stage("links", links) if links else manifest
