"""The AEKE paper's Tables 2, 3 and 4 and Figures 5 and 6, beside the figures that it prints.

    python -m benchmarks.tables --data DATA --work WORK [PART ...]

The parts are table2, table3, table4, figure5 and figure6. Each cell is kept in WORK, so a run goes
on where the last one stopped. The tables are printed as Markdown, and the figures drawn into WORK.
In table3, "default@27" or "complex@27" is that scoring function trained with `--epochs 27`.
Left out, for want of an implementation: EARL, TTMF, CAGED, NoiGAN, CrossVal, RGCN and RGHAT.
"""

import argparse
import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from benchmarks.harness import Cases, build_case_parser
from benchmarks.paper import GRAPHS, VARIANTS

CUTS = range(1, 6)
RANKS = ("mrr", "hits@1", "hits@3", "hits@10")
PLAIN = ("transe", "complex", "distmult")
SWEEPS = {
    "margin": (0.1, 0.5, 1.0, 2.0),
    "global_weight": (0.001, 0.1, 10.0, 1000.0),
    "attribute_weight": (0.001, 0.1, 10.0, 1000.0),
}


@dataclass(frozen=True)
class Part:
    task: str  # a function of table_cells.py
    methods: tuple[str, ...]
    graphs: tuple[str, ...] = GRAPHS
    rates: tuple[float, ...] = (0.05,)


PARTS = {
    "table2": Part("detection", ("default", "aeke", "ckrl", *PLAIN, "simple", "tucker")),
    "table3": Part(
        "completion",
        ("default", "aeke", "ckrl", *PLAIN, "simple", "tucker", "conve"),
        rates=(0.0, 0.05, 0.15),
    ),
    "table4": Part(
        "detection",
        (*(m + way for m in PLAIN for way in ("", "-attributes")), "aeke-no-attributes", "aeke"),
        GRAPHS[:1],
    ),
    "figure5": Part("completion", ("aeke", *(f"aeke-{v}" for v in VARIANTS if v != "whole"))),
    "figure6": Part("completion", tuple(f"aeke-{s}={v}" for s in SWEEPS for v in SWEEPS[s])),
}


def read_published() -> dict[tuple[str, str, float, str], list[float]]:
    lines = Path(__file__).with_name("published.csv").read_text().splitlines()
    return {
        (f"table{table}", graph, float(rate), method): list(map(float, figures))
        for table, graph, rate, method, *figures in csv.reader(n for n in lines if n[0] != "#")
    }


def measure_cells(
    part: Part, asked: argparse.Namespace
) -> Iterator[tuple[str, str, float, str, dict]]:
    """The paper says `slot` noise, and its detection figures match `uniform`: both are run."""
    cases, detects = Cases.from_arguments(asked), part.task == "detection"
    kinds = asked.noise or (("uniform", "slot") if detects else ("slot",))
    named = asked.methods or part.methods
    methods = [m for m in named if (m if detects else m.partition("@")[0]) in part.methods]
    grid = product(asked.graphs or part.graphs, kinds, asked.rates or part.rates, methods)
    for graph, kind, rate, method in grid:
        noise = f"{kind} --rate {rate}" + ("" if detects else " --part train")
        kept = (
            cases.work / "cells" / f"{part.task}_{graph}_{kind}_{rate}_{cases.seed}_{method}.json"
        )
        if not kept.exists() and not asked.show:
            from benchmarks import table_cells

            results = getattr(table_cells, f"measure_{part.task}")(
                cases, graph, cases.create_case(graph, noise), method
            )
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(json.dumps(results))
        if kept.exists():
            yield graph, kind, rate, method, json.loads(kept.read_text())


def print_table(name: str, part: Part, results: list[tuple[str, str, float, str, dict]]) -> None:
    def join_figures(figures: list[float]) -> str:
        return " ".join(f"{figure:.3f}".removeprefix("0") for figure in figures)

    detects, papers = part.task == "detection", read_published()
    measures = ["Precision at 1% to 5%", "Recall"] if detects else ["MRR, Hits@1, 3, 10"]
    header = ["Graph", "Noise", "Method", *measures, *(f"Paper's {m}" for m in measures)]
    print(f"\n## {name}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for graph, kind, rate, method, cell in results:
        measured = (
            [cell[f"p@{cut}%"] for cut in CUTS] if detects else [cell[rank] for rank in RANKS]
        )
        columns = []
        for figures in measured, papers.get((name, graph, rate, method), []):
            columns.append(join_figures(figures))
            if detects:  # the errors found in k% of the triples, over all the errors
                columns.append(
                    join_figures([p * (index + 1) / 100 / rate for index, p in enumerate(figures)])
                )
        print(f"| {' | '.join([graph, f'{rate:.0%} {kind}', method, *columns])} |")


def draw_chart(file: Path, results: list[tuple[str, str, float, str, dict]]) -> None:
    """A bar for each cell's MRR."""
    longest, shapes = max(cell["mrr"] for *_, cell in results), []
    for index, (graph, _, _, method, cell) in enumerate(results):
        y, width = 20 * index + 4, round(300 * cell["mrr"] / longest)
        shapes += [
            f'<text x="4" y="{y + 12}">{graph}, {method}</text>',
            f'<rect x="300" y="{y}" width="{width}" height="16" fill="steelblue"/>',
            f'<text x="{304 + width}" y="{y + 12}">MRR {cell["mrr"]:.3f}</text>',
        ]
    style = "font: 13px sans-serif; background: white"
    size = f'width="690" height="{20 * len(results) + 4}" style="{style}"'
    file.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(shapes)}</svg>\n')


def main() -> None:
    parser = build_case_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    for option, kind in ("graphs", str), ("methods", str), ("noise", str), ("rates", float):
        parser.add_argument(f"--{option}", nargs="+", type=kind, help="only these")
    parser.add_argument("--show", action="store_true", help="run nothing: show the finished cells")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in asked.parts:
        results = list(measure_cells(PARTS[name], asked))
        print_table(name, PARTS[name], results)
        if name.startswith("figure") and results:
            draw_chart(asked.work / f"{name}.svg", results)


if __name__ == "__main__":
    main()
