"""The read stage: parse the input files, and merge them with the rows of earlier ones."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import partial

from msgspec.structs import replace

from aeke.formats.inputs import SIDE_FILE_ROLES, Inputs
from aeke.formats.reading import read_inputs
from aeke.formats.reports import describe_reports
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output, compute_digest
from aeke.store.metadata import ReadMetadata
from aeke.workflows.run import Fingerprints, ReadRequest, Run, StagePlan
from aeke.workflows.statement_merge import merge_statements


def plan_read_stage(run: Run) -> StagePlan:
    request = run.read_request
    assert request is not None
    if request.is_refresh and run.previous:
        return _plan_refresh(run, request, run.previous)
    earlier = run.workspace.get_draft() or run.previous
    roles = list_inherited_roles(request.inputs, request.dropped_roles)
    kept = [f for f in earlier.read_metadata.inputs if f["role"] in roles] if earlier else []
    if earlier and kept:
        return _plan_with_inherited_files(run, request, earlier, kept)
    return _plan_without_merge(run, request)


def list_inherited_roles(inputs: Inputs, dropped_roles: Collection[str]) -> list[str]:
    """Return the side-file roles whose earlier rows an audit of `inputs` keeps."""
    return [r for r in SIDE_FILE_ROLES if not getattr(inputs, r) and r not in dropped_roles]


def has_new_inputs(run: Run, request: ReadRequest, previous: Manifest) -> bool:
    """Return False if `previous` was built from the files of `request`, in the same way."""
    metadata = previous.read_metadata
    roles = {file["role"] for file in request.fingerprints}
    previous_files = [file for file in metadata.inputs if file["role"] in roles]
    is_same_snapshot = (
        not (request.is_edit or metadata.is_edited)
        and list_digests(previous_files) == list_digests(request.fingerprints)
        and run.manifest.config["read"] == previous.config["read"]
    )
    return not is_same_snapshot and metadata.request_key != _compute_request_key(run, request)


def list_digests(fingerprints: Fingerprints) -> list[tuple[str, str]]:
    return [(file["role"], file["digest"]) for file in fingerprints]


def _plan_without_merge(run: Run, request: ReadRequest) -> StagePlan:
    def execute_stage(output_directory: Location) -> Output:
        result = read_inputs(request.inputs, run.config.read, output_directory)
        metadata = ReadMetadata(
            inputs=request.fingerprints,
            reports=result.reports,
            extra_columns=result.extra_columns,
            has_provenance=result.provenance,
            direct_scans=[asdict(scan) for scan in result.direct],
        )
        return Output(result.tables, metadata)

    def list_notes(manifest: Manifest) -> list[str]:
        return [*describe_reports(manifest.read_metadata.reports), *_describe_bad_rows(manifest)]

    return StagePlan(
        run.compute_key("read", request.fingerprints, "read"), execute_stage, list_notes
    )


def _plan_with_inherited_files(
    run: Run, request: ReadRequest, earlier: Manifest, kept: Fingerprints
) -> StagePlan:
    """Plan an audit that keeps the rows which `earlier` read from the side files `kept`."""
    request_key = run.compute_key("merge", [request.fingerprints, kept], "read")
    # The order in which an audit that named the kept files would have listed them all.
    role_order = ("triples", *SIDE_FILE_ROLES)
    combined = sorted(request.fingerprints + kept, key=lambda file: role_order.index(file["role"]))
    key = earlier.keys["read"]
    is_same_audit = key == run.compute_key("read", combined, "read")
    if not is_same_audit and earlier.read_metadata.request_key != request_key:
        key = compute_digest(request_key, key)

    def list_notes(manifest: Manifest) -> Iterator[str]:
        for role in dict.fromkeys(file["role"] for file in kept):
            names = [file["name"] for file in kept if file["role"] == role]
            suffix = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            yield (
                f"Kept the {role} that were read from {names[0]}{suffix}. "
                f"--{role} replaces them, and `--drop {role}` removes them."
            )
        yield from _describe_bad_rows(manifest)

    return StagePlan(
        key, partial(_merge_inputs, run, request, earlier, key, request_key), list_notes
    )


def _plan_refresh(run: Run, request: ReadRequest, previous: Manifest) -> StagePlan:
    request_key = _compute_request_key(run, request)
    previous_keys = previous.keys["read"], previous.keys["prepare"]
    key = compute_digest(request_key, *previous_keys, request.fingerprints)
    execute_stage = partial(_merge_inputs, run, request, previous, key, request_key)
    return StagePlan(key, execute_stage, _describe_bad_rows)


def _compute_request_key(run: Run, request: ReadRequest) -> str:
    digests = list_digests(request.fingerprints), list_digests(request.removal_fingerprints)
    return run.compute_key("merge", [request.is_edit, *digests], "read")


def _merge_inputs(
    run: Run,
    request: ReadRequest,
    earlier: Manifest,
    key: str,
    request_key: str,
    output_directory: Location,
) -> Output:
    tables, metadata = merge_statements(earlier, request, run.config.read, output_directory)
    return Output(tables, replace(metadata, merge_key=key, request_key=request_key))


def _describe_bad_rows(manifest: Manifest) -> Iterator[str]:
    if files := manifest.list_shards("bad_rows"):
        suffix = f", and in {len(files) - 1:,} more files beside it" if len(files) > 1 else ""
        yield f"The rows that were set aside are in {files[0]}{suffix}"
