"""The stages of a reference graph. `reference` parses it, and `align` fits it to each version."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from aeke.errors import AekeError, require
from aeke.formats.inputs import Inputs, Source, to_source_list
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output, compute_digest
from aeke.workflows.input_index import list_input_records, record_inputs
from aeke.workflows.run import ReferenceRequest, Run, StagePlan


def has_reference(run: Run) -> bool:
    """Return whether the run was given a reference, or keeps that of the previous version."""
    is_dropped = run.read_request is not None and "reference" in run.read_request.dropped_roles
    is_kept = run.previous is not None and "reference" in run.previous.stages and not is_dropped
    return run.config.method == "fused" and (run.reference_request is not None or is_kept)


def create_reference_request(*sources: Source | list[Source] | None) -> ReferenceRequest | None:
    """`sources` are the reference's triples, names and attributes, and the links to it."""
    triples, names, attributes, same_as = map(to_source_list, sources)
    if not triples:
        require(
            not (names or attributes or same_as),
            "--reference-names, --reference-attributes and --same-as go with --reference.",
        )
        return None
    request = ReferenceRequest(Inputs(triples, attributes, names=names), same_as)
    _ = request.digests  # a missing file fails before the workspace is created
    return request


def add_reference(run: Run, request: ReferenceRequest | None) -> bool:
    """Give `run` a reference, and parse it now, so that a bad file fails before any training.

    Return whether it differs from the previous version's, whose calibration then does not hold.
    """
    if not request:
        return False
    require(run.config.method == "fused", "--reference does not go with --method aeke.")
    records = list_input_records(request.inputs) + list_input_records(Inputs(request.same_as))
    record_inputs(run.workspace, records)
    run.reference_request = request
    plan = plan_reference_stage(run)
    run.workspace.run_stage(plan.key, plan.execute, earlier=run.previous)
    return run.previous is None or plan.key != run.previous.keys.get("reference")


def plan_reference_stage(run: Run) -> StagePlan:
    if (request := run.reference_request) is None:
        assert run.previous is not None
        return StagePlan(run.previous.keys["reference"], _raise_missing_reference, _describe_reuse)

    def execute_stage(output_directory: Location) -> Output:
        from aeke.engines.duckdb import duckdb_engine
        from aeke.evidence.reference.files import read_reference

        with duckdb_engine(run.workspace.root, run.config.run.memory_limit) as sql:
            arguments = request.inputs, request.same_as, run.config.read, output_directory
            return Output(read_reference(sql, *arguments))

    settings = run.config.read.on_bad_row, run.config.read.encoding
    return StagePlan(run.compute_key("reference", [request.digests, settings]), execute_stage)


def plan_align_stage(run: Run) -> StagePlan:
    # The key covers every earlier stage, because the score stage's key chains from it alone.
    key = compute_digest("align", run.manifest.keys)
    return StagePlan(key, partial(_execute_align_stage, run), _describe_alignments)


def _execute_align_stage(run: Run, output_directory: Location) -> Output:
    from aeke.engines.duckdb import duckdb_engine
    from aeke.evidence.reference.stage import align_reference

    with duckdb_engine(run.workspace.root, run.config.run.memory_limit) as sql:
        return Output(align_reference(sql, run.manifest, output_directory))


def _raise_missing_reference(output_directory: Location) -> Output:
    raise AekeError(
        f"The stored reference in {output_directory} is missing. "
        "Audit again with --reference, or with `--drop reference`."
    )


def _describe_reuse(manifest: Manifest) -> Iterator[str]:
    yield "Kept the reference. --reference replaces it, and `audit --drop reference` removes it."


def _describe_alignments(manifest: Manifest) -> Iterator[str]:
    aligned = manifest.read("alignments", ["kind", "id"]).group_by(["kind", "id"]).aggregate([])
    counts = Counter(dict(row.values() for row in aligned["kind"].value_counts().to_pylist()))
    yield (
        f"Aligned the reference. Entities: {counts['entity']:,} of "
        f"{manifest.prepare_metadata.entity_count:,}, relations: {counts['relation']:,} of "
        f"{manifest.prepare_metadata.relation_count:,}, attributes: {counts['attribute']:,}."
    )
    if not counts["relation"]:
        yield (
            "No relation is aligned, so the reference changes no confidence. Check that --same-as "
            "spells the ids as the two graphs do or, without it, give --reference-names."
        )
