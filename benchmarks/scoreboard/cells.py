"""The scoreboard's cells, and how each is measured through the command line."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import harness
from benchmarks.grader import datasets
from benchmarks.grader.metrics import Scores, grade_case, grade_labels, read_scores, round_metrics

PLANTED_GRAPHS = ("fb15k-237", "db15k", "yago15k", "wn18rr", "nell-995")
PLANTED_NOISES = ("slot", "slot --replace", "uniform", "mixed")
LABELLED_GRAPHS = (
    "glottolog-fixes",
    "wordnet-fixes",
    "pharmacotherapy",
    "text2kg-wikidata",
    "kgeval-nell",
    "nell-995",
)


@dataclass(frozen=True)
class Cell:
    """One audit.

    Args:
        section: planted, realistic, labelled, clean or links.
        graph: a data set's directory name.
        variant: the grader's noise arguments; in `clean`, the stem of one file to audit alone;
            in `links`, a model to train, or "audit" for the default audit's embeddings.
    """

    section: str
    graph: str
    variant: str = ""

    @property
    def name(self) -> str:
        return f"{self.section}/{self.graph} {self.variant}".strip()


# Graphs and generators that are excluded from tuning. The stored baseline predates them.
HELD_OUT_CELLS = tuple(
    Cell("realistic", graph, kind)
    for graph in ("codex-s", "yago3-37k")
    for kind in ("near2", "confused2", "batch2")
)
CELLS = (
    *(Cell("planted", graph, noise) for graph in PLANTED_GRAPHS for noise in PLANTED_NOISES),
    *(
        Cell("realistic", graph, kind)
        for graph in ("db15k", "yago15k")
        for kind in ("near", "confused", "batch")
    ),
    Cell("realistic", "fb15k-237", "confused"),
    Cell("realistic", "codex-s", "labelled"),
    *HELD_OUT_CELLS,
    *(Cell("labelled", graph) for graph in LABELLED_GRAPHS),
    *(Cell("clean", "slices", stem) for stem in ("films", "codex-people", "first10k")),
    Cell("clean", "emapa"),
    Cell("links", "codex-s", "audit"),
    Cell("links", "codex-s", "complex"),
    Cell("links", "fb15k-237", "audit"),
)
SUBSET = {
    "planted/db15k slot",
    "planted/yago15k slot --replace",
    "planted/wn18rr mixed",
    "planted/nell-995 uniform",
    "realistic/db15k near",
    "realistic/db15k confused",
    "realistic/db15k batch",
    "realistic/codex-s labelled",
    "labelled/glottolog-fixes",
    "labelled/pharmacotherapy",
    "labelled/text2kg-wikidata",
    "clean/slices films",
    "clean/slices codex-people",
    "clean/slices first10k",
    "links/codex-s audit",
}


def prepare_inputs(cases: harness.Cases, cell: Cell) -> list[Path]:
    """Return the cell's triple files, planting errors where it has any."""
    directory = cases.data / cell.graph
    match cell.section:
        case "planted" | "realistic":
            return [cases.create_case(cell.graph, cell.variant) / "triples.tsv"]
        case "links":
            return [directory / "train.tsv.gz"]
        case "clean" if cell.variant:
            return [directory / f"{cell.variant}.tsv.gz"]
        case _:
            return datasets.find_triple_files(directory)


def ablate_sources(
    grade: Callable[[Scores], dict[str, float]], scores: Scores, metric: str
) -> dict[str, Any]:
    """Return the metrics, with `gains`: what `metric` loses without each source's term."""
    metrics = grade(scores)
    gains = {
        name: metrics[metric] - grade(scores.omit_source(name))[metric]
        for name, term in scores.terms.items()
        if term.any()
    }
    return metrics | {"gains": round_metrics(gains)}


def measure_cell(cases: harness.Cases, cell: Cell, python: Path | None) -> dict[str, Any]:
    """Run the cell with the `aeke` that `python` imports. Return its metrics and its cost."""
    directory, paths = cases.data / cell.graph, prepare_inputs(cases, cell)
    with TemporaryDirectory(dir=cases.work) as scratch:
        workspace, config = Path(scratch, "workspace"), Path(scratch, "config.toml")
        options = [*paths, *datasets.get_side_file_options(directory), "--out", workspace]
        if cell.variant != "audit":  # embeddings and repairs do not change the confidences
            config.write_text("repairs = false\n")
            options += ["--epochs", "0", "--config", config]
        summary, cost = harness.run_aeke("audit", *options, python=python)
        metrics = {"anomaly_rate": summary["anomaly_rate"]}
        if cell.section == "links":
            if cell.variant != "audit":
                _, cost = harness.run_aeke(
                    "train", workspace, "--model", cell.variant, python=python
                )
            links = "--links", directory / "test.tsv.gz", "--known", directory / "valid.tsv.gz"
            ranks, _ = harness.run_aeke("evaluate", workspace, *links, python=python)
            metrics |= round_metrics({"mrr": ranks["mrr"]})
        else:
            queue_path = Path(scratch, "queue.parquet")
            harness.run_aeke("export", workspace, queue_path, "--what", "queue", python=python)
            queue = read_scores(queue_path)
            if cell.section == "labelled":
                labels = datasets.read_labels(directory / "labels.tsv.gz")
                metrics |= ablate_sources(partial(grade_labels, labels), queue, "auc")
            elif cell.section == "clean":
                metrics |= round_metrics({"flagged_share": queue.flagged.mean()})
            else:
                metrics |= ablate_sources(partial(grade_case, paths[0].parent), queue, "p@5%")
    digest = datasets.compute_digest(directory, paths)
    return metrics | {"cpu_seconds": cost.cpu_seconds, "peak_gib": cost.peak_gib, "input": digest}
