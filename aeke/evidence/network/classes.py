"""The classes that the network tells from the graph's own triples."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from aeke.evidence.kinds import MISSING_COMPANION
from aeke.graph.pool import SourcePool

MIN_CROSS_DOMAIN_SHARE = 0.02  # of replacements drawn from the whole graph


class CorruptionClass(NamedTuple):
    """One output of the network's local view.

    Args:
        kind: a key of `CORRUPTIONS`, or MISSING_COMPANION for true triples without a companion.
        scale: "graph" or "domain", within which a replacement is drawn.
        mode: "added" beside its source, "replacing" it, or "paired", with its companion.
        weight: its relative number of examples. A class that is closer to the truth needs more.
    """

    kind: str
    scale: str
    mode: str
    weight: float

    @property
    def is_error(self) -> bool:
        return self.kind != MISSING_COMPANION

    @property
    def is_subtle(self) -> bool:
        """Whether many true triples of a sparse graph resemble it."""
        return self.kind in ("near", "namesake", "predicted")

    @property
    def is_in_place(self) -> bool:
        """Whether it changes more than one triple, and so needs a corrupted copy of the graph."""
        return self.mode == "paired" or self.kind == MISSING_COMPANION


_SINGLE = (
    *(("uniform", scale, 1.0) for scale in ("graph", "domain")),
    *(("slot", scale, 4.0) for scale in ("graph", "domain")),
    *(("popular", scale, 2.0) for scale in ("graph", "domain")),
    ("relation", "graph", 1.0),
    ("reversed", "graph", 0.5),
    ("near", "graph", 3.0),
    ("namesake", "graph", 1.5),
)
CLASSES = (
    *(
        CorruptionClass(kind, scale, mode, weight)
        for (kind, scale, weight), mode in product(_SINGLE, ("added", "replacing"))
    ),
    CorruptionClass("predicted", "graph", "added", 2.0),
    *(CorruptionClass("slot", scale, "paired", 1.0) for scale in ("graph", "domain")),
    CorruptionClass("near", "graph", "paired", 0.5),
    CorruptionClass(MISSING_COMPANION, "graph", "added", 1.0),  # last: the only true class
)


def select_classes(
    kinds: Collection[str], pools: Mapping[str, SourcePool]
) -> list[CorruptionClass]:
    """Return the classes of `kinds`. In a graph of one domain, that scale merges with "graph"."""
    pool, domains = pools["graph"], pools["domain"].domains
    fillers = pool.sample_end(
        pool.directed_relations, pool.ends, "entity", np.random.default_rng(0)
    )
    cross_domain_count = np.count_nonzero(domains[pool.ends[fillers]] != domains[pool.ends])
    has_domains = cross_domain_count > MIN_CROSS_DOMAIN_SHARE * len(pool.ends)
    weights: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for kind, scale, mode, weight in CLASSES:
        if kind in kinds:
            weights[kind, "graph" if scale == "domain" and not has_domains else scale, mode] += (
                weight
            )
    return [CorruptionClass(*key, weight) for key, weight in weights.items()]
