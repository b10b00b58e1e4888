"""Recognise AEKE's own outputs among the files that a directory or a glob expands to.

A table is recognised by its column names, so it can be renamed or filled in. A clean copy has its
input's columns, so it is recognised by its checksum in a marker file of its directory.
"""

import hashlib
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import IO, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from aeke.errors import InputError
from aeke.formats.extensions import COMPRESSIONS, FAMILIES, split_name
from aeke.store.location import Location
from aeke.store.verdicts import VERDICTS
from aeke.store.workspace import MARKER as WORKSPACE_MARKER

CLEAN_COPY, REMOVED_ROWS, WORKSPACE, PATCH = "clean copy", "removed rows", "workspace", "patch"
# These may be the user's data, so they are neither skipped nor read beside other data.
EDITED_COPY = "a clean copy that has changed"
UNMARKED_ROWS = "named like the removed rows of a clean copy, but without a marker"
MARKER_NAME = re.compile(r"\.(.+)\.aeke")
METRICS_PREFIX = "# HELP aeke_"
SHARD_NAME = re.compile(r"[a-z-]+-\d{6}\.parquet")
# neo4j-admin's header file. The group is the prefix of the files that it describes.
HEADER_FILE = re.compile(r"(.*?)[-_.]?headers?\.[ct]sv")
PREFIX_BYTES = 2**16
MAX_LISTED_OUTPUTS = 10
THREAD_COUNT = 16  # on an object store, each file takes one request

# The column names that identify each output. The first matching entry applies.
TABLE_SIGNATURES = {
    "sample sheet": "head relation tail verdict triple_key",
    PATCH: "head relation tail change change_reason",
    "scores": "head relation tail confidence rank flagged kind reason",
    "held additions": "head relation tail confidence flagged kind reason verdict",
    "repairs": "head relation tail action new_head new_relation new_tail",
    "patterns": "pattern kind size strength reason examples",
    "missing triples": "head relation tail because_head because_relation because_tail",
    "constraints": "constraint status description kind support exceptions",
    "exceptions": "constraint head relation tail expected accepted",
    "duplicates": "entity duplicate_of probability reason",
    "mapping of duplicates": "entity merged_into kind",
    "attribute findings": "entity attribute value suspicion reason",
    "inferred triples": "head relation tail confidence kind rule reason",
    "alignments": "kind id reference method compared agreement",
    "retypings": "entity type new_type rule reason",
    "ontology": "rule subject object origin support cases",
    "changes": "change head relation tail confidence_before flagged_before",
    "predictions": "query head relation tail rank score",
    "nightly status": "status workspace step started_timestamp_seconds",
}
VERDICT_COLUMNS = {"head", "relation", "tail", "verdict"}
EXTENSION_KINDS = {
    ".html": "report",
    ".htm": "report",
    ".safetensors": "embeddings",
}
DGL_FILES = {"meta.yaml", "nodes.csv", "edges.csv", "entities.jsonl", "relations.jsonl"}
DGL_HEADER = "# Written by `aeke export --what dgl`."  # how meta.yaml starts


# By the name of each marked copy: each record's `kinds`, and its normalized `sources`.
type Markers = dict[str, list[tuple[dict[str, str], set[str]]]]


class Output(NamedTuple):
    kind: str | None = None  # None for a file that is no output
    sources: Collection[str] | None = None  # of a clean copy: its inputs, by `_normalize_url`


class CopyRecord(msgspec.Struct):
    """One clean export. A marker keeps the earlier ones too, whose files may have been renamed."""

    sources: list[str]  # relative to the marker's directory
    kinds: dict[str, str]  # by checksum


def mark_clean_copy(
    copy: Location, companions: dict[Location, str], source_urls: Sequence[str]
) -> None:
    """Record the checksums of `copy` and of `companions`, which maps locations to their kinds."""
    kinds = {
        _compute_checksum(file): kind
        for target, kind in (companions | {copy: CLEAN_COPY}).items()
        for file in ([target] if target.is_file() else target.get_file_sizes())
    }
    directory = posixpath.dirname(_normalize_url(str(copy)))
    marker = _get_marker(copy)
    sources = [posixpath.relpath(_normalize_url(url), directory) for url in source_urls]
    record = CopyRecord(sources, kinds)
    earlier = [other for other in _read_marker(marker) if other != record]
    marker.write_bytes(msgspec.json.encode([record, *earlier]))


def is_clean_copy(file: Location) -> bool:
    """Return whether `file` has the marker of a clean copy, even if it was edited since."""
    return _get_marker(file).exists()


def detect_outputs(base: Location, files: Sequence[Location]) -> list[Output]:
    """Classify each of `files` as one of AEKE's outputs, or as none.

    Only the path components below `base` are examined: the user named `base` explicitly.
    """
    list_names = cache(lambda directory: {child.name for child in directory.list_children()})

    @cache
    def read_markers(directory: Location) -> Markers:
        matches = filter(None, map(MARKER_NAME.fullmatch, sorted(list_names(directory))))
        return {
            match[1]: [
                (record.kinds, {_normalize_url(f"{directory}/{path}") for path in record.sources})
                for record in _read_marker(directory / match[0])
            ]
            for match in matches
        }

    def detect_output(file: Location) -> Output:
        parent, fallback = base, None
        for name in file.url.removeprefix(f"{base.url}/").split("/"):
            entry = parent / name
            if entry != file and WORKSPACE_MARKER in list_names(entry):
                return Output(WORKSPACE)
            if output := _detect_by_markers(entry, file, read_markers(parent)):
                return output
            if _get_copy_name(entry, file):
                fallback = UNMARKED_ROWS
            parent, siblings = entry, list_names(parent)
        kind = EXTENSION_KINDS.get(split_name(file.name)[1]) or _detect_dgl_dataset(file, siblings)
        return Output(kind or _detect_by_columns(file) or fallback)

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return list(pool.map(detect_output, files))


def select_readable_outputs(outputs: dict[str, str], is_glob: bool) -> list[str]:
    """Return the paths of `outputs` to read when the source holds no other data."""
    kinds = set(outputs.values())
    for copy_kind in (CLEAN_COPY, EDITED_COPY):
        if copy_kind in kinds:  # it has replaced its input
            return [path for path, kind in outputs.items() if kind == copy_kind]
    is_one_export = len(kinds) == 1 and (is_glob or all(map(SHARD_NAME.fullmatch, outputs)))
    return list(outputs) if is_one_export and WORKSPACE not in kinds else []


def check_skipped_outputs(name: str, skipped: dict[str, Output], read_urls: list[str]) -> None:
    """Refuse the directory or glob `name` if a file in `skipped` may be part of the graph."""
    urls = set(map(_normalize_url, read_urls))
    for path, (kind, sources) in skipped.items():
        if kind == CLEAN_COPY and sources is not None and urls.isdisjoint(sources):
            kind = "a clean copy whose input is not among the other files"
        elif kind not in (EDITED_COPY, UNMARKED_ROWS):
            continue
        raise InputError(
            f"{name}: cannot tell whether {path!r} is part of the graph. It is {kind}. Give the "
            "path of each file to read, or move the other files out of the directory."
        )


def describe_outputs(outputs: dict[str, str]) -> str:
    """Return one line that lists `outputs`, which maps paths to kinds."""
    labels = [
        f"{path.removesuffix(WORKSPACE_MARKER)} ({kind})" for path, kind in sorted(outputs.items())
    ]
    omitted_count = len(labels) - MAX_LISTED_OUTPUTS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return repr(", ".join(labels[:MAX_LISTED_OUTPUTS]))[1:-1] + suffix  # escapes control characters


def _detect_by_markers(entry: Location, file: Location, markers: Markers) -> Output | None:
    """Classify `file` by the `markers` beside `entry`, which is the file or a parent directory."""
    if not markers:
        return None
    if _get_copy_name(entry, file) in markers:
        return Output(REMOVED_ROWS)
    if header := HEADER_FILE.fullmatch(entry.name):  # it is written beside a single-file copy
        copies = (f"{header[1]}{entry.name[-4:]}{suffix}" for suffix in ("", *COMPRESSIONS))
        if markers.keys() & copies:
            return Output(CLEAN_COPY)
    checksum, url = _compute_checksum(file), _normalize_url(str(file))
    records = [record for name in (entry.name, *markers) for record in markers.get(name, [])]
    # An input equals its copy if nothing was removed, or if the copy was moved onto it.
    if entry.name not in markers and any(url in sources for _, sources in records):
        return None
    for kinds, sources in records:
        if checksum in kinds:
            return Output(kinds[checksum], sources)
    return Output(EDITED_COPY) if entry.name in markers else None


def _get_copy_name(entry: Location, file: Location) -> str | None:
    """Return the name of the clean copy whose removed rows would be named as `entry` is."""
    stem = split_name(entry.name)[0] if entry == file else entry.name
    name = stem.removesuffix(".removed") + entry.name.removeprefix(stem)
    return name if name != entry.name else None


def _detect_dgl_dataset(file: Location, siblings: set[str]) -> str | None:
    if file.name not in DGL_FILES or not siblings >= DGL_FILES:
        return None
    with _open_file(file.with_name("meta.yaml")) as stream:
        return "DGL dataset" if stream.read(len(DGL_HEADER)) == DGL_HEADER.encode() else None


def _normalize_url(url: str) -> str:
    """Return `url` as an absolute path, so that relative paths can be computed on any store."""
    return posixpath.normpath("/" + url.lstrip("/"))


def _get_marker(copy: Location) -> Location:
    return copy.with_name(f".{copy.name}.aeke")


def _read_marker(marker: Location) -> list[CopyRecord]:
    with suppress(FileNotFoundError, msgspec.DecodeError):  # a damaged marker matches no file
        return msgspec.json.decode(marker.read_bytes(), type=list[CopyRecord])
    return []


def _compute_checksum(file: Location) -> str:
    """Hash the size and both ends of `file`, so that the cost does not grow with the graph."""
    size = file.get_size()
    with _open_file(file) as stream:
        prefix = stream.read(PREFIX_BYTES)
        stream.seek(max(size - PREFIX_BYTES, 0))
        return f"{size}:{hashlib.sha256(prefix + stream.read()).hexdigest()}"


def _open_file(file: Location) -> IO[bytes]:
    return file.fs.open(file.path, "rb", block_size=PREFIX_BYTES)


def _detect_by_columns(file: Location) -> str | None:
    try:
        columns = _read_column_names(file)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile, zlib.error, pa.ArrowException):
        return None  # the file's reader reports the error
    if any(name.startswith(METRICS_PREFIX) for name in columns):
        return "nightly metrics"
    for kind, signature in TABLE_SIGNATURES.items():
        if columns.issuperset(signature.split()):
            return kind
    if columns >= VERDICT_COLUMNS and (columns <= {*VERDICTS.names} or "correct_tail" in columns):
        return "verdicts"
    return "embeddings" if columns == {"id", "embedding"} or {"id", "d0", "d1"} <= columns else None


def _read_column_names(file: Location) -> set[str]:
    """Read a bounded prefix of `file`: the full readers parse whole blocks or whole workbooks."""
    _, extension, compression = split_name(file.name)
    family = FAMILIES.get(extension, "text")
    if family == "rdf":
        return set()
    with _open_file(file) as stream:
        if family == "parquet":
            return set(pq.read_schema(stream).names)
        if family == "spreadsheet":
            return _read_workbook_header(zipfile.ZipFile(stream))
        prefix = pa.input_stream(stream, compression).read(PREFIX_BYTES)
    encoding = "utf-16" if prefix.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    text = prefix.decode(encoding, "replace")
    if family == "json":
        return set(re.findall(r'"(\w+)":', text.partition("}\n")[0]))
    header = re.split(r"[\r\n]", text, maxsplit=1)[0]
    return {name.strip('" ') for name in re.split(r"[\t,;]", header)} - {""}


def _read_workbook_header(workbook: zipfile.ZipFile) -> set[str]:
    def read_prefix(member: str) -> str:
        with workbook.open(member) as stream:
            return stream.read(4 * PREFIX_BYTES).decode(errors="replace")

    if "content.xml" in workbook.namelist():  # OpenDocument
        row = read_prefix("content.xml").partition("</table:table-row>")[0]
        return set(re.findall(r"<text:p>([^<]*)<", row))
    cell_text = re.compile(r"<t(?: [^<>]*)?>([^<]*)<")
    row = read_prefix("xl/worksheets/sheet1.xml").partition("</row>")[0]
    names = cell_text.findall(row)
    if shared_count := row.count('t="s"'):  # shared strings are numbered in order of appearance
        names += cell_text.findall(read_prefix("xl/sharedStrings.xml"))[:shared_count]
    return set(names)
