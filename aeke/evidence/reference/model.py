"""The log likelihood ratio of a triple's comparison with the reference."""

from dataclasses import dataclass

import numpy as np

from aeke.evidence.reference.examples import draw_examples
from aeke.evidence.reference.index import Comparison, Outcome
from aeke.evidence.reference.residual import ResidualModel, fit_residual_model
from aeke.evidence.reference.union import compute_union_features, fit_count_tables, load_union
from aeke.evidence.reference.weights import compute_outcome_features, fit_weights
from aeke.evidence.source import SourceContext, TripleBatch
from aeke.evidence.state import Arrays
from aeke.features.count_table import CountTable
from aeke.features.group import CountTables, FeatureContext


@dataclass(frozen=True)
class ReferenceModel:
    """The outcome's term, plus a residual for a covered triple that the reference lacks."""

    context: SourceContext
    union: FeatureContext
    tables: CountTables
    weights: np.ndarray  # (the network's relation embeddings, outcome features)
    residual_model: ResidualModel

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch) -> "ReferenceModel":
        network, seed = context.network, context.graph.manifest.config["seed"]
        rng, union = np.random.default_rng(seed), load_union(context)
        tables = fit_count_tables(union, sample.rows, rng)
        examples = draw_examples(context, sample, rng)
        comparison = context.reference_index.compare_triples(examples.triples)
        outcomes = compute_outcome_features(comparison)
        relations = network.relation_index[examples.triples[:, 1]].astype(np.int64)
        weights = fit_weights(examples, outcomes, relations, network.spec.shape.relation_count)

        indices = np.flatnonzero(comparison.outcome >= Outcome.JOINED)
        examples = examples.take(indices)
        outcomes = outcomes[indices]
        relations = relations[indices]
        terms = np.vecdot(outcomes, weights[relations])
        features = compute_union_features(union, tables, examples.triples, examples.masked_rows)
        inputs = _stack_inputs(features, outcomes, examples.logits, terms)
        examples = examples._replace(logits=examples.logits + terms)
        residual_model = fit_residual_model(network.spec.shape, examples, inputs, relations, seed)
        return cls(context, union, tables, weights, residual_model)

    @classmethod
    def from_state(cls, context: SourceContext, state: Arrays) -> "ReferenceModel":
        parts: dict[str, Arrays] = {}
        for key, array in state.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = array
        weights = parts.pop("outcome")["weights"]
        shape = context.network.spec.shape
        residual_model = ResidualModel.from_arrays(shape, parts.pop("residual"))
        tables = {name: CountTable(**arrays) for name, arrays in parts.items()}
        return cls(context, load_union(context), tables, weights, residual_model)

    def to_state(self) -> Arrays:
        parts = {name: table._asdict() for name, table in self.tables.items()}
        parts |= {"outcome": {"weights": self.weights}, "residual": self.residual_model.to_arrays()}
        return {f"{part}.{name}": a for part, arrays in parts.items() for name, a in arrays.items()}

    def compute_terms(self, batch: TripleBatch, comparison: Comparison) -> np.ndarray:
        outcomes = compute_outcome_features(comparison)
        relations = self.context.network.relation_index[batch.triples[:, 1]].astype(np.int64)
        terms = np.vecdot(outcomes, self.weights[relations])
        indices = np.flatnonzero(comparison.outcome >= Outcome.JOINED)
        batch = batch.take(indices)
        logits = self._get_network_logits(batch)
        features = compute_union_features(self.union, self.tables, batch.triples, batch.rows)
        inputs = _stack_inputs(features, outcomes[indices], logits, terms[indices])
        residuals = self.residual_model.compute_residuals(inputs, relations[indices])
        # The residual corrects the network's logit. If other sources have raised that already,
        # only the larger of the two corrections is applied.
        raised = (batch.logit - logits) * batch.is_stored
        terms[indices] += residuals - np.minimum(raised, residuals).clip(min=0)
        return terms

    def _get_network_logits(self, batch: TripleBatch) -> np.ndarray:
        network = self.context.network
        logits = np.empty(len(batch.rows))
        if (is_stored := batch.is_stored).any():
            logits[is_stored] = self.context.screen.local_logit[batch.rows[is_stored]]
        if not is_stored.all():
            ratios = network.judge(batch.triples[~is_stored], batch.rows[~is_stored])
            logits[~is_stored] = network.combine_ratios(ratios)
        return logits


def _stack_inputs(*columns: np.ndarray) -> np.ndarray:
    return np.column_stack([column.astype(np.float32) for column in columns])
