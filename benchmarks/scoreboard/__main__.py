"""Measure every cell, and print each figure with the baseline's in parentheses.

    python -m benchmarks.scoreboard --data DATA --work WORK [--subset] [PATTERN ...]

A PATTERN selects cells by name, as in "planted/*" or "*db15k*". A run resumes from WORK, which
keeps results apart by seed, source code and library versions. The exit code is 1 if a planted cell
has lost more than 0.01 of the baseline's P@5%.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.scoreboard.cells import CELLS, SUBSET, Cell, measure_cell
from benchmarks.scoreboard.table import (
    MAX_PLANTED_LOSS,
    find_regressions,
    format_gains,
    format_tables,
)

BASELINE = Path(__file__).with_name("baseline.json")
DESCRIBE_BUILD = """
import hashlib, importlib.metadata, json, pathlib, platform, aeke
paths = sorted(pathlib.Path(aeke.__file__).parent.rglob("*.py"))
source = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]
versions = {name: importlib.metadata.version(name) for name in ("torch", "numba", "numpy", "scipy")}
build = {"aeke": aeke.__version__, "source": source, "python": platform.python_version()}
print(json.dumps(build | versions))
"""


def describe_build(python: Path | None) -> dict[str, str]:
    command = [*harness.get_interpreter_command(python), "-c", DESCRIBE_BUILD]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--subset", action="store_true", help="only the ten-minute subset")
    parser.add_argument("--jobs", type=int, default=2, help="concurrent audits, one thread each")
    parser.add_argument(
        "--python", type=Path, help="measure the aeke installed for this interpreter"
    )
    parser.add_argument("--baseline", type=Path, default=BASELINE, help="results to compare with")
    parser.add_argument("--save", type=Path, help="write the results to this new file")
    arguments = parser.parse_args()
    if arguments.save and arguments.save.exists():
        parser.error(f"--save must name a new file, and {arguments.save} exists")
    cases, build = harness.Cases.from_arguments(arguments), describe_build(arguments.python)
    baseline = json.loads(arguments.baseline.read_text())

    cells = [
        cell
        for cell in CELLS
        if any(fnmatch(cell.name, pattern) for pattern in arguments.patterns)
        and (cell.name in SUBSET or not arguments.subset)
    ]
    if absent := sorted({cell.graph for cell in cells if not (cases.data / cell.graph).is_dir()}):
        print(f"Skipped, not in {cases.data}: {', '.join(absent)}", file=sys.stderr)
    if not (cells := [cell for cell in cells if cell.graph not in absent]):
        parser.error(f"no cell matches {arguments.patterns} and has its data set in {cases.data}")

    result_directory = cases.work / "_".join(["results", str(cases.seed), *build.values()])
    result_directory.mkdir(parents=True, exist_ok=True)

    def load_or_measure(cell: Cell) -> dict[str, Any]:
        path = result_directory / f"{cell.name.replace('/', ' ')}.json"
        if not path.exists():
            metrics = measure_cell(cases, cell, arguments.python)
            path.with_suffix(".partial").write_text(json.dumps(metrics))
            path.with_suffix(".partial").replace(path)
            print(f"Measured {cell.name}", file=sys.stderr)
        return json.loads(path.read_text())

    os.environ["OMP_NUM_THREADS"] = "1"
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = dict(
            zip((cell.name for cell in cells), pool.map(load_or_measure, cells), strict=True)
        )
    if arguments.save:
        record = {"build": build, "seed": cases.seed, "cells": results}
        arguments.save.write_text(json.dumps(record, indent=1) + "\n")
    print(f"Measured: {build}\nBaseline: {baseline['build']}\n")
    print(format_tables(results, baseline["cells"]), format_gains(results), sep="\n\n")
    if regressions := find_regressions(results, baseline["cells"]):
        raise SystemExit(f"P@5% fell by more than {MAX_PLANTED_LOSS} in: {', '.join(regressions)}")


if __name__ == "__main__":
    main()
