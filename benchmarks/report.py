"""The report's size, the time to write it, and the time until Chromium shows its first suspect.

python -m benchmarks.report WORKSPACE [--made-up TRIPLES]

With --made-up, the workspace is first filled with a synthetic graph of that size, named as Wikidata
is. Its scores are random, and every suspect has as much text and as many triples as a real one can.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from playwright.sync_api import Browser, sync_playwright

import aeke
from aeke.evaluation.synthetic import GraphShape, SyntheticGraph
from aeke.report import suspects
from aeke.store.location import Location
from aeke.store.manifest import Output
from aeke.store.metadata import ScoreMetadata
from aeke.store.schemas import SCORES
from aeke.store.workspace import Workspace

RUNS = 5
NO_CALLS_HOME = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]
IRI, LABEL = "http://www.wikidata.org/entity/", "The label of the entity "
REASON = "A reason for doubt. " * 60
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    names = os.environ.get("AEKE_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        raise FileNotFoundError("Put Chromium on PATH, or its path in AEKE_CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=NO_CALLS_HOME)


def measure_page(browser: Browser, file: Path) -> dict[str, float]:
    """Seconds to open the suspects in a new profile, to search them, and to give a verdict."""
    with browser.new_context() as profile:
        page, seconds = profile.new_page(), {}
        for name, step in {
            "open": lambda: page.goto(f"{file.as_uri()}#view=suspects"),
            "verdict": lambda: page.keyboard.press("f"),
            "search": lambda: page.fill("[name=q]", "1"),
        }.items():
            began = time.perf_counter()
            step()
            page.wait_for_selector("#detail .subject")
            page.evaluate(PAINTED)
            seconds[name] = time.perf_counter() - began
        return seconds


def generate_workspace(workspace_path: str, size: int) -> None:
    def after(start: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.binary_join_element_wise(start, column.cast(pa.string()), "")

    graph = pa.Table.from_batches(SyntheticGraph(GraphShape(size)).stream_triples())
    ids = pa.chunked_array([pc.unique(pa.chunked_array(graph[0].chunks + graph[2].chunks))])
    names = pa.table({"id": after(IRI, ids), "label": after(LABEL, ids)})
    triples = pa.table([after(IRI, column) for column in graph.columns], graph.column_names)
    manifest = aeke.prepare_graph(triples, workspace_path, names=names).manifest

    def score(directory: Location) -> Output:
        files, rng = [], np.random.default_rng(0)
        for shard in manifest.iter_shards("triples", ["id"]):
            confidence = rng.beta(2, 0.1, len(shard))
            flagged = confidence < 0.6
            told = (pc.if_else(flagged, text, None) for text in ("slot", REASON))
            files.append(directory / f"{len(files):06d}.parquet")
            files[-1].write_parquet(
                pa.table([shard["id"], confidence, flagged, *told], schema=SCORES)
            )
        return Output({"scores": files}, ScoreMetadata(anomaly_rate=0.05, flagged=size // 20))

    workspace = Workspace.open(workspace_path)
    workspace.publish(manifest.with_stage("score", workspace.run_stage("made-up", score)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("--made-up", type=int, metavar="TRIPLES")
    arguments = parser.parse_args()
    if arguments.made_up:
        # Context triples replace the evidence for and against, which random scores lack.
        suspects.MAX_CONTEXT_TRIPLES += suspects.MAX_EVIDENCE_TRIPLES
        if not Path(arguments.workspace).exists():
            generate_workspace(arguments.workspace, arguments.made_up)
    result = aeke.open(arguments.workspace)
    with tempfile.TemporaryDirectory() as directory:
        file, began = Path(directory, "report.html"), time.perf_counter()
        result.report(file)
        figures = {
            "triples": result.info()["triples"],
            "megabytes": round(file.stat().st_size / 1e6, 2),
            "write_seconds": round(time.perf_counter() - began, 1),
            "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        }
        with launch_chromium() as browser:
            runs = [measure_page(browser, file) for _ in range(RUNS)]
    for name in runs[0]:
        figures[f"{name}_seconds"] = round(statistics.median(run[name] for run in runs), 2)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
