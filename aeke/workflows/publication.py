"""Publish a version, and bring the report and the cache up to date with it."""

from dataclasses import replace

from aeke import progress
from aeke.store import verdicts
from aeke.store.cache import evict_cache
from aeke.store.manifest import Manifest
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import REPORT, REPORTED, Workspace
from aeke.workflows.config import PUBLICATION_SECTIONS, list_changed_sections
from aeke.workflows.run import Run

# The note on an optional stage that the previous version has and the new one lacks.
DROPPED_STAGE_NOTES = {
    "links": "The embedding of `train --model` stays with version {}. "
    "Run that command again to have one for this version.",
    "refine": "The results of `refine` stay with version {}. "
    "Run that command again to refine this version.",
}


def publish_run(run: Run, action: str = "publish") -> Manifest:
    """Publish `run.manifest` unless the current version has the same stages and settings."""
    previous, manifest = run.previous, run.manifest
    if previous is None:
        return publish_version(run.workspace, manifest, action)
    if manifest.keys in (previous.keys, previous.without_stages("links").keys):
        return _publish_settings(run, previous)
    for stage, note in DROPPED_STAGE_NOTES.items():
        if stage in previous.stages and stage not in manifest.stages:
            progress.log_message(note.format(previous.version))
    return publish_version(run.workspace, manifest, action)


def publish_version(
    workspace: Workspace, manifest: Manifest, action: str, restored_version: int | None = None
) -> Manifest:
    if previous := workspace.get_current():
        preserve_group_verdicts(previous)
    published = workspace.publish(manifest, action, restored_version)
    if previous and (lapsed_count := verdicts.count_lapsed(previous, published)):
        progress.log_message(
            f"Verdicts that lapsed because their blank node changed or is gone: {lapsed_count:,}."
        )
    evict_cache(published)
    _ensure_report(published)
    return published


def keep_current_version(current: Manifest) -> Manifest:
    """Return `current` for a command with nothing to publish, and write any missing report."""
    current.check_files()
    progress.log_message(f"Nothing has changed since version {current.version}.")
    _ensure_report(current)
    return current


def preserve_group_verdicts(manifest: Manifest) -> None:
    """Store the members of the patterns and relations that 0.2.0 judged without storing any."""
    if verdicts.list_entries(manifest.root):
        from aeke.workflows.curation.group_members import store_group_members

        store_group_members(manifest)


def rewrite_report(manifest: Manifest) -> None:
    """Write the current version's report again, if the workspace of `manifest` has one."""
    from aeke.workflows.report import write_report

    if (manifest.root / REPORT).exists() and (current := Workspace(manifest.root).get_current()):
        write_report(current)


def _publish_settings(run: Run, current: Manifest) -> Manifest:
    """Publish the stages of `current` again if the run changes its PUBLICATION_SECTIONS."""
    run.workspace.discard_draft()
    if not (sections := list_changed_sections(run.manifest, current, PUBLICATION_SECTIONS)):
        return keep_current_version(current)
    config = current.config | {name: run.manifest.config[name] for name in sections}
    manifest = replace(current.with_scored_in(), config=config, parent=current.version)
    published = publish_version(run.workspace, manifest, "settings")
    progress.log_message(
        f"The graph has not changed. Version {published.version} stores the new "
        f"{' and '.join(f'[{name}]' for name in sections)} settings."
    )
    return published


def _ensure_report(current: Manifest) -> None:
    """Write the report unless it is up to date. A failure leaves the version published."""
    marker, expected = current.root / REPORTED, {"version": current.version}
    try:
        if marker.exists() and marker.read_json() == expected and (current.root / REPORT).exists():
            return
        from aeke.workflows.report import write_report

        write_report(current)
        marker.write_json(expected)
    except Exception as error:
        progress.log_message(
            f"Version {current.version} is published, but its report was not written: "
            f"{redact_secrets(str(error))}. Run `aeke report {current.root}`."
        )
