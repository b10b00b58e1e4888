"""How fast each format is read, from the file to the stored statements.

    python benchmarks/reading.py [--rows 1000000] [--only tsv nt] [--peers]

Each file is read in a process of its own, so that its peak memory is its own too.
"""

import argparse
import io
import multiprocessing
import re
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyoxigraph

from aeke import progress
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.formats.lines import join_bytes
from aeke.formats.reading import read_inputs
from aeke.formats.vocabulary import PREFIXES
from aeke.formats.writing import write_table
from aeke.store.location import Location
from aeke.store.schemas import TRIPLE_COLUMNS

FILES = ["tsv", "tsv.gz", "csv", "quoted.csv", "jsonl", "parquet", "xlsx", "nt", "nq", "ttl"]
# For each other format: the text before the rows, a row, and the text after them.
BINDING = '"%s": {"type": "uri", "value": "x:{%s}"}'
TEMPLATES = {
    "annotated.ttl": ("", "<x:{head}> <x:{relation}> <x:{tail}> {| <x:confidence> 0.5 |} .\n", ""),
    "ontology.ttl": (
        f"@prefix rdfs: <{PREFIXES['rdfs']}> . @prefix owl: <{PREFIXES['owl']}> .\n",
        "<x:{head}> rdfs:subClassOf"
        " [ owl:onProperty <x:{relation}> ; owl:someValuesFrom <x:{tail}> ] .\n",
        "",
    ),
    "kgtk": ("id\tnode1\tlabel\tnode2\n", "E{row}\t{head}\t{relation}\t{tail}\n", ""),
    "obo": ("format-version: 1.4\n", "[Term]\nid: {head}\nrelationship: {relation} {tail}\n", ""),
    "graphml": (
        '<graphml><key id="r" for="edge" attr.name="relation"/><graph>\n',
        '<edge source="{head}" target="{tail}"><data key="r">{relation}</data></edge>\n',
        "</graph></graphml>",
    ),
    "json": (
        '{"nodes": [], "links": [',
        '{"source": "{head}", "target": "{tail}", "type": "{relation}"},\n',
        '{"source": "a", "target": "b", "type": "r"}]}',
    ),
    "srj": (
        '{"head": {"vars": ["s", "p", "o"]}, "results": {"bindings": [',
        "{"
        + ", ".join(BINDING % pair for pair in zip("spo", TRIPLE_COLUMNS, strict=True))
        + "},\n",
        "{}]}}",
    ),
}
FILES += [*TEMPLATES, "openke", "zip", "tar.gz"]
SHEET_ROWS = 100_000  # a workbook takes long to write


def generate_graph(rows: int) -> pa.Table:
    """About 80 bytes a row, as FB15K-237 has."""
    random = np.random.default_rng(0)

    def draw_ids(prefix: str, distinct: int) -> pa.Array:
        numbers = pa.array(random.integers(distinct, size=rows)).cast(pa.string())
        return pc.binary_join_element_wise(prefix, numbers, "")

    head, tail = draw_ids("/m/0e", rows // 10), draw_ids("/m/0e", rows // 10)
    relation = draw_ids("/award/award_nominee/award_nominations./award_nomination/", 237)
    return pa.table({"head": head, "relation": relation, "tail": tail})


def write_template(file: Path, table: pa.Table, header: str, row: str, footer: str = "") -> None:
    """Write `row` for each row of `table`, with each {column} replaced by its value."""
    table = table.append_column("row", pa.array(np.arange(len(table))).cast(pa.string()))
    parts = re.split(r"\{(\w+)\}", row)
    cells = [table[part] if index % 2 else part for index, part in enumerate(parts)]
    lines = pc.binary_join_element_wise(*cells, "").chunks
    file.write_bytes(b"".join([header.encode(), *map(join_bytes, lines), footer.encode()]))


def write_openke(directory: Path, table: pa.Table) -> None:
    directory.mkdir()
    entities = pa.chunked_array([*table["head"].chunks, *table["tail"].chunks]).unique()
    names = {"head": entities, "tail": entities, "relation": table["relation"].unique()}
    for stem, values in ("entity2id", entities), ("relation2id", names["relation"]):
        rows = pa.table({"name": values})
        write_template(directory / f"{stem}.txt", rows, f"{len(rows)}\n", "{name}\t{row}\n")
    rows = pa.table({c: pc.index_in(table[c], names[c]).cast(pa.string()) for c in names})
    write_template(directory / "train2id.txt", rows, f"{len(rows)}\n", "{head} {tail} {relation}\n")


def write_file(file: Path, rows: int) -> None:
    table, name = generate_graph(rows), file.name.removeprefix("g.")
    if name in TEMPLATES:
        write_template(file, table, *TEMPLATES[name])
    elif name == "openke":
        write_openke(file, table)
    elif name in ("zip", "tar.gz"):
        write_file(file.with_name("g.tsv"), rows)
        kind = "zip" if name == "zip" else "gztar"
        shutil.make_archive(str(file.with_name("g")), kind, file.parent, "g.tsv")
    elif file.name == "g.quoted.csv":
        pyarrow.csv.write_csv(table, file)
    elif file.suffix == ".parquet":  # a fourth column, or it would not be converted at all
        table = table.append_column("confidence", pa.repeat(0.5, rows))
        write_table(table.to_reader(), Location.of(file))
    elif file.suffix in (".nt", ".nq", ".ttl"):
        with file.open("wb") as stream:
            for batch in table.to_batches(100_000):
                head, relation, tail = (
                    pc.binary_join_element_wise("<http://example.org", column, ">", "")
                    for column in batch.columns
                )
                literal = pc.binary_join_element_wise('"About ', batch["tail"], '"@en', "")
                tail = pc.if_else(np.arange(len(batch)) % 5 == 0, literal, tail)
                end = "<http://example.org/graph> .\n" if file.suffix == ".nq" else ".\n"
                stream.write(
                    join_bytes(pc.binary_join_element_wise(head, relation, tail, end, " "))
                )
    else:
        write_table(table.to_reader(), Location.of(file))


def read_with_aeke(file: Path) -> None:
    read_inputs(Inputs([file]), ReadConfig(), Location.of(file.with_name("out")))


def with_pandas(file: Path) -> None:
    frame = pd.read_csv(file, sep="\t", dtype=str, keep_default_na=False)
    frame.to_parquet(io.BytesIO(), compression="zstd")


def with_duckdb(file: Path) -> None:
    table = duckdb.connect(config={"threads": 1}).read_csv(str(file), sep="\t", all_varchar=True)
    table.write_parquet(str(file.with_name("duckdb.parquet")), compression="zstd")


def with_pyoxigraph(file: Path) -> None:
    deque(pyoxigraph.parse(path=file), 0)


PEERS = {
    "tsv": {"pandas, to Parquet": with_pandas, "DuckDB, to Parquet": with_duckdb},
    "nt": {"pyoxigraph, parsing only": with_pyoxigraph},
}


def measure_reader(read: Callable[[Path], None], file: Path) -> tuple[float, float, int]:
    """Seconds, CPU-seconds and peak MiB."""
    progress.set_reporter(progress.Silent())
    wall, cpu = time.perf_counter(), time.process_time()
    read(file)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return wall, cpu, int(peak) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=FILES, default=FILES)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    print("| file | reader | rows | rows a second | rows a CPU-second | peak MiB |")
    print("|" + " --- |" * 6)
    for name in arguments.only:
        rows = min(arguments.rows, SHEET_ROWS) if name == "xlsx" else arguments.rows
        readers = {"AEKE": read_with_aeke} | (PEERS.get(name, {}) if arguments.peers else {})
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory) / f"g.{name}"
            write_file(file, rows)
            for reader, read in readers.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    wall, cpu, peak = process.submit(measure_reader, read, file).result()
                rates = " | ".join(f"{round(rows / seconds, -3):,.0f}" for seconds in (wall, cpu))
                print(f"| {name} | {reader} | {rows:,} | {rates} | {peak} |", flush=True)


if __name__ == "__main__":
    main()
