"""The summary of a version, as `aeke info` and `Audit.info` give it."""

from typing import Any

import msgspec

from aeke.store.manifest import Manifest
from aeke.training.stored_vectors import get_link_metadata
from aeke.workflows.curation.summary import summarize_verdicts

# The summary's key for the row count of each table that only the fused method writes.
FINDING_TABLES = {"patterns": "patterns", "missing": "missing", "odd_values": "attribute_findings"}
FINDING_TABLES |= {"duplicate_pairs": "duplicates"}


def summarize_version(manifest: Manifest) -> dict[str, Any]:
    """Return counts, findings and stage times, with the verdicts applied.

    A value is None until the stage that gives it has run.
    """
    graph, score = manifest.prepare_metadata, manifest.score_metadata
    has_findings = bool(manifest.get_files("patterns"))
    summary = {
        "workspace": str(manifest.root),
        "format": manifest.format_version,
        "version": manifest.version or None,
        "triples": graph.triple_count,
        "entities": graph.entity_count,
        "relations": graph.relation_count,
        "duplicates": graph.duplicate_count,
        **{name: manifest.count_rows(name) for name in ("attributes", "types")},
        "method": manifest.config["method"],
        "seed": manifest.config["seed"],
        "epochs": manifest.train_metadata.epochs,
        "embedding": get_link_metadata(manifest),
        "refresh": score.refresh,
        **msgspec.structs.asdict(manifest.score_summary),
        "prevalence": score.prevalence,
        **{
            name: manifest.count_rows(table) if has_findings else None
            for name, table in FINDING_TABLES.items()
        },
        "model_labelled": stage.metadata if (stage := manifest.stages.get("answers")) else None,
        "refinement": manifest.refine_metadata.refinement,
        "stages": {name: _summarize_stage(manifest, name) for name in manifest.stages},
        "inputs": manifest.read_metadata.reports,
    }
    return msgspec.to_builtins(summary) | summarize_verdicts(manifest)


def summarize_counts(manifest: Manifest) -> dict[str, Any]:
    """Return the counts that a list of versions shows, without the verdicts applied."""
    scores = manifest.score_summary
    return {
        "triples": manifest.prepare_metadata.triple_count,
        "flagged": scores.flagged,
        "anomaly_rate": scores.anomaly_rate,
    }


def _summarize_stage(manifest: Manifest, name: str) -> dict[str, float | None]:
    embedding, seconds = manifest.links_metadata.embedding, manifest.stages[name].seconds
    epochs = {"train": manifest.train_metadata.epochs, "links": embedding and embedding.epochs}
    triple_count = manifest.prepare_metadata.triple_count * (epochs.get(name) or 1)
    rate = round(triple_count / seconds) if seconds else None
    return {"seconds": seconds, "triples_per_second": rate}
