"""The feedback model: a logistic regression on verdicts that corrects the detector's logits.

The graph's triples and new facts are two populations. Each has its own weights, and the two sets
have a correlated prior, so verdicts on one population inform the other.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import logit

from aeke.feedback.covariates import (
    INTERACTION_PRIOR_STDS,
    NEW_FACT_PRIOR_STDS,
    SHARED_PRIOR_STDS,
    SIBLING_GROUPINGS,
    compute_centre,
    compute_covariates,
)
from aeke.feedback.empirical_bayes import fit_block_regression
from aeke.feedback.groupings import GROUPINGS
from aeke.feedback.keys import NO_KEY, find_key_indices
from aeke.feedback.triple_features import TripleFeatures
from aeke.graph.stored import StoredGraph
from aeke.metrics.logistic_regression import Design

GRAPH_POPULATION, NEW_FACT_POPULATION = 0, 1
POPULATION_CORRELATION = 0.5  # prior correlation of a weight between the two populations
UNDETECTED_PSEUDOCOUNT = 100  # true verdicts: the prior that the detector misses no errors
UNDETECTED_SLOPE = 0.2  # of a missed error's logit, against the detector's log ratio
MAX_OPPOSING_LOGIT = 4.0  # clips an offset that contradicts its verdict, to tolerate label noise
# The verdict count at which the prior of the detector's features has half its standard deviation.
# There are so many features that they would overfit a few verdicts.
DETECTOR_FEATURE_SHRINKAGE = 100
NEW_FACT_PSEUDOCOUNT = 10  # verdicts: the prior that half of the reviewed new facts are false
STORED_BASELINE_KEYS = ("start.prior", "start.centre", "start.unseen")
STORED_PREFIXES = ("keys.", "tallies.", "weights.")

# By grouping: (triples, keys per triple), indices into the model's group keys.
type GroupIndices = dict[str, np.ndarray]


class TrainingSet(NamedTuple):
    features: TripleFeatures
    labels: np.ndarray  # 1 for false and 0 for true; a fraction is the detector's pseudo-label
    sample_weights: np.ndarray
    populations: np.ndarray

    def take(self, indices: np.ndarray) -> "TrainingSet":
        return TrainingSet(self.features.take(indices), *(array[indices] for array in self[1:]))


class Baseline(NamedTuple):
    """The regression's offset: the detector's logit, with a floor for the errors that it misses."""

    prior_logits: np.ndarray  # (populations,)
    centres: np.ndarray  # (populations, columns), from `compute_centre`
    undetected_logits: np.ndarray  # (populations,): of an error that the detector misses

    def predict_logits(self, features: TripleFeatures, population: np.ndarray | int) -> np.ndarray:
        centred_ratio = features.log_ratio - self.centres[population, 0]
        return np.logaddexp(
            features.log_ratio + self.prior_logits[population],
            self.undetected_logits[population] + UNDETECTED_SLOPE * centred_ratio,
        )


@dataclass(frozen=True)
class FeedbackModel:
    """An array that is indexed by group has one extra entry, of zeros, for unknown groups."""

    baseline: Baseline
    group_keys: dict[str, np.ndarray]  # by grouping: the groups that have a verdict
    verdict_counts: dict[str, np.ndarray]  # by grouping: (groups + 1, 2), true and false
    weights: dict[str, np.ndarray]  # by block: (populations, columns)

    def predict_logits(
        self, graph: StoredGraph, features: TripleFeatures, population: int = GRAPH_POPULATION
    ) -> np.ndarray:
        """Return each triple's corrected error logit."""
        return self.predict_from_groups(self.find_groups(graph, features), features, population)

    def predict_from_groups(
        self, groups: GroupIndices, features: TripleFeatures, population: int
    ) -> np.ndarray:
        """As `predict_logits`, given the result of `find_groups`."""
        logits = self.baseline.predict_logits(features, population)
        covariates = compute_covariates(
            features, self.baseline.centres[population], self.count_sibling_verdicts(groups)
        )
        for block, values in covariates.items():
            if values.shape[1] and self.uses_block(block):
                logits += values @ self.weights[block][population]
        for grouping, indices in groups.items():
            logits += self.get_group_effects(grouping, indices, population).sum(axis=1)
        for grouping, block in INTERACTION_PRIOR_STDS:
            if (width := covariates[block].shape[1]) and self.uses_block(block):
                weights = self.weights[f"{grouping}-{block}"][population].reshape(-1, width)
                logits += np.einsum("ij,ij->i", weights[groups[grouping][:, 0]], covariates[block])
        return logits

    def find_groups(self, graph: StoredGraph, features: TripleFeatures) -> GroupIndices:
        return {
            grouping: find_key_indices(GROUPINGS[grouping].compute_keys(graph, features), keys)
            for grouping, keys in self.group_keys.items()
            if len(keys)
        }

    def count_sibling_verdicts(self, groups: GroupIndices) -> np.ndarray:
        return np.hstack(
            [self.verdict_counts[name][groups[name][:, 0]] for name in SIBLING_GROUPINGS]
        )

    def get_group_effects(self, grouping: str, indices: np.ndarray, population: int) -> np.ndarray:
        """Return each group's term of the logit, in the shape of `indices`."""
        return self.weights[grouping][population][indices] * _compute_key_scale(indices)

    def uses_block(self, block: str) -> bool:
        return bool(self.weights[block].size)

    def shift_graph_logits(self, intercept: float, slope: float = 0) -> Self:
        """Return a copy with these added to the intercept and slope of the graph's population."""
        changes = {"level": intercept, "slope": slope}
        weights = {
            block: self.weights[block] + np.array([[change], [0]])
            for block, change in changes.items()
        }
        return replace(self, weights=self.weights | weights)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = dict(zip(STORED_BASELINE_KEYS, self.baseline, strict=True))
        parts = self.group_keys, self.verdict_counts, self.weights
        for prefix, part in zip(STORED_PREFIXES, parts, strict=True):
            arrays |= {prefix + name: array for name, array in part.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        parts = (
            {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
            for prefix in STORED_PREFIXES
        )
        return cls(Baseline(*(arrays[key] for key in STORED_BASELINE_KEYS)), *parts)


def fit_weights(graph: StoredGraph, examples: TrainingSet, baseline: Baseline) -> FeedbackModel:
    """Build the design matrix of `examples` and fit it, with `baseline` as the offset."""
    features, labels, sample_weights, populations = examples
    model = FeedbackModel(baseline, {}, {}, {})
    one_hot_verdicts = np.column_stack([labels == 0, labels == 1])
    has_verdict = one_hot_verdicts.any(axis=1)
    prior_stds = SHARED_PRIOR_STDS | NEW_FACT_PRIOR_STDS
    blocks: dict[str, Design] = {}
    groups: GroupIndices = {}
    for name, grouping in GROUPINGS.items():
        keys = grouping.compute_keys(graph, features)
        known_keys = np.unique(keys[has_verdict][keys[has_verdict] != NO_KEY])
        indices = groups[name] = find_key_indices(keys, known_keys)
        membership = _build_sparse_block(indices < len(known_keys), indices, len(known_keys) + 1)
        model.group_keys[name] = known_keys
        model.verdict_counts[name] = membership.sign().T @ one_hot_verdicts
        blocks[name], prior_stds[name] = membership * _compute_key_scale(keys), grouping.prior_std
    # An example's own verdict must not be one of its inputs.
    own_counts = np.tile(one_hot_verdicts, len(SIBLING_GROUPINGS))
    sibling_counts = model.count_sibling_verdicts(groups) - own_counts
    covariates = compute_covariates(features, baseline.centres[populations], sibling_counts)
    blocks |= covariates
    for (name, block), prior_std in INTERACTION_PRIOR_STDS.items():
        indices = groups[name]
        group_count = len(model.group_keys[name])
        values, width = covariates[block] * (indices < group_count), covariates[block].shape[1]
        columns = indices * width + np.arange(width)
        blocks[f"{name}-{block}"] = _build_sparse_block(values, columns, (group_count + 1) * width)
        prior_stds[f"{name}-{block}"] = prior_std
    for name in blocks:
        if name.endswith("signals"):
            prior_stds[name] *= has_verdict.sum() / (has_verdict.sum() + DETECTOR_FEATURE_SHRINKAGE)

    loadings = {name: _get_population_loadings(name, populations) for name in blocks}
    design = {name: _expand_block(blocks[name], loadings[name][populations]) for name in blocks}
    offsets = baseline.predict_logits(features, populations)
    offsets = np.where(labels == 0, offsets.clip(max=MAX_OPPOSING_LOGIT), offsets)
    offsets = np.where(labels == 1, offsets.clip(min=-MAX_OPPOSING_LOGIT), offsets)
    fit = fit_block_regression(design, prior_stds, offsets, labels, sample_weights)
    for name, loading in loadings.items():
        factors = fit.weights[name].reshape(loading.shape[1], blocks[name].shape[1])
        model.weights[name] = loading @ factors
    return model


def fit_baseline(examples: TrainingSet, prior_logit: float, centre: np.ndarray) -> Baseline:
    """Fit the error rate of new facts and, by grid search, the graph's rate of undetected errors.

    `examples` must not have been selected for being false. `prior_logit` and `centre` are those of
    the graph's population.
    """
    in_graph = examples.take(examples.populations == GRAPH_POPULATION)
    new_facts = examples.take(examples.populations == NEW_FACT_POPULATION)
    new_count = len(new_facts.labels)
    new_error_count = new_facts.labels.sum() + NEW_FACT_PSEUDOCOUNT / 2
    new_error_rate = new_error_count / (new_count + NEW_FACT_PSEUDOCOUNT)
    prior_logits = np.array([prior_logit, logit(new_error_rate)])
    centres = np.array([centre, compute_centre(new_facts.features) if new_count else centre])

    def compute_log_posterior(baseline: Baseline) -> float:
        logits = baseline.predict_logits(in_graph.features, GRAPH_POPULATION)
        undetected_logit = baseline.undetected_logits[GRAPH_POPULATION]
        penalty = UNDETECTED_PSEUDOCOUNT * np.logaddexp(0, undetected_logit)
        return (in_graph.labels * logits - np.logaddexp(0, logits)).sum() - penalty

    grid = [-np.inf, *np.linspace(-7, 0, 36)]
    baselines = (Baseline(prior_logits, centres, np.array([value, -np.inf])) for value in grid)
    return max(baselines, key=compute_log_posterior)


def _compute_key_scale(keys: np.ndarray) -> float:
    """Return the scale at which the effects of a triple's keys sum to the variance of one."""
    return max(keys.shape[1], 1) ** -0.5


def _build_sparse_block(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Return (examples, width), with `values[i, j]` added at `(i, columns[i, j])`."""
    nonzero = np.nonzero(values)
    entries = values[nonzero].astype(float), (nonzero[0], columns[nonzero])
    return sparse.csr_array(entries, (len(values), width))


def _get_population_loadings(block: str, populations: np.ndarray) -> np.ndarray:
    """Return (populations, factors): each population's weights in terms of independent factors."""
    if block.endswith(tuple(NEW_FACT_PRIOR_STDS)):
        return np.array([[0.0], [1.0]])
    correlation = 0 if block == "level" else POPULATION_CORRELATION
    observed = np.unique(populations)
    if len(observed) == 1:
        return np.where(np.arange(2) == observed, 1.0, correlation)[:, None]
    return np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])


def _expand_block(block: Design, loadings: np.ndarray) -> Design:
    """Return one copy of `block` per factor, scaled by `loadings` (examples, factors)."""
    copies = [block * column[:, None] for column in loadings.T]
    return sparse.hstack(copies, "csr") if sparse.issparse(block) else np.hstack(copies)
