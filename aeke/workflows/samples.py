"""Select the triples to review: to find errors and train the feedback model, or at random."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.feedback.accuracy_sample import draw_stratified_sample
from aeke.feedback.active_sample import CandidatePool, select_triples_to_review
from aeke.feedback.rescorer import SCORE_COLUMNS
from aeke.feedback.score_updates import JUDGED
from aeke.feedback.triple_features import build_stored_features
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts
from aeke.store.draws import load_draws, store_draw
from aeke.store.manifest import Manifest, compute_digest
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.accuracy import lookup_triple_verdicts
from aeke.workflows.curation.overlay import overlay_verdicts
from aeke.workflows.ranking import stream_ranked_scores

POOL_SUSPECTS, POOL_RANDOM_TRIPLES = 20_000, 5_000  # the candidates for an active sample


def select_active_sample(manifest: Manifest, size: int, seed: int = 0) -> pa.Table:
    """Return the `size` unjudged rows of the score table that are most useful to review."""
    graph = StoredGraph(overlay_verdicts(manifest))
    pool = _build_candidate_pool(graph, size, _create_rng(graph.manifest, size, seed))
    return _read_score_rows(graph, pool.features.rows[select_triples_to_review(graph, pool, size)])


def draw_accuracy_sample(manifest: Manifest, size: int, seed: int = 0) -> pa.Table:
    """Return random rows of the score table, and store their inclusion probabilities."""
    graph = StoredGraph(overlay_verdicts(manifest))
    error_probabilities = 1 - graph.manifest.read("scores", ["confidence"])["confidence"].to_numpy()
    rows, stratum, probability = draw_stratified_sample(
        error_probabilities, size, _create_rng(graph.manifest, size, seed)
    )
    scores = _read_score_rows(graph, rows)
    design = {"stratum": stratum, "chance": probability}
    design = {part: scores[part].cast(TEXT) for part in TRIPLE_COLUMNS} | design
    store_draw(manifest.root, pa.table(design), graph.triple_ids)
    return scores


def list_unjudged_draws(manifest: Manifest) -> pa.Table:
    """Return the score rows of the latest accuracy sample that still lack a verdict."""
    if not (draws := load_draws(manifest.root)):
        return pa.schema(dict.fromkeys(TRIPLE_COLUMNS, TEXT)).empty_table()
    graph = StoredGraph(overlay_verdicts(manifest))
    drawn = draws[-1].triples
    drawn = drawn.filter(
        lookup_triple_verdicts(drawn, verdicts.get_latest_verdicts(manifest)).is_null()
    )
    rows = lookup_rows(graph, encode_triples(graph, drawn))
    return _read_score_rows(graph, rows[rows >= 0])


def _create_rng(manifest: Manifest, size: int, seed: int) -> np.random.Generator:
    """Seed a generator so that a command repeats its draw until the verdicts or graph change."""
    state = compute_digest(
        len(verdicts.list_entries(manifest.root)), manifest.version, manifest.count_rows("triples")
    )
    return np.random.default_rng([seed, size, int(state, 16)])


def _read_score_rows(graph: StoredGraph, rows: np.ndarray) -> pa.Table:
    with stream_ranked_scores(graph.manifest, triples=graph.triple_ids[rows]) as batches:
        return batches.read_all()


def _build_candidate_pool(graph: StoredGraph, size: int, rng: np.random.Generator) -> CandidatePool:
    """Pool the least trusted triples, one of each relation and pattern, random and judged ones."""
    drawn = rng.choice(graph.size, min(POOL_RANDOM_TRIPLES + size, graph.size), replace=False)
    pool_rows = None
    for shard in graph.manifest.iter_shards("scores", [*SCORE_COLUMNS, JUDGED]):
        if JUDGED not in shard.column_names:
            shard = shard.append_column(JUDGED, pa.nulls(len(shard), TEXT))
        pool_rows = (
            pa.concat_tables([pool_rows, shard], promote_options="default") if pool_rows else shard
        )
        rows = graph.get_rows(pool_rows["triple"])
        is_judged = pool_rows[JUDGED].is_valid().to_numpy()
        confidence = np.where(is_judged, 2, pool_rows["confidence"].to_numpy())
        is_selected = np.isin(rows, drawn)
        last_rank = min(POOL_SUSPECTS + size, len(rows) - 1)
        is_selected[np.argpartition(confidence, last_rank)[: last_rank + 1]] = True
        is_selected[rng.permutation(np.flatnonzero(is_judged))[:POOL_SUSPECTS]] = True
        groups = [graph.incidence.triples[rows, 1]]
        if "pattern" in pool_rows.column_names:
            groups.append(pool_rows["pattern"].fill_null(0).to_numpy())
        for group in groups:
            min_confidence = np.full(group.max() + 1, 2.0)
            np.minimum.at(min_confidence, group, confidence)
            first = np.flatnonzero((confidence == min_confidence[group]) & ~is_judged)
            is_selected[first[np.unique(group[first], return_index=True)[1]]] = True
        pool_rows = pool_rows.filter(is_selected)
    assert pool_rows is not None
    features = build_stored_features(graph, pool_rows, 0)
    draw_order = (
        pc.index_in(pa.array(features.rows), pa.array(drawn)).fill_null(len(drawn)).to_numpy()
    )
    return CandidatePool(
        features, features.log_ratio, pool_rows[JUDGED].is_valid().to_numpy(), draw_order
    )
