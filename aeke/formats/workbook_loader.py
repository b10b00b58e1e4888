"""A script that loads a workbook from stdin under resource limits, and pickles its rows to stdout.

calamine allocates every cell between a sheet's corners, and copies a shared or repeated string
into each cell that uses it. A few kilobytes can so require gigabytes, and a failed allocation
aborts the process. Hence this child process, which imports nothing from aeke so as to start fast.

Usage: workbook_loader.py MEMORY_BYTES CPU_SECONDS
"""

import io
import pickle
import sys
from itertools import batched

from python_calamine import CalamineWorkbook

BATCH_ROWS = 1000


def set_resource_limits(memory_bytes: int, cpu_seconds: int) -> None:
    import resource

    limits = {
        resource.RLIMIT_AS: memory_bytes,
        resource.RLIMIT_CPU: cpu_seconds,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        soft, hard = resource.getrlimit(kind)
        if soft == resource.RLIM_INFINITY or limit < soft:
            resource.setrlimit(kind, (limit, hard))


def dump_rows() -> None:
    """Pickle (sheet name, pickled batch) pairs. A batch holds (line, cells) for non-empty rows."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    # All sheets are loaded at once, so that the memory limit bounds their total.
    sheets = [
        workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names
    ]
    for sheet in sheets:
        rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
        filled_rows = ((line, cells) for line, cells in rows if cells.count("") < len(cells))
        for batch in batched(filled_rows, BATCH_ROWS):
            pickle.dump((sheet.name, pickle.dumps(batch)), sys.stdout.buffer)


if __name__ == "__main__":
    if sys.platform == "linux":  # elsewhere RLIMIT_AS is missing or is not enforced
        set_resource_limits(*map(int, sys.argv[1:]))
    dump_rows()
