"""Remove the files that no kept version uses."""

from dataclasses import dataclass

from aeke.store.verdicts import store_legacy_bindings
from aeke.store.workspace import DRAFTS, PRUNED, STAGE_MARKER, TOMBSTONE, Workspace


@dataclass(frozen=True)
class PruneResult:
    versions: list[int]  # that can no longer be read
    files: int
    bytes: int


def prune_workspace(workspace: Workspace, keep: int, dry_run: bool = False) -> PruneResult:
    """Keep the last `keep` versions and all drafts. The caller holds the lease.

    Versions and stages are marked as pruned before their files are removed, so an interruption
    leaves none that looks complete.
    """
    root = workspace.root
    first_kept = workspace.first_kept_version
    last_version = workspace.last_version
    new_first_kept = max(first_kept, last_version - keep + 1)
    kept = [entry.manifest for entry in workspace.list_history(last_version - new_first_kept + 1)]
    if kept and new_first_kept > first_kept:
        kept[-1].check_files()  # a damaged current version needs the earlier ones for a rollback
    kept += filter(None, map(workspace.get_draft, DRAFTS))
    used_files = {root / file.path for manifest in kept for file in manifest.all_files}
    keys = {key for manifest in kept for key in manifest.keys.values()}
    directories = (
        child for child in (root / "work").list_children() if not child.name.startswith(".")
    )
    sizes_by_directory = {directory: directory.get_file_sizes() for directory in directories}
    unused_files = {
        file: size
        for directory, sizes in sizes_by_directory.items()
        for file, size in sizes.items()
        if file not in used_files and file != directory / STAGE_MARKER
    }
    result = PruneResult(
        list(range(first_kept, new_first_kept)), len(unused_files), sum(unused_files.values())
    )
    if dry_run:
        return result
    store_legacy_bindings(root)
    (root / PRUNED).write_json({"before": new_first_kept})
    unused_directories = [
        directory for directory in sizes_by_directory if directory.name not in keys
    ]
    for directory in unused_directories:
        (directory / STAGE_MARKER).write_json(TOMBSTONE)
    for file in unused_files:
        file.remove()
    for directory in unused_directories:
        if used_files.isdisjoint(sizes_by_directory[directory]):
            directory.remove()
    return result
