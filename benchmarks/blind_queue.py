"""Judge the start of a queue blind, shuffled among as many random triples.

    python -m benchmarks.blind_queue draw WORKSPACE SHEET.tsv
    python -m benchmarks.blind_queue count WORKSPACE SHEET.tsv

`draw` writes the sheet. A judge who has not seen the scores fills in `verdict` with true,
false or unsure. `count` adds the column `drawn_from`, and prints the verdicts of each half.
"""

import argparse
import csv
import random
from collections import Counter
from pathlib import Path

import aeke

SIZE, PARTS = 50, ("head", "relation", "tail")


def draw_triples(workspace: Path) -> dict[tuple[str, ...], str]:
    """Each triple, and where it was drawn from."""
    queue, rng = aeke.open(workspace).queue().select(PARTS), random.Random(0)
    indices = [*range(SIZE), *rng.sample(range(SIZE, len(queue)), SIZE)]
    rng.shuffle(indices)
    rows = zip(queue.take(indices).to_pylist(), indices, strict=True)
    return {tuple(row.values()): "queue" if index < SIZE else "random" for row, index in rows}


def write_sheet(sheet: Path, rows: list[dict[str, str]]) -> None:
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("draw", "count"))
    parser.add_argument("workspace", type=Path)
    parser.add_argument("sheet", type=Path)
    arguments = parser.parse_args()
    drawn = draw_triples(arguments.workspace)
    if arguments.action == "draw":
        if arguments.sheet.exists():
            raise SystemExit(f"{arguments.sheet} exists, and may hold verdicts.")
        write_sheet(
            arguments.sheet, [dict(zip(PARTS, row, strict=True), verdict="") for row in drawn]
        )
        return
    with arguments.sheet.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    rows = [row | {"drawn_from": drawn[tuple(row[part] for part in PARTS)]} for row in rows]
    write_sheet(arguments.sheet, rows)
    print(sorted(Counter((row["drawn_from"], row["verdict"]) for row in rows).items()))


if __name__ == "__main__":
    main()
