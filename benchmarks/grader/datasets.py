"""Read a data set directory: gzipped TSV files without headers.

Triples are in `train`, `valid` and `test`, or in `triples`. `literals`, `attributes`, `types`,
`names` and `labels` are optional.
"""

import gzip
import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

type Triple = tuple[str, str, str]

SPLITS = ("train", "valid", "test")
# DB15K's rdf:type rows are mostly false at the source, so they cannot be graded as true.
EXCLUDED_RELATION = "rdf:type"


def read_rows(path: Path) -> Iterator[list[str]]:
    """Yield the cells of each line of `path`, which may be gzipped."""
    open_text = gzip.open if path.suffix == ".gz" else open
    with open_text(path, "rt", encoding="utf-8", newline="\n") as lines:
        yield from (line.removesuffix("\n").split("\t") for line in lines)


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    open_text = gzip.open if path.suffix == ".gz" else open
    with open_text(path, "wt", encoding="utf-8", newline="\n") as file:
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)


def read_triples(path: Path) -> list[Triple]:
    return [(row[0], row[1], row[2]) for row in read_rows(path)]


def read_labels(path: Path) -> dict[Triple, bool]:
    """Map each labelled triple to whether it is true."""
    return {(row[0], row[1], row[2]): row[3] == "1" for row in read_rows(path)}


def find_triple_files(directory: Path) -> list[Path]:
    paths = [path for name in (*SPLITS, "triples") for path in directory.glob(f"{name}.[ct]sv.gz")]
    if not paths:
        raise SystemExit(f"{directory} has no train, valid, test or triples file (.tsv.gz)")
    return paths


def load_splits(directory: Path) -> dict[str, set[Triple]]:
    """Return the true triples by split. A graph without splits is divided 90/5/5 by hash."""
    splits: dict[str, set[Triple]] = {name: set() for name in SPLITS}
    bucket_splits = ("valid", "test", *["train"] * 18)
    for path in find_triple_files(directory):
        name = path.name.partition(".")[0]
        for triple in read_triples(path):
            if triple[1] != EXCLUDED_RELATION:
                bucket = zlib.crc32("\t".join(triple).encode()) % len(bucket_splits)
                splits[name if name in splits else bucket_splits[bucket]].add(triple)
    return splits


def get_side_file_options(directory: Path) -> list[str | Path]:
    """Return the options that pass the side files in `directory` to `aeke audit`."""
    stems = {
        "--attributes": ("literals", "attributes"),
        "--types": ("types",),
        "--names": ("names",),
    }
    options: list[str | Path] = []
    for option, names in stems.items():
        paths = [path for name in names for path in directory.glob(f"{name}.tsv.gz")]
        options += [option, paths[0]] if paths else []
    return options


def compute_digest(directory: Path, triple_files: Sequence[Path] = ()) -> str:
    """Return a digest of the rows that an audit reads, whatever their order and compression.

    They are those of the side files in `directory`, and of `triple_files` or else its own triples.
    """
    paths = [
        *(triple_files or find_triple_files(directory)),
        *get_side_file_options(directory)[1::2],
    ]
    rows = sorted({"\t".join(row) for path in paths for row in read_rows(Path(path))})
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:12]
