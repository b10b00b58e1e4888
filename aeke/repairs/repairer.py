"""Three repairs for each suspect: another head, tail or relation, the reverse, or deletion.

The detector's error classes divide the probability among those actions. The detector then scores
each candidate on the graph without the suspect. A candidate's own error probability moves that
fraction of its probability to deletion.
"""

import numpy as np
import pyarrow as pa
import torch
from scipy.special import expit, logit, softmax

from aeke.evidence.entities.source import load_placeholders
from aeke.evidence.source import SourceContext
from aeke.features.primitives import make_read_only
from aeke.graph.incidence import find_rows
from aeke.repairs.candidate_index import build_candidate_index
from aeke.repairs.schema import REPAIRS
from aeke.repairs.shortlist import (
    PADDING,
    Shortlist,
    shortlist_entities,
    shortlist_relations,
)
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.training.links.job import load_embedding

PROPOSAL_COUNT = 3
ACTIONS = END, RELATION, REVERSE, DELETE = range(4)
MIN_PREVALENCE_SHARE = 0.1  # of the mean, added to every class, since a rare one is estimated as 0
MIN_ACTION_PROBABILITY = 0.1  # below it, an action's candidates are not searched
MIN_PROPOSAL_PROBABILITY = 0.005
SHORTLIST_WEIGHT, DETECTOR_WEIGHT = 0.6, 0.55  # of their logits; fitted on planted errors
SHORTLIST_RECALL = 0.8  # how often the true triple is among the candidates


class Repairer:
    def __init__(self, context: SourceContext, shard: int) -> None:
        """Count frequent entities in `shard`, which is a random sample because ids are hashed."""
        self.graph = graph = context.graph
        self.network = context.network
        prevalence = self.network.error_prevalence
        self.prevalence = prevalence + MIN_PREVALENCE_SHARE * prevalence.mean()
        self.placeholders = load_placeholders(graph.manifest)
        has_embedding = bool(graph.manifest.get_files("embedding"))
        self.embedding = load_embedding(graph.manifest) if has_embedding else None
        vectors = self.embedding.vectors if self.embedding else np.empty((graph.entities, 0), "f4")
        rows = graph.shard_rows[shard]
        sample = graph.incidence.triples[rows.start : rows.stop]
        self.index = build_candidate_index(
            graph.incidence, context.features.graph, sample, make_read_only(np.asarray(vectors))
        )

    def propose_repairs(self, rows: np.ndarray) -> pa.Table:
        suspects = self.graph.incidence.triples[rows].astype(np.int64)
        actions = self._predict_actions(suspects, rows)
        reverse = suspects[:, ::-1].copy()
        has_reverse = find_rows(self.graph.incidence, reverse) >= 0
        actions[has_reverse, DELETE] += actions[has_reverse, REVERSE]
        actions[has_reverse, REVERSE] = 0
        candidates = [suspects[:, None], reverse[:, None]]
        probabilities = [actions[:, [DELETE, REVERSE]]]
        for action in END, RELATION:
            indices = np.flatnonzero(actions[:, action] >= MIN_ACTION_PROBABILITY)
            if action == END:
                queries = self._build_query_vectors(suspects[indices])
                shortlist = shortlist_entities(
                    self.index, suspects[indices], rows[indices], queries
                )
            else:
                shortlist = shortlist_relations(self.index, suspects[indices])
            candidates.append(np.zeros((len(rows), *shortlist.triples.shape[1:]), np.int64))
            probabilities.append(np.zeros(candidates[-1].shape[:2]))
            candidates[-1][indices] = shortlist.triples
            shares = self._score_shortlist(shortlist, rows[indices])
            accepted = actions[indices, action, None] * shares
            probabilities[-1][indices] = SHORTLIST_RECALL * accepted
            probabilities[0][indices, 0] += actions[indices, action] - accepted.sum(axis=1)
        ids = self.graph.triple_ids[rows]
        repaired, weights = np.hstack(candidates), np.hstack(probabilities)
        weights[:, 1:] *= ~np.isin(repaired[:, 1:, ::2], self.placeholders).any(axis=2)
        return _select_proposals(ids, suspects, repaired, weights)

    @torch.no_grad()
    def _build_query_vectors(self, suspects: np.ndarray) -> np.ndarray:
        """Return (suspects, side, dim): the embedding's query for a replacement of each end."""
        if not self.embedding or not len(suspects):
            return np.empty((len(suspects), 2, 0), np.float32)
        head, relation, tail = suspects.T
        queries = np.column_stack([tail, 2 * relation + 1, head, 2 * relation]).reshape(-1, 2)
        return self.embedding.build_queries(queries).cpu().numpy().reshape(len(suspects), 2, -1)

    def _predict_actions(self, suspects: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return (suspects, actions). An error that replaced no true triple is only deleted."""
        special = {"relation": RELATION, "reversed": REVERSE}
        classes = self.network.spec.error_classes
        actions = [special.get(one.kind, END) if one.mode != "added" else DELETE for one in classes]
        ratios = self.network.get_error_ratios(self.network.judge(suspects, rows))
        return softmax(ratios + np.log(self.prevalence), axis=1) @ np.eye(len(ACTIONS))[actions]

    def _score_shortlist(self, shortlist: Shortlist, rows: np.ndarray) -> np.ndarray:
        """Return the candidates' shares, which sum to their mean confidence at a prior of 0.5.

        A candidate that would itself be a suspect gets no share.
        """
        is_listed = shortlist.prior_logits > PADDING
        error_logits = np.full(is_listed.shape, -PADDING)
        if is_listed.any():
            masked_rows = rows[np.nonzero(is_listed)[0]]
            ratios = self.network.judge(shortlist.triples[is_listed], masked_rows)
            error_logits[is_listed] = self.network.combine_ratios(ratios, self.prevalence)
        logits = SHORTLIST_WEIGHT * shortlist.prior_logits - DETECTOR_WEIGHT * error_logits
        shares = softmax(logits, axis=1) * (error_logits < 0)
        confidences = expit(logit(self.prevalence.sum()) - error_logits)
        return shares * (shares * confidences).sum(axis=1, keepdims=True)


def _select_proposals(
    ids: np.ndarray, suspects: np.ndarray, candidates: np.ndarray, probabilities: np.ndarray
) -> pa.Table:
    """The first candidate of each suspect stands for deletion, and the second is its reverse."""
    # Any suspect can be deleted, so that is proposed only if it probably replaced nothing.
    has_replacement = probabilities[:, 1:].max(axis=1) >= MIN_PROPOSAL_PROBABILITY
    probabilities[has_replacement & (probabilities[:, 0] < 0.5), 0] = 0
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :PROPOSAL_COUNT]
    is_proposed = np.take_along_axis(probabilities, order, axis=1) >= MIN_PROPOSAL_PROBABILITY
    is_proposed[:, 0] = True
    suspect, rank = np.nonzero(is_proposed)
    column = order[suspect, rank]
    repaired = candidates[suspect, column]
    changed = np.argmax(repaired != suspects[suspect], axis=1)
    action_names = np.array(["delete", "reverse", *TRIPLE_COLUMNS])
    action = action_names[np.where(column < 2, column, 2 + changed)]
    parts = (pa.array(part, mask=column == 0) for part in repaired.T.copy())
    columns = [ids[suspect], rank + 1, action, probabilities[suspect, column], *parts]
    return pa.table(columns, REPAIRS.names).cast(REPAIRS)
