"""Download the five graphs of the planted table from their origins, and convert them.

    python -m benchmarks.fetch DATA [GRAPH ...] [--mirror URL]

Each graph becomes a directory of DATA, in the layout of `benchmarks.grader.datasets`. Its digest is
compared with that of the data on which the scoreboard's baseline was measured. A mirror has the
layout OWNER/REPOSITORY/REVISION/PATH, and may be a file:// URL.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from benchmarks.grader.datasets import SPLITS, compute_digest, write_rows

type Rows = Sequence[Sequence[str]]

GITHUB = "https://raw.githubusercontent.com"
OPENKE = "thunlp/OpenKE/64c4ec8157abfc39112772e9825a349091da45f1/benchmarks"
KG_BERT = "yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973/data"
NATIVE = "zjukg/NATIVE/c72291c3d571b36c754897935d21718aa4568fe7/benchmarks"
TKRL = "XiwenLuo2003/TKRL_Reproduction/0831313236fecf62fe3410a6b511dc916a78c4b9/data"
LITERAL_KGS = "sapkotaruz11/Literal_KGs/04163da895e772d8e9b42951fa9be998e0c13d95"
SYNSETS = "villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5"
MMKB = "mniepert/mmkb/dc1c89cac110ddbb9944d6ed5ab2b3c2339d320c"
MMKB_2018 = "mniepert/mmkb/984182b5090a165c012bc4bf523a8e9794f91aa6"
TIMEOUT_SECONDS = 120

PREFIXES = {
    "http://dbpedia.org/resource/": "",
    "http://yago-knowledge.org/resource/": "",
    "http://rdf.freebase.com/ns/": "",
    "http://dbpedia.org/ontology/": "dbo:",
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#": "rdf:",
    "http://www.w3.org/2000/01/rdf-schema#": "rdfs:",
    "http://www.w3.org/2002/07/owl#": "owl:",
    "http://purl.org/dc/terms/": "dc:",
    "http://purl.org/dc/elements/1.1/": "dc:",
    "http://xmlns.com/foaf/0.1/": "foaf:",
}
BRACKETED_IRI = re.compile(f"<({'|'.join(map(re.escape, PREFIXES))})?(.*)>")
PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adjective", "s": "adjective", "r": "adverb"}


def shorten_iri(term: str) -> str:
    match = BRACKETED_IRI.fullmatch(term)
    return PREFIXES.get(match[1], "") + match[2] if match else term


@dataclass(frozen=True)
class Mirror:
    url: str

    def download_rows(self, path: str, separator: str | None = "\t") -> list[list[str]]:
        """Return a file's rows, with IRIs shortened. `separator` None splits at ASCII spaces."""
        try:
            with urlopen(f"{self.url}/{path}", timeout=TIMEOUT_SECONDS) as response:
                lines = response.read().splitlines()
        except OSError as error:
            raise SystemExit(f"Cannot download {self.url}/{path}: {error}") from error
        delimiter = separator.encode() if separator else None
        return [
            [shorten_iri(cell.decode()) for cell in line.split(delimiter)] for line in lines if line
        ]

    def download_openke(self, directory: str) -> dict[str, Rows]:
        """Return named triples by split. OpenKE's files start with a count and list h, t, r."""
        entities, relations = (
            {
                number: name
                for name, number in self.download_rows(f"{directory}/{kind}2id.txt", None)[1:]
            }
            for kind in ("entity", "relation")
        )
        return {
            split: [
                (entities[head], relations[relation], entities[tail])
                for head, tail, relation in self.download_rows(f"{directory}/{split}2id.txt", None)[
                    1:
                ]
            ]
            for split in SPLITS
        }


def deduplicate_rows(rows: Iterable[Sequence[str]]) -> Rows:
    return sorted(set(map(tuple, rows)))


def collect_entities(splits: dict[str, Rows]) -> set[str]:
    return {entity for rows in splits.values() for row in rows for entity in row[::2]}


def fetch_fb15k237(mirror: Mirror) -> dict[str, Rows]:
    splits = mirror.download_openke(f"{OPENKE}/FB15K237")
    entities = collect_entities(splits)
    names, literals, types = (
        [row for row in mirror.download_rows(path) if row[0] in entities]
        for path in (
            f"{KG_BERT}/FB15k-237/entity2text.txt",
            f"{MMKB}/FB15K/FB15K_NumericalTriples.txt",
            f"{TKRL}/entity2type.txt",
        )
    )
    pairs = deduplicate_rows((row[0], f"/{name}") for row in types for name in row[1:] if name)
    return splits | {"names": names, "literals": literals, "types": pairs}


def fetch_db15k(mirror: Mirror) -> dict[str, Rows]:
    splits = mirror.download_openke(f"{NATIVE}/DB15K")  # they overlap, so they are merged
    literals = mirror.download_rows(f"{LITERAL_KGS}/DB15K/DB15K_NumericalTriples_filtered.txt")
    triples = (row for rows in splits.values() for row in rows)
    return {"triples": deduplicate_rows(triples), "literals": deduplicate_rows(literals)}


def fetch_yago15k(mirror: Mirror) -> dict[str, Rows]:
    statements = mirror.download_rows(f"{MMKB}/YAGO15K/YAGO15K_EntityTriples.txt", None)
    literals = mirror.download_rows(f"{MMKB_2018}/YAGO15K/YAGO15K_NumericalTriples.txt")
    triples = (row[:3] for row in statements)
    return {"triples": deduplicate_rows(triples), "literals": deduplicate_rows(literals)}


def fetch_wn18rr(mirror: Mirror) -> dict[str, Rows]:
    splits: dict[str, Rows] = {
        split: mirror.download_rows(f"{KG_BERT}/WN18RR/{split.replace('valid', 'dev')}.tsv")
        for split in SPLITS
    }
    types = []
    for split, triples in splits.items():  # the same rows, with synset names such as "tact.n.01"
        synsets = mirror.download_rows(f"{SYNSETS}/WN18RR/text/{split}.txt")
        for triple, named in zip(triples, synsets, strict=True):
            types += [(triple[end], PARTS_OF_SPEECH[named[end].split(".")[-2]]) for end in (0, 2)]
    glosses = mirror.download_rows(f"{KG_BERT}/WN18RR/entity2text.txt")
    names = [(offset, gloss.partition(",")[0]) for offset, gloss in glosses]
    return splits | {"names": names, "types": deduplicate_rows(types)}


def fetch_nell995(mirror: Mirror) -> dict[str, Rows]:
    splits = mirror.download_openke(f"{OPENKE}/NELL-995")
    matches = (re.match(r"concept_([a-z]+)_", entity) for entity in collect_entities(splits))
    return splits | {"types": deduplicate_rows((m.string, f"concept:{m[1]}") for m in matches if m)}


# Each graph's converter, and the digest of the baseline's copy.
GRAPHS: dict[str, tuple[Callable[[Mirror], dict[str, Rows]], str]] = {
    "fb15k-237": (fetch_fb15k237, "e98ba024530a"),
    "db15k": (fetch_db15k, "d40578172196"),
    "yago15k": (fetch_yago15k, "c92d6ebfb306"),
    "wn18rr": (fetch_wn18rr, "7140ee396303"),
    "nell-995": (fetch_nell995, "9a72c5af1ba5"),
}


def fetch_graph(graph: str, mirror: Mirror, directory: Path) -> None:
    """Write `graph` to `directory`, which appears only once it is complete."""
    tables = GRAPHS[graph][0](mirror)
    if "literals" in tables:  # the AEKE paper's model uses attribute names without their values
        tables["attributes"] = deduplicate_rows(row[:2] for row in tables["literals"])
    directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory.parent) as scratch:
        (staging := Path(scratch, graph)).mkdir()
        for name, rows in tables.items():
            write_rows(staging / f"{name}.tsv.gz", rows)
        staging.rename(directory)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("graphs", nargs="*", choices=list(GRAPHS), metavar="GRAPH")
    parser.add_argument("--mirror", default=GITHUB)
    arguments = parser.parse_args()
    mismatches = []
    for graph in arguments.graphs or GRAPHS:
        if not (directory := arguments.data / graph).exists():
            print(f"Fetching {graph}", file=sys.stderr)
            fetch_graph(graph, Mirror(arguments.mirror.rstrip("/")), directory)
        if compute_digest(directory) != GRAPHS[graph][1]:
            mismatches.append(graph)
    if mismatches:
        raise SystemExit(
            f"Stored, but not equal to the baseline's data: {', '.join(mismatches)}. "
            "Measure a baseline of your own with the scoreboard's --python and --save."
        )


if __name__ == "__main__":
    main()
