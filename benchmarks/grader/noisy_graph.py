"""A graph of true triples, and the errors that have been planted in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.grader.datasets import Triple

type Slot = tuple[str, int]  # a relation, and HEAD or TAIL

HEAD, TAIL = 0, 2
MAX_ATTEMPTS_PER_ERROR = 100


def replace_entity(triple: Triple, side: int, entity: str) -> Triple:
    return (entity, triple[1], triple[2]) if side == HEAD else (triple[0], triple[1], entity)


class NoisyGraph:
    """Every index is built in sorted order, so a seed determines the planted errors.

    Args:
        triples: the true triples in which errors are planted.
        known: all true triples, held-out ones included. None of them is planted as an error.
        names: a readable name by entity, where there is one.
    """

    def __init__(self, triples: set[Triple], known: set[Triple], names: dict[str, str]) -> None:
        self.triples, self.known, self.names = sorted(triples), known, names
        self.source_by_error: dict[Triple, Triple | None] = {}
        self.removed: set[Triple] = set()
        self.triples_by_entity: dict[str, list[Triple]] = defaultdict(list)
        self.triples_by_slot: dict[Slot, dict[str, list[Triple]]] = defaultdict(dict)
        self.slot_counts: dict[str, Counter[Slot]] = defaultdict(Counter)
        self.neighbours: dict[str, set[str]] = defaultdict(set)
        for triple in self.triples:
            for side in (HEAD, TAIL):
                entity, slot = triple[side], (triple[1], side)
                self.triples_by_entity[entity].append(triple)
                self.triples_by_slot[slot].setdefault(entity, []).append(triple)
                self.slot_counts[entity][slot] += 1
                self.neighbours[entity].add(triple[TAIL - side])

    def is_new_error(self, triple: Triple) -> bool:
        """Return whether `triple` is neither a self-loop, nor true, nor already planted."""
        is_stated = triple in self.known or triple in self.source_by_error
        return triple[HEAD] != triple[TAIL] and not is_stated

    def add_error(self, error: Triple, source: Triple, remove_source: bool) -> None:
        self.source_by_error[error] = source
        if remove_source:
            self.removed.add(source)

    def count_missing_errors(self, rate: float) -> int:
        """Return how many more errors make them the share `rate` of the noisy graph."""
        error_count = len(self.source_by_error)
        return round(rate * (len(self.triples) - len(self.removed) + error_count)) - error_count

    def iterate_until_rate(self, rate: float) -> Iterator[None]:
        """Yield once for each attempt to plant an error, until `rate` is reached."""
        for _ in range(MAX_ATTEMPTS_PER_ERROR * (self.count_missing_errors(rate) + 1)):
            if self.count_missing_errors(rate) <= 0:
                return
            yield None
        raise SystemExit(
            f"rate {rate} is not reachable: {len(self.source_by_error)} errors planted"
        )

    def list_triples(self) -> list[Triple]:
        return sorted(set(self.triples) - self.removed | self.source_by_error.keys())
