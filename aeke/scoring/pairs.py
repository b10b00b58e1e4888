"""Score an added triple without its partner: a reverse or a companion that was added with it.

The two have one origin, so neither confirms the other. But the network treats a missing companion
as evidence of error. So it is recalibrated on the graph's own triples with their partners removed,
against corruptions of them.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logit

from aeke.evidence.network.corrupted_graph import Planting, build_corrupted_context
from aeke.evidence.network.fitted import FittedNetwork
from aeke.evidence.network.source import NetworkSource, get_prevalence
from aeke.evidence.source import Evidence, SourceContext, TripleBatch
from aeke.graph.corruptions import draw_errors
from aeke.graph.incidence import allocate_in_memory, find_rows
from aeke.graph.pool import SourcePool
from aeke.metrics.logistic_regression import fit_logistic_regression

# Of each relation's triples. Removing more partners would shift the other triples' features.
MAX_CONTROL_COUNT, MAX_CONTROL_SHARE = 500, 0.1
CONTROL_KINDS = ("uniform", "slot", "popular")
SLOPE_PRIOR_STD, OFFSET_PRIOR_STD = 0.5, 5.0


class PairedNetworkSource(NetworkSource):
    """The rows from `first_added` on are the additions."""

    def __init__(self, context: SourceContext, first_added: int) -> None:
        super().__init__(context, {})
        pairs = _find_pairs(context, np.arange(first_added, context.graph.size))
        self._pairs = pairs[(pairs >= first_added).all(axis=1)]
        self._first_added = first_added

    def collect(self, batch: TripleBatch) -> Evidence:
        evidence = super().collect(batch)
        paired_rows = np.unique(self._pairs)
        rows = batch.rows[evidence.indices]
        if (is_paired := np.isin(rows, paired_rows)).any():
            indices = paired_rows.searchsorted(rows[is_paired])
            evidence.log_likelihood_ratio[is_paired] = self._paired_ratios[indices]
        return evidence

    @cached_property
    def _paired_ratios(self) -> np.ndarray:
        """The ratio of each paired row, in ascending order of row. A pair shares its mean."""
        indices = np.unique(self._pairs, return_inverse=True)[1]
        means = self._judge_alone()[indices].mean(axis=1)
        return np.bincount(indices.ravel(), means.repeat(2)) / np.bincount(indices.ravel())

    def _judge_alone(self) -> np.ndarray:
        """Return the calibrated log likelihood ratio of each paired row without its partner."""
        graph = self.context.graph.incidence
        rng = np.random.default_rng(0)
        added_rows = np.unique(self._pairs)
        control_pairs = self._draw_control_pairs(rng)
        control_rows = np.unique(control_pairs)
        errors = np.empty((0, 3), np.int64)
        if len(control_rows):
            pool = SourcePool.from_graph(graph, rng, self.context.features.entities.words)
            pool = pool.select(np.isin(graph.triples[pool.rows, 1], graph.triples[control_rows, 1]))
            count = len(control_rows)
            errors = np.concatenate(
                [draw_errors(pool, graph, k, count, rng)[0] for k in CONTROL_KINDS]
            )

        rows = np.concatenate([added_rows, control_rows, np.full(len(errors), -1)])
        triples = np.concatenate([graph.triples[rows[rows >= 0]], errors])
        batch = TripleBatch(triples, rows, np.zeros(len(rows)), prior=0.5)
        scores = np.zeros(len(rows))
        first, second = np.concatenate([self._pairs, control_pairs]).T
        for kept, removed in (np.append(first, -1), second), (second, first):
            network = _remove_rows(self.context, np.setdiff1d(removed, kept))
            indices = np.flatnonzero(np.isin(rows, kept))
            scores[indices] = _compute_ratios(network, batch.take(indices))

        relations = np.unique(triples[:, 1], return_inverse=True)[1]
        indicators = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), relations)))
        design = sparse.hstack([indicators * scores[:, None], indicators], "csr")
        count, is_error = len(added_rows), rows < 0
        # The two classes have equal weight within a relation, so the logit is a likelihood ratio.
        cells = (2 * relations + is_error)[count:]
        sizes = np.bincount(cells, minlength=2 * indicators.shape[1])
        weights = np.minimum(sizes[cells], sizes[cells ^ 1]) / sizes[cells]
        if not weights.any():
            return scores[:count]
        fit = fit_logistic_regression(
            design[count:],
            is_error[count:].astype(np.float64),
            offsets=scores[count:],
            sample_weights=weights,
            prior_std=np.repeat([SLOPE_PRIOR_STD, OFFSET_PRIOR_STD], indicators.shape[1]),
        )
        return scores[:count] + design[:count] @ fit.weights

    def _draw_control_pairs(self, rng: np.random.Generator) -> np.ndarray:
        """Return pairs among the graph's own triples, in the relations of the added pairs."""
        relations = self.context.graph.incidence.triples[:, 1]
        rows = np.flatnonzero(np.isin(relations[: self._first_added], relations[self._pairs]))
        sizes = np.bincount(relations[rows])[relations[rows]]
        sampling_rates = np.minimum(MAX_CONTROL_COUNT / sizes, MAX_CONTROL_SHARE)
        rows = rows[rng.random(len(rows)) < sampling_rates]
        pairs = _find_pairs(self.context, rows)
        return pairs[(pairs < self._first_added).all(axis=1)]


def _find_pairs(context: SourceContext, rows: np.ndarray) -> np.ndarray:
    """Return (pairs, 2): each of `rows` with its reverse or its companion, the lower row first."""
    graph = context.graph.incidence
    triples = graph.triples[rows].astype(np.int64)
    companions = context.network.companions.get_expected(triples)
    companions = np.where(companions[:, 1:2] >= 0, companions, triples)
    partners = find_rows(graph, np.concatenate([triples[:, ::-1], companions]))
    pairs = np.column_stack([np.tile(rows, 2), partners])
    return np.sort(pairs[(partners >= 0) & (pairs[:, 0] != partners)])


def _remove_rows(context: SourceContext, rows: np.ndarray) -> FittedNetwork:
    planting = Planting.concatenate([])._replace(removed_rows=rows)
    features = build_corrupted_context(context.features, planting, allocate_in_memory)
    return replace(context.network, extractor=replace(context.network.extractor, context=features))


def _compute_ratios(network: FittedNetwork, batch: TripleBatch) -> np.ndarray:
    prevalence = get_prevalence(network, batch)
    logits = network.combine_ratios(network.judge(batch.triples, batch.rows), prevalence)
    return logits - logit(prevalence.sum(axis=1))
