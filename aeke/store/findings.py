"""The stable key of a finding, and its stored members."""

import json

from aeke.store.manifest import Manifest
from aeke.store.schemas import PATTERN_MEMBERS, Scan

KEY_COLUMNS = ["kind", "relation", "entity", "source"]
MEMBERS_TABLE = "pattern_members"


def get_finding_keys(manifest: Manifest) -> list[str]:
    """Return each finding's key, which is the same in every version. Index 0 is pattern 1."""
    if not manifest.get_files("patterns"):
        return []
    return [
        json.dumps([*row.values()]) for row in manifest.read("patterns", KEY_COLUMNS).to_pylist()
    ]


def list_member_scans(manifest: Manifest) -> list[Scan]:
    """Return the scans of PATTERN_MEMBERS. A row whose `pattern` is null is no member.

    Format 1 stored only each triple's smallest finding, as a column of the scores.
    """
    table = MEMBERS_TABLE if manifest.get_files(MEMBERS_TABLE) else "scores"
    return manifest.list_scans(table, PATTERN_MEMBERS.names)
