"""Compute the digests of inputs, and find an input again by its digest."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from aeke.errors import InputError
from aeke.formats.input_expansion import expand_source, resolve_inputs
from aeke.formats.inputs import Input, Inputs
from aeke.formats.streams import open_bytes, translate_read_errors
from aeke.store.manifest import compute_digest
from aeke.store.redaction import redact_secrets


def fingerprint_inputs(inputs: Inputs) -> list[dict[str, str]]:
    """Return the role, name and digest of each of `inputs`, in reading order."""
    files = resolve_inputs(inputs, report_skipped=True)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return [
            {"role": file.role, "name": file.name, "digest": content} | _get_url_entry(file)
            for file, content in zip(files, pool.map(compute_input_digest, files), strict=True)
        ]


def list_input_urls(inputs: Inputs) -> list[dict[str, str]]:
    """Return the `digest` and `url` of each file in `inputs`."""
    files = ((file, get_origin(file)) for file in resolve_inputs(inputs))
    return [
        {"digest": compute_input_digest(file), "url": origin["url"]}
        for file, origin in files
        if origin
    ]


def _get_url_entry(file: Input) -> dict[str, str]:
    """Return the URL of a Parquet `file`, which the engines may scan in its location."""
    is_scanned_directly = file.role == "triples" and file.family == "parquet" and not file.archive
    return {"url": redact_secrets(str(file.location))} if is_scanned_directly else {}


def get_origin(file: Input) -> dict[str, Any] | None:
    """Return the JSON-compatible values needed to open `file` again from any directory."""
    if file.location is None:
        return None
    url = redact_secrets((file.archive or file.location).url)
    header = file.header.decode(errors="replace")
    return {"url": url, "partition": file.partition, "header": header}


def find_unchanged_input(
    fingerprint: dict[str, str], origin: dict[str, Any] | None
) -> Input | None:
    """Return the input at `origin`, if it still has the digest in `fingerprint`."""
    if origin is None:
        return None
    role, name = fingerprint["role"], fingerprint["name"]
    for path in (origin["url"], name):  # a relative name still holds if its directory was moved
        with suppress(InputError):
            files = expand_source(path, role)
            if len(files) > 1:  # the members of an archive
                files = [file for file in files if name.endswith(file.name[len(file.source) :])]
            for file in files:
                file = replace(
                    file, partition=origin["partition"], header=origin["header"].encode()
                )
                if compute_input_digest(file) == fingerprint["digest"]:
                    return replace(file, name=name)
    return None


def compute_input_digest(file: Input) -> str:
    content = hashlib.sha256()
    content.update(file.header + "".join(map(compute_input_digest, file.dictionaries)).encode())
    if file.location:
        with translate_read_errors(file.name), open_bytes(file.location) as stream:
            # The ETag is a checksum, and avoids downloading the graph twice.
            if file.location.url.startswith("s3://"):
                content.update(stream.details["ETag"].encode())
            else:
                while block := stream.read(2**22):
                    content.update(block)
    elif isinstance(file.table, pa.Table):
        table = file.table.replace_schema_metadata().combine_chunks()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        content.update(sink.getvalue())
    else:
        content.update(ascii(file.table).encode())
    rule = file.stem if file.role == "ontology" else ""  # domain.tsv and range.tsv differ by name
    return compute_digest(
        content.hexdigest(), file.extension, file.compression, file.partition, rule
    )
