"""Distinguish a verdict file's own columns from those copied from the graph.

An extra column keeps a name such as `timestamp` or `valid` in a copy of the input, and in the
tables that AEKE 0.2.0 wrote.
"""

from collections.abc import Collection

ENTITY_SCOPE, DUPLICATE_SCOPE = "entity", "duplicate"  # besides those of the verdict log
EXTRA_PREFIX = "input_"
KEY = "triple_key"  # identifies a sampled triple even if a spreadsheet altered its ids
VERSION_KEY = "version_key"  # identifies the version that a sheet or a report showed


def find_extra_columns(
    names: list[str], fields: Collection[str], graph_columns: Collection[str]
) -> set[str]:
    """Return those of a verdict file's column `names` that must not be interpreted.

    `fields` are the canonical names of a verdict's columns. `graph_columns` are the extra
    columns of the workspace's graph, and are empty if there is no workspace.
    """
    shared = {
        name
        for name in names
        if name in graph_columns and EXTRA_PREFIX + name not in names and name != "verdict"
    }
    if KEY in names:  # a sample sheet, where an extra column never has a canonical name
        after_scores = names[names.index("reason") : names.index(KEY)] if "reason" in names else []
        return {name for name in (*shared, *after_scores) if name.lower() not in fields}
    if "flagged" in names:  # a score table
        return shared
    if VERSION_KEY in names or {"scope", "correct_tail"} <= set(names):  # saved by the report
        return {name for name in shared if name.lower() not in fields}
    # Rows of the graph, such as a clean copy, with or without an added verdict column.
    unrenamed = {name for name in graph_columns if not name.startswith(EXTRA_PREFIX)}
    return shared if unrenamed <= set(names) else set()
