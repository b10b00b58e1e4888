"""Small seeded graphs for tests."""

import random

import numpy as np


def generate_world(people=400, seed=0):
    """People, cities, countries and firms, with rules that hold: about five triples a person."""
    rng = random.Random(seed)
    cities = max(4, people // 12)
    country = {city: city % max(2, cities // 4) for city in range(cities)}
    triples = {(f"city{c}", "located_in", f"country{k}") for c, k in country.items()}
    triples |= {(f"firm{f}", "based_in", f"city{f % cities}") for f in range(2 * cities)}
    for person in range(people):
        city = person % cities
        friend = rng.choice([p for p in range(city, people, cities) if p != person] or [0])
        triples |= {
            (f"person{person}", "lives_in", f"city{city}"),
            (f"person{person}", "citizen_of", f"country{country[city]}"),
            (f"person{person}", "works_for", f"firm{city + cities * rng.randrange(2)}"),
            (f"person{person}", "knows", f"person{friend}"),
            (f"person{friend}", "knows", f"person{person}"),
        }
    return sorted(triples)


def get_attribute_rows(triples):
    """Each entity has the attributes of its kind."""
    kinds = {"person": ("born", "height"), "city": ("area", "altitude"), "country": ("area",)}
    entities = sorted({entity for head, _, tail in triples for entity in (head, tail)})
    return [
        (entity, attribute, str(position))
        for position, entity in enumerate(entities)
        for attribute in kinds.get(entity.rstrip("0123456789"), ())
    ]


def generate_random_ids(triples, entities, relations, seed=0):
    """Distinct (n, 3) ids with hubs, self-loops and parallel triples."""
    rng = np.random.default_rng(seed)
    head, tail = (entities * rng.random((2, triples)) ** 2).astype(np.int64)
    return np.unique(np.column_stack([head, rng.integers(relations, size=triples), tail]), axis=0)


def write_tsv(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def get_named_triples(table):
    return list(zip(*(table[c].to_pylist() for c in ("head", "relation", "tail")), strict=True))
