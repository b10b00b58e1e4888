"""Convert the rows of any tabular format to the tables of the read stage."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats import kgtk, openke, property_graph, row_markers, sparql_terms
from aeke.formats.cells import (
    is_missing,
    matches_all,
    nullify_empty,
    parse_confidences,
    replace_column,
)
from aeke.formats.column_checks import check_assumed_columns
from aeke.formats.column_names import FIELDS, get_default_name
from aeke.formats.columns import match_header
from aeke.formats.extensions import RULES, UNARY_RULES
from aeke.formats.extracted import DESCRIBED_RELATION, DESCRIPTION
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import Layout
from aeke.formats.verdict_columns import EXTRA_PREFIX
from aeke.formats.vocabulary import derive_types_and_rules

LINE = ""  # the column of line numbers, under the one name that no column of a layout has
STATEMENT_COLUMNS = ("head", "relation", "tail", "line", "source", "confidence", "file")
FILE_NAME = "(file name)"  # the relation's column, in a table that has none
NO_COLUMN = "(none)"  # the same, where each edge has a description
# What Gephi and JSON exports put under `type`: the kind of edge or of record, not its relation.
EDGE_KINDS = r"(?i)^\W*(directed|undirected|mixed|mutual|relationship|relation|edge)\W*$"


def interpret_rows(
    job: Job, layout: Layout, lines: np.ndarray, columns: Mapping[str, pa.Array]
) -> ReadTables:
    """Convert the text `columns` to read tables. `lines` has each row's line number."""
    rows = pa.table({LINE: lines} | {name: nullify_empty(c) for name, c in columns.items()})
    first = next(iter(layout.fields.values()))
    if rows[first].null_count:
        rows = rows.filter(reduce(pc.or_, (column.is_valid() for column in rows.columns[1:])))
    last = list(layout.fields.values())[-1]
    if layout.header is not None and pc.any(pc.ends_with(rows[last], last)).as_py():
        # In concatenated files, each repeated header may start with a byte-order mark.
        cells = ((pc.utf8_ltrim(rows[name], "\ufeff"), name) for name in layout.fields.values())
        repeated = reduce(pc.and_, (pc.equal(*pair) for pair in cells)).fill_null(False)
        job.counts["repeated_headers"] += pc.sum(repeated).as_py()
        rows = rows.filter(pc.invert(repeated))
    if layout.kind == "triples":
        layout, rows = _resolve_relation(job, layout, rows)
        if layout.is_assumed and not (job.cache.get("is_checked") or job.partial or job.blank):
            job.cache["is_checked"] = len(rows) > 0
            check_assumed_columns(job, layout, rows)
    _record_layout(job, layout)
    return INTERPRETERS[layout.kind](job, layout, rows)


def _resolve_relation(job: Job, layout: Layout, rows: pa.Table) -> tuple[Layout, pa.Table]:
    """Return `layout` and `rows` with a relation column that holds relations."""
    name = layout.fields.get("relation")
    if name is None:
        *_, directory, _ = f"/{job.input.name}".split("/")
        part_number = r"\d+$|" * bool(job.input.header) + r"((^|[-_.])(part-?)?\d+)+$"
        relation = re.sub(part_number, "", job.input.stem) or directory or "edge"
        name = FILE_NAME
        is_described = DESCRIPTION in layout.names and not layout.dialect
        if is_described and "relation" not in job.config.chosen_columns:
            name, relation = NO_COLUMN, DESCRIBED_RELATION
        fields = {"head": layout.fields["head"], "relation": name} | layout.fields
        rows = rows.append_column(name, pa.repeat(relation, len(rows)))
        return replace(layout, fields=fields), rows
    if name.lower() != "type" or "relation" in job.config.chosen_columns or not len(rows):
        return layout, rows
    if (key := ("relation", *layout.names)) not in job.cache:  # the first batch decides
        job.cache[key] = name
        if (pc.mean(pc.match_substring_regex(rows[name], EDGE_KINDS)).as_py() or 0) > 0.5:
            others = [n for n in layout.names if n != name and rows[n].null_count < len(rows)]
            if (other := match_header(others, job)) and other.kind == "triples":
                job.cache[key] = other.fields.get("relation", name)
            if job.cache[key] == name and matches_all(rows[name], EDGE_KINDS):
                raise job.build_error(
                    f"the column {name!r} holds only a kind of edge, such as"
                    f" {rows[name].drop_null()[0].as_py()!r}, and no other column holds relations."
                    " Give --columns relation= to name the relation after the file, or"
                    f" --columns relation={name} to use this column."
                )
    return replace(layout, fields=layout.fields | {"relation": job.cache[key]}), rows


def _record_layout(job: Job, layout: Layout) -> None:
    job.notes["columns"] = layout.fields
    if layout.kind == "triples":
        job.cache["link_layout"] = layout
    job.is_reordered |= layout.kind == "triples" and not layout.is_in_default_order
    if layout.dialect:
        job.notes["dialect"] = layout.dialect


def _require_fields(job: Job, layout: Layout, rows: pa.Table, fields: tuple[str, ...]) -> pa.Table:
    for field in fields:
        rows = job.reject_rows(rows, rows[layout.fields[field]].is_null(), f"the {field} is empty")
    return rows


def _select_fields(job: Job, layout: Layout, rows: pa.Table) -> pa.Table:
    """Return the `rows` that have every required field, with the canonical column names."""
    rows = _require_fields(job, layout, rows, FIELDS[layout.kind][0])
    job.counts["rows"] += len(rows)
    return pa.table({field: rows[name] for field, name in layout.fields.items()})


def _interpret_triples(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    tables: ReadTables = {}
    key = next((name for name in layout.names if name.lower() == "_id"), None)
    if layout.dialect == "Neo4j APOC" and key:  # nodes and edges in one file
        is_node = pc.and_(rows[key].is_valid(), rows[layout.fields["head"]].is_null())
        tables = _interpret_nodes(
            job, Layout("nodes", layout.names, {"entity": key}), rows.filter(is_node)
        )
        rows = rows.filter(pc.invert(is_node))
    for name in (layout.fields["head"], layout.fields["tail"]) if job.blank else ():
        rows = replace_column(rows, name, rows[name].fill_null(job.blank))
    rows = property_graph.normalize_cells(layout, rows)
    if job.input.dictionaries:
        rows = openke.decode_ids(job, layout, rows)
    rows = _require_fields(job, layout, rows, FIELDS["triples"][0])
    rows = _require_confidences(job, layout, rows, " (--columns confidence= keeps it as text)")
    job.counts["rows"] += len(rows)
    row_markers.record_text_columns(job, layout)
    rows = row_markers.drop_retracted_rows(job, layout, rows)
    rows = row_markers.scope_typed_ids(job, layout, rows)
    if layout.dialect == "KGX with qualifiers":
        rows = row_markers.qualify_relations(layout, rows)
    elif layout.dialect == "PrimeKG":
        tables = property_graph.interpret_end_columns(rows)
    links = _select_links(job, layout, rows)
    if layout.dialect == "KGTK":
        return kgtk.interpret_edges(job, links)
    if layout.dialect in sparql_terms.DIALECTS:
        links, tables = sparql_terms.separate_literals(job, layout, links)
    more = derive_types_and_rules(links) | {"statements": links}
    both = {name: pa.concat_tables([tables[name], more[name]]) for name in tables.keys() & more}
    return tables | more | both


def _select_links(job: Job, layout: Layout, rows: pa.Table) -> pa.Table:
    links = {field: rows[name] for field, name in layout.fields.items()} | {"line": rows[LINE]}
    if "confidence" in links:
        links["confidence"] = parse_confidences(links["confidence"])
    links = {name: links[name] for name in STATEMENT_COLUMNS if name in links}
    for index, name in enumerate(rows.column_names[1:]):
        # Empty columns come from stray separators, and from node properties in an APOC export.
        incidental = name == get_default_name(index) or layout.dialect == "Neo4j APOC"
        if name in layout.fields.values() or (incidental and rows[name].null_count == len(rows)):
            continue
        extra_name = name
        while extra_name in STATEMENT_COLUMNS or (
            extra_name != name and extra_name in layout.names
        ):
            extra_name = EXTRA_PREFIX + extra_name
        links[extra_name] = rows[name]
    return pa.table(links)


def _interpret_labels(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    name = layout.fields["verdict"]
    if name != get_default_name(layout.names.index(name)):  # a partly judged queue
        job.counts["unjudged"] += rows[name].null_count
        rows = rows.filter(rows[name].is_valid())
    job.counts["rows"] += len(rows)
    given = {field: rows[name] for field, name in layout.fields.items()}
    cells = dict.fromkeys(chain(*FIELDS["labels"]), pa.nulls(len(rows), pa.string())) | given
    if layout.detected_dialect:  # the scope that its columns imply
        cells["scope"] = cells["scope"].fill_null(layout.detected_dialect)
    locations = pc.binary_join_element_wise(
        job.input.name + job.sheet_suffix, rows[LINE].cast("string"), ":"
    )
    return {"labels": pa.table(cells | {"location": locations})}


def _interpret_nodes(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    rows = _require_fields(job, layout, rows, ("entity",))
    job.counts.update(rows=len(rows), nodes=len(rows))
    rows = property_graph.normalize_cells(layout, rows)
    rows = rows.filter(rows[layout.fields["entity"]].is_valid())
    return property_graph.interpret_node_rows(job, layout, rows.drop_columns(LINE))


def _interpret_names(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    named = rows.filter(rows[layout.fields["label"]].is_valid())
    job.counts["unnamed"] += len(rows) - len(named)
    names = _select_fields(job, layout, named)
    return {"name_statements": names.append_column("rank", pa.repeat(0, len(names)))}


def _interpret_documents(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    text = layout.fields["text"]
    rows = replace_column(rows, text, rows[text].fill_null(""))
    return {"documents": _select_fields(job, layout, rows)}


def _interpret_rules(job: Job, layout: Layout, rows: pa.Table) -> ReadTables:
    if layout.kind != "ontology":
        rules = _select_fields(job, layout, rows)
        return {"ontology": rules.append_column("rule", pa.repeat(job.input.stem, len(rules)))}
    rule, other = layout.fields["rule"], layout.fields["object"]
    unknown = pc.invert(pc.is_in(rows[rule], pa.array(RULES)))
    rows = job.reject_rows(rows, unknown, f"the rule is not one of {', '.join(RULES)}")
    binary = pc.invert(pc.is_in(rows[rule], pa.array(UNARY_RULES)))
    rows = job.reject_rows(rows, pc.and_(binary, rows[other].is_null()), "the object is empty")
    rows = _require_fields(job, layout, rows, ("subject",))
    rows = _require_confidences(job, layout, rows, "")
    job.counts["rows"] += len(rows)
    rules = {field: rows[name] for field, name in layout.fields.items()}
    if "confidence" in rules:
        rules["confidence"] = parse_confidences(rules["confidence"])
    return {"ontology": pa.table(rules)}


def _require_confidences(job: Job, layout: Layout, rows: pa.Table, remedy: str) -> pa.Table:
    """Return the `rows` whose confidence is missing or from 0 to 1, and reject the rest."""
    if not (name := layout.fields.get("confidence")):
        return rows
    bad = pc.and_not(parse_confidences(rows[name]).is_null(), is_missing(rows[name]))
    return job.reject_rows(rows, bad, f"the confidence is not a number from 0 to 1{remedy}")


INTERPRETERS: dict[str, Callable[[Job, Layout, pa.Table], ReadTables]] = {
    "triples": _interpret_triples,
    "labels": _interpret_labels,
    "nodes": _interpret_nodes,
    "attributes": lambda *table: {"attribute_statements": _select_fields(*table)},
    "types": lambda *table: {"type_statements": _select_fields(*table)},
    "names": _interpret_names,
    "documents": _interpret_documents,
    "ontology": _interpret_rules,
    "binary rule": _interpret_rules,
    "unary rule": _interpret_rules,
}
