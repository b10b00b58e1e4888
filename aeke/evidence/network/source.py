"""The evidence of the network's local and global views."""

import numpy as np
from scipy.special import logit

from aeke.evidence.network.fitted import FittedNetwork
from aeke.evidence.source import Evidence, EvidenceSource, TripleBatch
from aeke.features.entity_features import WORD
from aeke.features.group import FeatureContext

MIN_RELATION_SIZE = 5  # triples from which to tell what a relation is like
MIN_NEW_FACT_PRIOR = 0.01  # new facts are not taken to be cleaner, however clean the graph is


def get_prevalence(network: FittedNetwork, batch: TripleBatch) -> np.ndarray:
    """Return (triples, error classes): the prior probability of each error.

    New facts may go wrong in ways that the graph has not, so half of their prior is spread evenly.
    """
    fitted = network.error_prevalence
    rate = max(fitted.sum(), MIN_NEW_FACT_PRIOR) if batch.prior is None else batch.prior
    of_new_facts = rate * (fitted / fitted.sum() + 1 / len(fitted)) / 2
    return np.where(batch.is_stored[:, None], fitted, of_new_facts)


def is_in_rare_relation(features: FeatureContext, triples: np.ndarray) -> np.ndarray:
    return features.graph.role_size[2 * triples[:, 1]] < MIN_RELATION_SIZE


def lacks_evidence(features: FeatureContext, triples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return whether the relation is rare, or no end has another triple, a type or an attribute."""
    ends, start = triples[:, ::2], features.graph.start
    own_entries = 2 * ((rows >= 0) & (ends[:, 0] != ends[:, 1]))
    isolated = np.flatnonzero((start[ends + 1] - start[ends]).sum(axis=1) == own_entries)
    traits, is_unsupported = (
        features.entities.traits[ends[isolated]],
        is_in_rare_relation(features, triples),
    )
    is_unsupported[isolated] |= ((traits < 0) | (traits % 3 == WORD)).all(axis=(1, 2))
    return is_unsupported


class NetworkSource(EvidenceSource):
    title = "The triple's own context"

    def collect(self, batch: TripleBatch) -> Evidence:
        indices = np.flatnonzero(~lacks_evidence(self.context.features, batch.triples, batch.rows))
        batch, network = batch.take(indices), self.context.network
        prevalence, is_stored, logits = (
            get_prevalence(network, batch),
            batch.is_stored,
            np.empty(len(indices)),
        )
        if is_stored.any():
            logits[is_stored] = self.context.screen.local_logit[batch.rows[is_stored]]
        if not is_stored.all():
            ratios = network.judge(batch.triples[~is_stored], batch.rows[~is_stored])
            logits[~is_stored] = network.combine_ratios(ratios, prevalence[~is_stored])
        return Evidence(indices, logits - logit(prevalence.sum(axis=1)))
