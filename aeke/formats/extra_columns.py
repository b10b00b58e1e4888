"""Output names for extra columns: the input's columns that AEKE copies without interpreting."""

import re
from collections.abc import Collection, Iterable, Sequence

from aeke.formats.column_names import ALIASES, FIELDS, MARKER_PATTERNS, normalize_name
from aeke.formats.verdict_columns import EXTRA_PREFIX
from aeke.store.schemas import TRIPLE_COLUMNS

# The keys of FIELDS under which an exported table of triples can be read back.
GRAPH_KINDS = ("triples",)
ALL_KINDS = (*GRAPH_KINDS, "labels")


def get_reserved_names(kinds: Sequence[str]) -> set[str]:
    """Return the normalized aliases that the readers of `kinds` would interpret.

    The aliases of head, relation and tail are excluded, because they rank below those three names.
    """
    fields = {field for kind in kinds for group in FIELDS[kind] for field in group}
    return {alias for field in fields - set(TRIPLE_COLUMNS) for alias in ALIASES[field].split()}


def rename_extra_columns(
    names: Sequence[str], own_names: Collection[str], kinds: Sequence[str] = ALL_KINDS
) -> list[str]:
    """Return a distinct output name for each of `names`, in a table that also has `own_names`.

    A name gets EXTRA_PREFIX if, in any case or punctuation, it is one of `own_names` or a
    reader of `kinds` would interpret it.
    """
    reserved = get_reserved_names(kinds) | set(map(normalize_name, own_names))
    names = join_header_lines(names)
    used = {name.lower() for name in own_names}
    output_names = {}
    # Two passes, so that a name that needs no prefix never loses it to a renamed column.
    for index, name in enumerate(names):
        # The reader gives the name `source` only to the column that has that meaning.
        is_reserved = name != "source" and (normalize_name(name) in reserved or _is_marker(name))
        if not is_reserved and name.lower() not in used:
            output_names[index] = name
            used.add(name.lower())
    for index, name in enumerate(names):
        if index not in output_names:
            # A marker such as `:TYPE` is recognised after any prefix.
            stem = name.replace(":", "_").lstrip("_") if _is_marker(name) else name
            name = EXTRA_PREFIX + stem
            while name.lower() in used:
                name = EXTRA_PREFIX + name
            output_names[index] = name
            used.add(name.lower())
    return [output_names[index] for index in range(len(names))]


def join_header_lines(names: Iterable[str]) -> list[str]:
    """Replace the line breaks in column names by spaces: a text table's header is one line."""
    return [re.sub(r"[\r\n]+", " ", name) for name in names]


def _is_marker(name: str) -> bool:
    """Return whether `name` is a property-graph marker, such as `:START_ID`, which ranks first."""
    return any(MARKER_PATTERNS[field].fullmatch(name) for field in TRIPLE_COLUMNS)
