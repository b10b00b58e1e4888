"""Score any triples, in the graph or not, with the verdicts applied."""

from functools import cache, partial

import numpy as np
import pyarrow as pa
from scipy.special import logit

from aeke.errors import require
from aeke.feedback.model import GRAPH_POPULATION, NEW_FACT_POPULATION
from aeke.feedback.rescorer import load_feedback_model
from aeke.feedback.score_updates import (
    JUDGED,
    VERDICT_BY_CODE,
    VerdictCodes,
    apply_feedback_model,
    apply_verdicts,
    encode_verdicts,
)
from aeke.feedback.triple_features import (
    add_detector_features,
    add_rank_features,
    build_triple_features,
)
from aeke.formats.cells import replace_column
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows, read_stored_scores
from aeke.graph.stored import StoredGraph
from aeke.scoring.additions import AdditionScorer
from aeke.scoring.candidates import RESULTS, score_candidates
from aeke.scoring.loader import load_scorer
from aeke.scoring.scorer import Scorer
from aeke.store.manifest import Manifest
from aeke.store.metadata import VerdictMetadata
from aeke.store.schemas import PRIOR_COLUMN, TERM_PREFIX, TRIPLE_COLUMNS
from aeke.store.verdicts import UNSURE, get_latest_verdicts
from aeke.workflows.curation.accuracy import lookup_triple_verdicts
from aeke.workflows.curation.overlay import VERDICT_STAGE, overlay_verdicts


def check_prior(prior: float | None) -> None:
    require(prior is None or 0 < prior < 1, f"prior must be between 0 and 1, got {prior}")


def score_with_verdicts(
    manifest: Manifest,
    triples: pa.Table,
    prior: float | None = None,
    batch: AdditionScorer | None = None,
) -> pa.Table:
    """Score `triples`, given by name. If there are verdicts, add the column `judged`.

    `prior` is the fraction of `triples` that is expected to be false. They are judged together if
    `batch` has them, and otherwise each on the graph as it is.
    """
    check_prior(prior)
    manifest = overlay_verdicts(manifest)
    has_verdicts = VERDICT_STAGE in manifest.stages
    get_scorer = cache(partial(load_scorer, manifest))

    def score_batch(ids: np.ndarray, rows: np.ndarray) -> pa.Table:
        scores = (batch or get_scorer()).score(ids, rows, prior)
        # The feedback model knows only the names of `manifest`'s graph.
        graph = StoredGraph(manifest)
        is_known = (ids < [graph.entities, graph.relations, graph.entities]).all(axis=1)
        if not (manifest.get_files("lesson") and is_known.any()):
            return scores
        ids, known_scores = ids[is_known], scores.filter(is_known)
        updated = _apply_feedback(
            manifest, get_scorer(), ids, lookup_rows(graph, ids), known_scores, prior
        )
        order = np.argsort(np.argsort(~is_known, kind="stable"))
        return pa.concat_tables([updated.cast(scores.schema), scores.filter(~is_known)]).take(order)

    # Only the stored scores reflect refinement and verdicts on the graph's own triples.
    uses_stored_scores = "refine" in manifest.stages or prior is None
    scores = score_candidates(
        manifest, triples, score_batch, uses_stored_scores, batch.graph if batch else None
    )
    # The terms of the sources follow the other columns.
    terms = [n for n in scores.column_names if n == PRIOR_COLUMN or n.startswith(TERM_PREFIX)]
    scores = scores.select([*TRIPLE_COLUMNS, *RESULTS.names, *terms])
    if not has_verdicts:
        return scores
    verdict_names = lookup_triple_verdicts(triples, get_latest_verdicts(manifest))
    codes = VerdictCodes(
        encode_verdicts(pa.table({"verdict": verdict_names})), np.zeros(len(verdict_names), int)
    )
    return _restore_judged_rows(StoredGraph(manifest), apply_verdicts(scores, codes))


def _apply_feedback(
    manifest: Manifest,
    scorer: Scorer,
    ids: np.ndarray,
    rows: np.ndarray,
    scores: pa.Table,
    prior: float | None,
) -> pa.Table:
    model = load_feedback_model(manifest.list_shards("lesson")[0])
    graph = StoredGraph(manifest)
    metadata = manifest.get_metadata(VERDICT_STAGE, VerdictMetadata)
    prior_logit = scores[PRIOR_COLUMN][0].as_py()
    features = build_triple_features(ids, rows, scores, prior_logit)
    threshold = np.inf if metadata.decision_threshold is None else metadata.decision_threshold
    # Until new facts have verdicts, they use the model of the graph's own triples.
    population = NEW_FACT_POPULATION if prior or model.uses_block("ranks") else GRAPH_POPULATION
    if model.uses_block("signals"):
        features = add_detector_features(scorer, features)
    if model.uses_block("ranks"):
        features = add_rank_features(graph, features)
    if population == NEW_FACT_POPULATION and not prior:
        prior_logit = max(prior_logit, logit(min(metadata.anomaly_rate or 0, 0.5)))
    shift = float(prior_logit - model.baseline.prior_logits[population])
    return apply_feedback_model(
        graph, scores, features, model, population, 0 if prior else threshold, shift
    )


def _restore_judged_rows(graph: StoredGraph, scores: pa.Table) -> pa.Table:
    """Give each triple with a verdict on itself or on its group its stored score row."""
    rows = lookup_rows(graph, encode_triples(graph, scores))
    graph_indices = np.flatnonzero(rows >= 0)
    stored = read_stored_scores(graph, rows[graph_indices], [*RESULTS.names, JUDGED])
    decisive = encode_verdicts(pa.table({"verdict": stored[JUDGED]}))
    decisive = np.flatnonzero((decisive > 0) & (decisive != VERDICT_BY_CODE.index(UNSURE)))
    indices = np.arange(len(scores))
    indices[graph_indices[decisive]] = len(scores) + decisive
    for name in stored.column_names:
        chunks = [*scores[name].chunks, *stored[name].cast(scores[name].type).chunks]
        column = pa.chunked_array(chunks, scores[name].type).take(indices)
        scores = replace_column(scores, name, column)
    return scores
