"""Check a table's values against the meaning that its columns were given.

Where they disagree, the error names the `--columns` option for each reading.
"""

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import NUMBER, matches_all
from aeke.formats.columns_option import format_option
from aeke.formats.job import Job
from aeke.formats.layout import Layout
from aeke.store.schemas import TRIPLE_COLUMNS

MIN_ROWS = 10  # smaller tables are not checked
# For the relation column to be suspect: its minimum number of distinct values, and their minimum
# ratio to another column's. The first pair applies if some of them are also entities.
THRESHOLDS_WITH_OVERLAP, THRESHOLDS_WITHOUT_OVERLAP = (4, 2), (6, 3)
MAX_ISOLATED_SHARE = 0.02  # of rows with a unique relation; above it, no header is inferred


def check_assumed_columns(job: Job, layout: Layout, rows: pa.Table) -> None:
    """Refuse a table with no header if `rows`, its first batch, contradict `layout`."""
    rows = rows.select(layout.names)
    if len(rows) < MIN_ROWS:
        return
    assumed = [layout.names.index(layout.fields[field]) for field in TRIPLE_COLUMNS]
    heads, relations, tails = map(rows.column, assumed)
    if matches_all(tails, r"^-?\d*\.\d+$") and _has_overlap(heads, relations, exclude_numbers=True):
        raise job.build_error(
            "it has no known header, and column 3 holds only decimal numbers, as the weights of an"
            " edge list do. If so, add the header source,target,weight and give --columns"
            " relation=. To read every row as a triple, give --columns head,relation,tail."
        )
    order, causes = assumed, []
    if _is_row_id(rows, order[0]):
        causes.append(f"column {order[0] + 1} is unique on every row, as a row id is")
        order = [index + 1 for index in order]
    if (swapped := _find_relation_column(rows, order)) is not None:
        counts = [pc.count_distinct(rows.column(index)).as_py() for index in (order[1], swapped)]
        causes.append(
            f"column {order[1] + 1} has {counts[0]:,} values and column {swapped + 1} only"
            f" {counts[1]:,}, as a relation has"
        )
        head, tail = (index for index in order if index != swapped)
        order = [head, swapped, tail]
    fields = {field: str(index + 1) for field, index in zip(TRIPLE_COLUMNS, order, strict=True)}
    can_have_header = layout.header is None and job.input.location is not None
    if can_have_header and _has_isolated_first_row(rows.select(order)):
        names = [(cell or "").strip('"') for cell in rows[:1].to_pylist()[0].values()]
        fields = {field: names[int(number) - 1] for field, number in fields.items()}
        causes.append(
            f"no other row has a value of the row {', '.join(names)[:120]!r}, as with a header"
        )
    if causes:
        default = ",".join(str(index + 1) for index in assumed)
        raise job.build_error(
            f"it has no known header, and {'; '.join(causes)}. If so, give"
            f" {format_option(fields)}. To read every row as head, relation and tail, give"
            f" --columns {'head,relation,tail' if assumed[0] == 0 else default}."
        )


def _is_row_id(rows: pa.Table, index: int) -> bool:
    """Return whether column `index` identifies the rows, and the next three hold the triple.

    A sample's heads can be unique too, so the other columns must agree.
    """
    if index + 3 >= rows.num_columns or rows.column(index + 3).null_count * 2 > len(rows):
        return False
    rows = rows[1:]  # the first may be an unknown header
    ids, second, third, fourth = rows.columns[index : index + 4]
    if pc.count_distinct(ids).as_py() < len(rows) or _has_overlap(ids, third, exclude_numbers=True):
        return False
    counts = [pc.count_distinct(column).as_py() for column in (second, third, fourth)]
    is_sequence = matches_all(ids, r"^\d{1,15}$") and bool(
        pc.all(pc.equal(pc.pairwise_diff(ids.cast(pa.int64()).combine_chunks()), 1)).as_py()
    )
    if matches_all(fourth, NUMBER):  # a weight or a time, unless the relation is not second
        return is_sequence and counts[0] > counts[1]
    return (
        (is_sequence and counts[0] > 1)
        or counts[0] >= 2 * min(counts[1:]) > 2
        or _has_overlap(third, fourth)
        or _has_overlap(second, fourth)
    )


def _find_relation_column(rows: pa.Table, order: list[int]) -> int | None:
    """Return the index of the end in `order` that has far fewer values than the relation."""
    values = {index: rows.column(index).drop_null().unique() for index in order}
    head, relation, tail = order
    candidate, other = sorted((tail, head), key=lambda index: len(values[index]))
    has_overlap = _has_overlap(values[relation], values[other])
    min_count, min_ratio = THRESHOLDS_WITH_OVERLAP if has_overlap else THRESHOLDS_WITHOUT_OVERLAP
    count = len(values[candidate])
    head_run_count = len(pc.run_end_encode(rows.column(head).combine_chunks()).values)
    if candidate == head and head_run_count == count and not has_overlap:  # grouped by head
        return None
    is_suspect = len(values[relation]) >= max(min_count, min_ratio * count)
    return candidate if is_suspect and len(values[other]) >= 2 * count > 0 else None


def _has_isolated_first_row(triples: pa.Table) -> bool:
    """Return whether no value of the first row recurs, although nearly every relation does."""
    first_row = pa.array(list(triples[:1].to_pylist()[0].values()), pa.string())
    if first_row.null_count or any(_has_overlap(first_row, cells) for cells in triples[1:].columns):
        return False
    has_numeric_end = pc.any(pc.match_substring_regex(first_row[::2], NUMBER)).as_py()
    if has_numeric_end or matches_all(first_row[::2], r"^\d|\d\d|/"):  # ids, not column names
        return False
    counts = pc.value_counts(triples.column(1)[1:]).field("counts")
    return pc.equal(counts, 1).true_count <= MAX_ISOLATED_SHARE * len(triples)


def _has_overlap(values: pa.Array, others: pa.Array, exclude_numbers: bool = False) -> bool:
    """Return whether a non-null value is in both. `exclude_numbers` ignores numeric `values`."""
    if exclude_numbers and matches_all(values, NUMBER):
        return False
    return bool(pc.any(pc.is_in(others, values.unique(), skip_nulls=True)).as_py())
