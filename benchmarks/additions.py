"""Check a held-out 2% of a graph as a batch of additions, with and without planted errors.

    python -m benchmarks.additions demo yago15k --data DATA --work WORK

Half of the batch is every triple of some entities, which are then new, with their attributes. The
other half is every triple between some pairs of entities, so a reverse is held out with its triple.
"""

import json
import random
from collections import Counter, defaultdict
from pathlib import Path

import aeke
from benchmarks import harness
from benchmarks.grader import datasets
from benchmarks.grader.datasets import Triple
from benchmarks.grader.noisy_graph import NoisyGraph
from benchmarks.grader.random_errors import RANDOM_KINDS, plant_random_errors

HELD_OUT_SHARE, ERROR_SHARE = 0.02, 0.1
MIN_RECIPROCAL_SHARE = 0.6  # of a relation's triples, for its errors to get their reverses


def load_graph(data: Path, name: str) -> tuple[set[Triple], list[Triple]]:
    """Return the triples, and the attributes with their values."""
    if name == "demo":
        from examples.demo import build_geography

        triples, attributes = build_geography()
        return set(triples), attributes
    attributes = datasets.read_triples(data / name / "literals.tsv.gz")
    return set().union(*datasets.load_splits(data / name).values()), attributes


def select_held_out(triples: set[Triple], rng: random.Random) -> set[Triple]:
    by_entity, by_pair = defaultdict(list), defaultdict(list)
    for triple in sorted(triples):
        by_entity[triple[0]].append(triple)
        by_entity[triple[2]].append(triple)
        by_pair[frozenset(triple[::2])].append(triple)
    held_out, size = set[Triple](), HELD_OUT_SHARE * len(triples)
    for groups, limit in (by_entity, size / 2), (by_pair, size):
        for group in rng.sample([*groups.values()], len(groups)):
            if len(held_out) < limit and len(group) <= size / 10:
                held_out.update(group)
    return held_out


def draw_errors(triples: set[Triple], count: int, rng: random.Random) -> set[Triple]:
    """Return about `count` `mixed` errors, with their reverses in the reciprocal relations."""
    graph = NoisyGraph(triples, triples, {})
    plant_random_errors(graph, RANDOM_KINDS, 2 * count / len(triples), False, rng)
    sizes = Counter(relation for _, relation, _ in triples)
    reciprocal = Counter(r for h, r, t in triples if (t, r, h) in triples)
    errors = set[Triple]()
    for head, relation, tail in rng.sample(sorted(graph.source_by_error), count):
        if len(errors) < count and (tail, relation, head) not in errors:
            errors.add((head, relation, tail))
            if reciprocal[relation] >= MIN_RECIPROCAL_SHARE * sizes[relation]:
                errors |= {(tail, relation, head)} - triples
    return errors


def list_flags(audit: aeke.Audit, batch: list[Triple], **options: object) -> dict[Triple, bool]:
    return dict(zip(batch, audit.score(batch, **options)["flagged"].to_pylist(), strict=True))


def compute_share(flags: dict[Triple, bool], triples: set[Triple]) -> list[float]:
    """Return the flagged share of `triples`, and their number."""
    return [round(sum(flags[t] for t in triples) / max(len(triples), 1), 3), len(triples)]


def measure_graph(data: Path, work: Path, name: str, split_seed: int, seed: int) -> dict:
    triples, attributes = load_graph(data, name)
    held_out = select_held_out(triples, random.Random(split_seed))
    entities = {entity for triple in triples - held_out for entity in triple[::2]}
    workspace = work / f"{name}-{split_seed}"
    if not (workspace / "log").exists():
        known = [row for row in attributes if row[0] in entities]
        aeke.audit(sorted(triples - held_out), workspace, attributes=known, epochs=0)
    audit, new = aeke.open(workspace), [row for row in attributes if row[0] not in entities]
    errors = draw_errors(
        triples, round(len(held_out) * ERROR_SHARE / (1 - ERROR_SHARE)), random.Random(seed)
    )
    clean = list_flags(audit, sorted(held_out), attributes=new)
    noisy = list_flags(audit, sorted(held_out | errors), attributes=new, prior=ERROR_SHARE)
    return {
        "graph": name,
        "flagged": compute_share(clean, held_out),
        "of_new_entities": compute_share(clean, {t for t in held_out if {*t[::2]} - entities}),
        "of_reciprocal": compute_share(clean, {t for t in held_out if t[::-1] in held_out}),
        "errors_flagged": compute_share(noisy, errors),
        "of_paired_errors": compute_share(noisy, {t for t in errors if t[::-1] in errors}),
        "true_flagged_beside_errors": compute_share(noisy, held_out),
    }


def main() -> None:
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--split-seed", type=int, default=1, help="of the held-out triples")
    options = parser.parse_args()
    for name in options.graphs:
        figures = measure_graph(options.data, options.work, name, options.split_seed, options.seed)
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
