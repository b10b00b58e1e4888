"""`aeke refine` adds the refine stage to a workspace's latest manifest."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from aeke import progress
from aeke.errors import InputError, require
from aeke.formats.input_digests import list_input_urls
from aeke.formats.inputs import Inputs, Source
from aeke.formats.reading import read_ontology
from aeke.formats.verdicts import read_labels
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import bind_rules, normalize_rules
from aeke.refinement.labels import encode_labels
from aeke.store.manifest import Manifest
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.workflows.audit import continue_run, reuse_prepared_graph
from aeke.workflows.config import AUDIT_SECTIONS, ConfigSource, list_changed_sections
from aeke.workflows.input_index import list_label_records, record_inputs
from aeke.workflows.publication import publish_run
from aeke.workflows.refine_stage import check_graph_size
from aeke.workflows.run import RefineRequest, Run, WorkspacePath
from aeke.workflows.stages import run_stages


def run_refinement(
    path: WorkspacePath,
    config: ConfigSource = None,
    *,
    method: str | None = None,
    ontology: list[Source] | None = None,
    labels: Source | None = None,
    detector: bool | None = None,
    mine: bool | None = None,
    rounds: int | None = None,
    epochs: int | None = None,
) -> Manifest:
    """Refine the audited graph. No option or file is inherited from an earlier refinement."""
    arguments: dict[str, Any] = {"method": method, "detector": detector, "mine": mine}
    arguments |= {"rounds": rounds, "epochs": epochs}
    overrides: Any = {name: value for name, value in arguments.items() if value is not None}
    request = RefineRequest(
        read_ontology(ontology) if ontology else None,
        None if labels is None else _read_latest_labels(labels),
        list_input_urls(Inputs([], ontology=ontology or [])),
    )
    with continue_run(path, config, {}) as (run, earlier):
        run.config = replace(run.config, refine=replace(run.config.refine, **overrides))
        _check_request(earlier, request)
        records = [(file["url"], file["digest"]) for file in request.ontology_files]
        record_inputs(run.workspace, records + list_label_records(labels))
        if run.config.refine.detector and "score" not in earlier.stages:
            _run_audit_stages(run, earlier)
        else:
            _reuse_audit_stages(run, earlier)
        run.refine_request = request
        run_stages(run, first="refine")
        return publish_run(run)


def _run_audit_stages(run: Run, earlier: Manifest) -> None:
    progress.log_message("The graph is audited first. --no-detector goes without that.")
    reuse_prepared_graph(run, earlier)
    run_stages(run)
    if "links" in earlier.stages:
        run.manifest = run.manifest.with_stage("links", earlier.stages["links"])


def _reuse_audit_stages(run: Run, earlier: Manifest) -> None:
    if changed := list_changed_sections(run.manifest, earlier, AUDIT_SECTIONS):
        raise InputError(
            f"refine cannot change the audit's {changed[0]} settings. Audit again with them."
        )
    run.extend_manifest(earlier.without_stages("refine"))


def _read_latest_labels(source: Source) -> pa.Table:
    """Return one row for each labelled triple, with the last label that `source` gives it."""
    groups = read_labels(source).group_by(TRIPLE_COLUMNS, use_threads=False)
    return groups.aggregate([("verdict", "last")]).rename_columns([*TRIPLE_COLUMNS, "verdict"])


def _check_request(manifest: Manifest, request: RefineRequest) -> None:
    """Reject a graph that is too large, or labels or rules that do not match it."""
    check_graph_size(manifest)
    encode_labels(StoredGraph(manifest), request.labels)
    if request.ontology is not None:
        bound = bind_rules(normalize_rules(request.ontology), StoredGraph(manifest))
        problems = "".join(f" {problem}" for problem in bound.problems)
        require(
            bound.matches_graph, f"No rule of --ontology is about anything in the graph.{problems}"
        )
