"""The entries that verdicts add to a version's summary, or change in it."""

from dataclasses import asdict
from typing import Any

import msgspec

from aeke.store import verdicts
from aeke.store.manifest import Manifest
from aeke.store.metadata import VerdictMetadata
from aeke.workflows.curation.overlay import VERDICT_STAGE, overlay_verdicts


def summarize_verdicts(manifest: Manifest) -> dict[str, Any]:
    if not manifest.get_files("scores") or not verdicts.list_entries(manifest.root):
        return {"verdicts": 0, "accuracy": None}
    from aeke.workflows.curation.accuracy import estimate_accuracy

    reviewed = overlay_verdicts(manifest)
    accuracy = estimate_accuracy(manifest)
    summary = msgspec.structs.asdict(reviewed.score_summary)
    if reviewed.get_files("missing"):
        summary["missing"] = reviewed.count_rows("missing")
    verdict_count = reviewed.get_metadata(VERDICT_STAGE, VerdictMetadata).verdict_count
    return summary | {"verdicts": verdict_count, "accuracy": asdict(accuracy) if accuracy else None}
