"""One small graph with types, an ontology and planted errors, audited and refined once."""

import random
from itertools import islice
from types import SimpleNamespace

import pytest

import aeke
from tests.graphs import generate_world, get_named_triples

PEOPLE, CITIES = 360, 30
FAST_CONFIG = {
    "repairs": False,
    "fusion": {"networks": 1, "steps": 400, "probes": ["uniform", "slot"]},
}
RULES = [
    ("domain", "lives_in", "Person"),
    ("range", "lives_in", "City"),
    ("domain", "citizen_of", "Person"),
    ("domain", "works_for", "Person"),
    ("range", "works_for", "Firm"),
    ("domain", "knows", "Person"),
    ("range", "knows", "Person"),
    ("subclass", "City", "Place"),
    ("subclass", "Country", "Place"),
    ("exclusive_types", "Person", "Place"),
    ("exclusive_types", "Person", "Firm"),
    ("inverse", "works_for", "employs"),
    ("functional", "lives_in", None),
]


@pytest.fixture(scope="session")
def dataset():
    """Person p lives in city p % 30. person0 is typed as a city, and person1 has no type."""
    true_triples, rng = generate_world(PEOPLE), random.Random(3)
    people = iter(rng.sample(range(2, PEOPLE), 60))
    errors = {
        "wrong_domain": [(f"city{c}", "works_for", f"firm{c}") for c in range(8)],
        "second_home": [
            (f"person{p}", "lives_in", f"city{(p + 5) % CITIES}") for p in islice(people, 15)
        ],
        "other_firm": [
            (f"person{p}", "works_for", f"firm{(p + 9) % CITIES}") for p in islice(people, 30)
        ],
    }
    false_triples = {row for rows in errors.values() for row in rows}
    entities = {entity for head, _, tail in true_triples for entity in (head, tail)} - {"person1"}
    types = {entity: entity.rstrip("0123456789").title() for entity in entities}
    types = sorted((types | {"person0": "City"}).items())
    return SimpleNamespace(
        rows=sorted({*true_triples, *false_triples}),
        errors=errors,
        false_triples=false_triples,
        types=types,
    )


@pytest.fixture(scope="session")
def audited(dataset, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("ruled")
    return aeke.audit(
        dataset.rows, workspace, types=dataset.types, ontology=RULES, epochs=0, config=FAST_CONFIG
    )


@pytest.fixture(scope="session")
def refined(audited):
    return audited.refine(rounds=2, epochs=2)


@pytest.fixture
def refine_by_rules(tmp_path):
    """Return a function that refines a few triples with PSL and the given rules alone."""

    def refine_triples(triples, rules, types=None, **options):
        prepared = aeke.prepare_graph(triples, tmp_path / "w", types=types, ontology=rules)
        return prepared.refine(detector=False, mine=False, **options)

    return refine_triples


def index_by_triple(table):
    return dict(zip(get_named_triples(table), table.to_pylist(), strict=True))


def get_flagged_triples(result):
    return {triple for triple, row in index_by_triple(result.scores()).items() if row["flagged"]}
