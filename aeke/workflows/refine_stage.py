"""The refine stage: PSL-KGI and TypeE on the prepared, and usually audited, graph."""

import hashlib

import pyarrow as pa
from msgspec.structs import replace
from pyarrow import csv

from aeke.errors import require
from aeke.refinement.config import MAX_CANDIDATES
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output, compute_digest
from aeke.store.metadata import RefineMetadata
from aeke.workflows.run import RefineRequest, Run, StagePlan

INPUT_TABLES = ("refine_ontology", "refine_labels")  # where the stage stores its request


def plan_refine_stage(run: Run) -> StagePlan:
    manifest, config, request = run.manifest, run.config, run.refine_request
    assert request is not None
    check_graph_size(manifest)
    require(
        not config.refine.detector or manifest.config["method"] == "fused",
        f"{manifest.root} was scored with --method aeke, which has no detector. Use --no-detector.",
    )
    settings = config.to_stored()["refine"]
    inputs = (request.ontology, request.labels)

    def execute_stage(output_directory: Location) -> Output:
        from aeke.ontology.binding import normalize_rules, read_stored_rules
        from aeke.refinement.stage import RefinementStage

        rules = (
            read_stored_rules(manifest)
            if request.ontology is None
            else normalize_rules(request.ontology)
        )
        output = RefinementStage(
            manifest, output_directory, config.refine, rules, request.labels, config.seed
        ).run()
        tables, metadata = output.tables, output.metadata
        for name, table in zip(INPUT_TABLES, inputs, strict=True):
            if table is not None:
                tables[name] = [output_directory / f"{name}.parquet"]
                tables[name][0].write_parquet(table)
        assert isinstance(metadata, RefineMetadata)
        assert metadata.refinement is not None
        summary = replace(metadata.refinement, settings=settings)
        metadata = replace(metadata, refinement=summary, ontology_files=request.ontology_files)
        return Output(tables, metadata)

    source_key = manifest.keys["score" if config.refine.detector else "prepare"]
    dependencies = settings, [*map(_hash_table, inputs)], request.ontology_files
    key = compute_digest(run.compute_key("refine", source_key, "seed"), *dependencies)
    return StagePlan(key, execute_stage)


def load_refine_request(refined: Manifest) -> RefineRequest:
    """Return the request that the refine stage of `refined` ran with."""
    ontology, labels = (refined.read(n) if refined.get_files(n) else None for n in INPUT_TABLES)
    return RefineRequest(ontology, labels, refined.refine_metadata.ontology_files)


def check_graph_size(manifest: Manifest) -> None:
    size = manifest.count_rows("triples") + manifest.count_rows("types")
    require(
        size <= MAX_CANDIDATES,
        f"refine holds the graph in memory, and takes up to {MAX_CANDIDATES:,} triples and types. "
        f"This one has {size:,}. `aeke audit --ontology` checks rules at any size.",
    )


def _hash_table(table: pa.Table | None) -> str | None:
    if table is None:
        return None
    stream = pa.BufferOutputStream()
    csv.write_csv(table, stream)
    return hashlib.sha256(stream.getvalue()).hexdigest()
