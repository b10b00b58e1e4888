"""Write a synthetic graph: triples.tsv, types.tsv and attributes.tsv, without headers.

python -m benchmarks.synthetic --triples 2400000 --out graph
"""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from aeke.evaluation.synthetic import GraphShape, SyntheticGraph

PLAIN = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


def write_graph(shape: GraphShape, out: Path) -> dict[str, int]:
    """Returns the rows of each file."""
    graph = SyntheticGraph(shape)
    out.mkdir(parents=True, exist_ok=True)
    tables = {
        "types": graph.stream_types(),
        "attributes": graph.stream_attributes(),
        "triples": graph.stream_triples(),
    }
    return {name: _write_batches(batches, out / f"{name}.tsv") for name, batches in tables.items()}


def _write_batches(batches: Iterator[pa.RecordBatch], path: Path) -> int:
    first, rows, partial = next(batches), 0, path.with_suffix(".partial")
    with csv.CSVWriter(partial, first.schema, write_options=PLAIN) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            rows += len(batch)
    partial.rename(path)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, required=True)
    parser.add_argument("--entities", type=int, help="by default 0.34 a triple, as in NELL")
    parser.add_argument("--relations", type=int, default=200)
    parser.add_argument("--hub", type=int, default=0, help="triples that share one tail")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True)
    options = vars(parser.parse_args())
    out = options.pop("out")
    print(write_graph(GraphShape(**options), out))


if __name__ == "__main__":
    main()
