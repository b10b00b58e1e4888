"""Apply the columns that modify a row: negations, verdicts, id types and qualifiers."""

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import matches_all, parse_booleans, replace_column
from aeke.formats.column_names import ALIASES, QUALIFIER_COLUMN, get_default_name, normalize_name
from aeke.formats.columns_option import format_option
from aeke.formats.config import MARKER_FIELDS
from aeke.formats.job import Job
from aeke.formats.layout import Layout

# For each normalized column name: the count to add to, and the values that retract the row.
_TRUE, _NOT = r"^(1|1\.0|true|yes|t|y)$", r"^(not|negated)\b"
RETRACTIONS = {
    **dict.fromkeys(["negated", "isnegated", "negation"], ("negated", f"{_TRUE}|{_NOT}")),
    **dict.fromkeys(["qualifier", "predicatemodifier"], ("negated", r"^not($|\|)")),
    "deprecated": ("deprecated", _TRUE),
    "rank": ("deprecated", "^deprecated$"),  # in Wikidata
}
# `valid` often means "holds at present", so it needs --columns verdict=valid.
VERDICT_NAMES = {*ALIASES["verdict"].split(), normalize_name(get_default_name(3))}
VERDICT_NAMES -= {"valid", "isvalid"}
POLARITY = "(?i)^(positive|negative)$"  # under `label` or no name, it may be the sign of a relation
MAX_TYPED_IDS = 100_000  # kept between batches, to find a number that two types share


def drop_retracted_rows(job: Job, layout: Layout, rows: pa.Table) -> pa.Table:
    """Return `rows` without those that are negated, deprecated or marked false, and count them."""
    masks = []
    for name in (name for name in layout.names if name not in layout.fields.values()):
        key = normalize_name(name)
        if key in RETRACTIONS and (key != "rank" or layout.dialect == "KGTK"):
            count_name, pattern = RETRACTIONS[key]
            mask = pc.match_substring_regex(rows[name], pattern, ignore_case=True)
            masks.append((count_name, mask))
    if not job.keeps_false_rows and (verdicts := _find_verdict_column(job, layout, rows)):
        masks.append(("false", pc.invert(parse_booleans(rows[verdicts]))))
    is_dropped = pa.repeat(False, len(rows))
    for count_name, mask in masks:
        mask = pc.and_not(mask.fill_null(False), is_dropped)
        job.counts[count_name] += pc.sum(mask, min_count=0).as_py()
        is_dropped = pc.or_(is_dropped, mask)
    return rows.filter(pc.invert(is_dropped)) if masks else rows


def _find_verdict_column(job: Job, layout: Layout, rows: pa.Table) -> str | None:
    if "verdict" in job.config.chosen_columns:
        return _get_chosen_column(job, layout, "verdict")
    for name in layout.names:
        if normalize_name(name) not in VERDICT_NAMES or name in layout.fields.values():
            continue
        if job.cache.get(("mixed", name)):  # once it has had another value, it holds no verdicts
            continue
        truth = parse_booleans(rows[name])
        is_unnamed = name == get_default_name(3)
        has_polarity = pc.any(pc.match_substring_regex(rows[name], POLARITY)).as_py()
        if has_polarity and (is_unnamed or normalize_name(name) == "label"):
            job.cache["mixed", name] = True
            continue
        if truth.null_count > rows[name].null_count:
            is_mostly_boolean = 2 * pc.count(truth).as_py() > pc.count(rows[name]).as_py()
            if is_mostly_boolean and not is_unnamed and not pc.all(truth).as_py():
                raise job.build_error(
                    f"the column {name!r} mixes truth values with other values. Give"
                    f" {format_option({'verdict': name})} to leave out the false rows, or"
                    " --columns verdict= to read every row."
                )
            job.cache["mixed", name] = True
            continue
        if is_unnamed and (value := _find_ambiguous_verdict(layout, rows, name)):
            raise job.build_error(
                f"column 4 holds only {value} and 1. If {value} marks a false triple, give"
                " --columns verdict=4 to leave those out. Otherwise give --columns verdict= to"
                " read every row."
            )
        return name
    return None


def _find_ambiguous_verdict(layout: Layout, rows: pa.Table, name: str) -> str | None:
    """Return "0", which may be a time step, or "-1" if it may be the sign of a relation."""
    if pc.any(pc.starts_with(rows[name], "0")).as_py():
        return "0"
    relation = layout.fields["relation"]
    pairs = rows.group_by([relation, name]).aggregate([])
    is_sign = 1 < len(pairs) == len(pairs[relation].unique()) <= len(rows) // 2
    return "-1" if is_sign and pc.any(pc.starts_with(rows[name], "-")).as_py() else None


def _get_chosen_column(job: Job, layout: Layout, field: str) -> str | None:
    """Return the column that `--columns` gives for `field`, or None if this table lacks it."""
    known = {str(number): name for number, name in enumerate(layout.names, 1)}
    known |= {name.lower(): name for name in layout.names}
    if column := known.get(job.config.chosen_columns.get(field, "").lower()):
        job.cache["chosen", field] = column
    return column


def check_chosen_columns(jobs: list[Job]) -> None:
    """Refuse a marker column of `--columns` that none of `jobs` has. Some may lack it."""
    for field in MARKER_FIELDS:
        name = jobs[0].config.chosen_columns.get(field)
        if name and not any(("chosen", field) in job.cache for job in jobs):
            raise jobs[0].build_error(
                f"--columns has {field}={name}, but no input has that column."
            )


def record_text_columns(job: Job, layout: Layout) -> None:
    """Report the columns that `--columns` gives for the source text and for its ids."""
    for field in ("text", "text_id"):
        if column := _get_chosen_column(job, layout, field):
            job.notes[f"{field}_column"] = column


def scope_typed_ids(job: Job, layout: Layout, rows: pa.Table) -> pa.Table:
    """Prefix numeric ids with the type that `--columns` names. Refuse them if they need one."""
    type_columns = {}
    for end, edge_end in (("head", "source"), ("tail", "target")):
        name, field = layout.fields[end], f"{end}_type"
        if type_column := _get_chosen_column(job, layout, field):
            scoped = pc.binary_join_element_wise(rows[type_column], rows[name], ":")
            scoped = pc.if_else(pc.ascii_is_decimal(rows[name]), scoped, rows[name])
            rows = replace_column(rows, name, pc.coalesce(scoped, rows[name]))
        elif job.config.chosen_columns.get(field) != "":
            prefixes = normalize_name(name).removesuffix("id"), end, edge_end
            expected = {prefix + "type" for prefix in prefixes}
            for other in (other for other in layout.names if normalize_name(other) in expected):
                type_columns[field] = other
    if len(type_columns) == 2:
        _check_typed_ids(job, layout, rows, type_columns)
    return rows


def _check_typed_ids(
    job: Job, layout: Layout, rows: pa.Table, type_columns: dict[str, str]
) -> None:
    tables = [
        rows.select([layout.fields[end], type_columns[f"{end}_type"]]).rename_columns(
            ["id", "type"]
        )
        for end in ("head", "tail")
    ]
    if not all(matches_all(table["id"], r"^\d+$") for table in tables):
        return
    pairs = pa.concat_tables([*job.cache.get("typed_ids", []), *tables]).drop_null()
    pairs = pairs.group_by(["id", "type"], use_threads=False).aggregate([])
    job.cache["typed_ids"] = [pairs[:MAX_TYPED_IDS]]
    ids = pairs.group_by("id", use_threads=False).aggregate([("type", "min"), ("type", "max")])
    for row in ids.filter(pc.field("type_min") != pc.field("type_max"))[:1].to_pylist():
        chosen = job.config.chosen_columns
        raise job.build_error(
            f"the id {row['id']} has the types {row['type_min']!r} and {row['type_max']!r}. Give"
            f" {format_option(chosen | type_columns)} if ids are numbered within each type, or"
            f" {format_option(chosen | {'head_type': ''})} if it is one entity."
        )


def qualify_relations(layout: Layout, rows: pa.Table) -> pa.Table:
    """Append KGX's qualifiers to the predicate, as in `affects[object_aspect_qualifier=mass]`."""
    relations = rows[layout.fields["relation"]]
    for name in sorted(filter(QUALIFIER_COLUMN.fullmatch, layout.names)):
        # A JSON list is spelled as it is in TSV.
        values = pc.replace_substring(pc.utf8_trim(rows[name], '[]"'), '", "', "|")
        qualified = pc.binary_join_element_wise(relations, f"[{name}=", values, "]", "")
        relations = pc.if_else(pc.not_equal(values, "").fill_null(False), qualified, relations)
    return replace_column(rows, layout.fields["relation"], relations)
