"""Small random programmes of squared hinges, with every shape of rule that PSL-KGI has."""

import numpy as np
from scipy import sparse

from aeke.refinement.solver import HingeProgram, Hinges, Observations


def generate_programme(seed: int) -> HingeProgram:
    rng = np.random.default_rng(seed)
    atoms = int(rng.integers(8, 60))
    terms = np.zeros((int(rng.integers(atoms, 3 * atoms)), atoms))
    bound = rng.choice([0, 0, 0.1], len(terms))
    for row, shape in enumerate(rng.choice(3, len(terms), p=[0.6, 0.3, 0.1])):
        signs = ([1, -1], [1, 1], [1] * int(rng.integers(3, 8)))[shape]
        terms[row, rng.choice(atoms, len(signs), replace=False)] = signs
        bound[row] += shape > 0
    hinges = Hinges(sparse.csr_array(terms), bound, rng.choice([25.0, 100.0], len(terms)))
    claims = Observations(
        rng.integers(atoms, size=atoms),
        rng.uniform(0, 1.3, atoms).clip(max=1),
        rng.choice([1.0, 10.0, 75.0], atoms),
        rng.choice([1, 1, 1, -1], atoms),
    )
    # The priors of IterefinE's authors, and the defaults.
    return HingeProgram(hinges, claims, *((2, 1), (0.1, 0.05))[seed % 2])
