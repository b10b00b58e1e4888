import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from aeke.feedback.covariates import compute_centre
from aeke.feedback.model import TrainingSet, fit_baseline, fit_weights
from aeke.feedback.triple_features import build_stored_features
from aeke.graph.stored import StoredGraph


def test_verdicts_lower_the_weight_of_a_source_that_is_wrong_and_keep_the_others(prepared):
    """Two sources each raise a quarter of the triples to the same score. Only one is right."""
    graph, prior_logit = StoredGraph(prepared), logit(0.02)
    group = np.random.default_rng(0).integers(4, size=graph.size)
    is_false, is_false_alarm = group == 0, group == 1
    terms = {"term_network": 6.0 * is_false, "term_provenance": 6.0 * is_false_alarm}
    columns = {"confidence": expit(-prior_logit - sum(terms.values()))}
    columns |= {"triple": graph.triple_ids, "kind": pa.nulls(graph.size, pa.string())}
    features = build_stored_features(graph, pa.table(columns | terms), prior_logit)
    is_judged = np.arange(graph.size) % 8 == 0
    examples = TrainingSet(
        features, is_false.astype(float), np.ones(graph.size), np.zeros(graph.size, int)
    ).take(np.flatnonzero(is_judged))

    baseline = fit_baseline(examples, prior_logit, compute_centre(features))
    probabilities = expit(fit_weights(graph, examples, baseline).predict_logits(graph, features))
    assert probabilities[is_false & ~is_judged].min() > 0.7
    assert probabilities[is_false_alarm & ~is_judged].max() < 0.3
