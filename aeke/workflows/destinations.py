"""Check output paths, and write a table as a directory of shards."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from aeke.errors import InputError, require
from aeke.formats.input_digests import fingerprint_inputs
from aeke.formats.inputs import Inputs, Source
from aeke.formats.outputs import CLEAN_COPY, HEADER_FILE, REMOVED_ROWS, SHARD_NAME, detect_outputs
from aeke.formats.verdicts import has_verdicts
from aeke.formats.writing import check_writable, write_table
from aeke.store.location import Location
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import ENTRIES, Workspace
from aeke.workflows.input_index import InputRecord, list_input_records, load_inputs

BATCHES_PER_SHARD = 16
COPY_KINDS = (CLEAN_COPY, REMOVED_ROWS)
MAX_JUDGED_BYTES = 64 << 20  # a larger file is not searched for verdicts


def is_directory_path(to: str | os.PathLike[str]) -> bool:
    return "." not in Location.of(to).name or os.fspath(to).endswith("/")


def check_output_path(
    root: Location,
    target: Location,
    sources: Sequence[Source] = (),
    sharded: bool = False,
    table: bool = True,
    copied_columns: Collection[str] = (),
) -> None:
    """Refuse a `target` that would replace an input, verdicts, or a file of the workspace `root`.

    The inputs are those of every version, and `sources`, which the running command reads. With
    `sharded`, `target` is a directory of shards. With `table`, its extension must name a format.
    `copied_columns` came into an existing `target` from the graph, so they hold no verdicts.
    """
    entry = _resolve_path(target).removeprefix(f"{_resolve_path(root)}/").partition("/")[0]
    require(
        entry not in ENTRIES,
        f"{target} is part of the workspace. Write to another path.",
    )
    parent = Location(target.url.rpartition("/")[0] or "/")
    require(not parent.is_file(), f"{parent} is a file, so nothing can be written in it.")
    if table and not sharded:
        check_writable(target)
    if not target.exists():
        return
    is_file = target.is_file()
    require(sharded or is_file, f"{target} is a directory. Give a file's name.")
    replaced = (
        [target] if is_file else [f for f in target.list_children() if SHARD_NAME.match(f.name)]
    )
    records = load_inputs(Workspace(root)).union(list_input_records(Inputs(sources)))
    input_ids = {_identify_file(Location(url)) for url in {url for url, _ in records}}
    for file in replaced:
        is_input = _identify_file(file) in input_ids or _is_companion_file(file, records)
        require(
            not is_input and not _is_moved_input(file, records),
            f"{file} is one of the inputs of {root}. Write the result to another file.",
        )
    require(
        not is_file or not _has_verdicts(Workspace(root), target, copied_columns),
        f"{target} holds verdicts, which would be lost. Write the result to another file.",
    )


def _resolve_path(location: Location) -> str:
    if location.is_local:
        return os.path.realpath(location.path)
    return redact_secrets(location.url).replace("s3a://", "s3://", 1)


def _identify_file(file: Location) -> tuple[int, int] | str:
    """Return a value that is equal for all names of one file, links included."""
    if file.is_local:
        with suppress(OSError):
            status = Path(file.url).stat()
            return status.st_dev, status.st_ino
    return _resolve_path(file)


def _is_companion_file(file: Location, records: set[InputRecord]) -> bool:
    """Whether `file` is a settings file or an input's header file, which no manifest lists."""
    if header := HEADER_FILE.fullmatch(file.url):
        return any(url.startswith(header[1]) for url, _ in records) and not header[1].endswith("/")
    return file.name.endswith(".toml")


def _is_moved_input(file: Location, records: set[InputRecord]) -> bool:
    """Whether `file` has an input's content under another path."""
    digest = fingerprint_inputs(Inputs([file]))[0]["digest"]
    originals = [Location(url) for url, input_digest in records if input_digest == digest]
    if not originals:
        return False
    directory = Location(file.url.rpartition("/")[0])
    if SHARD_NAME.match(file.name) or detect_outputs(directory, [file])[0].kind in COPY_KINDS:
        # A clean copy equals its input when nothing was removed, and stays replaceable.
        missing = (
            original for original in originals if original.is_local and not original.exists()
        )
        return any(original.name == file.name for original in missing)
    return True


def _has_verdicts(workspace: Workspace, file: Location, copied_columns: Collection[str]) -> bool:
    current = workspace.get_current()
    graph_columns = current.read_metadata.extra_columns if current else []
    with suppress(InputError):
        is_small = file.get_size() <= MAX_JUDGED_BYTES
        return is_small and has_verdicts(file.url, graph_columns, copied_columns)
    return False


def write_shards(batches: pa.RecordBatchReader, directory: Location, stem: str) -> int:
    """Replace the files `stem`-N.parquet in `directory` with `batches`. Return the row count."""
    earlier = directory.list_children()
    is_earlier_export = all(
        re.fullmatch(rf"{stem}-\d{{6}}\.parquet", file.name) for file in earlier
    )
    is_writable = is_earlier_export and not directory.is_file()
    require(
        is_writable, f"{directory} holds something else. Give a new directory, or a file's name."
    )
    row_count = 0
    written: list[Location] = []
    try:
        for first in batches:
            shard = chain([first], islice(batches, BATCHES_PER_SHARD - 1))
            target = directory / f"{stem}-{len(written):06d}.parquet"
            row_count += write_table(
                pa.RecordBatchReader.from_batches(batches.schema, shard), target
            )
            written.append(target)
        for stale in set(earlier) - set(written):
            stale.remove()
    except BaseException:
        if written:  # the remaining shards could be mistaken for a complete export
            for file in {*earlier, *written}:
                file.remove()
        raise
    return row_count
