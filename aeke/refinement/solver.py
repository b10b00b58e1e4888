"""MAP inference for squared hinge losses: a strongly convex problem over truth values in [0, 1].

The solver is dual coordinate ascent with over-relaxation. Each ground rule has a dual variable, and
an atom's truth value is a piecewise linear function of the signed sum of its rules' dual variables.
Primal coordinate descent would be slow, because rules weigh about 1,000 times more than priors. An
unobserved atom has little curvature, which slows the dual too, so each pass adds a proximal term
around the atom's last value. That term vanishes at the optimum.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from aeke.errors import AekeError
from aeke.graph.kernel import kernel

# The solver stops when no truth value changes by more than TRUTH_TOLERANCE in a pass, which leaves
# each within 0.01 of the optimum, and the relative duality gap is below GAP_TOLERANCE.
TRUTH_TOLERANCE, GAP_TOLERANCE = 1e-3, 1e-4
MIN_RESIDUAL = 1e-5  # a rule with a smaller residual is skipped
RELAXATION = 1.3
PROXIMAL_WEIGHT = 3.0  # per unit of the dual variables of an atom's rules
MAX_PASSES = 20_000
BLOCK_SIZE, SWEEPS_PER_BLOCK = 2048, 3  # a block of rules is swept repeatedly while it is cached
# Columns of an atom's state: its truth value, its dual sum, the derivative of the first by the
# second, and the interval of dual sums on which that derivative holds.
TRUTH, DUAL_SUM, SLOPE, LOWER, UPPER = range(5)


class Observations(NamedTuple):
    """Each costs weight · max(0, sign · (confidence - x[target]))². Sign -1 is an upper bound."""

    target: np.ndarray
    confidence: np.ndarray
    weight: np.ndarray
    sign: np.ndarray

    @classmethod
    def build(
        cls,
        target: np.ndarray,
        confidence: np.ndarray | float,
        weight: np.ndarray | float,
        signs: tuple[int, ...] = (1,),
    ) -> "Observations":
        """Broadcast the arguments, and repeat the observations for each of `signs`."""
        parts = (np.broadcast_arrays(target, confidence, weight, sign) for sign in signs)
        return cls.concatenate(*map(cls._make, parts))

    @classmethod
    def concatenate(cls, *parts: "Observations") -> "Observations":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, indices: np.ndarray) -> "Observations":
        return Observations._make(column[indices] for column in self)


class Hinges(NamedTuple):
    """Each costs weight · max(0, terms @ x - bound)²."""

    terms: sparse.csr_array  # (hinges, atoms)
    bound: np.ndarray
    weight: np.ndarray


class HingeProgram(NamedTuple):
    hinges: Hinges
    observations: Observations
    false_prior: float  # the weight of x², for every atom
    true_prior: float  # the weight of (1 - x)²

    def compute_objective(self, x: np.ndarray) -> float:
        (terms, bound, weight), observations = self.hinges, self.observations
        shortfall = np.maximum(
            observations.sign * (observations.confidence - x[observations.target]), 0
        )
        priors = self.false_prior * x @ x + self.true_prior * (1 - x) @ (1 - x)
        return float(
            weight @ np.maximum(terms @ x - bound, 0) ** 2
            + observations.weight @ shortfall**2
            + priors
        )


class _AtomState(NamedTuple):
    state: np.ndarray  # (atoms, 5), with the columns TRUTH to UPPER
    proximal: np.ndarray  # (atoms, 2): the proximal term's weight and centre
    offsets: np.ndarray  # into `observations`, by atom
    observations: np.ndarray  # (observations, 3): confidence, weight, sign
    false_prior: float
    true_prior: float


class _RuleState(NamedTuple):
    offsets: np.ndarray
    atom: np.ndarray
    coefficient: np.ndarray
    bound: np.ndarray
    weight: np.ndarray
    dual_variable: np.ndarray


def solve_map(
    program: HingeProgram, fixed: np.ndarray | None = None, dual_variables: np.ndarray | None = None
) -> np.ndarray:
    """Return each atom's MAP truth value.

    Args:
        fixed: (atoms,). An atom keeps this value unless it is NaN.
        dual_variables: (hinges,). The warm start, which is overwritten with the solution.
    """
    terms, bound, weight = program.hinges
    atom_count = terms.shape[1]
    dual_variables = np.zeros(len(bound)) if dual_variables is None else dual_variables
    observations = program.observations.take(np.argsort(program.observations.target, kind="stable"))
    offsets = np.searchsorted(observations.target, np.arange(atom_count + 1))
    priors = float(program.false_prior), float(program.true_prior)
    observed = np.column_stack(observations[1:]).astype(float)
    atoms = _AtomState(
        np.zeros((atom_count, 5)), np.zeros((atom_count, 2)), offsets, observed, *priors
    )
    atoms.state[:, DUAL_SUM] = -(dual_variables @ terms)
    _update_all_atoms(atoms)
    if fixed is not None:
        fixed_atoms = np.flatnonzero(~np.isnan(fixed))
        atoms.state[fixed_atoms, TRUTH] = fixed[fixed_atoms]
        atoms.state[fixed_atoms, SLOPE:] = (0, -1e300, 1e300)
    structure = (array.astype(np.int32, copy=False) for array in (terms.indptr, terms.indices))
    values = (array.astype(np.float32, copy=False) for array in (terms.data, bound, weight))
    rules = _RuleState._make((*structure, *values, dual_variables))
    active_rules = np.empty(BLOCK_SIZE, np.int64)
    max_gap = 0.0
    for _ in range(MAX_PASSES):
        gap = _run_pass(atoms, rules, active_rules)
        truth = atoms.state[:, TRUTH].copy()
        if _update_proximal_terms(atoms, rules) <= TRUTH_TOLERANCE:
            max_gap = max_gap or GAP_TOLERANCE * program.compute_objective(truth)
            if gap <= max_gap:
                return truth
    raise AekeError(
        f"PSL did not converge in {MAX_PASSES:,} passes. "
        "Use a smaller range of weights under [refine]."
    )


@kernel
def _update_atom(atoms: _AtomState, atom: int) -> None:
    """Find the linear piece that holds the atom's dual sum, and set its truth value."""
    row, low = atoms.state[atom], 0.0
    while True:
        high = 1.0
        total_weight = atoms.false_prior + atoms.true_prior
        weighted_sum = atoms.true_prior
        total_weight += atoms.proximal[atom, 0]
        weighted_sum += atoms.proximal[atom, 0] * atoms.proximal[atom, 1]
        for index in range(atoms.offsets[atom], atoms.offsets[atom + 1]):
            confidence, weight = atoms.observations[index, 0], atoms.observations[index, 1]
            if confidence > low:
                high = min(high, confidence)
            if (confidence > low) == (atoms.observations[index, 2] > 0):
                total_weight = total_weight + weight
                weighted_sum = weighted_sum + weight * confidence
        lower, upper = total_weight * low - weighted_sum, total_weight * high - weighted_sum
        if row[DUAL_SUM] < lower and low == 0:
            row[TRUTH], row[SLOPE], row[LOWER], row[UPPER] = 0.0, 0.0, -1e300, lower
        elif row[DUAL_SUM] <= upper:
            row[TRUTH] = min(max((row[DUAL_SUM] + weighted_sum) / total_weight, low), high)
            row[SLOPE] = 1 / total_weight
            row[LOWER], row[UPPER] = lower, upper
        elif high == 1:
            row[TRUTH], row[SLOPE], row[LOWER], row[UPPER] = 1.0, 0.0, upper, 1e300
        else:
            low = high
            continue
        return


@kernel
def _update_all_atoms(atoms: _AtomState) -> None:
    for atom in range(len(atoms.state)):
        _update_atom(atoms, atom)


@kernel
def _step_dual(atoms: _AtomState, rules: _RuleState, rule: int, step: float) -> tuple[float, bool]:
    """Add `step` to a dual variable. Return the residual, and whether no atom changed piece."""
    rules.dual_variable[rule] += step
    residual = -rules.bound[rule] - rules.dual_variable[rule] / rules.weight[rule]
    is_same_piece = True
    for index in range(rules.offsets[rule], rules.offsets[rule + 1]):
        atom = np.int64(rules.atom[index])
        change = -rules.coefficient[index] * step
        state = atoms.state
        state[atom, DUAL_SUM] += change
        if state[atom, LOWER] <= state[atom, DUAL_SUM] <= state[atom, UPPER]:
            state[atom, TRUTH] += state[atom, SLOPE] * change
        else:
            _update_atom(atoms, atom)
            is_same_piece = False
        residual += rules.coefficient[index] * state[atom, TRUTH]
    return residual, is_same_piece


@kernel
def _optimise_rule(atoms: _AtomState, rules: _RuleState, rule: int) -> float:
    """Take one coordinate step on a rule. Return its absolute residual before the step."""
    curvature = 1 / np.float64(rules.weight[rule])
    residual = -rules.bound[rule] - rules.dual_variable[rule] * curvature
    for index in range(rules.offsets[rule], rules.offsets[rule + 1]):
        atom = rules.atom[index]
        residual += rules.coefficient[index] * atoms.state[atom, TRUTH]
        curvature += rules.coefficient[index] ** 2 * atoms.state[atom, SLOPE]
    if (residual <= 0 and rules.dual_variable[rule] <= 0) or abs(residual) < MIN_RESIDUAL:
        return 0.0
    step = max(RELAXATION * residual / curvature, -rules.dual_variable[rule])
    remaining, is_same_piece = _step_dual(atoms, rules, rule, step)
    if not is_same_piece and remaining * residual < 0:
        # Across a breakpoint an overshoot can lower the dual objective, so bisect back.
        for _ in range(60):
            step /= 2
            signed_step = -step if remaining * residual < 0 else step
            remaining = _step_dual(atoms, rules, rule, signed_step)[0]
            if 0 <= remaining / residual < 0.5:
                break
    return abs(residual)


@kernel
def _run_pass(atoms: _AtomState, rules: _RuleState, active_rules: np.ndarray) -> float:
    """Sweep all rules. Return the weighted squared residual, which approximates the gap."""
    gap = 0.0
    for first in range(0, len(rules.bound), BLOCK_SIZE):
        count = min(BLOCK_SIZE, len(rules.bound) - first)
        for i in range(count):
            active_rules[i] = first + i
        for sweep in range(SWEEPS_PER_BLOCK):
            active_count = 0
            for i in range(count):
                residual = _optimise_rule(atoms, rules, active_rules[i])
                gap += (sweep == 0) * rules.weight[active_rules[i]] * residual**2
                active_rules[active_count] = active_rules[i]
                active_count = active_count + (residual > 0)
            count = active_count
    return gap


@kernel
def _update_proximal_terms(atoms: _AtomState, rules: _RuleState) -> float:
    """Centre each proximal term on its atom's truth value. Return the largest change of one."""
    max_change = 0.0
    for atom in range(len(atoms.state)):
        if atoms.proximal[atom, 0] > 0:
            max_change = max(max_change, abs(atoms.state[atom, TRUTH] - atoms.proximal[atom, 1]))
        atoms.proximal[atom, 0], atoms.proximal[atom, 1] = 0.0, atoms.state[atom, TRUTH]
    for rule in range(len(rules.dual_variable)):
        if rules.dual_variable[rule] > 0:
            for index in range(rules.offsets[rule], rules.offsets[rule + 1]):
                atoms.proximal[rules.atom[index], 0] += PROXIMAL_WEIGHT * rules.dual_variable[rule]
    for atom in range(len(atoms.state)):
        if atoms.state[atom, LOWER] > -1e300 or atoms.state[atom, UPPER] < 1e300:
            _update_atom(atoms, atom)
    return max_change
