"""The default method's score stage: fit the sources, decide the flags, and write each shard."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from scipy.special import expit

from aeke.attributes.audit import audit_attributes
from aeke.detection.combiner import EvidenceCombiner
from aeke.detection.decision import decide
from aeke.detection.findings import tabulate_findings
from aeke.duplicates.search import write_duplicates
from aeke.engines.runner import Runner
from aeke.evidence.kinds import ENTITY_KINDS, MISSING_COMPANION
from aeke.evidence.network.prevalence import MIN_TRIPLES
from aeke.evidence.network.source import lacks_evidence
from aeke.evidence.reference.schema import VALUE_FINDINGS_TABLE
from aeke.evidence.refresh import RefreshContext, ShardUpdate
from aeke.evidence.source import Finding, SourceContext, spread_indices
from aeke.evidence.state import load_state, save_state
from aeke.graph.shards import iterate_batches, map_shards
from aeke.scoring.scorer import STATE_TABLE, Scorer, create_source_context
from aeke.scoring.shard_update import (
    ShardSummary,
    is_within_margin,
    merge_scores,
    update_metadata,
    write_scores,
)
from aeke.store.findings import MEMBERS_TABLE, get_finding_keys
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import ScoreMetadata
from aeke.store.schemas import MISSING, TERM_PREFIX


def fit_sources(
    manifest: Manifest,
    directory: Location,
    previous: Manifest | None = None,
    runner: Runner | None = None,
) -> tuple[dict[str, list[Location]], ScoreMetadata]:
    """Write the findings' tables and `source_state`. A refresh keeps the previous thresholds."""
    context = create_source_context(manifest, runner)
    rows = spread_indices(context.graph.size, context.config.sample)
    rows = rows[~lacks_evidence(context.features, context.features.triples[rows], rows)]
    previous_state = load_state(previous, STATE_TABLE) if previous else {}
    combiner, sample, findings = EvidenceCombiner.fit(context, rows, previous_state)
    decision = decide(context, sample.batch.logit)
    findings = [finding for finding in findings if _is_reported(context, finding)]
    patterns, members, membership = tabulate_findings(context, findings)
    thresholds = {"thresholds": np.array([decision.flag_logit, decision.reason_logit])}
    state = {name: source.state for name, source in combiner.sources.items()}
    state |= {
        "membership": membership._asdict(),
        "decision": previous_state.get("decision", thresholds),
    }
    tables = {}
    for name, table in {"patterns": patterns, MEMBERS_TABLE: members}.items():
        file = directory / f"{name}.parquet"
        file.write_parquet(table)
        tables[name] = [file]
    existing = previous.list_shards(STATE_TABLE) if previous else ()
    tables[STATE_TABLE] = save_state(directory, state, existing)
    return tables, decision.metadata


def _is_reported(context: SourceContext, finding: Finding) -> bool:
    """A finding that rests on the graph's statistics needs MIN_TRIPLES triples."""
    is_supported = finding.is_user_defined or context.graph.size >= MIN_TRIPLES
    return finding.kind in ENTITY_KINDS or (context.config.patterns and is_supported)


def run_score_stage(
    manifest: Manifest, directory: Location, runner: Runner, refresh: RefreshContext | None
) -> Output:
    previous = refresh.previous if refresh else None
    tables, metadata = fit_sources(manifest, directory, previous, runner)
    fitted = manifest.with_running_stage("score", directory, tables)
    scorer = _ShardScorer(fitted, directory, refresh)
    shards, missing = zip(*map_shards("Scoring", manifest, runner, scorer), strict=True)
    tables |= {"scores": [shard.file for shard in shards], "missing": list(missing)}
    tables["attribute_findings"] = _audit_attributes(manifest, directory, previous)
    tables["attribute_findings"] += manifest.list_shards(VALUE_FINDINGS_TABLE)
    tables["duplicates"] = write_duplicates(manifest, directory, previous)
    metadata = replace(metadata, flagged=sum(shard.flagged_count for shard in shards))
    return Output(tables, update_metadata(previous, shards) if previous else metadata)


def _audit_attributes(
    manifest: Manifest, directory: Location, previous: Manifest | None
) -> list[Location]:
    inputs = ("attributes", "attribute_names", "entities", "provenance")
    if previous and all(manifest.get_files(table) == previous.get_files(table) for table in inputs):
        stale = previous.list_shards(VALUE_FINDINGS_TABLE)
        return [file for file in previous.list_shards("attribute_findings") if file not in stale]
    return audit_attributes(manifest, directory / "attribute_findings")


@dataclass(frozen=True)
class _ShardScorer:
    manifest: Manifest
    directory: Location
    refresh: RefreshContext | None

    def __call__(self, index: int) -> tuple[ShardSummary, Location]:
        scorer = Scorer(self.manifest)
        shard = ShardUpdate(scorer.context.graph, self.refresh, "scores", index)
        triples = scorer.context.features.triples[shard.rows]
        numbers = scorer.membership.get_numbers(shard.rows)
        is_forced, is_stale = self._select_rows(scorer, shard, numbers)
        indices = np.flatnonzero(is_forced | is_stale)
        batches = [indices[batch] for batch in iterate_batches(len(indices))] or [indices]
        fresh = pa.concat_tables(scorer.score(triples[b], shard.rows[b]) for b in batches)
        is_kept = is_forced[indices] | ~_find_marginal_flips(shard, indices, fresh)
        scores = merge_scores(shard, indices[is_kept], fresh.filter(is_kept))
        column = scores.column_names.index("pattern")
        scores = scores.set_column(column, "pattern", pa.array(numbers, mask=numbers == 0))
        missing = self.directory / f"missing/{index:06d}.parquet"
        missing.write_parquet(_propose_companions(scorer.context, triples, scores))
        return write_scores(shard, self.directory, scores, int(is_kept.sum())), missing

    def _select_rows(
        self, scorer: Scorer, shard: ShardUpdate, numbers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two row masks: the previous score is invalid, and it may be stale."""
        if not self.refresh or shard.previous is None:
            return shard.is_added, shard.is_added
        context, rows = scorer.context, shard.rows
        scores = scorer.combiner.combine(context.features.triples[rows], rows)
        terms = [name for name in shard.previous.column_names if name.startswith(TERM_PREFIX)]
        has_other_sources = terms != [TERM_PREFIX + name for name in scores.terms]
        old_keys, new_keys = (
            pa.array(["", *get_finding_keys(m)]) for m in (self.refresh.previous, self.manifest)
        )
        renumbered = pc.index_in(old_keys, new_keys).fill_null(-1).to_numpy()
        has_other_finding = numbers != renumbered[shard.get_previous("pattern", 0).astype(np.int64)]
        # Such a triple's row proposes its companion, which may have been added.
        was_incomplete = pc.equal(shard.previous["kind"], MISSING_COMPANION).fill_null(False)
        is_incomplete = np.pad(was_incomplete.to_numpy(), (0, len(rows) - len(was_incomplete)))
        is_incomplete &= shard.is_touched
        confidences = shard.get_previous("confidence", 1.0), expit(-scores.batch.logit)
        has_moved = ~is_within_margin(*confidences, is_near=False)
        is_rescored = context.graph.take("screen", rows, ["is_rescored"])["is_rescored"].to_numpy()
        is_invalid = shard.is_added | has_other_sources | has_other_finding | is_incomplete
        return is_invalid, is_rescored | has_moved


def _find_marginal_flips(shard: ShardUpdate, indices: np.ndarray, fresh: pa.Table) -> np.ndarray:
    """Return a mask of the rows whose flag would change with a logit change below the margin."""

    def has_changed(column: str) -> np.ndarray:
        values = fresh[column].to_numpy()
        return shard.get_previous(column, values.dtype.type(0).item())[indices] != values

    is_near = shard.is_touched[indices] | has_changed("head_degree") | has_changed("tail_degree")
    confidences = shard.get_previous("confidence", 1.0)[indices], fresh["confidence"].to_numpy()
    return has_changed("flagged") & is_within_margin(*confidences, is_near)


def _propose_companions(context: SourceContext, triples: np.ndarray, scores: pa.Table) -> pa.Table:
    """Return the missing companions, each with the confidence of the triple that implies it."""
    indices = np.flatnonzero(pc.equal(scores["kind"], MISSING_COMPANION).fill_null(False))
    decode = context.names.decode_columns
    proposed = context.network.companions.get_expected(triples[indices])
    columns = [*decode(proposed), scores["confidence"].take(indices), *decode(triples[indices])]
    return pa.table(columns, schema=MISSING)
