"""How often an error's repairs include the triple that it replaced, or start with deletion.

    python -m benchmarks.links_repairs --data DATA --work WORK ["GRAPH/NOISE [--replace]" ...]

An error that is not flagged has no repairs, and counts as a miss.
"""

import csv
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.harness import Cases, build_case_parser, run_aeke

PARTS = ("head", "relation", "tail")
DELETION = "\t\t"  # its three new parts are empty


def read_rows(file: Path) -> list[dict[str, str]]:
    with file.open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def measure_repairs(cases: Cases, graph: str, noise: str) -> dict[str, object]:
    case = cases.create_case(graph, noise)
    workspace = case / "repairs"
    info, _ = run_aeke("audit", case / "triples.tsv", "--out", workspace)
    run_aeke("export", workspace, case / "top.tsv", "--top", round(info["triples"] / 100))
    run_aeke("export", workspace, case / "repairs.tsv", "--what", "repairs")
    errors, sources = ((case / f"{n}.tsv").read_text().splitlines() for n in ("errors", "sources"))
    source_of, proposed = dict(zip(errors, sources, strict=True)), defaultdict(list)
    for row in read_rows(case / "repairs.tsv"):
        suspect, repaired = ("\t".join(row[new + p] for p in PARTS) for new in ("", "new_"))
        proposed[suspect].append(repaired)
    top = {"\t".join(row[part] for part in PARTS) for row in read_rows(case / "top.tsv")}
    seconds = info["stages"]["repairs"]["seconds"]
    figures: dict[str, Any] = {"graph": graph, "noise": noise, "seconds": seconds}
    for name, suspects in ("top_1%", top), ("flagged", set(proposed)):
        true_errors = suspects & set(source_of)
        recalls = {
            f"among_{top_count}": round(
                sum(source_of[e] in proposed[e][:top_count] for e in true_errors)
                / len(true_errors),
                3,
            )
            for top_count in (1, 3)
        }
        deletion_count = sum(proposed[error][:1] == [DELETION] for error in true_errors)
        figures[name] = {"errors": len(true_errors)} | recalls
        figures[name]["deletion_first"] = round(deletion_count / len(true_errors), 3)
    return figures


def main() -> None:
    parser = build_case_parser(__doc__)
    parser.add_argument("runs", nargs="*", default=["fb15k-237/slot --replace", "fb15k-237/slot"])
    arguments = parser.parse_args()
    for run in arguments.runs:
        print(
            json.dumps(measure_repairs(Cases.from_arguments(arguments), *run.split("/"))),
            flush=True,
        )


if __name__ == "__main__":
    main()
