"""The read report of an input: its format, columns and row counts."""

import posixpath
from collections import defaultdict
from typing import Any

from aeke.formats.column_names import get_default_name
from aeke.formats.input_digests import get_origin
from aeke.formats.job import Job

# The description of each count. Every report has all of them.
COUNTS = {
    "rows": "row{s}",  # all valid rows, of any table
    "links": "link{s}",
    "nodes": "node{s}",
    "literals": "literal{s}",
    "attributes": "attribute value{s}",
    "types": "type{s}",
    "names": "name{s}",
    "rules": "ontology rule{s}",
    "documents": "document{s}",
    "negated": "negated row{s} left out",
    "deprecated": "deprecated row{s} left out",
    "false": "row{s} marked false left out",
    "annotations": "statement{s} about statements not audited",
    "declarations": "ontology declaration{s} not audited",
    "quoted": "quoted triple{s} left out",
    "unnamed": "row{s} with no name",
    "unjudged": "row{s} with no verdict",
    "skipped_lines": "line{s} above the header skipped",
    "comments": "comment{s} skipped",
    "repeated_headers": "repeated header{s} skipped",
    "set_aside": "bad row{s} set aside",
}
COUNT_OF_TABLE = {
    "statements": "links",
    "attribute_statements": "attributes",
    "type_statements": "types",
    "name_statements": "names",
    "ontology": "rules",
    "documents": "documents",
}
MAX_LISTED_FILES = 8  # per directory or glob. More are reported together, as parts of one table


def build_report(job: Job) -> dict[str, Any]:
    return (
        {"role": job.input.role, "name": job.input.name, "format": "empty", "columns": {}}
        | {"passed_over": [*job.input.unread_names, *job.unread_names]}
        | {"origin": get_origin(job.input)}
        | {"folder": job.input.source or posixpath.dirname(job.input.name) or "."}
        | job.notes
        | {name: job.counts[name] for name in COUNTS}
    )


def merge_part_reports(reports: list[dict[str, Any]]) -> list[tuple[dict[str, Any], list[int]]]:
    """Return `reports` with each group of similar parts summed, and the file indices of each."""
    files_by_layout = defaultdict(list)
    for file, report in enumerate(reports):
        layout = [report.get(key) for key in ("role", "folder", "format", "dialect", "columns")]
        files_by_layout[repr(layout)].append(file)
    groups = []
    for files in files_by_layout.values():
        if len(files) <= MAX_LISTED_FILES:
            groups += [(reports[file], [file]) for file in files]
            continue
        parts = [reports[file] for file in files]
        group = parts[0] | {name: sum(part.get(name, 0) for part in parts) for name in COUNTS}
        for key in ("carried", "passed_over"):
            group[key] = list(dict.fromkeys(item for part in parts for item in part.get(key, ())))
        groups.append((group | {"name": f"{len(files):,} files in {group['folder']}"}, files))
    return sorted(groups, key=lambda group: group[1][0])


def describe_reports(reports: list[dict[str, Any]]) -> list[str]:
    return [describe_report(report) for report, _ in merge_part_reports(reports)]


def describe_report(report: dict[str, Any]) -> str:
    """Return a one-line summary of `report`."""
    layout = [", ".join(filter(None, [report["format"], report.get("dialect")]))]
    if fields := report["columns"]:
        pairs = (
            field if field == column else f"{field}={column}" for field, column in fields.items()
        )
        if list(fields.values()) == list(map(get_default_name, range(len(fields)))):
            layout.append(f"no header, taken as {', '.join(fields)}")
        else:
            layout.append(", ".join(pairs))
    if extra_names := report.get("carried"):
        layout.append(f"carried: {', '.join(extra_names)}")
    shown = [name for name in COUNTS if report.get(name) or name == "rows"]
    table_counts = [name for name in shown if name in COUNT_OF_TABLE.values()]
    if len(table_counts) == 1 and report[table_counts[0]] == report["rows"]:
        shown.remove(table_counts[0])  # it equals the row count
    counts = [f"{report[n]:,} {COUNTS[n].format(s='s' * (report[n] != 1))}" for n in shown]
    line = f"Read {report['name']} ({'; '.join(layout)}): {', '.join(counts)}"
    if others := report["passed_over"]:
        more = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
        line += f". Not read: {', '.join(others[:5])}{more}"
    # Escape control characters, which a terminal would execute.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
