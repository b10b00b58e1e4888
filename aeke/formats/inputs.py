"""The types of the user's sources, and of the single files and tables that they resolve to."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Protocol

import pyarrow as pa

from aeke.formats.extensions import FAMILIES
from aeke.store.location import Location


class Frame(Protocol):
    """A pyarrow, pandas or Polars table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Source = str | os.PathLike[str] | Location | Frame | Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Inputs:
    triples: Sequence[Source] = ()
    attributes: Sequence[Source] = ()
    types: Sequence[Source] = ()
    names: Sequence[Source] = ()
    ontology: Sequence[Source] = ()
    documents: Sequence[Source] = ()


SIDE_FILE_ROLES = tuple(role.name for role in fields(Inputs)[1:])


@dataclass(frozen=True)
class Input:
    """One file, or one table in memory."""

    role: str  # a field of Inputs, or "labels"
    name: str  # for display
    location: Location | None = None
    table: pa.Table | Sequence[Any] | None = None
    stem: str = ""
    extension: str = ""
    compression: str | None = None
    partition: dict[str, str] = field(default_factory=dict)  # from directories named key=value
    source: str = ""  # the directory or glob that it was expanded from
    header: bytes = b""  # from a file of its own, as neo4j-admin allows
    unread_names: Sequence[str] = ()  # the files of its directory that are not read
    skipped_urls: Sequence[str] = ()  # of AEKE's own outputs in its directory
    archive: Location | None = None  # from which `location`, a temporary file, was extracted
    dictionaries: Sequence["Input"] = ()  # OpenKE's files, which map its numeric ids to names

    @property
    def family(self) -> str:
        return FAMILIES.get(self.extension, "text") if self.location else "memory"


def to_source_list(sources: Any) -> list[Source]:
    """Return `sources` as a list of sources. A list of rows counts as one source."""
    if sources is None:
        return []
    if not isinstance(sources, list | tuple):
        return [sources]
    first = sources[0] if sources else None
    rows = list | tuple | dict
    is_row = isinstance(first, dict) or (
        isinstance(first, list | tuple) and not (first and isinstance(first[0], rows))
    )
    return [list(sources)] if is_row else list(sources)


def pop_inputs(
    triples: Any, options: dict[str, Any], roles: Sequence[str] = SIDE_FILE_ROLES
) -> Inputs:
    """Return `triples` with the side files of `roles`, which are removed from `options`."""
    side_files = {role: to_source_list(options.pop(role, None)) for role in roles}
    return Inputs(to_source_list(triples), **side_files)
