"""Rescore a version with its verdicts. This reads the stored scores and trains no detector."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import safetensors.numpy
from scipy.special import expit, logit

from aeke.detection.thresholds import find_f1_threshold, find_flag_threshold
from aeke.engines.threads import map_in_threads, split_range
from aeke.feedback.keys import find_key_indices
from aeke.feedback.model import GRAPH_POPULATION, FeedbackModel
from aeke.feedback.model_fit import fit_feedback_model
from aeke.feedback.score_updates import (
    VerdictCodes,
    apply_feedback_model,
    apply_verdicts,
    encode_verdicts,
)
from aeke.feedback.triple_features import (
    DEGREE_COLUMNS,
    TERM_COLUMNS,
    TripleFeatures,
    add_detector_features,
    build_stored_features,
    get_error_logits,
)
from aeke.formats.cells import replace_column
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows, read_stored_scores
from aeke.graph.stored import StoredGraph
from aeke.scoring.scorer import STATE_TABLE, Scorer, create_source_context
from aeke.store.findings import MEMBERS_TABLE, get_finding_keys
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.metadata import VerdictMetadata
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.store.verdicts import CORRECTION, PATTERN, RELATION, SCOPES, TRIPLE, UNSURE, WRONG

SAMPLE_SIZE = 100_000  # triples on which the error rate and the threshold are computed
# The detector's features are recomputed for a graph of up to this size, which the sample covers.
MAX_TRIPLES_FOR_DETECTOR_FEATURES = 20_000
BATCH_SIZE = 1 << 15
SCORE_COLUMNS: tuple[str, ...] = ("triple", "confidence", "flagged", "kind", "pattern")
SCORE_COLUMNS += DEGREE_COLUMNS + TERM_COLUMNS
MIN_ERROR_RATE = 1e-4
# The minimum log likelihood ratio of a flag. If most verdicts are false, the F1-optimal threshold
# flags nearly the whole graph, which is uninformative.
MIN_FLAG_LOG_RATIO = 1.5
MODEL_FILE = "lesson.safetensors"


def load_feedback_model(file: Location) -> FeedbackModel:
    return FeedbackModel.from_arrays(safetensors.numpy.load(file.read_bytes()))


def _match_members(shard: pa.Table, members: pa.Table | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the index in the score `shard`, and the pattern number, of each membership.

    `members` is None for a version that stored only each triple's smallest finding.
    """
    if not len(shard) or "pattern" not in shard.column_names:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if members is None:
        numbers = shard["pattern"].fill_null(0).to_numpy()
        return np.flatnonzero(numbers), numbers[numbers > 0]
    ids = shard["triple"].to_numpy()
    start, stop = members["triple"].to_numpy().searchsorted([ids[0], ids[-1] + 1])
    members = members[start:stop]
    return ids.searchsorted(members["triple"].to_numpy()), members["pattern"].to_numpy()


class Rescorer:
    def __init__(self, manifest: Manifest, verdicts: pa.Table, pattern_members: pa.Table) -> None:
        """Fit the feedback model and the decision threshold.

        Args:
            verdicts: the latest verdict on each triple, pattern and relation.
            pattern_members: head, relation, tail and verdict of each member of a judged pattern.
        """
        self.graph = graph = StoredGraph(manifest)
        self.verdicts = {scope: verdicts.filter(pc.field("scope") == scope) for scope in SCOPES}
        self.pattern_keys = get_finding_keys(manifest)
        triples = encode_triples(graph, self.verdicts[TRIPLE], departed=True)
        self.rows = lookup_rows(graph, triples)
        self.pattern_members = pattern_members
        self.member_rows = lookup_rows(graph, encode_triples(graph, pattern_members))
        sample_rows = np.arange(0, graph.size, -(-graph.size // SAMPLE_SIZE))
        required_rows = np.union1d(sample_rows, self.rows[self.rows >= 0])
        scores = read_stored_scores(graph, required_rows, SCORE_COLUMNS)
        sample_indices = np.searchsorted(required_rows, sample_rows)
        logits = get_error_logits(scores)
        self.prior_logit = float(
            logit(expit(logits[sample_indices]).mean().clip(MIN_ERROR_RATE, 0.5))
        )
        features = build_stored_features(graph, scores, self.prior_logit)
        self.graph_features = None
        if graph.size <= MAX_TRIPLES_FOR_DETECTOR_FEATURES and manifest.get_files(STATE_TABLE):
            self.graph_features = features = add_detector_features(Scorer(manifest), features)
        sample = features.take(sample_indices)
        triple_verdicts = self.verdicts[TRIPLE]
        self.model = fit_feedback_model(
            graph, triple_verdicts, triples, self.rows, features, sample, self.prior_logit
        )
        self.decision_threshold = self._compute_threshold(
            sample, logits[sample_indices], scores["flagged"].to_numpy()[sample_indices]
        )

    def _compute_threshold(
        self, sample: TripleFeatures, logits: np.ndarray, flagged: np.ndarray
    ) -> float:
        """Return the decision threshold: the stored logit, shifted by the change in the F1 optimum.

        It is infinite where the audit abstained, since verdicts then only clear flags.
        """
        if not self.model or self.graph.manifest.score_summary.anomaly_rate is None:
            return np.inf
        predicted = self.model.predict_logits(self.graph, sample)
        stored_offset = logits[~flagged].max(initial=-np.inf) - find_f1_threshold(logits)
        min_precision = create_source_context(self.graph.manifest).config.flag_precision
        return max(
            float(find_f1_threshold(predicted) + stored_offset),
            find_flag_threshold(predicted, min_precision),
            float(logit(expit(predicted).mean())) + MIN_FLAG_LOG_RATIO,
        )

    def write(self, directory: Path) -> VerdictMetadata:
        """Write the changed tables to `directory` as TABLE-N.parquet. Return the new metadata."""
        manifest, flagged_count = self.graph.manifest, 0
        # Expected errors before and after rescoring: of the graph in column 0, then by pattern.
        expected_errors = np.zeros((2, len(self.pattern_keys) + 1))
        members = (
            manifest.read(MEMBERS_TABLE).combine_chunks()
            if manifest.get_files(MEMBERS_TABLE)
            else None
        )
        for shard_index, shard in enumerate(manifest.iter_shards("scores")):
            batches = split_range(len(shard), BATCH_SIZE) if len(shard) else [slice(0)]
            rescored = pa.concat_tables(
                map_in_threads(partial(self._rescore_batch, shard), batches)
            )
            flagged_count += rescored["flagged"].to_numpy().sum()
            indices, numbers = _match_members(shard, members)
            for total, scores in zip(expected_errors, (shard, rescored), strict=True):
                probabilities = 1 - scores["confidence"].to_numpy()
                total += np.bincount(numbers, probabilities[indices], len(total))
                total[0] += probabilities.sum()
            file = directory / f"scores-{shard_index:06d}.parquet"
            pq.write_table(rescored, file, use_dictionary=["kind", "judged"])
        if self.pattern_keys:
            patterns = manifest.read("patterns")
            change = (expected_errors[1] + 1e-9) / (expected_errors[0] + 1e-9)
            strength = (patterns["strength"].to_numpy() * change[1:]).clip(0, 1).round(3)
            patterns = replace_column(patterns, "strength", pa.array(strength))
            pq.write_table(patterns, directory / "patterns-0.parquet")
        if self.model:
            arrays = {name: array.copy() for name, array in self.model.to_arrays().items()}
            (directory / MODEL_FILE).write_bytes(safetensors.numpy.save(arrays))
        summary, threshold = manifest.score_summary, self.decision_threshold
        rate, rate_range = summary.anomaly_rate, summary.anomaly_rate_range
        if rate is not None and self._has_graph_verdicts():
            before, after = expected_errors[:, 0] / self.graph.size
            # The audit's rate may already count errors that no score showed until now.
            rate = min(rate + after - before, max(rate, after))
            rate, rate_range = round(min(max(rate, 0), 1), 5), None
        return VerdictMetadata(
            flagged=int(flagged_count),
            anomaly_rate=rate,
            anomaly_rate_range=rate_range,
            abstention=summary.abstention,
            decision_threshold=threshold if threshold < np.inf else None,
        )

    def _has_graph_verdicts(self) -> bool:
        decisive = (table.filter(pc.field("verdict") != UNSURE) for table in self.verdicts.values())
        return any(pc.any(table["in_graph"]).as_py() for table in decisive)

    def _rescore_batch(self, shard: pa.Table, span: slice) -> pa.Table:
        scores = shard[span]
        features = build_stored_features(self.graph, scores, self.prior_logit)
        features = self.graph_features.take(features.rows) if self.graph_features else features
        if self.model:
            scores = apply_feedback_model(
                self.graph, scores, features, self.model, GRAPH_POPULATION, self.decision_threshold
            )
        return apply_verdicts(scores, self._find_verdicts(features))

    def _find_verdicts(self, features: TripleFeatures) -> VerdictCodes:
        """Return each triple's verdict. The narrowest scope takes precedence.

        A verdict on a relation does not cover triples that were added after it.
        """
        codes = VerdictCodes.create_empty(len(features))
        triple_ids = self.graph.triple_ids[features.rows]
        relations = self.verdicts[RELATION].filter(pc.field("verdict") != UNSURE)
        relation_ids = encode_triples(self.graph, relations)[:, 1]
        keys = {
            RELATION: (relations, features.triples[:, 1], relation_ids),
            PATTERN: (self.pattern_members, features.rows, self.member_rows),
            TRIPLE: (self.verdicts[TRIPLE], features.rows, self.rows),
        }
        for scope, (verdicts, triple_keys, verdict_keys) in keys.items():
            indices = find_key_indices(triple_keys.astype(np.int64), verdict_keys)
            matched = np.flatnonzero(indices < len(verdict_keys))
            if scope == RELATION:
                newest = verdicts["newest"].to_numpy()[indices[matched]]
                matched = matched[triple_ids[matched] <= newest]
            codes.verdict[matched] = encode_verdicts(verdicts)[indices[matched]]
            codes.scope[matched] = SCOPES.index(scope)
        return codes

    def build_corrections(self) -> pa.Table:
        """Return the id of each corrected triple, with its names and those of its replacement."""
        triple_verdicts = self.verdicts[TRIPLE]
        columns = {"triple": self.graph.triple_ids[self.rows]}
        has_correction = np.zeros(len(triple_verdicts), bool)
        for part, name in zip(TRIPLE_COLUMNS, CORRECTION, strict=True):
            old, new = triple_verdicts[part], triple_verdicts[name]
            columns |= {part: old, f"new_{part}": pc.coalesce(new, old)}
            has_correction |= pc.not_equal(new, old).fill_null(False).to_numpy()
        is_rejected = pc.is_in(triple_verdicts["verdict"], pa.array(WRONG)).to_numpy()
        return pa.table(columns).filter(has_correction & is_rejected & (self.rows >= 0))
