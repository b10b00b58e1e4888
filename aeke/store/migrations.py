"""Convert a stored manifest of an earlier format to the current one, in memory.

No stored manifest is rewritten. A workspace's marker is raised to FORMAT_VERSION just before its
first manifest of that format is written, so that earlier releases refuse the workspace from then.

To change the format, raise FORMAT_VERSION and add one function to MIGRATIONS.
"""

import copy
from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 2

StoredManifest = dict[str, Any]

# The entries of `[fusion] signals` in format 1 that no longer exist.
REMOVED_SIGNALS = ("embedding", "aeke")
# By stage, the tables of format 1 that can no longer be loaded. A migrated manifest lacks them.
OBSOLETE_TABLES = {"screen": ("screen_state", "groups"), "score": ("score_state",)}
# By method, why a stage has no anomaly rate. A fused audit of format 2 stores its own reason.
ABSTENTIONS = {
    "fused": "The graph is too small or irregular for flags or a rate: it is only ranked.",
    "aeke": "--method aeke only ranks the triples: it gives no flags and no rate.",
    "refine": "Only broken rules are flagged: the graph has too few triples or errors for a rate.",
}


def _migrate_from_format_1(manifest: StoredManifest) -> None:
    config, stages = manifest["config"], manifest["stages"]
    if fusion := config.get("fusion"):
        signals = [name for name in fusion["signals"] if name not in REMOVED_SIGNALS]
        has_features = any(name != "provenance" for name in signals)
        fusion["signals"] = signals if has_features else [*signals, "cardinality"]
    for stage, names in OBSOLETE_TABLES.items():
        for name in names if stage in stages else ():
            stages[stage]["tables"].pop(name, None)
    for stage, method in ("score", config["method"]), ("refine", "refine"):
        if stage in stages and stages[stage]["facts"].get("anomaly_rate") is None:
            stages[stage]["facts"]["abstention"] = ABSTENTIONS[method]


# By format, the function that converts a manifest to the next format in place.
MIGRATIONS: dict[int, Callable[[StoredManifest], None]] = {1: _migrate_from_format_1}


def migrate_manifest(stored: StoredManifest) -> StoredManifest:
    """Return `stored` in the current format. `stored` is not modified."""
    manifest = stored if stored["format"] == FORMAT_VERSION else copy.deepcopy(stored)
    for format_version in range(stored["format"], FORMAT_VERSION):
        MIGRATIONS[format_version](manifest)
        manifest["format"] = format_version + 1
    return manifest
