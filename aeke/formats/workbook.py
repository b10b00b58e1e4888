"""Load a workbook's sheets in a child process, within limits that scale with the file's size."""

import io
import pickle
import signal
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from aeke.formats import workbook_loader
from aeke.formats.job import Job

# The limits scale with the file, so that they refuse amplification and not a large table.
BASE_MEMORY_BYTES, MEMORY_BYTES_PER_BYTE = 512 * 2**20, 100
BASE_CPU_SECONDS, CPU_SECONDS_PER_MIB = 15, 5
MEMORY_ERRORS = ("memory allocation", "MemoryError", "capacity overflow", "Cell limit exceeded")
REMEDY = (
    "The usual cause is a cell far from the table, to which Ctrl+End leads. Delete it, or save"
    " the table as CSV."
)


@dataclass
class Sheet:
    name: str
    batches: list[bytes] = field(default_factory=list)  # pickled, which is far more compact

    def iter_rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield the line number and the cells of each non-empty row."""
        for batch in self.batches:
            yield from pickle.loads(batch)


def load_sheets(job: Job) -> list[Sheet]:
    """Return the non-empty sheets, in the workbook's order."""
    with job.open_stream() as stream:
        content = stream.read()
    memory_bytes = BASE_MEMORY_BYTES + MEMORY_BYTES_PER_BYTE * len(content)
    cpu_seconds = BASE_CPU_SECONDS + CPU_SECONDS_PER_MIB * len(content) // 2**20
    limit = f"the limit for a workbook of {len(content):,} bytes"
    if (inflated_bytes := _get_inflated_size(content)) > memory_bytes:
        raise job.build_error(
            f"it decompresses to {inflated_bytes >> 20:,} MiB, and {limit} is"
            f" {memory_bytes >> 20:,} MiB. Save the table as CSV."
        )
    command = [sys.executable, "-P", workbook_loader.__file__, str(memory_bytes), str(cpu_seconds)]
    process = subprocess.run(command, input=content, capture_output=True, check=False)
    if process.returncode == 0:
        return _parse_sheets(process.stdout)
    stderr = process.stderr.decode(errors="replace").strip()
    if any(message in stderr for message in MEMORY_ERRORS):
        raise job.build_error(
            f"it needs over {memory_bytes >> 20:,} MiB of memory, {limit}. {REMEDY}"
        )
    if process.returncode < 0 and process.returncode == -signal.SIGXCPU:
        raise job.build_error(f"it needs over {cpu_seconds:,} CPU-seconds, {limit}. {REMEDY}")
    # The last line of a traceback is "ExceptionType: message".
    cause = stderr.rpartition("\n")[2].split(": ", 1)[-1] or f"exit code {process.returncode}"
    raise job.build_error(f"cannot be read as a workbook: {cause}")


def _get_inflated_size(content: bytes) -> int:
    """Return the total size of a zip archive's members. An .xls file is not compressed."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError):
        return len(content)


def _parse_sheets(output: bytes) -> list[Sheet]:
    stream = io.BytesIO(output)
    sheets: dict[str, Sheet] = {}
    while stream.tell() < len(output):
        name, batch = pickle.load(stream)
        sheets.setdefault(name, Sheet(name)).batches.append(batch)
    return list(sheets.values())
