"""One graph with errors of many kinds, planted explicitly, and its audit."""

import random
from types import SimpleNamespace

import pyarrow as pa
import pytest

import aeke
from tests.graphs import generate_world, get_named_triples

PEOPLE, CITIES, COUNTRIES = 1200, 100, 25


def build_planted_graph():
    """Person p lives in city p % 100, which is in country p % 25."""
    rng, true = random.Random(1), generate_world(PEOPLE)
    people = iter(rng.sample(range(PEOPLE), PEOPLE))

    def take_people(count):
        return [next(people) for _ in range(count)]

    errors = {
        "second_country": [
            (f"person{p}", "citizen_of", f"country{(p + rng.randrange(1, 25)) % 25}")
            for p in take_people(40)
        ],
        "reversed": [(f"city{p % CITIES}", "lives_in", f"person{p}") for p in take_people(20)],
        "other_friend": [
            (f"person{p}", "knows", f"person{(p + 7) % PEOPLE}") for p in take_people(30)
        ],
        "loops": [
            *((f"firm{f}", "based_in", f"firm{f}") for f in range(6)),
            *((f"city{c}", "located_in", f"city{c}") for c in range(20, 23)),
        ],
    }
    entities = sorted({entity for head, _, tail in true for entity in (head, tail)})
    errors["island"] = [(entity, "rdf:type", "Island") for entity in rng.sample(entities, 300)]
    errors["types"] = [
        (entity, "rdf:type", f"Type{n % 2}") for n, entity in enumerate(rng.sample(entities, 180))
    ]
    errors["unknown"] = [
        *((f"firm{f}", "based_in", "unknown") for f in range(50, 64)),
        *((f"person{p}", "works_for", "unknown") for p in take_people(14)),
        *((f"city{c}", "located_in", "unknown") for c in range(14)),
    ]
    mutual = [row for row in true if row[1] == "knows" and row[0] < row[2]]
    missing = rng.sample(mutual, 25)
    unjudged = [("left", "knows", "right"), ("person1", "admires", "person2")]
    false = [row for rows in errors.values() for row in rows]
    rows = sorted({*true, *false, *unjudged} - {*missing})
    # One source has the wrong friends, and as many true triples.
    scraped = {*errors["other_friend"], *rng.sample(true, 30)}
    table = pa.table(list(zip(*rows, strict=True)), ["head", "relation", "tail"])
    sources = pa.array(["scraper" if row in scraped else "registry" for row in rows])
    table = table.append_column("source", sources)
    heights = [(f"person{p}", "height", str(150 + p % 47)) for p in range(1, PEOPLE)]
    attributes = [*heights, ("person0", "height", "17800")]
    return SimpleNamespace(**locals())


@pytest.fixture(scope="session")
def graph():
    return build_planted_graph()


@pytest.fixture(scope="session")
def audited(graph, tmp_path_factory):
    out = tmp_path_factory.mktemp("audited")
    return aeke.audit(graph.table, out, attributes=graph.attributes, epochs=0)


@pytest.fixture(scope="session")
def scores_by_triple(audited):
    """Each triple's row of the scores."""
    scores = audited.scores()
    return dict(zip(get_named_triples(scores), scores.to_pylist(), strict=True))
