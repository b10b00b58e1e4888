"""What the benchmarks share: cases with planted errors, and timed commands."""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.grader.cases import build_noise_parser, write_case
from benchmarks.grader.metrics import grade_case, read_scores

# A child's peak memory starts at its parent's, so a small process starts the measured command.
MEASURE_CHILD = """
import resource, subprocess, sys
exit_code = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}")
sys.exit(exit_code)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gib: float


def get_interpreter_command(python: Path | None) -> list[str]:
    """With -P, another interpreter imports its own installed `aeke`, and not this checkout's."""
    return [str(python), "-P"] if python else [sys.executable]


def run_aeke(*arguments: Any, python: Path | None = None) -> tuple[dict[str, Any], Cost]:
    """Run a command in a subprocess of `python`. Return its JSON output and its cost."""
    command = [*get_interpreter_command(python), "-m", "aeke", *map(str, arguments), "--json"]
    began = time.monotonic()
    output = subprocess.check_output([sys.executable, "-S", "-c", MEASURE_CHILD, *command])
    printed, _, usage = output.rstrip().rpartition(b"\n")
    seconds, (cpu_seconds, peak_kib) = time.monotonic() - began, map(float, usage.split())
    cost = Cost(round(seconds, 1), round(cpu_seconds, 1), round(peak_kib / 2**20, 2))
    return json.loads(printed), cost


def build_case_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="a directory of data sets")
    parser.add_argument(
        "--work", type=Path, required=True, help="a run resumes from this directory"
    )
    parser.add_argument("--seed", type=int, default=7, help="of the planted errors")
    return parser


@dataclass(frozen=True)
class Cases:
    """The data sets in `data`, with errors planted by `seed`, cached in `work`."""

    data: Path
    work: Path
    seed: int

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> "Cases":
        return cls(arguments.data.resolve(), arguments.work, arguments.seed)

    def create_case(self, graph: str, noise: str) -> Path:
        """Return a case's directory. `noise` has the grader's arguments, as in "slot --replace"."""
        case = self.work / "_".join([graph, *noise.replace("--", "").split(), str(self.seed)])
        if not (case / "sources.tsv").exists():
            write_case(
                self.data / graph, build_noise_parser().parse_args(noise.split()), self.seed, case
            )
        return case

    def grade_workspace(self, case: Path, workspace: Path) -> dict[str, float]:
        scores = workspace / "scores.tsv"
        run_aeke("export", workspace, scores)
        return grade_case(case, read_scores(scores))
