"""Partition the entities into domains, so that a corruption can stay within one.

An error is made inside a domain: a wrong director is a director from the same catalogue. A
replacement drawn from all of a graph with many domains is far easier to detect than that.
"""

import numpy as np
from scipy import sparse

from aeke.graph.incidence import Incidence

DIFFUSION_STEPS, LABEL_BITS = 64, 12


def label_domains(graph: Incidence, rng: np.random.Generator) -> np.ndarray:
    """Return an (entities,) label: the sign pattern of random values after lazy diffusion.

    The values become constant on any part of the graph in which a random walk mixes, and differ
    between such parts, even where a few triples join them.
    """
    degree = np.diff(graph.start)
    weights = np.repeat((0.75 / np.maximum(degree, 1)).astype(np.float32), degree)
    transition = sparse.csr_array((weights, graph.other, graph.start), (len(degree), len(degree)))
    values = rng.standard_normal((len(degree), LABEL_BITS), np.float32)
    for _ in range(DIFFUSION_STEPS):
        values = 0.25 * values + transition @ values
    return (values > 0) @ (1 << np.arange(LABEL_BITS))
