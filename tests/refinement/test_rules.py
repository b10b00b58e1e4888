"""Each kind of rule, on graphs whose result can be derived manually."""

import pyarrow as pa
import pytest

import aeke
from aeke.workflows import refine_stage
from tests.refinement.conftest import get_flagged_triples, index_by_triple

EXCLUSIVE_RULES = [("range", "born_in", "City"), ("exclusive_types", "City", "Person")]


def build_statements(*rows):
    return pa.table(
        list(zip(*rows, strict=True)), ["head", "relation", "tail", "confidence", "source"]
    )


def test_a_triple_that_contradicts_a_type_is_flagged_with_its_rules(refine_by_rules):
    triples = [("ada", "born_in", "london"), ("bob", "born_in", "ada")]
    result = refine_by_rules(
        triples, [*EXCLUSIVE_RULES, ("subclass", "Poet", "Person")], [("ada", "Poet")]
    )
    assert get_flagged_triples(result) == {triples[1]}
    row = index_by_triple(result.scores())[triples[1]]
    assert row["kind"] == "broken_rule"
    assert row["reason"] == (
        "It breaks range(born_in, City) and exclusive_types(City, Person), "
        "given (ada, rdf:type, Person)."
    )
    inferred = {("london", "rdf:type", "City"), ("ada", "rdf:type", "Person")}
    assert set(index_by_triple(result.inferred())) == inferred


def test_many_triples_that_contradict_one_type_give_one_retyping(refine_by_rules):
    triples = [(f"p{n}", "born_in", "paris") for n in range(5)]
    result = refine_by_rules([*triples, ("paris", "rdf:type", "Person")], EXCLUSIVE_RULES)
    assert get_flagged_triples(result) == {("paris", "rdf:type", "Person")}
    [actual], [pattern] = result.retypings().to_pylist(), result.patterns().to_pylist()
    assert [*actual.values()][:4] == ["paris", "Person", "City", 5]
    assert (pattern["kind"], pattern["entity"], pattern["size"]) == ("wrong_type", "paris", 5)
    assert set(index_by_triple(result.inferred())) == {("paris", "rdf:type", "City")}


@pytest.mark.parametrize(
    ("rule", "weaker"),
    [
        (("functional", "r", None), ("a", "r", "c")),
        (("antisymmetric", "r", None), ("b", "r", "a")),
        (("antisymmetric", "r", None), ("c", "r", "c")),
        (("exclusive_relations", "r", "s"), ("a", "s", "b")),
    ],
)
def test_the_less_confident_side_of_a_conflict_loses(refine_by_rules, rule, weaker):
    result = refine_by_rules(
        build_statements(("a", "r", "b", 0.95, "x"), (*weaker, 0.7, "x")), [rule]
    )
    assert get_flagged_triples(result) == {weaker}
    assert index_by_triple(result.scores())[weaker]["rule"].startswith(f"{rule[0]}(r")


def test_sources_accumulate_and_have_configurable_weights(refine_by_rules):
    rows = [("a", "r", "b", 0.9, "web"), ("a", "r", "b", 0.9, "wiki"), ("a", "r", "c", 0.9, "bank")]
    result = refine_by_rules(build_statements(*rows), [("functional", "r", None)])
    assert get_flagged_triples(result) == {("a", "r", "c")}
    result = result.refine({"refine": {"sources": [["bank", 5]]}}, detector=False)
    assert get_flagged_triples(result) == {("a", "r", "b")}


def test_the_less_confident_of_two_exclusive_types_is_flagged(refine_by_rules):
    rows = [("a", "rdf:type", "City", 0.6, "x"), ("a", "rdf:type", "Person", 0.9, "y")]
    result = refine_by_rules(build_statements(*rows), EXCLUSIVE_RULES)
    assert get_flagged_triples(result) == {("a", "rdf:type", "City")}
    assert [*result.retypings().to_pylist()[0].values()][:3] == ["a", "City", "Person"]


def test_facts_follow_through_rule_chains_and_aliases_count_as_one_value(refine_by_rules):
    rules = [("subproperty", "mother", "parent"), ("inverse", "parent", "child")]
    rules += [("same_entity", "eve", "eva"), ("functional", "mother", None)]
    result = refine_by_rules([("al", "mother", "eve"), ("eva", "likes", "al")], rules)
    inferred = index_by_triple(result.inferred())
    assert not get_flagged_triples(result)
    assert set(inferred) == {
        *(("al", "mother", "eva"), ("al", "parent", "eve"), ("al", "parent", "eva")),
        *(("eve", "child", "al"), ("eva", "child", "al"), ("eve", "likes", "al")),
    }
    expected_reason = "It follows from (al, mother, eve) by subproperty(mother, parent)."
    assert inferred["al", "parent", "eve"]["reason"] == expected_reason
    assert result.info()["triples"] == len(result.scores()) == 2


def test_an_owl_file_given_to_refine_replaces_the_audit_ontology(cli, tmp_path):
    triples = [("x:a", "x:r", "x:b"), ("x:a", "x:q", "x:c")]
    aeke.prepare_graph(triples, tmp_path / "w", ontology=[("inverse", "x:q", "x:p")])
    (tmp_path / "o.ttl").write_text(
        "@prefix owl: <http://www.w3.org/2002/07/owl#> . <x:r> a owl:SymmetricProperty ."
    )
    outcome = cli("refine", tmp_path / "w", "--no-detector", "--ontology", tmp_path / "o.ttl")
    assert (outcome.code, "as version 1" in outcome.out) == (0, True)
    assert cli("export", tmp_path / "w", tmp_path / "i.tsv", "--what", "inferred").code == 0
    [_, row] = (tmp_path / "i.tsv").read_text().splitlines()
    assert row.split("\t")[:3] == ["x:b", "x:r", "x:a"]


def test_an_equivalence_holds_both_ways_and_is_no_cycle(refine_by_rules, tmp_path):
    (tmp_path / "o.ttl").write_text(
        """@prefix owl: <http://www.w3.org/2002/07/owl#> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        <x:r> owl:equivalentProperty <x:q> . <x:A> owl:equivalentClass <x:B> .
        <x:B> rdfs:subClassOf <x:C> . <x:C> rdfs:subClassOf <x:A> ."""
    )
    result = refine_by_rules(
        [("a", "x:r", "b"), ("c", "x:q", "d")], tmp_path / "o.ttl", [("a", "x:A")]
    )
    [problem] = result.info()["refinement"]["problems"]
    assert (problem["kind"], problem["names"]) == ("cycle", ["x:A", "x:B", "x:C"])
    assert {("a", "x:q", "b"), ("c", "x:r", "d")} <= set(index_by_triple(result.inferred()))


def test_a_faulty_ontology_is_reported_by_name_and_the_rest_of_it_used(refine_by_rules, capsys):
    rules = [("subclass", "A", "B"), ("subclass", "B", "A"), ("domain", "bron_in", "A")]
    rules += [("subclass", "Bat", kind) for kind in ("Bird", "Beast")]
    rules += [
        ("exclusive_types", "Bird", "Beast"),
        ("inverse", "r", "r"),
        ("antisymmetric", "r", None),
    ]
    result = refine_by_rules([("a", "r", "b")], rules, [("a", "A"), ("b", "Bat")])
    problems = [
        (problem["kind"], problem["names"]) for problem in result.info()["refinement"]["problems"]
    ]
    assert sorted(problems) == [
        *(("contradiction", ["Bat"]), ("contradiction", ["r"])),
        *(("cycle", ["A", "B"]), ("unmatched", ["bron_in"])),
    ]
    assert "antisymmetric(r) is set aside" in capsys.readouterr().err
    assert not get_flagged_triples(result)
    assert {("a", "rdf:type", "B"), ("b", "r", "a")} <= set(index_by_triple(result.inferred()))


def test_invalid_arguments_are_rejected_before_the_stage_runs(cli, tmp_path, monkeypatch):
    workspace = tmp_path / "w"
    aeke.prepare_graph([("a", "r", "b"), ("b", "r", "c")], workspace)
    (tmp_path / "labels.tsv").write_text("a\tr\tb\t1\n")
    (tmp_path / "domain.tsv").write_text("elsewhere\tThing\n")
    for arguments, message in (
        (["--method", "magic"], "no method 'magic'"),
        (["--rounds", 0], "rounds must be"),
        (["--labels", tmp_path / "labels.tsv"], "1 true and 0 false"),
        (["--ontology", tmp_path / "domain.tsv"], "elsewhere"),
        (["--ontology", tmp_path / "none.ttl"], "none.ttl"),
    ):
        outcome = cli("refine", workspace, *arguments)
        assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    monkeypatch.setattr(refine_stage, "MAX_CANDIDATES", 1)
    assert "takes up to 1 triples and types" in cli("refine", workspace).err
    assert list(aeke.open(workspace).manifest.stages) == ["read", "prepare"]


@pytest.mark.usefixtures("real_report")
def test_a_version_that_was_never_audited_can_be_read_like_any_other(
    refine_by_rules, cli, tmp_path
):
    triples = [("ada", "born_in", "london"), ("bob", "born_in", "ada")]
    workspace = refine_by_rules(triples, EXCLUSIVE_RULES, [("ada", "Person")]).manifest.root
    assert "exclusive_types" in (workspace / "report.html").read_bytes().decode()
    for what in ("scores", "queue", "patterns", "missing", "retypings", "ontology"):
        assert cli("export", workspace, tmp_path / f"{what}.tsv", "--what", what).code == 0
    cli("export", workspace, tmp_path / "clean.tsv", "--what", "clean", "--drop-flagged")
    assert "bob" not in (tmp_path / "clean.tsv").read_text()
    assert "typee-complex" in cli("info", workspace).out
    assert "range(born_in, City)" in cli("explain", workspace, *triples[1]).out
    aeke.open(workspace).review([(*triples[1], "true")])
    assert not get_flagged_triples(aeke.open(workspace))


def test_low_confidence_triples_cause_no_retyping_and_no_inference(refine_by_rules):
    rows = [(f"p{n}", "born_in", "ada", 0.05, "x") for n in range(3)]
    rows += [("ada", "rdf:type", "Person", 1.0, "y"), ("bob", "born_in", "rome", 0.0, "x")]
    rows += [("ada", "owl:sameAs", "eve", 0.1, "x")]
    result = refine_by_rules(build_statements(*rows), EXCLUSIVE_RULES)
    assert get_flagged_triples(result) == {row[:3] for row in rows[:3]}
    assert len(result.retypings()) == len(result.inferred()) == 0


def test_no_reflexive_same_as_is_inferred(refine_by_rules):
    result = refine_by_rules([("a", "owl:sameAs", "b")], None)
    assert set(index_by_triple(result.inferred())) == {("b", "owl:sameAs", "a")}


def test_a_mined_rule_does_not_flag_both_sides_of_a_tie(tmp_path):
    triples = [(f"p{n}", "child", f"c{n}") for n in range(20)] + [("p0", "child", "twin")]
    result = aeke.prepare_graph(triples, tmp_path).refine(detector=False)
    support = {row["rule"]: (row["support"], row["cases"]) for row in result.ontology().to_pylist()}
    assert (support["functional"], support["domain"]) == ((19, 20), (21, 21))
    assert not get_flagged_triples(result)


def test_two_violated_types_are_not_proposed_as_replacements_for_each_other(refine_by_rules):
    result = refine_by_rules(
        [("a", "rdf:type", "City"), ("a", "rdf:type", "Person")], EXCLUSIVE_RULES
    )
    assert result.retypings()["new_type"].to_pylist() == [None, None]


def test_refinement_settings_do_not_persist_to_the_next_run(refine_by_rules):
    triples = [("a", "r", "b"), ("a", "r", "c")]
    result = refine_by_rules(
        triples, [("functional", "r", None)], config={"refine": {"rules": ["range"]}}
    )
    assert not get_flagged_triples(result)
    assert get_flagged_triples(result.refine(detector=False)) == {*triples}


def test_no_retyping_follows_from_a_soft_rule_or_from_coincidental_errors(
    refine_by_rules, tmp_path
):
    people = [(f"p{n}", "Person") for n in range(90)]
    violations = [(f"a{n}_{k}", "born_in", f"p{n}") for n in range(90) for k in range(2 + (n == 0))]
    result = refine_by_rules(violations, EXCLUSIVE_RULES, people)
    assert "p0" not in result.patterns()["entity"].to_pylist()
    soft_rules = tmp_path / "loose.tsv"
    soft_rules.write_text(
        "rule\tsubject\tobject\tconfidence\n"
        "range\tborn_in\tCity\t0.8\nexclusive_types\tCity\tPerson\t1\n"
    )
    small_graph = aeke.prepare_graph(
        violations[:3], tmp_path / "few", types=people[:1], ontology=soft_rules
    )
    assert len(small_graph.refine(detector=False).patterns()) == 0
