"""Locate the separate header file from which a neo4j-admin input got its header."""

from contextlib import suppress
from dataclasses import replace

from aeke.errors import InputError
from aeke.formats.input_expansion import attach_headers
from aeke.formats.inputs import Input
from aeke.formats.outputs import HEADER_FILE
from aeke.formats.streams import is_web
from aeke.store.location import Location


def find_header_file(data_file: Input) -> Location | None:
    """Return the header file that applies to `data_file`, or None if it has changed or is gone.

    A header file applies to the paths that share its prefix, so it is in a parent directory.
    """
    assert data_file.location
    if is_web(data_file.location.url):  # a web server's directories cannot be listed
        return None
    directory = data_file.location.url
    while "/" in directory.split("://")[-1]:
        directory = directory.rpartition("/")[0]
        with suppress(OSError, InputError):  # an unreadable directory or file
            files = Location(directory).list_children()
            prefixes = {file: m[1] for file in files if (m := HEADER_FILE.fullmatch(file.url))}
            for file in sorted(prefixes, key=prefixes.__getitem__, reverse=True):
                pair = [Input("triples", file.name, file), replace(data_file, header=b"")]
                if attach_headers(pair) == [data_file]:
                    return file
    return None
