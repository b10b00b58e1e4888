"""What a refresh costs, and what ten nights of it lose against a fresh audit.

precision: errors are planted in a graph, and a part of it is held back, half as whole entities and
half as single triples. That part arrives over ten nights, each of which also removes some triples.
cost: one such night on any file of triples, against a default audit of it.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.harness import Cases, build_case_parser, run_aeke

ADDED, REMOVED = 0.008, 0.002  # of the graph, each night
PARTS = ["head", "relation", "tail"]
SIDE_FILES = {"attributes": ("attributes", "literals"), "types": ("types",), "names": ("names",)}


def read_table(file: Path) -> pa.Table:
    literal = csv.ParseOptions(delimiter="\t", quote_char=False)
    text = csv.ConvertOptions(column_types=dict.fromkeys(PARTS, pa.string()))
    return csv.read_csv(file, csv.ReadOptions(column_names=PARTS), literal, text)


def format_lines(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*(table[part] for part in PARTS), "\t")


def split_snapshots(triples: Path, directory: Path, nights: int, seed: int) -> None:
    """Write first.tsv, last.tsv, and each night's add-N.tsv and remove-N.tsv."""
    table, rng = read_table(triples), np.random.default_rng(seed)
    ends = pa.concat_arrays([table[end].combine_chunks() for end in ("head", "tail")])
    ends = ends.dictionary_encode().indices.to_numpy().reshape(2, -1)
    degree, each = np.bincount(ends.ravel()), int(ADDED * len(table))
    # An entity's triples arrive with it. No hub is new: it would be a whole night's change.
    order = rng.permutation(np.flatnonzero(degree <= each // 10))
    born = np.zeros(len(degree), int)
    born[order] = np.maximum(nights - np.cumsum(degree[order]) // (each // 2), 0)
    arrives, leaves = born[ends].max(axis=0), np.zeros(len(table), int)
    for number in range(1, nights + 1):
        missing = each - np.count_nonzero(arrives == number)
        free = rng.permutation(np.flatnonzero(arrives + leaves == 0))
        arrives[free[:missing]] = number
        leaves[free[missing:][: int(REMOVED * len(table))]] = number
    files = {"first": arrives == 0, "last": leaves == 0}
    for number in range(1, nights + 1):
        files |= {f"add-{number}": arrives == number, f"remove-{number}": leaves == number}
    directory.mkdir(parents=True, exist_ok=True)
    for name, chosen in files.items():
        lines = format_lines(table.filter(chosen)).to_pylist()
        (directory / f"{name}.tsv").write_text("".join(f"{line}\n" for line in lines), "utf-8")


def get_edit_options(directory: Path, number: int) -> list[Any]:
    return [
        "--add",
        directory / f"add-{number}.tsv",
        "--remove",
        directory / f"remove-{number}.tsv",
    ]


def compute_precisions(workspace: Path, errors: Path, first: Path) -> dict[str, float]:
    """P@5% among all the triples, and among those that the first version lacked."""
    from aeke import open as open_workspace

    ranked = format_lines(open_workspace(workspace).scores())
    false, old = (
        pc.is_in(ranked, format_lines(read_table(file))).to_numpy() for file in (errors, first)
    )
    among = {"all": false, "added": false[~old]}
    return {name: round(float(some[: len(some) // 20].mean()), 4) for name, some in among.items()}


def measure_precision(cases: Cases, graph: str, noise: str, nights: int, audit_only: bool) -> dict:
    case = cases.create_case(graph, noise)
    split_snapshots(case / "triples.tsv", case / "nights", nights, cases.seed)
    (case / "quick.toml").write_text("repairs = false\n[train]\nepochs = 0\n")  # the same scores
    options: list[Any] = ["--config", case / "quick.toml"]
    for option, stems in SIDE_FILES.items():
        for file in (cases.data / graph / f"{stem}.tsv.gz" for stem in stems):
            options += [f"--{option}", file] * file.exists()
    for name in ("first", "last"):
        if not (case / name / "log").exists():
            run_aeke("audit", case / f"nights/{name}.tsv", "--out", case / name, *options)
    if audit_only:
        return {}
    refreshed = copy_workspace(case / "first", case / "refreshed")
    for number in range(1, nights + 1):
        run_aeke("refresh", refreshed, *get_edit_options(case / "nights", number))
    graded = case / "errors.tsv", case / "nights/first.tsv"
    return {
        "refreshed": compute_precisions(refreshed, *graded),
        "fresh": compute_precisions(case / "last", *graded),
    }


def measure_cost(triples: Path, work: Path, seed: int) -> dict:
    split_snapshots(triples, work / "nights", 1, seed)
    spent = work / "audit.json"
    if not spent.exists():
        audit = run_aeke("audit", work / "nights/first.tsv", "--out", work / "first")[1]
        spent.write_text(json.dumps(vars(audit)))
    results = {"audit": json.loads(spent.read_text())}
    ways = {"changes": get_edit_options(work / "nights", 1), "snapshot": [work / "nights/last.tsv"]}
    for name, given in ways.items():
        told, refresh = run_aeke("refresh", copy_workspace(work / "first", work / name), *given)
        stages = {stage: facts["seconds"] for stage, facts in told["stages"].items()}
        results[name] = vars(refresh) | {"rescored": told["refresh"]["rescored"], "stages": stages}
    return results


def copy_workspace(workspace: Path, to: Path) -> Path:
    shutil.rmtree(to, ignore_errors=True)
    return shutil.copytree(workspace, to, ignore=shutil.ignore_patterns("cache"))


def main() -> None:
    parser = build_case_parser(__doc__)
    parser.add_argument("measure", choices=["precision", "cost"])
    parser.add_argument("--graph", default="fb15k-237")
    parser.add_argument("--noise", default="slot")
    parser.add_argument("--nights", type=int, default=10)
    parser.add_argument("--audit-only", action="store_true", help="stop before the first night")
    parser.add_argument("--triples", type=Path, help="for cost: a TSV with no header")
    given = parser.parse_args()
    if given.measure == "cost":
        print(json.dumps(measure_cost(given.triples, given.work, given.seed)))
    else:
        settings = given.graph, given.noise, given.nights, given.audit_only
        print(json.dumps(measure_precision(Cases.from_arguments(given), *settings)))


if __name__ == "__main__":
    main()
