import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from aeke.refinement.solver import HingeProgram, Hinges, Observations, solve_map
from benchmarks.refine_programmes import generate_programme


def solve_with_scipy(program, bounds):
    (terms, bound, weight), observations, false_prior, true_prior = program
    dense, atoms = terms.toarray(), len(bounds)

    def compute_loss(x):
        violation = np.maximum(dense @ x - bound, 0)
        shortfall = np.maximum(
            observations.sign * (observations.confidence - x[observations.target]), 0
        )
        value = weight @ violation**2 + observations.weight @ shortfall**2 + false_prior * x @ x
        gradient = dense.T @ (weight * violation) + false_prior * x - true_prior * (1 - x)
        gradient -= np.bincount(
            observations.target, observations.weight * observations.sign * shortfall, atoms
        )
        return value + true_prior * (1 - x) @ (1 - x), 2 * gradient

    options = {"ftol": 1e-15, "gtol": 1e-9}
    return minimize(
        compute_loss, np.full(atoms, 0.5), jac=True, bounds=bounds, options=options
    ), compute_loss


@pytest.mark.parametrize("seed", range(40))
def test_the_optimum_matches_scipy(seed):
    program = generate_programme(seed)
    reference, compute_loss = solve_with_scipy(program, [(0, 1)] * program.hinges.terms.shape[1])
    truth = solve_map(program)
    assert 0 <= truth.min() <= truth.max() <= 1
    assert compute_loss(truth)[0] == pytest.approx(reference.fun, rel=1e-3)
    assert truth == pytest.approx(reference.x, abs=0.02)


def test_fixed_atoms_keep_their_values_and_constrain_the_others():
    program = generate_programme(1)
    fixed = np.full(program.hinges.terms.shape[1], np.nan)
    fixed[:4] = 0, 1, 0.3, 0.9
    reference, _ = solve_with_scipy(program, [(0, 1) if np.isnan(x) else (x, x) for x in fixed])
    assert solve_map(program, fixed) == pytest.approx(reference.x, abs=0.01)


def test_two_exclusive_observations_match_the_closed_form():
    # The gradient of 3(1 - x)² + (1 - y)² + x² + y² + 100 (x + y - 1)² is zero at `expected`.
    hinges = Hinges(sparse.csr_array([[1.0, 1.0]]), np.ones(1), np.full(1, 100.0))
    observations = Observations.build(np.arange(2), 1.0, np.array([3.0, 1.0]))
    expected = np.linalg.solve([[104, 100], [100, 102]], [103, 101])
    assert solve_map(HingeProgram(hinges, observations, 1, 0)) == pytest.approx(expected, abs=1e-3)
