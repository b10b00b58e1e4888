"""The prepare stage: assign ids, remove duplicates and write the shards, in SQL."""

from collections.abc import Iterator

from msgspec.structs import replace

from aeke.prepare.shards import prepare_shards
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output, compute_digest
from aeke.store.metadata import PrepareMetadata
from aeke.workflows.read_stage import list_digests
from aeke.workflows.run import Run, StagePlan


def plan_prepare_stage(run: Run) -> StagePlan:
    config, previous, read = run.config, run.previous, run.manifest.read_metadata
    content = read.merge_key or list_digests(read.inputs)
    request_key = run.compute_key("prepare", content, "read", "prepare", "seed")
    # The ids of a version that was rolled back stay reserved, since verdicts and samples name them.
    next_ids = [
        entry.manifest.prepare_metadata.next_triple_id for entry in run.workspace.list_history()
    ]
    first_id = max(next_ids, default=0)
    # Ids depend on the previous version's, unless that version is the result of this request.
    key = previous.keys["prepare"] if previous else ""
    if not previous or previous.prepare_metadata.request_key != request_key:
        key = compute_digest(request_key, key)
        key = compute_digest(key, first_id) if next_ids and next_ids[-1] < first_id else key

    def execute_stage(output_directory: Location) -> Output:
        with config.run.open_sql_engine(run.workspace.root) as sql:
            output = prepare_shards(
                sql, run.manifest, previous, output_directory, config.prepare, config.seed, first_id
            )
        assert isinstance(output.metadata, PrepareMetadata)
        return Output(output.tables, replace(output.metadata, request_key=request_key))

    return StagePlan(key, execute_stage, _describe_graph)


def _describe_graph(manifest: Manifest) -> Iterator[str]:
    metadata = manifest.prepare_metadata
    yield (
        f"Prepared the graph. Triples: {metadata.triple_count:,}, "
        f"entities: {metadata.entity_count:,}, relations: {metadata.relation_count:,}, "
        f"duplicates: {metadata.duplicate_count:,}."
    )
    if count := metadata.entities_not_in_first_file:
        yield f"Entities that are not in the first file of triples: {count:,}."
    for name, count in metadata.unmatched_ids.items():
        yield f"{name}: ids that are not in the graph, and were left out: {count:,}."
