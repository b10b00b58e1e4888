"""Blocking, the evidence for and against a pair, and clusters."""

import random
from itertools import combinations

import pyarrow as pa
import pytest
from rapidfuzz.distance import OSA

import aeke
from aeke.duplicates.blocking import Variant, find_candidates
from aeke.duplicates.clusters import build_mapping
from aeke.duplicates.name_features import compare_names
from aeke.duplicates.names import build_name_index
from aeke.duplicates.search import find_duplicates
from aeke.graph.stored import StoredGraph
from aeke.store.schemas import DICTIONARY
from tests.extracted.films import create_extraction


def list_variants(names):
    entries = [{"id": index, "name": name, "present": True} for index, name in enumerate(names)]
    index = build_name_index(pa.Table.from_pylist(entries, DICTIONARY))
    pairs, variants = find_candidates(index)
    is_valid = compare_names(index, pairs, variants)[0]
    return {
        frozenset(names[i] for i in index.ids[pair]): variant
        for pair, variant in zip(pairs[is_valid], variants[is_valid], strict=True)
    }


@pytest.mark.parametrize(
    ("first", "second", "variant"),
    [
        ("São_Paulo F.C.", "sao paulo fc", Variant.SPELLING),
        ("Perry, Katy", "Katy Perry", Variant.WORD_ORDER),
        ("Katy Prery", "Katy Perry", Variant.TYPO),
        ("J. R. Tolkien", "John Ronald Tolkien", Variant.ABBREVIATION),
        ("Univ. of Oslo", "University of Oslo", Variant.ABBREVIATION),
        ("Heat", "Heat (film)", Variant.QUALIFIER),
        ("MIT", "Massachusetts Institute of Technology", Variant.ACRONYM),
        ("Beatles", "The Beatles", Variant.EXTRA_WORD),
        ("C++", "C#", None),
        ("Apollo 11", "Apollo 12", None),
        ("Henry VII", "Henry VIII", None),
        ("Rocky", "Rocky II", None),
        ("Version 1.5", "Version 15", None),
        ("Springfield, Illinois", "Springfield, Ohio", None),
        ("/m/01_d4", "/m/01d4", None),
    ],
)
def test_the_kind_of_a_variant(first, second, variant):
    assert list_variants([first, second]).get(frozenset((first, second))) == variant


def test_blocking_finds_every_typo_that_comparing_all_pairs_does():
    rng = random.Random(0)
    names = sorted({"".join(rng.choices("abcde", k=rng.randint(5, 7))) for _ in range(400)})
    expected = {frozenset(pair) for pair in combinations(names, 2) if OSA.distance(*pair) == 1}
    assert len(expected) > 20
    assert set(list_variants(names)) == expected


def test_facts_decide_between_equally_similar_names(tmp_path):
    triples = [row[:3] for row in create_extraction()[0]]
    people = sorted({tail for _, relation, tail in triples if relation == "director"})
    split, linked, older = (f"{person}x" for person in people[:3])
    triples += [(film, r, f"{tail}x") for film, r, tail in triples if tail in people[:3]]
    triples += [(linked, "sibling", people[1])]
    triples += [(f"Q{n}", "state", f"State {n}") for n in range(30)]
    born = [(name, "born", str(1900 + n)) for n, name in enumerate([*people, older])]
    names = [("Q0", "Springfield"), ("Q1", "Springfield")]
    result = aeke.prepare_graph(triples, tmp_path, attributes=born, names=names)
    rows = find_duplicates(StoredGraph(result.manifest)).to_pylist()
    scores = {
        end: row["probability"] for row in rows for end in (row["entity"], row["duplicate_of"])
    }
    assert scores[split] > 0.8
    assert max(scores.get(linked, 0), scores.get(older, 0)) < scores[split] - 0.05
    assert scores.get("Q0", 0) < 0.2


def test_a_chain_is_merged_into_its_last_original_but_not_across_a_rejected_pair():
    accepted = [("a", "b"), ("b", "c"), ("d", "a"), ("e", "d")]
    assert build_mapping(accepted, []) == dict.fromkeys("abde", "c")
    assert build_mapping(accepted, [("c", "d")]) == {"a": "c", "b": "c", "e": "d"}
