"""Fit the feedback model to the latest verdicts, and correct for selection bias in reviews."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from aeke.feedback.covariates import compute_centre
from aeke.feedback.model import (
    GRAPH_POPULATION,
    NEW_FACT_POPULATION,
    Baseline,
    FeedbackModel,
    TrainingSet,
    fit_baseline,
    fit_weights,
)
from aeke.feedback.triple_features import (
    TripleFeatures,
    add_detector_features,
    add_rank_features,
    build_triple_features,
)
from aeke.graph.stored import StoredGraph
from aeke.metrics.logistic_regression import shift_to_rate
from aeke.scoring.loader import has_detector, load_scorer
from aeke.store.verdicts import UNSURE, WRONG

MAX_EXAMPLES = {GRAPH_POPULATION: 100_000, NEW_FACT_POPULATION: 10_000}  # more are subsampled
# A review counts as biased if this fraction of its verdicts is false, or contradicts the detector.
# It is then balanced with background examples, which have the detector's probability as label.
BIASED_FALSE_FRACTION, BIASED_DISAGREEMENT_FRACTION = 0.9, 0.6
# A list of corrections has few verdicts that agree with the detector. With more, and at least 10%,
# the review is a sample of a graph whose errors the detector misses.
MIN_SAMPLE_AGREEMENTS = 10
MIN_SUSPECT_MARGIN = 3.0  # between the logits of the median triple and of the suspects
BACKGROUND_SIZE = 150  # of uniformly drawn triples, and again of suspects
BACKGROUND_WEIGHT = 4  # per unit of residual in the biased reviews
MAX_SUSPECT_WEIGHT = 40  # without a cap, no number of false positives would recalibrate suspects


def fit_feedback_model(
    graph: StoredGraph,
    verdicts: pa.Table,
    triples: np.ndarray,
    rows: np.ndarray,
    stored_features: TripleFeatures,
    sample: TripleFeatures,
    prior_logit: float,
) -> FeedbackModel | None:
    """Return the fitted model, or None if no verdict is usable.

    Args:
        verdicts: the latest verdict on each triple.
        triples: (verdicts, 3), their ids; -1 for an unknown name.
        rows: (verdicts,), their rows in the graph, or -1.
        stored_features: sorted by row; includes every verdict that has a row.
        sample: an evenly spaced sample of the graph.
        prior_logit: the logit of the graph's error rate.
    """
    labels = pc.is_in(verdicts["verdict"], pa.array(WRONG)).to_numpy().astype(float)
    in_graph = verdicts["in_graph"].to_numpy()
    populations = np.where(in_graph, GRAPH_POPULATION, NEW_FACT_POPULATION)
    is_stored = (rows >= 0) & in_graph
    is_usable = pc.not_equal(verdicts["verdict"], UNSURE).to_numpy() & (triples >= 0).all(axis=1)
    is_usable &= is_stored | has_detector(graph.manifest)
    for population, max_count in MAX_EXAMPLES.items():
        members = np.flatnonzero(is_usable & (populations == population))
        is_usable[np.random.default_rng(0).permutation(members)[max_count:]] = False
    if not is_usable.any():
        return None

    def score_triples(indices: np.ndarray, prior: float, with_inputs: bool) -> TripleFeatures:
        scorer = load_scorer(graph.manifest)
        scores = scorer.score(triples[indices], rows[indices], float(expit(prior)))
        features = build_triple_features(triples[indices], rows[indices], scores, prior)
        return add_detector_features(scorer, features) if with_inputs else features

    stored = np.flatnonzero(is_usable & is_stored)
    removed = np.flatnonzero(is_usable & ~is_stored & in_graph)  # in the graph only when judged
    new = np.flatnonzero(is_usable & ~in_graph)
    parts = [stored_features.take(np.searchsorted(stored_features.rows, rows[stored]))]
    if len(removed):
        with_inputs = stored_features.detector_features.size > 0
        parts.append(score_triples(removed, prior_logit, with_inputs))
    if len(new):
        parts.append(add_rank_features(graph, score_triples(new, 0, with_inputs=True)))
    order = np.concatenate([stored, removed, new])
    examples = TrainingSet(
        TripleFeatures.concatenate(parts), labels[order], np.ones(len(order)), populations[order]
    )
    review_ids = verdicts["review"].to_numpy()[order]
    return _fit_in_stages(graph, examples, review_ids, sample, prior_logit)


def _fit_in_stages(
    graph: StoredGraph,
    examples: TrainingSet,
    review_ids: np.ndarray,
    sample: TripleFeatures,
    prior_logit: float,
) -> FeedbackModel:
    """Fit on the unbiased reviews, then with the biased ones, then with the new facts.

    The second stage keeps the graph's median logit, and the third keeps its error rate.
    """
    in_graph = examples.populations == GRAPH_POPULATION
    residuals = examples.labels - expit(examples.features.log_ratio + prior_logit)
    is_suspect = examples.features.log_ratio > min(MIN_SUSPECT_MARGIN, -prior_logit)
    review_sizes, false_counts, disagreement_counts = (
        np.bincount(review_ids, in_graph * values)
        for values in (1, examples.labels, examples.labels != is_suspect)
    )
    is_biased_review = false_counts >= BIASED_FALSE_FRACTION * review_sizes
    min_agreements = np.maximum(MIN_SAMPLE_AGREEMENTS, (1 - BIASED_FALSE_FRACTION) * review_sizes)
    is_sample = review_sizes - disagreement_counts >= min_agreements
    is_contrary = disagreement_counts >= BIASED_DISAGREEMENT_FRACTION * review_sizes
    is_biased_review |= is_contrary & ~is_sample
    is_biased = in_graph & is_biased_review[review_ids]
    baseline = fit_baseline(examples.take(~is_biased), prior_logit, compute_centre(sample))
    logits = baseline.predict_logits(sample, GRAPH_POPULATION)
    if (is_unbiased := in_graph & ~is_biased).any():
        model = fit_weights(graph, examples.take(is_unbiased), baseline)
        logits = model.predict_logits(graph, sample)
    if is_biased.any():
        examples = _add_background(examples, residuals[is_biased], sample, baseline)
        graph_examples = examples.take(examples.populations == GRAPH_POPULATION)
        model = fit_weights(graph, graph_examples, baseline)
        # Restore the median triple's logit. The change of slope leaves the suspects' as it is.
        shift = float(np.median(logits - model.predict_logits(graph, sample)))
        suspect_ratio = np.average(sample.log_ratio, weights=expit(logits))
        margin = max(suspect_ratio - baseline.centres[GRAPH_POPULATION, 0], MIN_SUSPECT_MARGIN)
        model = model.shift_graph_logits(shift, -shift / margin)
        logits = model.predict_logits(graph, sample)
    if not in_graph.all():
        model = fit_weights(graph, examples, baseline)
        shift = shift_to_rate(model.predict_logits(graph, sample), expit(logits).mean())
        model = model.shift_graph_logits(shift)
    return model


def _add_background(
    examples: TrainingSet, residuals: np.ndarray, sample: TripleFeatures, baseline: Baseline
) -> TrainingSet:
    """Append pseudo-labelled triples of `sample`, weighted by the biased verdicts' `residuals`."""
    probabilities = expit(baseline.predict_logits(sample, GRAPH_POPULATION)).clip(1e-9, 1 - 1e-9)
    rng = np.random.default_rng(0)
    uniform = rng.choice(len(sample), BACKGROUND_SIZE)
    suspects = rng.choice(len(sample), BACKGROUND_SIZE, p=probabilities / probabilities.sum())
    indices = np.concatenate([uniform, suspects])
    uniform_weight = BACKGROUND_WEIGHT * residuals.clip(min=0).sum()  # false negatives only
    suspect_weight = min(BACKGROUND_WEIGHT * abs(residuals).sum(), MAX_SUSPECT_WEIGHT)
    weights = np.repeat([uniform_weight, suspect_weight], BACKGROUND_SIZE) / BACKGROUND_SIZE
    # A verdict applies to a whole pattern, so its other members get no pseudo-label.
    patterns = sample.pattern[indices]
    weights[(patterns > 0) & np.isin(patterns, examples.features.pattern)] = 0
    return TrainingSet(
        TripleFeatures.concatenate([examples.features, sample.take(indices)]),
        np.append(examples.labels, probabilities[indices]),
        np.append(examples.sample_weights, weights),
        np.append(examples.populations, np.full(len(indices), GRAPH_POPULATION)),
    )
