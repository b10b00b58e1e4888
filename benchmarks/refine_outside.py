"""Solve what refine_peers.py wrote, with cvxpy or with PSL. It imports nothing of the product.

PSL gets the atoms, and grounds the rules itself.
"""

import json
import sys
from pathlib import Path

import numpy as np

# The predicate of each kind of rule, and what follows from it.
RULES = {
    "domain": ("Dom", ["Dom(R, L) & Rel(A, R, B) -> Lbl(A, L)"]),
    "range": ("Rng", ["Rng(R, L) & Rel(A, R, B) -> Lbl(B, L)"]),
    "subclass": ("Sub", ["Sub(L, P) & Lbl(A, L) -> Lbl(A, P)"]),
    "subproperty": ("RSub", ["RSub(R, S) & Rel(A, R, B) -> Rel(A, S, B)"]),
    "inverse": ("Inv", ["Inv(R, S) & Rel(A, R, B) -> Rel(B, S, A)"]),
    "exclusive_types": ("Mut", ["Mut(L, P) & Lbl(A, L) & Label(A, P) & (L % P) -> !Lbl(A, P)"]),
    "exclusive_relations": (
        "RMut",
        ["RMut(R, S) & Rel(A, R, B) & Fact(A, S, B) & (R % S) -> !Rel(A, S, B)"],
    ),
    "same_entity": (
        "Same",
        [
            "Same(A, C) & Lbl(A, L) -> Lbl(C, L)",
            "Same(A, C) & Rel(A, R, B) -> Rel(C, R, B)",
            "Same(B, C) & Rel(A, R, B) -> Rel(A, R, C)",
        ],
    ),
    "antisymmetric": (
        "Anti",
        [
            "Anti(R) & Rel(A, R, B) & Fact(B, R, A) & (A % B) -> !Rel(B, R, A)",
            "Anti(R) & Fact(A, R, A) -> !Rel(A, R, A)",
        ],
    ),
    "functional": ("Fun", ["Rel(A, R, +B) + Fun(R) <= 2 {B: !Alias(B)}"]),
}


def solve_with_cvxpy(programmes: list) -> list:
    import cvxpy as cp

    answers = []
    for hinges, claims, false, true in programmes:
        (terms, bound, weight), (about, confidence, strength, sign) = (
            map(np.array, part) for part in (hinges, claims)
        )
        x = cp.Variable(terms.shape[1])
        cost = weight @ cp.square(cp.pos(terms @ x - bound))
        cost += strength @ cp.square(cp.pos(cp.multiply(sign, confidence - x[about])))
        cost += false * cp.sum_squares(x) + true * cp.sum_squares(1 - x)
        value = cp.Problem(cp.Minimize(cost), [x >= 0, x <= 1]).solve(cp.CLARABEL)
        answers.append((value, x.value.tolist()))
    return answers


def solve_with_psl(problem: dict) -> list:
    from pslpython.model import Model
    from pslpython.partition import Partition
    from pslpython.predicate import Predicate
    from pslpython.rule import Rule

    model, weights = Model("kgi"), problem["weights"]

    def define_predicate(name: str, size: int, rows: list, target: bool = False) -> Predicate:
        predicate = Predicate(name, size=size)
        model.add_predicate(predicate)
        rows = [[*(str(int(part)) for part in row[:size]), *row[size:]] for row in rows]
        if rows:
            predicate.add_data(Partition.TARGETS if target else Partition.OBSERVATIONS, rows)
        return predicate

    def add_rule(rule: str, weight: float) -> None:
        rule, brace, selection = rule.partition(" {")
        model.add_rule(Rule(f"{weight}: {rule} ^2{brace}{selection}"))

    truth_values = {}
    for name, exists, atom in (("Rel", "Fact", "(A, R, B)"), ("Lbl", "Label", "(A, L)")):
        size = 3 if name == "Rel" else 2
        atoms, candidates = (
            [
                row if size == 3 else [row[0], *row[2:]]
                for row in rows
                if (row[1] >= 0) == (size == 3)
            ]
            for rows in (problem["atoms"], problem["candidates"])
        )
        truth_values[name] = define_predicate(name, size, atoms, target=True)
        define_predicate(exists, size, atoms)
        define_predicate(f"Cand{name}", size, candidates)
        add_rule(f"Cand{name}{atom} -> {name}{atom}", weights["statement"])
        add_rule(f"!{name}{atom}", weights["false_prior"])
        add_rule(f"{exists}{atom} -> {name}{atom}", weights["true_prior"])
    define_predicate("Alias", 1, [[a] for a, b, _ in problem["rules"]["same_entity"] if a > b])
    for kind, (name, rules) in RULES.items():
        unary = kind in ("antisymmetric", "functional")
        define_predicate(
            name, 2 - unary, [row[::2] if unary else row for row in problem["rules"][kind]]
        )
        for rule in rules if problem["rules"][kind] else ():
            add_rule(rule, weights["same_entity" if kind == "same_entity" else "rule"])
    options = {"admmreasoner.maxiterations": 20000, "inference.normalize": False}
    options |= {"admmreasoner.epsilonabs": 1e-7, "admmreasoner.epsilonrel": 1e-6}
    results, truth = model.infer(psl_options=options | {"runtime.log.level": "WARN"}), {}
    for name, predicate in truth_values.items():
        for *atom, value in results[predicate].to_numpy().tolist():
            ids = [*map(int, atom)]
            truth[(*ids,) if name == "Rel" else (ids[0], -1, ids[1])] = value
    return [truth[(*atom,)] for atom in problem["atoms"]]


if __name__ == "__main__":
    solver, given, answer = sys.argv[1:]
    solve = {"cvxpy": solve_with_cvxpy, "psl": solve_with_psl}[solver]
    Path(answer).write_text(json.dumps(solve(json.loads(Path(given).read_text()))))
