"""Read a text file as blocks of numbered lines, so that an error can give a line number."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.config import MAX_LINE_BYTES
from aeke.formats.job import NOT_UTF8, Job
from aeke.formats.streams import ENCODING_REMEDY

BLOCK_BYTES = 2**22
LF, CR = 10, 13


@dataclass(frozen=True)
class Block:
    first: int  # the number of its first line
    text: bytes
    starts: np.ndarray  # (lines + 1,): each line's offset in `text`, and then its length

    @classmethod
    def from_text(cls, first: int, text: bytes) -> "Block":
        codes = np.frombuffer(text, np.uint8)
        ends = codes == LF
        if b"\r" in text:
            ends[:-1] |= (codes[:-1] == CR) & ~ends[1:]
        ends[-1:] = True
        return cls(first, text, np.append(0, np.flatnonzero(ends) + 1).astype(np.int32))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def get_line(self, index: int) -> bytes:
        return self.text[self.starts[index] : self.starts[index + 1]]

    def skip_lines(self, lines: int) -> "Block":
        start = self.starts[lines]
        return Block(self.first + lines, self.text[start:], self.starts[lines:] - start)

    @property
    def lines(self) -> pa.StringArray:
        """Each line with its line end, sharing the block's memory."""
        buffers = pa.py_buffer(self.starts), pa.py_buffer(self.text)
        return pa.StringArray.from_buffers(len(self), *buffers)

    def replace_matches(self, pattern: str, replacement: str) -> "Block":
        """Return the block with `pattern` replaced in each line. It must keep the line ends."""
        lines = pc.replace_substring_regex(self.lines, pattern, replacement, max_replacements=1)
        return Block.from_text(self.first, join_bytes(lines).to_pybytes()) if len(self) else self

    def match_lines(self, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.lines, pattern).to_numpy(zero_copy_only=False)


def join_bytes(texts: pa.StringArray) -> pa.Buffer:
    """Return the concatenated bytes of `texts`, without a copy."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)
    return data[starts[texts.offset] : starts[texts.offset + len(texts)]]


def mask_lines(lines: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return whether each of the `count` line numbers from `first` is in the sorted `lines`."""
    low, high = np.searchsorted(lines, [first, first + count])
    return np.isin(np.arange(first, first + count), lines[low:high])


def read_line_blocks(job: Job, max_bytes: int | None = None) -> Iterator[Block]:
    """Yield whole lines of UTF-8, up to `max_bytes`. An invalid line is rejected and left blank."""
    with job.open_utf8() as stream:
        yield from split_blocks(job, job.limit_size(stream, max_bytes) if max_bytes else stream)


def split_blocks(job: Job, stream: IO[bytes]) -> Iterator[Block]:
    first, rest = 1, b""
    while (more := stream.read(BLOCK_BYTES)) or rest:
        text = rest + more
        # A final CR is deferred to the next block, which may start with its LF.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 if more else len(text)
        block, rest = Block.from_text(first, text[:end]), text[end:]
        if (block.starts[1] if end else len(rest)) > MAX_LINE_BYTES:
            raise job.build_error(f"the line is longer than {MAX_LINE_BYTES >> 20} MiB.", first)
        if end:
            yield _reject_invalid_utf8(block, job)
            first += len(block)


def _reject_invalid_utf8(block: Block, job: Job) -> Block:
    try:
        block.lines.validate(full=True)
        return block
    except pa.ArrowInvalid:
        lines = block.text.splitlines(keepends=True)
    if block.first == 1 and b"\0" in block.text[:1024]:
        raise job.build_error(f"this is not a text file, or it is not UTF-8. {ENCODING_REMEDY}")
    for index, line in enumerate(lines):
        try:
            line.decode()
        except UnicodeDecodeError:
            shown = line.decode(errors="backslashreplace").rstrip("\r\n")
            job.reject_row(block.first + index, NOT_UTF8, shown)
            lines[index] = b" \n"
    return Block.from_text(block.first, b"".join(lines))
