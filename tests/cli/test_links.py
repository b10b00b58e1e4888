import json
import shutil

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pytest

import aeke
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples, write_tsv

CLEAN = generate_world(people=250)
MISSING = [row for row in CLEAN if row[1] == "lives_in"][:20]
PLANTED = aeke.corrupt([row for row in CLEAN if row not in MISSING], kind="uniform", rate=0.15)
QUICK = build_local_config(200, links={"dim": 32, "epochs": 20})


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    directory, names = tmp_path_factory.mktemp("w"), [("person7", "Ada Lovelace")]
    return aeke.audit(PLANTED.triples, directory, names=names, config=QUICK, epochs=0)


@pytest.fixture(scope="module")
def trained(audit):
    return audit.train(model="ComplEx")


@pytest.fixture
def run_on_trained(cli, trained):
    version = "--version", trained.manifest.version
    return lambda command, *arguments: cli(command, trained.manifest.root, *version, *arguments)


def test_an_audit_of_no_epochs_has_scores_and_no_embedding(audit):
    assert "train" not in audit.info()["stages"]
    assert len(audit.scores()) == len(PLANTED.triples)
    with pytest.raises(aeke.InputError, match="--model complex"):
        audit.predict(head="person0", relation="knows")


def test_a_plain_audit_stores_complex_weighted_by_the_screen(tmp_path, capsys):
    from aeke.graph.stored import StoredGraph
    from aeke.training.links.job import load_embedding

    result = aeke.audit(PLANTED.triples, tmp_path, config=QUICK | {"model": {"dim": 32}})
    metrics, settings = result.evaluate(links=MISSING), result.info()["embedding"]["settings"]
    assert (metrics["model"], len(result.embeddings()["embedding"][0])) == ("complex", 32)
    assert metrics["tail_mrr"] > 0.8
    assert not result.manifest.get_files("detector")
    assert "predicts links far better" not in capsys.readouterr().err
    graph = StoredGraph(result.manifest)
    least_trusted = graph.incidence.triples[np.argsort(graph.load_confidences("screen"))[:50]]
    unweighted = result.train({"links": settings}, model="complex", weights=False)
    with_weights, without_weights = (
        load_embedding(one.manifest).score_triples(least_trusted) for one in (result, unweighted)
    )
    assert np.mean(with_weights < without_weights) > 0.9


def test_the_embedding_is_a_new_version_that_the_same_audit_keeps(audit, trained, cli):
    assert trained.scores().equals(audit.scores())
    assert len(trained.embeddings()["embedding"][0]) == 32
    assert len(trained.embeddings("relations")["embedding"][0]) == 64
    root = trained.manifest.root.url
    output = json.loads(cli("train", root, "--model", "complex", "--json").out)
    names = [("person7", "Ada Lovelace")]
    repeated = aeke.audit(PLANTED.triples, root, names=names, config=QUICK, epochs=0)
    assert repeated.info()["version"] == output["version"] > audit.info()["version"]
    assert repeated.embeddings().equals(trained.embeddings())


def test_confidences_keep_errors_out_of_the_embedding(audit, trained):
    from aeke.graph.dictionaries import encode_triples
    from aeke.graph.stored import StoredGraph
    from aeke.training.links.job import load_embedding

    errors = PLANTED.errors.filter(pc.field("relation") != "knows")  # which weigh more: see below
    errors = encode_triples(StoredGraph(audit.manifest), errors)
    plain = audit.train(model="complex", weights=False)
    weighted_rank, unweighted_rank = (
        np.median(load_embedding(r.manifest).compute_ranks(errors)) for r in (trained, plain)
    )
    assert weighted_rank > 3 * unweighted_rank
    assert audit.train(model="complex").embeddings().equals(trained.embeddings())


def test_one_query_gets_its_best_new_answers(run_on_trained, trained):
    head, relation, tail = MISSING[0]
    outcome = run_on_trained(
        "predict", "--head", head, "--relation", relation, "--top", 3, "--json"
    )
    rows = json.loads(outcome.out)["predictions"]
    assert [row["rank"] for row in rows] == [1, 2, 3]
    assert (rows[0]["head"], rows[0]["tail"]) == (head, tail)
    assert (
        tail in run_on_trained("predict", "--head", head, "--relation", relation, "--tail", "?").out
    )
    all_answers = get_named_triples(trained.predict(relation=relation, tail=tail, top=10_000))
    stated = {row for row in get_named_triples(PLANTED.triples) if row[1:] == (relation, tail)}
    assert not stated & set(all_answers)
    assert len(all_answers) == trained.info()["entities"] - len(stated) - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--head", "Persn12", "--relation", "knows"), "The nearest are 'person12'"),
        (("--tail", "ada lovelace", "--relation", "knows"), "'person7' (named 'Ada Lovelace')"),
        (
            ("--head", "person1", "--relation", "lives in"),
            "relation 'lives in'. The nearest is 'lives_in'",
        ),
        (("--head", "person1"), "A query has a relation and one end"),
        (("--head", "person1", "--relation", "knows", "--top", 0), "top must be"),
        ((), "Give either"),
    ],
)
def test_a_bad_query_is_refused(run_on_trained, options, message):
    outcome = run_on_trained("predict", *options)
    assert outcome.code == 2
    assert message in outcome.err


def test_a_file_s_bad_queries_are_reported_and_the_others_answered(run_on_trained, tmp_path):
    rows = [("nobody", "knows", "?"), ("?", "knows", "person1"), ("?", "knows", "?")]
    queries = write_tsv(tmp_path / "q.tsv", [*rows, (*MISSING[1][:2], "?")])
    outcome = run_on_trained(
        "predict", "--queries", queries, "--top", 2, "--to", tmp_path / "a.csv", "--json"
    )
    assert outcome.code == 0
    assert "Query 0, on line 1: The graph has no entity 'nobody'" in outcome.err
    assert [row["query"] for row in json.loads(outcome.out)["unanswered"]] == [0, 2]
    answers = pyarrow.csv.read_csv(tmp_path / "a.csv")
    assert answers.column_names[:6] == ["query", "head", "relation", "tail", "rank", "score"]
    assert answers["query"].to_pylist() == [1, 1, 3, 3]
    assert get_named_triples(answers)[2] == MISSING[1]
    assert run_on_trained("predict", "--queries", queries, "--to", queries).code == 2


def test_links_are_evaluated_with_unknown_names_as_misses(run_on_trained, trained, tmp_path):
    known = trained.evaluate(links=MISSING)
    links = write_tsv(tmp_path / "l.tsv", [*MISSING, MISSING[0], ("nobody", "knows", "person1")])
    actual = json.loads(run_on_trained("evaluate", "--links", links, "--json").out)
    assert (actual["links"], actual["unknown"], actual["in_graph"]) == (21, 1, 0)
    assert actual["mrr"] == pytest.approx(known["mrr"] * 20 / 21)
    assert known["tail_mrr"] > 0.8
    [last] = get_named_triples(trained.predict(head="person1", relation="knows", top=4))[3:]
    better = write_tsv(
        tmp_path / "k.tsv",
        get_named_triples(trained.predict(head="person1", relation="knows", top=3)),
    )
    unfiltered, filtered = (
        trained.evaluate(links=[last], known=k)["tail_mrr"] for k in (None, better)
    )
    assert 1 / unfiltered - 1 / filtered == pytest.approx(3)
    assert run_on_trained("evaluate", "--links", links, "--errors", links).code == 2


def test_aeke_s_own_embedding_predicts_too(tmp_path, capsys):
    result = aeke.audit(CLEAN, tmp_path, method="aeke", epochs=1)
    vectors = {
        row["id"]: np.array(row["embedding"])
        for of in ("entities", "relations")
        for row in result.embeddings(of).to_pylist()
    }
    [actual] = result.predict(relation="knows", tail="person1", top=1).to_pylist()
    distance = np.linalg.norm(vectors[actual["head"]] + vectors["knows"] - vectors["person1"])
    assert actual["score"] == pytest.approx(-distance, abs=1e-4)
    assert "--model complex" in capsys.readouterr().err


def test_bad_settings_are_refused(cli, trained):
    for options in (["--model", "rotate"], ["--no-weights"], ["--model", "complex", "--epochs", 0]):
        assert cli("train", trained.manifest.root, *options).code == 2
    with pytest.raises(aeke.InputError, match="divisible by 8"):
        trained.train({"links": {"dim": 12}}, model="conve")


@pytest.mark.parametrize(
    ("header", "marks"), [([], "1 -1"), ([("s", "p", "o", "Label")], "yes no")]
)
def test_links_that_are_marked_false_are_not_evaluated(trained, tmp_path, header, marks):
    true, false = marks.split()
    rows = [(*row, true) for row in MISSING] + [("person1", "lives_in", "person2", false)]
    labelled = write_tsv(tmp_path / "l.tsv", header + rows)
    assert trained.evaluate(links=labelled) == trained.evaluate(links=MISSING)
    spaced = [("s", "p", "o", "label", "verdict"), *((*row[:3], "", row[3]) for row in rows)]
    assert trained.evaluate(links=write_tsv(tmp_path / "s.tsv", spaced))["links"] == len(MISSING)
    steps = write_tsv(tmp_path / "t.tsv", [(*row, str(index)) for index, row in enumerate(MISSING)])
    assert trained.evaluate(links=steps)["links"] == len(MISSING)


def test_verdicts_weight_the_next_training(trained, tmp_path):
    from aeke.graph.dictionaries import encode_triples
    from aeke.graph.stored import StoredGraph
    from aeke.training.links.job import load_embedding

    shutil.copytree(trained.manifest.root.path, tmp_path / "w")
    result, scores = aeke.open(tmp_path / "w"), trained.scores(relation="knows")
    judged = scores[-30:]
    result.review([(*row, "false") for row in get_named_triples(judged)])
    ids = encode_triples(StoredGraph(result.manifest), judged)
    before, after = (
        load_embedding(one.manifest).score_triples(ids)
        for one in (trained, result.train(model="complex"))
    )
    assert np.mean(after < before) > 0.9


@pytest.mark.parametrize("header", [[], [("head", "relation", "tail")]])
def test_an_empty_end_asks_as_a_question_mark_does(trained, tmp_path, header):
    rows = [("?", "knows", "person1"), ("person2", "lives_in", "?")]
    emptied = [tuple(cell.strip("?") for cell in row) for row in rows]
    queries = write_tsv(tmp_path / "q.tsv", header + emptied)
    assert trained.predict(queries).equals(trained.predict(rows))


def test_a_triple_without_its_expected_reverse_weighs_more_than_its_confidence(audit):
    from aeke.workflows.link_weights import add_weights_table

    manifest, stated = audit.manifest, set(get_named_triples(PLANTED.triples))
    with add_weights_table(manifest, manifest.root / "work/weighing", True) as weighted:
        weights = weighted.read("weights")["confidence"].to_numpy()
    confidences = manifest.read("scores")["confidence"].to_numpy()
    names = [manifest.read(t)["name"].to_pylist() for t in ("entities", "relations", "entities")]
    rows = [
        tuple(map(list.__getitem__, names, ids))
        for ids in get_named_triples(manifest.read("triples"))
    ]
    lacks_reverse = np.array([r == "knows" and (t, r, h) not in stated for h, r, t in rows])
    assert lacks_reverse.sum() > 10
    assert weights == pytest.approx(
        np.where(lacks_reverse, (4 * confidences).clip(0, 1), confidences)
    )
