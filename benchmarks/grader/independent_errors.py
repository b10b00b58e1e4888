"""Error generators written without sight of the detector's corruptions or the other generators.

Each error replaces one end of a true source triple, and no source is used twice.

near2: Sample a triple and an end uniformly. The replacement occurs in the same slot and is one
    step (probability 0.3) or two steps of a random walk from the original entity, as with a city
    and its region, or two members of a team. The source is removed.
confused2: Sample an entity in proportion to its degree, and a second one that shares a slot with
    it. With probability 0.5 the two share a name token, if such an entity exists; otherwise the
    second is the one of 10 samples with the most common neighbours. Then 3 to 20 triples of the
    first (all, if it has fewer) move to the second, whatever their relations.
batch2: Sample a triple. Its value is its end with more triples in the slot. The import covers the
    relation's triples in random order, starting, with probability 0.5, with those whose subjects
    have a sampled neighbour in common. 10 to 200 subjects (log-uniform; fewer if the relation runs
    out) get the value. With probability 0.5 the batch overwrites its sources; otherwise it appends.

The last confusion or batch is truncated at `rate`.
"""

import random
import re
from collections import defaultdict

from benchmarks.grader.datasets import Triple
from benchmarks.grader.noisy_graph import HEAD, TAIL, NoisyGraph, replace_entity

ONE_STEP_PROBABILITY = 0.3
MAX_WALK_COUNT = 20
CANDIDATE_COUNT = 10
CONFUSION_SIZES = (3, 20)
BATCH_SIZES = (10, 200)


def sample_neighbour(graph: NoisyGraph, entity: str, rng: random.Random) -> str:
    head, _, tail = rng.choice(graph.triples_by_entity[entity])
    return tail if head == entity else head


def tokenize_name(name: str) -> list[str]:
    return sorted(set(re.findall(r"[^\W\d_]{4,}", name.casefold())))


def plant_near_misses(graph: NoisyGraph, rate: float, rng: random.Random) -> None:
    for _ in graph.iterate_until_rate(rate):
        source, side = rng.choice(graph.triples), rng.choice((HEAD, TAIL))
        if source in graph.removed:
            continue
        for _ in range(MAX_WALK_COUNT):
            entity = sample_neighbour(graph, source[side], rng)
            if rng.random() >= ONE_STEP_PROBABILITY:
                entity = sample_neighbour(graph, entity, rng)
            error = replace_entity(source, side, entity)
            if entity in graph.triples_by_slot[source[1], side] and graph.is_new_error(error):
                graph.add_error(error, source, remove_source=True)
                break


def plant_confusions(graph: NoisyGraph, rate: float, rng: random.Random) -> None:
    entities_by_slot = {slot: list(entities) for slot, entities in graph.triples_by_slot.items()}
    entities_by_token: dict[str, list[str]] = defaultdict(list)
    for entity in graph.triples_by_entity:
        for token in tokenize_name(graph.names.get(entity, "")):
            entities_by_token[token].append(entity)

    for _ in graph.iterate_until_rate(rate):
        triple, side = rng.choice(graph.triples), rng.choice((HEAD, TAIL))
        entity, slot = triple[side], (triple[1], side)
        candidates = [
            other
            for token in tokenize_name(graph.names.get(entity, ""))
            for other in entities_by_token[token]
            if other != entity and other in graph.triples_by_slot[slot]
        ]
        if candidates and rng.random() < 0.5:
            target = rng.choice(candidates)
        else:
            samples = rng.choices(entities_by_slot[slot], k=CANDIDATE_COUNT)
            if not (candidates := [other for other in samples if other != entity]):
                continue
            neighbours = graph.neighbours[entity]
            target = max(candidates, key=lambda other: len(neighbours & graph.neighbours[other]))
        sources = graph.triples_by_entity[entity]
        for source in rng.sample(sources, min(len(sources), rng.randint(*CONFUSION_SIZES))):
            error = replace_entity(source, HEAD if source[HEAD] == entity else TAIL, target)
            is_available = source not in graph.removed and graph.is_new_error(error)
            if is_available and graph.count_missing_errors(rate) > 0:
                graph.add_error(error, source, remove_source=True)


def plant_batches(graph: NoisyGraph, rate: float, rng: random.Random) -> None:
    used_sources: set[Triple] = set()
    min_size, max_size = BATCH_SIZES
    for _ in graph.iterate_until_rate(rate):
        triple = rng.choice(graph.triples)
        side = max((TAIL, HEAD), key=lambda end: graph.slot_counts[triple[end]][triple[1], end])
        triples_by_subject = graph.triples_by_slot[triple[1], TAIL - side]
        subjects = list(triples_by_subject)
        rng.shuffle(subjects)
        if rng.random() < 0.5:
            cohort = graph.neighbours[sample_neighbour(graph, subjects[0], rng)]
            subjects.sort(key=lambda subject: subject not in cohort)
        remaining_count = round(min_size * (max_size / min_size) ** rng.random())
        overwrites = rng.random() < 0.5
        for subject in subjects:
            if remaining_count == 0 or graph.count_missing_errors(rate) <= 0:
                break
            source = rng.choice(triples_by_subject[subject])
            error = replace_entity(source, side, triple[side])
            if source not in used_sources and graph.is_new_error(error):
                graph.add_error(error, source, remove_source=overwrites)
                used_sources.add(source)
                remaining_count -= 1


INDEPENDENT_KINDS = {
    "near2": plant_near_misses,
    "confused2": plant_confusions,
    "batch2": plant_batches,
}
