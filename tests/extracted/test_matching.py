"""Whether a passage states a name, and which names look like no name."""

import numpy as np
import pyarrow as pa
import pytest

import aeke
from aeke.evidence.entities import features
from aeke.evidence.entities.model import compute_entity_logits
from aeke.evidence.text.matching import Aliases, compute_stated_shares, expand_aliases
from aeke.evidence.text.mentions import load_mentions
from aeke.graph.stored import StoredGraph
from tests.extracted.films import create_extraction


def compute_share(name, passage):
    names, passages = (pa.array([text], pa.large_string()) for text in (name, passage))
    zero = np.zeros(1, np.int64)
    return compute_stated_shares(expand_aliases(Aliases(zero, names)), passages, zero, zero)[0]


@pytest.mark.parametrize(
    ("name", "passage"),
    [
        ("Italy", "An Italian film."),
        ("city", "Two cities."),
        ("keyboards", "For keyboard."),
        ("Gödel", "GODEL's proof"),
        ("United States", "Made in the U.S. in 1990."),
        ("Heat (1995 film)", "Heat stars Pacino."),
        ("Paris, Texas", "She lives in Paris."),
        ("1973-09-21", "On September 21st, 1973."),
        ("01 January 1988", "Published in 1988."),
        ("1500000.0", "It cost $1,500,000."),
        ("3", "It has three parts."),
        ("birthPlace", "Her place of birth."),
        ("北京", "他住在北京市。"),
    ],
)
def test_a_name_is_stated_in_another_spelling(name, passage):
    assert compute_share(name, passage) == 1


@pytest.mark.parametrize(
    ("name", "passage"),
    [
        ("United States", "Tell us more."),
        ("1988", "In 19881 and 198."),
        ("art", "A party."),
        ("?", "Who?"),
        ("Ann", ""),
    ],
)
def test_a_similar_word_does_not_state_a_name(name, passage):
    assert compute_share(name, passage) == 0


def test_a_surname_states_half_of_a_name():
    assert compute_share("Katy Perry", "Perry wrote it.") == pytest.approx(0.5, abs=0.05)


def test_a_frequent_name_keeps_its_weight_and_an_article_does_not():
    passages = pa.array([f"Scrooge saw the ghost {n}." for n in range(200)], pa.large_string())
    aliases = Aliases(np.arange(2), pa.array(["Ebenezer Scrooge", "The Spirit"], pa.large_string()))
    shares = compute_stated_shares(aliases, passages, np.arange(2), np.zeros(2, np.int64))
    assert shares.tolist() == pytest.approx([0.5, 0], abs=0.01)


def test_forms_of_names():
    expected = {
        "The film": features.REFERENCE,
        "The Film": features.PROPER,
        "<body of water>": features.COMMON,
        "21 May 1990": features.LITERAL,
        "...": features.SYMBOL,
        "北京": features.OTHER,
    }
    assert features.classify_forms(pa.array(expected)).tolist() == [*expected.values()]


def test_placeholders_are_found_without_text_and_not_among_lower_case_names(tmp_path):
    def find_placeholders(triples, name):
        graph = StoredGraph(aeke.prepare_graph(triples, tmp_path / name).manifest)
        logits = compute_entity_logits(features.compute_placeholder_features(graph), None)
        return set(graph.load_table("entities")["name"].filter(logits > 0).to_pylist())

    triples = [row[:3] for row in create_extraction()[0]]
    assert find_placeholders(triples, "few") == {"The film"}  # `city` could be like `atheism`
    triples += [(film, r, "director") for film, r, _ in triples[::2] if r == "director"]
    assert find_placeholders(triples, "cased") == {"city", "director", "The film"}
    lowered = [tuple(map(str.lower, triple)) for triple in triples]
    assert "city" not in find_placeholders(lowered, "lowered")


def test_passages_are_counted_once_and_found_by_id_label_and_alias(tmp_path):
    documents = [
        ("id", "text"),
        ("a", "Ann met Bob."),
        ("b", "Bobby saw Ann."),
        ("c", "Ann met Bob."),
    ]
    triples = [
        ("head", "relation", "tail", "cites"),
        ("Q1", "knows", "Q2", '["a", "c"]'),
        ("Q1", "knows", "Q2", "b<SEP>missing"),
        ("Q1", "knows", "Q3", "a"),
        ("Q2", "knows", "Q3", "missing"),
    ]
    side_files = {"names": [("Q1", "Ann"), ("Q2", "Robert")], "documents": documents}
    side_files["attributes"] = [("Q2", "alias", "Bob"), ("Q2", "alias", "Bobby")]
    result = aeke.prepare_graph(triples, tmp_path, columns="text_id=cites", **side_files)
    counts = load_mentions(StoredGraph(result.manifest)).passage_counts
    assert sorted(counts.tolist()) == [[0, 0], [1, 0], [2, 2]]


def test_a_column_of_codes_is_not_source_text_unless_another_is_named(tmp_path):
    rows = [
        ("head", "relation", "tail", "evidence", "notes"),
        ("Ann", "knows", "Bob", "IEA", "Ann, Bob"),
    ]

    def load(name, **options):
        return load_mentions(
            StoredGraph(aeke.prepare_graph(rows, tmp_path / name, **options).manifest)
        )

    assert not load("default").is_source_text
    assert load("named", columns="text=notes").is_source_text
    assert load("none", columns="text=") is None
    with pytest.raises(aeke.InputError, match="text=prose, but no input has that column"):
        load("absent", columns="text=prose")
