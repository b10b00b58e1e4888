"""Estimate the graph's accuracy from people's verdicts on random samples."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.evidence.judge.answers import RANDOM, TOP, order_randomly, read_answers, select_latest
from aeke.feedback.accuracy_interval import (
    Predictions,
    ReviewedSample,
    estimate_error_rate,
    select_reviewed_prefix,
)
from aeke.store import verdicts
from aeke.store.draws import StoredDraw, load_draws
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS

MAX_CHANGED_FRACTION = 0.2  # triples added and removed since a draw, relative to the graph's size


@dataclass(frozen=True)
class Accuracy:
    """The fraction of the graph's triples that are true, and its 95% interval."""

    estimate: float
    low: float
    high: float
    judged: int  # the number of verdicts used
    drawn: int
    changed: int = 0  # triples added or removed since the draw, for which the interval is wider
    model_labelled: int = 0  # random triples whose answers by a model narrow the interval


def estimate_accuracy(manifest: Manifest) -> Accuracy | None:
    """Return None if too little of a sample is judged, or the graph has changed too much."""
    draws = load_draws(manifest.root)
    latest_verdicts = verdicts.get_latest_verdicts(manifest) if draws else None
    samples_by_change: dict[tuple[int, int], list[tuple[ReviewedSample, StoredDraw]]] = {}
    for draw in draws:
        labels, is_answered = lookup_labels(draw.triples, latest_verdicts)
        stratum, probability = (draw.triples[name].to_numpy() for name in ("stratum", "chance"))
        if sample := select_reviewed_prefix(stratum, probability, is_answered, labels):
            samples_by_change.setdefault(draw.count_changes(manifest), []).append((sample, draw))
    size = manifest.count_rows("triples")
    if not samples_by_change:
        return None
    added, removed = min(samples_by_change, key=sum)
    if added + removed > MAX_CHANGED_FRACTION * size:
        return None
    pairs = samples_by_change[added, removed]
    predictions = _load_predictions(manifest, pairs)
    rate, low, high = estimate_error_rate([sample for sample, _ in pairs], predictions)
    # Each added or removed triple may have been true or false.
    population_size = size - added + removed
    low = max(low * population_size - removed, 0) / size
    high = min((high * population_size + added) / size, 1)
    judged = sum(int(np.isfinite(sample.labels).sum()) for sample, _ in pairs)
    drawn = sum(len(draw.triples) for _, draw in pairs)
    estimate, lower, upper = (round(1 - float(fraction), 5) for fraction in (rate, high, low))
    answer_count = len(predictions.random) if predictions else 0
    return Accuracy(estimate, lower, upper, judged, drawn, added + removed, answer_count)


def _load_predictions(
    manifest: Manifest, pairs: list[tuple[ReviewedSample, StoredDraw]]
) -> Predictions | None:
    """Return a model's answers, if they cover the reviewed triples and a larger random sample."""
    answers = select_latest(read_answers(manifest.root), TOP, RANDOM)
    reviewed = pa.concat_tables(draw.triples[: len(sample.labels)] for sample, draw in pairs)
    if len(answers) <= len(reviewed):
        return None
    scores = answers["score"].fill_null(0).to_numpy()  # an abstention is no claim of an error
    keys = (pa.concat_arrays([*answers[n].chunks, *reviewed[n].chunks]) for n in TRIPLE_COLUMNS)
    codes = verdicts.encode_rows([*keys])
    position_by_code = np.full(len(codes), -1)
    position_by_code[codes[: len(answers)]] = np.arange(len(answers))
    positions = position_by_code[codes[len(answers) :]]
    # The random sample is the answered prefix of the random order. Later answers were selected.
    population = np.concatenate([np.arange(*span) for span in pairs[0][1].id_ranges.reshape(-1, 2)])
    ordered = pa.array(population[order_randomly(population, len(answers))])
    random = pc.index_in(ordered, answers["triple"].combine_chunks()).fill_null(-1).to_numpy()
    random = random[np.logical_and.accumulate(random >= 0)]
    if (positions < 0).any() or len(random) <= len(reviewed):
        return None
    return Predictions(scores[positions], scores[random])


def lookup_labels(triples: pa.Table, latest_verdicts: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 for each false triple, 0 for a true one, or NaN; and whether it has a verdict."""
    names = lookup_triple_verdicts(triples, latest_verdicts)
    masks = [pc.is_in(names, pa.array(v)).to_numpy() for v in (verdicts.WRONG, [verdicts.TRUE])]
    return np.select(masks, [1, 0], np.nan), names.is_valid().to_numpy()


def lookup_triple_verdicts(triples: pa.Table, latest_verdicts: pa.Table) -> pa.ChunkedArray:
    """Return the verdict on each row of `triples` itself, or null."""
    triple_verdicts = latest_verdicts.filter(pc.field("scope") == verdicts.TRIPLE)
    triple_verdicts = triple_verdicts.select([*TRIPLE_COLUMNS, "verdict"])
    keys = triples.select(TRIPLE_COLUMNS).cast(pa.schema(list(triple_verdicts.schema)[:3]))
    keys = keys.append_column("row_index", pa.array(np.arange(len(keys))))
    return keys.join(triple_verdicts, list(TRIPLE_COLUMNS)).sort_by("row_index")["verdict"]
