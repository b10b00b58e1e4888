"""AEKE beside PyTorch-BigGraph, PyKEEN and pslpython on the same work, each on one thread.

    python -m benchmarks.peers --data DATA --peers VENV/bin/python [biggraph pykeen psl]

VENV has torchbiggraph==1.0.0, setuptools<80, pykeen==1.11.1 and pslpython==2.4.1. A rate is that
of the quicker of two epochs that follow a first, and MRR is that after the three.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

import aeke
from aeke.cli.text import print_table
from aeke.formats.reading import read_triples
from benchmarks.links_peers import PARTS

SOME = 500  # test links, for PyKEEN's slow ranking
HEADER = ("work", "peer", "unit", "ours", "theirs", "ratio", "quality", "GiB", "of the limit")
Figures = dict[str, Any]


def measure_command(*command: Any) -> Figures:
    """The JSON on a command's last line, and the peak memory of all its processes together."""
    one_thread, peak = os.environ | {"OMP_NUM_THREADS": "1"}, 0
    with tempfile.TemporaryFile() as out:
        process = psutil.Popen([*map(str, command)], stdout=out, env=one_thread)
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_full_info().pss for one in tree))
            time.sleep(0.2)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        out.seek(0)
        last = out.read().splitlines()[-1]
    return {"peak_gib": peak / 2**30} | json.loads(last[last.index(b"{") :])


def arithmetic_limit(size: int = 2048) -> float:
    """Operations a second on one core, in the best of some large float32 matrix products."""
    torch.set_num_threads(1)
    square, times = torch.rand(size, size), []
    for _ in range(8):
        began = time.process_time()
        square @ square
        times.append(time.process_time() - began)
    return 2 * size**3 / min(times)


def lay_out(graph: Path, directory: Path) -> None:
    """The three parts as plain TSV, less the links that no model could have learnt the ends of."""
    known: set[str] = set()
    for part in PARTS:
        columns = read_triples(next(graph.glob(f"{part}.tsv*"))).columns[:3]
        links = list(zip(*(column.to_pylist() for column in columns), strict=True))
        known = known or {name for link in links for name in link}
        lines = ["\t".join(link) + "\n" for link in links if known.issuperset(link)]
        (directory / f"{part}.tsv").write_text("".join(lines))
    (directory / "some.tsv").write_text("".join(lines[:: 1 + len(lines) // SOME]))
    aeke.prepare_graph(directory / "train.tsv", directory / "workspace")


def build_row(
    work: str, peer: str, unit: str, quality: str, *pair: Figures, share: float = 0
) -> tuple:
    aeke_result, peer_result = (figures[unit] for figures in pair)
    ratio = aeke_result / peer_result if "_per_" in unit else peer_result / aeke_result
    quality = quality or "MRR {:.3f} against {:.3f}".format(*(figures["mrr"] for figures in pair))
    memory = "{:.2f} against {:.2f}".format(*(figures["peak_gib"] for figures in pair))
    amounts = round(aeke_result, 1), round(peer_result, 1), f"{ratio:.1f}x"
    return work, peer, unit, *map(str, amounts), quality, memory, f"{share:.0%}" if share else None


def compare_links(parts: list[str], python: Path, directory: Path, limit: float) -> Iterator[tuple]:
    def measure_both(work: str) -> tuple[Figures, Figures]:
        aeke_result = measure_command(
            sys.executable, "-m", "benchmarks.links_speed", work, directory
        )
        return aeke_result, measure_command(
            python, Path(__file__).with_name("links_peers.py"), work, directory
        )

    rate = "triples_per_cpu_second", ""
    if "biggraph" in parts:
        results = measure_both("biggraph")
        training, ranking = results[0]["flops"] / limit, results[0]["ranking_flops"] / limit
        yield build_row("train ComplEx", "BigGraph", *rate, *results, share=training)
        yield build_row("rank", "BigGraph", "ranking_cpu_seconds", "", *results, share=ranking)
        aeke_mrr, peer_mrr = (f"{figures['mrr']:.5f}" for figures in measure_both("evaluator"))
        print(f"On the same scores, MRR is {aeke_mrr} by our evaluator and {peer_mrr} by PyKEEN's.")
    if "pykeen" in parts:
        results = measure_both("pykeen")
        yield build_row(
            "train TransE", "PyKEEN", *rate, *results, share=results[0]["flops"] / limit
        )


def compare_psl(data: Path, python: Path, directory: Path, entities: int) -> tuple:
    """Grounding and solving on a part of NELL-995. The peer's time includes the start of Java."""
    options = "--data", data, "--work", directory, "--peers", python, "--entities", entities
    results = measure_command(sys.executable, "-m", "benchmarks.refine_peers", "psl", *options)
    quality = f"truth values within {max(results['truth_gaps'].values()):.3f}"
    work = f"PSL-KGI, {results['atoms']:,} atoms"
    return build_row(work, "pslpython", "cpu_seconds", quality, results["ours"], results["psl"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["biggraph", "pykeen", "psl"])
    parser.add_argument("--data", type=Path, required=True, help="a folder of graphs")
    parser.add_argument("--peers", type=Path, required=True, help="their Python")
    parser.add_argument("--psl", type=Path, help="that of pslpython, if it is another")
    parser.add_argument("--graph", default="fb15k-237", help="for link prediction")
    parser.add_argument("--entities", type=int, default=5000, help="heads, in the sample for psl")
    asked = parser.parse_args()
    limit = arithmetic_limit()
    print(f"One core's arithmetic limit: {limit / 1e9:.0f} GFLOPS.", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        lay_out(asked.data / asked.graph, Path(directory))
        rows = [*compare_links(asked.parts, asked.peers, Path(directory), limit)]
        if "psl" in asked.parts:
            rows.append(
                compare_psl(asked.data, asked.psl or asked.peers, Path(directory), asked.entities)
            )
    print_table([HEADER, *rows])


if __name__ == "__main__":
    main()
