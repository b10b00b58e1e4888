import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import aeke
from aeke.features.adjacency import build_adjacency_index
from aeke.features.primitives import make_read_only
from aeke.graph.dictionaries import encode_triples
from aeke.graph.incidence import allocate_in_memory, build_incidence_in_memory, find_rows
from aeke.repairs.candidate_index import build_candidate_index
from aeke.repairs.repairer import Repairer
from aeke.repairs.shortlist import shortlist_entities
from aeke.scoring.scorer import create_source_context
from aeke.store.schemas import TRIPLE_COLUMNS
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples

ROWS = [row for row in generate_world(people=700) if row[1] != "knows"]
FAST_CONFIG = build_local_config(400)


def audit_with_errors(directory, kind, replace=True):
    planted = aeke.corrupt(ROWS, kind=kind, rate=0.045, replace=replace)
    names = [(f"city{city}", f"City {city}") for city in range(60)]
    result = aeke.audit(planted.triples, directory, names=names, config=FAST_CONFIG, epochs=0)
    return result, dict(
        zip(get_named_triples(planted.errors), get_named_triples(planted.sources), strict=True)
    )


def get_repairs(result):
    """Return each suspect's repairs, as pairs of the action and the new triple."""
    repairs = {}
    for row in result.repairs().to_pylist():
        suspect, new = (
            tuple(row[n + p] for p in ("head", "relation", "tail")) for n in ("", "new_")
        )
        repairs.setdefault(suspect, []).append((row["action"], new))
    return repairs


def encode_rows(context, rows):
    return encode_triples(context.graph, pa.table(list(zip(*rows, strict=True)), TRIPLE_COLUMNS))


@pytest.fixture(scope="module")
def corrupted_audit(tmp_path_factory):
    return audit_with_errors(tmp_path_factory.mktemp("w"), "slot+relation+reversed")


def test_every_flagged_triple_gets_repairs_that_the_graph_lacks(corrupted_audit):
    repairs, scores = get_repairs(corrupted_audit[0]), corrupted_audit[0].scores()
    assert list(repairs) == get_named_triples(scores.filter(scores["flagged"]))
    assert max(map(len, repairs.values())) == 3
    assert not {new for candidates in repairs.values() for _, new in candidates} & set(
        get_named_triples(scores)
    )


def test_each_kind_of_error_is_repaired_to_its_source(corrupted_audit):
    result, sources = corrupted_audit
    context = create_source_context(result.manifest)
    errors, originals = encode_rows(context, sources), encode_rows(context, sources.values())
    rows = find_rows(context.graph.incidence, errors)
    repairs = Repairer(context, 0).propose_repairs(rows).to_pylist()
    source_of = dict(zip(context.graph.triple_ids[rows], originals.tolist(), strict=True))
    correct = (r for r in repairs if [r[part] for part in TRIPLE_COLUMNS] == source_of[r["triple"]])
    restored = Counter(repair["action"] for repair in correct)
    count_per_kind = len(sources) / 3
    assert min(restored["relation"], restored["reverse"]) > 0.7 * count_per_kind
    assert restored["head"] + restored["tail"] > 0.8 * count_per_kind


def test_deletion_is_proposed_if_the_source_is_still_in_the_graph(tmp_path):
    result, sources = audit_with_errors(tmp_path, "slot", replace=False)
    first = [
        candidates[0] for suspect, candidates in get_repairs(result).items() if suspect in sources
    ]
    assert first.count(("delete", (None,) * 3)) >= 0.85 * len(first) >= 20

    # Even where most errors replace a triple, a second value that no entity lacks is deleted.
    repairer = Repairer(context := create_source_context(result.manifest), 0)
    is_replacing = [one.mode == "replacing" for one in context.network.spec.error_classes]
    repairer.prevalence = np.where(is_replacing, 0.005, 0.0001)
    rows = find_rows(context.graph.incidence, encode_rows(context, sources))
    repairs = repairer.propose_repairs(rows)
    assert repairs["action"].to_pylist().count("delete") >= 0.85 * len(rows)


def test_an_entity_that_lacks_a_role_is_its_candidate_only_if_its_peers_have_it():
    # 600 cities are each in a country and a time zone. City 0 has lost its country to city 1.
    cities, country_count = np.arange(600), 2
    countries, zones = 600 + cities % country_count, 602 + cities % 3
    in_country = np.column_stack([np.maximum(cities, 1), 0 * cities, countries])
    triples = np.vstack([in_country, np.column_stack([cities, 0 * cities + 1, zones])])
    graph = build_incidence_in_memory(triples, 605)
    adjacency = build_adjacency_index(graph, 2, np.ones(len(triples), bool), allocate_in_memory)
    index = build_candidate_index(
        graph, adjacency, triples, make_read_only(np.empty((605, 0), "f4"))
    )
    shortlist = shortlist_entities(index, triples[:1], np.array([0]), np.empty((1, 2, 0), "f4"))
    assert shortlist.triples[0, 0].tolist() == [0, 0, 600]
    assert (shortlist.triples[0, :, 0] < 600).all()


def test_explain_and_the_export_show_the_repairs(corrupted_audit, cli, tmp_path):
    result, sources = corrupted_audit
    root, repairs = result.manifest.root, get_repairs(result)
    suspect = next(
        e for e in repairs if repairs[e][0] == ("tail", sources.get(e)) and e[1] == "lives_in"
    )
    city = sources[suspect][2]
    expected_line = f"{'  '.join(sources[suspect])}  (tail: City {city.removeprefix('city')})"
    assert expected_line in cli("explain", root, *suspect).out
    json_repairs = json.loads(cli("explain", root, *suspect, "--json").out)["repairs"]
    assert tuple(json_repairs[0]["triple"]) == sources[suspect]
    assert 0 < sum(repair["chance"] for repair in json_repairs) <= 1
    assert not result.explain(*sources[suspect]).repairs

    options = "--what", "repairs", "--top", 2, "--relation", "lives_in"
    assert cli("export", root, tmp_path / "r.csv", *options).code == 0
    exported = dict.fromkeys(get_named_triples(pyarrow.csv.read_csv(tmp_path / "r.csv")))
    assert list(exported) == [triple for triple in repairs if triple[1] == "lives_in"][:2]


def test_repairs_can_be_disabled(tmp_path):
    result = aeke.audit(ROWS[:50], tmp_path, config=FAST_CONFIG | {"repairs": False}, epochs=0)
    assert not result.explain(*ROWS[0]).repairs
    with pytest.raises(aeke.InputError, match="no repairs"):
        result.repairs()
    assert not result.score(config={"repairs": True}).repairs()  # too small for any flag
