"""Check that the ids of attribute, type and name files match those of the graph."""

from typing import Any

from aeke.engines.sql import SqlEngine
from aeke.errors import InputError
from aeke.formats.reports import merge_part_reports

# Of the smaller id set: a side file may describe a far larger graph, or a part of this one.
MIN_OVERLAP = 0.05

SIDE_IDS = """
    SELECT file, entity AS name FROM attribute_statements
    UNION SELECT file, entity FROM type_statements
    UNION SELECT file, id FROM name_statements"""

GRAPH_IDS = " UNION ".join(
    f"SELECT name FROM {dictionary} WHERE present"
    for dictionary in ("entities", "relations", "attribute_names", "type_names")
)


def _build_overlap_query(parts: list[list[int]]) -> str:
    """Select each file's id count, matched count and one unmatched id.

    `parts` lists the files of each table, which are counted together under the first.
    """
    ids = SIDE_IDS
    cases = [f"WHEN file IN ({', '.join(map(str, f))}) THEN {f[0]}" for f in parts if len(f) > 1]
    if cases:
        first_file = f"CASE {' '.join(cases)} ELSE file END"
        ids = f"SELECT DISTINCT {first_file} AS file, name FROM ({ids}) AS parts"
    return f"""
        SELECT file, count(*), count(g.name), min(CASE WHEN g.name IS NULL THEN s.name END)
        FROM ({ids}) AS s LEFT JOIN ({GRAPH_IDS}) AS g ON s.name = g.name
        GROUP BY file ORDER BY file"""


def count_unmatched_ids(
    sql: SqlEngine, reports: list[dict[str, Any]], entity_count: int
) -> dict[str, int]:
    """Count each side file's ids that the graph lacks. Raise InputError if almost none match."""
    # Data on the entities of an edge file needs no check, but a node file does.
    checked = [
        (report["name"], files)
        for report, files in merge_part_reports(reports)
        if report["role"] != "triples" or (report["nodes"] and not report["links"])
    ]
    names = {files[0]: name for name, files in checked}
    parts = {files[0]: files for _, files in checked}
    unmatched = {}
    overlaps = sql.fetch_rows(_build_overlap_query([files for _, files in checked]))
    for file, id_count, matched_count, unmatched_id in overlaps:
        if (name := names.get(file)) is None:
            continue
        if all(reports[part].get("kept") for part in parts[file]):
            continue  # checked by the refresh that added it
        if matched_count < MIN_OVERLAP * min(id_count, entity_count):
            [(graph_id,)] = sql.fetch_rows("SELECT min(name) FROM entities WHERE present")
            raise InputError(
                f"{name}: only {matched_count:,} of its {id_count:,} ids are in the graph. "
                f"It has ids like {unmatched_id!r}, and the triples have ids like {graph_id!r}. "
                "Spell them the same way, with the id in the first column."
            )
        if matched_count < id_count:
            unmatched[name] = id_count - matched_count
    return unmatched
