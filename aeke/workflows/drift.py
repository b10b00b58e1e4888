"""The distance between a refreshed graph and the one that its detector was fitted on."""

from msgspec.structs import replace

from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import FitMetadata, RefreshMetadata, ScoreMetadata
from aeke.workflows.config import RefreshConfig

MIN_RATED_TRIPLES = 1000  # a fit on fewer triples gives no anomaly rate and no flags
# An anomaly rate has drifted if it differs from the fit's by both this ratio and this difference.
MIN_RATE_RATIO, MIN_RATE_DIFFERENCE = 1.5, 0.01
SIDE_TABLES = ("attributes", "types", "ontology")


def get_next_refresh_number(previous: Manifest) -> int:
    """Return 1 for the first refresh after a full run, 2 for the second, and so on."""
    last_refresh = previous.score_metadata.refresh
    return last_refresh.number + 1 if last_refresh else 1


def create_refresh_metadata(previous: Manifest, prepared: Manifest) -> RefreshMetadata:
    """Describe the refresh from `previous` to `prepared`, as far as it is known before scoring."""
    changes, last_refresh = prepared.prepare_metadata.changes, previous.score_metadata.refresh
    changed_before = last_refresh.changed_since_fit if last_refresh else 0
    return RefreshMetadata(
        number=get_next_refresh_number(previous),
        added=changes.added,
        removed=changes.removed,
        first_added_id=previous.prepare_metadata.next_triple_id,
        changed_since_fit=changed_before + changes.added + changes.removed,
        fit=last_refresh.fit if last_refresh else _describe_fit(previous),
    )


def add_refresh_metadata(
    scores: Output, previous: Manifest, prepared: Manifest, config: RefreshConfig
) -> Output:
    """Return the output of an incremental score stage with its `refresh` field set."""
    metadata = scores.metadata
    refresh = create_refresh_metadata(previous, prepared)
    assert isinstance(metadata, ScoreMetadata)
    reasons = list_drift_reasons(refresh, prepared, metadata.anomaly_rate, config)
    refresh = replace(refresh, rescored=metadata.rescored or 0, drift=reasons)
    return Output(scores.tables, replace(metadata, refresh=refresh))


def list_drift_reasons(
    refresh: RefreshMetadata, prepared: Manifest, anomaly_rate: float | None, config: RefreshConfig
) -> list[str]:
    """Return a sentence for each reason why a full run would score `prepared` better."""
    fit, graph, reasons = refresh.fit, prepared.prepare_metadata, []
    since = f"since the full run of version {fit.version}"
    if (changed_fraction := refresh.changed_since_fit / fit.triple_count) > config.drift:
        reasons.append(f"{changed_fraction:.0%} of the graph has changed {since}.")
    if graph.relation_count > (1 + config.drift) * fit.relation_count + 1:
        reasons.append(
            f"The relations have gone from {fit.relation_count:,} to {graph.relation_count:,}."
        )
    if anomaly_rate is not None and fit.anomaly_rate is not None:
        low, high = sorted((anomaly_rate, fit.anomaly_rate))
        if high > max(MIN_RATE_RATIO * low, low + MIN_RATE_DIFFERENCE):
            reasons.append(
                f"The anomaly rate has gone from {fit.anomaly_rate:.2%} to {anomaly_rate:.2%} "
                f"{since}."
            )
    is_fused = prepared.config["method"] == "fused"
    if is_fused and fit.triple_count < MIN_RATED_TRIPLES <= graph.triple_count:
        reasons.append("The graph is now large enough for flags and an anomaly rate.")
    for table in SIDE_TABLES:
        if bool(prepared.count_rows(table)) != (table in fit.side_tables):
            verb = "gained" if prepared.count_rows(table) else "lost"
            reasons.append(f"The graph has {verb} its {table} {since}.")
    return reasons


def _describe_fit(fitted: Manifest) -> FitMetadata:
    return FitMetadata(
        key=fitted.keys["score"],
        version=fitted.scored_in,
        triple_count=fitted.prepare_metadata.triple_count,
        relation_count=fitted.prepare_metadata.relation_count,
        anomaly_rate=fitted.score_metadata.anomaly_rate,
        side_tables=[table for table in SIDE_TABLES if fitted.count_rows(table)],
    )
