from itertools import combinations, combinations_with_replacement

import numpy as np
import pyarrow as pa
import pytest

from aeke.errors import InputError
from aeke.formats.extensions import RULES
from aeke.ontology.rules import ENTITY, RELATION, ROLES, TYPE, Ontology, Rules
from aeke.refinement import grounding
from aeke.refinement.grounding import TYPE_RELATION, ground_ontology
from tests.graphs import generate_random_ids


def build_ontology(rules, size=8):
    names = pa.chunked_array([[str(number) for number in range(size)]])
    return Ontology(Rules.concatenate(*rules), dict.fromkeys((ENTITY, RELATION, TYPE), names))


def ground_by_brute_force(rules, candidates):
    def get_consequences(h, r, t):
        for kind, a, b in rules:
            for source, target in (
                {(a, b), (b, a)} if kind in ("inverse", "same_entity") else {(a, b)}
            ):
                yield from {
                    "domain": [(h, TYPE_RELATION, target)] * (r == source),
                    "range": [(t, TYPE_RELATION, target)] * (r == source),
                    "subclass": [(h, r, target)] * ((r, t) == (TYPE_RELATION, source)),
                    "subproperty": [(h, target, t)] * (r == source),
                    "inverse": [(t, target, h)] * (r == source),
                    "same_entity": [(target, r, t)] * (h == source)
                    + [(h, r, target)] * (t == source and r != TYPE_RELATION),
                }.get(kind, [])

    atoms = set(candidates)
    while new := {y for x in atoms for y in get_consequences(*x)} - atoms:
        atoms |= new
    exclusion_rules = {(kind, frozenset((a, b))) for kind, a, b in rules}
    exclusions = set()
    for x, y in combinations_with_replacement(atoms, 2):
        types = x[:2] == y[:2] == (x[0], TYPE_RELATION) and (
            "exclusive_types",
            frozenset((x[2], y[2])),
        )
        links = x[::2] == y[::2] and ("exclusive_relations", frozenset((x[1], y[1])))
        if (
            types in exclusion_rules
            or links in exclusion_rules
            or (x == y[::-1] and ("antisymmetric", x[1], -1) in rules)
        ):
            exclusions.add(frozenset((x, y)))
    return atoms, {(x, y) for x in atoms for y in get_consequences(*x) if x != y}, exclusions


@pytest.mark.parametrize("seed", range(4))
def test_atoms_and_ground_rules_match_brute_force(seed):
    rng, rules = np.random.default_rng(seed), []
    for kind in RULES * 2:
        source, target = rng.choice(6, 2, replace=False).tolist()
        rules.append((kind, source, target if len(ROLES[kind]) == 2 else -1))
    candidates = np.vstack(
        [generate_random_ids(15, 8, 6, seed), [(e, TYPE_RELATION, e % 6) for e in range(8)]]
    )
    ontology = build_ontology([Rules.build(kind, np.array([a]), b) for kind, a, b in rules])
    actual = ground_ontology(ontology, candidates)
    atoms = list(map(tuple, actual.atoms.tolist()))
    expected = ground_by_brute_force(rules, map(tuple, candidates.tolist()))
    assert sorted(atoms) == sorted(expected[0])
    assert (actual.atoms[actual.candidate_atoms] == candidates).all()
    assert {(atoms[x], atoms[y]) for x, y, _ in actual.implications} == expected[1]
    assert {frozenset((atoms[x], atoms[y])) for x, y, _ in actual.exclusions} == expected[2]


def test_exclusive_and_functional_rules_are_not_grounded_quadratically():
    types = np.array([*combinations(range(300), 2)]).T
    rules = [Rules.build("exclusive_types", *types), Rules.build("functional", np.array([0]))]
    labels = [(e, TYPE_RELATION, e) for e in range(300)] + [(0, TYPE_RELATION, 1)]
    actual = ground_ontology(
        build_ontology(rules, 300), np.array(labels + [(0, 0, e) for e in range(300)])
    )
    assert (len(actual.atoms), actual.ground_rule_count) == (601, 2)


def test_an_ontology_that_exceeds_the_atom_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(grounding, "MAX_ATOMS", 4)
    chain = build_ontology([Rules.build("subclass", np.arange(7), np.arange(1, 8))])
    with pytest.raises(InputError, match="over 4 atoms"):
        ground_ontology(chain, np.array([(0, TYPE_RELATION, 0)]))
