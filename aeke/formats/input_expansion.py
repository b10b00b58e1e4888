"""Expand directories, globs and archives to single files."""

import glob
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from aeke import progress
from aeke.errors import InputError
from aeke.formats.archives import extract_archive
from aeke.formats.extensions import ARCHIVES, FAMILIES, RULES, split_name
from aeke.formats.extracted import find_derived_files
from aeke.formats.inputs import Input, Inputs, Source
from aeke.formats.outputs import (
    HEADER_FILE,
    WORKSPACE,
    check_skipped_outputs,
    describe_outputs,
    detect_outputs,
    select_readable_outputs,
)
from aeke.formats.streams import is_web, make_seekable, open_bytes, translate_read_errors
from aeke.store.location import Location
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import MARKER

# Ignored in a directory: hidden files, Spark's markers, lock files and documentation.
NOT_DATA = re.compile(r"[._]|~\$|(readme|licen[cs]e|notice)(\.\w+)?$|.*\.md$", re.IGNORECASE)
# The stem of a benchmark's file of false triples, such as test_negatives.txt.
NEGATIVES_STEM = re.compile(
    r"(.*[_.-])?negatives|(train|valid|val|dev|test)[_.-]neg(ative)?s?"
    r"|neg(ative)?[_.-](train|valid|val|dev|test|triples|edges|samples)",
    re.IGNORECASE,
)
OPENKE_DICTIONARIES = ("entity2id", "relation2id")
# Derived from the splits by OpenKE's scripts.
OPENKE_DERIVED_STEM = re.compile(r"[1n]-[1n]|type_constrain|test2id_all")


def resolve_inputs(inputs: Inputs, report_skipped: bool = False) -> list[Input]:
    """Return each file and table of `inputs`, in reading order."""
    resolved = [
        file
        for role in fields(inputs)
        for source in getattr(inputs, role.name)
        for file in expand_source(source, role.name, report_skipped)
    ]
    if report_skipped:
        _report_named_outputs([file for file in resolved if file.role == "triples"])
    return attach_headers(resolved)


def _report_named_outputs(files: list[Input]) -> None:
    """Log any outputs among several named files: the shell may have expanded a glob to them."""
    named = [file.location for file in files if file.location and not file.source]
    local_files = [location for location in named if location.is_local]
    if len(local_files) < 2:
        return
    base = Location(
        os.path.commonpath([file.url.rpartition("/")[0] or "/" for file in local_files])
    )
    with suppress(OSError):  # a readable file can be in a directory that cannot be listed
        kinds = zip(local_files, detect_outputs(base, local_files), strict=True)
        if outputs := {file.name: kind for file, (kind, _) in kinds if kind}:
            progress.log_message(
                f"Reading AEKE's own outputs, since they were named: {describe_outputs(outputs)}. "
                "To skip them, give their directory or a quoted glob."
            )


def attach_headers(inputs: list[Input]) -> list[Input]:
    """Attach each header file and OpenKE dictionary to the inputs that it describes.

    The line in roles_header.csv is the header of roles.csv, roles-part2.csv and the like.
    """
    headers, files = {}, []
    for file in _attach_dictionaries(inputs):
        named = file.location and HEADER_FILE.fullmatch(file.location.url)
        if file.location and named:
            with translate_read_errors(file.name), open_bytes(file.location) as stream:
                text = stream.read(2**16).removeprefix(b"\xef\xbb\xbf").strip()
            if re.fullmatch(rb".*:(START_)?ID\b.*", text):
                headers[named[1]] = text
                continue
        files.append(file)
    for prefix in sorted(headers):  # the longest matching prefix is applied last
        files = [
            replace(file, header=headers[prefix])
            if file.location and file.location.url.startswith(prefix)
            else file
            for file in files
        ]
    return files


def _attach_dictionaries(inputs: list[Input]) -> list[Input]:
    """Attach entity2id.txt and relation2id.txt to the other triples files in their directory."""

    def get_directory(file: Input) -> str | None:
        is_graph_file = file.location and file.role == "triples"
        return str(file.location).rpartition("/")[0] if is_graph_file else None

    dictionaries: dict[str | None, list[Input]] = {}
    for file in inputs:
        if file.stem in OPENKE_DICTIONARIES and get_directory(file):
            dictionaries.setdefault(get_directory(file), []).append(file)
    attached = [
        replace(file, dictionaries=dictionaries.get(get_directory(file), ()))
        for file in inputs
        if not (file.stem in OPENKE_DICTIONARIES and get_directory(file))
    ]
    return attached if any(file.role == "triples" for file in attached) else inputs


def expand_source(source: Source, role: str, report_skipped: bool = True) -> list[Input]:
    """Return the inputs that `source` names. A directory or a glob skips AEKE's own outputs."""
    return [
        member
        for file in _expand_source(source, role, report_skipped)
        for member in (_list_members(file) if file.extension in ARCHIVES else [file])
    ]


def _list_members(archive: Input) -> list[Input]:
    """Return the inputs in `archive`, which is read as a directory."""
    assert archive.location
    with translate_read_errors(archive.name):
        version = str(archive.location.fs.info(archive.location.path))
        temporary = _extract_once(
            archive.location, version, archive.name, archive.extension, archive.compression
        )
        directory = Location(temporary.name)
        files = _list_directory(archive.role, archive.name, directory)
        if len(files) != 1:  # a single member is read whatever its extension
            files = _select_inputs(archive.name, directory, files, False, is_glob=False)
    if files[0].extension in ARCHIVES:
        raise InputError(f"{files[0].name}: an archive in an archive is not read. Extract it.")
    return [replace(file, archive=archive.location) for file in files]


@cache  # which keeps the directory until the process exits
def _extract_once(
    archive: Location, version: str, name: str, extension: str, compression: str | None
) -> tempfile.TemporaryDirectory[str]:
    """`version` is part of the cache key, so that a changed archive is extracted again."""
    with open_bytes(archive) as stream, make_seekable(stream, archive) as seekable:
        return extract_archive(name, seekable, extension, compression)


def _expand_source(source: Source, role: str, report_skipped: bool) -> list[Input]:
    if not isinstance(source, str | os.PathLike | Location):
        return [Input(role, f"the {role} table", table=_to_table_or_rows(source))]
    url = source.url if isinstance(source, Location) else os.fspath(source)
    name = redact_secrets(url)
    if not url:
        raise InputError(f"The name of the {role} file is empty.")
    location = Location.of(url)
    with translate_read_errors(name):
        if is_web(url):
            return [_create_input(role, name, location, unquote(urlsplit(url).path))]
        fs, path = location.fs, location.path
        if location.is_file():
            return [_create_input(role, name, location, path)]
        if fs.isdir(path):
            if (location / MARKER).exists():
                raise InputError(f"{name} is an AEKE workspace. Give the graph's own files.")
            files = _list_directory(role, name, location)
            return _select_inputs(name, location, files, report_skipped, is_glob=False)
        if fs.exists(path):
            raise InputError(f"{name}: a pipe or a device can be read only once. Give a file.")
        if not glob.has_magic(path):
            raise FileNotFoundError(path)
        parts = path.split("/")
        pattern_depth = len(parts) - [*map(glob.has_magic, parts)].index(True)
        base = Location(location.url.rsplit("/", pattern_depth)[0])
        files = _list_matches(role, name, location)
        return _select_inputs(name, base, files, report_skipped, is_glob=True)


def _list_matches(role: str, name: str, pattern: Location) -> list[Input]:
    files = []
    for match in pattern.glob():
        if not match.name or NOT_DATA.match(match.name):  # `**` matches its own directory too
            continue
        if match.is_file():
            files.append(_create_input(role, str(match), match, match.path))
        else:
            files += _list_directory(role, str(match), match)
    if not files:
        raise InputError(f"{name}: no such file, and no file matches it as a pattern.")
    return list({file.location: file for file in files}.values())


def _create_input(role: str, name: str, location: Location, path: str, **kwargs: Any) -> Input:
    return Input(role, name, location, None, *split_name(path), **kwargs)


def _list_directory(role: str, name: str, directory: Location) -> list[Input]:
    """Return the files below `directory`. A workspace is represented by its marker file alone."""
    paths = directory.list_files()
    markers = [path for path in paths if path.rpartition("/")[2] == MARKER]
    workspaces = tuple(path.removesuffix(MARKER) for path in markers)
    files = []
    for path in paths:
        is_stored_result = path.startswith(workspaces) and path not in markers
        if is_stored_result or any(map(NOT_DATA.match, path.split("/"))):
            continue
        pairs = (part.partition("=") for part in path.split("/")[:-1] if "=" in part)
        partition = {unquote(key): unquote(value) for key, _, value in pairs}
        file_name = f"{name.rstrip('/')}/{path}"
        files.append(
            _create_input(role, file_name, directory / path, path, partition=partition, source=name)
        )
    return files


def _select_inputs(
    name: str, base: Location, files: list[Input], report_skipped: bool, is_glob: bool
) -> list[Input]:
    """Return the `files` below `base` that are to be read for the directory or glob `name`."""
    locations = [file.location for file in files if file.location]
    paths = [location.url.removeprefix(f"{base.url}/") for location in locations]
    derived_files = find_derived_files(paths)
    # A glob's own matches are read whatever their extension; a directory's files are not.
    readable = {
        path: file
        for path, file in zip(paths, files, strict=True)
        if not file.source or (_is_data(path, file.role) and path not in derived_files)
    }
    outputs = {}
    detected = dict(zip(paths, detect_outputs(base, locations), strict=True))
    for path, file in zip(paths, files, strict=True):
        kind = detected[path].kind
        # A filled-in sheet is a file of labels, and an exported ontology is an ontology.
        is_expected = file.role in ("labels", kind)
        if kind == WORKSPACE or (kind and not is_expected and path in readable):
            outputs[path] = kind
    selected = [path for path in readable if path not in outputs]
    if not selected:
        selected = select_readable_outputs(outputs, is_glob)
    skipped = describe_outputs({path: outputs[path] for path in outputs.keys() - selected})
    if not selected and skipped:
        raise InputError(
            f"{name} holds only AEKE's own outputs: {skipped}. To read one, give its own path."
        )
    if not selected:
        raise InputError(f"{name}: the directory holds no table or RDF file.")
    urls = dict(zip(paths, map(str, locations), strict=True))
    skipped_outputs = {path: detected[path] for path in sorted(outputs.keys() - selected)}
    check_skipped_outputs(name, skipped_outputs, [urls[path] for path in selected])
    if skipped and report_skipped:
        progress.log_message(
            f"Skipped AEKE's own outputs in {name}: {skipped}. To read one, give its own path."
        )
    inputs = [replace(readable[path], source=name) for path in selected]
    unread_names = [path for path in paths if path not in readable and path not in outputs]
    skipped_urls = [urls[path] for path in skipped_outputs]
    # A dictionary has no report of its own in which to list them.
    first = next((i for i, file in enumerate(inputs) if file.stem not in OPENKE_DICTIONARIES), 0)
    inputs[first] = replace(inputs[first], unread_names=unread_names, skipped_urls=skipped_urls)
    return inputs


def _is_data(path: str, role: str) -> bool:
    stem, extension, _ = split_name(path)
    if role == "ontology" and FAMILIES.get(extension) not in ("rdf", "obo"):
        return extension in FAMILIES and stem in (*RULES, "ontology")
    if role == "triples" and NEGATIVES_STEM.fullmatch(stem):
        return False
    return extension in FAMILIES and not OPENKE_DERIVED_STEM.fullmatch(stem)


def _to_table_or_rows(source: Any) -> pa.Table | Sequence[Any]:
    if isinstance(source, list | tuple):
        return source
    if hasattr(source, "iloc"):
        frame = source.reset_index() if any(source.index.names) else source
        return pa.table(
            [_convert_pandas_column(c) for _, c in frame.items()], list(map(str, frame.columns))
        )
    if not hasattr(source, "__arrow_c_stream__") or isinstance(source, pa.RecordBatchReader):
        raise InputError(
            f"A {type(source).__name__} cannot be read. Give a path, a pyarrow, pandas or Polars"
            " table, or a list of tuples."
        )
    return pa.table(source)


def _convert_pandas_column(column: Any) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):  # an Arrow column cannot mix numbers and text
        return pa.array(column.astype("string"))
