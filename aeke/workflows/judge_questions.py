"""Choose the triples that `aeke judge` asks about, in the order in which a budget is spent."""

import numpy as np
import pyarrow as pa

from aeke.evidence.judge.answers import (
    CORRUPTED,
    PURPOSES,
    RANDOM,
    TOP,
    TRUSTED,
    order_randomly,
    select_latest,
)
from aeke.evidence.judge.controls import draw_corruptions, select_trusted_pool
from aeke.evidence.judge.prompts import build_prompts
from aeke.evidence.wording import Names
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows
from aeke.graph.segments import match_sorted
from aeke.graph.stored import StoredGraph
from aeke.store.draws import load_draws
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.ranking import stream_ranked_scores

MIN_CONTROLS, MAX_CONTROLS, CONTROL_SHARE = 20, 100, 0.1  # of each class


def select_questions(
    graph: StoredGraph, answers: pa.Table, top: int, random: int, neighbour_count: int
) -> pa.Table:
    """Return the columns of the log but `model` and `score`, and each `prompt`.

    `answers` are the model's so far. The controls come first: without them no answer has weight.
    """
    rng = np.random.default_rng([graph.manifest.config["seed"], len(answers)])
    rows = {TOP: _select_top_rows(graph, answers, top), RANDOM: _select_random_rows(graph, random)}
    count = int(np.clip(CONTROL_SHARE * min(top + random, graph.size), MIN_CONTROLS, MAX_CONTROLS))
    missing_counts = [max(count - len(select_latest(answers, p)), 0) for p in (TRUSTED, CORRUPTED)]
    pool = select_trusted_pool(
        graph, select_latest(answers, TRUSTED, CORRUPTED)["triple"].to_numpy(), rng
    )
    rows[TRUSTED] = rng.permutation(pool.rows)[: missing_counts[0]]
    corruptions, rows[CORRUPTED] = draw_corruptions(graph, pool, missing_counts[1], rng)

    purposes = np.repeat(PURPOSES, [len(rows[purpose]) for purpose in PURPOSES])
    source_rows = np.concatenate([rows[purpose] for purpose in PURPOSES])
    triples = graph.incidence.triples[source_rows].astype(np.int64)
    triples[purposes == CORRUPTED] = corruptions
    prompts = build_prompts(graph, triples, source_rows, neighbour_count)
    columns = dict(zip(TRIPLE_COLUMNS, Names(graph).decode_columns(triples), strict=True)) | {
        "purpose": pa.array(purposes.tolist(), TEXT),
        "triple": graph.triple_ids[source_rows],
        "newest": np.full(len(triples), graph.triple_ids[-1]),
        "key": pa.array([prompt.key for prompt in prompts], TEXT),
        "prompt": pa.array([prompt.text for prompt in prompts], TEXT),
    }
    is_control = np.isin(purposes, (TRUSTED, CORRUPTED))
    order = np.where(is_control, rng.random(len(triples)) - 1, np.arange(len(triples))).argsort()
    return pa.table(columns).take(order)


def _select_top_rows(graph: StoredGraph, answers: pa.Table, top: int) -> np.ndarray:
    """Return the rows of the queue's first `top` triples, counting those asked about earlier.

    Answers reorder the queue, so each rerun would otherwise request the triples that moved up.
    A triple that was added since is always eligible.
    """
    if not top:
        return np.empty(0, np.int64)
    earlier = select_latest(answers, TOP)
    asked = match_sorted(graph.triple_ids, earlier["triple"].to_numpy())[1]
    with stream_ranked_scores(graph.manifest, top + len(asked), queue=True) as batches:
        queue = lookup_rows(graph, encode_triples(graph, batches.read_all()))
    is_unasked = ~np.isin(queue, asked)
    is_newer = graph.triple_ids[queue] > earlier["newest"].to_numpy().max(initial=-1)
    is_selected = np.cumsum(is_unasked) <= top - len(asked)
    is_selected |= is_newer & (np.arange(len(queue)) < top)
    return np.concatenate([queue[is_unasked & is_selected], asked[:top]])


def _select_random_rows(graph: StoredGraph, count: int) -> np.ndarray:
    """Return `count` random rows, and the accuracy samples, which calibrate the answers."""
    if not count:
        return np.empty(0, np.int64)
    draws = load_draws(graph.manifest.root)
    rows = [lookup_rows(graph, encode_triples(graph, draw.triples)) for draw in draws]
    merged = np.concatenate([*rows, order_randomly(graph.triple_ids, count)])
    merged = merged[np.sort(np.unique(merged, return_index=True)[1])]
    return merged[merged >= 0]
