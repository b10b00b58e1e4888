"""The errors that extraction and editing make. A slot is one end of one relation.

confused  An entity linker takes A for B. A is any entity with 4 to 400 facts. Of 20 entities drawn
          from A's most frequent slot, B is the one whose slots are most similar to A's. Between
          30% and 70% of A's facts are stated about B: for half of the pairs instead of about A,
          for the other half as well. No entity is in two pairs.
batch     An import gives one wrong value to 20 to 200 entities of a slot. The relation is that of
          a random triple. The value is any entity of the side with fewer distinct entities. In
          half of the batches it replaces one true value of each entity.
near      One end of a random triple is replaced by a similar entity of that slot: one of the five
          with the most similar neighbours (Jaccard) or, half of the time where names are
          readable, with the most similar name (Jaccard of letter trigrams, at least 0.2). Half of
          the errors replace their source triple.
"""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from benchmarks.grader.datasets import Triple
from benchmarks.grader.noisy_graph import HEAD, TAIL, NoisyGraph, Slot, replace_entity

NEAREST_COUNT = 5


def compute_jaccard(first: Iterable[object], second: Iterable[object]) -> float:
    first, second = set(first), set(second)
    return len(first & second) / len(first | second)


def plant_confusions(graph: NoisyGraph, rate: float, rng: random.Random) -> None:
    eligible = [
        entity for entity, facts in graph.triples_by_entity.items() if 4 <= len(facts) <= 400
    ]
    paired: set[str] = set()
    for _ in graph.iterate_until_rate(rate):
        intended = rng.choice(eligible)
        slots = graph.slot_counts[intended]
        [(slot, _count)] = slots.most_common(1)
        others = [e for e in graph.triples_by_slot[slot] if e != intended and e not in paired]
        if intended in paired or not others:
            continue
        candidates = rng.sample(others, min(20, len(others)))
        linked = max(candidates, key=lambda other: compute_jaccard(slots, graph.slot_counts[other]))
        remove_source = len(paired) % 4 == 0
        paired |= {intended, linked}
        facts = graph.triples_by_entity[intended]
        for fact in rng.sample(facts, round(len(facts) * rng.uniform(0.3, 0.7))):
            error = replace_entity(fact, HEAD if fact[HEAD] == intended else TAIL, linked)
            is_usable = graph.is_new_error(error) and fact not in graph.removed
            if is_usable and graph.count_missing_errors(rate) > 0:
                graph.add_error(error, fact, remove_source)


def plant_batches(graph: NoisyGraph, rate: float, rng: random.Random) -> None:
    batches: set[tuple[str, str, int]] = set()
    for _ in graph.iterate_until_rate(rate):
        size = max(20, min(rng.randint(20, 200), graph.count_missing_errors(rate)))
        relation = rng.choice(graph.triples)[1]
        side = min((TAIL, HEAD), key=lambda end: len(graph.triples_by_slot[relation, end]))
        value = rng.choice(list(graph.triples_by_slot[relation, side]))
        sources = [
            rng.choice(facts) for facts in graph.triples_by_slot[relation, TAIL - side].values()
        ]
        sources = [s for s in sources if graph.is_new_error(replace_entity(s, side, value))]
        if len(sources) < size or (relation, value, side) in batches:
            continue
        for source in rng.sample(sources, size):
            graph.add_error(replace_entity(source, side, value), source, len(batches) % 2 == 1)
        batches.add((relation, value, side))


def build_similarity_search(
    graph: NoisyGraph, tokens: dict[str, set[str]], min_similarity: float
) -> Callable[[str, Slot], list[str]]:
    """Return a search for the entities of a slot whose `tokens` are most similar to an entity's."""

    @cache
    def build_inverted_index(slot: Slot) -> dict[str, list[str]]:
        index = defaultdict(list)
        for entity in graph.triples_by_slot[slot]:
            for token in tokens.get(entity, ()):
                index[token].append(entity)
        return index

    @cache
    def find_nearest(entity: str, slot: Slot) -> list[str]:
        query = tokens.get(entity, set())
        overlaps: Counter[str] = Counter()
        for token in query:
            overlaps.update(build_inverted_index(slot)[token])
        del overlaps[entity]
        scored = (
            (n / (len(query) + len(tokens[other]) - n), other) for other, n in overlaps.items()
        )
        nearest = heapq.nlargest(NEAREST_COUNT, scored)
        return [other for similarity, other in nearest if similarity >= min_similarity]

    return find_nearest


def extract_trigrams(name: str) -> set[str]:
    padded = f" {name.replace('_', ' ').lower()} "
    return {padded[start : start + 3] for start in range(len(padded) - 2)}


def plant_near_misses(graph: NoisyGraph, rate: float, rng: random.Random) -> None:
    searches = [build_similarity_search(graph, graph.neighbours, min_similarity=0.0)]
    if graph.names:
        trigrams = {entity: extract_trigrams(name) for entity, name in graph.names.items()}
        searches.append(build_similarity_search(graph, trigrams, min_similarity=0.2))
    sources: set[Triple] = set()
    for _ in graph.iterate_until_rate(rate):
        cycle, search_index = divmod(len(sources), len(searches))
        source, side = rng.choice(graph.triples), rng.choice((HEAD, TAIL))
        nearest = searches[search_index](source[side], (source[1], side))
        errors = [
            e for other in nearest if graph.is_new_error(e := replace_entity(source, side, other))
        ]
        if errors and source not in sources:
            sources.add(source)
            graph.add_error(rng.choice(errors), source, remove_source=cycle % 2 == 1)


REALISTIC_KINDS = {"confused": plant_confusions, "batch": plant_batches, "near": plant_near_misses}
