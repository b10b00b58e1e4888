"""List a workspace's versions, publish a held one, restore an earlier one, and prune old ones."""

from dataclasses import replace
from typing import Any

from aeke.errors import require
from aeke.store import garbage_collection
from aeke.store.manifest import Manifest
from aeke.store.workspace import CANDIDATE, Workspace
from aeke.workflows.publication import (
    keep_current_version,
    preserve_group_verdicts,
    publish_version,
)
from aeke.workflows.run import WorkspacePath
from aeke.workflows.summary import summarize_counts

DEFAULT_KEPT_VERSIONS = 7


def list_versions(path: WorkspacePath) -> list[dict[str, Any]]:
    """Return a row for each version, oldest first, and then one for a held candidate."""
    workspace = Workspace.open(path)
    entries = workspace.list_history()
    first = workspace.first_kept_version
    rows = []
    for number, entry in enumerate(entries, 1):
        state = "current" if number == len(entries) else "kept" if number >= first else "pruned"
        rows.append(
            _describe_version(
                entry.manifest, state, entry.time, entry.action, entry.restored_version
            )
        )
    if candidate := workspace.get_draft(CANDIDATE):
        rows.append(
            _describe_version(
                replace(candidate, version=len(entries) + 1), "held", None, None, None
            )
        )
    return rows


def _describe_version(
    manifest: Manifest,
    state: str,
    time: str | None,
    action: str | None,
    restored_version: int | None,
) -> dict[str, Any]:
    row = {
        "version": manifest.version,
        "state": state,
        "time": time,
        "action": action,
        "of": restored_version,
    }
    return row | summarize_counts(manifest)


def accept_candidate(path: WorkspacePath) -> Manifest:
    workspace = Workspace.open(path)
    with workspace.hold_lease():
        if candidate := workspace.get_draft(CANDIDATE):
            return publish_version(workspace, candidate, "accept")
        last = workspace.list_history(1)
        require(
            bool(last) and last[0].action == "accept",
            f"{workspace.root} has no candidate: no gate has held a refresh back since its "
            "current version.",
        )
        return keep_current_version(last[0].manifest)


def roll_back_version(path: WorkspacePath, version: int | None = None) -> Manifest:
    """Publish an earlier version again; by default the one that the current one was built on."""
    workspace = Workspace.open(path)
    with workspace.hold_lease():
        last = workspace.last_version
        if version is None:
            version = last
            while version and (restored := workspace.list_history(1, version)[0].restored_version):
                version = restored
            version -= 1
            require(version >= 1, f"{workspace.root} has no earlier version to go back to.")
        require(
            version <= last, f"{workspace.root} has no version {version}. It has {last} in all."
        )
        target, current = workspace.get_version(version), workspace.get_version(last)
        if (target.keys, target.config) == (current.keys, current.config):
            return keep_current_version(current)
        return publish_version(
            workspace, replace(target.with_scored_in(), parent=last), "rollback", version
        )


def prune_versions(
    path: WorkspacePath, keep: int = DEFAULT_KEPT_VERSIONS, dry_run: bool = False
) -> garbage_collection.PruneResult:
    require(keep >= 1, "--keep must be at least 1: the current version stays.")
    workspace = Workspace.open(path)
    with workspace.hold_lease():
        if not dry_run and (current := workspace.get_current()):
            preserve_group_verdicts(current)
        return garbage_collection.prune_workspace(workspace, keep, dry_run)
