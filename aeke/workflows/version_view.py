"""The methods of `aeke.Audit` that read one version, and do not change its graph or verdicts.

A method defers the imports that load torch, numba or duckdb, so that opening a workspace is quick.
"""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from aeke.errors import InputError, require
from aeke.formats.inputs import to_source_list
from aeke.store.manifest import Manifest
from aeke.workflows.entry_points import with_entry_points
from aeke.workflows.summary import summarize_version

if TYPE_CHECKING:
    from collections.abc import Iterator

    from dgl import DGLGraph
    from torch_geometric.data import Data

    from aeke.formats.inputs import Source
    from aeke.workflows.cleaning import Cleaned
    from aeke.workflows.embeddings import Embedded
    from aeke.workflows.entities import EntityExplanation
    from aeke.workflows.explanation import Explanation
    from aeke.workflows.export_names import What
    from aeke.workflows.patch import Patch

NOTEBOOK_ROWS = 10


@with_entry_points
class VersionView:
    """The tables, explanations and exports of `manifest`."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def info(self) -> dict[str, Any]:
        """Return the counts, the findings, and each stage's time."""
        return summarize_version(self.manifest)

    def predict(
        self,
        queries: "Source | None" = None,
        *,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        top: int = 10,
        to: str | os.PathLike[str] | None = None,
        columns: str | None = None,
    ) -> pa.Table:
        """Return the likeliest new triples for one query, or for rows whose head or tail is "?"."""
        from aeke.workflows.prediction import predict_links

        predictions = predict_links(
            self.require_embedding(), queries, (head, relation, tail), top, to, columns
        )
        table = predictions.batches.read_all()
        if to is not None:
            replace(predictions, batches=table.to_reader()).write(to)
        return table

    def explain_entity(self, entity: str, top: int | None = None) -> "EntityExplanation":
        """Return the `top` least trusted triples of the entity with this id or name."""
        from aeke.workflows.entities import explain_entity

        return explain_entity(self._require_stage("score"), str(entity), top)

    def explain(self, head: str, relation: str, tail: str) -> "Explanation":
        """Return a triple's confidence, reasons and repairs, and the triples for and against it."""
        from aeke.workflows.explanation import explain_triple

        return explain_triple(self._require_stage("score"), str(head), str(relation), str(tail))

    def scores(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """Every triple with its confidence, the least trusted first."""
        return self._read_table("scores", top, relation)

    def queue(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """The scores in the order in which a curator should read them."""
        return self._read_table("queue", top, relation)

    def patterns(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """The groups of triples that look wrong together, in descending order of suspects."""
        return self._read_table("patterns", top, relation)

    def missing(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """Triples that the graph lacks, though it has their usual companions."""
        return self._read_table("missing", top, relation)

    def values(self, top: int | None = None) -> pa.Table:
        """Attribute values that look wrong, the most suspect first."""
        return self._read_table("values", top, None)

    def constraints(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """The mined and the given constraints, that with the most suspects first."""
        return self._read_table("constraints", top, relation)

    def exceptions(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """The exceptions to each constraint, and whether a verdict has accepted each."""
        return self._read_table("exceptions", top, relation)

    def duplicates(self, top: int | None = None) -> pa.Table:
        """The possible duplicate entities and relations, in descending order of probability."""
        return self._read_table("duplicates", top, None)

    def alignments(self) -> pa.Table:
        """The relations, attributes and entities that were matched with the reference's."""
        return self._read_table("alignments", None, None)

    def repairs(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """Up to three rows for each flagged triple, the least trusted first."""
        return self._read_table("repairs", top, relation)

    def inferred(self, top: int | None = None, relation: str | None = None) -> pa.Table:
        """The facts and types that `refine` inferred, in descending order of confidence."""
        return self._read_table("inferred", top, relation)

    def retypings(self, top: int | None = None) -> pa.Table:
        """The stated types that `refine` found wrong."""
        return self._read_table("retypings", top, None)

    def ontology(self) -> pa.Table:
        """The rules that `refine` used, given or mined, with their support."""
        return self._read_table("ontology", None, None)

    def _read_table(self, what: str, top: int | None, relation: str | None) -> pa.Table:
        from aeke.workflows.exports import RANKED_TABLES

        with RANKED_TABLES[what](self._require_stage("score"), top, relation=relation) as batches:
            return batches.read_all()

    def report(self, to: str | os.PathLike[str] | None = None, top: int | None = None) -> str:
        """Write the HTML report, by default into the workspace, and return its path."""
        from aeke.workflows.report import write_report

        return str(write_report(self._require_stage("score"), to, top))

    def _repr_html_(self) -> str:
        from aeke.workflows.report import render_notebook_view

        has_scores = bool(self.manifest.get_files("scores"))
        suspects = self.scores(top=NOTEBOOK_ROWS).to_pylist() if has_scores else []
        return render_notebook_view(self.manifest, suspects)

    def embeddings(self, of: "Embedded" = "entities") -> pa.Table:
        """Columns `id` and `embedding`, for "entities" or "relations"."""
        from aeke.workflows.embeddings import stream_embeddings

        return stream_embeddings(self.require_embedding(), of).read_all()

    def to_dgl(self) -> "DGLGraph":
        """The graph for DGL: an edge for each triple, with its relation and its confidence."""
        from aeke.workflows.dgl_export import build_dgl_graph

        return build_dgl_graph(self.manifest)

    def to_pyg(self) -> "Data":
        """The graph for PyTorch Geometric, with the same nodes and edges as `to_dgl`."""
        from aeke.workflows.pyg_export import build_pyg_graph

        return build_pyg_graph(self.manifest)

    def dgl_blocks(
        self, batch_size: int = 1024, fanout: tuple[int, int] = (8, 4), seed: int = 0
    ) -> "Iterator[list[DGLGraph]]":
        """One epoch of AEKE's sampled batches, as two DGL blocks each. Their nodes are triples."""
        from aeke.workflows.dgl_export import sample_dgl_blocks

        return sample_dgl_blocks(self.manifest, batch_size, fanout, seed)

    def export(
        self,
        to: str | os.PathLike[str],
        what: "What" = "scores",
        top: int | None = None,
        relation: str | None = None,
    ) -> int:
        """Write a table in the format of the file's extension, or as shards to a directory.

        With `what="dgl"`, `to` is a directory for `dgl.data.CSVDataset`. Return the row count.
        """
        from aeke.workflows.exports import export_table

        if what in ("clean", "patch", "dgl"):
            require(
                top is None and relation is None, f"`top` and `relation` do not go with {what}."
            )
        if what == "clean":
            return self.clean(to).rows
        if what == "patch":
            return self.patch(to).rows
        if what == "dgl":
            from aeke.workflows.dgl_dataset import export_dgl_dataset

            return export_dgl_dataset(self.manifest, to)
        manifest = (
            self.require_embedding()
            if what.endswith("embeddings")
            else self._require_stage("score")
        )
        return export_table(manifest, to, what, top, relation)

    def clean(
        self,
        to: str | os.PathLike[str],
        *,
        drop_flagged: bool = False,
        below: float | None = None,
        verdicts: "Source | None" = None,
        merge_above: float | None = None,
        corrections: bool = True,
    ) -> "Cleaned":
        """Write the input without the triples judged false, and their rows to a file beside it.

        `drop_flagged` removes the flagged triples too, and `below` those of a lower confidence.
        Confirmed duplicates are merged, and with `merge_above` all of at least that probability.
        Curators' `corrections` are added.
        """
        from aeke.workflows.cleaning import write_clean_graph
        from aeke.workflows.curation.graph_changes import ChangeRequest

        request = ChangeRequest(drop_flagged, below, verdicts, corrections, merge_above)
        return write_clean_graph(self._require_stage("score"), to, request)

    def patch(
        self, to: str | os.PathLike[str], *, id_property: str | None = None, **options: Any
    ) -> "Patch":
        """Write only the changes of `clean`, whose `options` it takes: a table, .ru or .cypher."""
        from aeke.workflows.curation.graph_changes import ChangeRequest
        from aeke.workflows.patch import write_patch

        return write_patch(self._require_stage("score"), to, ChangeRequest(**options), id_property)

    def evaluate(
        self,
        errors: "Source | None" = None,
        labels: "Source | None" = None,
        *,
        links: "Source | None" = None,
        known: "Source | list[Source] | None" = None,
    ) -> dict[str, Any]:
        """Grade the confidences against a list of all the errors, or against labelled triples.

        Or grade the embedding on `links`, with the graph's triples and those `known` filtered out.
        """
        given_count = sum(source is not None for source in (errors, labels, links))
        require(given_count == 1, "Give one of `errors`, `labels` and `links`.")
        if links is not None:
            from aeke.workflows.prediction import evaluate_links

            return evaluate_links(self.require_embedding(), links, to_source_list(known))
        require(known is None, "`known` goes with `links`.")
        from aeke.workflows.benchmark import evaluate_scores

        return evaluate_scores(self._require_stage("score"), errors, labels)

    def require_embedding(self) -> Manifest:
        """Return the manifest, or raise InputError if it has no embedding."""
        has_embedding = bool(self.manifest.get_files("embedding"))
        if "score" in self.manifest.stages and not has_embedding:
            remedy = f"Run `aeke train {self.manifest.root} --model complex`."
            raise InputError(
                f"This version was made with --epochs 0, so it has no embedding. {remedy}"
            )
        return self.manifest if has_embedding else self._require_stage("train")

    def _require_stage(self, stage: str) -> Manifest:
        root, finished = self.manifest.root, self.manifest.stages
        if stage in finished or (stage == "score" and self.manifest.get_files("scores")):
            return self.manifest
        missing_stages = [name for name in ("train", "score") if name not in finished]
        commands = " and then ".join(f"`aeke {name} {root}`" for name in missing_stages)
        raise InputError(f"The {stage} stage has not been run yet. Run {commands}.")
