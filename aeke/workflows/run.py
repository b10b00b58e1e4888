"""The state of one command that runs stages: its inputs, its settings and its growing manifest."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from aeke import __version__
from aeke.engines.runner import Runner
from aeke.formats.input_digests import fingerprint_inputs
from aeke.formats.inputs import Inputs, Source
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output, compute_digest
from aeke.store.workspace import Workspace
from aeke.training.links.config import LinkConfig
from aeke.workflows.config import PUBLICATION_SECTIONS, Config

WorkspacePath = str | os.PathLike[str]
Fingerprints = list[dict[str, str]]  # the role, name and digest of each file


@dataclass(frozen=True)
class ReadRequest:
    """The files that a command reads, and how they combine with those of earlier commands."""

    inputs: Inputs
    is_refresh: bool = False
    is_edit: bool = False  # `inputs.triples` are additions, not a snapshot of the whole graph
    removals: Sequence[Source] = ()
    dropped_roles: Sequence[str] = ()  # roles whose earlier files are not kept
    keeps_false_rows: bool = False  # rows that a column marks false are read too

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return fingerprint_inputs(self.inputs)

    @cached_property
    def removal_fingerprints(self) -> Fingerprints:
        return fingerprint_inputs(Inputs(self.removals))


@dataclass(frozen=True)
class ReferenceRequest:
    """The files of a reference graph, and of its links to the graph's entities."""

    inputs: Inputs
    same_as: Sequence[Source] = ()

    @cached_property
    def digests(self) -> list[list[tuple[str, str]]]:
        groups = fingerprint_inputs(self.inputs), fingerprint_inputs(Inputs(self.same_as))
        return [[(file["role"], file["digest"]) for file in files] for files in groups]


@dataclass(frozen=True)
class RefineRequest:
    """The inputs of the refine stage, which stores them for later refreshes."""

    ontology: pa.Table | None
    labels: pa.Table | None
    ontology_files: list[dict[str, str]]  # url and digest


@dataclass(frozen=True)
class StagePlan:
    """One execution of a stage. It is skipped if the workspace already has a result for `key`."""

    key: str  # the digest of everything that determines the result
    execute: Callable[[Location], Output]  # takes the output directory
    list_notes: Callable[[Manifest], Iterable[str]] = lambda _: ()  # shown even if it is skipped


class Run:
    """One command's progress through the stage list. Its creator holds the workspace's lease.

    The read, refine and links stages run only if `read_request`, `refine_request` and
    `link_config` are set. If `is_incremental`, the stages after prepare update the results of
    `previous` for the changed rows.
    """

    def __init__(self, workspace: Workspace, config: Config, exit_stack: ExitStack) -> None:
        self.workspace, self.config, self._exit_stack = workspace, config, exit_stack
        self.previous = workspace.get_current()
        parent = self.previous.version if self.previous else 0
        self.manifest = Manifest(workspace.root, config.to_stored(), parent=parent)
        self.read_request: ReadRequest | None = None
        self.reference_request: ReferenceRequest | None = None
        self.refine_request: RefineRequest | None = None
        self.link_config: LinkConfig | None = None
        self.is_incremental = False

    @cached_property
    def runner(self) -> Runner:
        return self._exit_stack.enter_context(self.config.run.open_runner(self.workspace.root))

    @property
    def baseline(self) -> Manifest | None:
        """The audit stages of `previous` if the run is incremental, and otherwise None."""
        if self.previous is None or not self.is_incremental:
            return None
        return self.previous.without_stages("refine", "links")

    def connect_to_cluster(self) -> None:
        """Fail before any work if the Ray cluster refuses us or cannot see the workspace."""
        if self.config.run.cluster:
            _ = self.runner

    def reuse_stages(self, source: Manifest) -> None:
        """Continue from the stages of `source`, under this run's settings."""
        self.manifest = replace(self.manifest, stages=source.stages)

    def extend_manifest(self, source: Manifest) -> None:
        """Continue from the stages of `source`, and keep the settings that it stored."""
        publication = {name: self.manifest.config[name] for name in PUBLICATION_SECTIONS}
        config = source.config | publication
        self.manifest = replace(self.manifest, config=config, stages=source.stages)

    def save_draft(self) -> Manifest:
        """Store the finished stages for the next command to continue from."""
        self.workspace.save_draft(self.manifest)
        return self.manifest

    def compute_key(self, stage: str, source: Any, *sections: str) -> str:
        """Return the key of a stage that depends on `source` and on these config `sections`."""
        settings = [self.manifest.config[section] for section in sections]
        return compute_digest(__version__, stage, source, settings)

    def compute_chained_key(self, stage: str, *sections: str) -> str:
        """Return the key of a stage that depends on the last finished one and on `sections`."""
        key = self.compute_key(stage, [*self.manifest.keys.values()][-1], *sections)
        if self.previous is None or not self.is_incremental:
            return key
        # The version number is part of the key because the rescored rows record it.
        settings = self.manifest.config["refresh"]
        return compute_digest(key, settings, self.previous.keys, self.previous.version)


@contextmanager
def open_run(workspace: Workspace, config: Config) -> Iterator[Run]:
    """Hold the workspace's lease for the duration of a run."""
    with workspace.hold_lease(), ExitStack() as exit_stack:
        yield Run(workspace, config, exit_stack)
