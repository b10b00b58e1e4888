"""The object that `aeke.audit` and `aeke.open` return. Its methods are named after the commands.

A method defers the imports that load torch, numba or duckdb, so that opening a workspace is quick.
"""

import os
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from aeke import progress
from aeke.errors import require
from aeke.formats.inputs import pop_inputs, to_source_list
from aeke.store.workspace import Workspace
from aeke.workflows import audit
from aeke.workflows.config import make_config
from aeke.workflows.entry_points import with_entry_points
from aeke.workflows.nightly.history import (
    accept_candidate,
    list_versions,
    prune_versions,
    roll_back_version,
)
from aeke.workflows.version_view import VersionView

if TYPE_CHECKING:
    from aeke.formats.inputs import Source
    from aeke.store.garbage_collection import PruneResult
    from aeke.workflows.config import ConfigSource
    from aeke.workflows.judge import JudgeResult
    from aeke.workflows.nightly.diff import Diff
    from aeke.workflows.review import ReviewResult
    from aeke.workflows.sample_sheet import Purpose
    from aeke.workflows.serving.server import ReportServer


@with_entry_points
class Audit(VersionView):
    """One version of a workspace, or a draft of the next, and the commands that change it."""

    @classmethod
    def open(cls, path: str | os.PathLike[str], version: int | None = None) -> "Audit":
        """Open `version`, by default the latest, or the draft if nothing is published."""
        workspace = Workspace.open(path)
        manifest = workspace.get_current(version) or workspace.get_latest_work()
        if manifest.version and version is None and workspace.get_draft():
            progress.log_message(
                f"This is version {manifest.version}. Newer work is not finished yet: "
                f"`aeke train {manifest.root}` and `aeke score {manifest.root}` finish it."
            )
        return cls(manifest)

    def __repr__(self) -> str:
        state = f"version {self.manifest.version}" if self.manifest.version else "not yet scored"
        count = self.manifest.count_rows("triples")
        return f"<Audit of {count:,} triples at {self.manifest.root}, {state}>"

    def train(
        self, config: "ConfigSource" = None, *, model: str | None = None, **options: Any
    ) -> "Audit":
        """Train the audit's embedding on the latest prepared graph, resuming from any checkpoint.

        With a `model`, such as "complex", train that for link prediction instead. It takes the
        options `weights` and `views` too.
        """
        if model is None:
            return Audit(audit.run_train(self.manifest.root.url, config, **options))
        return Audit(audit.run_link_training(self.manifest.root.url, model, config, **options))

    @overload
    def score(self, *, config: "ConfigSource" = None, **options: Any) -> "Audit": ...

    @overload
    def score(
        self,
        triples: "Source | list[Source]",
        *,
        to: str | os.PathLike[str] | None = None,
        prior: float | None = None,
        separately: bool = False,
        max_flagged: int | None = None,
        config: "ConfigSource" = None,
        **options: Any,
    ) -> pa.Table: ...

    def score(
        self,
        triples: "Source | list[Source] | None" = None,
        *,
        to: str | os.PathLike[str] | None = None,
        prior: float | None = None,
        separately: bool = False,
        max_flagged: int | None = None,
        config: "ConfigSource" = None,
        **options: Any,
    ) -> "Audit | pa.Table":
        """Check `triples` against this version, of which a fraction `prior` is expected false.

        They are judged together, with any `attributes`, `types` and `names`, unless `separately`.
        More than `max_flagged` flagged rows raise HeldBackError, once `to` is written.
        With no triples, score the workspace's latest trained graph, and publish the result.
        """
        if triples is None:
            require(
                (to, prior, separately, max_flagged) == (None, None, False, None),
                "`to`, `prior`, `separately` and `max_flagged` go with `triples`.",
            )
            return Audit(audit.run_score(self.manifest.root.url, config, **options))
        from aeke.workflows.candidates import check_candidates, check_flagged_count

        inputs = pop_inputs(triples, options, ("attributes", "types", "names"))
        manifest = self._require_stage("score")
        read_config = make_config(config, options).read
        scores = check_candidates(manifest, inputs, to, prior, read_config, separately)
        check_flagged_count(scores, max_flagged)
        return scores

    def sample(
        self,
        size: int | None = None,
        *,
        to: str | os.PathLike[str] | None = None,
        purpose: "Purpose" = "teaching",
        seed: int = 0,
    ) -> pa.Table:
        """Return triples to judge: to find errors ("teaching"), or at random ("accuracy")."""
        from aeke.workflows.sample_sheet import create_sample_sheet

        return create_sample_sheet(self._require_stage("score"), size, purpose, seed, to)

    def review(self, verdicts: "Source | list[Source]", new_names: bool = False) -> "ReviewResult":
        """Store `verdicts` in the workspace. They then apply to every table that is read.

        A correction with a name that the graph lacks is left out, unless `new_names` is true.
        """
        from aeke.workflows.review import read_verdict_files, review_verdicts

        manifest = self._require_stage("score")
        given = read_verdict_files(verdicts, manifest.read_metadata.extra_columns)
        return review_verdicts(manifest, given, new_names)

    def judge(self, endpoint: str, model: str, **options: Any) -> "JudgeResult":
        """Send the latest version's `top` or `random` triples to a language model, and rescore.

        The keywords are the command's options. `aeke.open` then gives the new version.
        """
        from aeke.workflows.judge import run_judge

        return run_judge(self.manifest.root.url, endpoint, model, **options)

    def refine(
        self,
        config: "ConfigSource" = None,
        *,
        ontology: "Source | list[Source] | None" = None,
        **options: Any,
    ) -> "Audit":
        """Refine the workspace's latest graph with its ontology, and publish the result.

        The options are the command's: method, labels, detector, mine, rounds and epochs.
        """
        from aeke.workflows.refinement import run_refinement

        return Audit(
            run_refinement(
                self.manifest.root.url, config, ontology=to_source_list(ontology), **options
            )
        )

    def serve(self, port: int = 0) -> "ReportServer":
        """Serve the workspace's current version at the result's `url`, until its `close()`."""
        from aeke.workflows.serving.server import ReportServer

        return ReportServer(Workspace(self._require_stage("score").root), port)

    def refresh(self, triples: "Source | list[Source] | None" = None, **options: Any) -> "Audit":
        """Apply a new snapshot, or `add` and `remove`. The keywords are the command's options.

        If a gate fails, HeldBackError names it, and the candidate opens as the next version.
        """
        from aeke.workflows.nightly.refresh import run_refresh

        return Audit(run_refresh(self.manifest.root.url, triples, **options).raise_if_held())

    def diff(
        self, since: int | None = None, top: int = 10, to: str | os.PathLike[str] | None = None
    ) -> "Diff":
        """Compare version `since`, by default the previous one, with this one."""
        from aeke.workflows.nightly.diff import compare_versions

        return compare_versions(
            self.manifest.root.url, since, self.manifest.version or None, top, to
        )

    def versions(self) -> list[dict[str, Any]]:
        return list_versions(self.manifest.root.url)

    def accept(self) -> "Audit":
        """Publish the candidate that a gate held back."""
        return Audit(accept_candidate(self.manifest.root.url))

    def rollback(self, version: int | None = None) -> "Audit":
        """Make an earlier version current again; by default the one before the current."""
        return Audit(roll_back_version(self.manifest.root.url, version))

    def prune(self, keep: int = 7, dry_run: bool = False) -> "PruneResult":
        """Remove the files that none of the last `keep` versions uses."""
        return prune_versions(self.manifest.root.url, keep, dry_run)
