"""Read delimited text: detect its dialect and layout, and stream its rows."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from aeke.formats import columns, kgtk, openke, sparql_terms
from aeke.formats.cells import remove_formula_guards
from aeke.formats.column_names import FIELDS
from aeke.formats.config import MAX_LINE_BYTES
from aeke.formats.delimited_dialect import SEPARATORS, Dialect
from aeke.formats.delimited_rows import parse_block
from aeke.formats.job import NOT_UTF8, Job, ReadTables
from aeke.formats.layout import Layout, get_modal_width, get_table_kind
from aeke.formats.lines import Block, read_line_blocks
from aeke.formats.positional_layout import infer_positional_layout
from aeke.formats.streams import ENCODING_REMEDY
from aeke.formats.tables import interpret_rows
from aeke.store.legacy_ids import UNGUARDED

FINAL_DOT = r"[ \t]+\.[ \t]*([\r\n]*)$"  # as in N-Triples


def read_delimited(job: Job) -> Iterator[ReadTables]:
    return read_blocks(job, read_line_blocks(job))


def read_blocks(job: Job, stream: Iterator[Block]) -> Iterator[ReadTables]:
    """Read the table whose text is `stream`."""
    block, nonblank = _read_first_lines(stream)
    sample = list(map(block.get_line, nonblank))
    if not sample:
        return
    if b"\0" in sample[0]:
        raise job.build_error(f"{NOT_UTF8}. {ENCODING_REMEDY}", 1)
    declared_count = openke.get_declared_count(sample) if job.input.role == "triples" else None
    if declared_count is not None:
        block, sample = block.skip_lines(nonblank[0] + 1), sample[1:]
        if not job.config.columns:
            job.config = replace(job.config, columns="head,tail,relation")
    if job.input.role == "triples" and (suffix := _find_suffix(job, sample)):
        stream = (_strip_suffix(job, block, suffix) for block in stream)
        block = _strip_suffix(job, block, suffix)
        sample = list(map(block.get_line, nonblank))
    has_header_file = job.input.header and not re.search(rb":(START_)?ID\b", sample[0])
    dialect, layout = _detect_layout(
        [job.input.header, *sample] if has_header_file else sample, job
    )
    if layout.header is None and job.rejected and job.rejected[0][0] < block.first + nonblank[0]:
        # The invalid line may be the header, so it cannot be skipped.
        raise job.build_error(f"{NOT_UTF8}. {ENCODING_REMEDY}", job.rejected[0][0])
    job.notes["format"] = SEPARATORS[dialect.separator] if declared_count is None else openke.FORMAT
    if layout.header is not None and not has_header_file:
        job.counts["skipped_lines"] += layout.header
        job.header_line = block.first + nonblank[layout.header]
        block = block.skip_lines(nonblank[layout.header] + 1)
    batches = _parse_blocks(job, dialect, layout, block, stream)
    is_kgtk_edge_file = layout.dialect == "KGTK" and layout.kind == "triples"
    if is_kgtk_edge_file and "id" in map(str.lower, layout.names):
        batches = kgtk.separate_qualifiers(job, layout, batches)
    for layout, lines, cells in batches:
        yield interpret_rows(job, layout, lines, dict(zip(layout.names, cells, strict=True)))
    row_count = job.counts["rows"] + job.counts["set_aside"]
    if declared_count not in (None, row_count):
        raise job.build_error(
            f"its first line declares {declared_count:,} rows, but {row_count:,} follow. If the"
            " file is not truncated, correct that line."
        )


def _parse_blocks(
    job: Job, dialect: Dialect, layout: Layout, block: Block, stream: Iterator[Block]
) -> Iterator[kgtk.Batch]:
    """Yield the rows of `block`, which starts below any header, and then those of `stream`."""
    is_guarded = dialect.strict and layout.header is not None
    if is_guarded and not layout.is_canonical:
        is_guarded = job.notes.setdefault(UNGUARDED, True)
    for following in chain(stream, [None]):
        lines, cells, consumed_count = parse_block(
            block, dialect, layout, job, has_more=following is not None
        )
        yield layout, lines, list(map(remove_formula_guards, cells)) if is_guarded else cells
        if following is not None:
            rest = block.skip_lines(consumed_count)  # a row whose quotes are still open
            block = (
                Block.from_text(rest.first, rest.text + following.text) if rest.text else following
            )


def _find_suffix(job: Job, sample: list[bytes]) -> str | None:
    """Return a pattern for the text that follows the triple in the lines of `sample`, if any.

    That is a final full stop, or a varying number of qualifier pairs, as in WD50K. The pattern's
    groups capture the text to keep.
    """
    dotted = (line for line in sample if line.rstrip().endswith((b" .", b"\t.")))
    dotted_count = sum(len(line.split()) > 3 for line in dotted)
    if dotted_count > 0.9 * len(sample) and job.input.extension != ".csv":
        return f"(){FINAL_DOT}"
    separator = next((s for s in "\t;" if s.encode() in sample[0]), ",")
    # Before a space or inside quotes, a separator may be part of a name.
    cell = rf'[^{separator}"\s][^{separator}"\r\n]*'
    pattern = (
        rf"^({cell}{separator}{cell}{separator}{cell})(?:(?:{separator}{cell}){{2}})*([\r\n]*)$"
    )
    width_counts = Counter(line.count(separator.encode()) for line in sample)
    # A few longer rows are more likely to be damaged, or joined.
    is_ragged = len(sample) - max(width_counts.values()) >= max(3, len(sample) // 50)
    if not is_ragged or columns.match_header(sample[0].decode().split(separator), job):
        return None
    return pattern if all(re.match(pattern, line.decode()) for line in sample) else None


def _strip_suffix(job: Job, block: Block, suffix: str) -> Block:
    stripped = block.replace_matches(suffix, r"\1\2")
    if not suffix.endswith(FINAL_DOT):
        separators = (block.text.count(s) - stripped.text.count(s) for s in (b",", b";", b"\t"))
        job.counts["annotations"] += sum(separators) // 2
    return stripped


def _read_first_lines(stream: Iterator[Block]) -> tuple[Block, list[int]]:
    """Return the first lines of `stream`, and the indices of up to SAMPLE_ROWS non-blank ones."""
    block = Block.from_text(1, b"")
    nonblank: list[int] = []
    for following in stream:
        block = Block.from_text(block.first, block.text + following.text) if nonblank else following
        indices = np.flatnonzero(block.match_lines(r'[^\s,;"]'))
        nonblank = indices[: columns.SAMPLE_ROWS].tolist()
        if len(nonblank) == columns.SAMPLE_ROWS or len(block.text) > MAX_LINE_BYTES:
            break
    return block, nonblank


def _detect_layout(sample: list[bytes], job: Job) -> tuple[Dialect, Layout]:
    text = b"".join(sample)
    present = [separator for separator in SEPARATORS if separator.encode() in text] or ["\t"]
    if all(b"\t" in line for line in sample) and job.input.extension != ".csv":
        present = ["\t"]
    samples = {}
    for separator in present:
        if separator == " " and len(present) > 1 and job.input.extension == ".csv":
            continue
        rows = samples[separator] = list(map(Dialect(separator).split_line, sample))
        if Dialect(separator).strict:  # the formula guard applies to the header too
            rows = [
                remove_formula_guards(pa.array(row)).to_pylist() if _has_guard(row) else row
                for row in rows
            ]
        layout = columns.find_header(rows, job)
        if layout is None or layout.header is None:
            continue
        if separator == " " and get_modal_width(rows, 1) != len(layout.names):
            continue  # a sentence that has a header's words in it
        quoted = sample[layout.header].lstrip().startswith(b'"')
        layout = replace(layout, tabs=separator == "\t" and not quoted)
        layout = sparql_terms.detect_dialect(layout, rows[(layout.header or 0) + 1 :])
        exact = layout.is_canonical and not quoted
        # In these formats, a quote marks a string.
        has_strings = layout.tabs and layout.dialect in ("KGTK", sparql_terms.TERMS)
        has_strings |= layout.tabs and layout.kind == "nodes" and b"'@" in text
        return Dialect(separator, not has_strings, not layout.tabs, exact), layout
    separator = _choose_separator(samples, job)
    dialect = Dialect(separator, quotes=separator != "\t")
    rows = [dialect.split_line(line) for line in sample]
    layout = infer_positional_layout(rows, job)
    if layout.header is not None and sample[0].startswith(b'"'):  # R's write.table quotes it
        dialect = Dialect(separator)
    if separator == " " and not job.config.columns:  # an extra word is probably part of an id
        layout = replace(layout, names=list(layout.fields.values()))
    return dialect, layout


def _has_guard(row: list[str]) -> bool:
    return any(cell.startswith("'") for cell in row)


def _choose_separator(samples: dict[str, list[list[str]]], job: Job) -> str:
    """Return the key of `samples` that gives the largest number of rows the same width."""
    required = len(FIELDS[get_table_kind(job)][0])
    if required == 1:
        return "\t"
    support = {}
    for separator, rows in samples.items():
        width = get_modal_width(rows, required)
        support[separator] = sum(len(row) == width and any(row) for row in rows)
    # Tabs are rare inside cells, and spaces are common.
    if support.get("\t") or ("\t" in support and job.input.extension == ".tsv"):
        return "\t"
    best = max(support, key=lambda separator: support[separator] - (separator == " ") / 2)
    tied = [s for s in ",;|" if s != best and support.get(s) == support[best] > 0]
    if tied and best != " ":
        raise job.build_error(
            f"either {best!r} or {tied[0]!r} could separate the columns. Add a header."
        )
    return best
