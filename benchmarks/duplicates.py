"""Measure the search for duplicates on planted ones, against a threshold on name similarity.

python -m benchmarks.duplicates --data DATA --work WORK [--scale 1000000]

An entity is planted twice by moving each of its facts, with a probability of its own from 0.2 to
0.5, to a second spelling of its name.
"""

import random
import re
import string
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from rapidfuzz import fuzz, process, utils

import aeke
from aeke.duplicates.search import find_duplicates
from aeke.graph.stored import StoredGraph
from benchmarks.grader.datasets import read_rows
from benchmarks.harness import build_case_parser

GRAPHS = ("db15k", "yago15k")
PLANTED_SHARE, MIN_DEGREE = 0.03, 4
MIN_BASELINE_SCORE = 80

type Pair = frozenset[str]
type Respeller = Callable[[str, random.Random], str]


def change_case(name: str, rng: random.Random) -> str:
    return rng.choice([name.lower(), name.upper()])


def change_punctuation(name: str, rng: random.Random) -> str:
    bare = re.sub(r"[^\w-]", "", name)
    return bare if bare != name else name.replace("_", rng.choice(" -"))


def abbreviate_word(name: str, rng: random.Random) -> str:
    words = name.split("_")
    indices = [i for i, word in enumerate(words) if word.isalpha() and len(word) > 3]
    if len(words) < 2 or not indices:
        return name
    index, length = rng.choice([(indices[0], 1), (rng.choice(indices), 3)])
    words[index] = words[index][:length] + rng.choice([".", ".", ""])
    return "_".join(words)


def reorder_words(name: str, rng: random.Random) -> str:
    *first, last = name.split("_")
    return "_".join([last + rng.choice([",", ""]), *first]) if first else name


def add_typo(name: str, rng: random.Random) -> str:
    if not (indices := [i for i, character in enumerate(name[:-1]) if character.isalpha()]):
        return name
    index, letter = rng.choice(indices), rng.choice(string.ascii_lowercase)
    first, second = name[index : index + 2]
    edit = rng.choice([second, letter + second, first + letter + second, second + first])
    return name[:index] + edit + name[index + 2 :]


def drop_qualifier(name: str, rng: random.Random) -> str:
    return re.sub(r"_\(.*\)$|,_.*", "", name)


RESPELLERS = (
    *(change_case, change_punctuation, abbreviate_word),
    *(reorder_words, add_typo, drop_qualifier),
)


def plant_duplicates(
    triples: list[list[str]],
    literals: list[list[str]],
    seed: int,
    respellers: tuple[Respeller, ...] = RESPELLERS,
) -> tuple[list[list[str]], list[list[str]], set[Pair]]:
    """Return the triples and the literals with the planted names, and the planted pairs."""
    rng = random.Random(seed)
    degrees = Counter(end for row in triples for end in row[::2])
    eligible = sorted(name for name, degree in degrees.items() if degree >= MIN_DEGREE)
    variants: dict[str, tuple[str, float]] = {}
    used = set(degrees)
    for name in rng.sample(eligible, min(round(PLANTED_SHARE * len(degrees)), len(eligible))):
        spellings = (respell(name, rng) for respell in rng.sample(respellers, len(respellers)))
        if variant := next((one for one in spellings if one and one not in used), None):
            variants[name] = variant, rng.uniform(0.2, 0.5)
            used.add(variant)

    def choose_spelling(name: str) -> str:
        variant, share = variants.get(name, (name, 0))
        return variant if share and rng.random() < share else name

    triples = [
        [choose_spelling(head), relation, choose_spelling(tail)] for head, relation, tail in triples
    ]
    literals = [[choose_spelling(entity), *rest] for entity, *rest in literals]
    present = {end for row in triples for end in row[::2]}
    pairs = {frozenset((name, variant)) for name, (variant, _) in variants.items()}
    return triples, literals, {pair for pair in pairs if pair <= present}


def compute_f1(scores: dict[Pair, float], planted: set[Pair], threshold: float) -> float:
    proposed = {pair for pair, score in scores.items() if score >= threshold}
    return 2 * len(proposed & planted) / (len(proposed) + len(planted))


def compute_name_baseline(names: list[str], planted: set[Pair]) -> float:
    """Return the best F1 of any threshold, on either of two similarities over all pairs."""
    best = 0.0
    for scorer in fuzz.ratio, fuzz.token_sort_ratio:
        matrix = process.cdist(
            *[names] * 2,
            scorer=scorer,
            processor=utils.default_process,
            score_cutoff=MIN_BASELINE_SCORE,
            dtype=np.uint8,
        )
        pairs = np.argwhere(np.triu(matrix, 1)).tolist()
        scores = {frozenset((names[i], names[j])): matrix[i, j] for i, j in pairs}
        best = max(best, *(compute_f1(scores, planted, t) for t in range(MIN_BASELINE_SCORE, 101)))
    return best


def measure_graph(directory: Path, workspace: Path, seed: int) -> dict[str, float]:
    rows = ([*read_rows(directory / f"{name}.tsv.gz")] for name in ("triples", "literals"))
    triples, literals, planted = plant_duplicates(*rows, seed)
    graph = StoredGraph(aeke.prepare_graph(triples, workspace, attributes=literals).manifest)
    scores = {
        frozenset((row["entity"], row["duplicate_of"])): row["probability"]
        for row in find_duplicates(graph).to_pylist()
        if row["kind"] == "entity"
    }
    baseline = compute_name_baseline(graph.load_table("entities")["name"].to_pylist(), planted)
    return {"planted": len(planted), "f1": compute_f1(scores, planted, 0.5), "names": baseline}


def measure_scale(directory: Path, workspace: Path, count: int) -> dict[str, float]:
    """Time the search on `count` names, which are made of the words of a real graph's names."""
    rng = np.random.default_rng(0)
    real = {end for row in read_rows(directory / "triples.tsv.gz") for end in row[::2]}
    words = np.array([word for name in sorted(real) for word in name.split("_")], object)
    first, second, third = words[rng.integers(len(words), size=(3, 2 * count))]
    names = first + "_" + second + np.where(rng.random(2 * count) < 0.5, "_" + third, "")
    names = pa.array(names).unique()[:count]
    heads = np.arange(3 * count) % len(names)
    tails = (len(names) * rng.random(len(heads)) ** 3).astype(int)
    relations = pa.array(rng.integers(100, size=len(heads))).cast(pa.string())
    triples = pa.table(
        {"head": names.take(heads), "relation": relations, "tail": names.take(tails)}
    )
    graph = StoredGraph(aeke.prepare_graph(triples, workspace).manifest)
    _ = graph.incidence  # an audit has built it by then
    start = time.process_time()
    proposed_count = len(find_duplicates(graph))
    seconds = time.process_time() - start
    return {"entities": graph.entities, "proposed": proposed_count, "cpu_seconds": seconds}


def main() -> None:
    parser = build_case_parser(__doc__)
    parser.add_argument("--scale", type=int, help="time the search on this many entities instead")
    options = parser.parse_args()
    if options.scale:
        print(measure_scale(options.data / GRAPHS[1], options.work / "scale", options.scale))
        return
    for name in GRAPHS:
        workspace = options.work / f"{name}-{options.seed}"
        print(name, measure_graph(options.data / name, workspace, options.seed))


if __name__ == "__main__":
    main()
