"""Errors that change one part of a random triple.

uniform   The head or the tail becomes any entity.
slot      It becomes an entity that occurs at that end of the relation.
popular   As slot, in proportion to how often the entity occurs there.
relation  The relation becomes that of a random triple.
reversed  Head and tail are swapped. Relations in which more than a tenth of the triples have
          their reverse are left out, since the result could be true.
"""

import random
from collections import Counter
from collections.abc import Sequence

from benchmarks.grader.datasets import Triple
from benchmarks.grader.noisy_graph import HEAD, TAIL, NoisyGraph, replace_entity

RANDOM_KINDS = ("uniform", "slot", "popular", "relation", "reversed")
MAX_SYMMETRIC_SHARE = 0.1


class Corrupter:
    def __init__(self, graph: NoisyGraph, rng: random.Random) -> None:
        self.triples, self.rng = graph.triples, rng
        self.entities = list(graph.triples_by_entity)
        self.slot_entities = {slot: list(index) for slot, index in graph.triples_by_slot.items()}
        self.relation_triples: dict[str, list[Triple]] = {}
        for triple in graph.triples:
            self.relation_triples.setdefault(triple[1], []).append(triple)
        reverse_counts = Counter(
            triple[1] for triple in graph.triples if triple[::-1] in graph.known
        )
        self.symmetric_relations = {
            relation
            for relation, count in reverse_counts.items()
            if count > MAX_SYMMETRIC_SHARE * len(self.relation_triples[relation])
        }

    def corrupt_triple(self, triple: Triple, kind: str) -> Triple:
        """Return a corruption of `triple`, which may by chance be a true triple."""
        head, relation, tail = triple
        side, choose = self.rng.choice((HEAD, TAIL)), self.rng.choice
        match kind:
            case "uniform":
                return replace_entity(triple, side, choose(self.entities))
            case "slot":
                return replace_entity(triple, side, choose(self.slot_entities[relation, side]))
            case "popular":
                return replace_entity(triple, side, choose(self.relation_triples[relation])[side])
            case "relation":
                return head, choose(self.triples)[1], tail
            case "reversed":
                return triple if relation in self.symmetric_relations else (tail, relation, head)
        raise SystemExit(f"kind must be one of {', '.join(RANDOM_KINDS)}, got {kind!r}")


def plant_random_errors(
    graph: NoisyGraph, kinds: Sequence[str], rate: float, replace: bool, rng: random.Random
) -> None:
    """Plant equal numbers of each of `kinds`, at most one for each source triple."""
    corrupter = Corrupter(graph, rng)
    sources: set[Triple] = set()
    for _ in graph.iterate_until_rate(rate):
        source = rng.choice(graph.triples)
        error = corrupter.corrupt_triple(source, kinds[len(sources) % len(kinds)])
        if source not in sources and graph.is_new_error(error):
            sources.add(source)
            graph.add_error(error, source, replace)
