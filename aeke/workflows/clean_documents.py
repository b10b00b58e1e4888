"""Write the clean graph into copies of an extraction tool's files, with consistent nodes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from aeke import progress
from aeke.engines.duckdb import DuckDbEngine
from aeke.errors import InputError
from aeke.formats.config import ReadConfig
from aeke.formats.extensions import split_name
from aeke.formats.graph_documents import DOCUMENT_BY_FORMAT, GraphDocument
from aeke.formats.graph_edit import GraphEdit, LayoutError
from aeke.formats.input_digests import find_unchanged_input
from aeke.formats.inputs import Input
from aeke.formats.reading import create_jobs
from aeke.formats.tables import FILE_NAME
from aeke.formats.writing import open_outputs
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.stored import StoredGraph
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.workflows.clean_copy import check_empty_directories
from aeke.workflows.curation.entity_verdicts import list_rejected_entities
from aeke.workflows.merging import Merges


@dataclass(frozen=True)
class DocumentCopy:
    manifest: Manifest
    inputs: Sequence[Input]
    reports: Sequence[dict[str, Any]]
    merges: Merges
    is_directory: bool

    def write_files(self, sql: DuckDbEngine, kept: Location, removed: Location) -> tuple[int, int]:
        """Apply `triples_to_remove` and the merges. Return the kept and the removed edge count."""
        targets = self._list_targets(kept, removed)
        jobs = create_jobs([*self.inputs], ReadConfig(**self.manifest.config["read"]))
        documents = [
            DOCUMENT_BY_FORMAT.get(report["format"], GraphDocument)(job, report)
            for job, report in zip(jobs, self.reports, strict=True)
        ]
        graphs = [graph for document in documents for graph in document.graphs]
        triples = set(sql.fetch_rows("SELECT head, relation, tail FROM triples_to_remove"))
        edit = GraphEdit(triples, *self.merges, self._list_placeholders())
        try:
            edit.edit_graphs(
                graphs, (unit for document in documents for unit in document.text_units)
            )
        except LayoutError as error:
            raise InputError(
                f"{kept}: duplicates cannot be merged in this layout: {error}. Export the links as "
                "a table, by giving a name with another extension, such as .tsv."
            ) from None
        with open_outputs(*(file for pair in targets for file in pair)) as streams:
            for index, document in enumerate(documents):
                document.write_files(*streams[2 * index : 2 * index + 2])
        if unread_count := sum(len(report["passed_over"]) for report in self.reports):
            progress.log_message(
                f"Files that were not read, and are not in the copy: {unread_count:,}. Rebuild "
                "communities and vector indexes from the clean graph."
            )
        kept_count = sum(bool(triple) for graph in graphs for triple in graph.triples)
        return kept_count, sum(len(graph.removed_edges) for graph in graphs)

    def _list_targets(self, *targets: Location) -> list[tuple[Location, ...]]:
        if not self.is_directory:
            return [targets]
        check_empty_directories(targets)
        paths = [PurePosixPath("/", str(file.location).replace("://", "/")) for file in self.inputs]
        root = os.path.commonpath([path.parent for path in paths])
        return [tuple(target / str(path.relative_to(root)) for target in targets) for path in paths]

    def _list_placeholders(self) -> set[str]:
        from aeke.evidence.entities.source import load_placeholders

        entities = StoredGraph(self.manifest).load_table("entities")
        names = take_dictionary_entries(entities, load_placeholders(self.manifest))["name"]
        return {*names.to_pylist(), *list_rejected_entities(self.manifest)}


def plan_document_copy(
    manifest: Manifest, merges: Merges, file: Location | None
) -> DocumentCopy | None:
    """Return None unless the inputs are such files, and `file` (None for a directory) fits them."""
    metadata = manifest.read_metadata
    pairs = [
        p for p in zip(metadata.inputs, metadata.reports, strict=True) if p[1]["role"] == "triples"
    ]
    reports = [report for _, report in pairs]
    if metadata.is_edited or not all(_is_editable(report, merges) for report in reports):
        return None
    inputs = [find_unchanged_input(fingerprint, report["origin"]) for fingerprint, report in pairs]
    originals = [original for original in inputs if original]
    if len(originals) < len(inputs):
        return None
    if file:
        stem, extension, _ = split_name(file.name)
        is_named_by_file = reports[0]["columns"].get("relation") == FILE_NAME
        if len(inputs) > 1 or extension != originals[0].extension:
            return None
        if is_named_by_file and stem != originals[0].stem:
            return None
    return DocumentCopy(manifest, originals, reports, merges, file is None)


def _is_editable(report: dict[str, Any], merges: Merges) -> bool:
    """Return whether the input is edited as records. Plain JSON needs that only for merges."""
    if report["format"] == "Parquet" and report["links"]:
        return "human_readable_id" in report.get("carried", ())
    if report["format"] == "Parquet":
        return bool(report.get("documents") or report["columns"].get("entity") in ("title", "name"))
    layout = report.get("json_layout")
    return (
        report["format"] == "GraphML"
        or layout == "graphs"
        or (layout == "graph" and bool(merges))
        or bool(report.get("documents"))
    )
