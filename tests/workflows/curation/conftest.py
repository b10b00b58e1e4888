"""One audited graph with errors that the detector finds, and stale facts that it cannot."""

import random
import shutil
from types import SimpleNamespace

import pytest

import aeke
from tests.graphs import generate_world

QUICK = {"fusion": {"networks": 1, "steps": 500}}


@pytest.fixture(scope="session")
def case():
    rng, true = random.Random(2), generate_world(480)
    entities = sorted({head for head, _, _ in true})
    planted = {
        (head, relation, rng.choice(entities))
        for head, relation, _ in rng.sample([row for row in true if row[1] != "works_for"], 90)
    } - {*true}
    # Everyone who was at one of these firms has left.
    stale = {row for row in true if row[1] == "works_for" and int(row[2][4:]) < 8}
    batch = {(entity, "rdf:type", "Island") for entity in rng.sample(entities, 150)}
    odd = [("007", "knows", "=1+1"), ("1-2", "knows", "person1"), ("-5", "admires", "MAR1")]
    rows = sorted({*true, *planted, *batch, *odd})
    false = planted | stale | batch
    return SimpleNamespace(**locals())


@pytest.fixture(scope="session")
def untouched(case, tmp_path_factory):
    return aeke.audit(case.rows, tmp_path_factory.mktemp("judged") / "w", epochs=0, config=QUICK)


@pytest.fixture
def result(untouched, tmp_path):
    """A copy to review."""
    return aeke.open(shutil.copytree(untouched.manifest.root.path, tmp_path / "w"))
