"""The state of reading one input: its streams, row counts and rejected rows."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import InputError
from aeke.formats.config import MAX_DOCUMENT_BYTES, ReadConfig, get_expansion_limit
from aeke.formats.inputs import Input
from aeke.formats.streams import ENCODING_REMEDY, SequentialReader, make_seekable, open_bytes

BAD_ROWS = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "problem": pa.string(), "text": pa.string()}
)
# One batch from a reader: rows for the tables in schemas.READ, by table name.
ReadTables = dict[str, pa.Table]

NOT_UTF8 = "the text is not UTF-8"
MIN_BAD_ROWS = 10  # below this, a file is not assumed to be in another format
WRONG_FORMAT_REMEDY = "Most rows are bad, so check the file's format, separator and header."
BYTE_ORDER_MARKS = {  # UTF-32's starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
XML_DECLARATION = re.compile(rb"""<\?xml [^>\r\n]*encoding=["']([\w.-]+)["'][^>\r\n]*>""")


@dataclass
class Job:
    input: Input
    config: ReadConfig
    blank_node_scope: int = 0  # scopes blank nodes to their file
    partial: bool = False  # the input is a change to a graph, which may have its own blank nodes
    blank: str | None = None  # replaces an empty head or tail, which is otherwise rejected
    graph_columns: Collection[str] = ()  # for a verdict file: the graph's extra columns
    counts: Counter[str] = field(default_factory=Counter)
    notes: dict[str, Any] = field(default_factory=dict)  # entries of the read report
    unread_names: list[str] = field(default_factory=list)  # sheets that are not read
    sheet_suffix: str = ""  # the sheet, in a workbook of several
    rejected: list[tuple[int, str, str]] = field(default_factory=list)
    header_line: int | None = None  # of a text table, or of a list of rows
    is_reordered: bool = False  # its columns are not head, relation and tail, in that order
    multiline_rows: dict[int, int] = field(default_factory=dict)  # line counts, by first line
    keeps_false_rows: bool = False  # rows with a false verdict are data, as in a list of errors
    is_line_based: bool = False  # Turtle that was read line by line
    encoding: str = "utf-8"  # in which the file was last opened
    # Pairs of a line and an owner. A clean copy omits the line if it omits all of its owners.
    dependent_lines: list[pa.Table] = field(default_factory=list)
    # Pairs of a line and an owner that needs it. The line is copied beside the removed owner.
    context_lines: list[pa.Table] = field(default_factory=list)
    cache: dict[Any, Any] = field(default_factory=dict)  # state that readers keep between batches
    _file: IO[bytes] | None = None

    def build_error(self, problem: str, line: int | None = None) -> InputError:
        where = self.input.name + self.sheet_suffix + ("" if line is None else f":{line}")
        return InputError(f"{where}: {problem}")

    def reject_row(self, line: int, problem: str, text: str) -> None:
        self.rejected.append((line, problem, text))

    def reject_rows(self, rows: pa.Table, bad: pa.ChunkedArray, problem: str) -> pa.Table:
        """Reject the `rows` in the mask `bad`, and return the rest. Column 0 has line numbers."""
        if not pc.any(bad).as_py():
            return rows
        bad_rows = rows.filter(bad)
        for row in (bad_rows[:1] if self.config.on_bad_row == "stop" else bad_rows).to_pylist():
            line, *cells = row.values()
            self.reject_row(line, problem, "\t".join("" if c is None else str(c) for c in cells))
        return rows.filter(pc.invert(bad.fill_null(False)))

    def flush_rejected_rows(self) -> ReadTables:
        """Raise for the first rejected row or, with `on_bad_row` skip, return them all."""
        rejected, self.rejected = sorted(self.rejected), []
        if not rejected:
            return {}
        if self.config.on_bad_row == "stop":
            line, problem, text = rejected[0]
            shown = repr(text[:120]) + ("..." if len(text) > 120 else "")
            remedy = "Correct it, or use --on-bad-row skip to set such rows aside."
            if problem == NOT_UTF8:
                remedy = "Save it as UTF-8." if self.input.role == "labels" else ENCODING_REMEDY
            elif len(rejected) >= max(MIN_BAD_ROWS, self.counts["rows"] + 1):
                remedy = WRONG_FORMAT_REMEDY
            elif self.input.role == "labels":  # no verdict can be skipped
                remedy = "Correct it."
            raise self.build_error(f"{problem}: {shown}. {remedy}", line)
        self.cache.setdefault("first_bad_row", rejected[0])
        self.counts["set_aside"] += len(rejected)
        files = [self.input.name + self.sheet_suffix] * len(rejected)
        return {"bad_rows": pa.table([files, *zip(*rejected, strict=True)], schema=BAD_ROWS)}

    @property
    def position(self) -> int:
        """The number of bytes read from the file."""
        return self._file.tell() if self._file and not self._file.closed else 0

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        """Yield the file's decompressed content."""
        assert self.input.location
        with open_bytes(self.input.location) as self._file:
            if self.input.compression:
                yield pa.CompressedInputStream(self._file, self.input.compression)
            else:
                yield self._file

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed content as a seekable stream, for formats with a footer."""
        assert self.input.location
        with self.open_stream() as stream, make_seekable(stream, self.input.location) as seekable:
            yield seekable

    @contextmanager
    def open_utf8(self) -> Iterator[io.BufferedReader]:
        """Yield the content as UTF-8, without a byte-order mark or a declared XML encoding.

        Either of those overrides `config.encoding`.
        """
        with self.open_stream() as raw:
            stream: io.BufferedReader = io.BufferedReader(SequentialReader(raw))
            mark = next(filter(stream.peek().startswith, BYTE_ORDER_MARKS), b"")
            declaration = XML_DECLARATION.match(stream.peek())
            encoding = declaration[1].decode() if declaration else self.config.encoding or "utf-8"
            try:
                codec = codecs.lookup(BYTE_ORDER_MARKS.get(mark, encoding))
                "a".encode(codec.name)  # refuses a codec that is not for text, such as zlib
            except LookupError:
                raise self.build_error(f"it declares the unknown encoding {encoding!r}.") from None
            self.encoding = codec.name.removesuffix("-sig")
            stream.read(len(mark))
            if self.encoding != "utf-8":
                source = pa.PythonFile(stream, "r")
                recoded = pa.transcoding_input_stream(source, self.encoding, "utf-8")
                stream = io.BufferedReader(SequentialReader(recoded))
            if declaration := XML_DECLARATION.match(stream.peek()):
                stream.read(declaration.end())
            yield stream

    def limit_size(self, stream: IO[bytes], max_bytes: int) -> io.BufferedReader:
        """Return `stream` with a limit of `max_bytes`, or a lower one if the file is compressed."""
        assert self.input.location
        remedy = "Split it, or convert it to a table, JSON Lines or N-Triples."
        file_bytes = self.input.location.get_size() if self.input.compression else None
        if file_bytes and get_expansion_limit(file_bytes) < max_bytes:
            max_bytes = get_expansion_limit(file_bytes)
            remedy = "Decompress it first."
        error = self.build_error(
            f"its content is over the limit, {max_bytes >> 20:,} MiB. {remedy}"
        )
        return io.BufferedReader(SequentialReader(stream, max_bytes, error), 2**20)

    def read_document(self) -> bytes:
        """Return the whole content as UTF-8, for a format that is parsed in memory."""
        with self.open_utf8() as stream:
            limited = self.limit_size(stream, MAX_DOCUMENT_BYTES)
            return b"".join(iter(lambda: limited.read(2**20), b""))
